//! Which hub to talk to.

use std::path::PathBuf;

use anyhow::{Context, Result};
use ocm_core::{Client, Connection, ObjectKey, api::kinds};
use serde_json::Value;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Hub")]
pub struct Target {
    /// Kubeconfig of the hub [default: $KUBECONFIG, then ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Context of the kubeconfig [default: its current one]
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// Namespace of objects in files that name none [default: the context's; for render, `default`]
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
}

impl Target {
    pub async fn config(&self) -> Result<kube::Config> {
        let (kubeconfig, context) = (self.kubeconfig.clone(), self.context.clone());
        let mut config = if kubeconfig.is_none() && context.is_none() {
            // Unlike a controller, kubectl prefers a kubeconfig to the pod that it runs in.
            let inferred = kube::Config::infer().await;
            inferred.context("no usable kubeconfig; name one with --kubeconfig")?
        } else {
            Connection {
                kubeconfig,
                context,
            }
            .config()
            .await?
        };
        if let Some(namespace) = &self.namespace {
            config.default_namespace.clone_from(namespace);
        }
        Ok(config)
    }

    pub async fn connect(&self) -> Result<Client> {
        Client::new(env!("CARGO_PKG_NAME"), self.config().await?)
    }
}

/// An add-on's ClusterManagementAddOn, whole.
pub async fn definition(client: &Client, addon: &str) -> Result<Value> {
    let key = ObjectKey::cluster_scoped(addon);
    let found = client
        .get_of(&kinds::CLUSTER_MANAGEMENT_ADDON, &key)
        .await?;
    found.with_context(|| no_such_addon(addon))
}

pub fn no_such_addon(addon: &str) -> String {
    format!(
        "ClusterManagementAddOn {addon} does not exist; `kubectl addon status` lists the add-ons"
    )
}
