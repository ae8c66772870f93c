//! What an agent may do on the hub: its RoleBindings, and its own Role if it has one.

use std::sync::Arc;

use ocm_core::{
    Meta, ObjectKey, Record, Text, Write, WriteError,
    api::{
        OwnerReference,
        addon::{ADDON_NAME_LABEL, ManagedClusterAddOn},
        cluster::CLUSTER_NAME_LABEL,
        kinds,
        rbac::{Grantee, Role, RoleBinding, RoleRef, Rule},
    },
    spec_hash::sha256_hex,
};
use serde_json::{Value, json};

use crate::{
    Served,
    agent::{Agent, Permission},
    binding::{Holder, TEMPLATE_LABEL, binding_name, holder},
    identity::{AUTHENTICATED, grantees},
};

/// The RBAC objects of one add-on on one cluster.
#[derive(Clone)]
pub struct Access {
    pub served: Served,
    /// May include others' bindings, whose names are then avoided.
    pub bindings: Vec<Arc<RoleBinding>>,
    pub role: Option<Arc<Role>>,
}

impl Access {
    fn held_by(&self, key: ObjectKey) -> impl Iterator<Item = &RoleBinding> {
        let ours = Some(Holder::Install(key));
        let bindings = self.bindings.iter().map(|binding| &**binding);
        bindings.filter(move |binding| holder(binding, self.served) == ours)
    }
}

/// A role in a namespace.
#[derive(Clone, PartialEq)]
pub struct Grant {
    namespace: Text,
    role: RoleRef,
}

impl Grant {
    pub fn of(binding: &RoleBinding) -> Self {
        Self {
            namespace: binding.metadata.namespace.clone(),
            role: binding.role_ref.clone(),
        }
    }

    pub fn wanted_by(agent: &Agent, cluster: &Text) -> Vec<Self> {
        let mut grants = Vec::new();
        for permission in &agent.permissions {
            let (namespace, role) = match permission {
                Permission::CurrentCluster(role) => (cluster, role.clone()),
                Permission::SingleNamespace { namespace, role } => (namespace, role.clone()),
                Permission::OwnRole { name, .. } => (cluster, RoleRef::role(name)),
                Permission::Malformed(_) => continue,
            };
            let grant = Self {
                namespace: namespace.clone(),
                role: RoleRef {
                    // The API server fills in the only valid group.
                    api_group: kinds::RBAC_GROUP.into(),
                    ..role
                },
            };
            if !grants.contains(&grant) {
                grants.push(grant);
            }
        }
        grants
    }
}

/// The writes, and what keeps a permission from being granted. With no `agent`, the roles that are
/// bound stay, and only their subjects are put right.
///
/// A binding is known by its role rather than its name, and grants come before revocations, so
/// that no access is lost in between.
pub fn grant(
    addon: &ManagedClusterAddOn,
    agent: Option<&Agent>,
    access: &Access,
) -> (Vec<Write>, Option<String>) {
    let (mut writes, mut problem) = (Vec::new(), None);
    let mut unwanted: Vec<_> = access.held_by(addon.key()).collect();
    let Some(agent) = agent else {
        let repairs = unwanted
            .iter()
            .filter_map(|held| repair(addon, access, held));
        return (repairs.collect(), None);
    };
    for permission in &agent.permissions {
        match permission {
            Permission::OwnRole { name, rules } => {
                writes.extend(own_role(addon, access, name, rules))
            }
            Permission::Malformed(why) => drop(problem.get_or_insert(why.to_string())),
            _ => {}
        }
    }
    let is_complete = problem.is_none();

    let mut taken: Vec<_> = access.bindings.iter().map(|held| held.key()).collect();
    for grant in Grant::wanted_by(agent, addon.cluster()) {
        if let Some(at) = unwanted.iter().position(|held| Grant::of(held) == grant) {
            writes.extend(repair(addon, access, unwanted.remove(at)));
            continue;
        }
        let key = if access.served == Served::Any {
            free_key(addon, &grant, &taken)
        } else {
            // The one name is fixed, and so is a binding's role.
            writes.extend(unwanted.drain(..).map(Write::delete));
            Ok(ObjectKey::new(&grant.namespace, &grant.role.name))
        };
        match key {
            Ok(key) => {
                let mut body =
                    metadata_changes(addon, access.served, &key.namespace, &Meta::default());
                (body["roleRef"], body["subjects"]) = (json!(grant.role), json!(grantees(addon)));
                taken.push(key.clone());
                writes.push(Write::create(kinds::ROLE_BINDING, key, body));
            }
            Err(why) => drop(problem.get_or_insert(why)),
        }
    }
    // A malformed permission may be the one that a binding stands for.
    if is_complete {
        writes.extend(unwanted.into_iter().map(Write::delete));
    } else {
        writes.extend(
            unwanted
                .iter()
                .filter_map(|held| repair(addon, access, held)),
        );
    }
    (writes, problem)
}

