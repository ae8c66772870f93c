//! Checks that agents keep their hub permissions while RoleBindings are rewritten.

use std::collections::BTreeMap;
use std::pin::pin;

use anyhow::bail;
use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use ocm_e2e::ADDON_LABEL;
use ocm_e2e::prelude::*;

/// The add-ons' RoleBindings at one moment.
pub struct Bindings {
    by_key: BTreeMap<String, Value>,
    version: String,
}

impl Bindings {
    fn api(hub: &Hub) -> kube::Api<DynamicObject> {
        kube::Api::all_with(hub.client(), &ROLE_BINDING.resource())
    }

    pub async fn now(hub: &Hub) -> Result<Self> {
        let list = Self::api(hub)
            .list(&kube::api::ListParams::default().labels(ADDON_LABEL))
            .await?;
        let bindings = list.items.iter().map(|binding| json!(binding));
        Ok(Self {
            by_key: bindings
                .map(|binding| (key_of(&binding), binding))
                .collect(),
            version: list
                .metadata
                .resource_version
                .context("a list has no version")?,
        })
    }

    fn versions(&self) -> Vec<&Value> {
        self.by_key
            .values()
            .map(|binding| &binding["metadata"]["resourceVersion"])
            .collect()
    }

    /// Each role that a cluster's own group holds, and where.
    fn grants(&self) -> Vec<Value> {
        let mut grants = Vec::new();
        for binding in self.by_key.values() {
            let groups = items(&binding["subjects"])
                .iter()
                .filter(|subject| subject["kind"] == "Group");
            let own = groups.filter(|group| {
                text(&group["name"]).starts_with("system:open-cluster-management:cluster:")
            });
            grants.extend(own.map(|group| {
                json!([
                    group["name"],
                    binding["roleRef"],
                    binding["metadata"]["namespace"]
                ])
            }));
        }
        grants
    }

    /// Replays every change since this moment, since a lapse could be too short for polling to see.
    pub async fn ensure_access_never_lapsed(mut self, hub: &Hub) -> Result<()> {
        let (held, last) = (self.grants(), Self::now(hub).await?);
        let params = WatchParams::default().labels(ADDON_LABEL).timeout(60);
        let mut events = pin!(Self::api(hub).watch(&params, &self.version).await?.fuse());
        while self.versions() != last.versions() {
            match events
                .try_next()
                .await?
                .context("the RoleBindings never reached their last state")?
            {
                WatchEvent::Added(binding) | WatchEvent::Modified(binding) => {
                    self.by_key.insert(key_of(&json!(binding)), json!(binding));
                }
                WatchEvent::Deleted(binding) => drop(self.by_key.remove(&key_of(&json!(binding)))),
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(error) => bail!(error),
            }
            let grants = self.grants();
            if let Some(lost) = held.iter().find(|grant| !grants.contains(grant)) {
                bail!("an agent lost access: {lost}");
            }
        }
        Ok(())
    }
}

/// Proves that the check can fail, by recreating a binding.
pub async fn ensure_a_lapse_is_noticed(hub: &Hub) -> Result<()> {
    let binding = json!({
        "metadata": {"namespace": "default", "name": "recreated", "labels": {ADDON_LABEL: "a"}},
        "roleRef": {"kind": "ClusterRole", "name": "view"},
        "subjects": [{"kind": "Group", "name": "system:open-cluster-management:cluster:c:addon:a"}],
    });
    hub.create(ROLE_BINDING, binding.clone()).await?;
    let before = Bindings::now(hub).await?;
    hub.delete(ROLE_BINDING, "default/recreated").await?;
    hub.create(ROLE_BINDING, binding).await?;
    let verdict = format!("{:?}", before.ensure_access_never_lapsed(hub).await);
    ensure!(
        verdict.contains("lost access"),
        "a lapse went unnoticed: {verdict}"
    );
    hub.delete(ROLE_BINDING, "default/recreated").await
}
