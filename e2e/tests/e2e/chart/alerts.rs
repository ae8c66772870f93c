//! The alerts, through promtool.

use std::fs;

use ocm_e2e::chart;
use ocm_e2e::prelude::*;
use tokio::process::Command;

use super::{everything, of_kind};

const CASES: &str = include_str!("alerts.yaml");
const RUNBOOK: &str = include_str!("../../../../docs/monitoring.md");

#[tokio::test]
#[ignore = "needs promtool; `just alerts` runs it"]
async fn each_fires_when_it_should_and_has_a_runbook() -> Result<()> {
    let objects = chart::render(&everything()).await?;
    let rules = &of_kind(&objects, "PrometheusRule")
        .next()
        .context("no rules")?["spec"];
    for rule in items(&rules["groups"])
        .iter()
        .flat_map(|group| items(&group["rules"]))
    {
        let alert = text(&rule["alert"]);
        assert!(
            CASES.contains(&format!("alertname: {alert}")),
            "{alert} has no test"
        );
        assert!(
            RUNBOOK.contains(&format!("### {alert}\n")),
            "{alert} has no runbook"
        );
    }

    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("rules.json"), rules.to_string())?;
    fs::write(folder.path().join("cases.yaml"), CASES)?;
    let output = Command::new("promtool")
        .args(["test", "rules", "cases.yaml"])
        .current_dir(&folder)
        .output()
        .await
        .context("running promtool")?;
    let said = [output.stdout, output.stderr].concat();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&said)
    );
    Ok(())
}
