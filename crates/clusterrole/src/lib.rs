//! Keeps the two ClusterRoles of managed-cluster agents.
//!
//! This is the controller to copy: this file wires watches to keys, and `plan.rs` decides.

mod labels;
mod plan;
mod roles;

use ocm_core::{
    ObjectKey, Queue, Runtime, Scope, TextMap,
    api::{cluster::ManagedCluster, rbac::ClusterRole},
};

use crate::{
    plan::{Observed, plan},
    roles::AgentRole,
};

#[derive(clap::Args)]
pub struct Flags {
    /// Extra labels for both roles; a key that ends in '-' removes that label
    #[arg(long, value_name = "KEY=VALUE,...", default_value = "", hide_default_value = true, value_parser = labels::parse)]
    labels: TextMap,
}

pub fn start(runtime: &Runtime, flags: Flags) -> anyhow::Result<()> {
    let queue = Queue::new("clusterroles");
    queue.add_all(AgentRole::ALL);

    // Only whether any cluster exists matters.
    let clusters =
        runtime
            .watch(Scope::all().metadata_only())
            .trimmed(|cluster: &mut ManagedCluster| {
                cluster.metadata.labels = TextMap::default();
                cluster.metadata.annotations = TextMap::default();
            });
    clusters.on_change({
        let queue = queue.clone();
        move |change| {
            if change.old.is_none() || change.new.is_none() {
                queue.add_all(AgentRole::ALL);
            }
        }
    });

    // By name rather than by label, so that a role which lost its label is still seen.
    let stores = AgentRole::ALL.map(|role| {
        let store = runtime.watch::<ClusterRole>(Scope::all().named(role.name()));
        let queue = queue.clone();
        store.on_change(move |_| queue.add(role));
        store
    });

    runtime.plan(&queue, move |&role, _now| {
        let current = stores[role as usize].get(&ObjectKey::cluster_scoped(role.name()))?;
        Ok(plan(&Observed {
            role,
            current: current.as_deref(),
            any_cluster: !clusters.is_empty(),
            extra_labels: &flags.labels,
        }))
    });
    Ok(())
}
