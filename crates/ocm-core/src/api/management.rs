//! ClusterManagementAddOn: an add-on's definition for the whole fleet.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

use super::{
    Meta, ObjectKey,
    config::{ConfigId, ConfigKind, ConfigVersion},
    is_default, kinds,
};
use crate::{Text, conditions::Conditions, record};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClusterManagementAddOn {
    pub metadata: Meta,
    pub spec: ManagementSpec,
    pub status: ManagementStatus,
}

record!(ClusterManagementAddOn, kinds::CLUSTER_MANAGEMENT_ADDON);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagementSpec {
    pub supported_configs: Vec<SupportedConfig>,
    pub install_strategy: InstallStrategy,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SupportedConfig {
    pub group: Text,
    pub resource: Text,
    pub default_config: Option<ObjectKey>,
}

impl SupportedConfig {
    pub fn kind(&self) -> ConfigKind {
        ConfigKind {
            group: self.group.clone(),
            resource: self.resource.clone(),
        }
    }

    pub fn default_id(&self) -> Option<ConfigId> {
        let key = self
            .default_config
            .clone()
            .filter(|key| !key.name.is_empty())?;
        Some(ConfigId::new(self.kind(), key))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct InstallStrategy {
    pub r#type: Text,
    pub placements: Vec<PlacementStrategy>,
}

impl InstallStrategy {
    pub fn is_manual(&self) -> bool {
        self.r#type.is_empty() || self.r#type == "Manual"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PlacementStrategy {
    pub namespace: Text,
    pub name: Text,
    pub configs: Vec<ConfigId>,
    pub rollout_strategy: RolloutStrategy,
}

impl PlacementStrategy {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutStrategy {
    pub r#type: Text,
    pub all: RolloutSettings,
    pub progressive: RolloutSettings,
    pub progressive_per_group: RolloutSettings,
}

/// The settings of all three rollout types; each uses some.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RolloutSettings {
    pub min_success_time: Text,
    pub progress_deadline: Text,
    pub max_failures: Option<IntOrString>,
    pub max_concurrency: Option<IntOrString>,
    pub mandatory_decision_groups: Vec<MandatoryGroup>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MandatoryGroup {
    pub group_name: Text,
    pub group_index: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagementStatus {
    // The lower-case `c` is upstream's.
    #[serde(rename = "defaultconfigReferences")]
    pub default_config_references: Vec<FleetConfigReference>,
    pub install_progressions: Vec<InstallProgression>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InstallProgression {
    pub namespace: Text,
    pub name: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub config_references: Vec<FleetConfigReference>,
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
}

/// A default config, which has only `desired_config`, or a config of a Placement's progression.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FleetConfigReference {
    pub group: Text,
    pub resource: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub desired_config: Option<ConfigVersion>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_applied_config: Option<ConfigVersion>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_known_good_config: Option<ConfigVersion>,
}

impl FleetConfigReference {
    /// The config that is desired, if any is.
    pub fn desired_id(&self) -> Option<ConfigId> {
        Some(
            self.desired_config
                .as_ref()?
                .id(&self.group, &self.resource),
        )
    }
}
