//! Keeps the labels and claims that templates use, and no others.
//!
//! There is no watch until a template needs one. A new key replaces it, so no record can lack a
//! label only because it was listed too early: that would roll a tag's default out to the fleet.

use std::{collections::BTreeSet, sync::Arc};

use ocm_agent::Watches;
use ocm_core::{Record, Runtime, Scope, Store, Watching, api::cluster::ManagedCluster};
use parking_lot::Mutex;

use super::{ClusterFacts, Fact};
use crate::template::{AddOnTemplate, Template};

#[derive(Clone, Default)]
pub struct FactCache(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Never shrinks, since a deleted template's hooks may still be rendered.
    wanted: BTreeSet<Fact>,
    clusters: Store<ClusterFacts>,
    /// Feeds `clusters` until it is dropped.
    watching: Option<Watching<ClusterFacts>>,
}

impl FactCache {
    /// For a program that holds whole clusters anyway.
    pub fn over(clusters: Store<ClusterFacts>) -> Self {
        Self(Arc::new(Mutex::new(State {
            clusters,
            ..State::default()
        })))
    }

    pub fn follow(runtime: &Runtime, watches: &Watches, templates: &Store<AddOnTemplate>) -> Self {
        let cache = Self::default();
        let (state, hub, watches) = (cache.0.clone(), runtime.hub().clone(), watches.clone());
        templates.on_change(move |change| {
            let mut state = state.lock();
            let known = state.wanted.len();
            state.wanted.extend(change.latest.spec.facts().cloned());
            if state.wanted.len() == known {
                return;
            }
            let watching = hub.watch_optional::<ClusterFacts>(ClusterFacts::KIND, Scope::all());
            let (wanted, watches) = (state.wanted.clone(), watches.clone());
            let clusters = watching.store.clone();
            state.clusters = clusters.trimmed(move |cluster| cluster.keep_only(&wanted));
            state.clusters.on_change(move |change| {
                watches.wake_all(watches.installs_on(&change.latest.metadata.name));
            });
            state.watching = Some(watching);
        });
        cache
    }

    /// What the template can read of the cluster, or why that is not known yet.
    pub fn get(
        &self,
        template: &Template,
        cluster: &ManagedCluster,
    ) -> Result<Arc<ClusterFacts>, String> {
        if template.facts().next().is_none() {
            return Ok(Arc::default());
        }
        let found = self.0.lock().clusters.get(&cluster.key());
        (found.map_err(|unreadable| unreadable.to_string())?)
            .filter(|facts| facts.metadata.uid == cluster.metadata.uid)
            .ok_or_else(|| "the cluster's labels and claims have not been listed yet".into())
    }
}
