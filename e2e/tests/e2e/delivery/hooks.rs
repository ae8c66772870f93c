use super::*;

const HOOKS: &str = "HookManifestCompleted";

async fn apply_hooked_template(hub: &Hub, addon: &str) -> Result<Value> {
    let mut hook = manifest("batch/v1", "Job", "clean-up");
    hook["metadata"]["annotations"] = json!({format!("{ADDON_GROUP}/addon-pre-delete"): ""});
    apply_template(hub, addon, &[deployment("app:1"), hook], &[]).await
}

#[tokio::test]
async fn hooks_run_before_an_add_on_and_its_works_go() -> Result<()> {
    let hub = Hub::builder().controller_manager().start().await?;
    hub.add_clusters(&["east", "west"]).await?;
    let fleet = Fleet::start(&hub);
    let (lifecycle, delivery) = start_both(&hub).await?;
    for addon in ["app", "bundle", "late"] {
        apply_hooked_template(&hub, addon).await?;
        enable(&hub, addon, &["east", "west"]).await?;
    }
    for addon in ["app", "bundle", "late"] {
        for cluster in ["east", "west"] {
            let key = format!("{cluster}/{addon}");
            hub.wait_condition(ADDON, &key, "Available", "True").await?;
        }
    }
    assert_eq!(hub.list(WORK).await?.len(), 6);

    // All of an add-on's objects are deleted at once, as `kubectl delete -f` does.
    fleet.set_all(Behaviour::HookRuns);
    hub.delete(TEMPLATE, "bundle").await?;
    hub.delete(CMA, "bundle").await?;
    for cluster in ["east", "west"] {
        hub.wait_exists(WORK, &format!("{cluster}/addon-bundle-pre-delete"))
            .await?;
    }
    hub.delete(ADDON, "east/app").await?;
    hub.wait_condition(ADDON, "east/app", HOOKS, "False")
        .await?;
    let first = hub.get(WORK, "east/addon-app-pre-delete").await?;

    // After a restart, a template that is gone can no longer be rendered.
    delivery.stop().await?;
    hub.delete(TEMPLATE, "late").await?;
    hub.delete(ADDON, "west/late").await?;
    let _delivery = start(&hub, DELIVERY).await?;
    wait_message(
        &hub,
        "west/late",
        HOOKS,
        "AddOnTemplate late does not exist",
    )
    .await?;
    apply_hooked_template(&hub, "late").await?;
    hub.wait_exists(WORK, "west/addon-late-pre-delete").await?;

    // A config that only the cluster's status names is not rendered into its hook.
    lifecycle.stop().await?;
    let private = json!({"metadata": {"namespace": "default", "name": "private"}, "spec": {}});
    hub.create(DEPLOYMENT_CONFIG, private).await?;
    let config = json!({"group": ADDON_GROUP, "resource": DEPLOYMENT_CONFIG.plural, "namespace": "default", "name": "private"});
    let mut guess = config.clone();
    guess["desiredConfig"] =
        json!({"namespace": "default", "name": "private", "specHash": "guess"});
    let addon = hub.get(ADDON, "east/late").await?;
    let references = [&addon["status"]["configReferences"][0], &guess];
    hub.patch_status(ADDON, "east/late", json!({"configReferences": references}))
        .await?;
    hub.delete(ADDON, "east/late").await?;
    wait_message(
        &hub,
        "east/late",
        HOOKS,
        "default/private is not the version",
    )
    .await?;
    hub.patch(ADDON, "east/late", json!({"spec": {"configs": [config]}}))
        .await?;
    hub.wait_exists(WORK, "east/addon-late-pre-delete").await?;

    // Hooks that had started go on, and the garbage collector takes their works afterwards.
    fleet.set("west", Behaviour::Healthy);
    for addon in ["bundle", "late"] {
        hub.wait_gone(ADDON, &format!("west/{addon}")).await?;
        for work in ["deploy-0", "pre-delete"] {
            hub.wait_gone(WORK, &format!("west/addon-{addon}-{work}"))
                .await?;
        }
    }

    // A failed hook runs again, while the agent stays.
    fleet.set("east", Behaviour::HookFails);
    let failure = "Job agents/clean-up failed (BackoffLimitExceeded)";
    wait_message(&hub, "east/app", HOOKS, failure).await?;
    let is_new = |work: &Value| work["metadata"]["uid"] != first["metadata"]["uid"];
    hub.wait_for(WORK, &key_of(&first), "is replaced", is_new)
        .await?;
    hub.get(WORK, "east/addon-app-deploy-0").await?;
    fleet.set("east", Behaviour::Healthy);
    for addon in ["east/app", "east/bundle"] {
        hub.wait_gone(ADDON, addon).await?;
    }

    // In the foreground, the garbage collector deletes the works first.
    fleet.set("west", Behaviour::HookRuns);
    let foreground = json!({"propagationPolicy": "Foreground"});
    hub.request(
        "DELETE".parse()?,
        &CMA.path("app"),
        "application/json",
        Some(&foreground),
    )
    .await?;
    hub.wait_exists(WORK, "west/addon-app-pre-delete").await?;
    fleet.set("west", Behaviour::Healthy);
    hub.wait_gone(CMA, "app").await?;
    hub.wait_gone(WORK, "west/addon-app-deploy-0").await
}
