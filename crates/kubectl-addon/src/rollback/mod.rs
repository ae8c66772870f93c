//! `kubectl addon rollback`.

mod plan;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result, bail, ensure};
use ocm_addon_lifecycle::controls::Controls;
use ocm_core::{
    Client, Kind, Write,
    api::{config::ConfigId, kinds, management::ClusterManagementAddOn},
    spec_hash::spec_hash,
};
use serde_json::{Map, Value, json};

use self::plan::{Rollback, Wanted};
use crate::{
    hub::{self, Target},
    output,
    snapshot::parse,
};

/// The status of a rollout in motion changes the object under us.
const ATTEMPTS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// The name of its ClusterManagementAddOn
    addon: String,
    /// Go back to this AddOnTemplate instead, as after a rollout that has completed
    #[arg(long, value_name = "TEMPLATE")]
    to: Option<String>,
    /// Only say what would be done
    #[arg(long)]
    dry_run: bool,
}

pub async fn run(target: &Target, args: &Args) -> Result<()> {
    let (client, addon) = (target.connect().await?, &args.addon);
    for _ in 0..ATTEMPTS {
        let object = hub::definition(&client, addon).await?;
        let cma: ClusterManagementAddOn = parse(&object)?;
        let rollback = prepare(&client, &cma, args).await;
        let rollback = rollback.with_context(|| format!("cannot roll {addon} back"))?;
        if !args.dry_run {
            let patch = json!({"spec": rollback.edit(object["spec"].clone())});
            match client.write(&Write::patch(&cma, patch)).await {
                Err(error) if error.code() == Some(409) => continue,
                written => drop(written?),
            }
        }
        let dry_run = if args.dry_run { " (dry run)" } else { "" };
        for step in rollback.describe(&cma) {
            output::say(format!("{addon}: {step}{dry_run}"))?;
        }
        if Controls::of(&cma).paused {
            output::warn(format!(
                "no cluster goes back until `kubectl addon resume {addon}`"
            ));
        }
        return Ok(());
    }
    bail!("ClusterManagementAddOn {addon} keeps changing; pause it and try again")
}

async fn prepare(client: &Client, cma: &ClusterManagementAddOn, args: &Args) -> Result<Rollback> {
    let rollback = match &args.to {
        Some(template) => plan::to_template(cma, template)?,
        None => plan::to_last_known_good(cma)?,
    };
    for Wanted { id, hash } in &rollback.wanted {
        let config = read(client, id)
            .await
            .with_context(|| format!("cannot read {id}"))?;
        let what = format!("{} {}", id.resource, id.key());
        let config =
            config.with_context(|| format!("{what} does not exist; create it again as it was"))?;
        match hash {
            Some(hash) => ensure!(
                *hash == *spec_hash(&config),
                "{what} has been edited since it was last known good, and the hub keeps no earlier \
                 content; apply its earlier file again"
            ),
            None => {
                let owner = config
                    .get("spec")
                    .map_or(&Value::Null, |spec| &spec["addonName"]);
                ensure!(*owner == *cma.metadata.name, "{what} is for add-on {owner}");
            }
        }
    }
    ensure!(!rollback.is_empty(), plan::nothing_to_do(args.to.is_some()));
    Ok(rollback)
}

async fn read(client: &Client, id: &ConfigId) -> Result<Option<Map<String, Value>>> {
    let version = match id.group.as_str() {
        "" => "v1".into(),
        kinds::ADDON_GROUP => kinds::ADDON_TEMPLATE.version,
        group => {
            let group: Value = client.read(&format!("/apis/{group}")).await?;
            let version = group["preferredVersion"]["version"].as_str();
            version
                .context("its group has no version")?
                .to_owned()
                .into()
        }
    };
    let (group, resource) = (id.group.to_string().into(), id.resource.to_string().into());
    let kind = Kind {
        group,
        version,
        kind: "".into(),
        resource,
    };
    Ok(client.get_of(&kind, &id.key()).await?)
}
