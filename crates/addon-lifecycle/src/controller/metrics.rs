//! How each add-on stands across the fleet.

use std::{collections::HashMap, sync::Arc};

use ocm_core::{
    Change, Runtime, Text, Timestamp,
    api::{
        addon::{ManagedClusterAddOn, condition::PROGRESSING},
        management::{ClusterManagementAddOn, InstallProgression},
    },
    conditions::Status,
    metrics::{self, Gauge, Histogram},
};

use super::Controller;
use crate::{controls::Restraint, fleet::Decision, state::State, summary::Tally};

static CLUSTERS: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_addon_clusters",
        "Clusters that have an add-on, by its state there.",
        &["addon", "state"],
    )
});
static OLDEST_DELETION: Gauge = Gauge::new(|| {
    per_addon(
        "ocm_addon_oldest_deletion_seconds",
        "Age of the oldest unfinished uninstall.",
    )
});
static HELD_UNINSTALLS: Gauge = Gauge::new(|| {
    per_addon(
        "ocm_uninstalls_held",
        "Clusters that keep an add-on although no Placement selects them.",
    )
});
static STAGES: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_rollout_clusters",
        "Clusters under an add-on's Placements, by stage: waiting, in_flight, timed_out or done.",
        &["addon", "stage"],
    )
});
static HELD_PLACEMENTS: Gauge = Gauge::new(|| {
    per_addon(
        "ocm_rollout_held_placements",
        "Placements of an add-on that have the Held condition.",
    )
});
static RESTRAINTS: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_addon_restraints",
        "1 for each way in which an add-on's annotations hold it back.",
        &["addon", "reason"],
    )
});
static AGE: Gauge = Gauge::new(|| {
    per_addon(
        "ocm_rollout_age_seconds",
        "Age of the oldest unfinished rollout to a Placement.",
    )
});
static DURATION: Histogram = Histogram::new(|| {
    metrics::histogram(
        "ocm_rollout_duration_seconds",
        "Time that a rollout to one Placement took.",
        &["addon"],
        &[10.0, 60.0, 300.0, 900.0, 3600.0, 14_400.0, 86_400.0],
    )
});

fn per_addon(name: &str, help: &str) -> metrics::IntGaugeVec {
    metrics::gauge(name, help, &["addon"])
}

pub(super) fn export(runtime: &Runtime, controller: Arc<Controller>) {
    let this = controller.clone();
    runtime.survey(&[&CLUSTERS, &OLDEST_DELETION], move |now| {
        // Not by ClusterManagementAddOn: an uninstall can outlast it.
        let mut by_name = HashMap::<Text, Vec<_>>::new();
        for addon in this.caches.addons.all().into_iter().flatten() {
            by_name
                .entry(addon.addon().clone())
                .or_default()
                .push(addon);
        }
        for (name, addons) in &by_name {
            survey_installs(name, addons, now);
        }
    });
    let this = controller.clone();
    runtime.survey(
        &[
            &STAGES,
            &HELD_PLACEMENTS,
            &HELD_UNINSTALLS,
            &RESTRAINTS,
            &AGE,
        ],
        move |now| {
            for cma in this.caches.cmas.all().into_iter().flatten() {
                if let Some(ledger) = this.ledgers.lock().get(&cma.metadata.name) {
                    survey_rollout(&cma, ledger.decision(), now);
                }
            }
        },
    );
    let hub = controller.hub.clone();
    (controller.caches.cmas).on_change(move |change| time_rollouts(change, hub.is_active()));
}

fn survey_installs(name: &str, addons: &[Arc<ManagedClusterAddOn>], now: Timestamp) {
    let states = State::ALL.map(|state| CLUSTERS.with_label_values(&[name, state.name()]));
    let oldest = OLDEST_DELETION.with_label_values(&[name]);
    for addon in addons {
        states[State::of(addon) as usize].inc();
        if let Ok(since) = addon.metadata.deletion_timestamp.parse() {
            oldest.set(oldest.get().max(now.duration_since(since).as_secs()));
        }
    }
}

fn survey_rollout(cma: &ClusterManagementAddOn, decision: &Decision, now: Timestamp) {
    let (name, tallies) = (cma.metadata.name.as_str(), &decision.tallies);
    let sum = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>() as i64;
    for (stage, count) in [
        ("waiting", sum(Tally::waiting)),
        ("in_flight", sum(|tally| tally.in_flight)),
        ("timed_out", sum(|tally| tally.timed_out)),
        ("done", sum(|tally| tally.done)),
    ] {
        STAGES.with_label_values(&[name, stage]).set(count);
    }
    (HELD_PLACEMENTS.with_label_values(&[name])).set(sum(|tally| tally.hold.is_some().into()));
    (HELD_UNINSTALLS.with_label_values(&[name])).set(decision.held_uninstalls as i64);
    // Always there, so that a query for it can be told from a misspelt one.
    RESTRAINTS.with_label_values(&[name, Restraint::Paused.reason()]);
    for restraint in &decision.restraints {
        RESTRAINTS
            .with_label_values(&[name, restraint.reason()])
            .set(1);
    }

    // A Placement with no clusters is Progressing for ever.
    let started = (cma.status.install_progressions.iter().zip(tallies))
        .filter(|(_, tally)| tally.done < tally.governed)
        .filter_map(|(progression, _)| progressing_since(progression, Status::True));
    let age = started
        .min()
        .map(|since| now.duration_since(since).as_secs());
    AGE.with_label_values(&[name]).set(age.unwrap_or(0).max(0));
}

fn time_rollouts(change: &Change<ClusterManagementAddOn>, is_active: bool) {
    let name = [change.latest.metadata.name.as_str()];
    let Some(new) = change.new else {
        return drop(DURATION.remove_label_values(&name));
    };
    let Some(old) = change.old.filter(|_| is_active) else {
        return;
    };
    for (old, new) in (old.status.install_progressions.iter()).zip(&new.status.install_progressions)
    {
        if (&old.namespace, &old.name) == (&new.namespace, &new.name)
            && let Some(start) = progressing_since(old, Status::True)
            && let Some(end) = progressing_since(new, Status::False)
        {
            (DURATION.with_label_values(&name)).observe(end.duration_since(start).as_secs_f64());
        }
    }
}

fn progressing_since(progression: &InstallProgression, status: Status) -> Option<Timestamp> {
    let condition = progression.conditions.get(PROGRESSING)?;
    (condition.status == status).then(|| condition.since())?
}
