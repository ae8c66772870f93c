//! From a template, a config and a cluster to that cluster's agent.

mod decorate;
mod draft;
mod namespace;
mod proxy;
#[cfg(test)]
mod tests;
mod values;

use std::{collections::HashSet, sync::Arc};

use ocm_agent::{
    agent::Agent,
    deployment_config::{AddOnDeploymentConfig, ConfigError, Settings},
    manifest::Manifest,
    manifest_config::ManifestConfig,
    mirrors::{IMAGE_REGISTRIES_ANNOTATION, Mirrors},
};
use ocm_core::{
    Text,
    api::{
        addon::{DEFAULT_INSTALL_NAMESPACE, ManagedClusterAddOn},
        cluster::ManagedCluster,
    },
};

use self::{decorate::Decorator, draft::Draft, namespace::Relocation, values::Values};
use crate::{
    facts::{ClusterFacts, Fact},
    limits::{Growth, Total},
    tags::Substitution,
    template::{AddOnTemplate, Workload, in_manifest_configs},
};

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub addon: &'a ManagedClusterAddOn,
    pub cluster: &'a ManagedCluster,
    /// Read only if the template has [`facts`](crate::template::Template::facts).
    pub facts: &'a ClusterFacts,
    pub config: Option<&'a AddOnDeploymentConfig>,
    /// The `INSTALL_NAMESPACE` that the containers in the existing works were given.
    pub injected_namespace: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum RenderError {
    #[error("AddOnTemplate {template}: {problem}")]
    Template { template: Text, problem: String },
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(
        "ManagedCluster {cluster}: annotation {IMAGE_REGISTRIES_ANNOTATION} must be {{\"registries\":[{{\"source\":…,\"mirror\":…}}]}}: {error}"
    )]
    Registries {
        cluster: Text,
        error: serde_json::Error,
    },
    #[error(
        "ManagedCluster {cluster} has no {fact}, which AddOnTemplate {template} reads; set it, or end the tag with |default"
    )]
    MissingFact {
        cluster: Text,
        fact: Fact,
        template: Text,
    },
}

pub fn render(template: &AddOnTemplate, inputs: &Inputs<'_>) -> Result<Agent, RenderError> {
    let settings = Settings::with_rules(inputs.config)?;
    let cluster = &inputs.cluster.metadata;
    let annotation = cluster.annotations.get(IMAGE_REGISTRIES_ANNOTATION);
    let cluster_mirrors =
        Mirrors::from_annotation(annotation.map_or("", Text::as_str)).map_err(|error| {
            RenderError::Registries {
                cluster: cluster.name.clone(),
                error,
            }
        })?;
    let mirrors = settings.mirrors.as_ref().unwrap_or(&cluster_mirrors);
    let name = &template.metadata.name;
    let in_template = |problem: &String| RenderError::Template {
        template: name.clone(),
        problem: problem.clone(),
    };
    let registration = template.spec.registration.as_ref().map_err(in_template)?;
    let workload = template.spec.workload.as_ref().map_err(in_template)?;
    let values =
        Values::new(inputs, settings, registration.is_present, workload).map_err(|fact| {
            RenderError::MissingFact {
                cluster: cluster.name.clone(),
                fact: fact.clone(),
                template: name.clone(),
            }
        })?;

    let addon = inputs.addon.addon();
    let decorator = Decorator::new(addon, &values, registration, settings, mirrors);
    let (manifests, manifest_configs) =
        render_workload(workload, addon, &values, &decorator, settings)
            .map_err(|problem| in_template(&problem))?;
    Ok(Agent {
        namespace: (settings.namespace.clone()).unwrap_or_else(|| agent_namespace(&manifests)),
        manifests,
        manifest_configs,
        undefined_variables: values.undefined(),
        ..entitlements(template, addon)
    })
}

/// The agent's name, credentials and permissions alone, which no config or manifest can spoil.
pub fn entitlements(template: &AddOnTemplate, addon: &str) -> Agent {
    let mut agent = Agent {
        name: Agent::default_name(addon),
        ..Agent::default()
    };
    if let Ok(registration) = &template.spec.registration {
        agent.registrations.clone_from(&registration.credentials);
        agent.permissions.clone_from(&registration.permissions);
    }
    agent
}

fn render_workload(
    workload: &Workload,
    addon: &str,
    values: &Values<'_>,
    decorator: &Decorator<'_>,
    settings: &Settings,
) -> Result<(Vec<Arc<Manifest>>, Vec<ManifestConfig>), String> {
    let mut drafts = Vec::with_capacity(workload.sources.len());
    let mut total = Total::default();
    for source in &workload.sources {
        let draft = Draft::new(source, values).and_then(|mut draft| {
            decorator.decorate(&mut draft)?;
            total.add_manifest(draft.growth.bytes())?;
            Ok(draft)
        });
        drafts.push(draft.map_err(|problem| source.locate(problem))?);
    }

    let relocation = Relocation::new(settings.namespace.as_deref(), &drafts);
    let mut manifests = Vec::with_capacity(drafts.len());
    let mut total = Total::default();
    for (mut draft, source) in drafts.into_iter().zip(&workload.sources) {
        relocation.move_manifest(&mut draft);
        let manifest = draft.finish();
        (total.add_manifest(manifest.size())).map_err(|problem| source.locate(problem))?;
        manifests.push(manifest);
    }
    manifests.extend(relocation.missing_target(&manifests).map(Arc::new));
    for bundle in proxy::ca_bundles(addon, settings, &manifests) {
        (total.add_manifest(bundle.size()))
            .map_err(|problem| format!("{}, from proxyConfig.caBundle: {problem}", bundle.id()))?;
        manifests.push(Arc::new(bundle));
    }

    let configs = manifest_configs(&workload.manifest_configs, values, &relocation);
    Ok((
        last_of_each(manifests),
        configs.map_err(in_manifest_configs)?,
    ))
}

/// That of the first Deployment, or else of the first DaemonSet.
fn agent_namespace(manifests: &[Arc<Manifest>]) -> Text {
    let ids = manifests.iter().map(|manifest| manifest.id());
    ids.filter(|id| id.is_workload() && !id.namespace.is_empty())
        .min_by_key(|id| id.kind != "Deployment")
        .map_or_else(
            || DEFAULT_INSTALL_NAMESPACE.into(),
            |id| id.namespace.clone(),
        )
}

/// A work may hold an object only once.
fn last_of_each(mut manifests: Vec<Arc<Manifest>>) -> Vec<Arc<Manifest>> {
    let mut seen = HashSet::with_capacity(manifests.len());
    manifests.reverse();
    manifests.retain(|manifest| seen.insert(manifest.id().clone()));
    manifests.reverse();
    manifests
}

/// Identifiers are substituted and moved as the manifests that they name are.
fn manifest_configs(
    configs: &[ManifestConfig],
    values: &Values<'_>,
    relocation: &Relocation<'_>,
) -> Result<Vec<ManifestConfig>, String> {
    let mut substitution = Substitution {
        resolve: |name: &str| values.resolve(name),
        growth: &mut Growth::default(),
    };
    let mut configs = configs.to_vec();
    for config in &mut configs {
        let id = &mut config.resource_identifier;
        for part in [
            &mut id.group,
            &mut id.resource,
            &mut id.namespace,
            &mut id.name,
        ] {
            *part = substitution.text(part)?.into();
        }
        relocation.move_identifier(id);
    }
    Ok(configs)
}
