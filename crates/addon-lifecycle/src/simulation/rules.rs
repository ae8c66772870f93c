//! What may be written, judged from a record of its own rather than from the add-ons' statuses.

use std::collections::{BTreeMap, BTreeSet};

use ocm_core::Text;
use serde_json::{Value, json};

use crate::testing::configs;

/// The template of the Placement under test, and that of a Placement listed before it.
pub const STAGED: &str = "t-staged";
pub const BASE: &str = "t-base";
const DEADLINE: i64 = 12;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    All,
    Progressive,
    PerGroup,
}

/// What a cluster was last admitted to.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub template: Text,
    pub hash: Text,
    pub admitted: i64,
    pub succeeded: Option<i64>,
}

impl Attempt {
    fn is_overdue(&self, now: i64) -> bool {
        self.succeeded.is_none() && now > self.admitted + DEADLINE
    }

    fn is_running(&self, now: i64) -> bool {
        self.succeeded.is_none() && !self.is_overdue(now)
    }
}

#[derive(Debug)]
pub struct Rules {
    seed: u64,
    kind: Kind,
    /// An earlier Placement selects every cluster.
    pub has_base: bool,
    has_canaries: bool,
    max_concurrency: usize,
    max_failures: usize,
    min_success_time: i64,
    /// What the scheduler intends, whatever it has written so far.
    pub selected: BTreeSet<Text>,
    /// Those of them that the controller has had every chance to know of.
    pub known: BTreeSet<Text>,
    pub attempts: BTreeMap<Text, Attempt>,
    pub admissions: usize,
    pub uninstalls: usize,
}

/// Group 1 holds the canaries.
pub fn group_of(cluster: &str) -> u8 {
    cluster.as_bytes()[0] % 3
}

impl Rules {
    pub fn random(kind: Kind, seed: u64, random: &mut fastrand::Rng) -> Self {
        Self {
            seed,
            kind,
            has_base: kind != Kind::All && random.u8(..3) == 0,
            has_canaries: random.bool(),
            max_concurrency: random.usize(1..4),
            max_failures: random.usize(..3),
            min_success_time: random.i64(0..2) * 3,
            selected: BTreeSet::new(),
            known: BTreeSet::new(),
            attempts: BTreeMap::new(),
            admissions: 0,
            uninstalls: 0,
        }
    }

    pub fn placements(&self) -> Value {
        let canaries = Vec::from_iter(self.has_canaries.then(|| json!({"groupName": "canary"})));
        let settings = json!({
            "maxConcurrency": self.max_concurrency, "maxFailures": self.max_failures,
            "progressDeadline": format!("{DEADLINE}s"), "mandatoryDecisionGroups": canaries,
            "minSuccessTime": format!("{}s", self.min_success_time),
        });
        let strategy = match self.kind {
            Kind::All => json!({"type": "All", "all": settings}),
            Kind::Progressive => json!({"type": "Progressive", "progressive": settings}),
            Kind::PerGroup => {
                json!({"type": "ProgressivePerGroup", "progressivePerGroup": settings})
            }
        };
        let base = (self.has_base).then(|| json!({"name": "base", "configs": configs(&[BASE])}));
        let staged =
            json!({"name": "staged", "configs": configs(&[STAGED]), "rolloutStrategy": strategy});
        base.into_iter().chain([staged]).collect()
    }

    pub fn timeouts(&self, now: i64) -> usize {
        self.attempts.values().filter(|a| a.is_overdue(now)).count()
    }

    pub fn ensure(&self, holds: bool, what: &str) {
        assert!(holds, "seed {}: {what}\n{self:#?}", self.seed);
    }

    pub fn check_uninstall(&mut self, cluster: &Text) {
        self.uninstalls += 1;
        let selected = self.has_base || self.selected.contains(cluster);
        self.ensure(
            !selected,
            &format!("{cluster} is selected, but uninstalled"),
        );
    }

    /// `on_the_way` holds the clusters whose admission has been sent and can still land.
    pub fn check_admission(&mut self, cluster: &Text, new: &Attempt, on_the_way: &[Text]) {
        self.admissions += 1;
        let now = new.admitted;
        let ensure = |holds, why| self.ensure(holds, &format!("{cluster} at {now} s: {why}"));
        if new.template == BASE {
            let known = self.selected.contains(cluster) && self.known.contains(cluster);
            return ensure(!known, "it gets an earlier Placement's config");
        }
        if self.kind == Kind::All {
            return;
        }

        let staged = |other: &Text| self.attempts.get(other).filter(|a| a.template == STAGED);
        let current = |other: &Text| staged(other).filter(|attempt| attempt.hash == new.hash);
        let overdue = |other: &Text| current(other).is_some_and(|a| a.is_overdue(now));
        let success = |other: &Text| current(other).and_then(|attempt| attempt.succeeded);
        let done =
            |other: &Text| success(other).is_some_and(|at| now >= at + self.min_success_time);
        let phase = |other: &Text| match (group_of(other), self.kind) {
            (1, _) if self.has_canaries => 0,
            (group, Kind::PerGroup) => 1 + group,
            _ => 1,
        };
        let in_phase = |wanted| {
            self.selected
                .iter()
                .filter(move |other| phase(other) == wanted)
        };

        for earlier in 0..=phase(cluster) {
            let tolerated = if earlier == 0 { 0 } else { self.max_failures };
            let failures = in_phase(earlier).filter(|other| overdue(other)).count();
            ensure(
                failures <= tolerated,
                "it is admitted past the failure limit",
            );
            let mut known = in_phase(earlier).filter(|other| self.known.contains(*other));
            let finished = known.all(|other| done(other) || overdue(other));
            ensure(
                finished || earlier == phase(cluster),
                "an earlier group is unfinished",
            );
        }

        let was_in_flight = on_the_way.contains(cluster)
            || self
                .attempts
                .get(cluster)
                .is_some_and(|a| a.is_running(now));
        if self.kind == Kind::Progressive && phase(cluster) == 1 && !was_in_flight {
            let in_flight = in_phase(1).filter(|other| {
                on_the_way.contains(other)
                    || staged(other).is_some_and(|attempt| attempt.is_running(now))
                    || (success(other).is_some() && !done(other))
            });
            ensure(
                in_flight.count() < self.max_concurrency,
                "too many are in flight",
            );
        }
    }
}
