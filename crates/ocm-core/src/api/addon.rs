//! ManagedClusterAddOn: one add-on on one cluster. Its name is the add-on's and its namespace the
//! cluster's. The managed cluster can write all of its status.

use serde::{Deserialize, Serialize};

use super::{
    Meta,
    config::{ConfigId, ConfigKind, ConfigVersion},
    is_default, kinds, list,
};
use crate::{List, Text, conditions::Conditions, record};

/// On everything made for an add-on; the value is the add-on's name.
pub const ADDON_NAME_LABEL: &str = "open-cluster-management.io/addon-name";
pub const DEFAULT_INSTALL_NAMESPACE: &str = "open-cluster-management-agent-addon";
pub const KUBE_CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

/// Condition types that more than one controller reads.
pub mod condition {
    pub const AVAILABLE: &str = "Available";
    pub const CONFIGURED: &str = "Configured";
    pub const MANIFEST_APPLIED: &str = "ManifestApplied";
    pub const PROGRESSING: &str = "Progressing";
    pub const REGISTRATION_APPLIED: &str = "RegistrationApplied";
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ManagedClusterAddOn {
    pub metadata: Meta,
    pub spec: AddOnSpec,
    pub status: AddOnStatus,
}

record!(ManagedClusterAddOn, kinds::MANAGED_CLUSTER_ADDON);

impl ManagedClusterAddOn {
    pub fn addon(&self) -> &Text {
        &self.metadata.name
    }

    pub fn cluster(&self) -> &Text {
        &self.metadata.namespace
    }

    pub fn is_available(&self) -> bool {
        !self.metadata.is_deleting() && self.status.conditions.is_true(condition::AVAILABLE)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AddOnSpec {
    pub install_namespace: Text,
    pub configs: List<ConfigId>,
}

impl AddOnSpec {
    pub fn install_namespace(&self) -> Option<&str> {
        (!self.install_namespace.is_empty()).then_some(&self.install_namespace)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AddOnStatus {
    pub conditions: Conditions,
    pub config_references: List<ConfigReference>,
    pub supported_configs: List<ConfigKind>,
    #[serde(deserialize_with = "list")]
    pub registrations: Vec<Registration>,
    pub namespace: Text,
    pub kube_client_driver: Text,
    pub health_check: HealthCheck,
}

impl AddOnStatus {
    /// Whether the agent reaches the hub with a ServiceAccount token rather than a certificate.
    pub fn uses_token(&self) -> bool {
        self.kube_client_driver == "token"
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigReference {
    pub group: Text,
    pub resource: Text,
    /// A copy of `desired_config`'s, as is `name`.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Text,
    pub name: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub last_observed_generation: i64,
    #[serde(skip_serializing_if = "is_default")]
    pub desired_config: Option<ConfigVersion>,
    #[serde(skip_serializing_if = "is_default")]
    pub last_applied_config: Option<ConfigVersion>,
}

impl ConfigReference {
    /// The config that is desired, if any is.
    pub fn desired_id(&self) -> Option<ConfigId> {
        Some(
            self.desired_config
                .as_ref()?
                .id(&self.group, &self.resource),
        )
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Registration {
    pub signer_name: Text,
    pub subject: Subject,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subject {
    #[serde(skip_serializing_if = "is_default")]
    pub user: Text,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub groups: Vec<Text>,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub organization_unit: Vec<Text>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthCheck {
    pub mode: Text,
}
