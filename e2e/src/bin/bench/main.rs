//! Measures our controllers, and upstream's add-on manager, each on a fresh local hub.

mod floor;
mod install;
mod manager;
mod plugin;
mod report;
mod wide;

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use ocm_e2e::{Bundle, Hub, cluster_names};

use crate::manager::Side;
use crate::report::Column;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    /// Install, upgrade, and restart on the converged hub
    Fleet,
    /// A progressive upgrade, a tenth of the fleet at a time
    Rollout,
    /// A cluster joins while the fleet is being upgraded
    Join,
    /// Every agent asks for a certificate at once
    Csrs,
    /// Install the status add-on
    Status,
    /// The role and set controllers, with 100 sets and a status update from each cluster
    Sets,
    /// Memory beside 10,000 each of unrelated Secrets, ConfigMaps and ManifestWorks
    Unrelated,
    /// `kubectl addon diff` and `status`, beside plain lists of what they read
    Plugin,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Limit {
    Lifted,
    Default,
}

/// Measures the controllers on a local hub and a simulated fleet, and prints a Markdown table.
#[derive(Parser)]
struct Options {
    #[arg(default_value = "fleet")]
    scenario: Scenario,
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u16).range(1..))]
    clusters: u16,
    /// Copies of the example add-on
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    addons: u16,
    /// Install the add-ons in this file instead, and skip the upgrade
    #[arg(long, value_name = "FILE")]
    addon: Option<PathBuf>,
    /// Also measure DIR/addon, upstream's add-on manager
    #[arg(long, value_name = "DIR")]
    peer: Option<PathBuf>,
    /// Which of the peer's rate limits to measure
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "lifted,default",
        requires = "peer"
    )]
    peer_limits: Vec<Limit>,
    /// Also time a replay of our writes with no controller running
    #[arg(long, conflicts_with = "addon")]
    floor: bool,
    /// For our controllers' flag of that name
    #[arg(long)]
    concurrency: Option<u16>,
}

/// The clusters, and the add-ons that go on each.
struct Load {
    clusters: Vec<String>,
    addons: Vec<String>,
    file: Option<Bundle>,
}

impl Load {
    fn addon_names(&self) -> Vec<&str> {
        self.addons.iter().map(String::as_str).collect()
    }

    fn installs(&self) -> usize {
        self.clusters.len() * self.addons.len()
    }

    /// A hub whose clusters are all selected by the example's Placement.
    async fn hub(&self) -> Result<Hub> {
        let hub = Hub::builder().without_printing_logs().start().await?;
        hub.add_clusters(&self.clusters).await?;
        hub.place("default/all", &self.clusters).await?;
        Ok(hub)
    }

    async fn apply(&self, hub: &Hub, version: u32) -> Result<()> {
        if let Some(file) = &self.file {
            return file.install(hub, &self.clusters).await;
        }
        for addon in &self.addons {
            Bundle::example(addon, version)?.apply(hub).await?;
        }
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(
        options.scenario == Scenario::Fleet
            || (options.peer.is_none() && options.addon.is_none() && !options.floor),
        "--peer, --addon and --floor go only with the fleet scenario"
    );
    let read = |path: &PathBuf| Bundle::parse(&fs::read_to_string(path)?);
    let file = options
        .addon
        .as_ref()
        .map(|path| read(path).with_context(|| path.display().to_string()));
    let file = file.transpose()?;
    let load = Load {
        clusters: cluster_names(options.clusters.into()),
        addons: match &file {
            Some(file) => file.addon_names().map(String::from).collect(),
            None => (1..=options.addons)
                .map(|number| format!("greeter{number}"))
                .collect(),
        },
        file,
    };
    // Dropping the run stops its processes and removes its files.
    let columns = tokio::select! {
        columns = run(&options, &load) => columns?,
        _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
    };
    print!("{}", report::table(&columns));
    Ok(())
}

async fn run(options: &Options, load: &Load) -> Result<Vec<Column>> {
    let ours = Side::Ours {
        concurrency: options.concurrency,
    };
    let mut columns = vec![match options.scenario {
        Scenario::Fleet => install::run(load, &ours).await?,
        Scenario::Rollout => wide::rollout(load, &ours).await?,
        Scenario::Join => wide::join(load, &ours).await?,
        Scenario::Csrs => wide::csrs(load, &ours).await?,
        Scenario::Status => wide::status(load).await?,
        Scenario::Sets => wide::sets(load).await?,
        Scenario::Unrelated => wide::unrelated(load, &ours).await?,
        Scenario::Plugin => plugin::run(load, &ours).await?,
    }];
    if options.floor {
        columns.push(floor::run(load, &ours).await?);
    }
    if let Some(folder) = &options.peer {
        for limit in &options.peer_limits {
            let side = Side::Upstream {
                folder: folder.clone(),
                lifted: *limit == Limit::Lifted,
            };
            columns.push(install::run(load, &side).await?);
        }
    }
    Ok(columns)
}
