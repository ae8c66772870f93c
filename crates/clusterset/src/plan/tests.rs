use serde::Deserialize;
use serde_json::Value;

use super::*;

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn plan_set(name: &str, object: &Value, members: usize) -> Plan {
    let current = Option::<ClusterSet>::deserialize(object).unwrap();
    set(name, current.as_ref(), |_| members, NOW)
}

/// Carries out plans until one is empty, and returns their writes.
fn converge(name: &str, object: &mut Value, members: usize) -> Vec<Write> {
    let mut writes = Vec::new();
    while let Some(write) = plan_set(name, object, members).writes.pop() {
        json_patch::merge(object, write.body().unwrap());
        writes.push(write);
        assert!(writes.len() <= 2, "{writes:?}");
    }
    writes
}

#[test]
fn only_the_builtin_sets_are_created_and_only_their_selectors_restored() {
    assert_eq!(plan_set("other", &Value::Null, 0), Plan::default());
    for (name, selector) in [
        (
            "default",
            json!({"selectorType": "ExclusiveClusterSetLabel"}),
        ),
        (
            "global",
            json!({"selectorType": "LabelSelector", "labelSelector": {}}),
        ),
    ] {
        let mut object = Value::Null;
        converge(name, &mut object, 0);
        assert_eq!(object["spec"], json!({"clusterSelector": selector}));
        for drift in [
            json!(null),
            json!({"selectorType": "LabelSelector", "labelSelector": {"matchLabels": {"a": "b"}}}),
            json!({"labelSelector": {"matchExpressions": [{"operator": "Invalid"}]}}),
        ] {
            json_patch::merge(
                &mut object,
                &json!({"spec": {"clusterSelector": drift, "theirs": 1}}),
            );
            assert_eq!(converge(name, &mut object, 0).len(), 1, "{drift}");
            assert_eq!(
                object["spec"],
                json!({"clusterSelector": selector, "theirs": 1})
            );
        }
    }
}

#[test]
fn a_selector_stays_if_opted_out_or_equivalent() {
    for (autoupdate, labels, stays) in [
        ("false", json!({"a": "b"}), true),
        ("False", json!({"a": "b"}), false),
        ("true", json!({}), true),
    ] {
        let spec = json!({"clusterSelector": {"selectorType": "LabelSelector", "labelSelector": {"matchLabels": labels}}});
        let annotations = json!({"cluster.open-cluster-management.io/autoupdate": autoupdate});
        let mut object = json!({"metadata": {"annotations": annotations}, "spec": spec});
        converge("global", &mut object, 0);
        assert_eq!(object["spec"] == spec, stays, "{autoupdate}");
    }
}

#[test]
fn status_is_upstreams_and_only_a_count_is_held_back() {
    let mut object = json!({"metadata": {"generation": 3}});
    for (members, status, reason, message, interim) in [
        (
            0,
            "True",
            "NoClusterMatched",
            "No ManagedCluster selected",
            false,
        ),
        (
            1,
            "False",
            "ClustersSelected",
            "1 ManagedClusters selected",
            false,
        ),
        (
            2,
            "False",
            "ClustersSelected",
            "2 ManagedClusters selected",
            true,
        ),
    ] {
        let writes = converge("a", &mut object, members);
        assert_eq!(
            writes.iter().map(|write| write.interim).collect::<Vec<_>>(),
            [interim]
        );
        let condition = json!({"type": EMPTY, "status": status, "reason": reason, "message": message, "lastTransitionTime": NOW.to_string()});
        assert_eq!(object["status"]["conditions"], json!([condition]));
    }
}

#[test]
fn a_terminating_or_invalid_set_gets_no_write() {
    let terminating = json!({"metadata": {"deletionTimestamp": "now"}});
    assert_eq!(plan_set("default", &terminating, 1), Plan::default());
    let invalid = plan_set(
        "a",
        &json!({"spec": {"clusterSelector": {"selectorType": "X"}}}),
        1,
    );
    assert_eq!(invalid.writes, []);
    assert!(
        invalid.events[0]
            .message
            .contains("spec.clusterSelector.selectorType")
    );
}

#[test]
fn a_binding_says_whether_its_set_exists() {
    let mut object = json!({"status": {"conditions": [{"type": "Theirs"}]}});
    for (exists, status, reason) in [
        (false, "False", "ClusterSetNotFound"),
        (true, "True", "ClusterSetBound"),
    ] {
        let plan = |object: &Value| binding(&Binding::deserialize(object).unwrap(), exists, NOW);
        let write = plan(&object).unwrap();
        json_patch::merge(&mut object, write.body().unwrap());
        let condition = json!({"type": BOUND, "status": status, "reason": reason, "message": "", "lastTransitionTime": NOW.to_string()});
        assert_eq!(object["status"]["conditions"][0]["type"], "Theirs");
        assert_eq!(object["status"]["conditions"][1], condition);
        assert_eq!(plan(&object), None);
    }
}

#[test]
fn a_cluster_in_no_set_gets_that_one_label() {
    for (metadata, labelled) in [
        (json!({"labels": {"a": "b"}}), true),
        (json!({"labels": {SET_LABEL: ""}}), true),
        (json!({"labels": {SET_LABEL: "mine"}}), false),
        (json!({"deletionTimestamp": "now"}), false),
    ] {
        let write = cluster(&Cluster::deserialize(json!({"metadata": metadata})).unwrap());
        let labels = write.map(|write| write.body().unwrap()["metadata"]["labels"].clone());
        assert_eq!(labels, labelled.then(|| json!({SET_LABEL: "default"})));
    }
}
