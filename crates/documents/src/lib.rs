//! Reads objects from users' files, as `kubectl apply -f` does.

mod addon;
#[cfg(test)]
mod tests;
mod yaml;

use std::io::Read;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

pub use crate::addon::{V1ALPHA1, V1BETA1, implied_definition, to_v1alpha1};

/// Ten times the largest object that an API server takes.
const MAX_BYTES: usize = 32 << 20;

#[derive(Debug)]
pub struct Document {
    /// Such as `document 2` or `document 1, items[3]`.
    pub place: String,
    pub object: Value,
}

/// UTF-8, or UTF-16 with a byte-order mark.
pub fn read_text(from: impl Read) -> Result<String> {
    let mut bytes = Vec::new();
    from.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= MAX_BYTES,
        "it is larger than {} MiB; split it",
        MAX_BYTES >> 20
    );
    let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(!malformed, "it is not UTF-8; save it in that encoding");
    Ok(text.into_owned())
}

/// The objects in YAML or JSON text of one or more documents, with each `List` flattened.
pub fn parse(text: &str) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    let mut add = |(index, value): (usize, Result<Value>)| {
        let place = format!("document {}", index + 1);
        flatten(value.context(place.clone())?, place, &mut documents)
    };
    // JSON objects may follow each other with no `---`, which is not YAML.
    let json = serde_json::Deserializer::from_str(text).into_iter();
    match json.collect::<Result<Vec<yaml::Node>, _>>() {
        Ok(values) => values
            .into_iter()
            .map(|node| Ok(node.0))
            .enumerate()
            .try_for_each(add)?,
        Err(_) => yaml::documents(text).enumerate().try_for_each(&mut add)?,
    }
    Ok(documents)
}

/// As [`parse`], without their places.
pub fn parse_documents(text: &str) -> Result<Vec<Value>> {
    Ok(parse(text)?.into_iter().map(|at| at.object).collect())
}

fn flatten(mut object: Value, place: String, into: &mut Vec<Document>) -> Result<()> {
    for field in ["apiVersion", "kind"] {
        ensure!(object[field].is_string(), "{place}: no text in {field}");
    }
    let item_kind = object["kind"]
        .as_str()
        .and_then(|at| at.strip_suffix("List"));
    let item_kind = item_kind.map(String::from);
    match (item_kind, object.get_mut("items").map(Value::take)) {
        (Some(kind), Some(Value::Array(items))) => {
            for (index, mut item) in items.into_iter().enumerate() {
                // The API server leaves these out of the items of a typed list.
                if let Some(fields) = item.as_object_mut().filter(|_| !kind.is_empty()) {
                    fields.entry("kind").or_insert(kind.as_str().into());
                    (fields.entry("apiVersion")).or_insert(object["apiVersion"].clone());
                }
                flatten(item, format!("{place}, items[{index}]"), into)?;
            }
        }
        (_, items) => {
            if let Some(items) = items {
                object["items"] = items;
            }
            into.push(Document { place, object });
        }
    }
    Ok(())
}
