//! Which template the hub chose for a cluster.
//!
//! An add-on's status names its template, but the cluster can write that status, and a template
//! grants roles and certificates. So the name must agree with what only the hub can write.

use std::collections::BTreeSet;

use ocm_agent::{Install, Watches};
use ocm_core::{
    Index, Meta, ObjectKey, Runtime, Scope, Text,
    api::{
        config::{ConfigId, ConfigVersion},
        kinds, list,
    },
    record,
};
use serde::Deserialize;

const PLACEMENT_LABEL: &str = "cluster.open-cluster-management.io/placement";

/// Whether a Placement selects a cluster: `None` while it has no decisions.
pub type Selects<'a> = &'a dyn Fn(&ObjectKey) -> Option<bool>;

/// The names from the highest level that has any: the add-on's own, those of the last Placement
/// that selects the cluster, or the default.
pub fn chosen(install: &Install, selects: Selects) -> Vec<Text> {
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
    let names = |level: &[ConfigId]| -> Vec<Text> {
        let templates = level
            .iter()
            .filter(|id| id.kind().is(&kinds::ADDON_TEMPLATE));
        templates.map(|id| id.name.clone()).collect()
    };
    let mut levels = levels.into_iter().map(names);
    levels.find(|names| !names.is_empty()).unwrap_or_default()
}

/// Whether the hub rolled this version of a template out to a Placement that may have the cluster.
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

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Decision {
    metadata: Meta,
    status: DecisionStatus,
}

record!(Decision, kinds::PLACEMENT_DECISION);

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct DecisionStatus {
    #[serde(deserialize_with = "list")]
    decisions: Vec<Selected>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Selected {
    cluster_name: Text,
}

impl Decision {
    /// The Placement with each of its clusters, and with none to say that it has decided.
    fn selections(&self) -> Vec<(ObjectKey, Option<Text>)> {
        let name = self.metadata.labels.get(PLACEMENT_LABEL).cloned();
        let placement = ObjectKey::new(&self.metadata.namespace, name.unwrap_or_default());
        let clusters = self.status.decisions.iter();
        let clusters = clusters.map(|selected| Some(selected.cluster_name.clone()));
        let entries = clusters.chain([None]);
        entries
            .map(|cluster| (placement.clone(), cluster))
            .collect()
    }
}

pub struct Selections(Index<Decision, (ObjectKey, Option<Text>)>);

impl Selections {
    /// A cluster that enters or leaves a Placement wakes its add-ons.
    pub fn watch(runtime: &Runtime, watches: &Watches) -> Self {
        let decisions = runtime.watch::<Decision>(Scope::all().with_label(PLACEMENT_LABEL));
        let watches = watches.clone();
        decisions.on_change(move |change| {
            let [old, new] = [change.old, change.new]
                .map(|at| BTreeSet::from_iter(at.into_iter().flat_map(Decision::selections)));
            for cluster in old.symmetric_difference(&new).flat_map(|(_, at)| at) {
                watches.wake_all(watches.installs_on(cluster));
            }
        });
        Self(decisions.index(Decision::selections))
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
        addon::ManagedClusterAddOn, cluster::ManagedCluster, management::ClusterManagementAddOn,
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
            let names = with_install(&own, definition, |install| chosen(install, &selects));
            assert_eq!(names, [wanted], "{placements:?}");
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
