//! Pre-delete hooks, and the finalizer that keeps an add-on until they have run.
//!
//! All state is in the add-on and its hook work, so a restart carries on where it was.

use std::sync::Arc;

use ocm_core::{
    Event, Text, Timestamp, Write,
    api::{OwnerReference, addon::ManagedClusterAddOn, work::hook_work_name},
    conditions::{Condition, Status},
    jiff::SignedDuration,
};
use serde_json::json;

use super::{Desired, Observed, works::Wanted};
use crate::{
    manifest::Manifest,
    work::{Options, Outcome, RETRY_ANNOTATION, Report, Work, WorkName},
};

const FINALIZER: &str = "addon.open-cluster-management.io/addon-pre-delete";
const OLDER_FINALIZER: &str = "cluster.open-cluster-management.io/addon-pre-delete";
/// Nothing removes these any more.
const RETIRED_FINALIZERS: [&str; 2] = [
    "cluster.open-cluster-management.io/hosting-addon-pre-delete",
    "cluster.open-cluster-management.io/hosting-manifests-cleanup",
];
const CONDITION: &str = "HookManifestCompleted";
const LAST_FAILURE: &str = "the last attempt failed";
const FIRST_RETRY: SignedDuration = SignedDuration::from_secs(5);
const LAST_RETRY: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub struct Step {
    pub write: Option<Write>,
    /// Whether `write` lets the deletion of the add-on go through.
    pub releases: bool,
    pub condition: Option<Condition>,
    pub event: Option<Event>,
    pub wake_at: Option<Timestamp>,
}

pub fn holds_finalizer(addon: &ManagedClusterAddOn) -> bool {
    holds_any(addon, [FINALIZER, OLDER_FINALIZER])
}

pub fn are_due(addon: &ManagedClusterAddOn) -> bool {
    addon.metadata.is_deleting() && holds_finalizer(addon)
}

/// Whether the garbage collector is deleting or orphaning whatever the add-on owns.
pub fn is_being_collected(addon: &ManagedClusterAddOn) -> bool {
    addon.metadata.is_deleting() && holds_any(addon, ["foregroundDeletion", "orphan"])
}

fn holds_any(addon: &ManagedClusterAddOn, finalizers: [&str; 2]) -> bool {
    let mut held = addon.metadata.finalizers.iter();
    held.any(|held| finalizers.contains(&held.as_str()))
}

pub fn step(seen: &Observed, desired: &Desired, now: Timestamp) -> Step {
    let addon = &*seen.addon;
    let work = seen.hook_work();
    if are_due(addon) {
        return run(addon, work, &desired.hooks, now);
    }
    let write = match (&desired.hooks, work) {
        _ if addon.metadata.is_deleting() => None,
        (Ok(hooks), _) if hooks.is_empty() == holds_finalizer(addon) => {
            Some(set_finalizer(addon, !hooks.is_empty()))
        }
        // An earlier add-on's, which would pass for this one's having run.
        (Ok(_), Some(work)) if !work.metadata.is_deleting() => Some(Write::delete(work)),
        _ => None,
    };
    Step {
        write,
        ..Step::default()
    }
}

fn run(
    addon: &ManagedClusterAddOn,
    work: Option<&Work>,
    hooks: &Result<Vec<Arc<Manifest>>, String>,
    now: Timestamp,
) -> Step {
    let manifests: Vec<_> = hooks.iter().flatten().collect();
    let options = &Options::for_hooks(&manifests);
    let retry_at = match work {
        Some(work) => work.metadata.annotations.get(RETRY_ANNOTATION).cloned(),
        None => Some(next_retry(addon, now)),
    };
    let wanted = (!manifests.is_empty()).then_some(Wanted {
        addon,
        manifests,
        options,
        annotation: (RETRY_ANNOTATION, retry_at.as_deref()),
    });
    let running = |write| Step {
        write,
        condition: Some(still_running(addon)),
        ..Step::default()
    };
    let Some(work) = work else {
        return match (wanted, hooks) {
            _ if is_being_collected(addon) => running(None),
            (Some(wanted), _) => running(Some(wanted.create(WorkName::Hook))),
            (None, Ok(_)) => skip(addon),
            (None, Err(why)) => blocked(addon, why),
        };
    };
    if work.metadata.is_deleting() {
        return running(None);
    }
    if is_another_add_ons(work, addon) {
        return running(Some(Write::delete(work)));
    }
    let failure = match outcome(work) {
        Outcome::Good => return finish(addon),
        _ if hooks.as_ref().is_ok_and(Vec::is_empty) => return skip(addon),
        Outcome::Pending => return running(wanted.and_then(|wanted| wanted.update(work))),
        Outcome::Failed(failure) => format!("{LAST_FAILURE}: {failure}"),
    };
    if let Err(why) = hooks {
        return blocked(addon, &format!("{failure}, and {why}"));
    }
    // The failure is in the status before its work goes.
    let condition = incomplete(addon, &format!(": {failure}"));
    let retry_at = retry_at.and_then(|time| time.parse().ok()).unwrap_or(now);
    Step {
        write: (retry_at <= now && is_reported(addon, &condition)).then(|| Write::delete(work)),
        event: Some(Event::warning(addon, "HookFailed", &*condition.message)),
        condition: Some(condition),
        wake_at: (retry_at > now).then_some(retry_at),
        releases: false,
    }
}

