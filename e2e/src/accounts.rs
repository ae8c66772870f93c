//! ServiceAccounts for programs, under whose names the audit log files their requests.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::api::unless_status;
use crate::{Hub, eventually, kind, text};

impl Hub {
    /// A kubeconfig for a ServiceAccount, which is created if need be.
    pub async fn account_kubeconfig(&self, namespace: &str, name: &str) -> Result<PathBuf> {
        let account = json!({"metadata": {"namespace": namespace, "name": name}});
        unless_status(409, self.create(kind::SERVICE_ACCOUNT, account).await)?;
        let path = format!(
            "{}/token",
            kind::SERVICE_ACCOUNT.path(&format!("{namespace}/{name}"))
        );
        let issued = self
            .post(
                &path,
                &json!({"spec": {"expirationSeconds": 30 * 24 * 3600}}),
            )
            .await?;
        self.write_kubeconfig(name, text(&issued["status"]["token"]), namespace)
    }

    /// Lets a ServiceAccount do anything.
    pub async fn make_administrator(&self, namespace: &str, name: &str) -> Result<()> {
        let binding = json!({
            "metadata": {"name": format!("e2e:{name}")},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": name}],
        });
        unless_status(409, self.create(kind::CLUSTER_ROLE_BINDING, binding).await)?;

        // The authorizer learns of a binding a moment after it is stored.
        let user = format!("system:serviceaccount:{namespace}:{name}");
        let groups = ["system:serviceaccounts"];
        eventually(&format!("{name} has its rights"), async || {
            ensure!(
                self.can(&user, &groups, "create", kind::LEASE, namespace)
                    .await?
            );
            Ok(())
        })
        .await
    }
}
