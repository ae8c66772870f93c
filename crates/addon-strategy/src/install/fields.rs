//! Changes only the fields that we render, or rendered before.
//!
//! Server-side apply would refuse a field that the CRD prunes, and would never remove one that
//! upstream wrote first. So each instance notes the shape of what was rendered, without its values.

use serde_json::{Map, Value};

pub fn shape(value: &Value) -> Value {
    match value {
        Value::Object(map) => map.iter().map(|(key, value)| (key, shape(value))).collect(),
        Value::Array(items) => items.iter().map(shape).collect(),
        _ => 0.into(),
    }
}

/// The merge patch that takes `live` to `wanted`, given the [`shape`] of what was wanted `before`.
pub fn changes(wanted: &Value, before: &Value, live: &Value) -> Map<String, Value> {
    let mut patch = Map::new();
    for (key, wanted) in wanted.as_object().into_iter().flatten() {
        let (before, live) = (&before[key], &live[key]);
        if wanted.is_object() && live.is_object() {
            patch.extend(nested(key, changes(wanted, before, live)));
        } else if !covers(live, wanted) || (before.is_array() && *before != shape(wanted)) {
            patch.insert(key.clone(), wanted.clone());
        }
    }
    for (key, before) in before.as_object().into_iter().flatten() {
        let Some(live) = live.get(key).filter(|_| wanted.get(key).is_none()) else {
            continue;
        };
        let inner = changes(&Value::Null, before, live);
        let is_removed = |key| inner.get(key).is_some_and(Value::is_null);
        if live
            .as_object()
            .is_none_or(|live| live.keys().all(is_removed))
        {
            patch.insert(key.clone(), Value::Null);
        } else {
            patch.extend(nested(key, inner));
        }
    }
    patch
}

fn nested(key: &str, patch: Map<String, Value>) -> Option<(String, Value)> {
    (!patch.is_empty()).then(|| (key.to_owned(), patch.into()))
}

/// Fields that were defaulted inside a list's items are no difference.
fn covers(live: &Value, wanted: &Value) -> bool {
    match (live, wanted) {
        (Value::Object(_), Value::Object(wanted)) => wanted
            .iter()
            .all(|(key, wanted)| covers(&live[key], wanted)),
        (Value::Array(live), Value::Array(wanted)) => {
            live.len() == wanted.len()
                && live
                    .iter()
                    .zip(wanted)
                    .all(|(live, wanted)| covers(live, wanted))
        }
        _ => live == wanted,
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, sample::select, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    #[test]
    fn others_fields_stay_and_ours_go() {
        for (before, wanted, live, patch) in [
            (
                json!(null),
                json!({"a": 1}),
                json!({"a": 1, "b": 2}),
                json!({}),
            ),
            (
                json!({"a": 1}),
                json!({"a": 1}),
                json!({"a": 2}),
                json!({"a": 1}),
            ),
            (
                json!({"a": 1, "b": 1}),
                json!({}),
                json!({"a": 1, "c": 1}),
                json!({"a": null}),
            ),
            (
                json!({"m": {"a": 1}}),
                json!({}),
                json!({"m": {"a": 1}}),
                json!({"m": null}),
            ),
            (
                json!({"m": {"a": 1}}),
                json!({}),
                json!({"m": {"a": 1, "b": 2}}),
                json!({"m": {"a": null}}),
            ),
            (
                json!(null),
                json!({"l": [{"a": 1}]}),
                json!({"l": [{"a": 1, "default": 2}]}),
                json!({}),
            ),
            (
                json!({"l": [{"a": 1}]}),
                json!({"l": [{}]}),
                json!({"l": [{"a": 1}]}),
                json!({"l": [{}]}),
            ),
            (
                json!({"l": [1]}),
                json!({"l": [1]}),
                json!({"l": [1, 2]}),
                json!({"l": [1]}),
            ),
        ] {
            assert_eq!(
                json!(changes(&wanted, &shape(&before), &live)),
                patch,
                "{wanted} {live}"
            );
        }
    }

    fn object() -> impl Strategy<Value = Value> {
        let map = |value| {
            collection::btree_map(select(vec!["a", "b"]), value, 0..3).prop_map(|map| json!(map))
        };
        let value = (0..3)
            .prop_map(Value::from)
            .prop_recursive(3, 12, 2, move |inner| {
                prop_oneof![
                    map(inner.clone()),
                    collection::vec(inner, 0..3).prop_map(Value::from)
                ]
            });
        map(value.boxed())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_patch_leaves_what_is_wanted_and_nothing_to_patch(before in object(), wanted in object()) {
            let mut live = before.clone();
            let patch = changes(&wanted, &shape(&before), &live);
            json_patch::merge(&mut live, &patch.into());
            prop_assert_eq!(&live, &wanted);
            prop_assert!(changes(&wanted, &shape(&wanted), &live).is_empty());
        }
    }
}
