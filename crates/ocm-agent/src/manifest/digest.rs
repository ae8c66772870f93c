//! A hash of what a manifest means.
//!
//! Upstream passes Deployments and DaemonSets through Go's types, which cannot tell a zero from an
//! absent value unless the field is a pointer. The API server does the same to every manifest's
//! metadata, and a merge patch drops nulls. Only fields known to be such are listed here, so a
//! zero in a field newer than we are still counts.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Number, Value};

use super::quantity;

pub fn digest(manifest: &Value, is_workload: bool) -> u64 {
    let mut hasher = DefaultHasher::new();
    write(&mut hasher, manifest, Shape::Manifest { is_workload });
    hasher.finish()
}

#[derive(Clone, Copy)]
enum Shape<'a> {
    Manifest {
        is_workload: bool,
    },
    /// A manifest's own metadata, of which the API server keeps only the fields it knows.
    Metadata,
    /// Means what it says.
    Exact,
    /// A Go pointer or slice in the named field. An empty struct counts: `emptyDir: {}`.
    Pointer(&'a str),
    /// A Go scalar or struct in the named field, whose zero is its absence.
    Plain(&'a str),
    /// A Go map. Its empty values count.
    Strings,
    Quantities,
    Quantity,
    /// The one quantity that is not a pointer or in a map.
    Divisor,
    Ignored,
}

impl<'a> Shape<'a> {
    fn field(self, name: &'a str) -> Self {
        match (self, name) {
            (Self::Manifest { .. }, "metadata") => Self::Metadata,
            (Self::Manifest { is_workload: true }, "spec") => Self::Plain(name),
            (Self::Manifest { is_workload: true }, "status") => Self::Ignored,
            (Self::Metadata, _) => metadata_field(name),
            (Self::Pointer(parent) | Self::Plain(parent), _) => workload_field(parent, name),
            (Self::Quantities, _) => Self::Quantity,
            _ => Self::Exact,
        }
    }

    fn item(self) -> Self {
        match self {
            Self::Pointer(_) => self,
            _ => Self::Exact,
        }
    }
}

/// From `ObjectMeta` in k8s.io/apimachinery.
fn metadata_field(name: &str) -> Shape<'_> {
    match name {
        "labels" | "annotations" => Shape::Strings,
        "name" | "generateName" | "namespace" | "selfLink" | "uid" | "resourceVersion"
        | "generation" => Shape::Plain(name),
        "ownerReferences" | "finalizers" | "deletionGracePeriodSeconds" => Shape::Pointer(name),
        _ => Shape::Ignored,
    }
}

