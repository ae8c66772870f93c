//! Runs [`token::plan`] for every add-on that has, or needs, token infrastructure.

use std::sync::Arc;

use ocm_core::{
    Hub, ObjectKey, Plan, Queue, Record, Runtime, Scope, Store, Timestamp, Unreadable, Write,
    api::rbac::{Role, RoleBinding},
};

use super::caches::Caches;
use crate::{
    records::ServiceAccount,
    token::{self, ACCOUNT_SUFFIX, Observed, ROLE_SUFFIX, key_with},
};

struct Tokens {
    hub: Hub,
    caches: Caches,
    accounts: Store<ServiceAccount>,
    roles: Store<Role>,
    bindings: Store<RoleBinding>,
}

pub(super) fn start(runtime: &Runtime, caches: &Caches) {
    let queue = Queue::new("tokens");
    let tokens = Arc::new(Tokens {
        hub: runtime.hub().clone(),
        caches: caches.clone(),
        accounts: watch(runtime, &queue, ACCOUNT_SUFFIX),
        roles: watch(runtime, &queue, ROLE_SUFFIX),
        bindings: watch(runtime, &queue, ROLE_SUFFIX),
    });
    caches.addons.on_change({
        let queue = queue.clone();
        move |change| {
            if change.both().any(token::concerns) {
                queue.add(change.latest.key());
            }
        }
    });
    runtime.reconcile(&queue, move |key| tokens.clone().pass(key));
}

fn watch<R: Record>(runtime: &Runtime, queue: &Queue<ObjectKey>, suffix: &'static str) -> Store<R> {
    let store = runtime.watch::<R>(Scope::all().with_label_value(token::LABEL, "true"));
    let queue = queue.clone();
    store.on_change(move |change| {
        let meta = change.latest.meta();
        let addon = meta.name.strip_suffix(suffix);
        queue.add_all(addon.map(|addon| ObjectKey::new(&meta.namespace, addon)));
    });
    store
}

impl Tokens {
    /// Writes by itself, since a refusal belongs in the add-on's condition.
    async fn pass(self: Arc<Self>, key: ObjectKey) -> anyhow::Result<Plan> {
        for write in self.plan(&key)? {
            let Err(error) = self.hub.apply(&write).await else {
                continue;
            };
            let addon = self.caches.addons.get(&key)?;
            if let Some(addon) = addon.filter(|a| token::is_needed(a) && !error.is_passing())
                && let Some(report) = token::report(&addon, &error, Timestamp::now())
            {
                self.hub.apply(&report).await?;
            }
            return Err(error.into());
        }
        Ok(Plan::default())
    }

    fn plan(&self, key: &ObjectKey) -> Result<Vec<Write>, Unreadable> {
        let (addon, cluster) = (
            self.caches.addons.get(key)?,
            self.caches.cluster(&key.namespace)?,
        );
        let account = self.accounts.get(&key_with(key, ACCOUNT_SUFFIX))?;
        let role = self.roles.get(&key_with(key, ROLE_SUFFIX))?;
        let binding = self.bindings.get(&key_with(key, ROLE_SUFFIX))?;
        let seen = Observed {
            key,
            addon: addon.as_deref(),
            cluster_is_terminating: cluster.is_some_and(|found| found.metadata.is_deleting()),
            account: account.as_deref(),
            role: role.as_deref(),
            binding: binding.as_deref(),
        };
        Ok(token::plan(&seen, Timestamp::now()))
    }
}
