//! Where the controllers would take one add-on, found by planning as they do and carrying the
//! writes out in memory.

mod delivery;

use std::{collections::BTreeSet, sync::Arc};

use anyhow::Result;
use ocm_addon_lifecycle::{
    addon::{self, Observed},
    controls, definition,
    fleet::{Decision, Order},
    summary::Hold,
};
use ocm_agent::AddOnKind;
use ocm_core::{
    Action, ObjectKey, Text, Timestamp, Write,
    api::{addon::ManagedClusterAddOn, config::ConfigVersion, management::ClusterManagementAddOn},
};
use serde_json::{Value, json};

pub use self::delivery::{Delivery, Rewrite};
use crate::{defaults, snapshot::Snapshot};

/// Each controller needs a few passes at most. This only bounds the loop.
const MAX_PASSES: usize = 8;

/// One add-on on the whole fleet.
pub struct Outlook<'a> {
    hub: &'a Snapshot,
    now: Timestamp,
    pub at_once: Course,
    /// With no pause, dependency, limit or staging: where the rollout ends.
    in_the_end: Course,
}

pub struct Course {
    pub cma: ClusterManagementAddOn,
    pub decision: Decision,
}

/// One add-on on one cluster, once its rollout has ended.
pub struct Forecast {
    pub before: Option<Arc<ManagedClusterAddOn>>,
    pub after: Option<Arc<ManagedClusterAddOn>>,
    /// `None` if the add-on will not exist, or has a manager of its own.
    pub delivery: Option<Delivery>,
    /// Why it does not happen at once.
    pub deferred: Option<String>,
}

impl<'a> Outlook<'a> {
    pub fn new(hub: &'a Snapshot, cma: &ClusterManagementAddOn, now: Timestamp) -> Self {
        let mut unrestrained = cma.clone();
        (unrestrained.metadata.annotations).retain(|key| !controls::ALL.contains(&key));
        for placement in &mut unrestrained.spec.install_strategy.placements {
            placement.rollout_strategy = Default::default();
        }
        let [at_once, in_the_end] =
            [cma.clone(), unrestrained].map(|cma| Course::new(hub, cma, now));
        Self {
            hub,
            now,
            at_once,
            in_the_end,
        }
    }

    /// Those that have the add-on or are selected for it.
    pub fn clusters(&self) -> BTreeSet<Text> {
        let installs = self
            .hub
            .addons_by_name
            .keys(&self.at_once.cma.metadata.name);
        let selected = self.in_the_end.decision.verdicts.keys().cloned();
        selected
            .chain(installs.into_iter().map(|key| key.namespace))
            .collect()
    }

    pub fn of(&self, cluster: &Text) -> Result<Forecast> {
        let key = ObjectKey::new(cluster, &self.at_once.cma.metadata.name);
        let before = self.hub.addons.get(&key)?;
        let after = self.settle(&self.in_the_end, &key, before.clone())?;
        let [first, last] =
            [&self.at_once, &self.in_the_end].map(|course| course.decision.verdicts.get(cluster));
        let is_deferred = first != last
            && gist(after.as_deref()) != gist(before.as_deref())
            && gist(after.as_deref())
                != gist(self.settle(&self.at_once, &key, before.clone())?.as_deref());
        let mut forecast = Forecast {
            deferred: is_deferred.then(|| self.at_once.restraint(cluster)),
            delivery: None,
            before: self
                .hub
                .replaced_addons
                .get(&key)
                .cloned()
                .unwrap_or(before),
            after,
        };
        let is_served =
            |addon: &&mut Arc<_>| self.hub.renderer.serves(addon, Some(&self.at_once.cma));
        if let Some(addon) = forecast.after.as_mut().filter(is_served) {
            forecast.delivery = Some(Delivery::settle(self.hub, addon, self.now)?);
        }
        Ok(forecast)
    }

    /// The add-on once `ocm-addon-lifecycle` has nothing more to write.
    fn settle(
        &self,
        course: &Course,
        key: &ObjectKey,
        mut addon: Option<Arc<ManagedClusterAddOn>>,
    ) -> Result<Option<Arc<ManagedClusterAddOn>>> {
        let mut verdict = course.decision.verdicts.get(&key.namespace).cloned();
        if let Some(Order::Uninstall { confirmed }) = verdict.as_mut().map(|at| &mut at.order) {
            *confirmed = true;
        }
        let cluster = self.hub.cluster(&key.namespace)?;
        let works = self.hub.works_by_addon.get(key).into_iter();
        let works = works.map(|work| work.map(|work| work.for_lifecycle.clone()));
        let works = works.collect::<Result<Vec<_>, _>>()?;
        for _ in 0..MAX_PASSES {
            let seen = Observed {
                cma: &course.cma,
                cluster_name: &key.namespace,
                cluster: cluster.as_deref(),
                addon: addon.as_deref(),
                works: &works,
                lookup: &|id| self.hub.revision(id),
            };
            let Some(step) = addon::plan(&seen, verdict.as_ref(), self.now) else {
                break;
            };
            let written = carry_out(&step.write, Some(json!(addon)));
            addon = written.map(serde_json::from_value).transpose()?;
        }
        Ok(addon)
    }
}

/// Whether the add-on exists, and at which configs.
fn gist(addon: Option<&ManagedClusterAddOn>) -> Option<Vec<(Text, Option<ConfigVersion>)>> {
    let references = addon?.status.config_references.iter();
    Some(
        references
            .map(|at| (at.resource.clone(), at.desired_config.clone()))
            .collect(),
    )
}

impl Course {
    pub fn new(hub: &Snapshot, cma: ClusterManagementAddOn, now: Timestamp) -> Self {
        Self {
            decision: hub.decide(&cma, now),
            cma,
        }
    }

    /// What keeps the add-on, or one of its Placements, from going on.
    pub fn holds(&self) -> impl Iterator<Item = String> {
        let restraints = self.decision.restraints.iter().map(ToString::to_string);
        restraints.chain((0..self.decision.tallies.len()).filter_map(|at| self.hold(at)))
    }

    fn hold(&self, placement: usize) -> Option<String> {
        let hold = self.decision.tallies.get(placement)?.hold.as_ref();
        let hold = hold.filter(|hold| !matches!(hold, Hold::Restraint(_)))?;
        Some(hold.message(&definition::placements(&self.cma).get(placement)?.key()))
    }

    /// Why a cluster that is due a change does not get it now.
    pub fn restraint(&self, cluster: &Text) -> String {
        self.standstill(cluster)
            .unwrap_or_else(|| "The rollout is staged".into())
    }

    /// A restraint that will not pass by itself.
    pub fn standstill(&self, cluster: &Text) -> Option<String> {
        let verdict = self.decision.verdicts.get(cluster)?;
        if let Order::Wait(barrier) = &verdict.order {
            return Some(barrier.to_string());
        }
        match verdict.placement {
            Some(placement) => self.hold(placement),
            None => Some(Vec::from_iter(self.holds()).join(" ")).filter(|all| !all.is_empty()),
        }
    }
}

/// The object after the write, as the API server would have it.
fn carry_out(write: &Write, object: Option<Value>) -> Option<Value> {
    match &write.action {
        Action::Create(created) | Action::Apply(created) => {
            let mut created = created.clone();
            defaults::apply(&write.kind, &mut created);
            Some(created)
        }
        Action::Patch { body, .. } => {
            let mut object = object?;
            json_patch::merge(&mut object, body);
            Some(object)
        }
        Action::Delete { .. } => None,
    }
}
