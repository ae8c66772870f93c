//! Keeps a controller from writing while upstream's add-on manager holds its Lease.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::task::JoinHandle;

use crate::{
    Store, Timestamp,
    gate::Gate,
    lease::{Lease, LeaseSpec},
    metrics::{self, Gauge},
};

pub(crate) const UPSTREAM_LEASE: &str = "manager-lock";

static STANDBY: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_standby",
        "1 while upstream's add-on manager holds its Lease and nothing is written.",
        &[],
    )
});

pub(crate) fn follow(leases: &Store<Lease>, gate: Arc<Gate>) {
    STANDBY.with_label_values::<&str>(&[]).set(0);
    let expiry = Mutex::new(None::<JoinHandle<()>>);
    leases.on_change(move |change| {
        if !change.touches(|lease| &lease.spec) {
            return;
        }
        let (old, new) = (
            change.old.map(|lease| &lease.spec),
            change.new.map(|lease| &lease.spec),
        );
        let remaining = remaining_term(old, new, Timestamp::now());
        let lease = change.latest.metadata.key().to_string();
        // Not left to the task: no write may start between this event and the task's first run.
        stand_by(&gate, &lease, !remaining.is_zero());
        let gate = gate.clone();
        let timer = tokio::spawn(async move {
            tokio::time::sleep(remaining).await;
            stand_by(&gate, &lease, false);
        });
        if let Some(earlier) = expiry.lock().replace(timer) {
            earlier.abort();
        }
    });
}

fn stand_by(gate: &Gate, lease: &str, standing_by: bool) {
    STANDBY
        .with_label_values::<&str>(&[])
        .set(standing_by.into());
    gate.update(|state| {
        match (
            std::mem::replace(&mut state.standing_by, standing_by),
            standing_by,
        ) {
            (false, true) => tracing::info!(
                lease,
                "standing by: upstream's add-on manager holds its Lease"
            ),
            (true, false) => tracing::info!(
                lease,
                "taking over: upstream's add-on manager no longer holds its Lease"
            ),
            _ => {}
        }
    });
}

/// A renewal that we saw happen starts a whole term, whatever the clocks say. At first sight only
/// the clock can tell a live Lease from one that upstream left behind.
fn remaining_term(old: Option<&LeaseSpec>, new: Option<&LeaseSpec>, now: Timestamp) -> Duration {
    let Some(lease) = new else {
        return Duration::ZERO;
    };
    let age = match lease.renew_time {
        Some(renewed)
            if old.is_none_or(|old| renewed <= old.renew_time.unwrap_or(Timestamp::MIN)) =>
        {
            now.duration_since(renewed).try_into().unwrap_or_default()
        }
        _ => Duration::ZERO,
    };
    lease.term().saturating_sub(age)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lease(holder: &str, renewed: i64) -> Option<LeaseSpec> {
        Some(LeaseSpec {
            holder_identity: holder.into(),
            lease_duration_seconds: 137,
            renew_time: Some(Timestamp::from_second(renewed).unwrap()),
            lease_transitions: 0,
        })
    }

    #[test]
    fn standby_lasts_as_long_as_upstream_may_be_writing() {
        for (name, old, new, seconds) in [
            ("renewed lately", None, lease("up", 990), 127),
            ("left behind long ago", None, lease("up", 0), 0),
            ("upstream's clock is ahead", None, lease("up", 5000), 137),
            (
                "seen renewed by a slow clock",
                lease("up", 0),
                lease("up", 26),
                137,
            ),
            (
                "restored from a backup",
                lease("up", 990),
                lease("up", 0),
                0,
            ),
            ("released", lease("up", 990), lease("", 1000), 0),
            ("deleted", lease("up", 990), None, 0),
        ] {
            let remaining = remaining_term(
                old.as_ref(),
                new.as_ref(),
                Timestamp::from_second(1000).unwrap(),
            );
            assert_eq!(remaining.as_secs(), seconds, "{name}");
        }
    }
}
