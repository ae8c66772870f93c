//! Follows add-ons across the fleet by watching, which costs the hub far less than polling.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::pin;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{StreamExt, stream};
use kube::api::DynamicObject;
use serde_json::Value;
use tokio::time::timeout;

use crate::csr::{ADDON_LABEL, CLUSTER_LABEL};
use crate::{Api, condition, items, kind, text};

/// How long nothing may change before a rollout counts as stuck.
const STALL: Duration = Duration::from_secs(30);
/// An install that changes more often than this is in a loop.
const MOST_CHANGES: u32 = 200;

/// The state to wait for: each of the add-ons is available, with its configs applied, on each of
/// the clusters.
pub struct Goal<'a> {
    pub addons: &'a [&'a str],
    pub clusters: &'a [String],
    /// And its template's name ends like this, which tells an upgrade from what was there before.
    pub template_suffix: &'a str,
    /// And its agent has been issued a certificate for each registration.
    pub enrolled: bool,
}

impl<'a> Goal<'a> {
    pub fn new(addons: &'a [&'a str], clusters: &'a [String]) -> Self {
        Self {
            addons,
            clusters,
            template_suffix: "",
            enrolled: false,
        }
    }

    pub fn size(&self) -> usize {
        self.addons.len() * self.clusters.len()
    }

    pub async fn wait(&self, hub: &Api) -> Result<()> {
        self.follow(hub, |_| {}).await
    }

    /// Waits, reporting how many installs are done. Fails once the hub stops changing, and says
    /// what one of the others lacks.
    pub async fn follow(&self, hub: &Api, mut report: impl FnMut(usize)) -> Result<()> {
        let mut installs: BTreeMap<_, Install> = BTreeMap::new();
        for cluster in self.clusters {
            installs.extend(
                self.addons
                    .iter()
                    .map(|addon| ((cluster.clone(), addon.to_string()), Install::default())),
            );
        }
        let mut pending: BTreeSet<_> = installs.keys().cloned().collect();

        let watch = |kind| {
            hub.watch::<DynamicObject>(kind)
                .map(move |change| (kind, change))
                .boxed()
        };
        let watched = [kind::ADDON]
            .into_iter()
            .chain(self.enrolled.then_some(kind::CSR));
        let mut changes = pin!(stream::select_all(watched.map(watch)));
        let mut failures = 0;
        while let Some(first) = pending.first() {
            let Ok(Some((kind, change))) = timeout(STALL, changes.next()).await else {
                let lack = self.lack(&installs[first]).unwrap_or_default();
                let (count, size, (cluster, addon)) = (pending.len(), self.size(), first);
                bail!(
                    "{count} of {size} installs have not moved for {STALL:?}. {addon} on {cluster}: {lack}"
                );
            };
            let (key, object) = match change {
                Ok(change) => change,
                Err(error) if failures >= 60 => return Err(error),
                Err(_) => {
                    failures += 1;
                    continue;
                }
            };
            failures = 0;

            let key = match &object {
                Some(csr) if kind == kind::CSR => {
                    (label(csr, CLUSTER_LABEL), label(csr, ADDON_LABEL))
                }
                _ => key,
            };
            let Some(install) = installs.get_mut(&key) else {
                continue;
            };
            let object = object.map(|object| object.data).unwrap_or_default();
            if kind == kind::ADDON {
                install.addon = object;
            } else if object["status"]["certificate"].is_string() {
                install
                    .signers
                    .insert(text(&object["spec"]["signerName"]).to_owned());
            }
            install.changes += 1;
            match self.lack(install) {
                Some(lack) if install.changes > MOST_CHANGES => {
                    bail!("{} on {} keeps changing: {lack}", key.1, key.0)
                }
                Some(_) => pending.insert(key),
                None => pending.remove(&key),
            };
            report(self.size() - pending.len());
        }
        Ok(())
    }

    fn lack(&self, Install { addon, signers, .. }: &Install) -> Option<String> {
        if addon.is_null() {
            return Some("there is no ManagedClusterAddOn".to_owned());
        }
        let status = &addon["status"];
        let configs = items(&status["configReferences"]);
        let is_current = |config: &Value| {
            config["lastAppliedConfig"] == config["desiredConfig"]
                && (config["resource"] != kind::TEMPLATE.plural
                    || text(&config["desiredConfig"]["name"]).ends_with(self.template_suffix))
        };
        if condition(addon, "Available")["status"] != "True"
            || condition(addon, "Progressing")["reason"] != "Completed"
            || !configs.iter().all(is_current)
        {
            let conditions = items(&status["conditions"]).iter().map(|condition| {
                let [type_, status, reason, message] =
                    ["type", "status", "reason", "message"].map(|field| text(&condition[field]));
                format!("\n  {type_}={status} ({reason}): {message}")
            });
            return Some(format!(
                "it is not available with its configs applied{}",
                conditions.collect::<String>()
            ));
        }
        let mut registered = items(&status["registrations"])
            .iter()
            .map(|registration| text(&registration["signerName"]));
        let unsigned = registered.find(|signer| self.enrolled && !signers.contains(*signer))?;
        Some(format!("its agent has no certificate from {unsigned}"))
    }
}

#[derive(Default)]
struct Install {
    addon: Value,
    changes: u32,
    /// Those that have issued a certificate.
    signers: BTreeSet<String>,
}

fn label(object: &DynamicObject, name: &str) -> String {
    object
        .metadata
        .labels
        .as_ref()
        .and_then(|labels| labels.get(name).cloned())
        .unwrap_or_default()
}
