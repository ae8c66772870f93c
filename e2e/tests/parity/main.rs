//! Compares our controllers with recordings of upstream's add-on manager. See docs/testing.md.

mod case;
mod compare;
mod departures;
mod kubesphere;
mod normalize;

use std::collections::BTreeMap;
use std::pin::pin;

use anyhow::bail;
use case::{Case, Wave};
use futures::{StreamExt, TryStreamExt};
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use ocm_e2e::prelude::*;
use ocm_e2e::{ADDON_LABEL, Controller};

#[tokio::test]
async fn the_same_inputs_give_upstreams_results() -> Result<()> {
    let waves = Wave::plan(Case::read_all()?);
    let hub = Hub::start().await?;
    let mut found = Vec::new();
    for wave in &waves {
        wave.load_inputs(&hub).await?;
        let running = converge(&hub, wave).await?;
        for case in &wave.cases {
            found.extend(compare::results(case, &case.observe(&hub).await?));
        }
        running.finish();
        Wave::clear(&hub).await?;
    }
    departures::account_for(&found)
}

#[tokio::test]
async fn a_takeover_disturbs_nothing() -> Result<()> {
    let waves = Wave::plan(Case::read_all()?);
    let hub = Hub::start().await?;
    let mut found = Vec::new();
    for wave in &waves {
        wave.load_inputs(&hub).await?;
        wave.load_results(&hub).await?;
        let bindings = Bindings::now(&hub).await?;
        let mark = hub.mark()?;
        let running = converge(&hub, wave).await?;

        let writes = hub.requests_since(mark)?.writes();
        for case in &wave.cases {
            let differences = compare::results(case, &case.observe(&hub).await?);
            // Equal end states are not enough: an equivalent spec reopens the rollout, and a
            // registration that changes and changes back costs the agent its credentials.
            let work_prefix = format!("addon-{}-deploy-", case.addon);
            let needless = writes
                .on(WORK)
                .filter(|write| write.name.starts_with(&work_prefix))
                .to_string()
                + &writes
                    .on(ADDON)
                    .filter(|write| write.name == case.addon)
                    .to_string();
            ensure!(
                needless.is_empty()
                    || differences
                        .iter()
                        .any(|difference| difference.path.starts_with(WORK.name)),
                "{}: its works were right, yet the controllers wrote:\n{needless}",
                case.name
            );
            found.extend(differences);
        }
        bindings.ensure_access_never_lapsed(&hub).await?;
        running.finish();
        Wave::clear(&hub).await?;
    }
    departures::account_for(&found)
}

/// Starts the controllers and the agents, and waits until they have nothing left to do.
async fn converge(hub: &Hub, wave: &Wave) -> Result<Running> {
    let fleet = Fleet::start(hub);
    let start = |name| hub.controller(name).arg("--leader-election=false").start();
    let controllers = tokio::try_join!(start("ocm-addon-lifecycle"), start("ocm-template-addon"))?;
    // A recorded state passes for converged before the controllers have looked at it.
    hub.settle().await?;
    for case in &wave.cases {
        let clusters = [case.cluster.clone()];
        Goal::new(&[&case.addon], &clusters)
            .wait(hub)
            .await
            .with_context(|| case.name.clone())?;
    }
    hub.settle().await?;
    Ok(Running {
        _fleet: fleet,
        controllers: controllers.into(),
    })
}

struct Running {
    _fleet: Fleet,
    controllers: [Controller; 2],
}

impl Running {
    /// The logs of a wave that went well would bury the failure of a later one.
    fn finish(self) {
        self.controllers.into_iter().for_each(Controller::discard);
    }
}

/// The add-ons' RoleBindings at one moment.
struct Bindings {
    by_key: BTreeMap<String, Value>,
    version: String,
}

impl Bindings {
    fn api(hub: &Hub) -> kube::Api<DynamicObject> {
        kube::Api::all_with(hub.client(), &ROLE_BINDING.resource())
    }

    async fn now(hub: &Hub) -> Result<Self> {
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
    async fn ensure_access_never_lapsed(mut self, hub: &Hub) -> Result<()> {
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
