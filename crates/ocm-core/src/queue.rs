//! Keys that need a pass. A key waits once however often it is added, and is in one pass at a time.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    hash::Hash,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, timeout_at},
};

use crate::metrics::{self, Counter, Gauge, Histogram, LATENCY_BUCKETS};

const FIRST_RETRY: Duration = Duration::from_millis(20);
const LAST_RETRY: Duration = Duration::from_secs(60);
/// How long interim writes are held back.
const SETTLE: Duration = Duration::from_secs(2);

static DEPTH: Gauge =
    Gauge::new(|| metrics::gauge("workqueue_depth", "Keys waiting for a pass.", &["name"]));
static ADDS: Counter =
    Counter::new(|| metrics::counter("workqueue_adds_total", "Keys queued.", &["name"]));
static RETRIES: Counter =
    Counter::new(|| metrics::counter("workqueue_retries_total", "Passes that failed.", &["name"]));
static WAIT: Histogram = Histogram::new(|| {
    metrics::histogram(
        "workqueue_queue_duration_seconds",
        "Time that a key waited.",
        &["name"],
        LATENCY_BUCKETS,
    )
});

/// Doubles from `first` to `last`, less up to a quarter so that a fleet's retries spread out.
pub(crate) fn backoff(first: Duration, last: Duration, failures: u32) -> Duration {
    first
        .saturating_mul(2u32.saturating_pow(failures))
        .min(last)
        .mul_f64(1.0 - fastrand::f64() / 4.0)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Priority {
    Urgent,
    Normal,
}

#[derive(Default, PartialEq)]
struct Entry {
    /// Its place in line. While `running`, it joins the line only afterwards.
    ticket: Option<Ticket>,
    running: bool,
    due: Option<Instant>,
    failures: u32,
    interim_since: Option<Instant>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Ticket {
    priority: Priority,
    number: u64,
    issued: Instant,
}

struct State<K> {
    entries: HashMap<K, Entry>,
    line: BTreeMap<Ticket, K>,
    timers: BTreeSet<(Instant, K)>,
    tickets_issued: u64,
}

/// A cheap handle.
#[derive(Clone)]
pub struct Queue<K> {
    name: &'static str,
    state: Arc<Mutex<State<K>>>,
    added: Arc<Notify>,
}

impl<K: Clone + Ord + Hash> Queue<K> {
    /// `name` labels the `workqueue_*` metrics.
    pub fn new(name: &'static str) -> Self {
        let state = State {
            entries: HashMap::new(),
            line: BTreeMap::new(),
            timers: BTreeSet::new(),
            tickets_issued: 0,
        };
        RETRIES.with_label_values(&[name]).inc_by(0);
        let queue = Self {
            name,
            state: Arc::new(Mutex::new(state)),
            added: Arc::default(),
        };
        queue.edit(|_| ());
        queue
    }

    pub fn add(&self, key: K) {
        self.add_all([key]);
    }

    pub fn add_all(&self, keys: impl IntoIterator<Item = K>) {
        for key in keys {
            self.edit(|state| state.enqueue(key, Priority::Normal));
        }
    }

    /// Goes before the other keys, so that a joining cluster need not wait for a fleet's upgrade.
    pub fn add_urgent(&self, key: K) {
        self.edit(|state| state.enqueue(key, Priority::Urgent));
    }

    /// The earliest of a key's delays wins, so this folds a burst of events into one pass.
    pub fn add_after(&self, key: K, delay: Duration) {
        if let Some(due) = Instant::now().checked_add(delay) {
            self.edit(|state| state.schedule(key, due));
        }
    }

    /// Drops a key whose object is gone, which a follower would otherwise hold for ever.
    pub fn remove(&self, key: &K) {
        self.edit(|state| state.remove(key));
    }

    pub(crate) fn name(&self) -> &'static str {
        self.name
    }

    /// The next key, which must be handed back to [`Queue::succeeded`] or [`Queue::failed`].
    pub(crate) async fn next(&self) -> K {
        loop {
            let added = self.added.notified();
            let next_timer = {
                let mut state = self.state.lock();
                if let Some((ticket, key)) = state.take(Instant::now()) {
                    DEPTH
                        .with_label_values(&[self.name])
                        .set(state.line.len() as i64);
                    WAIT.with_label_values(&[self.name])
                        .observe(ticket.issued.elapsed().as_secs_f64());
                    return key;
                }
                state.timers.first().map(|(due, _)| *due)
            };
            match next_timer {
                Some(due) => drop(timeout_at(due, added).await),
                None => added.await,
            }
        }
    }

    /// Whether a running key's interim writes are to be sent in this pass. If not yet, it gets
    /// another pass when they are.
    pub(crate) fn interim_is_due(&self, key: &K, planned: bool) -> bool {
        self.state
            .lock()
            .interim_is_due(key, planned, Instant::now())
    }

    pub(crate) fn succeeded(&self, key: K) {
        self.edit(|state| state.finish(key, 0));
    }

    /// Schedules a retry, and returns how often the key has now failed in a row.
    pub(crate) fn failed(&self, key: K, not_before: Duration) -> u32 {
        RETRIES.with_label_values(&[self.name]).inc();
        self.edit(|state| {
            let earlier = state.entries.get(&key).map_or(0, |entry| entry.failures);
            let delay = backoff(FIRST_RETRY, LAST_RETRY, earlier).max(not_before.min(LAST_RETRY));
            state.schedule(key.clone(), Instant::now() + delay);
            state.finish(key, earlier.saturating_add(1));
            earlier.saturating_add(1)
        })
    }

    fn edit<T>(&self, edit: impl FnOnce(&mut State<K>) -> T) -> T {
        let mut state = self.state.lock();
        let issued = state.tickets_issued;
        let result = edit(&mut state);
        ADDS.with_label_values(&[self.name])
            .inc_by(state.tickets_issued - issued);
        DEPTH
            .with_label_values(&[self.name])
            .set(state.line.len() as i64);
        self.added.notify_one();
        result
    }
}

impl<K: Clone + Ord + Hash> State<K> {
    fn enqueue(&mut self, key: K, priority: Priority) {
        let entry = self.entries.entry(key.clone()).or_default();
        if let Some(held) = entry.ticket {
            if held.priority <= priority {
                return;
            }
            self.line.remove(&held);
        }
        self.tickets_issued += 1;
        let ticket = Ticket {
            priority,
            number: self.tickets_issued,
            issued: Instant::now(),
        };
        entry.ticket = Some(ticket);
        if !entry.running {
            self.line.insert(ticket, key);
        }
    }

    fn schedule(&mut self, key: K, due: Instant) {
        let entry = self.entries.entry(key.clone()).or_default();
        if entry.due.is_none_or(|held| due < held) {
            if let Some(held) = entry.due.replace(due) {
                self.timers.remove(&(held, key.clone()));
            }
            self.timers.insert((due, key));
        }
    }

    fn take(&mut self, now: Instant) -> Option<(Ticket, K)> {
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            let (_, key) = self.timers.pop_first()?;
            self.enqueue(key.clone(), Priority::Normal);
            self.entries.get_mut(&key)?.due = None;
        }
        let (ticket, key) = self.line.pop_first()?;
        let entry = self.entries.get_mut(&key)?;
        (entry.ticket, entry.running) = (None, true);
        // This pass sees all that the timer was set for, and asks for a new one if it needs it.
        if let Some(due) = entry.due.take() {
            self.timers.remove(&(due, key.clone()));
        }
        Some((ticket, key))
    }

    fn interim_is_due(&mut self, key: &K, planned: bool, now: Instant) -> bool {
        let Some(entry) = self.entries.get_mut(key) else {
            return true;
        };
        let since = entry.interim_since.take().unwrap_or(now);
        if !planned || since + SETTLE <= now {
            return true;
        }
        entry.interim_since = Some(since);
        self.schedule(key.clone(), since + SETTLE);
        false
    }

    fn finish(&mut self, key: K, failures: u32) {
        let Some(entry) = self.entries.get_mut(&key) else {
            return;
        };
        (entry.running, entry.failures) = (false, failures);
        if let Some(ticket) = entry.ticket {
            self.line.insert(ticket, key);
        } else if entry.due.is_none() {
            self.entries.remove(&key);
        }
    }

    fn remove(&mut self, key: &K) {
        if self.entries.get(key).is_some_and(|entry| !entry.running)
            && let Some(entry) = self.entries.remove(key)
        {
            entry.ticket.map(|ticket| self.line.remove(&ticket));
            entry.due.map(|due| self.timers.remove(&(due, key.clone())));
        }
    }
}

#[cfg(test)]
mod tests;
