//! The metrics of add-ons.

use ocm_e2e::prelude::*;

const GREETER: (&str, &str) = ("addon", "greeter");

#[tokio::test]
async fn only_the_leader_counts_and_a_series_goes_with_its_addon() -> Result<()> {
    let hub = Hub::start().await?;
    let leader = hub.controller("ocm-addon-lifecycle").start().await?;
    leader.wait_leading().await?;
    let follower = hub.controller("ocm-addon-lifecycle").start().await?;
    let delivery = hub.controller("ocm-template-addon").start().await?;
    let fleet = Fleet::start(&hub);
    let clusters = cluster_names(5);
    hub.add_clusters(&clusters).await?;
    fleet.set("cluster3", Behaviour::NotReady);
    fleet.set("cluster4", Behaviour::ApplyFails);
    fleet.set("cluster5", Behaviour::Silent);
    Bundle::example("greeter", 1)?
        .install(&hub, &clusters)
        .await?;

    let in_state = |state| [GREETER, ("state", state)];
    for (state, count) in [
        ("available", 2.0),
        ("unavailable", 1.0),
        ("failed", 1.0),
        ("progressing", 1.0),
        ("deleting", 0.0),
    ] {
        leader
            .wait_metric("ocm_addon_clusters", &in_state(state), count)
            .await?;
    }
    leader
        .wait_metric("ocm_rollout_clusters", &[GREETER, ("stage", "done")], 3.0)
        .await?;
    assert!(
        leader
            .metrics()
            .await?
            .sum("ocm_rollout_age_seconds", &[GREETER])
            > Some(0.0)
    );
    fleet.set_all(Behaviour::Healthy);
    leader
        .wait_metric("ocm_rollout_duration_seconds_count", &[GREETER], 1.0)
        .await?;
    leader
        .wait_metric("ocm_rollout_age_seconds", &[GREETER], 0.0)
        .await?;
    let text = follower.metrics().await?.text;
    assert!(!text.contains("greeter"), "a follower counts too:\n{text}");

    delivery
        .wait_metric("ocm_addon_render_errors", &[GREETER], 0.0)
        .await?;
    hub.delete(DEPLOYMENT_CONFIG, "default/greeter").await?;
    delivery
        .wait_metric("ocm_addon_render_errors", &[GREETER], 5.0)
        .await?;
    hub.delete(PLACEMENT, "default/all").await?;
    hub.delete(DECISION, "default/all-decision-1").await?;
    leader
        .wait_metric("ocm_uninstalls_held", &[GREETER], 5.0)
        .await?;

    // An uninstall that outlasts its ClusterManagementAddOn, and the leader.
    let hold = |finalizers| {
        hub.patch(
            ADDON,
            "cluster1/greeter",
            json!({"metadata": {"finalizers": finalizers}}),
        )
    };
    hold(json!(["example.com/hold"])).await?;
    hub.delete(CMA, "greeter").await?;
    for cluster in &clusters {
        hub.delete(ADDON, &format!("{cluster}/greeter")).await?;
    }
    leader.stop().await?;
    follower
        .wait_metric("ocm_addon_clusters", &in_state("deleting"), 1.0)
        .await?;
    eventually("the deletion has an age", async || {
        ensure!(
            follower
                .metrics()
                .await?
                .sum("ocm_addon_oldest_deletion_seconds", &[GREETER])
                > Some(0.0)
        );
        Ok(())
    })
    .await?;
    hold(Value::Null).await?;
    eventually("no series is left", async || {
        ensure!(!follower.metrics().await?.text.contains("greeter"));
        Ok(())
    })
    .await
}
