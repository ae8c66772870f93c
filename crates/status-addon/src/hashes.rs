//! Fills in the hashes of the add-on's configs, which upstream's add-on manager only copies.
//!
//! `ocm-addon-lifecycle` computes them itself. The writes here are interim, so it is left the time
//! to, and two caches that differ for a moment do not undo each other.

mod plan;

use ocm_agent::{Watches, deployment_config::AddOnDeploymentConfig};
use ocm_core::{ObjectKey, Queue, Record, Runtime, Store};

use self::plan::{config_keys, plan_addon, plan_definition};
use crate::ADDON;

pub fn start(runtime: &Runtime, watches: &Watches, configs: &Store<AddOnDeploymentConfig>) {
    // The keys are those of the add-ons, and the cluster-scoped one of their definition.
    let queue = Queue::new("config_hashes");
    let (addons, definitions) = (watches.addons.clone(), watches.definitions.clone());
    let users = addons.index(config_keys);
    addons.on_change({
        let queue = queue.clone();
        move |change| match change.new {
            Some(addon) if !addon.status.config_references.is_empty() => queue.add(addon.key()),
            _ => queue.remove(&change.latest.key()),
        }
    });
    definitions.on_change({
        let queue = queue.clone();
        move |change| queue.add(change.latest.key())
    });
    configs.on_change({
        let queue = queue.clone();
        move |change| {
            queue.add(ObjectKey::cluster_scoped(ADDON));
            queue.add_all(users.keys(&change.latest.key()));
        }
    });

    let configs = configs.clone();
    runtime.plan(&queue, move |key, _now| {
        let live = |key: &ObjectKey| configs.get(key).ok().flatten();
        let write = if key.namespace.is_empty() {
            (definitions.get(key)?).and_then(|definition| plan_definition(&definition, &live))
        } else {
            addons.get(key)?.and_then(|addon| plan_addon(&addon, &live))
        };
        Ok(write.into_iter().collect())
    });
}
