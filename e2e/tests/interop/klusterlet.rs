//! A managed cluster: an API server of its own, and upstream's registration and work agents.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ocm_e2e::prelude::*;
use ocm_e2e::{OCM_NAMESPACE, Upstream};

use crate::addon::AGENT_NAMESPACE;
use crate::release::Release;

const NAMESPACE: &str = "open-cluster-management-agent";
/// How often the work agent reports on workloads.
pub const STATUS_INTERVAL: Duration = Duration::from_secs(2);

const BOOTSTRAP_RBAC: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bootstrap}
rules:
  - apiGroups: [certificates.k8s.io, cluster.open-cluster-management.io]
    resources: [certificatesigningrequests, managedclusters]
    verbs: [create, get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bootstrap}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bootstrap}
subjects:
  - {kind: ServiceAccount, namespace: open-cluster-management-hub, name: bootstrap}
";

/// How the registration agent gets an add-on's hub credentials.
#[derive(Clone, Copy, PartialEq)]
pub enum Driver {
    Csr,
    Token,
}

pub struct Klusterlet {
    pub name: &'static str,
    pub driver: Driver,
    pub agents: [Upstream; 2],
    /// The managed cluster's own API server, where no kubelet or controller runs.
    pub server: Hub,
}

/// What a cluster is given so that it can ask to join.
pub async fn bootstrap_kubeconfig(hub: &Hub) -> Result<PathBuf> {
    hub.apply_yaml(BOOTSTRAP_RBAC).await?;
    hub.account_kubeconfig(OCM_NAMESPACE, "bootstrap").await
}

impl Klusterlet {
    pub async fn join(
        hub: &Hub,
        release: &Release,
        bootstrap: &Path,
        name: &'static str,
        driver: Driver,
    ) -> Result<Self> {
        let server = Hub::builder().without_crds().start().await?;
        server
            .install_crds(release.managed_cluster_crds.clone())
            .await?;
        server.ensure_namespace(NAMESPACE).await?;
        server.ensure_namespace(AGENT_NAMESPACE).await?;

        let credentials = server.folder().join("hub");
        let start_agent = |program: &str, flags: &[String]| {
            let mut command = release.command(program, "agent");
            command
                .args(["--disable-leader-election", "--agent-id=klusterlet"])
                .arg(format!("--spoke-cluster-name={name}"))
                .arg(format!("--hub-kubeconfig-dir={}", credentials.display()))
                .args(flags);
            let process = format!("{name}-{program}-agent");
            hub.spawn_upstream(&process, command, &server.kubeconfig(), NAMESPACE)
        };

        let mut flags = vec![format!("--bootstrap-kubeconfig={}", bootstrap.display())];
        if driver == Driver::Token {
            flags.push("--addon-kubeclient-registration-auth=token".to_owned());
        }
        let registration = start_agent("registration", &flags)?;
        registration
            .wait_until("asks to join", async || accept(hub, name).await)
            .await?;
        hub.wait_condition(CLUSTER, name, "ManagedClusterConditionAvailable", "True")
            .await?;

        let flags = [
            format!(
                "--workload-source-config={}/kubeconfig",
                credentials.display()
            ),
            format!("--status-sync-interval={STATUS_INTERVAL:?}"),
        ];
        let work = start_agent("work", &flags)?;
        Ok(Self {
            name,
            driver,
            agents: [registration, work],
            server,
        })
    }
}

/// What `clusteradm accept` does.
async fn accept(hub: &Hub, cluster: &str) -> Result<()> {
    let selector = format!("open-cluster-management.io/cluster-name={cluster}");
    let requests = hub.list_labelled(CSR, &selector).await?;
    let request = requests.first().context("it has filed no CSR")?;
    hub.patch(
        CLUSTER,
        cluster,
        json!({"spec": {"hubAcceptsClient": true}}),
    )
    .await?;
    let approved = json!({"type": "Approved", "status": "True", "reason": "Accepted"});
    hub.merge(
        &format!("{}/approval", CSR.path(&key_of(request))),
        &json!({"status": {"conditions": [approved]}}),
    )
    .await?;
    Ok(())
}
