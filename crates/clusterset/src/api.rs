//! What this controller keeps of clusters, sets and bindings.

use ocm_core::{Meta, Text, api::kinds, conditions::Conditions, record};
use serde::Deserialize;

use crate::selector::ClusterSelector;

/// Puts a cluster in the exclusive set of that name.
pub const SET_LABEL: &str = "cluster.open-cluster-management.io/clusterset";

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Cluster {
    pub metadata: Meta,
}

record!(Cluster, kinds::MANAGED_CLUSTER);

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClusterSet {
    pub metadata: Meta,
    pub spec: SetSpec,
    pub status: Status,
}

record!(ClusterSet, kinds::MANAGED_CLUSTER_SET);

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SetSpec {
    pub cluster_selector: ClusterSelector,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Binding {
    pub metadata: Meta,
    pub spec: BindingSpec,
    pub status: Status,
}

record!(Binding, kinds::MANAGED_CLUSTER_SET_BINDING);

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BindingSpec {
    pub cluster_set: Text,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Conditions,
}
