//! Hides the values of Secrets as `kubectl diff` does, wherever in a manifest they are nested.

use serde_json::Value;

/// `other` is the same object on the other side of the change, and `side` names this one.
pub fn masked(value: &Value, other: &Value, side: &str) -> Value {
    match value {
        Value::Object(fields) => {
            let is_secret = value["kind"] == "Secret";
            let field = |(name, field): (&String, &Value)| {
                let shown = match name.as_str() {
                    "data" | "stringData" if is_secret => hidden_each(field, &other[name], side),
                    // It repeats the whole object as text.
                    "kubectl.kubernetes.io/last-applied-configuration" => {
                        hidden(field, &other[name], side)
                    }
                    _ => masked(field, &other[name], side),
                };
                (name.clone(), shown)
            };
            fields.iter().map(field).collect()
        }
        Value::Array(items) => {
            let items = items.iter().enumerate();
            items
                .map(|(at, item)| masked(item, &other[at], side))
                .collect()
        }
        _ => value.clone(),
    }
}

fn hidden_each(values: &Value, others: &Value, side: &str) -> Value {
    let Some(values) = values.as_object() else {
        return hidden(values, others, side);
    };
    let values = values.iter();
    values
        .map(|(key, value)| (key.clone(), hidden(value, &others[key], side)))
        .collect()
}

fn hidden(value: &Value, other: &Value, side: &str) -> Value {
    if other.is_null() || other == value {
        "***".into()
    } else {
        format!("*** ({side})").into()
    }
}
