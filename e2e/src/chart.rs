//! The Helm chart, through the real `helm`.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use tokio::process::Command;
use tokio::sync::Mutex;

use crate::{CONTROLLER_NAMESPACE, Hub, assets, parse_documents};

pub const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../charts/ocm-controllers");
pub const RELEASE: &str = "ocm-controllers";

/// Values that enable all six controllers, with `changes` merged in.
pub fn values(changes: &Value) -> Value {
    let mut values = json!({
        "image": {"registry": "localhost"},
        "statusAddon": {"enabled": true},
        "addonStrategy": {"enabled": true},
    });
    json_patch::merge(&mut values, changes);
    values
}

/// The objects that the chart makes of `values`. Each answer is remembered.
pub async fn render(values: &Value) -> Result<Vec<Value>> {
    static RENDERED: Mutex<BTreeMap<String, Vec<Value>>> = Mutex::const_new(BTreeMap::new());
    let mut rendered = RENDERED.lock().await;
    if let Some(objects) = rendered.get(&values.to_string()) {
        return Ok(objects.clone());
    }
    let objects = parse_documents(&helm(&["template", RELEASE, FOLDER], Some(values)).await?)?;
    rendered.insert(values.to_string(), objects.clone());
    Ok(objects)
}

/// Runs `helm` with no cluster, and returns what it prints.
pub async fn helm(args: &[&str], values: Option<&Value>) -> Result<String> {
    run(Path::new("/dev/null"), args, values).await
}

impl Hub {
    /// Runs `helm` as the administrator, by default in the controllers' namespace.
    pub async fn helm(&self, args: &[&str], values: Option<&Value>) -> Result<String> {
        run(&self.kubeconfig(), args, values).await
    }
}

async fn run(kubeconfig: &Path, args: &[&str], values: Option<&Value>) -> Result<String> {
    let (home, mut file) = (tempfile::tempdir()?, NamedTempFile::new()?);
    let mut helm = Command::new(assets::program("helm").await?);
    helm.env_clear()
        .env("HOME", home.path())
        .env("KUBECONFIG", kubeconfig)
        .env("HELM_NAMESPACE", CONTROLLER_NAMESPACE)
        .args(args)
        .kill_on_drop(true);
    if let Some(values) = values {
        write!(file, "{values}")?;
        helm.arg("--values").arg(file.path());
    }
    let output = helm.output().await?;
    let [printed, errors] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    ensure!(
        output.status.success(),
        "helm {}: {printed}{errors}",
        args.join(" ")
    );
    Ok(printed.into_owned())
}
