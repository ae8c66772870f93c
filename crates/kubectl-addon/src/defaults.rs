//! The defaults of OCM's CRDs, for objects that no API server has seen.

use ocm_core::{Kind, api::addon::DEFAULT_INSTALL_NAMESPACE};
use serde_json::Value;

/// Those that change a hash or a manifest. `*` stands for each item of a list.
#[rustfmt::skip]
const DEFAULTS: [(&str, &str, &str); 7] = [
    ("AddOnDeploymentConfig", "spec.agentInstallNamespace", DEFAULT_INSTALL_NAMESPACE),
    ("ManagedClusterAddOn", "spec.installNamespace", DEFAULT_INSTALL_NAMESPACE),
    ("AddOnTemplate", "spec.agentSpec.deleteOption.propagationPolicy", "Foreground"),
    ("AddOnTemplate", "spec.agentSpec.manifestConfigs.*.feedbackScrapeType", "Poll"),
    ("AddOnTemplate", "spec.agentSpec.manifestConfigs.*.updateStrategy.type", "Update"),
    ("AddOnTemplate", "spec.agentSpec.manifestConfigs.*.updateStrategy.serverSideApply.fieldManager", "work-agent"),
    ("AddOnTemplate", "spec.agentSpec.manifestConfigs.*.updateStrategy.serverSideApply.ignoreFields.*.condition", "OnSpokePresent"),
];

pub fn apply(kind: &Kind, object: &mut Value) {
    drop_nulls(object);
    for (_, path, default) in DEFAULTS.iter().filter(|(of, ..)| *of == kind.kind) {
        set(object, path, default);
    }
}

/// As the server does wherever it has a schema, which it has not for manifests.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            let known = fields.iter_mut().filter(|(name, _)| *name != "manifests");
            known.for_each(|(_, field)| drop_nulls(field));
        }
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}

fn set(value: &mut Value, path: &str, default: &str) {
    match (value, path.split_once('.')) {
        (Value::Object(fields), None) => {
            fields.entry(path).or_insert(default.into());
        }
        (Value::Object(fields), Some((name, rest))) => {
            fields
                .get_mut(name)
                .into_iter()
                .for_each(|at| set(at, rest, default));
        }
        (Value::Array(items), Some(("*", rest))) => {
            items.iter_mut().for_each(|at| set(at, rest, default));
        }
        _ => {}
    }
}
