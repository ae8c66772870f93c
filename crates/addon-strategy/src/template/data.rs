//! An Addon as a template sees it, under Go's field names.
//!
//! gotmpl has only maps, while Go tells a struct's unknown field (an error) from a map's missing
//! key (nothing). So a struct is a function from a field's name to its value.

use std::sync::Arc;

use gotmpl::{TemplateError, ToValue, Value};
use ocm_core::TextMap;

use crate::api::{Addon, Parameters};

const OWN_PREFIX: &str = "ocm-controllers.io/";
const ANYTHING: &str = "x";

pub fn of(addon: &Addon, defaults: &Parameters) -> Value {
    // What we note on the Addon must not change what it renders.
    let users = |map: &TextMap| {
        let entries = map.iter().filter(|(key, _)| !key.starts_with(OWN_PREFIX));
        map_of(entries.map(|(key, value)| (key.as_str(), value.as_str())))
    };
    let parameters = defaults.iter().chain(&addon.spec.parameters);
    let maps = [
        users(&addon.metadata.labels),
        users(&addon.metadata.annotations),
        map_of(parameters.map(|(key, value)| (key.as_str(), value.as_str()))),
    ];
    build(addon, |text| text.to_value(), maps)
}

/// An Addon with something in every field, and under every key of its maps. A list, which no real
/// Addon has, stands for such a map.
pub fn made_up() -> Value {
    let map = || [ANYTHING].to_value();
    build(
        &Addon::default(),
        |_| ANYTHING.to_value(),
        [map(), map(), map()],
    )
}

/// A struct's field or a map's entry.
pub fn lookup(within: &Value, name: &str) -> gotmpl::Result<Value> {
    match within {
        Value::Function(fields) => fields(&[name.to_value()]),
        Value::Map(entries) => Ok(entries.get(name).cloned().unwrap_or_else(|| "".to_value())),
        Value::List(_) => Ok(ANYTHING.to_value()),
        _ => Err(TemplateError::Exec(format!("text has no field {name}"))),
    }
}

/// A map's entries, in the order of their keys.
pub fn entries(of: &Value) -> Option<Vec<(Arc<str>, Value)>> {
    match of {
        Value::Map(map) => Some(
            map.iter()
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
        ),
        Value::List(_) => Some(vec![(ANYTHING.into(), ANYTHING.to_value())]),
        _ => None,
    }
}

fn build(addon: &Addon, text: fn(&str) -> Value, maps: [Value; 3]) -> Value {
    let [labels, annotations, parameters] = maps;
    let mut fields = vec![
        ("Name", text(&addon.metadata.name)),
        ("Namespace", text(&addon.metadata.namespace)),
        ("Labels", labels),
        ("Annotations", annotations),
    ];
    let spec = vec![
        ("Version", text(&addon.spec.version)),
        ("ExternalAddress", text(&addon.spec.external_address)),
        (
            "Strategy",
            struct_of(vec![("Name", text(&addon.spec.strategy.name))]),
        ),
        ("Parameters", parameters),
    ];
    fields.extend([
        ("ObjectMeta", struct_of(fields.clone())),
        ("Spec", struct_of(spec)),
        (
            "Status",
            struct_of(vec![("Phase", text(&addon.status.phase))]),
        ),
    ]);
    struct_of(fields)
}

fn struct_of(fields: Vec<(&'static str, Value)>) -> Value {
    Value::Function(Arc::new(move |name| {
        let name = name.first().and_then(Value::as_str).unwrap_or_default();
        let found = fields.iter().find(|(field, _)| *field == name);
        found.map(|(_, value)| value.clone()).ok_or_else(|| {
            let known: Vec<_> = fields.iter().map(|(field, _)| *field).collect();
            TemplateError::Exec(format!("no field {name}; there are {}", known.join(", ")))
        })
    }))
}

/// The last value of a key wins.
fn map_of<'a>(entries: impl Iterator<Item = (&'a str, &'a str)>) -> Value {
    let mut map = std::collections::BTreeMap::new();
    map.extend(entries.map(|(key, value)| (key.into(), value.to_value())));
    Value::Map(Arc::new(map))
}
