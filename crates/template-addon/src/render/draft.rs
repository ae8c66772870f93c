//! A manifest while it is rendered. It is copied only when something changes it.

use std::sync::Arc;

use ocm_agent::manifest::{Manifest, ManifestId};
use serde_json::Value;

use super::values::Values;
use crate::{limits::Growth, tags::Substitution, template::Source};

pub struct Draft<'a> {
    /// As substituted, before any move to another namespace.
    pub id: ManifestId,
    pub growth: Growth,
    original: &'a Arc<Manifest>,
    edited: Option<Value>,
}

impl<'a> Draft<'a> {
    /// Substitutes the values, and checks what the ManifestWork webhook would.
    pub fn new(source: &'a Source, values: &Values<'_>) -> Result<Self, String> {
        let mut draft = Self {
            id: source.manifest.id().clone(),
            growth: Growth::default(),
            original: &source.manifest,
            edited: None,
        };
        let resolve = |name: &str| values.resolve(name);
        if source.tags.iter().any(|name| resolve(name).is_some()) {
            let growth = &mut draft.growth;
            let content = Substitution { resolve, growth }.value(source.manifest.content())?;
            draft.id = ManifestId::of(&content);
            draft.edited = Some(content);
        }
        let id = &draft.id;
        if id.api_version.is_empty() || id.kind.is_empty() || id.name.is_empty() {
            return Err("it needs an apiVersion, a kind and a metadata.name".into());
        }
        let generate_name = draft.content()["metadata"]["generateName"].as_str();
        if generate_name.is_some_and(|name| !name.is_empty()) {
            return Err("a ManifestWork cannot hold metadata.generateName; remove it".into());
        }
        Ok(draft)
    }

    pub fn content(&self) -> &Value {
        self.edited.as_ref().unwrap_or(self.original.content())
    }

    pub fn edit(&mut self) -> (&mut Value, &mut Growth) {
        let content = (self.edited).get_or_insert_with(|| self.original.content().clone());
        (content, &mut self.growth)
    }

    /// Sets a field of the object at a JSON pointer, if there is one and the field differs.
    pub fn set(&mut self, object: &str, field: &str, value: impl Into<Value>) {
        let value = value.into();
        let held = self.content().pointer(object);
        if held.is_some_and(|held| held[field] != value)
            && let Some(Value::Object(object)) = self.edit().0.pointer_mut(object)
        {
            object.insert(field.into(), value);
        }
    }

    /// The items of the list at a JSON pointer, each with its own pointer.
    pub fn items<'d>(&'d self, list: &'d str) -> impl Iterator<Item = (String, &'d Value)> {
        let items = self.content().pointer(list).and_then(Value::as_array);
        let items = items.into_iter().flatten().enumerate();
        items.map(move |(index, item)| (format!("{list}/{index}"), item))
    }

    pub fn finish(self) -> Arc<Manifest> {
        match self.edited {
            Some(content) => Arc::new(Manifest::new(content)),
            None => self.original.clone(),
        }
    }
}

/// The JSON pointer to the pod spec, for each of Kubernetes' kinds that has one.
pub fn pod_spec(id: &ManifestId) -> Option<&'static str> {
    match (id.group(), id.kind.as_str()) {
        ("", "Pod") => Some("/spec"),
        ("", "ReplicationController")
        | ("apps", "Deployment" | "DaemonSet" | "StatefulSet" | "ReplicaSet")
        | ("batch", "Job") => Some("/spec/template/spec"),
        ("batch", "CronJob") => Some("/spec/jobTemplate/spec/template/spec"),
        _ => None,
    }
}
