//! Installs and upgrades add-ons across a simulated fleet, on a real API server.

mod report;

use std::fs;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use clap::Parser;
use futures::future::try_join_all;
use ocm_e2e::{Bundle, Fleet, Goal, Hub, assets, binaries, cluster_names, plugin};
use report::Step;
use tokio::signal::unix::{SignalKind, signal};

const CONTROLLERS: &[&str] = &[
    "ocm-clusterrole",
    "ocm-clusterset",
    "ocm-addon-lifecycle",
    "ocm-template-addon",
    "ocm-status-addon",
];
const EXAMPLE: &str = "greeter";

/// Starts a local hub, our controllers and a simulated fleet, then installs and upgrades add-ons.
#[derive(Parser)]
#[command(bin_name = "cargo demo")]
struct Args {
    /// How many clusters to simulate
    #[arg(long, value_name = "N", default_value = "20")]
    clusters: NonZeroU16,
    /// Install the AddOnTemplates in this YAML or JSON file instead of the example
    #[arg(long, value_name = "FILE")]
    addon: Option<PathBuf>,
    /// Stop once the fleet has converged, or fail if it does not
    #[arg(long)]
    exit: bool,
    /// Only print the add-on's objects as they would be applied
    #[arg(long)]
    dry_run: bool,
}

#[tokio::main]
async fn main() -> ExitCode {
    match run_until_signalled(&Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            report::error(&error);
            ExitCode::FAILURE
        }
    }
}

/// Dropping the demo's future stops every process and removes the hub's files.
async fn run_until_signalled(args: &Args) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        result = run(args) => return result,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
    }
    if args.exit {
        bail!("stopped before the fleet converged");
    }
    Ok(())
}

async fn run(args: &Args) -> Result<()> {
    let bundle = match &args.addon {
        Some(path) => read(path).with_context(|| format!("reading {}", path.display()))?,
        None => Bundle::example(EXAMPLE, 1)?,
    };
    if args.dry_run {
        print!("{}", serde_saphyr::to_string_multiple(bundle.objects())?);
        return Ok(());
    }

    for program in ["etcd", "kube-apiserver", "kube-controller-manager", "helm"] {
        assets::program(program).await?;
    }
    binaries::build(CONTROLLERS).await?;
    let tools = if args.exit {
        None
    } else {
        Some([
            assets::program("kubectl").await?,
            binaries::path(plugin::NAME).await?,
        ])
    };

    let step = Step::start("Starting etcd, kube-apiserver and kube-controller-manager");
    let hub = Hub::builder()
        .controller_manager()
        .without_printing_logs()
        .start()
        .await?;
    step.finish();

    let step = Step::start(format!("Starting {} controllers", CONTROLLERS.len()));
    let controllers =
        try_join_all(CONTROLLERS.iter().map(|name| hub.controller(name).start())).await?;
    step.finish();

    let clusters = cluster_names(args.clusters.get().into());
    let step = Step::start(format!("Joining {} clusters", clusters.len()));
    hub.add_clusters(&clusters).await?;
    let fleet = Fleet::start(&hub).enrolling();
    step.finish();

    let mut outcome = roll_out(args, &bundle, &hub, &clusters).await;
    if let (Err(error), Some(agent_error)) = (&outcome, fleet.last_error()) {
        outcome = Err(anyhow::anyhow!(
            "{error:#}\nThe last request of an agent that failed: {agent_error}"
        ));
    }
    controllers
        .iter()
        .try_for_each(|controller| controller.ensure_running())?;
    hub.ensure_nothing_forbidden()?;
    // What the user tries from here on may well lack a grant.
    hub.expect_forbidden(|_| true);
    report::costs(&hub, &controllers)?;

    let Some(tools) = tools else {
        return outcome;
    };
    if let Err(error) = &outcome {
        report::error(error);
    }
    let file = match &args.addon {
        Some(path) => path.canonicalize()?,
        None => write_next_version(&hub)?,
    };
    let addon = bundle.addon_names().next().unwrap_or_default();
    report::hints(&hub, &tools, addon, &file);
    std::future::pending().await
}

/// Gives `kubectl addon diff` something to show.
fn write_next_version(hub: &Hub) -> Result<PathBuf> {
    let path = hub.folder().join(format!("{EXAMPLE}-v3.yaml"));
    Bundle::example(EXAMPLE, 3)?.write(&path)?;
    Ok(path)
}

fn read(path: &Path) -> Result<Bundle> {
    Bundle::parse(&ocm_documents::read_text(fs::File::open(path)?)?)
}

async fn roll_out(args: &Args, bundle: &Bundle, hub: &Hub, clusters: &[String]) -> Result<()> {
    for bundle in [bundle, &Bundle::status_addon()?] {
        let addons: Vec<_> = bundle.addon_names().collect();
        let goal = Goal {
            enrolled: true,
            ..Goal::new(&addons, clusters)
        };
        let step = Step::counting(
            format!("Installing {} and enrolling its agents", addons.join(", ")),
            goal.size(),
        );
        bundle.install(hub, clusters).await?;
        goal.follow(hub, |done| step.reached(done)).await?;
        step.finish();
    }
    if args.addon.is_none() {
        let goal = Goal {
            template_suffix: "-v2",
            ..Goal::new(&[EXAMPLE], clusters)
        };
        let step = Step::counting(format!("Upgrading {EXAMPLE} to v2"), goal.size());
        Bundle::example(EXAMPLE, 2)?.apply(hub).await?;
        goal.follow(hub, |done| step.reached(done)).await?;
        step.finish();
    }
    Ok(())
}
