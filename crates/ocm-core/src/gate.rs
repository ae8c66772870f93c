//! Whether this process may write right now.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use tokio::{sync::Notify, time::Instant};

use crate::cache::Cache;

#[derive(Default)]
pub(crate) struct Gate {
    caches: RwLock<Vec<Arc<dyn Cache>>>,
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
pub(crate) struct State {
    pub leadership: Leadership,
    pub standing_by: bool,
    pub stopping: bool,
}

#[derive(Default)]
pub(crate) enum Leadership {
    #[default]
    Follower,
    /// A deadline rather than a flag: a process that was frozen past it wakes up as a follower.
    Until(Instant),
    /// Leader election is off.
    Sole,
}

impl Gate {
    pub fn require(&self, cache: Arc<dyn Cache>) {
        self.caches.write().push(cache);
    }

    pub fn update(&self, edit: impl FnOnce(&mut State)) {
        edit(&mut self.state.lock());
        self.changed();
    }

    pub fn changed(&self) {
        self.changed.notify_waiters();
    }

    pub fn is_leader(&self) -> bool {
        match self.state.lock().leadership {
            Leadership::Follower => false,
            Leadership::Until(deadline) => Instant::now() < deadline,
            Leadership::Sole => true,
        }
    }

    /// Whether it could do the work if it led.
    pub fn is_able(&self) -> bool {
        let state = self.state.lock();
        !state.standing_by
            && !state.stopping
            && self.caches.read().iter().all(|cache| cache.is_in_step())
    }

    pub fn is_open(&self) -> bool {
        self.is_leader() && self.is_able()
    }

    pub fn is_stopping(&self) -> bool {
        self.state.lock().stopping
    }

    /// What keeps the process from being ready.
    pub fn unready(&self) -> Vec<String> {
        self.caches
            .read()
            .iter()
            .filter_map(|cache| cache.unready())
            .collect()
    }

    pub async fn until(&self, holds: impl Fn(&Self) -> bool) {
        loop {
            let changed = self.changed.notified();
            if holds(self) {
                return;
            }
            changed.await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::{
        Scope, Store,
        api::{kinds, rbac::Role},
    };

    #[test]
    fn only_an_able_leader_writes() {
        let (now, minute) = (Instant::now(), Duration::from_secs(60));
        for (leadership, standing_by, stopping, open) in [
            (Leadership::Sole, false, false, true),
            (Leadership::Until(now + minute), false, false, true),
            (Leadership::Until(now), false, false, false),
            (Leadership::Follower, false, false, false),
            (Leadership::Sole, true, false, false),
            (Leadership::Sole, false, true, false),
        ] {
            let gate = Gate::default();
            gate.update(|state| {
                *state = State {
                    leadership,
                    standing_by,
                    stopping,
                }
            });
            assert_eq!(gate.is_open(), open);
            gate.require(Store::<Role>::new(kinds::ROLE, Scope::all()).as_cache());
            assert!(!gate.is_open(), "a cache is not in step");
        }
    }
}
