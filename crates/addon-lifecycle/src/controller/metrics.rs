//! How each add-on's rollout stands, summed over its Placements.

use std::sync::Arc;

use ocm_core::{
    Runtime,
    metrics::{self, Gauge},
};

use super::Controller;
use crate::summary::Tally;

static CLUSTERS: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_rollout_clusters",
        "Clusters under an add-on's Placements, by stage: waiting, in_flight, timed_out or done.",
        &["addon", "stage"],
    )
});
static HELD: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_rollout_held_placements",
        "Placements of an add-on that have the Held condition.",
        &["addon"],
    )
});
static UNINSTALLS: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_uninstalls_held",
        "Add-ons that no Placement selects, kept for the grace period or until a Placement is known.",
        &["addon"],
    )
});

pub(super) fn export(runtime: &Runtime, controller: Arc<Controller>) {
    runtime.survey(&[&CLUSTERS, &HELD, &UNINSTALLS], move |_| {
        for (addon, ledger) in &*controller.ledgers.lock() {
            let (addon, decision) = (addon.as_str(), ledger.decision());
            let sum = |count: fn(&Tally) -> usize| {
                decision.tallies.iter().map(count).sum::<usize>() as i64
            };
            for (stage, count) in [
                ("waiting", sum(Tally::waiting)),
                ("in_flight", sum(|tally| tally.in_flight)),
                ("timed_out", sum(|tally| tally.timed_out)),
                ("done", sum(|tally| tally.done)),
            ] {
                CLUSTERS.with_label_values(&[addon, stage]).set(count);
            }
            let held = sum(|tally| tally.hold.is_some().into());
            HELD.with_label_values(&[addon]).set(held);
            let uninstalls = decision.held_uninstalls as i64;
            UNINSTALLS.with_label_values(&[addon]).set(uninstalls);
        }
    });
}
