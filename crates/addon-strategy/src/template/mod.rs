//! A strategy's Go template, from source to manifest.
//!
//! An Addon's author has fewer rights than we do, so their values never pass through the YAML
//! parser. They are marked as the template reads them, swapped for numbered stand-ins in its
//! output, and put into the scalars of the parsed document.

mod data;
mod functions;
mod marks;
mod syntax;
mod yaml;

use std::sync::OnceLock;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use self::{syntax::Program, yaml::Document};
use crate::api::{Addon, ObjectType, Parameters};

/// Compiled on first use.
#[derive(Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Template {
    source: String,
    #[serde(skip)]
    compiled: OnceLock<anyhow::Result<Compiled>>,
}

impl PartialEq for Template {
    fn eq(&self, other: &Self) -> bool {
        self.source == other.source
    }
}

impl Template {
    pub fn is_empty(&self) -> bool {
        self.source.is_empty()
    }

    pub fn compiled(&self) -> anyhow::Result<&Compiled> {
        let compiled = self.compiled.get_or_init(|| Compiled::new(&self.source));
        compiled.as_ref().map_err(|error| anyhow!("{error:#}"))
    }
}

#[derive(Debug)]
pub struct Compiled {
    program: Program,
    /// What the template gives for a made-up Addon, and so must give for every real one.
    pub r#type: ObjectType,
}

/// What an instance is to hold: no type, name, namespace, status or nulls.
pub type Manifest = Map<String, Value>;

impl Compiled {
    fn new(source: &str) -> anyhow::Result<Self> {
        let program = Program::parse(source)?;
        let output = functions::execute(&program, &data::made_up())?;
        let r#type = type_of(&Document::parse(&output)?)?;
        Ok(Self { program, r#type })
    }

    pub fn render(&self, addon: &Addon, defaults: &Parameters) -> anyhow::Result<Manifest> {
        let output = functions::execute(&self.program, &data::of(addon, defaults))?;
        let document = Document::parse(&output)?;
        let found = type_of(&document)?;
        ensure!(
            found == self.r#type,
            "apiVersion and kind must not depend on the Addon, but {} became {found}",
            self.r#type
        );
        let mut manifest = document.fill()?;
        manifest.retain(|field, _| !matches!(field.as_str(), "apiVersion" | "kind" | "status"));
        if let Some(metadata) = manifest.get_mut("metadata") {
            keep_labels_and_annotations(metadata)?;
        }
        Ok(manifest)
    }
}

fn type_of(document: &Document) -> anyhow::Result<ObjectType> {
    let r#type = ObjectType {
        api_version: document.fixed_text("apiVersion")?,
        kind: document.fixed_text("kind")?,
    };
    ensure!(
        r#type.is_valid(),
        "{:?} is not a valid apiVersion and kind",
        r#type.to_string()
    );
    Ok(r#type)
}

fn keep_labels_and_annotations(metadata: &mut Value) -> anyhow::Result<()> {
    let metadata = metadata.as_object_mut().context("metadata is not a map")?;
    metadata.retain(|field, _| field != "name" && field != "namespace");
    for (field, value) in metadata.iter() {
        ensure!(
            field == "labels" || field == "annotations",
            "metadata.{field} is not supported: only labels and annotations are"
        );
        let entries = value
            .as_object()
            .with_context(|| format!("metadata.{field} is not a map"))?;
        if let Some((key, _)) = entries.iter().find(|(_, value)| !value.is_string()) {
            bail!("metadata.{field}.{key} is not text: put it in quotes");
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
