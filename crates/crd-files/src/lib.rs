//! Generates the chart's CRDs from Rust types.
//!
//! A controller derives `JsonSchema` under `cfg(test)` and calls [`Crd::ensure_current`] from a
//! test, so no shipped binary holds schemars. `UPDATE_CRDS=1 cargo test` rewrites the files.

use std::{env, fs, path::Path};

use anyhow::{Context, ensure};
use ocm_core::Kind;
use schemars::{JsonSchema, Schema, generate::SchemaSettings, transform::RecursiveTransform};
use serde_json::{Value, json};

const FOLDER: &str = "charts/ocm-controllers/files/crds";
const UPDATE: &str = "UPDATE_CRDS";

pub struct Crd {
    file: String,
    definition: Value,
}

impl Crd {
    /// `T` is the whole object, with its `metadata` marked `#[schemars(skip)]`.
    pub fn namespaced<T: JsonSchema>(kind: &Kind) -> Self {
        Self::new::<T>(kind, "Namespaced")
    }

    pub fn cluster_scoped<T: JsonSchema>(kind: &Kind) -> Self {
        Self::new::<T>(kind, "Cluster")
    }

    fn new<T: JsonSchema>(kind: &Kind, scope: &str) -> Self {
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": kind.to_string()},
            "spec": {
                "group": kind.group,
                "scope": scope,
                "names": {
                    "kind": kind.kind,
                    "listKind": format!("{}List", kind.kind),
                    "plural": kind.resource,
                    "singular": kind.kind.to_lowercase(),
                },
                "versions": [{
                    "name": kind.version,
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": schema::<T>()},
                }],
            },
        });
        Self {
            file: format!("{FOLDER}/{kind}.yaml"),
            definition,
        }
    }

    pub fn short_names(mut self, names: &[&str]) -> Self {
        self.definition["spec"]["names"]["shortNames"] = json!(names);
        self
    }

    pub fn status_subresource(mut self) -> Self {
        self.definition["spec"]["versions"][0]["subresources"] = json!({"status": {}});
        self
    }

    /// Text columns for `kubectl get`: headings and JSONPaths.
    pub fn columns(mut self, columns: &[(&str, &str)]) -> Self {
        self.definition["spec"]["versions"][0]["additionalPrinterColumns"] = columns
            .iter()
            .map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path}))
            .collect();
        self
    }

    /// Fails unless the chart's file is what the type gives.
    pub fn ensure_current(&self) -> anyhow::Result<()> {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        let path = root.join(&self.file);
        let wanted = format!(
            "# Generated from Rust types by `{UPDATE}=1 cargo test`. Do not edit.\n{}",
            serde_saphyr::to_string(&self.definition)?
        );
        if env::var_os(UPDATE).is_some() {
            fs::create_dir_all(root.join(FOLDER))?;
            fs::write(&path, &wanted)?;
        }
        let advice = || format!("{} is stale: run this test with {UPDATE}=1", self.file);
        let held = fs::read_to_string(&path).with_context(advice)?;
        ensure!(held == wanted, advice());
        Ok(())
    }
}

fn schema<T: JsonSchema>() -> Value {
    let mut schema = SchemaSettings::openapi3()
        .with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None))
        .with_transform(RecursiveTransform(make_structural))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value();
    for (field, r#type) in [
        ("apiVersion", "string"),
        ("kind", "string"),
        ("metadata", "object"),
    ] {
        schema["properties"][field] = json!({"type": r#type});
    }
    schema
}

fn make_structural(schema: &mut Schema) {
    let Some(keywords) = schema.as_object_mut() else {
        return;
    };
    // Rust's defaults and `Option`s describe how we read; in a CRD they change what is stored.
    keywords.retain(|keyword, _| !matches!(keyword.as_str(), "default" | "nullable" | "title"));
    // What `serde_json::Value` and `serde_json::Map` give.
    let open = keywords.get("additionalProperties") == Some(&Value::Bool(true));
    if open || !keywords.contains_key("type") {
        keywords.remove("additionalProperties");
        keywords.insert("type".into(), "object".into());
        keywords.insert("x-kubernetes-preserve-unknown-fields".into(), true.into());
    }
}
