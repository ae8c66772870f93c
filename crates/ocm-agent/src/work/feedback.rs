//! What the status values that a work agent feeds back say about workloads and hooks.

use std::collections::HashMap;

use ocm_core::{Text, api::list};
use serde::Deserialize;

use super::options::{JOB_FAILED, JOB_FAILURE, identify, is_hook};
use crate::{manifest::Manifest, manifest_config::ResourceIdentifier};

/// In rising order of weight: the outcome of several objects is the greatest of theirs.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outcome {
    #[default]
    Good,
    /// A workload has reported nothing, or a hook has not finished.
    Pending,
    Failed(Text),
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ResourceStatus {
    #[serde(deserialize_with = "list")]
    manifests: Vec<ManifestStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManifestStatus {
    resource_meta: ResourceIdentifier,
    status_feedback: Feedback,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Feedback {
    #[serde(deserialize_with = "list")]
    values: Vec<NamedValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct NamedValue {
    name: String,
    field_value: FieldValue,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FieldValue {
    integer: Option<i64>,
    string: Option<String>,
}

impl Feedback {
    fn get(&self, name: &str) -> Option<&FieldValue> {
        let found = self.values.iter().find(|value| value.name == name);
        found.map(|value| &value.field_value)
    }

    fn integer(&self, name: &str) -> Option<i64> {
        self.get(name)?.integer
    }

    fn string(&self, name: &str) -> Option<&str> {
        self.get(name)?.string.as_deref()
    }
}

impl ResourceStatus {
    pub fn of_workloads(&self, manifests: &[Manifest]) -> Outcome {
        let probed = manifests
            .iter()
            .filter(|manifest| manifest.id().is_workload())
            .filter(|workload| workload.content()["spec"]["replicas"] != 0);
        self.judge(probed, readiness)
    }

    pub fn of_hooks(&self, manifests: &[Manifest]) -> Outcome {
        self.judge(manifests.iter().filter(|hook| is_hook(hook)), completion)
    }

    fn judge<'a>(
        &self,
        manifests: impl Iterator<Item = &'a Manifest>,
        judge: fn(&ResourceIdentifier, &Feedback) -> Outcome,
    ) -> Outcome {
        let reported: HashMap<_, _> = self
            .manifests
            .iter()
            .filter(|status| !status.status_feedback.values.is_empty())
            .map(|status| (&status.resource_meta, &status.status_feedback))
            .collect();
        let outcomes = manifests.map(identify).map(|id| match reported.get(&id) {
            Some(feedback) => judge(&id, feedback),
            None => Outcome::Pending,
        });
        outcomes.max().unwrap_or_default()
    }
}

/// The messages are those of upstream's `checkWorkloadAvailabilityHealth`.
fn readiness(id: &ResourceIdentifier, feedback: &Feedback) -> Outcome {
    let is_deployment = id.resource == "deployments";
    let (ready, desired) = if is_deployment {
        ("ReadyReplicas", "Replicas")
    } else {
        ("NumberReady", "DesiredNumberScheduled")
    };
    let failure = match (feedback.integer(ready), feedback.integer(desired)) {
        (None, _) => "readyReplica is not probed".to_owned(),
        (_, None) => "desiredNumberReplicas is not probed".to_owned(),
        (Some(1..), _) | (_, Some(0)) if is_deployment => return Outcome::Good,
        (Some(ready), Some(desired)) if ready == desired => return Outcome::Good,
        (Some(ready), Some(desired)) => format!(
            "desiredNumberReplicas is {desired} but readyReplica is {ready} for {} {}/{}",
            id.resource, id.namespace, id.name
        ),
    };
    Outcome::Failed(failure.into())
}

fn completion(id: &ResourceIdentifier, feedback: &Feedback) -> Outcome {
    let failed = |what: &str| format!("{what} {}/{} failed", id.namespace, id.name);
    let is = |name, value| feedback.string(name) == Some(value);
    if is("JobComplete", "True") || is("PodPhase", "Succeeded") {
        Outcome::Good
    } else if is("PodPhase", "Failed") {
        Outcome::Failed(failed("Pod").into())
    } else if is(JOB_FAILED, "True") {
        let reason = feedback.string(JOB_FAILURE).unwrap_or("no reason given");
        Outcome::Failed(format!("{} ({reason})", failed("Job")).into())
    } else {
        Outcome::Pending
    }
}
