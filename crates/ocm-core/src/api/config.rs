//! How add-ons name their configs, and the record of a config object.

use std::fmt::{self, Debug};

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value};

use super::{Kind, Meta, ObjectKey, Record, is_default};
use crate::{Text, spec_hash::spec_hash};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ConfigKind {
    pub group: Text,
    pub resource: Text,
}

impl ConfigKind {
    pub fn is(&self, kind: &Kind) -> bool {
        self.group == *kind.group && self.resource == *kind.resource
    }
}

impl From<&Kind> for ConfigKind {
    fn from(kind: &Kind) -> Self {
        Self {
            group: kind.group.as_ref().into(),
            resource: kind.resource.as_ref().into(),
        }
    }
}

/// One config object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ConfigId {
    pub group: Text,
    pub resource: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Text,
    pub name: Text,
}

impl ConfigId {
    pub fn new(kind: ConfigKind, key: ObjectKey) -> Self {
        Self {
            group: kind.group,
            resource: kind.resource,
            namespace: key.namespace,
            name: key.name,
        }
    }

    pub fn of<R: Record>(config: &R) -> Self {
        Self::new(ConfigKind::from(&R::KIND), config.key())
    }

    pub fn kind(&self) -> ConfigKind {
        ConfigKind {
            group: self.group.clone(),
            resource: self.resource.clone(),
        }
    }

    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }
}

/// `<resource>[.<group>]/<namespace>/<name>`, the form used in a work's hash annotation.
impl fmt::Display for ConfigId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            group,
            resource,
            namespace,
            name,
        } = self;
        let dot = if group.is_empty() { "" } else { "." };
        write!(f, "{resource}{dot}{group}/{namespace}/{name}")
    }
}

/// A config object at one content. The hash is empty while unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigVersion {
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: Text,
    pub name: Text,
    pub spec_hash: Text,
}

impl ConfigVersion {
    pub fn id(&self, group: &Text, resource: &Text) -> ConfigId {
        ConfigId {
            group: group.clone(),
            resource: resource.clone(),
            namespace: self.namespace.clone(),
            name: self.name.clone(),
        }
    }
}

/// What a controller keeps of a config's `spec`.
pub trait ConfigSpec: Debug + Default + Send + Sync + 'static {
    const KIND: Kind;

    /// Runs once per event. A spec that can be wrong holds its error, so its hash stays known.
    fn from_spec(spec: Value) -> Self;
}

/// An AddOnTemplate or AddOnDeploymentConfig, hashed as served.
#[derive(Debug, Default)]
pub struct Config<S> {
    pub metadata: Meta,
    pub spec_hash: Text,
    pub spec: S,
}

impl<S> PartialEq for Config<S> {
    fn eq(&self, other: &Self) -> bool {
        self.spec_hash == other.spec_hash && self.metadata == other.metadata
    }
}

impl<'de, S: ConfigSpec> Deserialize<'de> for Config<S> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut object = Map::deserialize(from)?;
        let spec_hash = spec_hash(&object).into();
        let metadata = object
            .remove("metadata")
            .unwrap_or_else(|| Map::new().into());
        Ok(Self {
            metadata: Meta::deserialize(metadata).map_err(de::Error::custom)?,
            spec_hash,
            spec: S::from_spec(object.remove("spec").unwrap_or_default()),
        })
    }
}

impl<S: ConfigSpec> Record for Config<S> {
    const KIND: Kind = S::KIND;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut Meta {
        &mut self.metadata
    }
}
