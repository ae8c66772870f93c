//! For runs whose programs cannot be kept to loopback by flags alone.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

const INSIDE: &str = "OCM_E2E_ISOLATED";

/// Runs `prepare`, then starts this program again in a network namespace with only loopback, and
/// in whatever else `unshare` makes of `flags`. It returns only there, after the shell script
/// `setup` has run.
pub async fn enter(
    flags: &[&str],
    setup: &str,
    prepare: impl Future<Output = Result<()>>,
) -> Result<()> {
    if env::var_os(INSIDE).is_some() {
        return Ok(());
    }
    prepare.await?;
    let error = Command::new("unshare")
        .arg("--net")
        .args(flags)
        .args([
            "sh",
            "-ec",
            &format!("ip link set lo up\n{setup}\n\"$@\""),
            "sh",
        ])
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(INSIDE, "1")
        .exec();
    Err(error).context("running unshare")
}
