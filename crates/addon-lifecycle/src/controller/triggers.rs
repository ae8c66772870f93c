//! Which passes each change calls for.

use std::{sync::Arc, time::Duration};

use ocm_core::{
    Change, ObjectKey, Record, Store, Text,
    api::{
        addon::{
            ManagedClusterAddOn,
            condition::{CONFIGURED, PROGRESSING},
        },
        cluster::ManagedCluster,
        config::{Config, ConfigId, ConfigSpec},
        decision::PlacementDecision,
        management::ClusterManagementAddOn,
    },
};

use super::Controller;
use crate::{
    controls::DEPENDS_ON,
    definition,
    records::{Placement, Work},
    strategy,
};

/// A fleet-wide pass costs in proportion to the fleet, and so is the time in which changes are
/// gathered for it. That keeps its share of the CPU the same at any size.
const GATHER: Duration = Duration::from_millis(50);
const GATHER_PER_CLUSTER: Duration = Duration::from_micros(100);
const LONGEST_GATHER: Duration = Duration::from_millis(750);

/// A factor of the gathering time.
#[derive(Clone, Copy)]
enum Haste {
    /// A write may be waiting for the pass.
    Soon = 1,
    /// Only the counts move.
    Later = 5,
}

pub(super) fn listen(controller: &Arc<Controller>) {
    fn on<R: Record>(this: &Arc<Controller>, store: &Store<R>, react: fn(&Controller, &Change<R>)) {
        let this = this.clone();
        store.on_change(move |change| react(&this, change));
    }
    let caches = &controller.caches;
    on(controller, &caches.cmas, Controller::cma_changed);
    on(controller, &caches.addons, Controller::addon_changed);
    on(controller, &caches.clusters, Controller::cluster_changed);
    on(
        controller,
        &caches.placements,
        Controller::placement_changed,
    );
    on(controller, &caches.decisions, Controller::decision_changed);
    on(controller, &caches.works, Controller::work_changed);
    on(controller, &caches.templates, Controller::config_changed);
    on(
        controller,
        &caches.deployment_configs,
        Controller::config_changed,
    );
}

impl Controller {
    fn cma_changed(&self, change: &Change<ClusterManagementAddOn>) {
        let name = &change.latest.metadata.name;
        // A cycle or an unknown name can begin or end with any add-on.
        if change.touches(|cma| cma.metadata.annotations.get(DEPENDS_ON)) {
            let cmas = self.caches.cmas.all().into_iter().flatten();
            for dependent in cmas.filter(|cma| cma.metadata.annotations.contains(DEPENDS_ON)) {
                self.decide_again(&dependent.metadata.name, Haste::Soon);
            }
        }
        if change.new.is_none() {
            self.ledgers.lock().remove(name);
            return self.fleets.remove(name);
        }
        self.decide_again(name, Haste::Soon);
        // Owners, annotations and progress do not wait for a decision.
        if change.touches(|cma| {
            let manual = cma.spec.install_strategy.is_manual();
            (&cma.metadata.uid, definition::is_handled(cma), manual)
        }) {
            self.addons.add_all(self.caches.addons_by_name.keys(name));
        }
    }

    fn addon_changed(&self, change: &Change<ManagedClusterAddOn>) {
        let (key, name) = (change.latest.key(), change.latest.addon());
        match change.new {
            Some(_) => self.follow_up(key.clone()),
            None => self.addons.remove(&key),
        }
        if change.old.is_some_and(ManagedClusterAddOn::is_available)
            != change.new.is_some_and(ManagedClusterAddOn::is_available)
        {
            for dependent in self.caches.cmas_by_dependency.keys(name) {
                self.decide_again(&dependent.name, Haste::Soon);
            }
        }
        let Ok(Some(cma)) = self.caches.cmas.get(&ObjectKey::cluster_scoped(name)) else {
            return;
        };
        let foreseen = change.old.is_none()
            && change.latest.spec.configs.is_empty()
            && (self.ledgers.lock().get(name))
                .is_some_and(|ledger| ledger.decision().verdicts.contains_key(&key.namespace));
        let placements = definition::placements(&cma);
        if !foreseen && change.touches(|addon| (&addon.spec.configs, addon.metadata.is_deleting()))
        {
            self.decide_again(name, Haste::Soon);
        } else if change.touches(|addon| {
            let conditions = [CONFIGURED, PROGRESSING].map(|t| addon.status.conditions.get(t));
            (&addon.status.config_references, conditions)
        }) {
            let staged = (placements.iter()).any(|p| strategy::is_staged(&p.rollout_strategy));
            self.decide_again(name, if staged { Haste::Soon } else { Haste::Later });
        }
    }

    fn cluster_changed(&self, change: &Change<ManagedCluster>) {
        let came_or_went = change.touches(|cluster| cluster.metadata.is_deleting());
        for ObjectKey { name, .. } in self.caches.cmas.keys() {
            // Also ends the backoff of an install that failed before the cluster was accepted.
            if change.new.is_some() && self.hub.is_active() {
                let cluster = &change.latest.metadata.name;
                self.addons.add(ObjectKey::new(cluster, &name));
            }
            if came_or_went {
                self.decide_again(&name, Haste::Soon);
            }
        }
        if change.touches(|cluster| &cluster.metadata.annotations) {
            let addons = self
                .caches
                .addons
                .in_namespace(&change.latest.metadata.name);
            (self.addons).add_all(addons.iter().flatten().map(|addon| addon.key()));
        }
    }

    fn placement_changed(&self, change: &Change<Placement>) {
        self.selection_changed(&change.latest.key());
    }

    fn decision_changed(&self, change: &Change<PlacementDecision>) {
        for placement in change.both().filter_map(PlacementDecision::placement) {
            self.selection_changed(&placement);
        }
    }

    fn selection_changed(&self, placement: &ObjectKey) {
        for ObjectKey { name, .. } in self.caches.cmas_by_placement.keys(placement) {
            if let Some(ledger) = self.ledgers.lock().get_mut(&name) {
                ledger.suspend();
            }
            self.decide_again(&name, Haste::Soon);
        }
    }

    fn work_changed(&self, change: &Change<Work>) {
        for key in change.both().filter_map(Work::addon) {
            if self.caches.addons.contains(&key) {
                self.follow_up(key);
            }
        }
    }

    fn config_changed<S: ConfigSpec>(&self, change: &Change<Config<S>>) {
        let id = ConfigId::of(change.latest);
        let cmas = self.caches.cmas_by_config.keys(&id).into_iter();
        for user in cmas.chain(self.caches.addons_by_own_config.keys(&id)) {
            self.decide_again(&user.name, Haste::Soon);
        }
    }

    /// What has begun is finished before more is begun, so a joining cluster never queues behind a
    /// fleet-wide change. What a list brings has no such claim.
    fn follow_up(&self, key: ObjectKey) {
        if self.hub.is_active() {
            self.addons.add_urgent(key);
        } else {
            self.addons.add(key);
        }
    }

    fn decide_again(&self, name: &Text, haste: Haste) {
        let mut ledgers = self.ledgers.lock();
        let mut ledger = ledgers.get_mut(name);
        if let Some(ledger) = ledger.as_mut().filter(|_| !self.hub.is_active()) {
            ledger.forget();
        }
        let clusters = ledger.map_or(0, |ledger| ledger.decision().verdicts.len());
        let gather = GATHER_PER_CLUSTER.saturating_mul(clusters.try_into().unwrap_or(u32::MAX));
        let gather = (GATHER + gather).min(LONGEST_GATHER);
        self.fleets.add_after(name.clone(), gather * haste as u32);
    }
}
