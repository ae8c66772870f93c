//! What an operator does, from `helm install` to `helm uninstall`.

use std::collections::BTreeMap;

use ocm_e2e::CONTROLLER_NAMESPACE;
use ocm_e2e::chart::{self, RELEASE};
use ocm_e2e::prelude::*;

use crate::images::{CONTROLLERS, image};
use crate::node::Node;
use crate::prometheus::Prometheus;

const LIFECYCLE: &str = "ocm-addon-lifecycle";
const CLUSTERS: usize = 6;
const ADDONS: [&str; 2] = ["greeter", "addon-status"];

pub async fn run(hub: &Hub, node: &Node) -> Result<()> {
    println!("Helm installs the packaged chart");
    let mut values = chart::values(&json!({
        "image": {"pullPolicy": "Never"},
        "templateAddon": {"bindableRoles": ["greeter-hub"]},
        "monitoring": {"dashboard": {"enabled": true}},
    }));
    let package = package(hub).await?;
    let deploy = [
        "upgrade",
        "--install",
        "--wait",
        "--timeout=3m",
        RELEASE,
        &package,
    ];
    hub.helm(&deploy, Some(&values)).await?;
    let prometheus = Prometheus::start(hub, &rules().await?).await?;
    prometheus
        .wait_for("sum(leader_election_master_status)", CONTROLLERS.len())
        .await?;

    println!("Two add-ons are delivered");
    let clusters = cluster_names(CLUSTERS);
    let fleet = Fleet::start(hub).enrolling();
    deliver(hub, &fleet, &prometheus, &clusters).await?;

    println!("A rollout stops at a silent cluster");
    fleet.set("cluster3", Behaviour::Silent);
    staged_greeter(2)?.apply(hub).await?;
    let waiting = r#"sum(ocm_addon_clusters{addon="greeter", state="waiting"})"#;
    prometheus.wait_for(waiting, 3).await?;

    println!("{LIFECYCLE} is scaled to 2 and upgraded");
    let others = other_pods(hub).await?;
    node.retag(&image(LIFECYCLE), &format!("localhost/{LIFECYCLE}:next"))
        .await?;
    values["addonLifecycle"] = json!({"replicas": 2, "image": {"tag": "next"}});
    hub.helm(&deploy, Some(&values)).await?;
    let leader = upgraded_leader(hub).await?;
    prometheus
        .wait_for("sum(up)", CONTROLLERS.len() + 1)
        .await?;
    prometheus
        .wait_for("count(up)", CONTROLLERS.len() + 1)
        .await?;
    prometheus.wait_for(waiting, 3).await?;

    println!("Its leader is killed, and another finishes the rollout");
    node.kill(&leader).await?;
    hub.delete(POD, &key_of(&leader)).await?;
    fleet.set("cluster3", Behaviour::Healthy);
    let upgraded = Goal {
        template_suffix: "-v2",
        ..Goal::new(&["greeter"], &clusters)
    };
    upgraded.wait(hub).await?;
    ensure!(key_of(&upgraded_leader(hub).await?) != key_of(&leader));
    let available = r#"sum(ocm_addon_clusters{state="available"})"#;
    prometheus
        .wait_for(available, CLUSTERS * ADDONS.len())
        .await?;
    prometheus
        .wait_for(
            r#"sum(ocm_rollout_duration_seconds_count{addon="greeter"})"#,
            1,
        )
        .await?;
    let afterwards = other_pods(hub).await?;
    ensure!(afterwards == others, "{others:#?} became {afterwards:#?}");

    let dashboard = hub
        .get(CONFIG_MAP, &format!("{CONTROLLER_NAMESPACE}/{RELEASE}"))
        .await?;
    let dashboard = serde_json::from_str(text(&dashboard["data"]["ocm-controllers.json"]))?;
    let queries = prometheus.check_queries(&dashboard).await?;
    println!("All {queries} queries of the dashboard and the alerts name real metrics");
    hub.ensure_nothing_forbidden()?;

    println!("Helm uninstalls it, and the agents stay");
    uninstall(hub).await
}

