//! The record of an add-on's ManifestWork: enough to tell whether it needs a write and how its
//! agent is doing, and none of its manifests. The managed cluster can edit all of it.

mod feedback;
mod options;

use std::hash::{DefaultHasher, Hash, Hasher};

use ocm_core::{
    Meta, ObjectKey, Text,
    api::{
        addon::ADDON_NAME_LABEL,
        kinds, list,
        work::{CONFIG_HASH_ANNOTATION, condition, hook_work_name},
    },
    conditions::{Conditions, Status},
    record,
};
use serde::Deserialize;

use self::feedback::ResourceStatus;
pub use self::{
    feedback::Outcome,
    options::{Options, is_hook},
};
use crate::manifest::Manifest;

/// On a hook work: the time before which it is not replaced, should its hooks fail.
pub const RETRY_ANNOTATION: &str = "ocm-controllers.io/retry-after";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WorkName {
    Deploy(u32),
    Hook,
}

impl WorkName {
    /// The add-on that a work of this name belongs to, and which of its works it is.
    pub fn parse(name: &str) -> Option<(&str, Self)> {
        let name = name.strip_prefix("addon-")?;
        if let Some(addon) = name.strip_suffix("-pre-delete") {
            return Some((addon, Self::Hook));
        }
        let (addon, digits) = name.rsplit_once("-deploy-")?;
        let number: u32 = digits.parse().ok()?;
        (digits == "0" || !digits.starts_with('0')).then_some((addon, Self::Deploy(number)))
    }

    /// `addon` is the key of the ManagedClusterAddOn.
    pub fn key(self, addon: &ObjectKey) -> ObjectKey {
        let name = match self {
            Self::Deploy(number) => format!("addon-{}-deploy-{number}", addon.name),
            Self::Hook => hook_work_name(&addon.name),
        };
        ObjectKey::new(&addon.namespace, name)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "ServedWork")]
pub struct Work {
    pub metadata: Meta,
    pub manifests: Box<[Fingerprint]>,
    /// The hash of its [`Options`].
    pub options: u64,
    pub injected_namespace: Option<Text>,
    pub applied: Option<Report>,
    pub available: Option<Report>,
    /// Of its workloads or, in a hook work, of its hooks.
    pub outcome: Outcome,
}

record!(Work, kinds::MANIFEST_WORK);

impl Work {
    pub fn holds(&self, id: u64) -> bool {
        self.manifests.iter().any(|held| held.id == id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fingerprint {
    pub id: u64,
    pub digest: u64,
}

impl Fingerprint {
    pub fn of(manifest: &Manifest) -> Self {
        Self {
            id: hash(manifest.id()),
            digest: manifest.digest(),
        }
    }
}

/// One of the work agent's conditions.
#[derive(Clone, Debug, PartialEq)]
pub struct Report {
    pub status: Status,
    pub message: Text,
    /// Whether it is about the work's present spec.
    pub is_current: bool,
}

/// Holds within one process only.
pub fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServedWork {
    metadata: Meta,
    spec: ServedSpec,
    status: ServedStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ServedSpec {
    workload: Workload,
    #[serde(flatten)]
    options: Options,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload {
    #[serde(deserialize_with = "list")]
    manifests: Vec<Manifest>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ServedStatus {
    conditions: Conditions,
    resource_status: ResourceStatus,
}

impl From<ServedWork> for Work {
    fn from(served: ServedWork) -> Self {
        let (mut metadata, status) = (served.metadata, served.status);
        let manifests = served.spec.workload.manifests;
        metadata.labels.retain(|key| key == ADDON_NAME_LABEL);
        metadata
            .annotations
            .retain(|key| [CONFIG_HASH_ANNOTATION, RETRY_ANNOTATION].contains(&key));
        metadata.finalizers = Default::default();
        let report = |r#type| {
            status.conditions.get(r#type).map(|condition| Report {
                status: condition.status,
                message: condition.message.clone(),
                is_current: condition.observed_generation == metadata.generation,
            })
        };
        Self {
            manifests: manifests.iter().map(Fingerprint::of).collect(),
            options: hash(&served.spec.options),
            injected_namespace: manifests
                .iter()
                .find_map(Manifest::given_install_namespace)
                .map(Text::from),
            applied: report(condition::APPLIED),
            available: report(condition::AVAILABLE),
            outcome: match WorkName::parse(&metadata.name) {
                Some((_, WorkName::Hook)) => status.resource_status.of_hooks(&manifests),
                _ => status.resource_status.of_workloads(&manifests),
            },
            metadata,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_name_pattern_makes_a_work_an_add_ons() {
        for (name, parsed) in [
            ("addon-a-deploy-0", Some(("a", WorkName::Deploy(0)))),
            (
                "addon-a-deploy-1-deploy-20",
                Some(("a-deploy-1", WorkName::Deploy(20))),
            ),
            ("addon-a-pre-delete", Some(("a", WorkName::Hook))),
            ("addon-a-deploy-01", None),
            ("addon-a-deploy-99999999999", None),
            ("addon-a-deploy-hosting-c-0", None),
            ("addon-a-pre-delete-hosting-c", None),
            ("a-extras", None),
        ] {
            assert_eq!(WorkName::parse(name), parsed, "{name}");
            if let Some((addon, which)) = parsed {
                assert_eq!(which.key(&ObjectKey::new("c", addon)).name, name);
            }
        }
    }
}
