use ocm_core::{
    Timestamp,
    api::{decision::PLACEMENT_LABEL, kinds},
};
use serde_json::{Value, json};

use super::*;
use crate::{
    snapshot::{Snapshot, parse},
    testing::*,
};

const CLUSTERS: [&str; 4] = ["c1", "c10", "c2", "c3"];

/// A hub on which all of [`CLUSTERS`] run these manifests.
fn running(manifests: &[Value]) -> Snapshot {
    let mut hub = Snapshot::default();
    for name in CLUSTERS {
        hub.put(
            &kinds::MANAGED_CLUSTER,
            &json!({"metadata": {"name": name}}),
        )
        .unwrap();
    }
    select(&hub, &CLUSTERS);
    edit(&mut hub, manifests);
    define(&mut hub, json!({}), json!({}));
    assert_eq!(report(&hub).installs, CLUSTERS.len());
    let cma = hub.definitions.all().remove(0).unwrap();
    let outlook = Outlook::new(&hub, &cma, Timestamp::UNIX_EPOCH);
    for cluster in outlook.clusters() {
        let forecast = outlook.of(&cluster).unwrap();
        let mut addon = Arc::unwrap_or_clone(forecast.after.unwrap());
        addon.status.config_references.edit(|references| {
            for reference in references {
                reference.last_applied_config = reference.desired_config.clone();
            }
        });
        hub.addons.put(addon);
        for work in forecast
            .delivery
            .unwrap()
            .works
            .into_values()
            .filter_map(|at| at.after)
        {
            hub.works
                .put(serde_json::from_str(&work.to_string()).unwrap());
        }
    }
    hub
}

fn select(hub: &Snapshot, clusters: &[&str]) {
    let labels = json!({PLACEMENT_LABEL: "all", "cluster.open-cluster-management.io/decision-group-index": "0"});
    let decisions = Vec::from_iter(clusters.iter().map(|name| json!({"clusterName": name})));
    let both = json!({
        "metadata": {"namespace": "default", "name": "all", "labels": labels},
        "status": {"numberOfSelectedClusters": clusters.len(), "decisions": decisions},
    });
    hub.placements.put(parse(&both).unwrap());
    hub.decisions.put(parse(&both).unwrap());
}

fn edit(hub: &mut Snapshot, manifests: &[Value]) {
    hub.put(&kinds::ADDON_TEMPLATE, &template("t", manifests))
        .unwrap();
}

fn define(hub: &mut Snapshot, annotations: Value, strategy: Value) {
    let mut cma = definition(
        "t",
        &[json!({"namespace": "default", "name": "all", "rolloutStrategy": strategy})],
    );
    cma["metadata"]["annotations"] = annotations;
    hub.put(&kinds::CLUSTER_MANAGEMENT_ADDON, &cma).unwrap();
}

fn report(hub: &Snapshot) -> AddOnChanges {
    let cma = hub.definitions.all().remove(0).unwrap();
    AddOnChanges::of(
        &Outlook::new(hub, &cma, Timestamp::UNIX_EPOCH),
        Detail::Content,
        |_, _| {},
    )
}

fn with(mut manifest: Value, patch: Value) -> Value {
    json_patch::merge(&mut manifest, &patch);
    manifest
}

#[test]
fn only_a_change_to_a_pod_template_restarts_agents() {
    let old = deployment("c1x:1");
    let pod = |patch| json!({"spec": {"template": patch}});
    for (new, restarts) in [
        (deployment("c1x:2"), 4),
        (
            with(
                old.clone(),
                pod(json!({"metadata": {"labels": {"a": "{{CLUSTER_NAME}}"}}})),
            ),
            4,
        ),
        (
            with(old.clone(), json!({"metadata": {"namespace": "moved"}})),
            4,
        ),
        (with(old.clone(), json!({"spec": {"replicas": 2}})), 0),
        (
            with(old.clone(), pod(json!({"spec": {"hostNetwork": false}}))),
            0,
        ),
    ] {
        let mut hub = running(std::slice::from_ref(&old));
        assert_eq!(report(&hub).unchanged, 4);
        edit(&mut hub, std::slice::from_ref(&new));
        let report = report(&hub);
        assert_eq!(
            (report.updates, report.restarts, report.groups.len()),
            (4, restarts, 1),
            "{new}"
        );
    }
}