/// For an add-on that is gone. The garbage collector would miss the bindings in other namespaces.
pub fn revoke(addon: &ObjectKey, access: &Access) -> Vec<Write> {
    let bindings = access.held_by(addon.clone()).map(Write::delete);
    bindings
        .chain(access.role.as_deref().map(Write::delete))
        .collect()
}

/// For a binding that upstream shares between all clusters. While some still need it, it only
/// loses the group that OCM 0.15 and older put in, which is everybody.
pub fn retire(shared: &RoleBinding, is_needed: bool) -> Option<Write> {
    if !is_needed {
        return Some(Write::delete(shared));
    }
    let everybody = Grantee::group(AUTHENTICATED);
    let others: Vec<_> = shared
        .subjects
        .iter()
        .filter(|at| **at != everybody)
        .collect();
    (others.len() < shared.subjects.len())
        .then(|| Write::patch(shared, json!({"subjects": others})))
}

/// The text of a refused write, with the mend if the API server wants the `bind` verb.
pub fn explain(served: Served, write: &Write, error: &WriteError) -> String {
    let role = write.body().map_or(&Value::Null, |body| &body["roleRef"]);
    let cause = error.cause.to_string();
    // Without `bind`, the API server compares the role's rules with our own, so it must exist.
    let wants_bind = cause.contains("attempting to grant RBAC permissions")
        || (error.cause.code() == Some(404) && cause.contains(kinds::RBAC_GROUP));
    match (role["kind"].as_str(), role["name"].as_str()) {
        (Some(kind), Some(name)) if wants_bind && served == Served::Any => format!(
            "may not bind {kind} {name} in namespace {}; add it to the Helm value \
             templateAddon.bindableRoles: {cause}",
            write.key.namespace
        ),
        _ => error.to_string(),
    }
}

fn free_key(
    addon: &ManagedClusterAddOn,
    grant: &Grant,
    taken: &[ObjectKey],
) -> Result<ObjectKey, String> {
    let mut name = binding_name(addon.addon(), &grant.role.kind);
    if grant.namespace != *addon.cluster() {
        name = format!("{name}:cluster:{}", addon.cluster());
    }
    let suffixed = format!("{name}:{:.10}", sha256_hex(grant.role.name.as_bytes()));
    let [first, second] = [name, suffixed].map(|name| ObjectKey::new(&grant.namespace, name));
    match (taken.contains(&first), taken.contains(&second)) {
        (false, _) => Ok(first),
        (true, false) => Ok(second),
        (true, true) => Err(format!(
            "RoleBinding {second} is somebody else's; rename it"
        )),
    }
}

fn repair(addon: &ManagedClusterAddOn, access: &Access, held: &RoleBinding) -> Option<Write> {
    let meta = &held.metadata;
    let mut patch = metadata_changes(addon, access.served, &meta.namespace, meta);
    let subjects = grantees(addon);
    if held.subjects != subjects {
        patch["subjects"] = json!(subjects);
    }
    (!patch.is_null()).then(|| {
        // Unchanged, but a refusal is explained from the write.
        patch["roleRef"] = json!(held.role_ref);
        Write::patch(held, patch)
    })
}

fn own_role(
    addon: &ManagedClusterAddOn,
    access: &Access,
    name: &Text,
    rules: &[Rule],
) -> Option<Write> {
    let none = Role::default();
    let held = access.role.as_deref().unwrap_or(&none);
    let mut body = metadata_changes(addon, access.served, addon.cluster(), &held.metadata);
    if held.rules != rules {
        body["rules"] = json!(rules);
    }
    match access.role {
        Some(_) => (!body.is_null()).then(|| Write::patch(held, body)),
        None => Some(Write::create(
            kinds::ROLE,
            ObjectKey::new(addon.cluster(), name),
            body,
        )),
    }
}

/// What marks an object in `namespace` as the add-on's, as far as `held` lacks it.
fn metadata_changes(
    addon: &ManagedClusterAddOn,
    served: Served,
    namespace: &Text,
    held: &Meta,
) -> Value {
    // An owner must be in the same namespace.
    let can_own = namespace == addon.cluster();
    let labels = [
        Some((ADDON_NAME_LABEL, addon.addon().as_str())),
        (served == Served::Any).then_some((TEMPLATE_LABEL, "")),
        (!can_own).then_some((CLUSTER_NAME_LABEL, addon.cluster())),
    ];
    let mut patch = Value::Null;
    for (key, value) in labels.into_iter().flatten() {
        if held.labels.get(key).is_none_or(|held| held != value) {
            patch["metadata"]["labels"][key] = json!(value);
        }
    }
    let is_being_orphaned = addon.metadata.is_deleting() && !held.uid.is_empty();
    if can_own
        && !is_being_orphaned
        && let Some(owners) = OwnerReference::to(addon).merged_into(&held.owner_references)
    {
        patch["metadata"]["ownerReferences"] = json!(owners);
    }
    patch
}
