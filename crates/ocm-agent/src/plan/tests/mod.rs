//! Each test plans against JSON objects, applies the writes to them, and plans again.

mod hooks;
mod permissions;
mod status;
mod works;

use std::collections::BTreeMap;

use ocm_core::{Action, Record, api::rbac::Role};
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use super::*;
use crate::{Served, agent::Credential};

const ADDON: &str = "ManagedClusterAddOn c/a";
const WORK: &str = "ManifestWork c/addon-a-deploy-0";

/// Add-on `a` on cluster `c`.
struct Scene {
    /// By kind and key.
    objects: BTreeMap<String, Value>,
    served: Served,
    kind: Fixed,
    now: Timestamp,
    events: Vec<&'static str>,
}

struct Fixed {
    ready: Result<(), Unready>,
    agent: Result<Agent, String>,
}

impl AddOnKind for Fixed {
    fn supported_configs(&self) -> Vec<ConfigKind> {
        let kinds = [kinds::ADDON_DEPLOYMENT_CONFIG, kinds::ADDON_TEMPLATE];
        kinds.iter().map(Into::into).collect()
    }

    fn ready(&self, _: &Install) -> Result<(), Unready> {
        self.ready.clone()
    }

    fn render(&self, _: &Install) -> Result<Agent, String> {
        self.agent.clone()
    }
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": "n", "name": name}})
}

fn deployment(name: &str) -> Value {
    object("apps/v1", "Deployment", name)
}

fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

/// A work agent's feedback for an object in namespace `n`.
fn feedback(resource: &str, name: &str, values: Value) -> Value {
    let values = values.as_object().unwrap().iter().map(|(name, value)| {
        let field = if value.is_string() {
            "string"
        } else {
            "integer"
        };
        json!({"name": name, "fieldValue": {field: value}})
    });
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    json!({
        "resourceMeta": {"group": group, "resource": resource, "namespace": "n", "name": name},
        "statusFeedback": {"values": Vec::from_iter(values)},
    })
}

fn ready(name: &str) -> Value {
    feedback(
        "deployments.apps",
        name,
        json!({"ReadyReplicas": 1, "Replicas": 1}),
    )
}

impl Scene {
    fn new(manifests: impl IntoIterator<Item = Value>) -> Self {
        let addon = json!({"metadata": {
            "namespace": "c", "name": "a", "uid": "u",
            "ownerReferences": [{"kind": "ClusterManagementAddOn", "name": "a"}],
        }});
        let agent = Agent {
            namespace: "n".into(),
            name: Agent::default_name("a"),
            registrations: vec![Credential::KubeClient],
            ..Agent::default()
        };
        let mut scene = Self {
            objects: [
                (ADDON.into(), addon),
                ("ManagedCluster c".into(), json!({})),
            ]
            .into(),
            served: Served::Any,
            kind: Fixed {
                ready: Ok(()),
                agent: Ok(agent),
            },
            now: Timestamp::UNIX_EPOCH,
            events: Vec::new(),
        };
        scene.render(manifests);
        scene
    }

    /// With one Deployment that is ready.
    fn installed() -> Self {
        let mut scene = Self::new([deployment("d")]);
        scene.settle();
        scene.answer(WORK, "True", [ready("d")]);
        scene.settle();
        scene
    }

    fn agent(&mut self) -> &mut Agent {
        self.kind.agent.as_mut().unwrap()
    }

    fn render(&mut self, manifests: impl IntoIterator<Item = Value>) {
        let manifests = manifests.into_iter().map(Manifest::new).map(Arc::new);
        self.agent().manifests = manifests.collect();
    }

    fn edit(&mut self, id: &str, patch: Value) {
        json_patch::merge(self.objects.entry(id.into()).or_default(), &patch);
    }

    /// As the work agent, with `status` for both of its conditions.
    fn answer(&mut self, work: &str, status: &str, feedback: impl IntoIterator<Item = Value>) {
        let generation = &self.objects[work]["metadata"]["generation"];
        let conditions = ["Applied", "Available"].map(|r#type| {
            json!({"type": r#type, "status": status, "message": "said so", "observedGeneration": generation})
        });
        let manifests = Vec::from_iter(feedback);
        let status = json!({"conditions": conditions, "resourceStatus": {"manifests": manifests}});
        self.edit(work, json!({"status": status}));
    }

    fn status(&self) -> &Value {
        &self.objects[ADDON]["status"]
    }

    /// `<status> <reason>: <message>`, or nothing.
    fn condition(&self, r#type: &str) -> String {
        let addon = self.observe().addon;
        let found = addon.status.conditions.get(r#type);
        found.map_or_else(String::new, |at| {
            format!("{:?} {}: {}", at.status, at.reason, at.message)
        })
    }

    fn all<R: Record + DeserializeOwned>(&self) -> Vec<Arc<R>> {
        let prefix = format!("{} ", R::KIND.kind);
        let objects = self
            .objects
            .iter()
            .filter(|(id, _)| id.starts_with(&prefix));
        objects
            .map(|(_, object)| from_value(object.clone()).unwrap())
            .collect()
    }

    fn observe(&self) -> Observed {
        Observed {
            addon: self.all().remove(0),
            cluster: self.all().pop(),
            definition: None,
            works: Ok(self.all()),
            access: Access {
                served: self.served,
                bindings: self.all(),
                role: self.all::<Role>().pop(),
            },
        }
    }

    /// Passes until nothing more is written. Returns the writes, an add-on's as `status`,
    /// `interim status` or `finalizers`.
    fn settle(&mut self) -> Vec<String> {
        let mut written = Vec::new();
        for _ in 0..6 {
            let (before, seen) = (written.len(), self.observe());
            let desired = desire(&self.kind, &seen);
            let changes = changes(&seen, &desired, self.now);
            self.events
                .extend(changes.events.iter().map(|event| event.reason));
            let writes = changes.permissions.iter().chain(&changes.works);
            written.extend(writes.map(|write| self.apply(write)));
            let report = report(&self.observe(), &desired, &changes.failures, self.now);
            written.extend(report.writes.iter().map(|write| self.apply(write)));
            if written.len() == before {
                return written;
            }
        }
        panic!("no end to {written:#?}")
    }

    /// As [`Scene::settle`], less the status.
    fn settle_objects(&mut self) -> Vec<String> {
        let mut written = self.settle();
        written.retain(|write| !write.ends_with("status"));
        written
    }

    fn apply(&mut self, write: &Write) -> String {
        let id = format!("{} {}", write.kind.kind, write.key);
        match &write.action {
            Action::Create(body) => {
                let object = with(
                    body.clone(),
                    json!({"metadata": {"uid": "w", "generation": 1}}),
                );
                assert_eq!(self.objects.insert(id.clone(), object), None, "{id} exists");
            }
            Action::Patch { body, .. } | Action::Apply(body) => {
                let generation = self.objects[&id]["metadata"]["generation"].as_i64();
                self.edit(&id, body.clone());
                if body.get("spec").is_some() {
                    let generation = generation.unwrap_or_default() + 1;
                    self.edit(&id, json!({"metadata": {"generation": generation}}));
                }
            }
            Action::Delete { .. } => drop(self.objects.remove(&id).unwrap()),
        }
        match write.body().and_then(|body| body.get("status")) {
            Some(_) if write.interim => "interim status".to_owned(),
            Some(_) => "status".to_owned(),
            None if id == ADDON => "finalizers".to_owned(),
            None => format!("{} {}", write.action.verb(), write.key),
        }
    }
}

const NOTHING: [&str; 0] = [];
