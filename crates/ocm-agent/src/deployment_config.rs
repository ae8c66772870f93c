//! The spec of an AddOnDeploymentConfig, parsed once per version.

use std::{collections::BTreeMap, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Toleration;
use ocm_core::{
    Kind, ObjectKey, Text, TextMap,
    api::{
        config::{Config, ConfigSpec},
        kinds, labels,
    },
};
use regex_lite::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value, json};

use crate::mirrors::Mirrors;

/// Every container of every cluster is matched against a list of rules.
const MAX_RULES: usize = 256;
/// The most memory that one compiled pattern may take.
const MAX_PATTERN_BYTES: usize = 64 * 1024;

pub type AddOnDeploymentConfig = Config<DeploymentConfig>;

#[derive(Debug)]
pub struct DeploymentConfig(Result<Settings, String>);

impl Default for DeploymentConfig {
    fn default() -> Self {
        Self(Err("spec: it could not be read".into()))
    }
}

impl ConfigSpec for DeploymentConfig {
    const KIND: Kind = kinds::ADDON_DEPLOYMENT_CONFIG;

    fn from_spec(spec: Value) -> Self {
        Self(Settings::parse(&spec))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("AddOnDeploymentConfig {config}: {problem}")]
pub struct ConfigError {
    pub config: ObjectKey,
    pub problem: String,
}

impl ConfigError {
    fn new(config: &AddOnDeploymentConfig, problem: &str) -> Self {
        Self {
            config: config.metadata.key(),
            problem: problem.into(),
        }
    }
}

#[derive(Debug, Default)]
pub struct Settings {
    pub variables: BTreeMap<String, String>,
    pub node_placement: NodePlacement,
    /// When present, even if empty, these replace the cluster's.
    pub mirrors: Option<Mirrors>,
    pub proxy: Proxy,
    /// `agentInstallNamespace`, unless empty.
    pub namespace: Option<Text>,
    pub resources: Rules<Value>,
    pub replicas: Rules<i32>,
}

impl Settings {
    /// The settings of an add-on's config. With no config, none is set.
    pub fn of(config: Option<&AddOnDeploymentConfig>) -> Result<&Self, ConfigError> {
        static NONE: LazyLock<Settings> = LazyLock::new(Settings::default);
        let Some(config) = config else {
            return Ok(&NONE);
        };
        let settings = config.spec.0.as_ref();
        settings.map_err(|problem| ConfigError::new(config, problem))
    }

    /// As [`Settings::of`], for an add-on that reads `resources` and `replicas` too.
    pub fn with_rules(config: Option<&AddOnDeploymentConfig>) -> Result<&Self, ConfigError> {
        let settings = Self::of(config)?;
        let problems = [&settings.resources.problem, &settings.replicas.problem];
        match config.zip(problems.into_iter().flatten().next()) {
            Some((config, problem)) => Err(ConfigError::new(config, problem)),
            None => Ok(settings),
        }
    }

