//! Staged rollouts.

use super::*;

async fn set_strategy(hub: &Hub, strategy: Value) -> Result<Value> {
    let placement = json!({"namespace": "default", "name": "all", "rolloutStrategy": strategy});
    let spec = json!({"installStrategy": {"placements": [placement]}});
    hub.patch(CMA, GREETER, json!({"spec": spec})).await
}

async fn edit_template(hub: &Hub, image: &str) -> Result<Value> {
    let template = hub.get(TEMPLATE, "greeter-v1").await?;
    let mut manifests = template["spec"]["agentSpec"]["workload"]["manifests"].clone();
    manifests[4]["spec"]["template"]["spec"]["containers"][0]["image"] = image.into();
    let spec = json!({"agentSpec": {"workload": {"manifests": manifests}}});
    hub.patch(TEMPLATE, "greeter-v1", json!({"spec": spec}))
        .await
}

/// Waits until exactly these clusters' works have the image, and checks that it stays so.
async fn wait_image_on(hub: &Hub, image: &str, expected: &[&str]) -> Result<()> {
    let check = async || {
        let works = hub.list(WORK).await?;
        let with_image = works
            .iter()
            .filter(|w| w["spec"].to_string().contains(image));
        let found = Vec::from_iter(with_image.map(|work| text(&work["metadata"]["namespace"])));
        ensure!(found == expected, "{found:?} have it");
        Ok(())
    };
    eventually(&format!("{expected:?} have {image}"), check).await?;
    hub.settle().await?;
    check().await
}

#[tokio::test]
async fn a_rollout_keeps_its_limits_through_joins_restarts_and_failures() -> Result<()> {
    let hub = Hub::start().await?;
    let clusters = cluster_names(5);
    hub.add_clusters(&clusters).await?;
    let fleet = Fleet::start(&hub);
    let (lifecycle, _template) = start_both(&hub).await?;
    let bundle = Bundle::example(GREETER, 1)?;
    bundle.install(&hub, &clusters[2..]).await?;
    wait_completed(&hub, GREETER, 3).await?;
    let two_at_a_time = json!({"type": "Progressive", "progressive": {"maxConcurrency": 2}});
    set_strategy(&hub, two_at_a_time).await?;
    hub.settle().await?;

    // The template is edited in place. The cluster that waits keeps its work and its hashes.
    fleet.set_all(Behaviour::Silent);
    let (waiting, its_work) = ("cluster5/greeter", "cluster5/addon-greeter-deploy-0");
    let (addon, work) = (
        hub.get(ADDON, waiting).await?,
        hub.get(WORK, its_work).await?,
    );
    edit_template(&hub, "greeter:second").await?;
    wait_image_on(&hub, "greeter:second", &["cluster3", "cluster4"]).await?;
    let held = hub
        .wait_condition(ADDON, waiting, "Configured", "False")
        .await?;
    assert_eq!(
        held["status"]["configReferences"],
        addon["status"]["configReferences"]
    );
    assert_eq!(hub.get(WORK, its_work).await?, work);

    // Neither clusters that sort first nor a crash opens a third place.
    hub.place(ALL, &clusters).await?;
    hub.wait_exists(ADDON, "cluster1/greeter").await?;
    drop(lifecycle);
    let _lifecycle = start(&hub, LIFECYCLE).await?;
    hub.wait_condition(ADDON, "cluster2/greeter", "Configured", "False")
        .await?;
    wait_image_on(&hub, "greeter:second", &["cluster3", "cluster4"]).await?;
    fleet.set("cluster3", Behaviour::Healthy);
    let three = ["cluster1", "cluster3", "cluster4"];
    wait_image_on(&hub, "greeter:second", &three).await?;
    fleet.set_all(Behaviour::Healthy);
    wait_completed(&hub, GREETER, 5).await?;

    // A mandatory group that times out stops the rest, until it succeeds after all.
    let groups = [("", &clusters[..4]), ("canary", &clusters[4..])];
    hub.place_groups(ALL, &groups).await?;
    let canary_first = json!({"type": "ProgressivePerGroup", "progressivePerGroup": {
        "mandatoryDecisionGroups": [{"groupName": "canary"}],
        "progressDeadline": "2s", "maxFailures": "100%",
    }});
    set_strategy(&hub, canary_first).await?;
    hub.settle().await?;
    fleet.set("cluster5", Behaviour::Silent);
    edit_template(&hub, "greeter:third").await?;
    let cma = wait_progression(&hub, GREETER, "Held", "TooManyFailures").await?;
    assert_eq!(
        progression_condition(&cma, "Progressing")["message"],
        "selected clusters 5. configured addons 0/5 progressing..., 0 failed 1 timeout."
    );
    wait_image_on(&hub, "greeter:third", &["cluster5"]).await?;
    fleet.set("cluster5", Behaviour::Healthy);
    wait_completed(&hub, GREETER, 5).await?;
    Ok(())
}
