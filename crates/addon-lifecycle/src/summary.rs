//! The status of a ClusterManagementAddOn.

use ocm_core::{
    Event, ObjectKey, Plan, Timestamp, Write,
    api::{
        addon::condition::PROGRESSING,
        config::ConfigId,
        management::{
            ClusterManagementAddOn, FleetConfigReference, InstallProgression, ManagementStatus,
        },
    },
    conditions::Condition,
};
use serde_json::json;

use crate::{
    configs::{self, Configs, Desired, Lookup},
    controls::Restraint,
    definition::{self, LIFECYCLE_ANNOTATION},
    progress::COMPLETED,
    rollout::Breach,
    selection::{Doubt, GROUP_INDEX_LABEL},
    strategy::Invalid,
};

/// The type of the condition that explains a [`Hold`].
pub const HELD: &str = "Held";

/// How one Placement's rollout stands.
#[derive(Clone, Debug)]
pub struct Tally {
    pub configs: Configs,
    pub selected: usize,
    /// Less those that a later Placement took, and those that cannot have the add-on.
    pub governed: usize,
    pub done: usize,
    pub in_flight: usize,
    pub timed_out: usize,
    /// No cluster can be missing from the counts.
    pub whole: bool,
    pub hold: Option<Hold>,
}

impl Tally {
    pub fn waiting(&self) -> usize {
        (self.governed).saturating_sub(self.done + self.in_flight + self.timed_out)
    }
}

/// What keeps a Placement from going on until someone acts.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    Placement { doubt: Doubt, unselected: usize },
    Strategy(Invalid),
    Failures(Breach),
    Config(ConfigId),
    Ungrouped,
    Restraint(Restraint),
}

impl Hold {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Placement { doubt, .. } => doubt.reason(),
            Self::Strategy(_) => "InvalidRolloutStrategy",
            Self::Failures(_) => "TooManyFailures",
            Self::Config(_) => "ConfigNotFound",
            Self::Ungrouped => "InvalidDecisionGroup",
            Self::Restraint(restraint) => restraint.reason(),
        }
    }

    pub fn message(&self, placement: &ObjectKey) -> String {
        match self {
            Self::Placement { doubt, unselected } => format!(
                "Placement {placement} {doubt}. Until then nothing is uninstalled ({unselected} \
                 held), and clusters that it may select keep their configs."
            ),
            Self::Strategy(invalid) => format!("No cluster is admitted: {invalid}."),
            Self::Failures(breach) => format!(
                "No cluster is admitted: {breach}. Mend those clusters, change the configs or \
                 raise maxFailures; mandatory groups tolerate no failure."
            ),
            Self::Restraint(restraint) => restraint.to_string(),
            Self::Config(id) => format!("{}.", configs::explain_unknown(id)),
            Self::Ungrouped => format!(
                "A PlacementDecision of {placement} has no number in label {GROUP_INDEX_LABEL}, \
                 so its clusters are not admitted."
            ),
        }
    }
}

pub fn plan(
    cma: &ClusterManagementAddOn,
    tallies: &[Tally],
    lookup: Lookup,
    now: Timestamp,
) -> Plan {
    let mut plan = Plan::default();
    if cma.metadata.is_deleting() {
        return plan;
    }
    let manager = cma.metadata.annotations.get(LIFECYCLE_ANNOTATION);
    if manager.is_some_and(|manager| manager.is_empty()) {
        let message = format!(
            "Nothing installs or configures this add-on, since annotation {LIFECYCLE_ANNOTATION} \
             is empty. Remove it, or set it to addon-manager."
        );
        plan.events.push(Event::warning(cma, "Unmanaged", message));
    }

    let held = &cma.status;
    let status = status(cma, tallies, lookup, now);
    if status != *held {
        let (defaults, progressions) = (
            &status.default_config_references,
            &status.install_progressions,
        );
        let write = Write::patch_status(
            cma,
            json!({
                "defaultconfigReferences": (!defaults.is_empty()).then_some(defaults),
                "installProgressions": (!progressions.is_empty()).then_some(progressions),
            }),
        );
        let urgent = is_milestone(held, &status);
        (plan.writes).push(if urgent { write } else { write.interim() });
    }
    plan
}

