//! Whose a RoleBinding on the hub is. Only what a cluster cannot write is consulted.

use ocm_core::{
    ObjectKey, Text,
    api::{addon::ADDON_NAME_LABEL, cluster::CLUSTER_NAME_LABEL, kinds, rbac::RoleBinding},
};

use crate::Served;

/// With an empty value, on the bindings of template add-ons.
pub const TEMPLATE_LABEL: &str = "open-cluster-management.io/addon-template-name";
const PREFIX: &str = "open-cluster-management:";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    /// One add-on on one cluster.
    Install(ObjectKey),
    /// All clusters of this add-on, which is how upstream binds a role in a single namespace.
    Fleet(Text),
}

/// The name of an add-on's own Role, and of its binding.
pub fn own_role_name(addon: &str) -> String {
    format!("{PREFIX}{addon}:agent")
}

/// How the name of each binding to a role of this kind starts.
pub fn binding_name(addon: &str, role_kind: &str) -> String {
    format!("{PREFIX}{addon}:{}:agent", role_kind.to_lowercase())
}

/// `None` for a binding that is not ours.
pub fn holder(binding: &RoleBinding, served: Served) -> Option<Holder> {
    let meta = &binding.metadata;
    let install = |cluster: &Text, addon| Holder::Install(ObjectKey::new(cluster, addon));
    if let Served::Only(addon) = served {
        return (*meta.name == own_role_name(addon)).then(|| install(&meta.namespace, addon));
    }
    let (addon, rest) = meta.name.strip_prefix(PREFIX)?.split_once(':')?;
    let suffix = rest
        .strip_prefix("clusterrole:agent")
        .or(rest.strip_prefix("role:agent"))?;
    let owned = meta
        .owner_references
        .iter()
        .any(|owner| owner.kind == *kinds::MANAGED_CLUSTER_ADDON.kind && owner.name == addon);
    let labelled = meta.labels.contains(TEMPLATE_LABEL)
        && meta
            .labels
            .get(ADDON_NAME_LABEL)
            .is_some_and(|label| label == addon);
    match meta.labels.get(CLUSTER_NAME_LABEL) {
        _ if owned => Some(install(&meta.namespace, addon)),
        Some(cluster) if !cluster.is_empty() && suffix.starts_with(':') => {
            Some(install(cluster, addon))
        }
        _ => labelled.then(|| Holder::Fleet(addon.into())),
    }
}
