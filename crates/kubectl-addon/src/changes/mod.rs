//! What would change on a fleet, with alike clusters in one group.

mod mask;
mod objects;
mod patch;
mod print;
#[cfg(test)]
mod tests;

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use ocm_agent::Unready;
use ocm_core::{Text, api::addon::condition::CONFIGURED, conditions::Status};
use serde::Serialize;

pub use self::{
    objects::{Detail, Pair},
    patch::{ObjectChange, Patches, anonymous},
    print::{listed, print_change},
};
use crate::forecast::{Forecast, Outlook};

#[derive(Default, Serialize)]
pub struct Report {
    pub addons: Vec<AddOnChanges>,
}

#[derive(Default, Serialize)]
pub struct AddOnChanges {
    pub name: Text,
    pub installs: usize,
    pub updates: usize,
    pub uninstalls: usize,
    pub unchanged: usize,
    /// Clusters on which a running agent's pods would be replaced.
    pub restarts: usize,
    /// Clusters on which the controllers would report a failure.
    pub failures: usize,
    /// How many clusters would not change at once, by reason.
    pub deferred: BTreeMap<String, usize>,
    pub notes: BTreeSet<String>,
    /// The largest first.
    pub groups: Vec<Group>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    None,
    Install,
    Update,
    Uninstall,
}

#[derive(Serialize)]
pub struct Group {
    pub effect: Effect,
    pub clusters: Vec<Text>,
    /// Those of `clusters` that would not change at once.
    pub deferred: Vec<Text>,
    /// The workloads whose pods would be replaced.
    pub restarts: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    pub objects: Vec<Arc<ObjectChange>>,
}

impl Report {
    pub fn differs(&self) -> bool {
        self.addons
            .iter()
            .any(|at| at.installs + at.updates + at.uninstalls > 0)
    }
}

impl AddOnChanges {
    /// `each` gets every cluster's forecast, of which only one is held at a time.
    pub fn of(
        outlook: &Outlook,
        detail: Detail,
        mut each: impl FnMut(&Text, Option<&Forecast>),
    ) -> Self {
        let mut changes = Self {
            name: outlook.at_once.cma.metadata.name.clone(),
            notes: outlook.at_once.holds().collect(),
            ..Self::default()
        };
        let (mut patches, mut groups) = (Patches::default(), BTreeMap::new());
        for cluster in outlook.clusters() {
            let forecast = outlook.of(&cluster);
            each(&cluster, forecast.as_ref().ok());
            let group = match &forecast {
                Ok(forecast) => changes.group_of(&cluster, forecast, detail, &mut patches),
                Err(error) => Group::new(Effect::None, Some(format!("{error:#}"))),
            };
            changes.count(&group);
            if group.effect == Effect::None && group.problem.is_none() {
                continue;
            }
            let edits = Vec::from_iter(group.objects.iter().map(|object| object.edits));
            let likeness = (
                group.effect,
                edits,
                group.restarts.clone(),
                group.problem.clone(),
            );
            let group: &mut Group = groups.entry(likeness).or_insert(group);
            if let Some(why) = forecast.ok().and_then(|forecast| forecast.deferred) {
                *changes.deferred.entry(why).or_default() += 1;
                group.deferred.push(cluster.clone());
            }
            group.clusters.push(cluster);
        }
        changes.groups = groups.into_values().collect();
        (changes.groups)
            .sort_by_key(|at| (Reverse(at.clusters.len()), at.clusters.first().cloned()));
        changes
    }

    /// The group of this cluster alone, so far without its name.
    fn group_of(
        &mut self,
        cluster: &str,
        forecast: &Forecast,
        detail: Detail,
        patches: &mut Patches,
    ) -> Group {
        let effect = match (&forecast.before, &forecast.after) {
            (None, None) => return Group::new(Effect::None, None),
            (Some(_), None) => return Group::new(Effect::Uninstall, None),
            (None, Some(_)) => Effect::Install,
            (Some(_), Some(_)) => Effect::Update,
        };
        let pairs = objects::changed(forecast, detail);
        let mut group = Group::new(
            if pairs.is_empty() {
                Effect::None
            } else {
                effect
            },
            problem(forecast).map(|problem| anonymous(&problem, cluster)),
        );
        for pair in pairs {
            group
                .restarts
                .extend(pair.restarts().then(|| anonymous(&pair.title, cluster)));
            group.objects.push(patches.describe(pair, cluster));
        }
        match forecast.delivery.as_ref().map(|delivery| &delivery.agent) {
            Some(Ok(agent)) => self
                .notes
                .extend(agent.undefined_variables.iter().map(undefined)),
            None if group.effect != Effect::None => {
                let note =
                    "Its own manager renders it, so its manifests and restarts are not known.";
                self.notes.insert(note.into());
            }
            _ => {}
        }
        group
    }

    fn count(&mut self, group: &Group) {
        *match group.effect {
            Effect::None => &mut self.unchanged,
            Effect::Install => &mut self.installs,
            Effect::Update => &mut self.updates,
            Effect::Uninstall => &mut self.uninstalls,
        } += 1;
        self.restarts += usize::from(!group.restarts.is_empty());
        self.failures += usize::from(group.problem.is_some());
    }
}

impl Group {
    fn new(effect: Effect, problem: Option<String>) -> Self {
        let (clusters, deferred, restarts, objects) = Default::default();
        Self {
            effect,
            clusters,
            deferred,
            restarts,
            problem,
            objects,
        }
    }
}

pub fn undefined(variable: &Text) -> String {
    format!(
        "{{{{{variable}}}}} has no value and becomes empty; set it in an AddOnDeploymentConfig's \
         customizedVariables."
    )
}

/// What would keep the cluster from getting the add-on, even when its turn has come.
pub fn problem(forecast: &Forecast) -> Option<String> {
    let addon = forecast
        .after
        .as_ref()
        .filter(|addon| !addon.metadata.is_deleting())?;
    let configured = addon.status.conditions.get(CONFIGURED);
    if let Some(unconfigured) = configured.filter(|at| at.status != Status::True) {
        return Some(unconfigured.message.to_string());
    }
    let delivery = forecast.delivery.as_ref()?;
    match &delivery.agent {
        Err(Unready::Waiting(why)) => Some(why.clone()),
        _ => delivery.problem.clone(),
    }
}
