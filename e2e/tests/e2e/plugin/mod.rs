//! `kubectl addon`, beside the controllers whose work it predicts.

mod diff;
mod operate;

use ocm_e2e::Controller;
use ocm_e2e::prelude::*;

const GREETER: &str = "greeter";
const PASSWORD: &str = "hunter2";

async fn start_controllers(hub: &Hub) -> Result<(Controller, Controller)> {
    let start = |name| {
        let controller = hub.controller(name).arg("--leader-election=false");
        controller.env("OCM_UNINSTALL_GRACE_PERIOD", "1s").start()
    };
    tokio::try_join!(start("ocm-addon-lifecycle"), start("ocm-template-addon"))
}

/// The example's template, config, role and definition, with a Secret among the manifests.
fn example(version: u32) -> Result<Vec<Value>> {
    let mut objects = Bundle::example(GREETER, version)?.objects().to_vec();
    let manifests = objects[0]["spec"]["agentSpec"]["workload"]["manifests"].as_array_mut();
    manifests.context("no manifests")?.push(json!({
        "apiVersion": "v1", "kind": "Secret",
        "metadata": {"namespace": "open-cluster-management-agent-addon", "name": GREETER},
        "stringData": {"password": format!("{PASSWORD}-{version}")},
    }));
    Ok(objects)
}

/// Waits until the controllers have nothing left to do for this version.
async fn converge(hub: &Hub, clusters: &[String], template_suffix: &str) -> Result<()> {
    let goal = Goal {
        template_suffix,
        ..Goal::new(&[GREETER], clusters)
    };
    goal.wait(hub).await?;
    hub.settle().await.map(drop)
}

#[track_caller]
fn assert_has(text: &str, words: &str) {
    assert!(
        text.contains(words) && !text.contains(PASSWORD),
        "{words:?} in:\n{text}"
    );
}
