//! Which configs the hub chose for a cluster.
//!
//! An add-on's status references its configs, but it can lag, and the cluster can write it. This
//! reads only what the hub writes.

use std::collections::BTreeSet;

use ocm_core::{
    Index, Kind, ObjectKey, Runtime, Scope, Store, Text,
    api::{
        config::{ConfigId, ConfigVersion},
        decision::{PLACEMENT_LABEL, PlacementDecision},
    },
};

use crate::{Install, Watches};

/// Whether a Placement selects a cluster: `None` while it has no decisions.
pub type Selects<'a> = &'a dyn Fn(&ObjectKey) -> Option<bool>;

/// The configs of `kind` from the highest level that has any: the add-on's own, those of the last
/// Placement that selects the cluster, or the default.
pub fn chosen(install: &Install, kind: &Kind, selects: Selects) -> Vec<ConfigId> {
    let spec = install.definition.map(|definition| &definition.spec);
    let placement = spec
        .filter(|spec| !spec.install_strategy.is_manual())
        .and_then(|spec| {
            let mut placements = spec.install_strategy.placements.iter();
            placements.rfind(|placement| selects(&placement.key()) == Some(true))
        });
    let supported = spec.iter().flat_map(|spec| &spec.supported_configs);
    let defaults: Vec<_> = supported.filter_map(|kind| kind.default_id()).collect();
    let levels: [&[ConfigId]; 3] = [
        &install.addon.spec.configs,
        placement.map_or(&[], |placement| &placement.configs),
        &defaults,
    ];
    let of_kind = |level: &[ConfigId]| -> Vec<_> {
        level
            .iter()
            .filter(|id| id.kind().is(kind))
            .cloned()
            .collect()
    };
    let mut levels = levels.into_iter().map(of_kind);
    levels.find(|ids| !ids.is_empty()).unwrap_or_default()
}

/// Whether the hub rolled this version of a config out to a Placement that may have the cluster.
pub fn was_rolled_out(version: &ConfigVersion, install: &Install, selects: Selects) -> bool {
    (install.definition.iter())
        .flat_map(|definition| &definition.status.install_progressions)
        .filter(|rollout| {
            selects(&ObjectKey::new(&rollout.namespace, &rollout.name)) != Some(false)
        })
        .flat_map(|rollout| &rollout.config_references)
        .flat_map(|at| [&at.last_applied_config, &at.last_known_good_config])
        .any(|known| known.as_ref() == Some(version))
}

/// The Placement with each of its clusters, and with none to say that it has decided.
fn selections(decision: &PlacementDecision) -> Vec<(ObjectKey, Option<Text>)> {
    let placement = decision.placement().unwrap_or_default();
    let clusters = decision.clusters.iter().cloned().map(Some).chain([None]);
    clusters
        .map(|cluster| (placement.clone(), cluster))
        .collect()
}

pub struct Selections(Index<PlacementDecision, (ObjectKey, Option<Text>)>);

impl Selections {
    /// A cluster that enters or leaves a Placement wakes its add-ons.
    pub fn watch(runtime: &Runtime, watches: &Watches) -> Self {
        let decisions =
            runtime.watch::<PlacementDecision>(Scope::all().with_label(PLACEMENT_LABEL));
        let watches = watches.clone();
        decisions.on_change(move |change| {
            let [old, new] = [change.old, change.new]
                .map(|at| BTreeSet::from_iter(at.into_iter().flat_map(selections)));
            for cluster in old.symmetric_difference(&new).flat_map(|(_, at)| at) {
                watches.wake_all(watches.installs_on(cluster));
            }
        });
        Self::over(&decisions)
    }

    /// `decisions` must still be empty.
    pub fn over(decisions: &Store<PlacementDecision>) -> Self {
        Self(decisions.index(selections))
    }

    pub fn of(&self, cluster: &Text) -> impl Fn(&ObjectKey) -> Option<bool> {
        move |placement| {
            let has = |cluster| self.0.contains(&(placement.clone(), cluster));
            has(None).then(|| has(Some(cluster.clone())))
        }
    }
}

#[cfg(test)]
mod tests {
    use ocm_core::api::{
        addon::ManagedClusterAddOn, cluster::ManagedCluster, kinds,
        management::ClusterManagementAddOn,
    };
    use serde_json::{Value, from_value, json};

    use super::*;

    fn template(name: &str) -> Value {
        json!({"group": kinds::ADDON_GROUP, "resource": "addontemplates", "name": name})
    }

    fn selects(placement: &ObjectKey) -> Option<bool> {
        (placement.name != "undecided").then(|| placement.name.starts_with("in"))
    }

    fn with_install<T>(own: &[Value], definition: Value, ask: impl Fn(&Install) -> T) -> T {
        let addon: ManagedClusterAddOn = from_value(json!({"spec": {"configs": own}})).unwrap();
        let definition: ClusterManagementAddOn = from_value(definition).unwrap();
        ask(&Install {
            addon: &addon,
            cluster: &ManagedCluster::default(),
            definition: Some(&definition),
            injected_namespace: None,
        })
    }

    #[test]
    fn only_the_highest_level_that_names_a_template_counts() {
        let named = |name: &str| json!({"name": name, "configs": [template(name)]});
        let mut default = template("");
        default["defaultConfig"] = json!({"name": "default"});
        for (own, r#type, placements, wanted) in [
            (
                vec![],
                "Placements",
                vec![named("out"), named("undecided")],
                "default",
            ),
            (
                vec![],
                "Placements",
                vec![named("in1"), named("in2"), named("out")],
                "in2",
            ),
            (
                vec![],
                "Placements",
                vec![named("in1"), json!({"name": "in2"})],
                "default",
            ),
            (vec![], "Manual", vec![named("in1")], "default"),
            (
                vec![template("own")],
                "Placements",
                vec![named("in1")],
                "own",
            ),
        ] {
            let definition = json!({"spec": {
                "supportedConfigs": [default],
                "installStrategy": {"type": r#type, "placements": placements},
            }});
            let ids = with_install(&own, definition, |install| {
                chosen(install, &kinds::ADDON_TEMPLATE, &selects)
            });
            assert_eq!(json!(ids), json!([template(wanted)]), "{placements:?}");
        }
    }

    #[test]
    fn a_former_template_counts_only_where_the_hub_recorded_it() {
        for (placement, hash, wanted) in [
            ("in", "1", true),
            ("undecided", "1", true),
            ("out", "1", false),
            ("in", "2", false),
        ] {
            let version = from_value(json!({"name": "v1", "specHash": hash})).unwrap();
            let references = [json!({"lastKnownGoodConfig": {"name": "v1", "specHash": "1"}})];
            let rollout = json!({"name": placement, "configReferences": references});
            let definition = json!({"status": {"installProgressions": [rollout]}});
            let found = with_install(&[], definition, |at| was_rolled_out(&version, at, &selects));
            assert_eq!(found, wanted, "{placement} {hash}");
        }
    }
}
