//! Everything that runs throughout: upstream's hub, our controllers and two managed clusters.

use std::fs;
use std::net::Ipv4Addr;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::try_join_all;
use ocm_e2e::prelude::*;
use ocm_e2e::{Controller, Mark, Process, Requests, Upstream};
use tokio::net::TcpStream;
use tokio::time::sleep;

use crate::klusterlet::{self, Driver, Klusterlet};
use crate::release::Release;

pub const OURS: [&str; 4] = [
    "ocm-addon-lifecycle",
    "ocm-template-addon",
    "ocm-clusterrole",
    "ocm-clusterset",
];
pub const REGISTRATION: &str = "registration-controller-sa";
const WEBHOOK_PORT: u16 = 9443;

pub struct Stack<'a> {
    pub hub: &'a Hub,
    pub release: &'a Release,
    pub clusters: [Klusterlet; 2],
    /// In the order of [`OURS`].
    ours: Vec<Controller>,
    upstream: [Upstream; 2],
    webhook: Process,
}

impl<'a> Stack<'a> {
    pub async fn start(hub: &'a Hub, release: &'a Release) -> Result<Self> {
        let webhook = start_webhook(hub, release).await?;
        let ca = BASE64_STANDARD.encode(fs::read(hub.folder().join("ca.crt"))?);
        let address =
            json!({"url": format!("https://127.0.0.1:{WEBHOOK_PORT}/convert"), "caBundle": ca});
        hub.install_crds(release.hub_crds.iter().cloned().map(|mut crd| {
            if let Some(config) = crd.pointer_mut("/spec/conversion/webhook/clientConfig") {
                *config = address.clone();
            }
            crd
        }))
        .await?;

        let upstream = tokio::try_join!(
            hub.upstream_controller(REGISTRATION, release.command("registration", "controller")),
            hub.upstream_controller(
                "placement-controller-sa",
                release.command("placement", "controller")
            ),
        )?;
        let ours = try_join_all(OURS.map(|name| hub.controller(name).start())).await?;
        try_join_all(ours.iter().map(Controller::wait_leading)).await?;

        let bootstrap = klusterlet::bootstrap_kubeconfig(hub).await?;
        let clusters = tokio::try_join!(
            Klusterlet::join(hub, release, &bootstrap, "cluster1", Driver::Csr),
            Klusterlet::join(hub, release, &bootstrap, "cluster2", Driver::Token),
        )?;
        Ok(Self {
            hub,
            release,
            clusters: clusters.into(),
            ours,
            upstream: upstream.into(),
            webhook,
        })
    }

    /// Waits until the two controllers that replace the add-on manager stand by, or no longer do.
    pub async fn wait_standby(&self, standing_by: bool) -> Result<()> {
        for controller in self.ours.iter().take(2) {
            controller
                .wait_metric("ocm_standby", &[], standing_by.into())
                .await?;
        }
        Ok(())
    }

    /// Waits until the hub is quiet and the agents have had time to react to its last write.
    pub async fn settle(&self) -> Result<Mark> {
        self.hub.settle().await?;
        sleep(klusterlet::STATUS_INTERVAL + Duration::from_secs(1)).await;
        self.hub.settle().await
    }

    pub fn our_requests_since(&self, mark: Mark) -> Result<Requests> {
        let requests = self.hub.requests_since(mark)?;
        Ok(requests.filter(|request| OURS.contains(&request.controller.as_str())))
    }

    /// No process has died, and none of ours was ever refused.
    pub fn ensure_healthy(&self) -> Result<()> {
        self.webhook.ensure_running()?;
        for controller in &self.ours {
            controller.ensure_running()?;
        }
        let agents = self.clusters.iter().flat_map(|cluster| &cluster.agents);
        for process in self.upstream.iter().chain(agents) {
            process.ensure_running()?;
        }
        let refused = self.our_requests_since(Mark::default())?.forbidden();
        ensure!(refused.is_empty(), "the hub refused:\n{refused}");
        Ok(())
    }
}

/// The conversion webhook, with the API server's own certificate, which is good for loopback.
async fn start_webhook(hub: &Hub, release: &Release) -> Result<Process> {
    let folder = hub.folder();
    fs::copy(folder.join("server.crt"), folder.join("tls.crt"))?;
    fs::copy(folder.join("server.key"), folder.join("tls.key"))?;
    let mut command = release.command("addon", "webhook-server");
    command
        .arg(format!("--port={WEBHOOK_PORT}"))
        .arg("--certdir")
        .arg(folder)
        .env_clear()
        .env("KUBECONFIG", hub.kubeconfig());
    let webhook = hub.spawn("addon-webhook", command)?;
    let address = (Ipv4Addr::LOCALHOST, WEBHOOK_PORT);
    webhook
        .wait_until("listens", async || Ok(TcpStream::connect(address).await?))
        .await?;
    Ok(webhook)
}
