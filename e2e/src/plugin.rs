//! Runs `kubectl-addon` as a user does.

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::Command;

use crate::{Hub, binaries};

pub const NAME: &str = "kubectl-addon";

#[derive(Debug)]
pub struct Outcome {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// All that it printed, if it exited with `code`.
    pub fn text(&self, code: i32) -> Result<String> {
        let text = format!("{}{}", self.stdout, self.stderr);
        ensure!(self.code == code, "it exited with {}:\n{text}", self.code);
        Ok(text)
    }

    pub fn json(&self, code: i32) -> Result<Value> {
        self.text(code)?;
        Ok(serde_json::from_str(&self.stdout)?)
    }
}

/// With no hub, it gets no kubeconfig at all.
pub async fn command(hub: Option<&Hub>, args: &[&str]) -> Result<Command> {
    let mut command = Command::new(binaries::path(NAME).await?);
    let kubeconfig = hub.map_or("/dev/null".into(), Hub::kubeconfig);
    command
        .arg("--kubeconfig")
        .arg(kubeconfig)
        .args(args)
        .kill_on_drop(true);
    Ok(command)
}

pub async fn run(hub: Option<&Hub>, args: &[&str]) -> Result<Outcome> {
    let output = command(hub, args).await?.output().await?;
    Ok(Outcome {
        code: output.status.code().context("a signal ended it")?,
        stdout: String::from_utf8(output.stdout)?,
        stderr: String::from_utf8(output.stderr)?,
    })
}

impl Hub {
    pub async fn plugin(&self, args: &[&str]) -> Result<Outcome> {
        run(Some(self), args).await
    }
}
