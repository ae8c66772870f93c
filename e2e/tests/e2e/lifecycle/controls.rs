//! The annotations with which an operator holds an add-on back.

use super::*;

async fn annotate(hub: &Hub, addon: &str, name: &str, value: Option<&str>) -> Result<Value> {
    let key = format!("ocm-controllers.io/{name}");
    hub.patch(
        CMA,
        addon,
        json!({"metadata": {"annotations": {key: value}}}),
    )
    .await
}

async fn installs(hub: &Hub) -> Result<Vec<String>> {
    hub.settle().await?;
    let addons = hub.list(ADDON).await?.into_iter();
    Ok(addons
        .filter(|addon| addon["metadata"]["name"] == GREETER)
        .map(|addon| text(&addon["metadata"]["namespace"]).to_owned())
        .collect())
}

#[tokio::test]
async fn dependencies_a_pause_and_the_uninstall_limit() -> Result<()> {
    let hub = Hub::start().await?;
    let clusters = cluster_names(4);
    hub.add_clusters(&clusters).await?;
    let fleet = Fleet::start(&hub);
    Bundle::example(GREETER, 1)?
        .install(&hub, &clusters[..3])
        .await?;
    annotate(&hub, GREETER, "depends-on", Some("base")).await?;
    let (lifecycle, _template) = start_both(&hub).await?;
    let restrained = async |reason| {
        lifecycle
            .wait_metric(
                "ocm_addon_restraints",
                &[("addon", GREETER), ("reason", reason)],
                1.0,
            )
            .await
    };

    wait_progression(
        &hub,
        GREETER,
        "Held",
        "names base, which is no ClusterManagementAddOn",
    )
    .await?;
    fleet.set("cluster3", Behaviour::NotReady);
    Bundle::example("base", 1)?.apply(&hub).await?;
    wait_progression(&hub, GREETER, "Held", "1 first installs wait").await?;
    restrained("WaitingForDependencies").await?;
    assert_eq!(installs(&hub).await?, clusters[..2]);
    fleet.set("cluster3", Behaviour::Healthy);
    wait_completed(&hub, GREETER, 3).await?;

    annotate(&hub, "base", "depends-on", Some(GREETER)).await?;
    hub.wait_event(CMA, GREETER, "greeter -> base -> greeter")
        .await?;
    annotate(&hub, "base", "depends-on", None).await?;

    // While paused, a cluster leaves, one joins and the template changes; only health moves.
    annotate(&hub, GREETER, "paused", Some("true")).await?;
    Bundle::example(GREETER, 2)?
        .install(&hub, &clusters[1..])
        .await?;
    hub.wait_gone(ADDON, "cluster1/base").await?;
    hub.wait_condition(ADDON, "cluster4/base", "Available", "True")
        .await?;
    fleet.set("cluster2", Behaviour::NotReady);
    let waiting = hub
        .wait_condition(ADDON, "cluster2/greeter", "Available", "False")
        .await?;
    assert!(text(&condition(&waiting, "Configured")["message"]).contains("paused"));
    assert!(!waiting["status"].to_string().contains("greeter-v2"));
    wait_progression(&hub, GREETER, "Held", "Paused").await?;
    restrained("Paused").await?;
    assert_eq!(installs(&hub).await?, clusters[..3]);

    // The dependency is down on cluster2, which upgrades all the same.
    annotate(&hub, GREETER, "paused", None).await?;
    hub.wait_gone(ADDON, "cluster1/greeter").await?;
    hub.wait_condition(ADDON, "cluster2/greeter", "Configured", "True")
        .await?;
    wait_completed(&hub, GREETER, 3).await?;

    annotate(&hub, GREETER, "max-uninstalls", Some("10%")).await?;
    hub.place(ALL, &clusters[3..]).await?;
    wait_progression(
        &hub,
        GREETER,
        "Held",
        "greeter ocm-controllers.io/allow-uninstalls=2",
    )
    .await?;
    lifecycle
        .wait_metric("ocm_uninstalls_held", &[("addon", GREETER)], 2.0)
        .await?;
    assert_eq!(installs(&hub).await?, clusters[1..]);
    annotate(&hub, GREETER, "allow-uninstalls", Some("2")).await?;
    hub.wait_for(CMA, GREETER, "has lost the allowance", |cma| {
        cma["metadata"]["annotations"]["ocm-controllers.io/allow-uninstalls"].is_null()
    })
    .await?;
    assert_eq!(installs(&hub).await?, clusters[3..]);
    Ok(())
}