fn outcome(work: &Work) -> Outcome {
    let current = |report: &&Report| report.is_current;
    let refusal = [&work.applied, &work.available]
        .into_iter()
        .flatten()
        .filter(current)
        .find(|report| report.status == Status::False);
    let is_available = (work.available.as_ref()).is_some_and(|at| at.status == Status::True);
    match (&work.outcome, refusal) {
        (Outcome::Good, _) if is_available => Outcome::Good,
        (Outcome::Failed(_), _) => work.outcome.clone(),
        (_, Some(refusal)) => Outcome::Failed(refusal.message.clone()),
        (_, None) => Outcome::Pending,
    }
}

/// Each attempt gets as long as the deletion has taken so far, so the pauses double.
fn next_retry(addon: &ManagedClusterAddOn, now: Timestamp) -> Text {
    let deleted = addon.metadata.deletion_timestamp.parse().unwrap_or(now);
    let pause = now.duration_since(deleted).clamp(FIRST_RETRY, LAST_RETRY);
    format!("{:.0}", now.checked_add(pause).unwrap_or(now)).into()
}

fn is_another_add_ons(work: &Work, addon: &ManagedClusterAddOn) -> bool {
    let ours = OwnerReference::to(addon);
    let mut owners = work.metadata.owner_references.iter();
    owners.any(|owner| owner.names_same_owner(&ours) && owner.uid != ours.uid)
}

/// The status comes first, since the add-on goes with its finalizer.
fn finish(addon: &ManagedClusterAddOn) -> Step {
    let message = format!(
        "hook manifestWork {} is completed.",
        hook_work_name(addon.addon())
    );
    let condition = Condition::new(CONDITION, true, "HookManifestIsCompleted", &message);
    let releases = is_reported(addon, &condition);
    Step {
        write: releases.then(|| set_finalizer(addon, false)),
        releases,
        condition: Some(condition),
        ..Step::default()
    }
}

fn skip(addon: &ManagedClusterAddOn) -> Step {
    let message =
        "Deleting the add-on without its pre-delete hook, which its template no longer has";
    Step {
        write: Some(set_finalizer(addon, false)),
        releases: true,
        event: Some(Event::warning(addon, "HookSkipped", message)),
        ..Step::default()
    }
}

fn blocked(addon: &ManagedClusterAddOn, why: &str) -> Step {
    let detail = format!(": {why}. To delete the add-on without it, remove finalizer {FINALIZER}");
    Step {
        condition: Some(incomplete(addon, &detail)),
        ..Step::default()
    }
}

/// An earlier attempt's failure stays on show while the next one runs.
fn still_running(addon: &ManagedClusterAddOn) -> Condition {
    let held = addon.status.conditions.get(CONDITION);
    held.filter(|held| held.message.contains(LAST_FAILURE))
        .map_or_else(|| incomplete(addon, "."), Clone::clone)
}

fn incomplete(addon: &ManagedClusterAddOn, detail: &str) -> Condition {
    let work = hook_work_name(addon.addon());
    let message = format!("hook manifestWork {work} is not completed{detail}");
    Condition::new(CONDITION, false, "HookManifestIsNotCompleted", &message)
}

fn is_reported(addon: &ManagedClusterAddOn, condition: &Condition) -> bool {
    let held = addon.status.conditions.get(CONDITION);
    held.is_some_and(|held| (held.status, &held.message) == (condition.status, &condition.message))
}

fn set_finalizer(addon: &ManagedClusterAddOn, present: bool) -> Write {
    let held = addon.metadata.finalizers.iter().map(|held| held.as_str());
    let finalizers: Vec<_> = held
        .filter(|held| ![FINALIZER, OLDER_FINALIZER].contains(held))
        .filter(|held| !RETIRED_FINALIZERS.contains(held))
        .chain(present.then_some(FINALIZER))
        .collect();
    Write::patch(addon, json!({"metadata": {"finalizers": finalizers}}))
}
