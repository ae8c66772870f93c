//! An operator's resource, and the marks by which it and its Addon name each other.

use std::sync::Arc;

use ocm_core::{Kind, Meta, ObjectKey, Record, Text, record};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use crate::api::{Addon, ObjectType};

pub const FINALIZER: &str = "addon.finalizers.kubesphere.io";
/// On an Addon: its instance, and during a change of kind the one before.
pub const INSTANCES: &str = "ocm-controllers.io/instances";
/// On an instance, so that only ours are watched.
pub const INSTANCE_LABEL: &str = "ocm-controllers.io/addon-instance";
/// On an instance: its Addon's namespace and name.
pub const OWNER: &str = "ocm-controllers.io/addon";
/// Where upstream puts every instance.
pub const UPSTREAM_NAMESPACE: &str = "default";
/// An Addon's author can edit the annotation, and each reference costs requests.
const MAX_REFERENCES: usize = 8;

#[derive(Debug, Default, PartialEq, Deserialize)]
pub struct Instance {
    pub metadata: Meta,
    #[serde(flatten, deserialize_with = "content")]
    pub content: Map<String, Value>,
}

// Its kind is known only at run time, and is passed beside it.
record!(Instance, Kind::new("", "", "", ""));

fn content<'de, D: Deserializer<'de>>(from: D) -> Result<Map<String, Value>, D::Error> {
    let mut content = Map::deserialize(from)?;
    content.retain(|field, _| !matches!(field.as_str(), "apiVersion" | "kind" | "status"));
    Ok(content)
}

impl Instance {
    pub fn owner(&self) -> Option<&Text> {
        self.metadata.annotations.get(OWNER)
    }

    pub fn belongs_to(&self, addon: &Addon) -> bool {
        self.owner()
            .is_some_and(|owner| **owner == addon.key().to_string())
    }
}

/// Says only where to look: what is found there is judged by its own mark.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    #[serde(flatten)]
    pub r#type: ObjectType,
    #[serde(flatten)]
    pub key: ObjectKey,
}

/// Somewhere that an instance is, or would be.
#[derive(Debug)]
pub struct Place {
    pub kind: Kind,
    pub key: ObjectKey,
    pub found: Option<Arc<Instance>>,
}

impl Place {
    pub fn reference(&self) -> Reference {
        Reference {
            r#type: ObjectType {
                api_version: self.kind.api_version(),
                kind: self.kind.kind.to_string(),
            },
            key: self.key.clone(),
        }
    }

    pub fn holds_one_of(&self, addon: &Addon) -> bool {
        self.found.as_ref().is_some_and(|it| it.belongs_to(addon))
    }
}

impl Addon {
    pub fn has_finalizer(&self) -> bool {
        self.metadata.finalizers.contains(&FINALIZER.into())
    }

    /// We add the finalizer and the annotation in one write, so the first alone is upstream's.
    pub fn is_from_upstream(&self) -> bool {
        self.has_finalizer() && !self.metadata.annotations.contains(INSTANCES)
    }

    pub fn references(&self) -> Vec<Reference> {
        let noted = self.metadata.annotations.get(INSTANCES);
        let all: Option<Vec<Reference>> = noted.and_then(|json| serde_json::from_str(json).ok());
        let valid = all.into_iter().flatten().filter(|it| it.r#type.is_valid());
        valid.take(MAX_REFERENCES).collect()
    }

    /// Where its instance may be. One is only ever created at the first.
    pub fn homes(&self) -> Vec<ObjectKey> {
        let upstreams = ObjectKey::new(UPSTREAM_NAMESPACE, &self.metadata.name);
        let mut homes = vec![self.key()];
        if self.is_from_upstream() || self.references().iter().any(|it| it.key == upstreams) {
            homes.push(upstreams);
        }
        homes.dedup();
        homes
    }
}
