//! The packaged chart and our images on a one-node cluster: `just smoke`.

mod images;
mod node;
mod prometheus;
mod scenario;

use std::path::Path;

use ocm_e2e::prelude::*;
use ocm_e2e::{assets, isolation};

use crate::node::Node;

const PROGRAMS: [&str; 7] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "helm",
    "prometheus",
];

#[tokio::main]
async fn main() -> Result<()> {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("smoke");
    let archives = folder.join("images");
    let prepare = async {
        for program in PROGRAMS {
            assets::program(program).await?;
        }
        images::export(&archives).await
    };
    let namespaces = ["--mount", "--pid", "--mount-proc", "--kill-child"];
    isolation::enter(&namespaces, include_str!("setup.sh"), prepare).await?;

    let hub = Hub::builder().for_pods().start().await?;
    let outcome = run(&hub, &archives).await;
    let logs = folder.join("logs");
    hub.keep_logs(&logs)?;
    outcome.with_context(|| format!("failed; the logs are in {}", logs.display()))
}

async fn run(hub: &Hub, archives: &Path) -> Result<()> {
    println!("A node joins");
    let node = Node::start(hub, archives).await?;
    let outcome = scenario::run(hub, &node).await;
    let stopped = node.stop(hub).await;
    outcome.and(stopped)?;
    println!("Passed");
    Ok(())
}

/// Runs a program to its end, and returns what it prints.
async fn output_of(program: &str, args: &[&str]) -> Result<String> {
    let output = tokio::process::Command::new(program)
        .args(args)
        .output()
        .await;
    let output = output.with_context(|| format!("running {program}"))?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{program} {args:?}: {errors}");
    Ok(String::from_utf8(output.stdout)?)
}
