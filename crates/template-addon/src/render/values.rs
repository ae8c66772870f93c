//! What a template's tags stand for on one cluster.

use std::{borrow::Cow, collections::BTreeMap};

use ocm_agent::deployment_config::Settings;
use ocm_core::{Text, api::addon::DEFAULT_INSTALL_NAMESPACE};

use super::Inputs;
use crate::{facts::Fact, template::Workload};

const HUB_KUBECONFIG: &str = "HUB_KUBECONFIG";
const CLUSTER_NAME: &str = "CLUSTER_NAME";
const INSTALL_NAMESPACE: &str = "INSTALL_NAMESPACE";

pub struct Values<'a> {
    /// The tags to replace. `None` is a variable that nothing defines.
    tags: BTreeMap<&'a str, Option<Cow<'a, str>>>,
    /// What each container is told, in order.
    pub environment: Vec<(&'static str, &'a str)>,
}

impl<'a> Values<'a> {
    /// Fails with a label or claim that the cluster lacks, if its tag has no default.
    pub fn new(
        inputs: &Inputs<'a>,
        settings: &'a Settings,
        is_registered: bool,
        workload: &'a Workload,
    ) -> Result<Self, &'a Fact> {
        let custom = |name: &str| settings.variables.get(name).map(String::as_str);
        let cluster = inputs.cluster.metadata.name.as_str();
        let kubeconfig = custom(HUB_KUBECONFIG)
            .or(is_registered.then_some("/managed/hub-kubeconfig/kubeconfig"));
        let namespace = (settings.namespace.as_deref())
            .or(custom(INSTALL_NAMESPACE))
            .or(inputs.addon.spec.install_namespace())
            .unwrap_or(DEFAULT_INSTALL_NAMESPACE);

        let mut environment = Vec::new();
        if let Some(kubeconfig) = kubeconfig.filter(|_| is_registered) {
            environment.push((HUB_KUBECONFIG, kubeconfig));
        }
        environment.push((CLUSTER_NAME, cluster));
        // Up to 0.13 every agent got it, and taking it away would restart them. Another value is
        // left over from an override, and goes with it.
        if settings.namespace.is_some() || inputs.injected_namespace == Some(namespace) {
            environment.push((INSTALL_NAMESPACE, namespace));
        }

        let mut tags = BTreeMap::new();
        for (name, fact_tag) in &workload.tags {
            let name = name.as_str();
            if let Some(tag) = fact_tag {
                let value = inputs.facts.get(&tag.fact).or(tag.default.as_deref());
                tags.insert(name, Some(value.ok_or(&tag.fact)?.into()));
                continue;
            }
            let value = match name {
                HUB_KUBECONFIG => kubeconfig,
                CLUSTER_NAME => Some(cluster),
                INSTALL_NAMESPACE => Some(namespace),
                _ => custom(name),
            };
            if value.is_some() || looks_like_variable(name) {
                tags.insert(name, value.map(unescape));
            }
        }
        Ok(Self { tags, environment })
    }

    /// `None` for a tag that stays text.
    pub fn resolve(&self, name: &str) -> Option<&str> {
        Some(self.tags.get(name)?.as_deref().unwrap_or_default())
    }

    pub fn undefined(&self) -> Vec<Text> {
        let undefined = self.tags.iter().filter(|(_, value)| value.is_none());
        undefined.map(|(&name, _)| name.into()).collect()
    }
}

/// Shipped templates rely on `{{LOG_LEVEL}}` becoming empty. Grafana's `{{instance}}` and
/// Prometheus' `{{ $value }}` are not ours to touch.
fn looks_like_variable(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && name.contains(|c: char| c.is_ascii_uppercase())
}

/// Upstream pastes values into JSON text, so the ones in use are escaped by hand.
fn unescape(value: &str) -> Cow<'_, str> {
    if !value.contains('\\') {
        return value.into();
    }
    serde_json::from_str(&format!("\"{value}\"")).map_or(value.into(), Cow::Owned)
}
