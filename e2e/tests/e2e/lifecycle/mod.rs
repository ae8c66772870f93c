//! `ocm-addon-lifecycle`, with `ocm-template-addon` where works are needed.

mod controls;
mod install;
mod own_manager;
mod rollout;
mod standby;

use ocm_e2e::Controller;
use ocm_e2e::prelude::*;

const LIFECYCLE: &str = "ocm-addon-lifecycle";
const TEMPLATE_ADDON: &str = "ocm-template-addon";
const ADDON_GROUP: &str = "addon.open-cluster-management.io";
/// The example add-on, and the Placement that it lists.
const GREETER: &str = "greeter";
const ALL: &str = "default/all";

/// Without a Lease, so that a killed controller is replaced at once.
async fn start(hub: &Hub, name: &str) -> Result<Controller> {
    let controller = hub.controller(name).arg("--leader-election=false");
    let controller = controller.env("OCM_UNINSTALL_GRACE_PERIOD", "3s");
    controller.start().await
}

async fn start_both(hub: &Hub) -> Result<(Controller, Controller)> {
    tokio::try_join!(start(hub, LIFECYCLE), start(hub, TEMPLATE_ADDON))
}

fn progression_condition<'a>(cma: &'a Value, type_: &str) -> &'a Value {
    let conditions = items(&cma["status"]["installProgressions"][0]["conditions"]);
    let found = conditions.iter().find(|held| held["type"] == type_);
    found.unwrap_or(&Value::Null)
}

/// Waits until a condition of the add-on's first Placement has `words` in its reason or message.
async fn wait_progression(hub: &Hub, addon: &str, type_: &str, words: &str) -> Result<Value> {
    hub.wait_for(CMA, addon, &format!("says {words:?}"), |cma| {
        let found = progression_condition(cma, type_);
        text(&found["reason"]).contains(words) || text(&found["message"]).contains(words)
    })
    .await
}

async fn wait_completed(hub: &Hub, addon: &str, clusters: usize) -> Result<Value> {
    let words = format!("{clusters}/{clusters} completed with no errors");
    wait_progression(hub, addon, "Progressing", &words).await
}

/// One field of the metadata of each object of a kind.
async fn each(hub: &Hub, kind: ocm_e2e::Kind, field: &str) -> Result<Vec<Value>> {
    let objects = hub.list(kind).await?.into_iter();
    Ok(objects.map(|o| o["metadata"][field].clone()).collect())
}
