//! How each add-on's rollout stands, summed over its Placements.

use ocm_core::metrics::{self, Gauge};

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

const STAGES: [&str; 4] = ["waiting", "in_flight", "timed_out", "done"];

pub(super) fn publish(addon: &str, tallies: &[Tally]) {
    let sum = |count: fn(&Tally) -> usize| tallies.iter().map(count).sum::<usize>() as i64;
    let counts = [
        sum(|tally| tally.governed - tally.in_flight - tally.timed_out - tally.done),
        sum(|tally| tally.in_flight),
        sum(|tally| tally.timed_out),
        sum(|tally| tally.done),
    ];
    for (stage, count) in STAGES.into_iter().zip(counts) {
        CLUSTERS.with_label_values(&[addon, stage]).set(count);
    }
    (HELD.with_label_values(&[addon])).set(sum(|tally| tally.hold.is_some().into()));
}

/// A follower has published nothing, so removal may fail.
pub(super) fn withdraw(addon: &str) {
    for stage in STAGES {
        drop(CLUSTERS.remove_label_values(&[addon, stage]));
    }
    drop(HELD.remove_label_values(&[addon]));
}
