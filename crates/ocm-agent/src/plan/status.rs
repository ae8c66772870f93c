//! The part of an add-on's status that delivery owns. Types, reasons and messages are upstream's.

use ocm_core::{
    Plan, Timestamp, Write,
    api::addon::condition::{AVAILABLE, MANIFEST_APPLIED, REGISTRATION_APPLIED},
    conditions::{Condition, Conditions, Status},
};
use serde_json::{Value, json};

use super::{Desired, Failures, Observed, hooks};
use crate::{
    Unready, identity,
    work::{Outcome, Work, is_hook},
};

/// Tells the klusterlet to leave `Available` to us.
const HEALTH_MODE: &str = "Customized";
/// How the message of `ManifestApplied` starts when rendering fails.
pub const RENDER_FAILED: &str = "failed to get manifest from agent interface";

/// At most one patch. Unless it says that all is well or that a write was refused, it is interim.
pub fn report(seen: &Observed, desired: &Desired, failures: &Failures, now: Timestamp) -> Plan {
    let (addon, held) = (&*seen.addon, &seen.addon.status);
    let hooks_are_due = hooks::are_due(addon);
    if !hooks_are_due && (addon.metadata.is_deleting() || seen.cluster.is_none()) {
        return Plan::default();
    }
    let (mut patch, mut conditions) = (Value::Null, held.conditions.clone());

    // Upstream's order is random.
    let supported = &desired.supported_configs;
    if held.supported_configs.len() != supported.len()
        || !supported
            .iter()
            .all(|at| held.supported_configs.contains(at))
    {
        patch["supportedConfigs"] = json!(supported);
    }
    if held.health_check.mode != HEALTH_MODE {
        patch["healthCheck"]["mode"] = json!(HEALTH_MODE);
    }

    if let Some(failure) = &failures.permissions {
        let message = format!("Failed to set permission for hub agent: {failure}");
        let failed = Condition::new(REGISTRATION_APPLIED, false, "SetPermissionFailed", &message);
        conditions.set(failed, now);
    } else if let Ok(agent) = &desired.agent {
        let registrations = identity::published(addon, agent);
        if held.registrations != registrations {
            patch["registrations"] = json!(registrations);
        }
        if held.namespace != agent.namespace {
            patch["namespace"] = json!(agent.namespace);
        }
        let (holds, reason, message) = match &failures.certificates {
            Some(failure) => (false, "CertificateFailed", failure.as_str()),
            None => (
                true,
                "SetPermissionApplied",
                "Registration of the addon agent is configured",
            ),
        };
        conditions.set(
            Condition::new(REGISTRATION_APPLIED, holds, reason, message),
            now,
        );
    }

    let works = seen.deploy_works().map(|(_, work)| work);
    let works: Vec<_> = works.filter(|work| !work.metadata.is_deleting()).collect();
    set_manifest_applied(&mut conditions, &works, desired, failures, now);
    // While a cluster is out of reach, OCM's hub sets `Available` to Unknown.
    let is_heard = (seen.cluster.as_ref()).is_some_and(|at| at.available != Some(Status::Unknown));
    if is_heard && seen.works.is_ok() && conditions.get(MANIFEST_APPLIED).is_some() {
        conditions.set(availability(addon.addon(), &works), now);
    }

    let hook = hooks::step(seen, desired, now);
    if let Some(condition) = hook.condition {
        conditions.set(condition, now);
    }

    if conditions != held.conditions {
        patch["conditions"] = json!(conditions);
    }
    let is_well = conditions.is_true(MANIFEST_APPLIED) && conditions.is_true(AVAILABLE);
    let is_final = is_well || hooks_are_due || *failures != Failures::default();
    let write = (!patch.is_null()).then(|| Write::patch_status(addon, patch));
    Plan {
        writes: Vec::from_iter(write.map(|write| if is_final { write } else { write.interim() })),
        events: Vec::new(),
        wake_at: hook.wake_at,
    }
}

fn set_manifest_applied(
    conditions: &mut Conditions,
    works: &[&Work],
    desired: &Desired,
    failures: &Failures,
    now: Timestamp,
) {
    let condition = |holds: bool, reason, message: &str| {
        Condition::new(MANIFEST_APPLIED, holds, reason, message)
    };
    let failed = |message: &str| condition(false, "ManifestWorkApplyFailed", message);
    let succeeded = |message| condition(true, "AddonManifestApplied", message);
    let reports = || works.iter().map(|work| work.applied.as_ref());
    let condition = match (&failures.works, &desired.agent) {
        (Some(failure), _) => failed(failure),
        (_, Err(Unready::Invalid(why))) => failed(&format!("{RENDER_FAILED}: {why}")),
        (_, Ok(agent)) if agent.manifests.iter().all(|manifest| is_hook(manifest)) => {
            succeeded("no manifest need to apply")
        }
        _ if reports().flatten().any(|at| at.status != Status::True) => {
            let message = "failed to apply the manifests of addon";
            condition(false, "AddonManifestAppliedFailed", message)
        }
        _ if !works.is_empty() && reports().all(|report| report.is_some()) => {
            succeeded("manifests of addon are applied successfully")
        }
        // Until the work agent answers, an earlier failure is out of date and a success stands.
        _ if conditions.is_true(MANIFEST_APPLIED) => return,
        _ => return conditions.remove(MANIFEST_APPLIED),
    };
    conditions.set(condition, now);
}

/// From the works alone, so it holds whichever version of the agent the cluster has.
fn availability(addon: &str, works: &[&Work]) -> Condition {
    let condition =
        |status, reason, message: &str| Condition::new(AVAILABLE, status, reason, message);
    let reports = || works.iter().map(|work| work.available.as_ref());
    let Some(outcome) = works.iter().map(|work| &work.outcome).max() else {
        return condition(
            Status::Unknown,
            "WorkNotFound",
            "Addon manifestWork is not found",
        );
    };
    if reports().any(|report| report.is_none()) {
        let message = "Addon manifestWork is not applied yet";
        return condition(Status::Unknown, "WorkNotApplied", message);
    }
    if let Some(report) = reports().flatten().find(|at| at.status == Status::False) {
        return condition(Status::False, "WorkNotApplied", &report.message);
    }
    match outcome {
        Outcome::Failed(why) => {
            let message = format!("Probe addon unavailable with err {why}");
            condition(Status::False, "ProbeUnavailable", &message)
        }
        Outcome::Pending => condition(
            Status::Unknown,
            "NoProbeResult",
            "Probe results are not returned",
        ),
        Outcome::Good => condition(
            Status::True,
            "ProbeAvailable",
            &format!("{addon} add-on is available."),
        ),
    }
}
