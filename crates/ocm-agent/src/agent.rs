//! What one add-on's agent is on one cluster: the result of rendering, and all that delivery needs.

use std::sync::Arc;

use ocm_core::{
    Text,
    api::{
        addon::Subject,
        rbac::{RoleRef, Rule},
    },
};

use crate::{manifest::Manifest, manifest_config::ManifestConfig};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Agent {
    /// In render order, pre-delete hooks included. No two have the same identity.
    pub manifests: Vec<Arc<Manifest>>,
    /// The add-on's own entries; delivery adds the probe's.
    pub manifest_configs: Vec<ManifestConfig>,
    /// Where the klusterlet puts the agent's credentials: the add-on's `status.namespace`.
    pub namespace: Text,
    /// The agent name in default subjects, unless the add-on's status holds a valid one.
    pub name: Text,
    pub registrations: Vec<Credential>,
    pub permissions: Vec<Permission>,
    /// Variables that were rendered as empty for want of a value, sorted.
    pub undefined_variables: Vec<Text>,
}

impl Agent {
    pub fn default_name(addon: &str) -> Text {
        format!("{addon}-agent").into()
    }
}

/// One entry of the add-on's `status.registrations`.
#[derive(Clone, Debug, PartialEq)]
pub enum Credential {
    KubeClient,
    CustomSigner(CustomSigner),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CustomSigner {
    pub signer_name: Text,
    /// Replaces the default subject whole.
    pub subject: Option<Subject>,
    /// The Secret that holds the signing CA.
    pub ca_name: Text,
    /// `None` means the namespace of OCM's hub.
    pub ca_namespace: Option<Text>,
}

/// What the agent may do on the hub.
#[derive(Clone, Debug, PartialEq)]
pub enum Permission {
    /// An existing role, bound in the cluster's namespace.
    CurrentCluster(RoleRef),
    /// An existing role, bound in one namespace for every cluster.
    SingleNamespace { namespace: Text, role: RoleRef },
    /// A Role to create in the cluster's namespace, and a binding of the same name.
    OwnRole { name: Text, rules: Vec<Rule> },
    /// Why a permission cannot be granted as written. Reported as `SetPermissionFailed`.
    Malformed(Text),
}
