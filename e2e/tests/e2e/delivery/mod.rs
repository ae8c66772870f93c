//! Delivery of template add-ons: works and health, hub permissions, and pre-delete hooks.

mod hooks;
mod permissions;
mod works;

use ocm_e2e::Controller;
use ocm_e2e::prelude::*;

const LIFECYCLE: &str = "ocm-addon-lifecycle";
const DELIVERY: &str = "ocm-template-addon";
const ADDON_GROUP: &str = "addon.open-cluster-management.io";

async fn start(hub: &Hub, name: &str) -> Result<Controller> {
    let controller = hub.controller(name).arg("--leader-election=false");
    controller.start().await
}

/// The lifecycle controller and the template add-on.
async fn start_both(hub: &Hub) -> Result<(Controller, Controller)> {
    tokio::try_join!(start(hub, LIFECYCLE), start(hub, DELIVERY))
}

fn manifest(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "agents", "name": name}})
}

fn deployment(image: &str) -> Value {
    let mut deployment = manifest("apps/v1", "Deployment", "agent");
    let containers = [json!({"name": "agent", "image": image})];
    deployment["spec"] = json!({"template": {"spec": {"containers": containers}}});
    deployment
}

/// Creates or edits the template that has the add-on's name.
async fn apply_template(
    hub: &Hub,
    addon: &str,
    manifests: &[Value],
    permissions: &[Value],
) -> Result<Value> {
    let template = json!({
        "apiVersion": TEMPLATE.api_version, "kind": TEMPLATE.name, "metadata": {"name": addon},
        "spec": {
            "addonName": addon,
            "agentSpec": {"workload": {"manifests": manifests}},
            "registration": [{"type": "KubeClient", "kubeClient": {"hubPermissions": permissions}}],
        },
    });
    hub.grant_for(std::slice::from_ref(&template)).await?;
    hub.apply(template).await
}

/// Defines an add-on whose default template has its name, and enables it by hand.
async fn enable(hub: &Hub, addon: &str, clusters: &[&str]) -> Result<()> {
    let template = json!({"group": ADDON_GROUP, "resource": TEMPLATE.plural, "defaultConfig": {"name": addon}});
    hub.apply(json!({
        "apiVersion": CMA.api_version, "kind": CMA.name, "metadata": {"name": addon},
        "spec": {"supportedConfigs": [template]},
    }))
    .await?;
    for cluster in clusters {
        let install = json!({"metadata": {"namespace": cluster, "name": addon}, "spec": {}});
        hub.create(ADDON, install).await?;
    }
    Ok(())
}

async fn wait_message(hub: &Hub, key: &str, type_: &str, part: &str) -> Result<Value> {
    let says = |addon: &Value| text(&condition(addon, type_)["message"]).contains(part);
    let what = format!("says {part:?} in {type_}");
    hub.wait_for(ADDON, key, &what, says).await
}
