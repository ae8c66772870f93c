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
    limits::{Growth, Total},
    tags::Substitution,
    template::{AddOnTemplate, Template},
};

#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub addon: &'a ManagedClusterAddOn,
    pub cluster: &'a ManagedCluster,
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
    let agent = entitlements(template, inputs.addon.addon());
    complete(agent, &template.spec, inputs, settings, mirrors).map_err(|problem| {
        RenderError::Template {
            template: template.metadata.name.clone(),
            problem,
        }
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

fn complete(
    agent: Agent,
    template: &Template,
    inputs: &Inputs<'_>,
    settings: &Settings,
    mirrors: &Mirrors,
) -> Result<Agent, String> {
    let registration = template.registration.as_ref()?;
    let workload = template.workload.as_ref()?;
    let addon = inputs.addon.addon();
    let values = Values::new(inputs, settings, registration.is_present, workload);
    let decorator = Decorator::new(addon, &values, registration, settings, mirrors);

    let mut drafts = Vec::with_capacity(workload.sources.len());
    let mut total = Total::default();
    for source in &workload.sources {
        let draft = Draft::new(source, &values).and_then(|mut draft| {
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

    Ok(Agent {
        namespace: (settings.namespace.clone()).unwrap_or_else(|| agent_namespace(&manifests)),
        manifests: last_of_each(manifests),
        manifest_configs: manifest_configs(&workload.manifest_configs, &values, &relocation)
            .map_err(|problem| format!("spec.agentSpec.manifestConfigs: {problem}"))?,
        undefined_variables: values.undefined(),
        ..agent
    })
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
