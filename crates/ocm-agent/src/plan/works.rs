//! The writes that bring an add-on's ManifestWorks up to date.

use std::{collections::BTreeMap, sync::Arc};

use ocm_core::{
    Record, Write,
    api::{
        OwnerReference,
        addon::{ADDON_NAME_LABEL, ManagedClusterAddOn},
        kinds,
        work::{CONFIG_HASH_ANNOTATION, config_hash_annotation},
    },
};
use serde_json::{Value, json};

use super::{Observed, split::split};
use crate::{
    agent::Agent,
    manifest::{MAX_WORK_SIZE, Manifest},
    work::{Fingerprint, Options, Work, WorkName, hash, is_hook},
};

/// What one work should be.
pub struct Wanted<'a> {
    pub addon: &'a ManagedClusterAddOn,
    pub manifests: Vec<&'a Arc<Manifest>>,
    pub options: &'a Options,
    /// With no value, it should be absent.
    pub annotation: (&'static str, Option<&'a str>),
}

impl Wanted<'_> {
    pub fn create(&self, name: WorkName) -> Write {
        let mut body = self.differences(&Work::default());
        // Only a merge patch needs the nulls.
        if let Some(spec) = body["spec"].as_object_mut() {
            spec.retain(|_, value| !value.is_null());
        }
        body["metadata"]["ownerReferences"] = json!([OwnerReference::to_controller(self.addon)]);
        Write::create(kinds::MANIFEST_WORK, name.key(&self.addon.key()), body)
    }

    /// A needless write to the spec would raise the generation, and reopen a finished rollout.
    pub fn update(&self, work: &Work) -> Option<Write> {
        let patch = self.differences(work);
        (!patch.is_null()).then(|| Write::patch(work, patch))
    }

    fn differences(&self, work: &Work) -> Value {
        let (mut patch, meta) = (Value::Null, &work.metadata);
        if work.options != hash(self.options) {
            patch["spec"] = json!(self.options);
        }
        let fingerprints = self.manifests.iter().map(|at| Fingerprint::of(at));
        if !fingerprints.eq(work.manifests.iter().copied()) {
            let manifests = self.manifests.iter().map(|at| at.content().clone());
            patch["spec"]["workload"]["manifests"] = manifests.collect();
        }
        if meta.labels.get(ADDON_NAME_LABEL) != Some(self.addon.addon()) {
            patch["metadata"]["labels"][ADDON_NAME_LABEL] = json!(self.addon.addon());
        }
        let (key, value) = self.annotation;
        if meta.annotations.get(key).map(|held| held.as_str()) != value {
            patch["metadata"]["annotations"][key] = json!(value);
        }
        // Deleting an add-on with `--cascade=orphan` removes its works' owner on purpose.
        if !self.addon.metadata.is_deleting()
            && let Some(owners) =
                OwnerReference::to_controller(self.addon).merged_into(&meta.owner_references)
        {
            patch["metadata"]["ownerReferences"] = json!(owners);
        }
        patch
    }
}

/// Creations come first and deletions last.
pub fn deploy(seen: &Observed, agent: &Agent) -> Result<Vec<Write>, String> {
    let rendered: Vec<_> = agent.manifests.iter().filter(|at| !is_hook(at)).collect();
    if let Some(manifest) = rendered.iter().find(|at| at.size() > MAX_WORK_SIZE) {
        return Err(format!(
            "{} has {} bytes and a ManifestWork holds {MAX_WORK_SIZE}; make it smaller",
            manifest.id(),
            manifest.size()
        ));
    }
    let options = &Options::for_deploy(&rendered, &agent.manifest_configs);
    let hashes = config_hash_annotation(&seen.addon.status.config_references);

    let (leaving, live): (BTreeMap<_, _>, BTreeMap<_, _>) = seen
        .deploy_works()
        .partition(|(_, work)| work.metadata.is_deleting());
    let held_by = |works: &BTreeMap<u32, &Work>, id| works.values().any(|work| work.holds(id));
    // The manifests of a work that is being deleted come back once it is gone.
    let (manifests, sizes): (Vec<_>, Vec<_>) = rendered
        .iter()
        .map(|manifest| (*manifest, (Fingerprint::of(manifest).id, manifest.size())))
        .filter(|(_, (id, _))| !held_by(&leaving, *id) || held_by(&live, *id))
        .unzip();
    let ids_of = |work: &Work| work.manifests.iter().map(|held| held.id).collect();
    let existing = live.iter().map(|(number, work)| (*number, ids_of(work)));
    let reserved: Vec<_> = leaving.keys().copied().collect();
    let layout = split(&sizes, &existing.collect(), &reserved);

    let wanted = |positions: &[usize]| Wanted {
        addon: &seen.addon,
        manifests: positions.iter().map(|&at| manifests[at]).collect(),
        options,
        annotation: (CONFIG_HASH_ANNOTATION, hashes.as_deref()),
    };
    // The work agent deletes an object that leaves its last work, so a manifest that moves stays
    // where it is until its new work has been applied.
    let must_wait = |from: u32, work: &Work| {
        let mut others = layout.iter().filter(|(number, _)| **number != from);
        others.any(|(number, positions)| {
            let applied = live.get(number).filter(|to| {
                let applied = to.applied.as_ref();
                applied.is_some_and(|applied| applied.is_current)
            });
            let mut ids = positions.iter().map(|&at| sizes[at].0);
            ids.any(|id| work.holds(id) && !applied.is_some_and(|to| to.holds(id)))
        })
    };

    let missing = layout
        .iter()
        .filter(|(number, _)| !live.contains_key(number));
    let mut writes: Vec<_> = missing
        .map(|(number, positions)| wanted(positions).create(WorkName::Deploy(*number)))
        .collect();
    let mut emptied = Vec::new();
    for (number, work) in live
        .iter()
        .filter(|(number, work)| !must_wait(**number, work))
    {
        match layout.get(number) {
            Some(positions) => writes.extend(wanted(positions).update(work)),
            None => emptied.push(Write::delete(*work)),
        }
    }
    writes.append(&mut emptied);
    Ok(writes)
}
