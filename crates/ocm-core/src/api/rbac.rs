//! Roles and bindings.

use serde::{Deserialize, Serialize};

use super::{
    Meta, is_default,
    kinds::{self, RBAC_GROUP},
    list,
};
use crate::{Text, record};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClusterRole {
    pub metadata: Meta,
    #[serde(deserialize_with = "list")]
    pub rules: Vec<Rule>,
    #[serde(rename = "aggregationRule")]
    pub aggregation_rule: Option<AggregationRule>,
}

record!(ClusterRole, kinds::CLUSTER_ROLE);

/// Only its presence matters: Kubernetes then overwrites the rules.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct AggregationRule {}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Role {
    pub metadata: Meta,
    #[serde(deserialize_with = "list")]
    pub rules: Vec<Rule>,
}

record!(Role, kinds::ROLE);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rule {
    pub api_groups: Vec<Text>,
    pub resources: Vec<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub resource_names: Vec<Text>,
    #[serde(rename = "nonResourceURLs", skip_serializing_if = "is_default")]
    pub non_resource_urls: Vec<Text>,
    pub verbs: Vec<Text>,
}

impl Rule {
    pub fn new(api_groups: &[&str], resource: &str, verbs: &[&str]) -> Self {
        let texts = |items: &[&str]| items.iter().copied().map(Text::from).collect();
        Self {
            api_groups: texts(api_groups),
            resources: vec![resource.into()],
            verbs: texts(verbs),
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleBinding {
    pub metadata: Meta,
    pub role_ref: RoleRef,
    #[serde(deserialize_with = "list")]
    pub subjects: Vec<Grantee>,
}

record!(RoleBinding, kinds::ROLE_BINDING);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RoleRef {
    pub api_group: Text,
    pub kind: Text,
    pub name: Text,
}

impl RoleRef {
    pub fn role(name: impl Into<Text>) -> Self {
        Self {
            api_group: RBAC_GROUP.into(),
            kind: "Role".into(),
            name: name.into(),
        }
    }

    pub fn cluster_role(name: impl Into<Text>) -> Self {
        Self {
            kind: "ClusterRole".into(),
            ..Self::role(name)
        }
    }
}

/// A subject of a binding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Grantee {
    #[serde(skip_serializing_if = "is_default")]
    pub api_group: Text,
    pub kind: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Text,
    pub name: Text,
}

impl Grantee {
    pub fn user(name: impl Into<Text>) -> Self {
        Self {
            api_group: RBAC_GROUP.into(),
            kind: "User".into(),
            name: name.into(),
            ..Self::default()
        }
    }

    pub fn group(name: impl Into<Text>) -> Self {
        Self {
            kind: "Group".into(),
            ..Self::user(name)
        }
    }
}
