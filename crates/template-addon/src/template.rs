//! The spec of an AddOnTemplate, parsed once per version.

mod registration;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    sync::Arc,
};

use ocm_agent::{manifest::Manifest, manifest_config::ManifestConfig};
use ocm_core::{
    Kind,
    api::{
        config::{Config, ConfigSpec},
        kinds,
    },
};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use self::registration::Registration;
use crate::{
    facts::{Fact, FactTag},
    limits::{Total, check_depth},
    tags::{collect_names, names_in_text},
};

pub type AddOnTemplate = Config<Template>;

/// The two halves fail apart, so that a bad manifest does not stop credentials from renewing.
#[derive(Debug)]
pub struct Template {
    pub(crate) workload: Result<Workload, String>,
    pub(crate) registration: Result<Registration, String>,
}

impl Default for Template {
    fn default() -> Self {
        let unreadable = || "spec: it could not be read".into();
        Self {
            workload: Err(unreadable()),
            registration: Err(unreadable()),
        }
    }
}

impl Template {
    /// The labels and claims that its tags read.
    pub fn facts(&self) -> impl Iterator<Item = &Fact> {
        let tags = self
            .workload
            .iter()
            .flat_map(|workload| workload.tags.values());
        tags.flatten().map(|tag| &tag.fact)
    }
}

impl ConfigSpec for Template {
    const KIND: Kind = kinds::ADDON_TEMPLATE;

    fn from_spec(mut spec: Value) -> Self {
        Self {
            registration: Registration::parse(&spec),
            workload: Workload::parse(&mut spec),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Workload {
    pub sources: Vec<Source>,
    pub manifest_configs: Vec<ManifestConfig>,
    /// Every tag by its content, with what it reads of the cluster unless it names a variable.
    pub tags: BTreeMap<String, Option<FactTag>>,
}

impl Workload {
    fn parse(spec: &mut Value) -> Result<Self, String> {
        let manifest_configs = Option::deserialize(&spec["agentSpec"]["manifestConfigs"])
            .map_err(in_manifest_configs)?;
        let manifests = spec.pointer_mut("/agentSpec/workload/manifests");
        let manifests = match manifests.map(Value::take).unwrap_or_default() {
            Value::Array(manifests) => manifests,
            Value::Null => Vec::new(),
            _ => return Err("spec.agentSpec.workload.manifests: must be a list".into()),
        };
        let mut total = Total::default();
        let sources = manifests.into_iter().enumerate().map(|(index, content)| {
            let source = Source::new(index, content);
            check_depth(source.manifest.content())
                .and_then(|()| total.add_manifest(source.manifest.size()))
                .map_err(|problem| source.locate(problem))?;
            Ok(source)
        });
        let sources: Vec<_> = sources.collect::<Result<_, String>>()?;
        let manifest_configs: Vec<_> = manifest_configs.unwrap_or_default();
        Ok(Self {
            tags: parse_tags(&sources, &manifest_configs)?,
            sources,
            manifest_configs,
        })
    }
}

fn parse_tags(
    sources: &[Source],
    configs: &[ManifestConfig],
) -> Result<BTreeMap<String, Option<FactTag>>, String> {
    let mut tags = BTreeMap::new();
    for source in sources {
        for tag in &source.tags {
            tags.insert(
                tag.clone(),
                FactTag::parse(tag).map_err(|problem| source.locate(problem))?,
            );
        }
    }
    let identifiers = configs.iter().map(|config| &config.resource_identifier);
    let parts = identifiers.flat_map(|id| [&id.group, &id.resource, &id.namespace, &id.name]);
    for tag in parts.flat_map(|part| names_in_text(part)) {
        tags.insert(
            tag.into(),
            FactTag::parse(tag).map_err(in_manifest_configs)?,
        );
    }
    Ok(tags)
}

pub(crate) fn in_manifest_configs(problem: impl Display) -> String {
    format!("spec.agentSpec.manifestConfigs: {problem}")
}

/// A manifest as the template has it.
#[derive(Debug)]
pub(crate) struct Source {
    index: usize,
    pub manifest: Arc<Manifest>,
    /// The names in its tags, so that a manifest which no value changes is never walked again.
    pub tags: Vec<String>,
}

impl Source {
    fn new(index: usize, content: Value) -> Self {
        let mut tags = BTreeSet::new();
        collect_names(&content, &mut tags);
        Self {
            index,
            tags: tags.into_iter().map(String::from).collect(),
            manifest: Arc::new(Manifest::new(content)),
        }
    }

    /// Says which manifest has a problem.
    pub fn locate(&self, problem: String) -> String {
        let (index, id) = (self.index, self.manifest.id());
        format!("spec.agentSpec.workload.manifests[{index}] ({id}): {problem}")
    }
}
