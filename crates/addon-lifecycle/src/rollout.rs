//! Which of a Placement's waiting clusters go next.

use std::collections::BTreeMap;

use crate::strategy::{Limit, Pace, Strategy};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Its references differ from the desired ones.
    Waiting {
        /// Nothing but the rollout holds it back.
        ready: bool,
        /// It is in flight already, for an earlier change or by a write not yet answered. It goes
        /// first, since admitting another cluster in its place would exceed the limit.
        started: bool,
    },
    /// Admitted and within its deadline, or succeeded less than `minSuccessTime` ago.
    InFlight,
    TimedOut,
    Done,
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub group: Option<u32>,
    pub stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("{timed_out} timed out where {tolerated} may")]
pub struct Breach {
    pub timed_out: usize,
    pub tolerated: usize,
}

/// Members with their positions.
type Phase = Vec<(usize, Stage)>;

/// The positions of the members to admit. `members` are sorted by cluster name.
pub fn admit(strategy: &Strategy, members: &[Member]) -> Result<Vec<usize>, Breach> {
    let mut mandatory = BTreeMap::<_, Phase>::new();
    let mut rest = BTreeMap::<_, Phase>::new();
    for (at, member) in members.iter().enumerate() {
        let group = member.group.unwrap_or(u32::MAX);
        let phase = match strategy.pace {
            _ if strategy.mandatory_groups.binary_search(&group).is_ok() => mandatory.entry(group),
            Pace::PerGroup => rest.entry(group),
            Pace::All | Pace::Progressive { .. } => rest.entry(0),
        };
        phase.or_default().push((at, member.stage));
    }
    if let Some(group) = first_unfinished(&mandatory, Limit::Count(0))? {
        return Ok(window(group, usize::MAX));
    }
    let (tolerated, max_concurrency) = match strategy.pace {
        Pace::All => (Limit::Percent(100), Limit::default()),
        Pace::PerGroup => (strategy.max_failures, Limit::default()),
        Pace::Progressive { max_concurrency } => (
            Limit::Count(strategy.max_failures.of(members.len())),
            max_concurrency,
        ),
    };
    let open = first_unfinished(&rest, tolerated)?;
    Ok(
        open.map_or_else(Vec::new, |phase| match max_concurrency.of(phase.len()) {
            0 => window(phase, usize::MAX),
            size => window(phase, size),
        }),
    )
}

/// A breach in any phase stops them all: a cluster can join one that had finished.
fn first_unfinished(phases: &BTreeMap<u32, Phase>, limit: Limit) -> Result<Option<&Phase>, Breach> {
    for phase in phases.values() {
        let (timed_out, tolerated) = (count(phase, Stage::TimedOut), limit.of(phase.len()));
        if timed_out > tolerated {
            return Err(Breach {
                timed_out,
                tolerated,
            });
        }
    }
    let finished = |phase: &Phase| count(phase, Stage::Done) + count(phase, Stage::TimedOut);
    Ok(phases.values().find(|phase| finished(phase) < phase.len()))
}

fn window(phase: &Phase, size: usize) -> Vec<usize> {
    let stuck = Stage::Waiting {
        ready: false,
        started: true,
    };
    let free = size.saturating_sub(count(phase, Stage::InFlight) + count(phase, stuck));
    let ready = |started| {
        let wanted = Stage::Waiting {
            ready: true,
            started,
        };
        (phase.iter()).filter_map(move |(at, stage)| (*stage == wanted).then_some(*at))
    };
    ready(true).chain(ready(false)).take(free).collect()
}

fn count(phase: &Phase, wanted: Stage) -> usize {
    phase.iter().filter(|(_, stage)| *stage == wanted).count()
}

#[cfg(test)]
mod tests;
