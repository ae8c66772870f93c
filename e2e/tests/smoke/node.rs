//! What a hub lacks to run pods: a scheduler, Kubernetes' controllers, containerd and a kubelet.

use std::fs;
use std::path::Path;
use std::process::Command;

use ocm_e2e::prelude::*;
use ocm_e2e::{API_SERVICE_ADDRESS, CONTROLLER_NAMESPACE, Kind, Process, assets};
use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};

use crate::{images, output_of};

const NODE: Kind = Kind::new("v1", "Node", "nodes");
const CGROUPS: &str = "/sys/fs/cgroup";
const SOCKET: &str = "/run/containerd/containerd.sock";

const KUBERNETES: [(&str, &str); 3] = [
    (
        "kube-controller-manager",
        "--leader-elect=false --secure-port=0 --root-ca-file=ca.crt \
         --cluster-signing-cert-file=ca.crt --cluster-signing-key-file=ca.key \
         --flex-volume-plugin-dir=/var/lib/volume-plugins",
    ),
    ("kube-scheduler", "--leader-elect=false --secure-port=0"),
    (
        "kubelet",
        "--config=kubelet.yaml --hostname-override=node --node-ip=10.88.0.1",
    ),
];

pub struct Node {
    processes: Vec<Process>,
}

impl Node {
    pub async fn start(hub: &Hub, archives: &Path) -> Result<Self> {
        forward_api_service(hub).await?;
        fs::create_dir("/run/cni")?;
        fs::write("/run/cni/pods.conflist", include_str!("cni.json"))?;
        fs::write(
            hub.folder().join("kubelet.yaml"),
            include_str!("kubelet.yaml"),
        )?;
        let config = include_str!("containerd.toml").replace("SANDBOX", images::SANDBOX);
        fs::write("/run/containerd.toml", config)?;

        let mut command = Command::new("containerd");
        command.arg("--config=/run/containerd.toml");
        let containerd = hub.spawn("containerd", command)?;
        containerd
            .wait_until("answers", async || ctr(&["version"]).await)
            .await?;
        for archive in fs::read_dir(archives)? {
            let archive = archive?.path().display().to_string();
            ctr(&["images", "import", "--snapshotter=native", &archive]).await?;
        }

        let mut processes = vec![containerd];
        for (program, flags) in KUBERNETES {
            let mut command = Command::new(assets::program(program).await?);
            command
                .current_dir(hub.folder())
                .arg("--kubeconfig=kubeconfig")
                .args(flags.split(' '));
            processes.push(hub.spawn(program, command)?);
        }
        let node = Self { processes };
        let ready = hub.wait_condition(NODE, "node", "Ready", "True").await;
        node.ensure_running()?;
        ready.map(|_| node)
    }

    fn ensure_running(&self) -> Result<()> {
        self.processes.iter().try_for_each(Process::ensure_running)
    }

    pub async fn retag(&self, image: &str, new_name: &str) -> Result<()> {
        ctr(&["images", "tag", image, new_name]).await.map(drop)
    }

    /// `kill -9`, which leaves a leader no time to release its Lease.
    pub async fn kill(&self, pod: &Value) -> Result<()> {
        let id = text(&pod["status"]["containerStatuses"][0]["containerID"]);
        let id = id.trim_start_matches("containerd://");
        ctr(&["tasks", "kill", "--signal=SIGKILL", id])
            .await
            .map(drop)
    }

    /// Saves the pods' state and logs, and removes their cgroups, which would outlive the run.
    pub async fn stop(self, hub: &Hub) -> Result<()> {
        let pods = json!(hub.list_in(POD, CONTROLLER_NAMESPACE).await?);
        let lines = output_of(
            "find",
            &[
                "/var/log/pods",
                "-type",
                "f",
                "-exec",
                "tail",
                "-v",
                "-n200",
                "{}",
                "+",
            ],
        )
        .await?;
        fs::write(hub.folder().join("pods.log"), format!("{lines}{pods:#}"))?;
        self.ensure_running()?;
        // Or it would start them again.
        self.processes.last().context("no kubelet")?.kill()?;
        eventually("no container is left", async || {
            let tasks = ctr(&["tasks", "list", "--quiet"]).await?;
            for task in tasks.lines() {
                ctr(&["tasks", "delete", "--force", task]).await?;
            }
            ensure!(tasks.is_empty(), "{tasks}");
            Ok(())
        })
        .await?;
        // Their parent, once or in each hierarchy. The kernel keeps one that is in use.
        let hierarchies = fs::read_dir(CGROUPS)?.flatten().map(|entry| entry.path());
        for hierarchy in hierarchies.chain([CGROUPS.into()]) {
            fs::remove_dir(hierarchy.join("k8s.io")).ok();
        }
        Ok(())
    }
}

async fn ctr(args: &[&str]) -> Result<String> {
    output_of(
        "ctr",
        &[&["--address", SOCKET, "--namespace=k8s.io"], args].concat(),
    )
    .await
}

/// Stands in for kube-proxy, so that pods need no setting that they would not have elsewhere.
async fn forward_api_service(hub: &Hub) -> Result<()> {
    let listener = TcpListener::bind((API_SERVICE_ADDRESS, 443)).await?;
    let server = hub.url().replace("https://", "");
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            let server = server.clone();
            tokio::spawn(async move {
                copy_bidirectional(&mut pod, &mut TcpStream::connect(server).await?).await
            });
        }
    });
    Ok(())
}
