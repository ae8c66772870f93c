//! Our Addon and AddonStrategy CRDs against KubeSphere's.

use ocm_e2e::Api;
use ocm_e2e::kubesphere::{ADDON, STRATEGY, our_crd, upstreams_crd};
use ocm_e2e::prelude::{Context, Hub, Result, Value, json};

#[tokio::test]
async fn our_crds_accept_and_keep_the_same_fields() -> Result<()> {
    let hub = Hub::builder().without_crds().start().await?;
    for (kind, namespace) in [(ADDON, "default"), (STRATEGY, "")] {
        let theirs = upstreams_crd(kind)?.context("OCM_REFERENCE_DIR is not set")?;
        let mut ours = our_crd(kind)?;
        assert_eq!(essence(&ours["spec"]), essence(&theirs["spec"]), "{kind}");

        let full = sample(&theirs["spec"]["versions"][0]["schema"]["openAPIV3Schema"]);
        ours["spec"]["group"] = "ours.example".into();
        ours["metadata"]["name"] = format!("{}.ours.example", kind.plural).into();
        hub.install_crds([ours, theirs]).await?;
        for (content, accepted) in [
            (full, true),
            (json!({}), true),
            (
                json!({"spec": {"version": null, "available": null, "parameters": {"a": null}}}),
                true,
            ),
            (json!({"spec": {"parameters": {"a": 1}}}), false),
            (json!({"spec": {"version": 1, "available": "yes"}}), false),
        ] {
            let mut outcomes = Vec::new();
            for api_version in ["ours.example/v1alpha3", kind.api_version] {
                let kind = ocm_e2e::Kind {
                    api_version,
                    ..kind
                };
                let mut object = content.clone();
                object["metadata"] = json!({"name": "a"});
                (object["apiVersion"], object["kind"]) = (api_version.into(), kind.name.into());
                let dry_run = format!("{}?dryRun=All", kind.collection(namespace));
                let kept = hub.post(&dry_run, &object).await;
                outcomes.push(
                    kept.map(|kept| ["spec", "status", "unknown"].map(|field| kept[field].clone()))
                        .map_err(|error| Api::status_code(&error)),
                );
            }
            assert_eq!(outcomes[0], outcomes[1], "{kind} {content}");
            assert_eq!(outcomes[0].is_ok(), accepted, "{kind} {content}");
        }
    }
    Ok(())
}

/// Less descriptions, and `subresources: {}`.
fn essence(value: &Value) -> Value {
    match value {
        Value::Array(items) => items.iter().map(essence).collect(),
        Value::Object(fields) => fields
            .iter()
            .filter(|(key, value)| *key != "description" && **value != json!({}))
            .map(|(key, value)| (key, essence(value)))
            .collect(),
        other => other.clone(),
    }
}

/// An object with every field of a schema, and an unknown one at each level.
fn sample(schema: &Value) -> Value {
    match schema["type"].as_str() {
        Some("object") => {
            let fields = schema["properties"].as_object().into_iter().flatten();
            let mut object: Value = fields.map(|(key, field)| (key, sample(field))).collect();
            object["unknown"] = "text".into();
            object
        }
        Some("boolean") => true.into(),
        _ => "text".into(),
    }
}
