//! PlacementDecision: some of the clusters that a Placement selects.

use serde::{Deserialize, Deserializer};

use super::{Meta, ObjectKey, kinds, list};
use crate::{Text, record};

/// The value is the Placement's name.
pub const PLACEMENT_LABEL: &str = "cluster.open-cluster-management.io/placement";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PlacementDecision {
    pub metadata: Meta,
    #[serde(rename = "status", deserialize_with = "cluster_names")]
    pub clusters: Vec<Text>,
}

record!(PlacementDecision, kinds::PLACEMENT_DECISION);

impl PlacementDecision {
    pub fn placement(&self) -> Option<ObjectKey> {
        let name = self.metadata.labels.get(PLACEMENT_LABEL)?;
        Some(ObjectKey::new(&self.metadata.namespace, name))
    }
}

fn cluster_names<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Text>, D::Error> {
    #[derive(Deserialize)]
    struct DecisionStatus {
        #[serde(default, deserialize_with = "list")]
        decisions: Vec<Decided>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Decided {
        cluster_name: Text,
    }
    let decided = DecisionStatus::deserialize(from)?.decisions.into_iter();
    Ok(decided.map(|one| one.cluster_name).collect())
}
