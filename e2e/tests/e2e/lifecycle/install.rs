//! From the first install to the last uninstall.

use super::*;

async fn greeting_config(hub: &Hub, greeting: &str) -> Result<Value> {
    let config = json!({
        "metadata": {"namespace": "default", "name": greeting},
        "spec": {"customizedVariables": [{"name": "GREETING", "value": greeting}]},
    });
    hub.create(DEPLOYMENT_CONFIG, config).await?;
    Ok(json!({
        "group": ADDON_GROUP, "resource": DEPLOYMENT_CONFIG.plural,
        "namespace": "default", "name": greeting,
    }))
}

async fn wait_greeting(hub: &Hub, cluster: &str, greeting: &str) -> Result<Value> {
    let message = format!("{greeting} from {cluster}");
    let work = format!("{cluster}/addon-greeter-deploy-0");
    hub.wait_for(WORK, &work, &message, |work| {
        work["spec"].to_string().contains(&message)
    })
    .await?;
    hub.settle().await?;
    let addon = format!("{cluster}/greeter");
    hub.wait_condition(ADDON, &addon, "Progressing", "Completed")
        .await
}

async fn decide(hub: &Hub, decision: &str, clusters: &[&str]) -> Result<Value> {
    let entry = |cluster| json!({"clusterName": cluster, "reason": ""});
    let decisions: Vec<_> = clusters.iter().map(entry).collect();
    hub.patch_status(DECISION, decision, json!({"decisions": decisions}))
        .await
}

#[tokio::test]
async fn an_addon_follows_its_placement_and_is_never_uninstalled_in_doubt() -> Result<()> {
    let hub = Hub::start().await?;
    let clusters = cluster_names(3);
    hub.add_clusters(&clusters).await?;
    let _fleet = Fleet::start(&hub);
    let (lifecycle, _template) = start_both(&hub).await?;

    // An install takes three writes of ours, and an upgrade two. Conflicts change nothing.
    for (version, writes_per_cluster) in [(1, 3), (2, 2)] {
        let before = hub.mark()?;
        let bundle = Bundle::example(GREETER, version)?;
        bundle.install(&hub, &clusters).await?;
        let template = format!("greeter-v{version}");
        hub.wait_for(CMA, GREETER, "has a good template", |cma| {
            let references = &cma["status"]["installProgressions"][0]["configReferences"];
            references[1]["lastKnownGoodConfig"]["name"] == template
        })
        .await?;
        hub.settle().await?;
        let writes = hub.requests_since(before)?.by(LIFECYCLE).on(ADDON).writes();
        let landed = writes.filter(|write| write.code < 300);
        assert_eq!(landed.len(), writes_per_cluster * 3, "{writes}");
    }
    let cma = wait_completed(&hub, GREETER, 3).await?;
    let addon = hub.get(ADDON, "cluster1/greeter").await?;
    let owner = &addon["metadata"]["ownerReferences"][0];
    assert_eq!(owner["uid"], cma["metadata"]["uid"]);

    // A cluster with configs of its own still counts, and their order is the written one.
    let (hi, ahoy) = (
        greeting_config(&hub, "hi").await?,
        greeting_config(&hub, "ahoy").await?,
    );
    for configs in [[&hi, &ahoy], [&ahoy, &hi]] {
        let spec = json!({"spec": {"configs": configs}});
        hub.patch(ADDON, "cluster1/greeter", spec).await?;
        let addon = wait_greeting(&hub, "cluster1", text(&configs[0]["name"])).await?;
        let references = items(&addon["status"]["configReferences"]);
        assert_eq!(
            Vec::from_iter(references.iter().map(|reference| &reference["name"])),
            [
                &configs[0]["name"],
                &configs[1]["name"],
                &json!("greeter-v2")
            ]
        );
        wait_completed(&hub, GREETER, 3).await?;
    }

    // cluster2 moves between two decisions. After the first write the counts still agree.
    let installed = each(&hub, ADDON, "uid").await?;
    let groups = [("", &clusters[..2]), ("", &clusters[2..])];
    hub.place_groups(ALL, &groups).await?;
    decide(&hub, "default/all-decision-1", &["cluster0", "cluster1"]).await?;
    lifecycle
        .wait_metric("ocm_uninstalls_held", &[], 1.0)
        .await?;
    decide(&hub, "default/all-decision-2", &["cluster2"]).await?;
    decide(&hub, "default/all-decision-1", &["cluster3", "cluster1"]).await?;
    lifecycle
        .wait_metric("ocm_uninstalls_held", &[], 0.0)
        .await?;

    // The Placement goes, and comes back unscheduled. Each explanation takes two seconds to be
    // written, so together they outlast the grace period.
    hub.delete(PLACEMENT, ALL).await?;
    hub.delete(DECISION, "default/all-decision-1").await?;
    hub.delete(DECISION, "default/all-decision-2").await?;
    let cma = wait_progression(&hub, GREETER, "Held", "PlacementNotFound").await?;
    let message = text(&progression_condition(&cma, "Held")["message"]);
    assert!(
        message.contains(ALL) && message.contains("3 held"),
        "{message}"
    );
    let placement = json!({"metadata": {"namespace": "default", "name": "all"}, "spec": {}});
    hub.create(PLACEMENT, placement).await?;
    wait_progression(&hub, GREETER, "Held", "PlacementNotScheduled").await?;
    assert_eq!(each(&hub, ADDON, "uid").await?, installed);

    // Once it is scheduled, the cluster that it leaves out loses the add-on.
    let before = hub.mark()?;
    hub.place(ALL, &clusters[..2]).await?;
    hub.wait_gone(ADDON, "cluster3/greeter").await?;
    let cma = wait_completed(&hub, GREETER, 2).await?;
    assert_eq!(progression_condition(&cma, "Held"), &Value::Null);
    assert_eq!(each(&hub, ADDON, "uid").await?, installed[..2]);
    let requests = hub.requests_since(before)?.by(LIFECYCLE);
    assert_eq!(requests.on(DECISION).lists().len(), 1, "{requests}");

    // An add-on deleted by hand comes back.
    hub.delete(ADDON, "cluster2/greeter").await?;
    hub.wait_condition(ADDON, "cluster2/greeter", "Configured", "True")
        .await?;
    Ok(())
}
