//! Object identity and metadata.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Record, Uid, is_default};
use crate::{List, Text, TextMap};

/// The namespace is empty for a cluster-scoped object.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ObjectKey {
    #[serde(skip_serializing_if = "Text::is_empty")]
    pub namespace: Text,
    pub name: Text,
}

impl ObjectKey {
    pub fn new(namespace: impl Into<Text>, name: impl Into<Text>) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn cluster_scoped(name: impl Into<Text>) -> Self {
        Self::new("", name)
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

/// Versions of one resource are ordered integers (KEP-5504).
///
/// All versions compare as equal, so that a record whose version alone moved has not changed.
/// Compare the numbers to order them.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceVersion(pub u64);

impl PartialEq for ResourceVersion {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Serialize for ResourceVersion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

impl<'de> Deserialize<'de> for ResourceVersion {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from)?
            .parse()
            .map(Self)
            .map_err(de::Error::custom)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    pub name: Text,
    pub namespace: Text,
    pub uid: Uid,
    pub resource_version: ResourceVersion,
    pub generation: i64,
    pub deletion_timestamp: Text,
    pub labels: TextMap,
    #[serde(deserialize_with = "annotations")]
    pub annotations: TextMap,
    pub owner_references: List<OwnerReference>,
    pub finalizers: List<Text>,
    /// Why the rest of the object did not parse. The record then holds only this metadata.
    #[serde(skip)]
    pub unreadable: Option<Text>,
}

impl Meta {
    pub fn key(&self) -> ObjectKey {
        ObjectKey::new(&self.namespace, &self.name)
    }

    pub fn is_deleting(&self) -> bool {
        !self.deletion_timestamp.is_empty()
    }
}

/// Leaves out kubectl's copy of the whole object.
fn annotations<'de, D: Deserializer<'de>>(from: D) -> Result<TextMap, D::Error> {
    let mut annotations = TextMap::deserialize(from)?;
    annotations.retain(|key| key != "kubectl.kubernetes.io/last-applied-configuration");
    Ok(annotations)
}

/// The metadata of an object of any kind.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct MetaOnly {
    pub metadata: Meta,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct OwnerReference {
    pub api_version: Text,
    pub kind: Text,
    pub name: Text,
    pub uid: Uid,
    #[serde(skip_serializing_if = "is_default")]
    pub controller: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub block_owner_deletion: bool,
}

impl OwnerReference {
    /// A reference that only has the dependent collected with `owner`.
    pub fn to<R: Record>(owner: &R) -> Self {
        Self {
            api_version: R::KIND.api_version().into(),
            kind: R::KIND.kind.as_ref().into(),
            name: owner.meta().name.clone(),
            uid: owner.meta().uid.clone(),
            ..Self::default()
        }
    }

    pub fn to_controller<R: Record>(owner: &R) -> Self {
        Self {
            controller: true,
            block_owner_deletion: true,
            ..Self::to(owner)
        }
    }

    /// Whether both name the same group, kind and name. Upstream's releases differ in version.
    pub fn names_same_owner(&self, other: &Self) -> bool {
        self.kind == other.kind && self.name == other.name && self.group() == other.group()
    }

    /// `owners` with this reference in place of those that name the same owner, or `None` if it
    /// is there already.
    pub fn merged_into(&self, owners: &[Self]) -> Option<Vec<Self>> {
        let present = owners.iter().any(|held| {
            self.names_same_owner(held)
                && (&held.uid, held.controller, held.block_owner_deletion)
                    == (&self.uid, self.controller, self.block_owner_deletion)
        });
        let others = owners.iter().filter(|held| !self.names_same_owner(held));
        (!present).then(|| others.chain([self]).cloned().collect())
    }

    fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(api_version: &str, name: &str, uid: &str) -> OwnerReference {
        OwnerReference {
            api_version: api_version.into(),
            kind: "Owner".into(),
            name: name.into(),
            uid: uid.into(),
            ..OwnerReference::default()
        }
    }

    #[test]
    fn an_owner_is_replaced_only_when_it_differs_in_more_than_version() {
        let wanted = owner("g/v1alpha1", "a", "1");
        let other = owner("h/v1", "a", "7");
        assert_eq!(wanted.merged_into(&[owner("g/v1beta1", "a", "1")]), None);
        assert_eq!(
            wanted.merged_into(&[owner("g/v1alpha1", "a", "0"), other.clone()]),
            Some(vec![other, wanted])
        );
    }

    #[test]
    fn kubectls_copy_of_the_object_is_not_kept() {
        let meta: Meta = serde_json::from_str(
            r#"{"annotations":{"kubectl.kubernetes.io/last-applied-configuration":"{}","a":"b"}}"#,
        )
        .unwrap();
        assert_eq!(meta.annotations, [("a", "b")].into_iter().collect());
    }
}
