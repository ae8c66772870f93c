//! Our controllers beside upstream's real hub controllers and agents: `just interop DIR`.

mod addon;
mod handover;
mod isolation;
mod klusterlet;
mod lifecycle;
mod release;
mod side_by_side;
mod stack;

use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;
use ocm_e2e::prelude::*;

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
    isolation::enter(&stack::OURS).await?;

    let hub = Hub::builder()
        .without_crds()
        .controller_manager()
        .without_printing_logs()
        .start()
        .await?;
    let outcome = run(&hub, &release).await;
    let logs = Path::new(env!("CARGO_TARGET_TMPDIR")).join("interop");
    keep_logs(&hub, &logs)?;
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
    lifecycle::upgrade(&stack).await?;
    println!("Upstream's add-on manager takes over, and installs another");
    let manager = handover::stand_by(&stack).await?;
    println!("It hands over to us");
    handover::take_over(&stack, manager).await?;
    println!("It takes the add-ons back");
    handover::hand_back(&stack).await?;
    println!("We remove both");
    lifecycle::remove(&stack).await?;
    side_by_side::ensure_no_write_since(hub, agreed)?;
    stack.ensure_healthy()?;
    println!("Passed");
    Ok(())
}

/// The hub's folder goes with the hub.
fn keep_logs(hub: &Hub, destination: &Path) -> Result<()> {
    if destination.exists() {
        fs::remove_dir_all(destination)?;
    }
    fs::create_dir_all(destination)?;
    for entry in fs::read_dir(hub.folder())? {
        let entry = entry?;
        if entry.path().extension().is_some_and(|end| end == "log") {
            fs::copy(entry.path(), destination.join(entry.file_name()))?;
        }
    }
    Ok(())
}