/// Add-ons' own managers wait for the references, and users for completion. The rest is news on
/// the way.
fn is_milestone(old: &ManagementStatus, new: &ManagementStatus) -> bool {
    let completed = |progression: &InstallProgression| {
        let progressing = progression.conditions.get(PROGRESSING);
        progressing.is_some_and(|condition| condition.reason == COMPLETED)
    };
    old.default_config_references != new.default_config_references
        || old.install_progressions.len() != new.install_progressions.len()
        || (old.install_progressions.iter())
            .zip(&new.install_progressions)
            .any(|(old, new)| {
                old.config_references != new.config_references || completed(new) && !completed(old)
            })
}

fn status(
    cma: &ClusterManagementAddOn,
    tallies: &[Tally],
    lookup: Lookup,
    now: Timestamp,
) -> ManagementStatus {
    let held = &cma.status.install_progressions;
    let install_progressions =
        if definition::is_handled(cma) || cma.spec.install_strategy.is_manual() {
            (definition::placements(cma).iter().zip(tallies))
                .map(|(spec, tally)| progression(spec.key(), tally, held, now))
                .collect()
        } else {
            held.clone()
        };
    ManagementStatus {
        default_config_references: configs::defaults(cma)
            .map(|id| reference(&configs::resolve(cma, id, lookup)))
            .collect(),
        install_progressions,
    }
}

fn reference(config: &Desired) -> FleetConfigReference {
    FleetConfigReference {
        group: config.id.group.clone(),
        resource: config.id.resource.clone(),
        desired_config: Some(config.version()),
        ..FleetConfigReference::default()
    }
}

fn progression(
    placement: ObjectKey,
    tally: &Tally,
    all: &[InstallProgression],
    now: Timestamp,
) -> InstallProgression {
    let held = (all.iter())
        .find(|held| (&held.namespace, &held.name) == (&placement.namespace, &placement.name));
    let held = held.cloned().unwrap_or_default();
    let mut config_references = with_history(&tally.configs, &held.config_references);
    let Tally {
        selected,
        governed,
        done,
        in_flight,
        timed_out,
        ..
    } = *tally;

    let applied_before = (config_references.iter())
        .all(|reference| reference.last_applied_config == reference.desired_config);
    let completed = governed > 0 && done == governed && (tally.whole || applied_before);
    if completed && tally.configs.iter().all(Desired::is_hashed) {
        for reference in &mut config_references {
            reference.last_applied_config = reference.desired_config.clone();
            reference.last_known_good_config = reference.desired_config.clone();
        }
    }
    let (reason, state) = if completed {
        (COMPLETED, "completed with no errors")
    } else {
        (PROGRESSING, "progressing...")
    };
    // A cluster fails only by timing out; the other count is there for those who parse this.
    let message = format!(
        "selected clusters {selected}. configured addons {}/{governed} {state}, 0 failed \
         {timed_out} timeout.",
        done + in_flight
    );
    let mut conditions = held.conditions;
    conditions.set(
        Condition::new(PROGRESSING, !completed, reason, &message),
        now,
    );
    match &tally.hold {
        Some(hold) => conditions.set(
            Condition::new(HELD, true, hold.reason(), &hold.message(&placement)),
            now,
        ),
        None => conditions.remove(HELD),
    }
    InstallProgression {
        namespace: placement.namespace,
        name: placement.name,
        config_references,
        conditions,
    }
}

/// A config that takes the place of another of its kind inherits that one's history, so that the
/// last good template is still on record while its successor rolls out.
fn with_history(configs: &[Desired], held: &[FleetConfigReference]) -> Vec<FleetConfigReference> {
    let names = |held: &FleetConfigReference, config: &Desired| {
        held.desired_id().as_ref() == Some(&config.id)
    };
    let mut replaced: Vec<_> = (held.iter())
        .filter(|held| !configs.iter().any(|config| names(held, config)))
        .collect();
    let with_history = |config: &Desired| {
        let fresh = reference(config);
        let past = held.iter().find(|held| names(held, config)).or_else(|| {
            let at = (replaced.iter())
                .position(|held| (&held.group, &held.resource) == (&fresh.group, &fresh.resource));
            Some(replaced.remove(at?))
        });
        FleetConfigReference {
            desired_config: fresh.desired_config.clone(),
            ..past.cloned().unwrap_or(fresh)
        }
    };
    configs.iter().map(with_history).collect()
}
