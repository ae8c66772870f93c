//! Upstream's programs as separate processes, from a folder that the caller supplies.

use std::ops::Deref;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::hub::Port;
use crate::{Hub, OCM_NAMESPACE, Process};

/// The account of upstream's add-on manager, and so its name in [`crate::Requests`].
pub const ADDON_MANAGER: &str = "addon-manager-controller-sa";

/// One of upstream's controllers or agents. It dereferences to its [`Process`].
#[must_use = "it is killed when dropped"]
pub struct Upstream {
    process: Process,
    _port: Port,
}

impl Hub {
    /// Runs `folder/addon manager` with further `flags`, and waits until it holds its Lease.
    /// [`Process::terminate`] makes it release that Lease; killing it does not.
    pub async fn upstream_addon_manager(&self, folder: &Path, flags: &[&str]) -> Result<Upstream> {
        let mut command = Command::new(folder.join("addon"));
        command.arg("manager").args(flags);
        self.upstream_controller(ADDON_MANAGER, command).await
    }

    /// Runs one of upstream's hub controllers as `account`, which may do anything, and waits until
    /// it holds its Lease.
    pub async fn upstream_controller(&self, account: &str, command: Command) -> Result<Upstream> {
        self.make_administrator(OCM_NAMESPACE, account).await?;
        let kubeconfig = self.account_kubeconfig(OCM_NAMESPACE, account).await?;
        let upstream = self.spawn_upstream(account, command, &kubeconfig, OCM_NAMESPACE)?;
        upstream
            .wait_until("leads", async || {
                ensure!(upstream.logs().contains("acquired lease"), "no such line");
                Ok(())
            })
            .await?;
        Ok(upstream)
    }

    /// Adds the flags that all of upstream's controllers and agents share, and runs the command.
    pub fn spawn_upstream(
        &self,
        name: &str,
        mut command: Command,
        kubeconfig: &Path,
        namespace: &str,
    ) -> Result<Upstream> {
        // Its default is every interface, and it cannot choose a free port or serve on none.
        let port = Port::reserve()?;
        command
            .arg(format!("--listen=127.0.0.1:{}", port.number))
            .arg(format!("--namespace={namespace}"))
            .arg("--kubeconfig")
            .arg(kubeconfig)
            .env_clear()
            .env("POD_NAMESPACE", namespace)
            .env("TMPDIR", self.folder());
        Ok(Upstream {
            process: self.spawn(name, command)?,
            _port: port,
        })
    }
}

impl Deref for Upstream {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}
