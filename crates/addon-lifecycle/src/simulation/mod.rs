//! Seeded property tests. The real planning functions run a random fleet through caches that lag,
//! writes that are delayed or lost, agents that fail, a busy scheduler and restarts.

mod rules;
mod world;

use self::{
    rules::{Kind, Rules},
    world::World,
};

const SEEDS: u64 = 40;
const STEPS: usize = 500;

/// Every run checks [`Rules`] at each write, and must finish once all agents succeed.
fn run(kind: Kind, stalls: bool) {
    let (mut admissions, mut uninstalls, mut timeouts) = (0, 0, 0);
    for seed in 0..SEEDS {
        let mut random = fastrand::Rng::with_seed(seed);
        let rules = Rules::random(kind, seed, &mut random);
        let mut world = World::new(rules, stalls, random);
        (0..STEPS).for_each(|_| world.step());
        timeouts += world.rules.timeouts(world.now);
        world.finish();
        admissions += world.rules.admissions;
        uninstalls += world.rules.uninstalls;
    }
    assert!(
        admissions > 400 && uninstalls > 10 && timeouts > 5,
        "the runs were too tame: {admissions} admissions, {uninstalls} uninstalls, {timeouts} timeouts"
    );
}

#[test]
fn a_progressive_rollout_keeps_its_limits_and_finishes() {
    run(Kind::Progressive, false);
}

#[test]
fn a_rollout_by_groups_keeps_its_order_and_finishes() {
    run(Kind::PerGroup, false);
}

#[test]
fn a_selected_cluster_keeps_its_addon_even_if_a_watch_stalls() {
    run(Kind::All, true);
}
