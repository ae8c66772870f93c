//! A ManifestWork with its manifests, in little memory.

use std::sync::Arc;

use ocm_addon_lifecycle::records;
use ocm_agent::work::Work;
use ocm_core::{
    Meta, Text,
    api::{kinds, list},
    conditions::{Conditions, Status},
    record,
};
use serde::{Deserialize, Deserializer, de};
use serde_json::{Value, json, value::RawValue};

/// Stands for the cluster's name. JSON text never holds it raw.
const MARK: &str = "\0";

/// Equal texts share their memory, so a manifest that differs between clusters only in the
/// cluster's name is held once for the whole fleet.
#[derive(Debug, Default, PartialEq)]
pub struct StoredWork {
    pub metadata: Meta,
    pub for_delivery: Arc<Work>,
    pub for_lifecycle: Arc<records::Work>,
    /// The first manifest that the work agent failed on, and why.
    pub failure: Option<Text>,
    manifests: Vec<Text>,
    /// `manifestConfigs`, `deleteOption` and `executor`.
    options: [Text; 3],
}

record!(StoredWork, kinds::MANIFEST_WORK);

impl StoredWork {
    /// The object, less its status.
    pub fn to_json(&self) -> serde_json::Result<Value> {
        let cluster = &self.metadata.namespace;
        let restore = |text: &Text| serde_json::from_str::<Value>(&text.replace(MARK, cluster));
        let manifests: Result<Value, _> = self.manifests.iter().map(restore).collect();
        let mut work = json!({"metadata": self.metadata});
        work["spec"]["workload"]["manifests"] = manifests?;
        let names = ["manifestConfigs", "deleteOption", "executor"];
        for (name, text) in names
            .iter()
            .zip(&self.options)
            .filter(|at| !at.1.is_empty())
        {
            work["spec"][name] = restore(text)?;
        }
        Ok(work)
    }

    fn parse(json: &str) -> serde_json::Result<Self> {
        let for_delivery: Work = serde_json::from_str(json)?;
        let for_lifecycle: records::Work = serde_json::from_str(json)?;
        let Served { spec, status } = serde_json::from_str(json)?;
        let metadata = for_lifecycle.metadata.clone();
        let shared = |raw: &RawValue| Text::from(raw.get().replace(&*metadata.namespace, MARK));
        let reports = [&for_delivery.applied, &for_delivery.available];
        let has_failed = reports
            .into_iter()
            .flatten()
            .any(|at| at.status == Status::False);
        Ok(Self {
            manifests: spec.workload.manifests.into_iter().map(shared).collect(),
            options: [spec.manifest_configs, spec.delete_option, spec.executor]
                .map(|raw| raw.map(shared).unwrap_or_default()),
            failure: status.filter(|_| has_failed).and_then(first_failure),
            for_delivery: Arc::new(for_delivery),
            for_lifecycle: Arc::new(for_lifecycle),
            metadata,
        })
    }
}

impl<'de> Deserialize<'de> for StoredWork {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(<&RawValue>::deserialize(from)?.get()).map_err(de::Error::custom)
    }
}

#[derive(Deserialize)]
struct Served<'a> {
    #[serde(borrow, default)]
    spec: Spec<'a>,
    status: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow)]
    workload: Workload<'a>,
    manifest_configs: Option<&'a RawValue>,
    delete_option: Option<&'a RawValue>,
    executor: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Workload<'a> {
    #[serde(borrow, deserialize_with = "list")]
    manifests: Vec<&'a RawValue>,
}

fn first_failure(status: &RawValue) -> Option<Text> {
    let status: Value = serde_json::from_str(status.get()).ok()?;
    let manifests = status["resourceStatus"]["manifests"].as_array()?;
    manifests.iter().find_map(|manifest| {
        let conditions = Conditions::deserialize(&manifest["conditions"]).ok()?;
        let mut reports = ["Applied", "Available"]
            .into_iter()
            .filter_map(|at| conditions.get(at));
        let failed = reports.find(|report| report.status == Status::False)?;
        let [kind, name] = ["kind", "name"].map(|part| manifest["resourceMeta"][part].as_str());
        Some(format!("{} {}: {}", kind?, name?, failed.message).into())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn alike_works_share_their_text_and_come_back_whole() {
        // The first name is also part of JSON's own syntax.
        let [_, a, b] = ["n", "east", "west"].map(|cluster| {
            let manifests = [json!({"kind": "A", "on": [cluster, null, "\n\u{0}"]})];
            let spec = json!({"workload": {"manifests": manifests}, "executor": {"a": cluster}});
            let work = json!({"metadata": {"namespace": cluster}, "spec": spec});
            let stored = StoredWork::parse(&work.to_string()).unwrap();
            assert_eq!(stored.to_json().unwrap()["spec"], spec);
            stored
        });
        assert_eq!(a.manifests[0].as_ptr(), b.manifests[0].as_ptr());
    }
}
