//! Objects for tests.

use ocm_core::{
    Text, Timestamp,
    api::{
        addon::ConfigReference, config::ConfigId, decision::PlacementDecision, kinds::ADDON_GROUP,
        work,
    },
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{
    configs::Revision,
    records::{Placement, Work},
    selection::{GROUP_INDEX_LABEL, GROUP_NAME_LABEL, Selection},
};

pub fn parse<T: DeserializeOwned>(object: &Value) -> T {
    T::deserialize(object).unwrap()
}

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// `t…` is a template, `d…` a deployment config, and any other name a ConfigMap.
pub fn config(name: &str) -> Value {
    let (group, resource) = match name.as_bytes()[0] {
        b't' => (ADDON_GROUP, "addontemplates"),
        b'd' => (ADDON_GROUP, "addondeploymentconfigs"),
        _ => ("", "configmaps"),
    };
    json!({"group": group, "resource": resource, "name": name})
}

pub fn configs(names: &[&str]) -> Value {
    names.iter().map(|name| config(name)).collect()
}

/// `spec.supportedConfigs` with these defaults.
pub fn defaults(names: &[&str]) -> Value {
    let supported = |name: &&str| {
        let mut supported = config(name);
        supported["defaultConfig"] = json!({"name": name});
        supported
    };
    names.iter().map(supported).collect()
}

/// A reference from `name@hash`.
pub fn reference(version: &str) -> Value {
    let (name, hash) = version.split_once('@').unwrap();
    let mut reference = config(name);
    reference["desiredConfig"] = json!({"name": name, "specHash": hash});
    reference
}

/// The same, applied.
pub fn applied(version: &str) -> Value {
    let mut reference = reference(version);
    reference["lastAppliedConfig"] = reference["desiredConfig"].clone();
    reference
}

/// Every config exists and has hash `h`, unless its name ends in `missing`.
pub fn lookup(id: &ConfigId) -> Option<Revision> {
    (!id.name.ends_with("missing")).then(|| Revision {
        hash: "h".into(),
        generation: 3,
    })
}

/// A scheduled Placement with groups of named decisions, each of at most `size` clusters.
pub fn schedule(groups: &[(&str, Vec<Text>)], size: usize) -> (Placement, Vec<PlacementDecision>) {
    let (mut decisions, mut statuses) = (Vec::new(), Vec::new());
    for (index, (group, clusters)) in groups.iter().enumerate() {
        let labels = json!({GROUP_INDEX_LABEL: index.to_string(), GROUP_NAME_LABEL: group});
        let mut names = Vec::new();
        for chunk in clusters.chunks(size) {
            let name = format!("decision-{}", decisions.len());
            decisions.push(PlacementDecision {
                metadata: parse(&json!({"name": name, "labels": labels})),
                clusters: chunk.to_vec(),
            });
            names.push(name);
        }
        statuses.push(json!({
            "decisionGroupIndex": index, "decisionGroupName": group,
            "decisions": names, "clusterCount": clusters.len(),
        }));
    }
    let count: usize = groups.iter().map(|(_, clusters)| clusters.len()).sum();
    let status = json!({"numberOfSelectedClusters": count, "decisionGroups": statuses});
    (parse(&json!({"status": status})), decisions)
}

/// Each letter is a cluster.
pub fn clusters(letters: &str) -> Vec<Text> {
    Vec::from_iter(letters.chars().map(|letter| letter.to_string().into()))
}

pub fn selecting(clusters: Vec<Text>) -> Selection {
    let (placement, decisions) = schedule(&[("", clusters)], 100);
    Selection::new(Some(&placement), &Vec::from_iter(&decisions))
}

/// A work rendered from these references.
pub fn work(references: &[ConfigReference], ready: bool) -> Work {
    let mut work = Work::default();
    let hashes = work::config_hash_annotation(references);
    let hashes = hashes.map(|hashes| (work::CONFIG_HASH_ANNOTATION, hashes));
    work.metadata.annotations = hashes.into_iter().collect();
    work.ready_generation = ready.then_some(0);
    work
}
