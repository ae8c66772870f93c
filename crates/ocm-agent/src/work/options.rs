//! The part of a work's spec beside its manifests: what to feed back, and what to leave behind.

use std::sync::Arc;

use ocm_core::{Text, api::list};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    manifest::{Manifest, ORPHAN_ANNOTATION},
    manifest_config::{FeedbackRule, JsonPath, ManifestConfig, ResourceIdentifier},
};

const HOOK_KEY: &str = "addon.open-cluster-management.io/addon-pre-delete";
const OLDER_HOOK_LABEL: &str = "open-cluster-management.io/addon-pre-delete";
const WELL_KNOWN: &str = "WellKnownStatus";
const JSON_PATHS: &str = "JSONPaths";
/// Feedback of our own, since a Job's well-known status does not tell failure from progress.
pub const JOB_FAILED: &str = "JobFailed";
pub const JOB_FAILURE: &str = "JobFailureReason";

/// Absent fields are written as `null`, so that a merge patch removes them.
#[derive(Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Options {
    #[serde(deserialize_with = "list")]
    manifest_configs: Vec<ManifestConfig>,
    delete_option: Option<DeleteOption>,
    /// Never ours: it would have the manifests applied as somebody else.
    executor: Option<Map<String, Value>>,
}

#[derive(Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeleteOption {
    propagation_policy: Text,
    selectively_orphans: Orphans,
}

#[derive(Debug, Default, PartialEq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Orphans {
    #[serde(deserialize_with = "list")]
    orphaning_rules: Vec<ResourceIdentifier>,
}

impl Options {
    /// The same for each of an add-on's deploy works. `own` are the add-on's manifest configs.
    pub fn for_deploy(manifests: &[&Arc<Manifest>], own: &[ManifestConfig]) -> Self {
        let workloads = manifests.iter().filter(|at| at.id().is_workload());
        let mut manifest_configs: Vec<_> = workloads.map(|at| well_known_status(at)).collect();
        for config in own {
            let same = manifest_configs
                .iter_mut()
                .find(|held| held.resource_identifier == config.resource_identifier);
            match same {
                Some(held) => merge(held, config),
                None => manifest_configs.push(config.clone()),
            }
        }
        let orphaning_rules: Vec<_> = manifests
            .iter()
            .filter(|manifest| manifest.annotation(ORPHAN_ANNOTATION).is_some())
            .map(|orphan| orphaning_rule(orphan, manifests))
            .collect();
        Self {
            manifest_configs,
            delete_option: (!orphaning_rules.is_empty()).then(|| DeleteOption {
                propagation_policy: "SelectivelyOrphan".into(),
                selectively_orphans: Orphans { orphaning_rules },
            }),
            executor: None,
        }
    }

    pub fn for_hooks(hooks: &[&Arc<Manifest>]) -> Self {
        let failed = |(name, field): (&str, &str)| JsonPath {
            name: name.into(),
            path: format!(r#".status.conditions[?(@.type=="Failed")].{field}"#).into(),
            ..JsonPath::default()
        };
        let configs = hooks.iter().map(|hook| {
            let mut config = well_known_status(hook);
            if hook.id().kind == "Job" {
                let paths = [(JOB_FAILED, "status"), (JOB_FAILURE, "reason")];
                config.feedback_rules.push(FeedbackRule {
                    r#type: JSON_PATHS.into(),
                    json_paths: paths.map(failed).into(),
                });
            }
            config
        });
        Self {
            manifest_configs: configs.collect(),
            ..Self::default()
        }
    }
}

/// Whether a manifest runs before the add-on is deleted, instead of being installed with it.
pub fn is_hook(manifest: &Manifest) -> bool {
    let id = manifest.id();
    (id.is("batch", "Job") || id.is("", "Pod"))
        && (manifest.annotation(HOOK_KEY))
            .or(manifest.label(HOOK_KEY))
            .or(manifest.label(OLDER_HOOK_LABEL))
            .is_some()
}

/// How the work agent names a manifest's object, with the resource guessed from the kind.
pub fn identify(manifest: &Manifest) -> ResourceIdentifier {
    let id = manifest.id();
    let kind = id.kind.to_lowercase();
    let resource = match kind.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'i', 'o', 'u']) => format!("{stem}ies"),
        _ if kind.ends_with("endpoints") => kind,
        _ if kind.ends_with('s') => format!("{kind}es"),
        _ => format!("{kind}s"),
    };
    ResourceIdentifier {
        group: id.group().into(),
        resource: resource.into(),
        namespace: id.namespace.clone(),
        name: id.name.clone(),
    }
}

/// A wrong resource would have the object deleted, so a CRD among the manifests beats the guess.
fn orphaning_rule(orphan: &Manifest, manifests: &[&Arc<Manifest>]) -> ResourceIdentifier {
    let mut rule = identify(orphan);
    let plural = manifests
        .iter()
        .filter(|crd| {
            crd.id()
                .is("apiextensions.k8s.io", "CustomResourceDefinition")
        })
        .map(|crd| &crd.content()["spec"])
        .find(|spec| spec["group"] == *rule.group && spec["names"]["kind"] == *orphan.id().kind)
        .and_then(|spec| spec["names"]["plural"].as_str());
    if let Some(plural) = plural {
        rule.resource = plural.into();
    }
    rule
}

fn well_known_status(manifest: &Manifest) -> ManifestConfig {
    ManifestConfig {
        resource_identifier: identify(manifest),
        feedback_rules: vec![FeedbackRule {
            r#type: WELL_KNOWN.into(),
            json_paths: Vec::new(),
        }],
        ..ManifestConfig::default()
    }
}

fn merge(held: &mut ManifestConfig, added: &ManifestConfig) {
    for rule in &added.feedback_rules {
        let rules = &mut held.feedback_rules;
        let mut rule = rule.clone();
        rule.json_paths.retain(|path| {
            let mut paths = rules.iter().flat_map(|rule| &rule.json_paths);
            paths.all(|held| held.name != path.name)
        });
        let adds_nothing = match &*rule.r#type {
            WELL_KNOWN => rules.iter().any(|held| held.r#type == WELL_KNOWN),
            JSON_PATHS => rule.json_paths.is_empty(),
            _ => false,
        };
        if !adds_nothing {
            rules.push(rule);
        }
    }
    held.condition_rules
        .extend_from_slice(&added.condition_rules);
    if added.update_strategy.is_some() {
        held.update_strategy = added.update_strategy.clone();
    }
    if !added.feedback_scrape_type.is_empty() {
        held.feedback_scrape_type = added.feedback_scrape_type.clone();
    }
}
