//! What is added to workloads. The order of the additions is upstream's: another restarts pods.

use std::collections::HashSet;

use ocm_agent::{deployment_config::Settings, mirrors::Mirrors};
use ocm_core::spec_hash::go_json;
use serde_json::{Map, Value, json};

use super::{
    draft::{Draft, pod_spec},
    proxy,
    values::Values,
};
use crate::template::Registration;

pub struct Decorator<'a> {
    env: Vec<Value>,
    mounts: Vec<Value>,
    volumes: Vec<Value>,
    placement: Map<String, Value>,
    /// The size of `volumes` and `placement`.
    bytes_per_pod: usize,
    /// The size of `env` and `mounts`.
    bytes_per_container: usize,
    registration: &'a Registration,
    settings: &'a Settings,
    mirrors: &'a Mirrors,
}

impl<'a> Decorator<'a> {
    pub fn new(
        addon: &str,
        values: &Values<'_>,
        registration: &'a Registration,
        settings: &'a Settings,
        mirrors: &'a Mirrors,
    ) -> Self {
        let (mut mounts, mut volumes) = (Vec::new(), Vec::new());
        for volume in &registration.volumes {
            let secret = format!("{addon}-{}", volume.secret_suffix);
            mounts.push(json!({"name": volume.name, "mountPath": volume.mount_path}));
            volumes.push(json!({"name": volume.name, "secret": {"secretName": secret}}));
        }
        if let Some((mount, volume)) = proxy::ca_volume(addon, &settings.proxy) {
            mounts.push(mount);
            volumes.push(volume);
        }
        let env = values.environment.iter().copied();
        let env: Vec<_> = (env.chain(proxy::environment(&settings.proxy)))
            .map(|(name, value)| json!({"name": name, "value": value}))
            .collect();
        let placement = settings.node_placement.pod_fields();
        Self {
            bytes_per_pod: go_json(&volumes).len() + go_json(&placement).len(),
            bytes_per_container: go_json(&env).len() + go_json(&mounts).len(),
            env,
            mounts,
            volumes,
            placement,
            registration,
            settings,
            mirrors,
        }
    }

    pub fn decorate(&self, draft: &mut Draft<'_>) -> Result<(), String> {
        let Some(pod) = pod_spec(&draft.id) else {
            return Ok(());
        };
        if draft.id.is_workload() {
            self.equip(draft)?;
        }
        self.scale(draft)?;
        self.mirror(draft, pod)
    }

    /// Gives a Deployment or DaemonSet its environment, credentials, placement and resources.
    fn equip(&self, draft: &mut Draft<'_>) -> Result<(), String> {
        if let Some(problem) = &self.registration.problem {
            return Err(format!("its credentials cannot be mounted: {problem}"));
        }
        let id = draft.id.clone();
        let resource = if id.kind == "Deployment" {
            "deployments"
        } else {
            "daemonsets"
        };
        let (mut content, growth) = draft.edit();
        for (field, path) in [
            ("spec", "the manifest"),
            ("template", "spec"),
            ("spec", "spec.template"),
        ] {
            content = object(content, path)?.entry(field).or_insert(Value::Null);
        }
        let pod = object(content, "spec.template.spec")?;

        growth.add(self.bytes_per_pod)?;
        pod.extend(self.placement.clone());
        add_missing(pod, "volumes", &self.volumes, "name")?;

        // A manifest that only names a workload, to read its status, has no containers.
        if pod.get("containers").is_none_or(Value::is_null) {
            return Ok(());
        }
        for container in list(pod, "containers")? {
            growth.add(self.bytes_per_container)?;
            let name = container["name"].as_str().unwrap_or_default();
            let resources = self.settings.resources.find(&[resource, &id.name, name]);
            let container = object(container, "each of the pod's containers")?;
            list(container, "env")?.extend_from_slice(&self.env);
            add_missing(container, "volumeMounts", &self.mounts, "mountPath")?;
            if let Some(resources) = resources {
                growth.add(go_json(resources).len())?;
                container.insert("resources".into(), resources.clone());
            }
        }
        Ok(())
    }

    fn scale(&self, draft: &mut Draft<'_>) -> Result<(), String> {
        let resource = match draft.id.kind.as_str() {
            "Deployment" => "deployments",
            "StatefulSet" => "statefulsets",
            _ => return Ok(()),
        };
        if let Some(&replicas) = self.settings.replicas.find(&[resource, &draft.id.name]) {
            draft.set("/spec", "replicas", replicas);
        }
        if draft.content()["spec"]["replicas"].is_string() {
            return Err("spec.replicas must be a number, and a tag always gives a string; vary it with the config's replicaConfigs".into());
        }
        Ok(())
    }

    fn mirror(&self, draft: &mut Draft<'_>, pod: &str) -> Result<(), String> {
        if self.mirrors.is_empty() {
            return Ok(());
        }
        for list in ["initContainers", "containers"] {
            let list = format!("{pod}/{list}");
            let images: Vec<_> = (draft.items(&list))
                .filter_map(|(at, container)| Some((at, container["image"].as_str()?.to_owned())))
                .collect();
            for (container, image) in images {
                if let Some(mirrored) = self.mirrors.rewrite(&image) {
                    draft.growth.add(mirrored.len())?;
                    draft.set(&container, "image", mirrored);
                }
            }
        }
        Ok(())
    }
}

/// A null becomes an empty object.
fn object<'v>(value: &'v mut Value, what: &str) -> Result<&'v mut Map<String, Value>, String> {
    if value.is_null() {
        *value = Map::new().into();
    }
    value
        .as_object_mut()
        .ok_or_else(|| format!("{what} must be an object"))
}

/// A null or missing field becomes an empty list.
fn list<'v>(parent: &'v mut Map<String, Value>, field: &str) -> Result<&'v mut Vec<Value>, String> {
    let value = parent.entry(field).or_insert(Value::Null);
    if value.is_null() {
        *value = Value::Array(Vec::new());
    }
    value
        .as_array_mut()
        .ok_or_else(|| format!("{field} in its pod template must be a list"))
}

/// Kubernetes refuses two volumes of one name and two mounts at one path. The template's own stays.
fn add_missing(
    parent: &mut Map<String, Value>,
    field: &str,
    additions: &[Value],
    key: &str,
) -> Result<(), String> {
    if additions.is_empty() {
        return Ok(());
    }
    let items = list(parent, field)?;
    let taken: HashSet<_> = items.iter().map(|item| &item[key]).collect();
    let missing = additions.iter().filter(|item| !taken.contains(&item[key]));
    let missing: Vec<_> = missing.cloned().collect();
    items.extend(missing);
    Ok(())
}
