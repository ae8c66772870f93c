//! Our controllers beside upstream's real hub controllers and agents: `just interop DIR`.

mod addon;
mod handover;
mod klusterlet;
mod lifecycle;
mod release;
mod side_by_side;
mod stack;

use std::path::{Path, PathBuf};

use clap::Parser;
use ocm_e2e::prelude::*;
use ocm_e2e::{assets, binaries, isolation};

use crate::addon::{INSTALLED_BY_UPSTREAM, INSTALLED_BY_US};
use crate::release::Release;
use crate::stack::Stack;

#[derive(Parser)]
struct Flags {
    /// Holds one release's `addon`, `placement`, `registration` and `work`, and its CRDs in `crds`
    folder: PathBuf,
}

#[tokio::main]
async fn main() -> Result<()> {
    let release = Release::read(&Flags::parse().folder)?;
    let prepare = async {
        for program in ["etcd", "kube-apiserver", "kube-controller-manager", "helm"] {
            assets::program(program).await?;
        }
        binaries::build(&stack::OURS).await
    };
    // Upstream's conversion webhook listens on every interface, on fixed ports.
    isolation::enter(&["--map-root-user"], "", prepare).await?;

    let hub = Hub::builder()
        .without_crds()
        .controller_manager()
        .without_printing_logs()
        .start()
        .await?;
    let outcome = run(&hub, &release).await;
    let logs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("interop");
    hub.keep_logs(&logs)?;
    outcome.with_context(|| format!("failed; the logs are in {}", logs.display()))
}

async fn run(hub: &Hub, release: &Release) -> Result<()> {
    println!("Two clusters join");
    let stack = Stack::start(hub, release).await?;
    println!("Both sides restore the cluster sets and roles");
    let agreed = side_by_side::converge(&stack).await?;
    println!("We install an add-on");
    lifecycle::install(&stack).await?;
    println!("We upgrade it");
    lifecycle::upgrade(&stack, INSTALLED_BY_US).await?;
    println!("Upstream's add-on manager takes over, and installs another");
    let manager = handover::stand_by(&stack).await?;
    println!("It hands over to us");
    handover::take_over(&stack, manager).await?;
    println!("It takes the add-ons back");
    handover::hand_back(&stack).await?;
    println!("We take over again, and upgrade the one that it installed");
    lifecycle::upgrade(&stack, INSTALLED_BY_UPSTREAM).await?;
    println!("We remove both");
    lifecycle::remove(&stack).await?;
    side_by_side::ensure_no_write_since(hub, agreed)?;
    stack.ensure_healthy()?;
    println!("Passed");
    Ok(())
}
