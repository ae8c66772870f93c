//! `kubectl addon pause` and `resume`.

use anyhow::Result;
use ocm_addon_lifecycle::{
    controls::{Controls, PAUSED},
    definition,
};
use ocm_core::{Action, Record, Write, api::management::ClusterManagementAddOn};
use serde_json::json;

use crate::{
    hub::{self, Target},
    output,
    snapshot::parse,
};

#[derive(clap::Args)]
pub struct Args {
    /// The name of its ClusterManagementAddOn
    addon: String,
}

pub async fn run(target: &Target, Args { addon }: &Args, pause: bool) -> Result<()> {
    let client = target.connect().await?;
    let cma: ClusterManagementAddOn = parse(&hub::definition(&client, addon).await?)?;
    if Controls::of(&cma).paused == pause {
        let state = if pause { "already" } else { "not" };
        return Ok(output::say(format!("{addon} is {state} paused"))?);
    }
    if !definition::is_handled(&cma) {
        output::warn(format!(
            "{addon} is left to a manager of its own, which knows no pause"
        ));
    }
    // With no version to match, since the status of a rollout moves all the time.
    let body = json!({"metadata": {"annotations": {PAUSED: pause.then_some("true")}}});
    let patch = Action::Patch {
        subresource: None,
        body,
    };
    client
        .write(&Write::new(ClusterManagementAddOn::KIND, cma.key(), patch))
        .await?;
    Ok(output::say(format!(
        "{addon} {}",
        if pause { "paused" } else { "resumed" }
    ))?)
}
