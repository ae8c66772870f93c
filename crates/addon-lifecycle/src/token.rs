//! The ServiceAccount of an agent that reaches the hub with a token, and its cluster's right to
//! request one.

use ocm_core::{
    Action, Meta, ObjectKey, Record, Timestamp, Write, WriteError,
    api::{
        addon::{KUBE_CLIENT_SIGNER, ManagedClusterAddOn},
        rbac::{Grantee, Role, RoleBinding, RoleRef, Rule},
    },
    conditions::{Condition, Conditions},
};
use serde_json::{Value, json};

use crate::records::ServiceAccount;

pub const LABEL: &str = "addon.open-cluster-management.io/token-infrastructure";
const ADDON_LABEL: &str = "addon.open-cluster-management.io/name";
const READY: &str = "TokenInfrastructureReady";
pub const ACCOUNT_SUFFIX: &str = "-agent";
pub const ROLE_SUFFIX: &str = "-token-role";

/// The three objects are absent unless they have [`LABEL`].
#[derive(Clone, Copy)]
pub struct Observed<'a> {
    /// The add-on's.
    pub key: &'a ObjectKey,
    pub addon: Option<&'a ManagedClusterAddOn>,
    pub cluster_is_terminating: bool,
    pub account: Option<&'a ServiceAccount>,
    pub role: Option<&'a Role>,
    pub binding: Option<&'a RoleBinding>,
}

pub fn key_with(addon: &ObjectKey, suffix: &str) -> ObjectKey {
    ObjectKey::new(&addon.namespace, format!("{}{suffix}", addon.name))
}

/// A terminating add-on still does: its pre-delete hook may have to reach the hub.
pub fn is_needed(addon: &ManagedClusterAddOn) -> bool {
    addon.status.uses_token()
        && (addon.status.registrations.iter()).any(|entry| entry.signer_name == KUBE_CLIENT_SIGNER)
}

/// Whether a change to the add-on can call for a write.
pub fn concerns(addon: &ManagedClusterAddOn) -> bool {
    is_needed(addon) || addon.status.conditions.get(READY).is_some()
}

/// The condition follows in a later pass, once the objects are right.
pub fn plan(seen: &Observed, now: Timestamp) -> Vec<Write> {
    let Some(addon) = seen.addon.filter(|addon| is_needed(addon)) else {
        return removal(seen);
    };
    let repairs = repairs(seen);
    match seen.account {
        Some(ServiceAccount { metadata }) if repairs.is_empty() => {
            // The klusterlet parses the uid out of this.
            let (key, uid) = (metadata.key(), &metadata.uid);
            let message = format!("ServiceAccount {key} (UID: {uid}) is ready");
            let ready = Condition::new(READY, true, READY, &message);
            Vec::from_iter(edit(addon, |conditions| conditions.set(ready, now)))
        }
        _ if seen.cluster_is_terminating => Vec::new(),
        _ => repairs,
    }
}

pub fn report(addon: &ManagedClusterAddOn, error: &WriteError, now: Timestamp) -> Option<Write> {
    let message = format!("Failed to apply token infrastructure: {error}");
    let failed = Condition::new(READY, false, "TokenInfrastructureApplyFailed", &message);
    edit(addon, |conditions| conditions.set(failed, now))
}

fn edit(addon: &ManagedClusterAddOn, change: impl FnOnce(&mut Conditions)) -> Option<Write> {
    let mut conditions = addon.status.conditions.clone();
    change(&mut conditions);
    (conditions != addon.status.conditions)
        .then(|| Write::patch_status(addon, json!({"conditions": conditions})))
}

fn removal(seen: &Observed) -> Vec<Write> {
    fn delete<R: Record>(object: Option<&R>) -> Option<Write> {
        (object.filter(|found| !found.meta().is_deleting())).map(Write::delete)
    }
    let writes = [
        delete(seen.binding),
        delete(seen.role),
        delete(seen.account),
        seen.addon
            .and_then(|addon| edit(addon, |conditions| conditions.remove(READY))),
    ];
    writes.into_iter().flatten().collect()
}

fn repairs(seen: &Observed) -> Vec<Write> {
    let (cluster, addon) = (&seen.key.namespace, &seen.key.name);
    let (account, role) = (
        key_with(seen.key, ACCOUNT_SUFFIX),
        key_with(seen.key, ROLE_SUFFIX),
    );
    let tokens = |verb| Rule::new(&[""], "serviceaccounts/token", &[verb]);
    let rules = [
        Rule {
            resource_names: vec![account.name.clone()],
            ..tokens("create")
        },
        tokens("subscribe"),
    ];
    let role_ref = RoleRef::role(&role.name);
    let subjects = [
        Grantee::group(format!("system:open-cluster-management:{cluster}")),
        Grantee::group(format!("open-cluster-management:{cluster}")),
    ];
    let labelled = |meta: &Meta| meta.labels.get(ADDON_LABEL) == Some(addon);

    let mut writes = Vec::new();
    if !seen.account.is_some_and(|held| labelled(&held.metadata)) {
        writes.push(apply::<ServiceAccount>(account, addon, json!({})));
    }
    if !(seen.role).is_some_and(|held| labelled(&held.metadata) && held.rules == rules) {
        writes.push(apply::<Role>(role.clone(), addon, json!({"rules": rules})));
    }
    // A binding's role cannot be changed.
    let misbound = seen.binding.filter(|held| held.role_ref != role_ref);
    writes.extend(misbound.map(Write::delete));
    if misbound.is_some()
        || !(seen.binding).is_some_and(|held| labelled(&held.metadata) && held.subjects == subjects)
    {
        let binding = json!({"roleRef": role_ref, "subjects": subjects});
        writes.push(apply::<RoleBinding>(role, addon, binding));
    }
    writes
}

/// Not a creation, since an object that lost its label exists without being in the cache.
fn apply<R: Record>(key: ObjectKey, addon: &str, mut object: Value) -> Write {
    object["metadata"]["labels"] = json!({ADDON_LABEL: addon, LABEL: "true"});
    let mut write = Write::create(R::KIND, key, object);
    if let Action::Create(object) = write.action {
        write.action = Action::Apply(object);
    }
    write
}

#[cfg(test)]
mod tests;