/// From the types that `Deployment` and `DaemonSet` reach in k8s.io/api 0.35.
#[rustfmt::skip]
fn workload_field<'a>(parent: &str, name: &'a str) -> Shape<'a> {
    match (parent, name) {
        // Pointers, though fields of the same name elsewhere are not.
        ("csi" | "azureDisk", "readOnly" | "fsType" | "kind")
        | ("clusterTrustBundle", "name" | "signerName")
        | ("containers" | "initContainers", "restartPolicy")
        | ("dataSourceRef", "namespace")
        | ("fc", "lun")
        | ("volumes", "image")
        | ("options", "value") => Shape::Pointer(name),

        ("flexVolume", "options")
        | (_, "labels" | "annotations" | "matchLabels" | "nodeSelector" | "volumeAttributes"
            | "userAnnotations") => Shape::Strings,
        (_, "limits" | "requests" | "overhead") => Shape::Quantities,
        (_, "sizeLimit") => Shape::Quantity,
        (_, "divisor") => Shape::Divisor,
        ("metadata", "creationTimestamp") => Shape::Ignored,

        // Structs.
        (_, "metadata" | "spec" | "template" | "strategy" | "updateStrategy" | "resources"
            | "preference" | "podAffinityTerm"
        // Booleans.
            | "paused" | "hostNetwork" | "hostPID" | "hostIPC" | "stdin" | "stdinOnce" | "tty"
            | "readOnly" | "chapAuthDiscovery" | "chapAuthSession" | "sslEnabled"
        // Numbers.
            | "minReadySeconds" | "generation" | "hostPort" | "containerPort" | "port"
            | "initialDelaySeconds" | "timeoutSeconds" | "periodSeconds" | "successThreshold"
            | "failureThreshold" | "seconds" | "weight" | "maxSkew" | "partition" | "lun"
        // Strings of metadata, pods and containers.
            | "name" | "generateName" | "namespace" | "selfLink" | "uid" | "resourceVersion"
            | "apiVersion" | "kind" | "type" | "key" | "operator" | "value" | "effect"
            | "restartPolicy" | "dnsPolicy" | "serviceAccountName" | "serviceAccount" | "nodeName"
            | "hostname" | "subdomain" | "schedulerName" | "priorityClassName" | "topologyKey"
            | "whenUnsatisfiable" | "ip" | "podGroupReplicaKey" | "image" | "workingDir"
            | "terminationMessagePath" | "terminationMessagePolicy" | "imagePullPolicy"
            | "protocol" | "hostIP" | "prefix" | "containerName" | "request" | "action"
            | "subPath" | "subPathExpr" | "path" | "host" | "scheme" | "user" | "role" | "level"
        // Strings of volumes.
            | "medium" | "secretName" | "claimName" | "fsType" | "revision" | "directory"
            | "iscsiInterface" | "pool" | "keyring" | "secretFile" | "datasetName" | "datasetUUID"
            | "storagePolicyName" | "storagePolicyID" | "group" | "tenant" | "audience"
            | "signerName" | "keyType" | "credentialBundlePath" | "keyPath"
            | "certificateChainPath" | "protectionDomain" | "storagePool" | "storageMode"
            | "volumeName" | "volumeNamespace" | "reference" | "pullPolicy") => Shape::Plain(name),

        _ => Shape::Pointer(name),
    }
}

/// Whether a field with this value is as good as missing.
fn is_absent(value: &Value, shape: Shape<'_>) -> bool {
    match (shape, value) {
        (Shape::Ignored, _) | (_, Value::Null) => true,
        (Shape::Divisor, _) => quantity::nanos(value) == Some(0),
        (Shape::Pointer(_), Value::Array(items)) => items.is_empty(),
        (Shape::Plain(_), Value::Bool(set)) => !set,
        (Shape::Plain(_), Value::Number(number)) => number.as_f64() == Some(0.0),
        (Shape::Plain(_), Value::String(text)) => text.is_empty(),
        (Shape::Plain(_) | Shape::Strings | Shape::Quantities, Value::Object(fields)) => fields
            .iter()
            .all(|(name, value)| is_absent(value, shape.field(name))),
        _ => false,
    }
}

fn write(hasher: &mut DefaultHasher, value: &Value, shape: Shape<'_>) {
    if matches!(shape, Shape::Quantity | Shape::Divisor)
        && let Some(nanos) = quantity::nanos(value)
    {
        return (b'q', nanos).hash(hasher);
    }
    match value {
        Value::Null => b'0'.hash(hasher),
        Value::Bool(set) => (b'b', set).hash(hasher),
        Value::Number(number) => write_number(hasher, number),
        Value::String(text) => (b's', text).hash(hasher),
        Value::Array(items) => {
            b'['.hash(hasher);
            for item in items {
                write(hasher, item, shape.item());
            }
            b']'.hash(hasher);
        }
        Value::Object(fields) => {
            b'{'.hash(hasher);
            for (name, value) in fields {
                let shape = shape.field(name);
                if !is_absent(value, shape) {
                    (b':', name).hash(hasher);
                    write(hasher, value, shape);
                }
            }
            b'}'.hash(hasher);
        }
    }
}

/// The API server holds a number as an `i64` or else an `f64`, and serves `1.0` as `1`.
fn write_number(hasher: &mut DefaultHasher, number: &Number) {
    let float = number.as_f64().unwrap_or_default();
    let whole = (float.fract() == 0.0 && float.abs() < i64::MAX as f64).then_some(float as i64);
    match number.as_i64().or(whole) {
        Some(integer) => (b'i', integer).hash(hasher),
        None => (b'f', float.to_bits()).hash(hasher),
    }
}
