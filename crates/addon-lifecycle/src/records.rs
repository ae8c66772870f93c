//! Records of the kinds that only this controller reads.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ocm_core::{
    Kind, Meta, ObjectKey, Text,
    api::{
        addon::ADDON_NAME_LABEL,
        config::ConfigSpec,
        kinds, list,
        work::{ADDON_NAMESPACE_LABEL, condition},
    },
    conditions::{Conditions, Status},
    record,
};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Placement {
    pub metadata: Meta,
    pub spec: PlacementSpec,
    pub status: PlacementStatus,
}

record!(Placement, kinds::PLACEMENT);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlacementSpec {
    pub decision_strategy: DecisionStrategy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DecisionStrategy {
    pub group_strategy: GroupStrategy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct GroupStrategy {
    pub clusters_per_decision_group: Option<IntOrString>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlacementStatus {
    pub number_of_selected_clusters: usize,
    #[serde(deserialize_with = "list")]
    pub decision_groups: Vec<DecisionGroup>,
    pub conditions: Conditions,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DecisionGroup {
    pub decision_group_index: u32,
    pub decision_group_name: Text,
    #[serde(deserialize_with = "list")]
    pub decisions: Vec<Text>,
    pub cluster_count: usize,
}

/// A ManifestWork without its manifests.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Work {
    pub metadata: Meta,
    /// The generation that the cluster reports as both applied and available.
    #[serde(rename = "status", deserialize_with = "ready_generation")]
    pub ready_generation: Option<i64>,
}

record!(Work, kinds::MANIFEST_WORK);

impl Work {
    /// The ManagedClusterAddOn that the work's labels name.
    pub fn addon(&self) -> Option<ObjectKey> {
        let labels = &self.metadata.labels;
        let cluster = labels.get(ADDON_NAMESPACE_LABEL);
        Some(ObjectKey::new(
            cluster.unwrap_or(&self.metadata.namespace),
            labels.get(ADDON_NAME_LABEL)?,
        ))
    }

    pub fn is_ready(&self) -> bool {
        self.ready_generation == Some(self.metadata.generation)
    }
}

fn ready_generation<'de, D: Deserializer<'de>>(from: D) -> Result<Option<i64>, D::Error> {
    #[derive(Deserialize)]
    struct WorkStatus {
        #[serde(default)]
        conditions: Conditions,
    }
    let conditions = WorkStatus::deserialize(from)?.conditions;
    let [applied, available] = [condition::APPLIED, condition::AVAILABLE].map(|r#type| {
        let held = conditions.get(r#type)?;
        (held.status == Status::True).then_some(held.observed_generation)
    });
    Ok(applied.filter(|_| applied == available))
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ServiceAccount {
    pub metadata: Meta,
}

record!(ServiceAccount, kinds::SERVICE_ACCOUNT);

/// Of an AddOnTemplate only the hash is kept.
#[derive(Debug, Default)]
pub struct AnyTemplate;

impl ConfigSpec for AnyTemplate {
    const KIND: Kind = kinds::ADDON_TEMPLATE;

    fn from_spec(_: Value) -> Self {
        Self
    }
}

/// Of an AddOnDeploymentConfig only the hash is kept.
#[derive(Debug, Default)]
pub struct AnyDeploymentConfig;

impl ConfigSpec for AnyDeploymentConfig {
    const KIND: Kind = kinds::ADDON_DEPLOYMENT_CONFIG;

    fn from_spec(_: Value) -> Self {
        Self
    }
}
