//! The status that a work agent reports for a ManifestWork.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Behaviour;
use crate::api::new_condition;
use crate::items;
use crate::kind::split_api_version;

/// The little of a work's spec that its status depends on.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkSpec {
    workload: Workload,
    manifest_configs: Vec<ManifestConfig>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Workload {
    manifests: Vec<Manifest>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manifest {
    api_version: String,
    kind: String,
    metadata: Identifier,
    spec: Option<Scale>,
}

/// A manifest's `spec` may have any shape.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
enum Scale {
    Replicas { replicas: i64 },
    Other(serde::de::IgnoredAny),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Identifier {
    group: String,
    resource: String,
    namespace: String,
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ManifestConfig {
    resource_identifier: Identifier,
    feedback_rules: Vec<FeedbackRule>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FeedbackRule {
    r#type: String,
    json_paths: Vec<NamedPath>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NamedPath {
    name: String,
    path: String,
}

impl WorkSpec {
    pub fn status(&self, generation: Option<i64>, behaviour: Behaviour) -> Value {
        let mut conditions = match behaviour {
            Behaviour::ApplyFails => [
                new_condition(
                    "Applied",
                    "False",
                    "AppliedManifestWorkFailed",
                    "Failed to apply manifest work",
                ),
                new_condition(
                    "Available",
                    "False",
                    "ResourcesNotAvailable",
                    "The resources are not available",
                ),
            ],
            _ => [
                new_condition(
                    "Applied",
                    "True",
                    "AppliedManifestWorkComplete",
                    "Apply manifest work complete",
                ),
                new_condition(
                    "Available",
                    "True",
                    "ResourcesAvailable",
                    "All resources are available",
                ),
            ],
        };
        for condition in &mut conditions {
            condition["observedGeneration"] = generation.into();
        }
        let manifests: Vec<_> = self
            .workload
            .manifests
            .iter()
            .enumerate()
            .map(|(ordinal, manifest)| self.manifest_status(ordinal, manifest, behaviour))
            .collect();
        json!({"conditions": conditions, "resourceStatus": {"manifests": manifests}})
    }

    fn manifest_status(&self, ordinal: usize, manifest: &Manifest, behaviour: Behaviour) -> Value {
        let (group, version) = split_api_version(&manifest.api_version);
        let resource = kube::api::ApiResource::from_gvk(&kube::api::GroupVersionKind::gvk(
            group,
            version,
            &manifest.kind,
        ))
        .plural;
        let Identifier {
            namespace, name, ..
        } = &manifest.metadata;
        let meta = json!({
            "ordinal": ordinal, "group": group, "version": version, "kind": manifest.kind,
            "resource": resource, "namespace": namespace, "name": name,
        });
        if behaviour == Behaviour::ApplyFails {
            let conditions = [
                new_condition(
                    "Applied",
                    "False",
                    "AppliedManifestFailed",
                    "Failed to apply manifest: simulated failure",
                ),
                new_condition(
                    "Available",
                    "False",
                    "ResourceNotAvailable",
                    "Resource is not available",
                ),
            ];
            return json!({"resourceMeta": meta, "conditions": conditions, "statusFeedback": {}});
        }

        let config = self.manifest_configs.iter().find(
            |ManifestConfig {
                 resource_identifier: id,
                 ..
             }| {
                id.group == group
                    && id.resource == resource
                    && glob(&id.namespace, namespace)
                    && glob(&id.name, name)
            },
        );
        let values = manifest.feedback(
            config.map_or(&[], |config| &config.feedback_rules),
            behaviour,
        );
        let (reason, feedback) = match values.is_empty() {
            true => ("NoStatusFeedbackSynced", json!({})),
            false => ("StatusFeedbackSynced", json!({"values": values})),
        };
        let conditions = [
            new_condition(
                "Applied",
                "True",
                "AppliedManifestComplete",
                "Apply manifest complete",
            ),
            new_condition(
                "Available",
                "True",
                "ResourceAvailable",
                "Resource is available",
            ),
            new_condition("StatusFeedbackSynced", "True", reason, ""),
        ];
        json!({"resourceMeta": meta, "conditions": conditions, "statusFeedback": feedback})
    }
}

impl Manifest {
    fn feedback(&self, rules: &[FeedbackRule], behaviour: Behaviour) -> Vec<Value> {
        let object = json!({"status": self.live_status(behaviour)});
        rules
            .iter()
            .flat_map(|rule| match rule.r#type.as_str() {
                "WellKnownStatus" => self.well_known_paths().to_vec(),
                _ => rule
                    .json_paths
                    .iter()
                    .map(|named| (named.name.as_str(), named.path.as_str()))
                    .collect(),
            })
            .filter_map(|(name, path)| {
                let value = match select(&object, path)? {
                    Value::Number(number) => json!({"type": "Integer", "integer": number}),
                    Value::String(string) => json!({"type": "String", "string": string}),
                    _ => return None,
                };
                Some(json!({"name": name, "fieldValue": value}))
            })
            .collect()
    }

    fn well_known_paths(&self) -> &'static [(&'static str, &'static str)] {
        match (self.api_version.as_str(), self.kind.as_str()) {
            ("apps/v1", "Deployment") => &[
                ("ReadyReplicas", ".status.readyReplicas"),
                ("Replicas", ".status.replicas"),
                ("AvailableReplicas", ".status.availableReplicas"),
            ],
            ("apps/v1", "DaemonSet") => &[
                ("NumberReady", ".status.numberReady"),
                ("DesiredNumberScheduled", ".status.desiredNumberScheduled"),
                ("NumberAvailable", ".status.numberAvailable"),
            ],
            ("batch/v1", "Job") => &[
                (
                    "JobComplete",
                    r#".status.conditions[?(@.type=="Complete")].status"#,
                ),
                ("JobSucceeded", ".status.succeeded"),
            ],
            ("v1", "Pod") => &[
                (
                    "PodReady",
                    r#".status.conditions[?(@.type=="Ready")].status"#,
                ),
                ("PodPhase", ".status.phase"),
            ],
            _ => &[],
        }
    }

    /// The object's status on a one-node cluster. Kubernetes leaves out most zeros.
    fn live_status(&self, behaviour: Behaviour) -> Value {
        let replicas = match self.spec {
            Some(Scale::Replicas { replicas }) => replicas,
            _ => 1,
        };
        let pod = |phase, ready| json!({"phase": phase, "conditions": [{"type": "Ready", "status": ready}]});
        match (self.kind.as_str(), behaviour) {
            ("Deployment", _) if replicas == 0 => json!({}),
            ("Deployment", Behaviour::NotReady) => {
                json!({"replicas": replicas, "unavailableReplicas": replicas})
            }
            ("Deployment", _) => {
                json!({"replicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas})
            }
            ("DaemonSet", Behaviour::NotReady) => {
                json!({"desiredNumberScheduled": 1, "numberReady": 0})
            }
            ("DaemonSet", _) => {
                json!({"desiredNumberScheduled": 1, "numberReady": 1, "numberAvailable": 1})
            }
            ("Job", Behaviour::HookRuns) => json!({"active": 1}),
            ("Job", Behaviour::HookFails) => json!({"failed": 7, "conditions": [{
                "type": "Failed", "status": "True",
                "reason": "BackoffLimitExceeded", "message": "Job has reached the specified backoff limit",
            }]}),
            ("Job", _) => {
                json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]})
            }
            ("Pod", Behaviour::HookRuns) => pod("Running", "True"),
            ("Pod", Behaviour::HookFails) => pod("Failed", "False"),
            ("Pod", _) => pod("Succeeded", "False"),
            _ => json!({}),
        }
    }
}

/// Follows a JSONPath made of `.field` and `[?(@.field=="text")]` steps.
fn select<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    if path.is_empty() {
        return Some(value);
    }
    if let Some(filter) = path.strip_prefix("[?(@.") {
        let (test, rest) = filter.split_once(")]")?;
        let (field, wanted) = test.split_once("==")?;
        let wanted = wanted.trim().trim_matches(['"', '\'']);
        return select(
            items(value)
                .iter()
                .find(|item| item[field.trim()] == wanted)?,
            rest,
        );
    }
    let path = path.strip_prefix('.')?;
    let (field, rest) = path.split_at(path.find(['.', '[']).unwrap_or(path.len()));
    select(value.get(field)?, rest)
}

/// Matches a pattern in which `*` stands for any text.
fn glob(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((head, tail)) => text.strip_prefix(head).is_some_and(|rest| {
            (0..=rest.len())
                .filter_map(|skip| rest.get(skip..))
                .any(|rest| glob(tail, rest))
        }),
    }
}
