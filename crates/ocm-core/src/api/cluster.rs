//! ManagedCluster.

use serde::{Deserialize, Deserializer};

use super::{Meta, kinds};
use crate::{
    conditions::{Conditions, Status},
    record,
};

/// On everything made for a cluster; the value is the cluster's name.
pub const CLUSTER_NAME_LABEL: &str = "open-cluster-management.io/cluster-name";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ManagedCluster {
    pub metadata: Meta,
    /// The status of `ManagedClusterConditionAvailable`. Unknown while the hub hears nothing.
    #[serde(rename = "status", deserialize_with = "availability")]
    pub available: Option<Status>,
}

record!(ManagedCluster, kinds::MANAGED_CLUSTER);

fn availability<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Status>, D::Error> {
    #[derive(Deserialize)]
    struct ClusterStatus {
        #[serde(default)]
        conditions: Conditions,
    }
    Ok(ClusterStatus::deserialize(from)?
        .conditions
        .status("ManagedClusterConditionAvailable"))
}
