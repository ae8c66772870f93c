//! Decides what one set, binding or cluster needs.
//!
//! Upstream's status controllers cannot be switched off, so a condition that differed from theirs
//! by one letter would be rewritten in turns for ever.

use ocm_core::{Event, Plan, Record, Timestamp, Write, conditions::Condition};
use serde_json::json;

use crate::{
    api::{Binding, Cluster, ClusterSet, SET_LABEL, Status},
    builtin::{Builtin, DEFAULT},
    selector::Selector,
};

const EMPTY: &str = "ClusterSetEmpty";
const BOUND: &str = "Bound";

/// `members` counts the clusters that a selector matches, unaccepted and terminating ones too.
pub fn set(
    name: &str,
    current: Option<&ClusterSet>,
    members: impl FnOnce(Selector) -> usize,
    now: Timestamp,
) -> Plan {
    let builtin = Builtin::named(name);
    let Some(set) = current else {
        return builtin.iter().map(Builtin::create).collect();
    };
    if set.metadata.is_deleting() {
        return Plan::default();
    }
    if let Some(restore) = builtin.and_then(|builtin| builtin.restore(set)) {
        return restore.or_warn("SelectorRestoreFailed").into();
    }
    match set.spec.cluster_selector.compile(&set.metadata.name) {
        Ok(selector) => report(set, members(selector), now).into_iter().collect(),
        Err(cause) => {
            let message = format!(
                "Status is not updated until this is mended: spec.clusterSelector.{cause:#}"
            );
            Plan {
                events: vec![Event::warning(set, "InvalidSelector", message)],
                ..Plan::default()
            }
        }
    }
}

fn report(set: &ClusterSet, members: usize, now: Timestamp) -> Option<Write> {
    let condition = if members == 0 {
        Condition::new(
            EMPTY,
            true,
            "NoClusterMatched",
            "No ManagedCluster selected",
        )
    } else {
        let message = format!("{members} ManagedClusters selected");
        Condition::new(EMPTY, false, "ClustersSelected", &message)
    };
    // Holding back a mere count bounds the writes while a fleet joins, and keeps us from trading
    // counts with upstream while its cache and ours are a moment apart.
    let only_count = set.status.conditions.status(EMPTY) == Some(condition.status);
    let write = set_condition(set, &set.status, condition, now)?;
    Some(if only_count { write.interim() } else { write })
}

/// A terminating set still exists.
pub fn binding(binding: &Binding, set_exists: bool, now: Timestamp) -> Option<Write> {
    let reason = if set_exists {
        "ClusterSetBound"
    } else {
        "ClusterSetNotFound"
    };
    let condition = Condition::new(BOUND, set_exists, reason, "");
    set_condition(binding, &binding.status, condition, now)
}

/// What upstream's webhook does in `addDefaultClusterSetLabel`, but after admission.
pub fn cluster(cluster: &Cluster) -> Option<Write> {
    needs_set(cluster).then(|| {
        Write::patch(
            cluster,
            json!({"metadata": {"labels": {SET_LABEL: DEFAULT.name}}}),
        )
        .or_warn("DefaultClusterSetLabelFailed")
    })
}

pub fn needs_set(Cluster { metadata }: &Cluster) -> bool {
    !metadata.is_deleting()
        && metadata
            .labels
            .get(SET_LABEL)
            .is_none_or(|set| set.is_empty())
}

fn set_condition(
    object: &impl Record,
    status: &Status,
    condition: Condition,
    now: Timestamp,
) -> Option<Write> {
    let mut conditions = status.conditions.clone();
    conditions.set(condition, now);
    (conditions != status.conditions)
        .then(|| Write::patch_status(object, json!({"conditions": conditions})))
}

#[cfg(test)]
mod tests;
