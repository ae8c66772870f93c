//! Who an agent is on the hub. It follows from names, never from what the cluster writes.

use ocm_core::{
    Text,
    api::{
        addon::{KUBE_CLIENT_SIGNER, ManagedClusterAddOn, Registration, Subject},
        labels,
        rbac::Grantee,
    },
};

use crate::agent::{Agent, Credential};

/// The API server gives this group to everybody, so in a subject it grants nothing.
pub const AUTHENTICATED: &str = "system:authenticated";

/// An add-on's agents on one cluster.
pub fn cluster_group(cluster: &str, addon: &str) -> String {
    format!("system:open-cluster-management:cluster:{cluster}:addon:{addon}")
}

/// An add-on's agents on all clusters.
pub fn fleet_group(addon: &str) -> String {
    format!("system:open-cluster-management:addon:{addon}")
}

pub fn default_user(cluster: &str, addon: &str, agent_name: &str) -> String {
    format!("{}:agent:{agent_name}", cluster_group(cluster, addon))
}

/// The signer and subject of each of `agent.registrations`.
///
/// Any change to an entry makes the klusterlet delete its credentials, so a default subject keeps
/// the status's agent name and order of groups, and has [`AUTHENTICATED`] only if the status does.
pub fn registrations(addon: &ManagedClusterAddOn, agent: &Agent) -> Vec<Registration> {
    let entries = paired_with_status(addon, agent).map(|(credential, held)| Registration {
        signer_name: signer_name(credential),
        subject: match credential {
            Credential::CustomSigner(custom) => custom.subject.clone(),
            Credential::KubeClient => None,
        }
        .unwrap_or_else(|| default_subject(addon, agent, held)),
    });
    entries.collect()
}

/// The add-on's `status.registrations`. With a token, the klusterlet names the hub's subject.
pub(crate) fn published(addon: &ManagedClusterAddOn, agent: &Agent) -> Vec<Registration> {
    let mut entries = registrations(addon, agent);
    for (entry, (credential, held)) in entries.iter_mut().zip(paired_with_status(addon, agent)) {
        if addon.status.uses_token() && *credential == Credential::KubeClient {
            entry.subject = held.cloned().unwrap_or_default();
        }
    }
    entries
}

/// Whom an add-on's bindings name. The cluster chooses its driver, but both identities are its own.
pub(crate) fn grantees(addon: &ManagedClusterAddOn) -> Vec<Grantee> {
    let (cluster, name) = (addon.cluster(), addon.addon());
    let mut grantees = vec![Grantee::group(cluster_group(cluster, name))];
    if addon.status.uses_token() {
        let account = format!("system:serviceaccount:{cluster}:{name}-agent");
        grantees.push(Grantee::user(account));
    }
    grantees
}

fn signer_name(credential: &Credential) -> Text {
    match credential {
        Credential::KubeClient => KUBE_CLIENT_SIGNER.into(),
        Credential::CustomSigner(custom) => custom.signer_name.clone(),
    }
}

/// The n-th credential of a signer goes with the n-th entry of that signer.
fn paired_with_status<'a>(
    addon: &'a ManagedClusterAddOn,
    agent: &'a Agent,
) -> impl Iterator<Item = (&'a Credential, Option<&'a Subject>)> {
    let mut unpaired: Vec<_> = addon.status.registrations.iter().collect();
    agent.registrations.iter().map(move |credential| {
        let signer = signer_name(credential);
        let at = unpaired.iter().position(|held| held.signer_name == signer);
        (credential, at.map(|at| &unpaired.remove(at).subject))
    })
}

fn default_subject(addon: &ManagedClusterAddOn, agent: &Agent, held: Option<&Subject>) -> Subject {
    let (cluster, name) = (addon.cluster(), addon.addon());
    let prefix = default_user(cluster, name, "");
    let held = held.filter(|held| {
        held.user.strip_prefix(&prefix).is_some_and(|agent_name| {
            agent.name == agent_name || (!agent_name.is_empty() && labels::is_value(agent_name))
        })
    });
    let mut groups: Vec<Text> = vec![
        cluster_group(cluster, name).into(),
        fleet_group(name).into(),
    ];
    if held.is_none_or(|held| held.groups.iter().any(|group| group == AUTHENTICATED)) {
        groups.push(AUTHENTICATED.into());
    }
    if let Some(held) = held
        && held.groups.len() == groups.len()
        && groups.iter().all(|group| held.groups.contains(group))
    {
        groups.clone_from(&held.groups);
    }
    Subject {
        user: held.map_or_else(|| (prefix + &agent.name).into(), |held| held.user.clone()),
        groups,
        organization_unit: Vec::new(),
    }
}
