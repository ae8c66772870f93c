//! The spec of an AddOnTemplate, parsed once per version.

mod registration;

use std::{collections::BTreeSet, sync::Arc};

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
    limits::{Total, check_depth},
    tags::collect_names,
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
}

impl Workload {
    fn parse(spec: &mut Value) -> Result<Self, String> {
        let manifest_configs = Option::deserialize(&spec["agentSpec"]["manifestConfigs"])
            .map_err(|error| format!("spec.agentSpec.manifestConfigs: {error}"))?;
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
        Ok(Self {
            sources: sources.collect::<Result<_, String>>()?,
            manifest_configs: manifest_configs.unwrap_or_default(),
        })
    }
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
