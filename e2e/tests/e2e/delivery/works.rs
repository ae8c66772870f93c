use ocm_e2e::ADDON_LABEL;

use super::*;

const INSTALL: &str = "east/app";
const FIRST: &str = "east/addon-app-deploy-0";
const SECOND: &str = "east/addon-app-deploy-1";

fn data(name: &str, kilobytes: usize) -> Value {
    let mut config_map = manifest("v1", "ConfigMap", name);
    config_map["data"] = json!({"k": "x".repeat(kilobytes * 1000)});
    config_map
}

fn manifests(work: &Value) -> &[Value] {
    items(&work["spec"]["workload"]["manifests"])
}

async fn wait_holding(hub: &Hub, work: &str, names: &[&str]) -> Result<Value> {
    let holds = |work: &Value| {
        let held = manifests(work).iter().map(|at| &at["metadata"]["name"]);
        held.eq(names.iter())
    };
    hub.wait_for(WORK, work, &format!("holds {names:?}"), holds)
        .await
}

#[tokio::test]
async fn works_are_installed_upgraded_repaired_and_split_and_their_health_is_reported() -> Result<()>
{
    let hub = Hub::start().await?;
    hub.add_cluster("east").await?;
    let fleet = Fleet::start(&hub);
    let (lifecycle, delivery) = start_both(&hub).await?;

    // A missing template is named, and nothing is published until it comes.
    enable(&hub, "app", &["east"]).await?;
    let waiting = wait_message(
        &hub,
        INSTALL,
        "ManifestApplied",
        "AddOnTemplate app does not exist",
    );
    assert_eq!(waiting.await?["status"]["namespace"], Value::Null);
    apply_template(&hub, "app", &[deployment("app:1")], &[]).await?;
    let addon = hub
        .wait_condition(ADDON, INSTALL, "Available", "True")
        .await?;
    assert_eq!(addon["status"]["namespace"], "agents");
    hub.wait_condition(ADDON, INSTALL, "Progressing", "Completed")
        .await?;

    // An edit waits until it is rolled out, and is then one write.
    hub.settle().await?;
    lifecycle.stop().await?;
    let mark = hub.mark()?;
    apply_template(&hub, "app", &[deployment("app:2")], &[]).await?;
    hub.assert_quiet_since(mark).await?;
    let _lifecycle = start(&hub, LIFECYCLE).await?;
    let upgraded = |work: &Value| work["spec"].to_string().contains("app:2");
    let good = hub.wait_for(WORK, FIRST, "is upgraded", upgraded).await?;
    hub.settle().await?;
    let requests = hub.requests_since(mark)?.by(DELIVERY);
    assert_eq!(
        (requests.writes().len(), requests.reads().len()),
        (1, 0),
        "{requests}"
    );

    // Drift is repaired, also when it takes the work out of the watch.
    for drift in [
        json!({"spec": {"workload": {"manifests": [deployment("other")]}}}),
        json!({"metadata": {"labels": {ADDON_LABEL: null}}}),
    ] {
        hub.patch(WORK, FIRST, drift).await?;
        hub.wait_for(WORK, FIRST, "is repaired", |work| {
            work["spec"] == good["spec"] && work["metadata"]["labels"][ADDON_LABEL] == "app"
        })
        .await?;
    }
    hub.delete(WORK, FIRST).await?;
    assert_eq!(hub.wait_exists(WORK, FIRST).await?["spec"], good["spec"]);

    for (behaviour, type_, reason) in [
        (Behaviour::NotReady, "Available", "ProbeUnavailable"),
        (
            Behaviour::ApplyFails,
            "ManifestApplied",
            "AddonManifestAppliedFailed",
        ),
        (Behaviour::Healthy, "Available", "ProbeAvailable"),
    ] {
        fleet.set("east", behaviour);
        hub.wait_condition(ADDON, INSTALL, type_, reason).await?;
    }

    // A work that outgrows the limit hands over a manifest, and goes when it is left empty.
    let agent = deployment("app:2");
    apply_template(
        &hub,
        "app",
        &[agent.clone(), data("a", 200), data("b", 100)],
        &[],
    )
    .await?;
    wait_holding(&hub, FIRST, &["agent", "a", "b"]).await?;
    apply_template(
        &hub,
        "app",
        &[agent.clone(), data("a", 400), data("b", 120)],
        &[],
    )
    .await?;
    wait_holding(&hub, SECOND, &["b"]).await?;
    wait_holding(&hub, FIRST, &["agent", "a"]).await?;
    apply_template(&hub, "app", &[agent], &[]).await?;
    hub.wait_gone(WORK, SECOND).await?;
    wait_holding(&hub, FIRST, &["agent"]).await?;

    // Neither a restart nor upstream's random agent name causes a write.
    hub.settle().await?;
    delivery.stop().await?;
    let mut registrations = addon["status"]["registrations"].clone();
    let user = text(&registrations[0]["subject"]["user"]).replace("app-agent", "x7k2p");
    registrations[0]["subject"]["user"] = user.into();
    hub.patch_status(ADDON, INSTALL, json!({"registrations": registrations}))
        .await?;
    let mark = hub.mark()?;
    let _delivery = start(&hub, DELIVERY).await?;
    hub.assert_quiet_since(mark).await?;

    // A template that is deleted takes nothing with it.
    hub.delete(TEMPLATE, "app").await?;
    let addon = wait_message(&hub, INSTALL, "ManifestApplied", "does not exist").await?;
    assert_eq!(condition(&addon, "Available")["status"], "True");
    assert_eq!(hub.get(WORK, FIRST).await?["spec"], good["spec"]);
    Ok(())
}
