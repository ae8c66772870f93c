//! The objects that change for one cluster, less the fields that mean nothing to a reader.

use std::collections::BTreeMap;

use ocm_agent::{
    manifest::{Manifest, ManifestId},
    work::Options,
};
use ocm_core::{Meta, api::addon::ManagedClusterAddOn};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::forecast::{Forecast, Rewrite};

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Content,
    /// Also the add-on's conditions and bookkeeping, where no work changes and makes them move.
    Everything,
}

pub struct Pair {
    pub title: String,
    /// Otherwise it is a manifest, for the managed cluster.
    pub is_on_hub: bool,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

impl Pair {
    pub fn on_hub(title: String, before: Option<Value>, after: Option<Value>) -> Option<Self> {
        let [before, after] = [before, after].map(|side| side.map(without_empties));
        (before != after).then_some(Self {
            title,
            is_on_hub: true,
            before,
            after,
        })
    }

    /// Whether it is a workload whose pods go, or are replaced because their template changes.
    pub fn restarts(&self) -> bool {
        let pods = |workload: &Value| {
            let id = ManifestId::of(workload);
            // Only for these two kinds does a manifest's equality see through Go's zero values.
            let spec = json!({"template": workload["spec"]["template"]});
            (id.is_workload() || id.is("apps", "StatefulSet")).then(|| {
                Manifest::new(json!({"apiVersion": "apps/v1", "kind": "Deployment", "spec": spec}))
            })
        };
        let before = self.before.as_ref().and_then(pods);
        before.is_some() && before != self.after.as_ref().and_then(pods)
    }
}

/// The manifests first, since they matter most.
pub fn changed(forecast: &Forecast, detail: Detail) -> Vec<Pair> {
    let works = forecast.delivery.iter().flat_map(|at| &at.works);
    let mut pairs = manifests(works.clone().map(|(_, rewrite)| rewrite));
    let detail = if works.clone().next().is_some() {
        Detail::Content
    } else {
        detail
    };
    for (key, Rewrite { before, after }) in forecast.delivery.iter().flat_map(|at| &at.bindings) {
        let [before, after] = [before, after].map(|side| side.as_ref().map(binding));
        pairs.extend(Pair::on_hub(format!("RoleBinding {key}"), before, after));
    }
    for (key, Rewrite { before, after }) in works {
        let [before, after] = [before, after].map(|side| side.as_ref().map(work));
        pairs.extend(Pair::on_hub(format!("ManifestWork {key}"), before, after));
    }
    if let Some(key) = forecast.after.as_ref().map(|addon| addon.metadata.key())
        && forecast.before != forecast.after
    {
        let sides = [&forecast.before, &forecast.after];
        let [before, after] = sides.map(|side| side.as_ref().map(|at| addon(at, detail)));
        pairs.extend(Pair::on_hub(
            format!("ManagedClusterAddOn {key}"),
            before,
            after,
        ));
    }
    pairs
}

fn manifests_in(work: &Value) -> impl Iterator<Item = &Value> {
    work["spec"]["workload"]["manifests"]
        .as_array()
        .into_iter()
        .flatten()
}

fn manifests<'a>(works: impl Iterator<Item = &'a Rewrite>) -> Vec<Pair> {
    let mut sides = BTreeMap::<_, [Option<&Value>; 2]>::new();
    for Rewrite { before, after } in works {
        for (side, work) in [before, after].into_iter().enumerate() {
            for manifest in work.iter().flat_map(manifests_in) {
                let id = ManifestId::of(manifest);
                sides
                    .entry((id.to_string(), id.group().to_owned()))
                    .or_default()[side] = Some(manifest);
            }
        }
    }
    let meaning = |side: Option<&Value>| side.cloned().map(Manifest::new);
    (sides.into_iter())
        .filter(|(_, [before, after])| before != after && meaning(*before) != meaning(*after))
        .map(|((title, _), [before, after])| Pair {
            title,
            is_on_hub: false,
            before: before.cloned(),
            after: after.cloned(),
        })
        .collect()
}

/// Uids are left out, since they differ between clusters.
fn metadata(meta: &Meta) -> Value {
    let owners = meta.owner_references.iter();
    let owners =
        owners.map(|at| json!({"kind": at.kind, "name": at.name, "controller": at.controller}));
    json!({
        "labels": meta.labels,
        "annotations": meta.annotations,
        "finalizers": meta.finalizers,
        "ownerReferences": Value::from_iter(owners),
    })
}

fn metadata_of(object: &Value) -> Value {
    metadata(&Meta::deserialize(&object["metadata"]).unwrap_or_default())
}

fn binding(binding: &Value) -> Value {
    json!({"metadata": metadata_of(binding), "roleRef": binding["roleRef"], "subjects": binding["subjects"]})
}

/// Its manifests are only named, and sorted, since their order is each cluster's own history.
fn work(work: &Value) -> Value {
    let mut names = Vec::from_iter(manifests_in(work).map(|at| ManifestId::of(at).to_string()));
    names.sort();
    let mut spec = json!(Options::deserialize(&work["spec"]).unwrap_or_default());
    spec["workload"]["manifests"] = names.into();
    json!({"metadata": metadata_of(work), "spec": spec})
}

fn addon(addon: &ManagedClusterAddOn, detail: Detail) -> Value {
    let status = &addon.status;
    let references = status.config_references.iter();
    let references =
        references.map(|at| json!({"resource": at.resource, "desiredConfig": at.desired_config}));
    let status = match detail {
        Detail::Everything => json!(status),
        Detail::Content => json!({
            "configReferences": Value::from_iter(references),
            "namespace": status.namespace,
            "registrations": status.registrations,
        }),
    };
    json!({"metadata": metadata(&addon.metadata), "spec": addon.spec, "status": status})
}

/// Drops the empty fields that records have for absent ones, and the times of conditions. An empty
/// label or annotation counts.
fn without_empties(value: Value) -> Value {
    let is_empty = |value: &Value| [json!(null), json!(""), json!([]), json!({})].contains(value);
    match value {
        Value::Object(fields) => (fields.into_iter())
            .map(|(name, field)| match name.as_str() {
                "labels" | "annotations" => (name, field),
                _ => (name, without_empties(field)),
            })
            .filter(|(name, field)| name != "lastTransitionTime" && !is_empty(field))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_empties).collect(),
        other => other,
    }
}
