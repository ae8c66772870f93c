//! `ocm-clusterset`.

use ocm_e2e::prelude::*;

const NAME: &str = "ocm-clusterset";
const SET_LABEL: &str = "cluster.open-cluster-management.io/clusterset";

#[tokio::test]
async fn sets_bindings_and_membership_are_kept() -> Result<()> {
    let hub = Hub::start().await?;
    let launch = hub.controller(NAME).arg("--leader-election=false");
    let controller = launch.clone().start().await?;
    builtin_sets_are_created_and_restored(&hub).await?;
    clusters_in_no_set_join_default(&hub).await?;
    status_follows_labels_despite_an_invalid_set(&hub).await?;
    bindings_follow_their_set(&hub).await?;

    // Neither cluster status, nor upstream's own writes, nor a restart is a reason to write.
    let mark = hub.settle().await?;
    for status in ["Unknown", "True"] {
        let available = "ManagedClusterConditionAvailable";
        hub.set_condition(CLUSTER, "plain", available, status, "Churn")
            .await?;
    }
    let upstreams = json!({
        "type": "ClusterSetEmpty", "status": "False", "reason": "ClustersSelected",
        "message": "2 ManagedClusters selected", "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    hub.patch_status(CLUSTER_SET, "global", json!({"conditions": [upstreams]}))
        .await?;
    hub.delete(CLUSTER_SET, "invalid").await?;
    hub.settle().await?;
    controller.stop().await?;
    let _restarted = launch.start().await?;
    // Longer than a changed count is held back.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    hub.assert_quiet_since(mark).await?;
    let reads = hub.requests()?.by(NAME).reads();
    ensure!(reads.is_empty(), "{reads}");
    Ok(())
}

async fn builtin_sets_are_created_and_restored(hub: &Hub) -> Result<()> {
    let edited =
        json!({"selectorType": "LabelSelector", "labelSelector": {"matchLabels": {"a": "b"}}});
    let edit = json!({"metadata": {"labels": {"mine": "x"}}, "spec": {"clusterSelector": edited}});
    for (name, reason, selector) in [
        (
            "default",
            "Default",
            json!({"selectorType": "ExclusiveClusterSetLabel"}),
        ),
        (
            "global",
            "Global",
            json!({"selectorType": "LabelSelector", "labelSelector": {}}),
        ),
    ] {
        let is_right = |set: &Value| set["spec"]["clusterSelector"] == selector;
        hub.wait_event(
            CLUSTER_SET,
            name,
            &format!("{reason}ManagedClusterSetCreated"),
        )
        .await?;
        ensure!(is_right(&wait_members(hub, name, 0).await?));

        hub.patch(CLUSTER_SET, name, edit.clone()).await?;
        let restored = hub
            .wait_for(CLUSTER_SET, name, "is restored", is_right)
            .await?;
        ensure!(restored["metadata"]["labels"]["mine"] == "x");
        hub.wait_event(
            CLUSTER_SET,
            name,
            &format!("{reason}ManagedClusterSetSpecRollbacked"),
        )
        .await?;

        let mut opted_out = edit.clone();
        opted_out["metadata"]["annotations"] =
            json!({"cluster.open-cluster-management.io/autoupdate": "false"});
        let mark = hub.settle().await?;
        hub.patch(CLUSTER_SET, name, opted_out).await?;
        hub.assert_quiet_since(mark).await?;

        hub.delete(CLUSTER_SET, name).await?;
        hub.wait_for(CLUSTER_SET, name, "is back", is_right).await?;
    }
    Ok(())
}

async fn clusters_in_no_set_join_default(hub: &Hub) -> Result<()> {
    let mark = hub.mark()?;
    for (name, mut labels, set) in [
        ("placed", json!({SET_LABEL: "team"}), "team"),
        ("plain", json!({"env": "prod"}), "default"),
        ("blank", json!({SET_LABEL: ""}), "default"),
    ] {
        let cluster = json!({"metadata": {"name": name, "labels": labels}, "spec": {"hubAcceptsClient": false}});
        hub.create(CLUSTER, cluster).await?;
        labels[SET_LABEL] = set.into();
        hub.wait_for(CLUSTER, name, "has its set", |cluster| {
            cluster["metadata"]["labels"] == labels
        })
        .await?;
    }
    wait_members(hub, "default", 2).await?;
    wait_members(hub, "global", 3).await?;
    let writes = hub.requests_since(mark)?.on(CLUSTER).writes();
    ensure!(writes.len() == 2, "{writes}");
    Ok(())
}

async fn status_follows_labels_despite_an_invalid_set(hub: &Hub) -> Result<()> {
    let by_env = |operator| {
        let expression = json!({"key": "env", "operator": operator, "values": ["prod"]});
        json!({"clusterSelector": {"selectorType": "LabelSelector", "labelSelector": {"matchExpressions": [expression]}}})
    };
    for (name, spec) in [
        ("invalid", by_env("Is")),
        ("prod", by_env("In")),
        ("team", json!({})),
    ] {
        hub.create(
            CLUSTER_SET,
            json!({"metadata": {"name": name}, "spec": spec}),
        )
        .await?;
    }
    hub.wait_event(
        CLUSTER_SET,
        "invalid",
        "matchExpressions[0]: operator \"Is\"",
    )
    .await?;
    wait_members(hub, "prod", 1).await?;
    wait_members(hub, "team", 1).await?;

    let moved = json!({"metadata": {"labels": {"env": null, SET_LABEL: "team"}}});
    hub.patch(CLUSTER, "plain", moved).await?;
    hub.delete(CLUSTER, "blank").await?;
    for (set, members) in [("prod", 0), ("team", 2), ("default", 0), ("global", 2)] {
        wait_members(hub, set, members).await?;
    }
    ensure!(hub.get(CLUSTER_SET, "invalid").await?["status"].is_null());
    hub.patch(CLUSTER_SET, "invalid", json!({"spec": by_env("NotIn")}))
        .await?;
    wait_members(hub, "invalid", 2).await?;
    Ok(())
}

async fn bindings_follow_their_set(hub: &Hub) -> Result<()> {
    let wait_bound =
        |reason| hub.wait_condition(CLUSTER_SET_BINDING, "default/late", "Bound", reason);
    let binding = json!({"metadata": {"namespace": "default", "name": "late"}, "spec": {"clusterSet": "late"}});
    hub.create(CLUSTER_SET_BINDING, binding).await?;
    wait_bound("ClusterSetNotFound").await?;
    hub.create(CLUSTER_SET, json!({"metadata": {"name": "late"}}))
        .await?;
    wait_bound("ClusterSetBound").await?;
    hub.delete(CLUSTER_SET, "late").await?;
    wait_bound("ClusterSetNotFound").await?;
    Ok(())
}

async fn wait_members(hub: &Hub, set: &str, members: usize) -> Result<Value> {
    let message = match members {
        0 => "No ManagedCluster selected".to_owned(),
        _ => format!("{members} ManagedClusters selected"),
    };
    let says_so = |set: &Value| condition(set, "ClusterSetEmpty")["message"] == message;
    hub.wait_for(CLUSTER_SET, set, &message, says_so).await
}
