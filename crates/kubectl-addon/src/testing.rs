//! A small add-on, for tests that need no server.

use ocm_documents::V1ALPHA1;
use serde_json::{Value, json};

pub const GROUP: &str = "addon.open-cluster-management.io";

pub fn template(name: &str, manifests: &[Value]) -> Value {
    json!({
        "apiVersion": V1ALPHA1, "kind": "AddOnTemplate", "metadata": {"name": name},
        "spec": {"addonName": "a", "agentSpec": {"workload": {"manifests": manifests}}},
    })
}

pub fn manifest(kind: &str, name: &str, fields: Value) -> Value {
    let mut manifest =
        json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": "own", "name": name}});
    json_patch::merge(&mut manifest, &fields);
    manifest
}

pub fn deployment(image: &str) -> Value {
    let pod = json!({"spec": {"containers": [{"name": "agent", "image": image}]}});
    manifest(
        "Deployment",
        "agent",
        json!({"apiVersion": "apps/v1", "spec": {"template": pod}}),
    )
}

/// Add-on `a`, whose default is this template.
pub fn definition(template: &str, placements: &[Value]) -> Value {
    let mut cma = ocm_documents::implied_definition("a", template);
    cma["spec"]["installStrategy"] = json!({"type": "Placements", "placements": placements});
    cma
}

pub fn placement(name: &str, configs: &[Value]) -> Value {
    json!({"namespace": "default", "name": name, "configs": configs})
}

pub fn template_id(name: &str) -> Value {
    json!({"group": GROUP, "resource": "addontemplates", "name": name})
}