    fn parse(spec: &Value) -> Result<Self, String> {
        let variables: Vec<Variable> = field(spec, "customizedVariables")?;
        let namespace: Text = field(spec, "agentInstallNamespace")?;
        if !namespace.is_empty() && !labels::is_dns_label(&namespace) {
            return Err("spec.agentInstallNamespace: must be the name of a namespace".into());
        }
        Ok(Self {
            variables: variables.into_iter().map(|v| (v.name, v.value)).collect(),
            node_placement: field(spec, "nodePlacement")?,
            mirrors: field(spec, "registries")?,
            proxy: field(spec, "proxyConfig")?,
            namespace: (!namespace.is_empty()).then_some(namespace),
            resources: Rules::parse(spec, "resourceRequirements", ResourceEntry::into_rule),
            replicas: Rules::parse(spec, "replicaConfigs", ReplicaEntry::into_rule),
        })
    }
}

/// One field of a spec, with its name in the error. A missing field is its type's default.
pub fn field<'a, T: Deserialize<'a> + Default>(spec: &'a Value, name: &str) -> Result<T, String> {
    Option::deserialize(&spec[name])
        .map(Option::unwrap_or_default)
        .map_err(|error| format!("spec.{name}: {error}"))
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    #[serde(default)]
    value: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct NodePlacement {
    node_selector: Option<TextMap>,
    tolerations: Option<Vec<Toleration>>,
}

impl NodePlacement {
    /// The fields of a pod spec to replace: each that is present, even if empty.
    pub fn pod_fields(&self) -> Map<String, Value> {
        [
            ("nodeSelector", json!(self.node_selector)),
            ("tolerations", json!(self.tolerations)),
        ]
        .into_iter()
        .filter(|(_, value)| !value.is_null())
        .map(|(field, value)| (field.into(), value))
        .collect()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Proxy {
    pub http_proxy: String,
    pub https_proxy: String,
    pub no_proxy: String,
    /// Decoded.
    #[serde(deserialize_with = "base64_text")]
    pub ca_bundle: String,
}

fn base64_text<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    // Go's decoder skips line breaks.
    let encoded = String::deserialize(from)?.replace(['\r', '\n'], "");
    let bytes = BASE64_STANDARD
        .decode(encoded)
        .map_err(|_| de::Error::custom("caBundle must be base64"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Values for the containers or workloads whose ID matches a pattern.
#[derive(Debug)]
pub struct Rules<T> {
    rules: Vec<(Regex, T)>,
    /// Kept apart from the config's own error, since not every add-on reads these rules.
    problem: Option<String>,
}

impl<T> Default for Rules<T> {
    fn default() -> Self {
        Self {
            rules: Vec::new(),
            problem: None,
        }
    }
}

impl<T> Rules<T> {
    /// A pattern that does not compile is skipped, as upstream skips it.
    fn parse<'a, E: Deserialize<'a>>(
        spec: &'a Value,
        name: &str,
        into_rule: fn(E) -> Result<(String, T), String>,
    ) -> Self {
        let compile = || {
            let entries: Vec<E> = field(spec, name)?;
            if entries.len() > MAX_RULES {
                return Err(format!(
                    "spec.{name}: has more than {MAX_RULES} entries; cover several with one *"
                ));
            }
            let mut rules = Vec::new();
            for entry in entries {
                let (pattern, value) =
                    into_rule(entry).map_err(|why| format!("spec.{name}: {why}"))?;
                let regex = RegexBuilder::new(&pattern)
                    .size_limit(MAX_PATTERN_BYTES)
                    .build();
                rules.extend(regex.ok().zip(Some(value)));
            }
            Ok(rules)
        };
        match compile() {
            Ok(rules) => Self {
                rules,
                problem: None,
            },
            Err(problem) => Self {
                rules: Vec::new(),
                problem: Some(problem),
            },
        }
    }

    /// The value of the last rule that matches the parts joined by colons.
    pub fn find(&self, id: &[&str]) -> Option<&T> {
        if self.rules.is_empty() {
            return None;
        }
        let id = id.join(":");
        let (_, value) = self.rules.iter().rfind(|(regex, _)| regex.is_match(&id))?;
        Some(value)
    }
}

#[derive(Deserialize)]
struct ResourceEntry {
    #[serde(rename = "containerID")]
    id: String,
    /// Goes into the user's manifest as it is.
    #[serde(default)]
    resources: Value,
}

impl ResourceEntry {
    fn into_rule(self) -> Result<(String, Value), String> {
        let parts = self.id.split(':');
        let parts: Vec<_> = parts.map(|p| if p == "*" { ".+" } else { p }).collect();
        if parts.len() != 3 {
            return Err(format!(
                "containerID {:?} must be <resource>:<workload>:<container>",
                self.id
            ));
        }
        Ok((format!("^{}$", parts.join(":")), self.resources))
    }
}

#[derive(Deserialize)]
struct ReplicaEntry {
    #[serde(rename = "workloadID")]
    id: String,
    replicas: i32,
}

impl ReplicaEntry {
    fn into_rule(self) -> Result<(String, i32), String> {
        if self.id.split(':').count() != 2 || self.replicas < 0 {
            return Err(format!(
                "workloadID {:?} must be <resource>:<workload>, with replicas of 0 or more",
                self.id
            ));
        }
        let literals: Vec<_> = self.id.split('*').map(regex_lite::escape).collect();
        Ok((format!("^{}$", literals.join(".*")), self.replicas))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_last_matching_resource_rule_wins() {
        let ids = ["*:*:*", "deployments:a.*:(x|y)", "deployments:(:x"];
        let entries = ids.map(|id| json!({"containerID": id, "resources": id}));
        let rules = Settings::parse(&json!({"resourceRequirements": entries}))
            .unwrap()
            .resources;
        assert_eq!(rules.problem, None);
        assert_eq!(rules.find(&["deployments", "ab", "y"]).unwrap(), ids[1]);
        assert_eq!(rules.find(&["deployments", "ab", "yz"]).unwrap(), ids[0]);
    }

    #[test]
    fn a_workload_id_is_a_glob() {
        let entries = json!([
            {"workloadID": "*:a*", "replicas": 2},
            {"workloadID": "deployments:a.b", "replicas": 0},
        ]);
        let rules = Settings::parse(&json!({"replicaConfigs": entries}))
            .unwrap()
            .replicas;
        assert_eq!(rules.find(&["deployments", "a.b"]), Some(&0));
        assert_eq!(rules.find(&["deployments", "a-b"]), Some(&2));
        assert_eq!(rules.find(&["deployments", "ba"]), None);
    }

    #[test]
    fn the_number_of_rules_is_limited() {
        for (count, is_refused) in [(MAX_RULES, false), (MAX_RULES + 1, true)] {
            let entries = vec![json!({"containerID": "a:b:c"}); count];
            let settings = Settings::parse(&json!({"resourceRequirements": entries})).unwrap();
            assert_eq!(settings.resources.problem.is_some(), is_refused);
        }
    }

    #[test]
    fn an_error_names_the_config_and_the_field() {
        let config = serde_json::from_value(json!({
            "metadata": {"namespace": "n", "name": "a"},
            "spec": {"proxyConfig": {"caBundle": "-----BEGIN"}},
        }));
        assert_eq!(
            Settings::of(Some(&config.unwrap()))
                .unwrap_err()
                .to_string(),
            "AddOnDeploymentConfig n/a: spec.proxyConfig: caBundle must be base64"
        );
    }
}
