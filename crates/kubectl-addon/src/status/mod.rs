//! `kubectl addon status`.

mod chain;
mod fleet;

use std::{
    io::{self, IsTerminal},
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, ensure};
use ocm_core::{Client, ObjectKey, Text, Timestamp, api::management::ClusterManagementAddOn};

use self::{chain::Diagnosis, fleet::FleetStatus};
use crate::{
    hub::{Target, no_such_addon},
    output::{self, Format, Output},
    snapshot::Snapshot,
};

const REFRESH: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(clap::Args)]
pub struct Args {
    /// The name of a ClusterManagementAddOn [default: all]
    addon: Option<String>,
    /// Say why the add-on is not ready on this cluster
    #[arg(long, value_name = "NAME")]
    cluster: Option<String>,
    /// Print again whenever it changes
    #[arg(short, long)]
    watch: bool,
    /// Namespace of OCM's hub components
    #[arg(
        long,
        value_name = "NAMESPACE",
        default_value = "open-cluster-management-hub"
    )]
    ocm_namespace: String,
    #[command(flatten)]
    output: Output,
}

pub async fn run(target: &Target, args: &Args) -> Result<()> {
    let (client, mut hub) = (target.connect().await?, Snapshot::default());
    let progress = output::spinner("Reading the hub");
    hub.list_fleet(&client).await?;
    let mut shown = describe(&client, &mut hub, args).await?;
    drop(progress);
    let separator = match args.output.format {
        None if io::stdout().is_terminal() => CLEAR_SCREEN,
        None => "\n",
        Some(Format::Yaml) => "---\n",
        Some(Format::Json) => "",
    };
    output::print(&shown)?;
    if !args.watch {
        return Ok(());
    }

    let (problem, mut was_stale) = (hub.follow_fleet(&client), false);
    loop {
        tokio::time::sleep(REFRESH).await;
        let fresh = match problem() {
            Some(problem) => Err(anyhow::anyhow!(problem)),
            None => describe(&client, &mut hub, args).await,
        };
        match &fresh {
            Ok(fresh) if *fresh != shown || was_stale => {
                output::print(&format!("{separator}{fresh}"))?;
                shown.clone_from(fresh);
            }
            Err(error) if !was_stale => output::warn(format!("this is out of date: {error:#}")),
            _ => {}
        }
        was_stale = fresh.is_err();
    }
}

async fn describe(client: &Client, hub: &mut Snapshot, args: &Args) -> Result<String> {
    let definitions: Vec<Arc<ClusterManagementAddOn>> = match &args.addon {
        Some(name) => {
            let found = hub.definitions.get(&ObjectKey::cluster_scoped(&**name))?;
            ensure!(found.is_some(), no_such_addon(name));
            found.into_iter().collect()
        }
        None => hub
            .definitions
            .all()
            .into_iter()
            .collect::<Result<_, _>>()?,
    };
    let Some(cluster) = args.cluster.as_deref().map(Text::from) else {
        let status = FleetStatus::of(hub, &definitions, Timestamp::now());
        return args.output.show(&status, |status, page| {
            status.print(args.addon.is_some(), page)
        });
    };
    let diagnosis = Diagnosis::of(client, hub, &definitions, &cluster, &args.ocm_namespace).await?;
    args.output.show(&diagnosis, Diagnosis::print)
}