#[test]
fn clusters_that_change_differently_are_told_apart() {
    let mut hub = running(&[deployment("i")]);
    for (name, tag) in [("c1", "a"), ("c10", "a"), ("c2", "b")] {
        let cluster = json!({"metadata": {"name": name, "labels": {"tag": tag}}});
        hub.put(&kinds::MANAGED_CLUSTER, &cluster).unwrap();
    }
    edit(&mut hub, &[deployment("i:{{CLUSTER_LABEL:tag}}")]);
    let report = report(&hub);
    let clusters = Vec::from_iter(report.groups.iter().map(|group| &group.clusters));
    assert_eq!(json!(clusters), json!([["c1", "c10"], ["c2"], ["c3"]]));
    assert!(
        report.groups[2]
            .problem
            .as_ref()
            .unwrap()
            .contains("label tag")
    );
    assert_eq!((report.restarts, report.failures), (3, 1));
}

#[test]
fn what_is_held_back_is_shown_and_said_to_be_deferred() {
    let one_at_a_time = json!({"type": "Progressive", "progressive": {"maxConcurrency": 1}});
    for (annotations, strategy, expected) in [
        (json!({}), json!({}), vec![]),
        (json!({}), one_at_a_time, vec![("staged", 1)]),
        (
            json!({"ocm-controllers.io/paused": "true"}),
            json!({}),
            vec![("Nothing is", 2), ("paused", 2)],
        ),
        (
            json!({"ocm-controllers.io/max-uninstalls": "1"}),
            json!({}),
            vec![("2 uninstalls are held", 2)],
        ),
    ] {
        let mut hub = running(&[deployment("1")]);
        edit(&mut hub, &[deployment("2")]);
        select(&hub, &CLUSTERS[..2]);
        define(&mut hub, annotations, strategy);
        let report = report(&hub);
        assert_eq!((report.updates, report.uninstalls), (2, 2));
        assert_eq!(
            report.deferred.len(),
            expected.len(),
            "{:?}",
            report.deferred
        );
        for ((why, clusters), (words, expected)) in report.deferred.iter().zip(expected) {
            assert!(
                why.contains(words) && *clusters == expected,
                "{why} {clusters}"
            );
        }
    }
}

#[test]
fn a_first_install_waits_for_its_dependencies() {
    let mut hub = running(&[deployment("1")]);
    hub.put(
        &kinds::MANAGED_CLUSTER,
        &json!({"metadata": {"name": "new"}}),
    )
    .unwrap();
    select(&hub, &["c1", "c10", "c2", "c3", "new"]);
    define(
        &mut hub,
        json!({"ocm-controllers.io/depends-on": "b"}),
        json!({}),
    );
    let report = report(&hub);
    assert_eq!((report.installs, report.unchanged), (1, 4));
    assert_eq!(
        json!(report.deferred),
        json!({"Waiting until add-on b is available on this cluster": 1})
    );
}

#[test]
fn no_value_of_a_secret_is_shown() {
    let secrets = |changing: &str, name: &str| {
        let data = json!({"same": "hunter0", "changing": changing});
        let applied = json!({"kubectl.kubernetes.io/last-applied-configuration": data.to_string()});
        let secret = manifest(
            "Secret",
            "s",
            json!({"stringData": data, "metadata": {"annotations": applied}}),
        );
        [
            manifest("Policy", "p", json!({"templates": [{"object": secret}]})),
            manifest("Secret", name, json!({"data": changing})),
            secret,
        ]
    };
    let mut hub = running(&secrets("hunter1", "old"));
    edit(&mut hub, &secrets("hunter2", "new"));
    let shown = json!(report(&hub)).to_string();
    assert!(!shown.contains("hunter"), "{shown}");
    assert!(
        shown.contains(r#"{"changing":"*** (after)","same":"***"}"#),
        "{shown}"
    );
}

#[test]
fn a_manifest_that_moves_to_another_work_is_followed_to_the_end() {
    let sized = |name, size| manifest("ConfigMap", name, json!({"data": {"a": "x".repeat(size)}}));
    let mut hub = running(&[sized("grows", 200_000), sized("moves", 150_000)]);
    edit(
        &mut hub,
        &[sized("grows", 400_000), sized("moves", 150_000)],
    );
    let report = report(&hub);
    let objects = report.groups[0].objects.iter();
    let works = objects.filter(|at| at.object.starts_with("ManifestWork"));
    let sizes = works.map(|at| {
        at.after.as_ref().unwrap()["spec"]["workload"]["manifests"]
            .as_array()
            .unwrap()
            .len()
    });
    assert_eq!(Vec::from_iter(sizes), [1, 1]);
}
