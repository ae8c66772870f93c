//! How many clusters each set has, kept up to date one cluster at a time.

use std::collections::HashMap;

use ocm_core::{Text, TextMap};

use crate::selector::Selector;

#[derive(Default)]
pub struct Census(HashMap<Text, Tally>);

struct Tally {
    selector: Selector,
    members: usize,
}

impl Census {
    /// Calls `count_fleet` only for a selector that is new to this set.
    pub fn members(
        &mut self,
        set: &Text,
        selector: Selector,
        count_fleet: impl FnOnce(&Selector) -> usize,
    ) -> usize {
        if let Some(tally) = self.0.get(set).filter(|tally| tally.selector == selector) {
            return tally.members;
        }
        let members = count_fleet(&selector);
        self.0.insert(set.clone(), Tally { selector, members });
        members
    }

    /// Takes a cluster's labels before and after, and returns the sets that it joined or left.
    pub fn relabel(&mut self, old: Option<&TextMap>, new: Option<&TextMap>) -> Vec<Text> {
        let mut changed = Vec::new();
        for (set, tally) in &mut self.0 {
            let [was, is] =
                [old, new].map(|labels| labels.is_some_and(|held| tally.selector.matches(held)));
            if was != is {
                tally.members = tally.members.saturating_add_signed(if is { 1 } else { -1 });
                changed.push(set.clone());
            }
        }
        changed
    }

    pub fn forget(&mut self, set: &Text) {
        self.0.remove(set);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::selector::tests::{compile, expression};

    fn zone(operator: &str, zone: usize) -> Selector {
        compile(&expression("zone", operator, &[&zone.to_string()])).unwrap()
    }

    fn in_zone(zone: usize) -> TextMap {
        [("zone", zone.to_string())].into_iter().collect()
    }

    #[test]
    fn a_hundred_sets_over_five_thousand_clusters_are_each_counted_once() {
        let fleet: Vec<_> = (0..5000).map(|cluster| in_zone(cluster % 100)).collect();
        let (mut census, mut scans) = (Census::default(), 0);
        let mut members = |census: &mut Census, set: usize| {
            census.members(&set.to_string().into(), zone("In", set), |selector| {
                scans += 1;
                fleet
                    .iter()
                    .filter(|labels| selector.matches(labels))
                    .count()
            })
        };
        assert!((0..100).all(|set| members(&mut census, set) == 50));
        let mut changed = census.relabel(Some(&in_zone(1)), Some(&in_zone(2)));
        changed.sort();
        assert_eq!(changed, ["1", "2"]);
        assert_eq!([1, 2, 3].map(|set| members(&mut census, set)), [49, 51, 50]);
        assert_eq!(scans, 100);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_running_count_equals_a_fresh_one(steps in vec((0..6usize, option::of(0..3usize), 0..20usize), 1..60)) {
            let (mut census, mut fleet) = (Census::default(), vec![None; 6]);
            for (cluster, labels, edit) in steps {
                let old = std::mem::replace(&mut fleet[cluster], labels.map(in_zone));
                census.relabel(old.as_ref(), fleet[cluster].as_ref());
                let selector = zone(if edit == 0 { "In" } else { "NotIn" }, 0);
                let count = |selector: &Selector| fleet.iter().flatten().filter(|labels| selector.matches(labels)).count();
                prop_assert_eq!(count(&selector), census.members(&"set".into(), selector, count));
            }
        }
    }
}
