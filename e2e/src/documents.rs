//! Reads objects from text, as `kubectl apply -f` does.

use anyhow::{Result, anyhow, ensure};
use serde_json::Value;

/// The objects in YAML or JSON text of one or more documents, with each `List` flattened.
pub fn parse_documents(text: &str) -> Result<Vec<Value>> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        // Templates hold whole CRDs, whose schemas nest deeper than the default allows.
        budget: serde_saphyr::budget! { max_depth: 120 },
    };
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options)
        .map_err(|error| anyhow!("{}", error.to_string().trim_start_matches("error: ")))?;
    let mut objects = Vec::new();
    for mut document in documents {
        let is_list = document["kind"]
            .as_str()
            .is_some_and(|kind| kind.ends_with("List"));
        match document.get_mut("items") {
            Some(Value::Array(items)) if is_list => objects.append(items),
            _ => objects.push(document),
        }
    }
    for (index, object) in objects.iter().enumerate() {
        for field in ["/apiVersion", "/kind", "/metadata/name"] {
            ensure!(
                object.pointer(field).is_some_and(Value::is_string),
                "object {} has no text in {}",
                index + 1,
                field[1..].replace('/', ".")
            );
        }
    }
    Ok(objects)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_form_that_kubectl_reads_gives_the_same_objects() {
        let object = json!({"apiVersion": "v1", "kind": "A", "metadata": {"name": "a"}, "mode": 420, "tty": true});
        let yaml = "apiVersion: v1\nkind: A\nmetadata:\n  name: a\nmode: 0644\ntty: yes\n";
        for text in [
            format!("{yaml}---\n{yaml}"),
            format!("---\n# only a comment\n---\n{yaml}---\n{yaml}---\n"),
            format!("\u{feff}{yaml}---\n{yaml}").replace('\n', "\r\n"),
            format!(
                "{:#}",
                json!({"apiVersion": "v1", "kind": "List", "items": [object, object]})
            ),
        ] {
            assert_eq!(
                parse_documents(&text).unwrap(),
                [object.clone(), object.clone()],
                "{text}"
            );
        }
    }

    #[test]
    fn an_error_names_its_cause() {
        for (text, cause) in [
            (
                "apiVersion: v1\nkind: A\nmetadata: {}",
                "object 1 has no text in metadata.name",
            ),
            ("just words", "object 1 has no text in apiVersion"),
            ("kind: A\nkind: B", "line 2"),
        ] {
            let error = parse_documents(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
