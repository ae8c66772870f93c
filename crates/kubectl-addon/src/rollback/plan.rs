//! Which references of a ClusterManagementAddOn a rollback changes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use ocm_addon_lifecycle::{configs, definition};
use ocm_core::{
    ObjectKey, Text,
    api::{
        config::{ConfigId, ConfigKind},
        kinds,
        management::{ClusterManagementAddOn, PlacementStrategy},
    },
};
use serde_json::{Value, json};

const USE_TO: &str = "name an earlier AddOnTemplate with --to";

/// A config that must exist, and have this hash if there is one.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    pub id: ConfigId,
    pub hash: Option<Text>,
}

#[derive(Debug, Default)]
pub struct Rollback {
    pub wanted: BTreeSet<Wanted>,
    /// The new default of a kind, or none.
    defaults: BTreeMap<ConfigKind, Option<ConfigId>>,
    /// The new configs of a Placement, by its position.
    placements: BTreeMap<usize, Vec<ConfigId>>,
}

/// A Placement's configs are known good once all its clusters have completed with them. So in a
/// rollout under way they are the ones before it, and afterwards they are its own.
pub fn to_last_known_good(cma: &ClusterManagementAddOn) -> Result<Rollback> {
    let mut rollback = Rollback::default();
    let placements = definition::placements(cma);
    ensure!(
        !placements.is_empty(),
        "the hub records good configs only for Placements; {USE_TO}"
    );
    for (at, placement) in placements.iter().enumerate() {
        let good = last_known_good(cma, placement);
        if good.is_empty() {
            continue;
        }
        let present = configs::overlay(configs::defaults(cma), &placement.configs);
        let good_ids = Vec::from_iter(good.iter().map(|good| good.id.clone()));
        for kind in BTreeSet::from_iter(present.iter().chain(&good_ids).map(ConfigId::kind)) {
            let [present, good] = [&present, &good_ids].map(|ids| of_kind(ids, &kind));
            if present != good {
                rollback.point(cma, at, kind, good)?;
            }
        }
        rollback.wanted.extend(good);
    }
    ensure!(
        !rollback.wanted.is_empty(),
        "no rollout of it has completed yet; {USE_TO}"
    );
    Ok(rollback)
}

/// Every reference to a template, the default and those of Placements.
pub fn to_template(cma: &ClusterManagementAddOn, name: &str) -> Result<Rollback> {
    let kind = ConfigKind::from(&kinds::ADDON_TEMPLATE);
    let id = ConfigId::new(kind.clone(), ObjectKey::cluster_scoped(name));
    let mut rollback = Rollback::default();
    let mut lists = vec![Vec::from_iter(configs::defaults(cma))];
    lists.extend(
        definition::placements(cma)
            .iter()
            .map(|at| at.configs.clone()),
    );
    let named = Vec::from_iter(lists.iter().map(|ids| of_kind(ids, &kind)));
    ensure!(
        named.iter().any(|ids| !ids.is_empty()),
        "it names no AddOnTemplate"
    );
    for (at, named) in named.into_iter().enumerate() {
        if named.is_empty() || named == [id.clone()] {
            continue;
        }
        match at.checked_sub(1) {
            None => drop(rollback.defaults.insert(kind.clone(), Some(id.clone()))),
            Some(at) => rollback.point(cma, at, kind.clone(), vec![id.clone()])?,
        }
    }
    rollback.wanted.insert(Wanted { id, hash: None });
    Ok(rollback)
}

pub fn nothing_to_do(was_named: bool) -> String {
    if was_named {
        return "it uses that template already".into();
    }
    format!(
        "it points at its last known good configs already. Once a rollout has completed, the hub \
         records none before it; {USE_TO}"
    )
}

fn last_known_good(cma: &ClusterManagementAddOn, placement: &PlacementStrategy) -> Vec<Wanted> {
    (cma.status.install_progressions.iter())
        .filter(|at| ObjectKey::new(&at.namespace, &at.name) == placement.key())
        .flat_map(|progression| &progression.config_references)
        .filter_map(|at| {
            let good = at.last_known_good_config.as_ref()?;
            let hash = Some(good.spec_hash.clone());
            Some(Wanted {
                id: good.id(&at.group, &at.resource),
                hash,
            })
        })
        .collect()
}

fn of_kind(ids: &[ConfigId], kind: &ConfigKind) -> Vec<ConfigId> {
    ids.iter()
        .filter(|id| id.kind() == *kind)
        .cloned()
        .collect()
}

impl Rollback {
    pub fn is_empty(&self) -> bool {
        self.defaults.is_empty() && self.placements.is_empty()
    }

    /// Edits the level that now gives the Placement this kind of config.
    fn point(
        &mut self,
        cma: &ClusterManagementAddOn,
        at: usize,
        kind: ConfigKind,
        good: Vec<ConfigId>,
    ) -> Result<()> {
        let own = &definition::placements(cma)[at].configs;
        let has_default = configs::defaults(cma).any(|id| id.kind() == kind);
        let is_own = !of_kind(own, &kind).is_empty() || !has_default || good.len() > 1;
        if is_own {
            let configs = self.placements.entry(at).or_insert_with(|| own.clone());
            configs.retain(|id| id.kind() != kind);
            configs.extend(good.iter().cloned());
        }
        // With none of its own left, the Placement would get the default.
        if !is_own || (good.is_empty() && has_default) {
            let good = good.into_iter().next();
            let other = self.defaults.insert(kind.clone(), good.clone());
            ensure!(
                other.is_none_or(|other| other == good),
                "its Placements share the default of {} but were last good at different ones; \
                 edit spec.supportedConfigs, or {USE_TO}",
                kind.resource
            );
        }
        Ok(())
    }

    /// `spec` is whole, so that fields which we do not know survive.
    pub fn edit(&self, mut spec: Value) -> Value {
        let supported = spec
            .get_mut("supportedConfigs")
            .and_then(Value::as_array_mut);
        for entry in supported.into_iter().flatten() {
            let kind = serde_json::from_value(entry.clone()).unwrap_or_default();
            if let Some(default) = self.defaults.get(&kind) {
                json_patch::merge(entry, &json!({"defaultConfig": null}));
                json_patch::merge(
                    entry,
                    &json!({"defaultConfig": default.as_ref().map(ConfigId::key)}),
                );
            }
        }
        for (at, configs) in &self.placements {
            if let Some(placement) = spec.pointer_mut(&format!("/installStrategy/placements/{at}"))
            {
                json_patch::merge(placement, &json!({"configs": configs}));
            }
        }
        spec
    }

    pub fn describe(&self, cma: &ClusterManagementAddOn) -> Vec<String> {
        let names = |ids: &[ConfigId]| {
            let names = Vec::from_iter(ids.iter().map(|id| id.key().to_string()));
            if names.is_empty() {
                "none".into()
            } else {
                names.join(", ")
            }
        };
        let present = Vec::from_iter(configs::defaults(cma));
        let defaults = self.defaults.iter().map(|(kind, good)| {
            let (from, to) = (names(&of_kind(&present, kind)), names(good.as_slice()));
            format!("the default of {} goes from {from} to {to}", kind.resource)
        });
        let placements = self.placements.iter().map(|(at, good)| {
            let placement = &definition::placements(cma)[*at];
            let (from, to) = (names(&placement.configs), names(good));
            format!(
                "the configs of Placement {} go from {from} to {to}",
                placement.key()
            )
        });
        defaults.chain(placements).collect()
    }
}
