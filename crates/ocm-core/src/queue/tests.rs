use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn take(queue: &Queue<u8>, after: Duration) -> Option<u8> {
    queue
        .state
        .lock()
        .take(Instant::now() + after)
        .map(|(_, key)| key)
}

fn drain(queue: &Queue<u8>, after: Duration) -> Vec<u8> {
    std::iter::from_fn(|| take(queue, after)).collect()
}

const HOUR: Duration = Duration::from_secs(3600);

#[test]
fn keys_wait_once_and_urgent_ones_go_first() {
    let queue = Queue::new("test");
    queue.add_all([1, 2, 3, 1, 4]);
    queue.add_urgent(3);
    queue.add(3);
    queue.remove(&4);
    assert_eq!(drain(&queue, Duration::ZERO), [3, 1, 2]);
}

#[test]
fn the_earliest_delay_wins() {
    let queue = Queue::new("test");
    for hours in [3, 1, 5] {
        queue.add_after(1, HOUR * hours);
    }
    assert_eq!(take(&queue, Duration::ZERO), None);
    assert_eq!(take(&queue, HOUR * 2), Some(1));
    queue.succeeded(1);
    assert_eq!(take(&queue, HOUR * 9), None);
}

#[test]
fn failures_are_counted_per_key_until_a_success() {
    let queue = Queue::new("test");
    queue.add(1);
    for failures in 1..=3 {
        assert_eq!(take(&queue, HOUR), Some(1));
        assert_eq!(queue.failed(1, Duration::ZERO), failures);
    }
    assert_eq!(take(&queue, HOUR), Some(1));
    queue.succeeded(1);
    queue.add(1);
    assert_eq!(take(&queue, HOUR), Some(1));
    assert_eq!(queue.failed(1, LAST_RETRY), 1);
    assert_eq!(
        take(&queue, Duration::ZERO),
        None,
        "Retry-After is honoured"
    );
}

#[test]
fn backoff_grows_to_its_limit() {
    for (failures, most) in [
        (0, FIRST_RETRY),
        (3, FIRST_RETRY * 8),
        (u32::MAX, LAST_RETRY),
    ] {
        assert!((most * 3 / 4..=most).contains(&backoff(FIRST_RETRY, LAST_RETRY, failures)));
    }
}

#[test]
fn interim_writes_are_sent_only_when_they_last() {
    let queue = Queue::new("test");
    queue.add(1);
    take(&queue, Duration::ZERO);
    let start = Instant::now();
    let due = |planned, settles| {
        queue
            .state
            .lock()
            .interim_is_due(&1, planned, start + SETTLE * settles)
    };
    assert!(!due(true, 0));
    assert!(due(true, 1));
    assert!(!due(true, 1), "the wait starts again after a write");
    due(false, 1);
    assert!(!due(true, 2), "and after a pass that planned none");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_key_is_lost_or_run_twice_at_once(steps in prop::collection::vec((0..6u8, 0..4u8), 0..60)) {
        let queue = Queue::new("test");
        let (mut owed, mut running) = (BTreeSet::new(), BTreeSet::new());
        for (step, key) in steps {
            match step {
                0 => queue.add(key),
                1 => queue.add_urgent(key),
                2 => queue.add_after(key, HOUR),
                3 if running.remove(&key) => drop(queue.failed(key, Duration::ZERO)),
                4 if running.remove(&key) => {
                    queue.succeeded(key);
                    continue;
                }
                _ => {
                    if let Some(key) = take(&queue, Duration::ZERO) {
                        prop_assert!(running.insert(key) && owed.remove(&key));
                    }
                    continue;
                }
            }
            owed.insert(key);
        }
        running.into_iter().for_each(|key| queue.succeeded(key));
        let last = drain(&queue, HOUR * 2);
        prop_assert_eq!(last.iter().copied().collect::<BTreeSet<_>>(), owed);
        last.into_iter().for_each(|key| queue.succeeded(key));
        prop_assert!(queue.state.lock().entries.is_empty());
    }
}