async fn package(hub: &Hub) -> Result<String> {
    let restricted =
        json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    hub.patch(NAMESPACE, CONTROLLER_NAMESPACE, restricted)
        .await?;
    hub.ensure_namespace("open-cluster-management").await?;
    let folder = hub.folder().display().to_string();
    hub.helm(&["package", chart::FOLDER, "--destination", &folder], None)
        .await?;
    Ok(format!(
        "{folder}/ocm-controllers-{}.tgz",
        env!("CARGO_PKG_VERSION")
    ))
}

/// No operator runs here to read a PrometheusRule.
async fn rules() -> Result<Value> {
    let values = chart::values(&json!({"monitoring": {"prometheusRule": {"enabled": true}}}));
    let mut objects = chart::render(&values).await?.into_iter();
    let rule = objects.find(|object| object["kind"] == "PrometheusRule");
    Ok(rule.context("no PrometheusRule")?["spec"].take())
}

async fn deliver(
    hub: &Hub,
    fleet: &Fleet,
    prometheus: &Prometheus,
    clusters: &[String],
) -> Result<()> {
    hub.add_clusters(clusters).await?;
    staged_greeter(1)?.install(hub, clusters).await?;
    hub.place("open-cluster-management/global", clusters)
        .await?;
    let enrolled = Goal {
        enrolled: true,
        ..Goal::new(&ADDONS, clusters)
    };
    enrolled
        .wait(hub)
        .await
        .with_context(|| format!("agents said {:?}", fleet.last_error()))?;
    hub.wait_exists(CLUSTER_ROLE, "open-cluster-management:managedcluster:work")
        .await?;
    hub.wait_condition(CLUSTER_SET, "default", "ClusterSetEmpty", "False")
        .await?;

    Csr::new("cluster1", "greeter")
        .requested_by("cluster2")
        .file(hub)
        .await?;
    prometheus.wait_for("sum(ocm_csrs_pending)", 1).await
}

/// The example, one cluster at a time.
fn staged_greeter(version: u32) -> Result<Bundle> {
    Ok(Bundle::example("greeter", version)?.staged(1))
}

/// The container that each pod of the other controllers runs.
async fn other_pods(hub: &Hub) -> Result<BTreeMap<String, Value>> {
    let pods = hub
        .list_labelled(POD, &format!("app.kubernetes.io/name!={LIFECYCLE}"))
        .await?;
    ensure!(pods.len() == CONTROLLERS.len() - 1, "{pods:#?}");
    let container = |pod: &Value| {
        let status = &pod["status"]["containerStatuses"][0];
        ensure!(
            status["ready"] == true && status["restartCount"] == 0,
            "{status:#}"
        );
        Ok((key_of(pod), status["containerID"].clone()))
    };
    pods.iter().map(container).collect()
}

async fn upgraded_leader(hub: &Hub) -> Result<Value> {
    eventually("a pod of the new version leads", async || {
        let lease = hub
            .get(LEASE, &format!("{CONTROLLER_NAMESPACE}/{LIFECYCLE}"))
            .await?;
        let (name, _) = text(&lease["spec"]["holderIdentity"])
            .split_once('_')
            .context("nobody leads")?;
        let pod = hub
            .get(POD, &format!("{CONTROLLER_NAMESPACE}/{name}"))
            .await?;
        ensure!(
            text(&pod["spec"]["containers"][0]["image"]).ends_with(":next"),
            "{name} leads"
        );
        Ok(pod)
    })
    .await
}

async fn uninstall(hub: &Hub) -> Result<()> {
    // Pods lose their rights before they have stopped.
    hub.expect_forbidden(|_| true);
    hub.helm(&["uninstall", "--wait", RELEASE], None).await?;
    eventually("no pod is left", async || {
        ensure!(hub.list(POD).await?.is_empty());
        Ok(())
    })
    .await?;
    for kind in [ADDON, WORK] {
        let mut left = hub.list(kind).await?;
        left.retain(|object| object["metadata"]["deletionTimestamp"].is_null());
        ensure!(
            left.len() == CLUSTERS * ADDONS.len(),
            "{} of {kind} are left",
            left.len()
        );
    }
    Ok(())
}
