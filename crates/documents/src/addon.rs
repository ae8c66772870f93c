//! The forms in which people write add-ons.

use anyhow::{Context, Result};
use serde_json::{Value, json};

pub const V1ALPHA1: &str = "addon.open-cluster-management.io/v1alpha1";
pub const V1BETA1: &str = "addon.open-cluster-management.io/v1beta1";
const GROUP: &str = "addon.open-cluster-management.io";
const INSTALL_NAMESPACE: &str = "addon.open-cluster-management.io/v1alpha1-install-namespace";

/// Converts the metadata and spec of an add-on kind as OCM's webhook does, and drops the status.
pub fn to_v1alpha1(object: &mut Value) -> Result<()> {
    let is_beta = object["apiVersion"] == V1BETA1;
    let is_install = object["kind"] == "ManagedClusterAddOn";
    let Some(fields) = object.as_object_mut().filter(|_| is_beta) else {
        return Ok(());
    };
    fields.insert("apiVersion".into(), V1ALPHA1.into());
    fields.remove("status");
    let annotations = object.pointer_mut("/metadata/annotations");
    let annotations = annotations
        .and_then(Value::as_object_mut)
        .filter(|_| is_install);
    let namespace = annotations.and_then(|all| all.remove(INSTALL_NAMESPACE));
    let Some(Value::Object(spec)) = object.get_mut("spec") else {
        return Ok(());
    };
    spec.extend(namespace.map(|namespace| ("installNamespace".into(), namespace)));
    if let Some(defaults) = spec.remove("defaultConfigs").filter(|at| !at.is_null()) {
        let defaults = (defaults.as_array()).context("spec.defaultConfigs is not a list")?;
        let supported = defaults.iter().map(supported_config).collect();
        spec.insert("supportedConfigs".into(), supported);
    }
    Ok(())
}

fn supported_config(default: &Value) -> Value {
    let group = default["group"].as_str().unwrap_or_default();
    let mut config = json!({"group": group, "resource": default["resource"]});
    let name = &default["name"];
    if !(name.is_null() || name == "" || name == "__reserved_no_default__") {
        config["defaultConfig"]["name"] = name.clone();
        if !default["namespace"].is_null() {
            config["defaultConfig"]["namespace"] = default["namespace"].clone();
        }
    }
    config
}

/// The ClusterManagementAddOn for a template that comes without one.
pub fn implied_definition(addon: &str, template: &str) -> Value {
    json!({
        "apiVersion": V1ALPHA1,
        "kind": "ClusterManagementAddOn",
        "metadata": {"name": addon},
        "spec": {"supportedConfigs": [
            {"group": GROUP, "resource": "addontemplates", "defaultConfig": {"name": template}},
            {"group": GROUP, "resource": "addondeploymentconfigs"},
        ]},
    })
}
