//! `kubectl addon render` on the templates that people ship.

use std::path::PathBuf;
use std::{env, fs};

use ocm_e2e::prelude::*;
use ocm_e2e::{assets, plugin};
use tokio::process::Command;

#[tokio::test]
async fn every_shipped_template_renders_to_yaml_that_kubectl_reads_back() -> Result<()> {
    let reference = env::var_os("OCM_REFERENCE_DIR").context("run `just parity DIR`")?;
    let (scratch, mut rendered) = (tempfile::NamedTempFile::new()?, 0);
    for entry in fs::read_dir(PathBuf::from(reference).join("fixtures/templates"))? {
        let file = entry?.path().display().to_string();
        if !file.ends_with(".yaml") {
            continue;
        }
        let list = plugin::run(None, &["render", "-f", &file, "-o", "json"])
            .await?
            .json(0)?;
        let works = items(&list["items"]);
        let has_manifests = |work: &Value| work["spec"]["workload"]["manifests"][0].is_object();
        assert!(
            !works.is_empty() && works.iter().all(has_manifests),
            "{file}"
        );

        fs::write(
            &scratch,
            plugin::run(None, &["render", "-f", &file]).await?.stdout,
        )?;
        let read_back = Command::new(assets::program("kubectl").await?)
            .args([
                "patch",
                "--kubeconfig=/dev/null",
                "--local",
                "--type=merge",
                "-p={}",
                "-o=json",
                "-f",
            ])
            .arg(scratch.path())
            .output()
            .await?;
        let read_back = serde_json::Deserializer::from_slice(&read_back.stdout).into_iter();
        assert!(
            read_back.collect::<Result<Vec<Value>, _>>()? == works,
            "{file}"
        );
        rendered += 1;
    }
    ensure!(rendered > 0, "there are no templates");
    Ok(())
}
