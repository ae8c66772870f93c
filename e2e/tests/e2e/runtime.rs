//! What every controller gets from `ocm-core`, shown on the smallest one.

use nix::sys::signal::Signal;
use ocm_e2e::prelude::*;
use ocm_e2e::{CONTROLLER_NAMESPACE, Controller};

const NAME: &str = "ocm-clusterrole";
const WORK_ROLE: &str = "open-cluster-management:managedcluster:work";

async fn repairs_a_deleted_role(hub: &Hub) -> Result<()> {
    hub.wait_exists(CLUSTER_ROLE, WORK_ROLE).await?;
    hub.delete(CLUSTER_ROLE, WORK_ROLE).await?;
    hub.wait_exists(CLUSTER_ROLE, WORK_ROLE).await.map(drop)
}

async fn writes(controller: &Controller) -> Result<f64> {
    Ok(controller
        .metrics()
        .await?
        .sum("ocm_writes_total", &[])
        .unwrap_or_default())
}

#[tokio::test]
async fn one_replica_writes_at_a_time() -> Result<()> {
    let hub = Hub::start().await?;
    let lease = format!("{CONTROLLER_NAMESPACE}/{NAME}");
    hub.add_clusters(&cluster_names(1)).await?;
    let first = hub.controller(NAME).start().await?;
    first.wait_leading().await?;
    let second = hub.controller(NAME).start().await?;
    repairs_a_deleted_role(&hub).await?;
    assert_eq!(writes(&second).await?, 0.0, "a follower wrote");

    // The deletion waits in the frozen leader's socket, and is the first thing it sees on waking.
    hub.settle().await?;
    let before_freezing = writes(&first).await?;
    first.signal(Signal::SIGSTOP)?;
    repairs_a_deleted_role(&hub).await?;
    first.signal(Signal::SIGCONT)?;
    first.wait_log("no longer leading").await?;
    hub.settle().await?;
    assert_eq!(
        writes(&first).await?,
        before_freezing,
        "a leader wrote past its term"
    );

    first.signal(Signal::SIGSTOP)?;
    second.stop().await?;
    assert_eq!(hub.get(LEASE, &lease).await?["spec"]["holderIdentity"], "");
    first.signal(Signal::SIGCONT)?;
    repairs_a_deleted_role(&hub).await?;
    assert_eq!(hub.get(LEASE, &lease).await?["spec"]["leaseTransitions"], 2);
    Ok(())
}

#[tokio::test]
async fn waits_for_crds_and_outlives_an_api_server_without_streaming_lists() -> Result<()> {
    let hub = Hub::builder()
        .without_crds()
        .apiserver_arg("--feature-gates=WatchList=false");
    let mut hub = hub.start().await?;
    let controller = hub
        .controller(NAME)
        .env("OCM_LOG_FORMAT", "json")
        .spawn()
        .await?;
    let missing = "managedclusters.cluster.open-cluster-management.io: not served";
    eventually("/readyz names the missing CRD", async || {
        let (code, body) = controller.probe("/readyz").await?;
        ensure!(code == 503 && body.contains(missing), "{code}: {body}");
        Ok(())
    })
    .await?;
    assert_eq!(controller.probe("/healthz").await?.0, 200);

    // More clusters than fit one page of a list.
    controller.signal(Signal::SIGSTOP)?;
    hub.install_ocm_crds().await?;
    let clusters: Vec<_> = (10..30).map(|number| format!("cluster{number}")).collect();
    for cluster in &clusters {
        hub.create(CLUSTER, json!({"metadata": {"name": cluster}, "spec": {}}))
            .await?;
    }
    controller.signal(Signal::SIGCONT)?;
    controller.wait_ready().await?;
    hub.wait_exists(CLUSTER_ROLE, WORK_ROLE).await?;
    assert_eq!(hub.requests()?.lists().on(CLUSTER).len(), 2);

    hub.kill_apiserver()?;
    controller.wait_log("no answer from the API server").await?;
    assert_eq!(controller.probe("/readyz").await?.0, 200);
    hub.restart_apiserver().await?;
    repairs_a_deleted_role(&hub).await?;

    // A restarted server has forgotten the deletions, so only a new list can reveal them.
    hub.settle().await?;
    controller.signal(Signal::SIGSTOP)?;
    hub.restart_apiserver().await?;
    hub.request(
        http::Method::DELETE,
        &CLUSTER.collection(""),
        "application/json",
        None,
    )
    .await?;
    hub.restart_apiserver().await?;
    controller.signal(Signal::SIGCONT)?;
    hub.wait_gone(CLUSTER_ROLE, WORK_ROLE).await?;

    let metrics = controller.metrics().await?;
    for name in [
        "process_resident_memory_bytes",
        "rest_client_requests_total",
        "workqueue_adds_total",
        "workqueue_work_duration_seconds_count",
    ] {
        assert!(metrics.sum(name, &[]) > Some(0.0), "{name}");
    }
    controller.stop().await?;
    for line in controller.logs().lines() {
        assert!(
            serde_json::from_str::<Value>(line)?["message"].is_string(),
            "{line}"
        );
    }
    Ok(())
}
