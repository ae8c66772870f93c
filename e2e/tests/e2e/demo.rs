//! The demo, run as a user runs it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ocm_e2e::prelude::*;
use ocm_e2e::{Process, eventually_within};

/// It may have to build the controllers first.
const PATIENCE: Duration = Duration::from_secs(900);

/// The hub's files go in `folder`, which is how its processes are told from all others.
fn start_demo(folder: &Path, args: &[&str]) -> Result<Process> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_demo"));
    command.args(args).env("TMPDIR", folder);
    Process::spawn("demo", command, folder.join("demo.log"))
}

/// The command lines of processes that run in `folder` or were given a file in it.
fn processes_in(folder: &Path) -> Result<Vec<String>> {
    let hub_prefix = folder.join("ocm-hub-").display().to_string();
    let mut found = Vec::new();
    for entry in fs::read_dir("/proc")? {
        let process = entry?.path();
        let command = fs::read_to_string(process.join("cmdline"))
            .unwrap_or_default()
            .replace('\0', " ");
        let directory = fs::read_link(process.join("cwd")).unwrap_or_default();
        if command.contains(&hub_prefix) || directory.starts_with(folder) {
            found.push(command);
        }
    }
    Ok(found)
}

#[tokio::test]
async fn it_converges_and_leaves_nothing_behind() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let demo = start_demo(folder.path(), &["--exit", "--clusters=3"])?;
    let status = demo.wait_exit_within(PATIENCE).await?;

    let output = demo.logs();
    assert!(status.success(), "{output}");
    for expected in [
        "Installing greeter and enrolling its agents: 3/3",
        "Installing addon-status and enrolling its agents: 3/3",
        "Upgrading greeter to v2: 3/3",
        "Peak memory",
    ] {
        assert!(output.contains(expected), "{output}");
    }
    assert_eq!(processes_in(folder.path())?, [""; 0]);
    assert_eq!(
        fs::read_dir(folder.path())?.count(),
        1,
        "more than the log is left"
    );
    Ok(())
}

#[tokio::test]
async fn its_servers_die_with_it() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let demo = start_demo(folder.path(), &["--exit"])?;
    eventually_within(
        PATIENCE,
        "etcd and the API server run, or the demo has ended",
        async || {
            ensure!(demo.ensure_running().is_err() || processes_in(folder.path())?.len() >= 2);
            Ok(())
        },
    )
    .await?;
    demo.ensure_running()?;

    demo.kill()?;
    eventually("no process is left", async || {
        let left = processes_in(folder.path())?;
        ensure!(left.is_empty(), "{left:#?}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_bad_file_is_refused_before_anything_starts() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let file = folder.path().join("addon.yaml");
    fs::write(&file, "kind: AddOnTemplate\nspec: [unclosed\n")?;
    let demo = start_demo(folder.path(), &["--addon", &file.display().to_string()])?;

    assert_eq!(demo.wait_exit().await?.code(), Some(1));
    let output = demo.logs();
    assert!(
        output.contains("addon.yaml") && output.contains("line 2") && !output.contains("etcd"),
        "{output}"
    );
    Ok(())
}
