//! `ocm-clusterrole`.

use ocm_e2e::prelude::*;

const REGISTRATION: &str = "open-cluster-management:managedcluster:registration";
const WORK_ROLE: &str = "open-cluster-management:managedcluster:work";
const CLUSTER_NAME_LABEL: &str = "open-cluster-management.io/cluster-name";

#[tokio::test]
async fn the_roles_are_kept_while_any_cluster_exists() -> Result<()> {
    let hub = Hub::start().await?;
    let launch = hub
        .controller("ocm-clusterrole")
        .args(["--leader-election=false", "--labels=team=fleet,old-"]);
    let mark = hub.mark()?;
    let controller = launch.clone().start().await?;
    hub.assert_quiet_since(mark).await?;

    hub.add_cluster("cluster1").await?;
    for name in [REGISTRATION, WORK_ROLE] {
        hub.wait_event(CLUSTER_ROLE, name, "ClusterRoleCreated")
            .await?;
        let role = hub.get(CLUSTER_ROLE, name).await?;
        assert_eq!(
            role["metadata"]["labels"],
            json!({CLUSTER_NAME_LABEL: "", "team": "fleet"})
        );
    }
    drift_is_repaired(&hub).await?;

    // What OCM v1.0 writes, then a second cluster, then a restart: none is a reason to write.
    let mut rules = hub.get(CLUSTER_ROLE, REGISTRATION).await?["rules"].take();
    assert_eq!(rules[0]["verbs"], json!(["get", "list", "watch", "update"]));
    rules[0]["verbs"] = json!(["get", "update"]);
    let mark = hub.settle().await?;
    hub.patch(CLUSTER_ROLE, REGISTRATION, json!({"rules": rules}))
        .await?;
    hub.add_cluster("cluster2").await?;
    hub.delete(CLUSTER, "cluster1").await?;
    hub.assert_quiet_since(mark).await?;
    controller.stop().await?;
    let _restarted = launch.start().await?;

    // A terminating cluster's agents still need their rights.
    let hold = |finalizers: Value| {
        hub.patch(
            CLUSTER,
            "cluster2",
            json!({"metadata": {"finalizers": finalizers}}),
        )
    };
    hold(json!(["example.com/hold"])).await?;
    hub.delete(CLUSTER, "cluster2").await?;
    hub.assert_quiet_since(mark).await?;
    hold(Value::Null).await?;
    for name in [REGISTRATION, WORK_ROLE] {
        hub.wait_gone(CLUSTER_ROLE, name).await?;
        hub.wait_event(CLUSTER_ROLE, name, "ClusterRoleDeleted")
            .await?;
    }
    Ok(())
}

async fn drift_is_repaired(hub: &Hub) -> Result<()> {
    let rules = hub.get(CLUSTER_ROLE, WORK_ROLE).await?["rules"].take();
    ensure!(rules[1]["resources"] == json!(["manifestworks"]), "{rules}");
    let drift = json!({
        "metadata": {"labels": {CLUSTER_NAME_LABEL: null, "team": "other", "old": "1", "theirs": "x"}},
        "rules": [rules[0]],
    });
    hub.patch(CLUSTER_ROLE, WORK_ROLE, drift).await?;
    let has_rules = |role: &Value| role["rules"] == rules;
    let repaired = hub
        .wait_for(CLUSTER_ROLE, WORK_ROLE, "is repaired", has_rules)
        .await?;
    let labels = json!({CLUSTER_NAME_LABEL: "", "team": "fleet", "theirs": "x"});
    ensure!(repaired["metadata"]["labels"] == labels, "{repaired:#}");
    hub.wait_event(CLUSTER_ROLE, WORK_ROLE, "ClusterRoleUpdated")
        .await?;

    hub.delete(CLUSTER_ROLE, WORK_ROLE).await?;
    hub.wait_for(CLUSTER_ROLE, WORK_ROLE, "is back", has_rules)
        .await?;
    Ok(())
}
