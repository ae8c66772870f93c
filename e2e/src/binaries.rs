//! Builds the workspace's programs on demand, since cargo does so only for a package's own tests.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::process::Command;
use tokio::sync::Mutex;

static BUILT: Mutex<BTreeMap<String, PathBuf>> = Mutex::const_new(BTreeMap::new());

/// Cargo sets these for the program it runs. Build scripts watch some of them, so passing them on
/// would rebuild dependencies.
const SET_BY_CARGO: &[&str] = &[
    "CARGO_PKG_",
    "CARGO_MANIFEST_",
    "CARGO_BIN_",
    "CARGO_CRATE_",
    "CARGO_PRIMARY_",
    "OUT_DIR",
];

/// The path of one of the workspace's binaries, up to date, or the one in `$OCM_BINARIES`.
pub async fn path(name: &str) -> Result<PathBuf> {
    if let Some(folder) = env::var_os("OCM_BINARIES") {
        return Ok(std::path::absolute(folder)?.join(name));
    }
    build(&[name]).await?;
    BUILT
        .lock()
        .await
        .get(name)
        .cloned()
        .with_context(|| format!("cargo built no {name}"))
}

/// Builds binaries in the profile of the running program, each at most once.
pub async fn build(names: &[&str]) -> Result<()> {
    let mut built = BUILT.lock().await;
    let missing: Vec<_> = names
        .iter()
        .filter(|name| !built.contains_key(**name))
        .collect();
    if missing.is_empty() {
        return Ok(());
    }

    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| env!("CARGO").into()));
    // `--workspace` gives dependencies the features that they were already built with.
    cargo
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args([
            "build",
            "--workspace",
            "--message-format=json-render-diagnostics",
        ])
        .args((!cfg!(debug_assertions)).then_some("--release"))
        .args(missing.iter().flat_map(|name| ["--bin", name]))
        .stdout(Stdio::piped())
        .kill_on_drop(true);
    for (variable, _) in env::vars_os() {
        if SET_BY_CARGO
            .iter()
            .any(|prefix| variable.to_string_lossy().starts_with(prefix))
        {
            cargo.env_remove(variable);
        }
    }
    let output = cargo
        .spawn()
        .context("running cargo")?
        .wait_with_output()
        .await?;
    ensure!(output.status.success(), "cargo could not build {missing:?}");

    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message?;
        if let (Some(name), Some(path)) = (
            message["target"]["name"].as_str(),
            message["executable"].as_str(),
        ) {
            built.insert(name.to_owned(), path.into());
        }
    }
    Ok(())
}
