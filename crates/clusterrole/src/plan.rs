//! Decides what one role needs.

use std::collections::BTreeMap;

use ocm_core::{
    ObjectKey, Plan, TextMap, Write,
    api::{addon::ADDON_NAME_LABEL, cluster::CLUSTER_NAME_LABEL, kinds, rbac::ClusterRole},
};
use serde_json::json;

use crate::roles::AgentRole;

pub struct Observed<'a> {
    pub role: AgentRole,
    pub current: Option<&'a ClusterRole>,
    /// Unaccepted and terminating clusters count.
    pub any_cluster: bool,
    pub extra_labels: &'a TextMap,
}

pub fn plan(seen: &Observed) -> Plan {
    let name = seen.role.name();
    let write = match (seen.any_cluster, seen.current) {
        (_, Some(current)) if current.metadata.is_deleting() => None,
        (false, None) => None,
        (false, Some(current)) => Some(Write::delete(current).announce(
            "ClusterRoleDeleted",
            format!("Deleted {name}: the hub has no ManagedCluster"),
        )),
        (true, None) => {
            let labels = label_changes(&TextMap::default(), seen.extra_labels);
            let role = json!({"metadata": {"labels": labels}, "rules": seen.role.rules()});
            Some(
                Write::create_by_name(kinds::CLUSTER_ROLE, ObjectKey::cluster_scoped(name), role)
                    .announce("ClusterRoleCreated", format!("Created {name}"))
                    .or_warn("ClusterRoleCreateFailed"),
            )
        }
        (true, Some(current)) => repair(seen, current).map(|write| {
            write
                .announce("ClusterRoleUpdated", format!("Repaired {name}"))
                .or_warn("ClusterRoleUpdateFailed")
        }),
    };
    write.into_iter().collect()
}

fn repair(seen: &Observed, current: &ClusterRole) -> Option<Write> {
    let labels = label_changes(&current.metadata.labels, seen.extra_labels);
    let mut patch = json!({"metadata": {"labels": labels}});
    if current.aggregation_rule.is_some() || !seen.role.accepts(&current.rules) {
        (patch["rules"], patch["aggregationRule"]) = (json!(seen.role.rules()), json!(null));
    } else if labels.is_empty() {
        return None;
    }
    Some(Write::patch(current, patch))
}

/// The labels to set, or with `None` to remove. All others are somebody else's, and stay.
fn label_changes<'a>(current: &TextMap, extra: &'a TextMap) -> BTreeMap<&'a str, Option<&'a str>> {
    let extra = extra
        .iter()
        .map(|(key, value)| match key.strip_suffix('-') {
            Some(removed) => (removed, None),
            None => (key.as_str(), Some(value.as_str())),
        });
    // Upstream's cache holds only objects with the first label and without the second.
    let mut wanted: BTreeMap<_, _> = extra
        .chain([(CLUSTER_NAME_LABEL, Some("")), (ADDON_NAME_LABEL, None)])
        .collect();
    wanted.retain(|key, value| current.get(key).map(|held| held.as_str()) != *value);
    wanted
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const ROLE: AgentRole = AgentRole::Registration;

    fn converged() -> Value {
        json!({"metadata": {"labels": {CLUSTER_NAME_LABEL: "", "team": "a", "theirs": "x"}}, "rules": ROLE.rules()})
    }

    fn writes(current: Option<&Value>, any_cluster: bool) -> Vec<Write> {
        let current: Option<ClusterRole> =
            current.map(|role| serde_json::from_value(role.clone()).unwrap());
        let extra_labels = &[("team", "a"), ("old-", "")].into_iter().collect();
        plan(&Observed {
            role: ROLE,
            current: current.as_ref(),
            any_cluster,
            extra_labels,
        })
        .writes
    }

    #[test]
    fn a_role_exists_exactly_while_a_cluster_does() {
        for (current, any_cluster, verbs) in [
            (None, false, vec![]),
            (None, true, vec!["apply"]),
            (Some(converged()), true, vec![]),
            (Some(converged()), false, vec!["delete"]),
        ] {
            let planned: Vec<_> = writes(current.as_ref(), any_cluster)
                .iter()
                .map(|write| write.action.verb())
                .collect();
            assert_eq!(planned, verbs);
        }
        assert_eq!(writes(writes(None, true)[0].body(), true), []);
    }

    #[test]
    fn drift_is_repaired_and_others_labels_stay() {
        for drift in [
            json!({"rules": null}),
            json!({"rules": AgentRole::Work.rules()}),
            json!({"aggregationRule": {"clusterRoleSelectors": [{}]}}),
            json!({"metadata": {"labels": {CLUSTER_NAME_LABEL: null, "team": "b", "old": "1"}}}),
            json!({"metadata": {"labels": {ADDON_NAME_LABEL: "x"}}}),
        ] {
            let mut role = converged();
            json_patch::merge(&mut role, &drift);
            let [repair] = &writes(Some(&role), true)[..] else {
                panic!("{drift}")
            };
            json_patch::merge(&mut role, repair.body().unwrap());
            assert_eq!(
                role["metadata"]["labels"],
                converged()["metadata"]["labels"],
                "{drift}"
            );
            assert_eq!(writes(Some(&role), true), [], "{drift}");
        }
    }

    #[test]
    fn an_older_releases_rules_stay_even_when_a_label_is_repaired() {
        let mut role = converged();
        role["rules"][0]["verbs"] = json!(["get", "update"]);
        assert_eq!(writes(Some(&role), true), []);
        role["metadata"]["labels"]["team"] = json!("b");
        assert_eq!(
            writes(Some(&role), true)[0].body().unwrap().get("rules"),
            None
        );
    }
}
