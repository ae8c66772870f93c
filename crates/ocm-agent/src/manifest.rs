//! One object to apply on a managed cluster.

mod digest;
mod quantity;
#[cfg(test)]
mod tests;

use std::{fmt, sync::OnceLock};

use ocm_core::{ObjectKey, Text, spec_hash::go_json};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// What the ManifestWork webhook admits in one work, as the sum of [`Manifest::size`].
pub const MAX_WORK_SIZE: usize = 512_000;
/// On a manifest whose object stays on the cluster when it leaves its work.
pub const ORPHAN_ANNOTATION: &str = "addon.open-cluster-management.io/deletion-orphan";

/// Manifests are equal when they mean the same.
#[derive(Clone)]
pub struct Manifest {
    id: ManifestId,
    digest: u64,
    /// Lazy, since most manifests that are read back are only compared.
    size: OnceLock<usize>,
    content: Value,
}

impl Manifest {
    /// Takes a rendered object, or one read back from a work.
    pub fn new(content: Value) -> Self {
        let id = ManifestId::of(&content);
        Self {
            digest: digest::digest(&content, id.is_workload()),
            id,
            size: OnceLock::new(),
            content,
        }
    }

    pub fn id(&self) -> &ManifestId {
        &self.id
    }

    pub fn content(&self) -> &Value {
        &self.content
    }

    /// Equal for manifests that mean the same. It may differ between builds: never store it.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    /// As the ManifestWork webhook counts: Go's compact JSON as one field of a protobuf message.
    pub fn size(&self) -> usize {
        *self.size.get_or_init(|| {
            let length = go_json(&self.content).len();
            let varint = length.max(1).ilog2() as usize / 7 + 1;
            1 + varint + length
        })
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.content["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.content["metadata"]["annotations"][key].as_str()
    }

    /// The `INSTALL_NAMESPACE` that a template's renderer gave this workload's containers.
    ///
    /// It follows the last `CLUSTER_NAME`, which tells it from one that the template itself sets.
    pub fn given_install_namespace(&self) -> Option<&str> {
        if !self.id.is_workload() {
            return None;
        }
        let env = self.content["spec"]["template"]["spec"]["containers"][0]["env"].as_array()?;
        let cluster_name = env.iter().rposition(|var| var["name"] == "CLUSTER_NAME")?;
        env.get(cluster_name + 1)
            .filter(|var| var["name"] == "INSTALL_NAMESPACE")?["value"]
            .as_str()
    }
}

impl PartialEq for Manifest {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

/// Leaves out the content, which may be a Secret's.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({:016x})", self.id, self.digest)
    }
}

impl Serialize for Manifest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.content.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Manifest {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Value::deserialize(from).map(Self::new)
    }
}

/// What tells the manifests of a work apart. A part that is missing is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ManifestId {
    pub api_version: Text,
    pub kind: Text,
    pub namespace: Text,
    pub name: Text,
}

impl ManifestId {
    pub fn of(object: &Value) -> Self {
        let text = |value: &Value| value.as_str().unwrap_or_default().into();
        Self {
            api_version: text(&object["apiVersion"]),
            kind: text(&object["kind"]),
            namespace: text(&object["metadata"]["namespace"]),
            name: text(&object["metadata"]["name"]),
        }
    }

    pub fn group(&self) -> &str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.kind == kind && self.group() == group
    }

    /// A Deployment or DaemonSet: the kinds that get credentials and are probed.
    pub fn is_workload(&self) -> bool {
        self.is("apps", "Deployment") || self.is("apps", "DaemonSet")
    }
}

impl fmt::Display for ManifestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = ObjectKey::new(&self.namespace, &self.name);
        write!(f, "{} {key}", self.kind)
    }
}
