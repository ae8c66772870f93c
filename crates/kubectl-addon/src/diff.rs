//! `kubectl addon diff`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use ocm_addon_lifecycle::{configs, definition};
use ocm_core::{
    Client, ObjectKey, Text, Timestamp,
    api::{config::ConfigId, kinds, management::ClusterManagementAddOn},
};
use rayon::prelude::*;

use crate::{
    changes::{AddOnChanges, Detail, Report},
    dry_run::DryRun,
    forecast::Outlook,
    hub::Target,
    input::{Files, Input, Inputs},
    output::{self, Output, PLAIN, count, warn},
    snapshot::Snapshot,
};

const DRY_RUNS_AT_ONCE: usize = 8;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Predict `kubectl apply --server-side --force-conflicts`
    #[arg(long)]
    server_side: bool,
    #[command(flatten)]
    output: Output,
}

/// Returns whether the fleet would change.
pub async fn run(target: &Target, args: &Args) -> Result<bool> {
    let config = target.config().await?;
    let inputs = args.files.read(&config.default_namespace)?;
    for placement in inputs
        .others
        .iter()
        .filter(|at| at["kind"] == *kinds::PLACEMENT.kind)
    {
        warn(format!(
            "Placement {}: only the hub's scheduler can tell what it would select; its present \
             decisions are used",
            placement["metadata"]["name"].as_str().unwrap_or_default()
        ));
    }

    let progress = output::spinner("Reading the hub");
    let client = Client::new(env!("CARGO_PKG_NAME"), config.clone())?;
    let (mut hub, dry_run) = (
        Snapshot::default(),
        DryRun::new(config, &inputs, args.server_side)?,
    );
    let stored = stream::iter(&inputs.used)
        .map(async |input| {
            dry_run
                .stored(input)
                .await
                .with_context(|| input.to_string())
        })
        .buffered(DRY_RUNS_AT_ONCE);
    let ((), stored) = tokio::try_join!(hub.list_all(&client), stored.try_collect::<Vec<_>>())?;
    for (input, object) in inputs.used.iter().zip(&stored) {
        hub.put(&input.kind, object)
            .with_context(|| input.to_string())?;
    }

    let mut concerned: Vec<_> = hub
        .definitions
        .all()
        .into_iter()
        .collect::<Result<_, _>>()?;
    concerned.retain(|cma| {
        let configs = named_configs(cma, &hub);
        (inputs.used.iter()).any(|input| concerns(input, &cma.metadata.name, &configs, &hub))
    });
    let changes = concerned.par_iter().map(|cma| {
        let outlook = Outlook::new(&hub, cma, Timestamp::now());
        let name = &cma.metadata.name;
        AddOnChanges::of(&outlook, Detail::Content, |cluster, _| {
            progress.set_message(format!("Rendering {name} for {cluster}"));
        })
    });
    let mut report = Report {
        addons: changes.collect(),
    };
    drop(progress);
    locate_problems(&mut report, &inputs);

    output::print(&args.output.show(&report, |report, page| {
        report.print(page);
        if report.addons.is_empty() {
            let objects = count(inputs.used.len(), "object");
            page.line(
                PLAIN,
                format!("No add-on uses the {objects} in these files."),
            );
        }
    })?)?;
    Ok(report.differs())
}

fn concerns(input: &Input, name: &Text, configs: &BTreeSet<ConfigId>, hub: &Snapshot) -> bool {
    if input.kind == kinds::MANAGED_CLUSTER {
        return hub.addons.contains(&ObjectKey::new(&input.key.name, name));
    }
    if [
        kinds::CLUSTER_MANAGEMENT_ADDON,
        kinds::MANAGED_CLUSTER_ADDON,
    ]
    .contains(&input.kind)
    {
        return input.key.name == *name;
    }
    configs.contains(&ConfigId::new((&input.kind).into(), input.key.clone()))
}

/// Every config that the hub names for the add-on. What a cluster writes in a status is not read.
pub fn named_configs(cma: &ClusterManagementAddOn, hub: &Snapshot) -> BTreeSet<ConfigId> {
    let addons = hub.addons_by_name.get(&cma.metadata.name);
    let own = addons
        .iter()
        .flatten()
        .flat_map(|addon| &addon.spec.configs);
    let placed = definition::placements(cma)
        .iter()
        .flat_map(|at| &at.configs);
    configs::defaults(cma)
        .chain(own.chain(placed).cloned())
        .collect()
}

fn locate_problems(report: &mut Report, inputs: &Inputs) {
    let groups = report.addons.iter_mut().flat_map(|addon| &mut addon.groups);
    for problem in groups.filter_map(|group| group.problem.as_mut()) {
        *problem = inputs.locate(problem);
    }
}
