//! Removes from objects what carries no meaning, and keys lists whose order carries none.

use ocm_e2e::Kind;
use ocm_e2e::prelude::*;
use serde_json::Map;

pub fn object(kind: Kind, object: &Value) -> Value {
    let mut object = object.clone();
    remove(&mut object, "", &["apiVersion", "kind"]);
    remove(
        &mut object,
        "metadata",
        &["uid", "resourceVersion", "generation", "creationTimestamp"],
    );
    remove(&mut object, "metadata.ownerReferences.*", &["uid"]);
    for conditions in [
        "status.conditions",
        "status.installProgressions.*.conditions",
    ] {
        remove(
            &mut object,
            &format!("{conditions}.*"),
            &["lastTransitionTime"],
        );
        key_by(&mut object, conditions, &["type"]);
    }
    key_by(
        &mut object,
        "status.installProgressions.*.configReferences",
        &["resource"],
    );
    key_by(&mut object, "status.installProgressions", &["name"]);
    key_by(&mut object, "status.supportedConfigs", &["resource"]);
    if kind == WORK {
        // That is the agent's.
        remove(&mut object, "", &["status"]);
        remove_if(&mut object, "spec", &["manifestConfigs"], &json!([]));
        visit(&mut object, "spec.workload.manifests.*", &mut manifest);
        key_by(
            &mut object,
            "spec.workload.manifests",
            &["kind", "metadata/name"],
        );
        key_by(
            &mut object,
            "spec.manifestConfigs",
            &["resourceIdentifier/resource", "resourceIdentifier/name"],
        );
        key_by(
            &mut object,
            "spec.deleteOption.selectivelyOrphans.orphaningRules",
            &["resource", "name"],
        );
    }
    object
}

/// Upstream passes these two kinds through Go types, which changes their text but not their pods.
fn manifest(manifest: &mut Value) {
    if manifest["apiVersion"] != "apps/v1"
        || !matches!(text(&manifest["kind"]), "Deployment" | "DaemonSet")
    {
        return;
    }
    remove(manifest, "", &["status"]);
    remove_if(
        manifest,
        "spec",
        &["strategy", "updateStrategy"],
        &json!({}),
    );
    for metadata in ["metadata", "spec.template.metadata"] {
        remove_if(
            manifest,
            metadata,
            &["creationTimestamp", "annotations"],
            &Value::Null,
        );
    }
    remove_if(manifest, "spec.template.spec", &["hostPID"], &json!(false));
    for containers in ["containers", "initContainers"] {
        visit(
            manifest,
            &format!("spec.template.spec.{containers}.*"),
            &mut |container| {
                remove_if(container, "", &["resources"], &json!({}));
                remove_if(container, "env.*", &["value"], &json!(""));
                remove_if(container, "volumeMounts.*", &["readOnly"], &json!(false));
                visit(container, "resources.*.*", &mut quantity);
            },
        );
    }
}

/// In thousandths, however it was spelled.
fn quantity(value: &mut Value) {
    const UNITS: [(&str, f64); 8] = [
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("", 1.0),
    ];
    let spelled = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    let amount = UNITS
        .iter()
        .find_map(|(unit, factor)| Some(spelled.strip_suffix(unit)?.parse::<f64>().ok()? * factor));
    if let Some(amount) = amount {
        *value = format!("{:.0}m", amount * 1000.0).into();
    }
}

/// Calls `edit` on each value at a dotted path, in which `*` stands for every item or field.
fn visit(value: &mut Value, path: &str, edit: &mut dyn FnMut(&mut Value)) {
    let (step, rest) = path.split_once('.').unwrap_or((path, ""));
    match (step, value) {
        ("", value) => edit(value),
        ("*", Value::Array(items)) => items.iter_mut().for_each(|item| visit(item, rest, edit)),
        ("*", Value::Object(fields)) => fields
            .values_mut()
            .for_each(|field| visit(field, rest, edit)),
        (_, value) => value
            .get_mut(step)
            .into_iter()
            .for_each(|field| visit(field, rest, edit)),
    }
}

fn retain(value: &mut Value, path: &str, keep: impl Fn(&str, &Value) -> bool) {
    visit(value, path, &mut |value| {
        if let Value::Object(fields) = value {
            fields.retain(|name, field| keep(name, field));
        }
    });
}

fn remove(value: &mut Value, path: &str, names: &[&str]) {
    retain(value, path, |name, _| !names.contains(&name));
}

fn remove_if(value: &mut Value, path: &str, names: &[&str], equal_to: &Value) {
    retain(value, path, |name, field| {
        !(names.contains(&name) && field == equal_to)
    });
}

/// Turns a list into an object whose keys are made of each item's `fields`.
fn key_by(value: &mut Value, path: &str, fields: &[&str]) {
    visit(value, path, &mut |list| {
        let mut keyed = Map::new();
        let mut items = items(list).to_vec();
        // So that namesakes get the same number on both sides.
        items.sort_by_cached_key(|item| item.pointer("/metadata/namespace").map(Value::to_string));
        for item in items {
            let parts: Vec<_> = fields
                .iter()
                .map(|field| item.pointer(&format!("/{field}")).map_or("", text))
                .collect();
            let mut key = format!("[{}]", parts.join("/"));
            while keyed.contains_key(&key) {
                key.push('\'');
            }
            keyed.insert(key, item);
        }
        *list = keyed.into();
    });
}
