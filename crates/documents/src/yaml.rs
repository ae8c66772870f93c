//! YAML 1.1, which is what kubectl reads.

use std::fmt;

use anyhow::{Result, anyhow};
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::DuplicateKeyPolicy;

/// Empty documents are left out.
pub fn documents(text: &str) -> impl Iterator<Item = Result<Value>> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        // Resolves keys as it does values.
        no_schema: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // The lines around an error may be a Secret's.
        with_snippet: false,
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: 200_000 },
        budget: serde_saphyr::budget! {
            // Templates hold whole CRDs, whose schemas nest deeper than the default allows.
            max_depth: 120,
            max_documents: 20_000,
            // One anchor used many times is ordinary; the totals bound what aliases expand to.
            enforce_alias_anchor_ratio: false,
        },
    };
    serde_saphyr::iter_from_str_with_options(text, options).map(|document| match document {
        Ok(Node(value)) => Ok(value),
        Err(error) if error.budget_breach().is_some() => Err(anyhow!(
            "too large, too deeply nested or too much repeated by aliases: {error}"
        )),
        Err(error) => Err(anyhow!("{error}")),
    })
}

/// As a [`Value`], but a key is resolved like any scalar and then written as text: `on` is `true`.
pub struct Node(pub Value);

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(NodeVisitor).map(Self)
    }
}

struct NodeVisitor;

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value that JSON can hold")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// Go writes a whole number without its fraction, so `replicas: 2.0` is an integer.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        let is_whole = value.fract() == 0.0 && value.abs() < i64::MAX as f64;
        Ok(if is_whole {
            (value as i64).into()
        } else {
            value.into()
        })
    }

    fn visit_str<E>(self, value: &str) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(Node(item)) = items.next_element()? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(Node(key)) = entries.next_key()? {
            let key = match key {
                Value::String(key) => key,
                Value::Bool(_) | Value::Number(_) => key.to_string(),
                _ => {
                    let why = "a key is not text; put quotes around a value that starts with {{";
                    return Err(serde::de::Error::custom(why));
                }
            };
            map.insert(key, entries.next_value::<Node>()?.0);
        }
        Ok(map.into())
    }
}
