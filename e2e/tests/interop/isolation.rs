//! A network namespace with only loopback in it. Upstream's conversion webhook listens on every
//! interface, on fixed ports, and no flag changes that.

use std::env;
use std::os::unix::process::CommandExt;
use std::process::Command;

use ocm_e2e::prelude::*;
use ocm_e2e::{assets, binaries};

const INSIDE: &str = "OCM_INTEROP_ISOLATED";

/// Fetches and builds what the run needs, then starts this program again in a new namespace. It
/// returns only there.
pub async fn enter(controllers: &[&str]) -> Result<()> {
    if env::var_os(INSIDE).is_some() {
        return Ok(());
    }
    for program in ["etcd", "kube-apiserver", "kube-controller-manager", "helm"] {
        assets::program(program).await?;
    }
    binaries::build(controllers).await?;

    let error = Command::new("unshare")
        .args(["--net", "--map-root-user", "sh", "-c"])
        .args([r#"ip link set lo up && exec "$@""#, "sh"])
        .arg(env::current_exe()?)
        .args(env::args_os().skip(1))
        .env(INSIDE, "1")
        .exec();
    Err(error).context("running unshare")
}
