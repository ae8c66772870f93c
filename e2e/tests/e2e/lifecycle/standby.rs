//! Taking over from upstream's add-on manager, and handing back.

use k8s_openapi::jiff::Timestamp;
use ocm_e2e::OCM_NAMESPACE;

use super::*;

async fn renew_upstreams_lease(hub: &Hub, holder: &str, seconds: u32) -> Result<Value> {
    hub.apply(json!({
        "apiVersion": LEASE.api_version, "kind": LEASE.name,
        "metadata": {"namespace": OCM_NAMESPACE, "name": "manager-lock"},
        "spec": {
            "holderIdentity": holder, "leaseDurationSeconds": seconds,
            "renewTime": format!("{:.6}", Timestamp::now()),
        },
    }))
    .await
}

#[tokio::test]
async fn nothing_is_written_while_upstream_holds_its_lease() -> Result<()> {
    let hub = Hub::start().await?;
    let clusters = cluster_names(2);
    hub.add_clusters(&clusters).await?;
    let _fleet = Fleet::start(&hub);
    renew_upstreams_lease(&hub, "upstream", 137).await?;
    let bundle = Bundle::example(GREETER, 1)?;
    bundle.install(&hub, &clusters).await?;

    // Both are ready, and say why they do nothing.
    let idle = hub.mark()?;
    let (lifecycle, template) = start_both(&hub).await?;
    let both_report = async |standby: f64| {
        lifecycle.wait_metric("ocm_standby", &[], standby).await?;
        template.wait_metric("ocm_standby", &[], standby).await
    };
    both_report(1.0).await?;
    lifecycle.wait_log("standing by").await?;
    template.wait_log("standing by").await?;
    hub.assert_quiet_since(idle).await?;

    // Upstream loses its rights before it can release the Lease, which so has to run out.
    renew_upstreams_lease(&hub, "upstream", 1).await?;
    Goal::new(&[GREETER], &clusters).wait(&hub).await?;
    wait_completed(&hub, GREETER, 2).await?;
    both_report(0.0).await?;

    // Upstream is back. Each controller is given something to do.
    renew_upstreams_lease(&hub, "upstream", 137).await?;
    both_report(1.0).await?;
    let idle = hub.settle().await?;
    hub.delete(WORK, "cluster1/addon-greeter-deploy-0").await?;
    Bundle::example(GREETER, 2)?.apply(&hub).await?;
    hub.assert_quiet_since(idle).await?;
    assert_eq!(lifecycle.probe("/readyz").await?.0, 200);
    assert_eq!(template.probe("/readyz").await?.0, 200);

    // A released Lease hands over at once, and nothing that happened meanwhile is lost.
    renew_upstreams_lease(&hub, "", 137).await?;
    let upgraded = Goal {
        template_suffix: "-v2",
        ..Goal::new(&[GREETER], &clusters)
    };
    upgraded.wait(&hub).await
}
