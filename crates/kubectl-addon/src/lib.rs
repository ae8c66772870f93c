//! `kubectl addon`: shows a fleet-wide change before it is made, and how a fleet stands.
//!
//! ```text
//! files, the hub or both → Snapshot → the controllers' own decisions → Forecast → what is printed
//! ```

mod changes;
mod completion;
mod defaults;
mod diff;
mod dry_run;
mod forecast;
mod hub;
mod input;
mod output;
mod pause;
mod preflight;
mod render;
mod rollback;
mod snapshot;
mod status;
mod stored_work;
#[cfg(test)]
mod testing;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::hub::Target;

/// As for `kubectl diff`.
const DIFFERENCES: u8 = 1;
const FAILURE: u8 = 2;

#[derive(Parser)]
#[command(name = "kubectl-addon", bin_name = "kubectl addon", version, about)]
struct Cli {
    #[command(flatten)]
    target: Target,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print the ManifestWorks that a cluster would get from these files, with no hub
    Render(render::Args),
    /// Show what applying these files would do to the fleet; exits with 1 if anything would change
    Diff(diff::Args),
    /// Show what taking over from upstream's add-on manager would change, and the Helm values needed
    Preflight(preflight::Args),
    /// Show how each add-on stands, or why it is not ready on one cluster
    Status(status::Args),
    /// Stop an add-on's installs, uninstalls and rollout
    Pause(pause::Args),
    /// Let a paused add-on go on
    Resume(pause::Args),
    /// Point an add-on back at its last known good configs
    Rollback(rollback::Args),
    /// Print a shell's completion script for `kubectl-addon`
    Completion { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let tokio = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    match tokio
        .map_err(Into::into)
        .and_then(|tokio| tokio.block_on(run()))
    {
        Ok(code) => code,
        Err(error) => {
            // The reader, such as `head`, has seen enough.
            if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
                output::error(&error);
            }
            FAILURE.into()
        }
    }
}

async fn run() -> Result<ExitCode> {
    if let Some(words) = completion::asked_by_kubectl() {
        completion::answer_kubectl(&words).await?;
        return Ok(ExitCode::SUCCESS);
    }
    let Cli { target, command } = Cli::parse();
    let mut differs = false;
    match command {
        Command::Render(args) => render::run(&target, &args)?,
        Command::Diff(args) => differs = diff::run(&target, &args).await?,
        Command::Preflight(args) => differs = preflight::run(&target, &args).await?,
        Command::Status(args) => status::run(&target, &args).await?,
        Command::Pause(args) => pause::run(&target, &args, true).await?,
        Command::Resume(args) => pause::run(&target, &args, false).await?,
        Command::Rollback(args) => rollback::run(&target, &args).await?,
        Command::Completion { shell } => output::print(&completion::script(shell)?)?,
    }
    Ok(if differs {
        DIFFERENCES.into()
    } else {
        ExitCode::SUCCESS
    })
}
