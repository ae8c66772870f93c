//! How far one add-on has come with its desired configs: the `Progressing` condition.
//!
//! That condition's `lastTransitionTime` is the rollout's clock, which so survives a restart. It is
//! set at admission and at the first success, and stands still in between and afterwards.

use std::{collections::BTreeMap, sync::Arc};

use ocm_core::{
    Text, Timestamp,
    api::{
        addon::{
            AddOnStatus, ManagedClusterAddOn,
            condition::{MANIFEST_APPLIED, PROGRESSING},
        },
        config::ConfigVersion,
        work::{ADDON_NAMESPACE_LABEL, CONFIG_HASH_ANNOTATION, config_hashes, hook_work_name},
    },
    conditions::Condition,
    jiff::SignedDuration,
};

use crate::{records::Work, rollout::Stage, strategy::Strategy};

pub const COMPLETED: &str = "Completed";
pub const UNSUPPORTED: &str = "ConfigurationUnsupported";
const HOSTING_CLUSTER_ANNOTATION: &str = "addon.open-cluster-management.io/hosting-cluster-name";
const HOSTING_MANIFEST_APPLIED: &str = "HostingManifestApplied";
const NO_WORKS: &str = "progressing... no addon works";
const MISMATCH: &str = "progressing... mca and work configs mismatch";
const NOT_READY: &str = "progressing... work is not ready";

/// Whether the cluster has yet to run the configs it was admitted to.
pub fn is_unfinished(status: &AddOnStatus) -> bool {
    let references = &status.config_references;
    if references.is_empty() {
        // Its last config was taken away, so only the message can tell.
        let progressing = status.conditions.get(PROGRESSING);
        return progressing.is_some_and(|condition| condition.message == MISMATCH);
    }
    (references.iter()).any(|reference| reference.last_applied_config != reference.desired_config)
}

/// The stage of an add-on as to the configs that its status names, and when time will change it.
pub fn stage(
    status: &AddOnStatus,
    strategy: &Strategy,
    now: Timestamp,
) -> (Stage, Option<Timestamp>) {
    let progressing = status.conditions.get(PROGRESSING);
    let (clock, period, afterwards) = if is_unfinished(status) {
        // `Completed` is left from before the add-on's own manager changed a hash.
        let running = progressing.filter(|condition| condition.reason != COMPLETED);
        (running, strategy.deadline, Stage::TimedOut)
    } else if strategy.min_success_time.is_zero() || progressing.is_none() {
        return (Stage::Done, None);
    } else {
        (progressing, Some(strategy.min_success_time), Stage::Done)
    };
    // Times are cut to whole seconds, and no period may end early.
    let end = period.and_then(|period| {
        let period = period.checked_add(SignedDuration::from_secs(1))?;
        clock?.since()?.checked_add(period).ok()
    });
    match end {
        Some(end) if end <= now => (afterwards, None),
        end => (Stage::InFlight, end),
    }
}

/// Brings `Progressing` and `lastAppliedConfig` up to date in `status`, which holds the desired
/// references. `admitted` says that these are new. Returns whether a rollout rests on the change.
pub fn update(
    status: &mut AddOnStatus,
    addon: &ManagedClusterAddOn,
    works: &[Arc<Work>],
    admitted: bool,
    now: Timestamp,
) -> bool {
    if admitted && !is_unfinished(status) {
        // Configs were only removed, reordered or rolled back, which must not pass for success.
        set_last_applied(status, |_| None);
    }
    let unfinished = is_unfinished(status);
    let mut condition = judge(status, addon, works);
    if unfinished && status.config_references.is_empty() && condition.message == NOT_READY {
        condition = Condition::new(PROGRESSING, true, PROGRESSING, MISMATCH);
    }
    let completed = condition.reason == COMPLETED;
    if completed {
        set_last_applied(status, Option::clone);
    }

    let held = status.conditions.get(PROGRESSING);
    let was_completed = held.is_some_and(|held| held.reason == COMPLETED);
    let works_had_matched = held.is_some_and(|held| held.message == NOT_READY);
    let rehashed = was_completed || (works_had_matched && condition.message == MISMATCH);
    let restart = admitted || (unfinished && (completed || rehashed));
    match held.and_then(Condition::since).filter(|_| !restart) {
        Some(since) => status.conditions.set(condition, since),
        None => {
            status.conditions.remove(PROGRESSING);
            status.conditions.set(condition, now);
            return true;
        }
    }
    completed && !was_completed
}

fn set_last_applied(
    status: &mut AddOnStatus,
    from_desired: fn(&Option<ConfigVersion>) -> Option<ConfigVersion>,
) {
    status.config_references.edit(|references| {
        for reference in references {
            reference.last_applied_config = from_desired(&reference.desired_config);
        }
    });
}

fn judge(status: &AddOnStatus, addon: &ManagedClusterAddOn, works: &[Arc<Work>]) -> Condition {
    let resting = |reason: &str, message: &str| Condition::new(PROGRESSING, false, reason, message);
    let lacks = |r#type: &str| status.conditions.get(r#type).is_none();

    // An empty list means nothing until the add-on's manager has had its turn.
    let supported = &status.supported_configs;
    if !(supported.is_empty() && lacks(MANIFEST_APPLIED))
        && let Some(id) = (addon.spec.configs.iter()).find(|id| !supported.contains(&id.kind()))
    {
        let (group, resource) = (&id.group, &id.resource);
        return resting(
            UNSUPPORTED,
            &format!("Configuration with gvr {group}/{resource} is not supported for this addon"),
        );
    }

    let host = addon.metadata.annotations.get(HOSTING_CLUSTER_ANNOTATION);
    let host = host.filter(|host| !host.is_empty());
    let mut awaited = [MANIFEST_APPLIED]
        .into_iter()
        .chain(host.map(|_| HOSTING_MANIFEST_APPLIED));
    if let Some(awaited) = awaited.find(|r#type| lacks(r#type)) {
        return resting(
            &format!("WaitingFor{awaited}"),
            &format!("Waiting for ManagedClusterAddOn {awaited} condition"),
        );
    }

    let hook = hook_work_name(addon.addon());
    let works: Vec<_> = (works.iter())
        .filter(|work| is_in_place(work, host) && !work.metadata.name.starts_with(&hook))
        .collect();
    let message = if works.is_empty() {
        NO_WORKS
    } else if !works.iter().all(|work| has_configs(work, status)) {
        MISMATCH
    } else if !works.iter().all(|work| work.is_ready()) {
        NOT_READY
    } else {
        return resting(COMPLETED, "completed with no errors.");
    };
    Condition::new(PROGRESSING, true, PROGRESSING, message)
}

/// A work that names its cluster in a label counts only on the add-on's hosting cluster.
fn is_in_place(work: &Work, host: Option<&Text>) -> bool {
    !work.metadata.labels.contains(ADDON_NAMESPACE_LABEL) || host == Some(&work.metadata.namespace)
}

fn has_configs(work: &Work, status: &AddOnStatus) -> bool {
    let desired = config_hashes(&status.config_references);
    let rendered = work.metadata.annotations.get(CONFIG_HASH_ANNOTATION);
    let rendered = serde_json::from_str::<BTreeMap<String, String>>(rendered.map_or("{}", |v| v));
    desired.len() == status.config_references.len()
        && desired.values().all(|hash| !hash.is_empty())
        && rendered.is_ok_and(|rendered| rendered == desired)
}
