//! Which manifest goes into which work.
//!
//! A manifest that changes works can be deleted and created again on the cluster, so the works
//! that exist decide: their content and order are history, and are adopted.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashMap, HashSet},
    hash::Hash,
};

use crate::manifest::MAX_WORK_SIZE;

/// New manifests fill a work this far, which leaves them room to grow.
const BUDGET: usize = MAX_WORK_SIZE / 5 * 4;

#[derive(Default)]
struct Load {
    manifests: Vec<usize>,
    size: usize,
}

impl Load {
    fn push(&mut self, manifest: usize, size: usize) {
        self.manifests.push(manifest);
        self.size += size;
    }
}

/// Lays out `manifests`, given as distinct identities with sizes of at most [`MAX_WORK_SIZE`].
///
/// Returns positions in `manifests` by work number. A work that is left empty is absent. New works
/// avoid the `reserved` numbers.
pub fn split<Id: Eq + Hash>(
    manifests: &[(Id, usize)],
    existing: &BTreeMap<u32, Vec<Id>>,
    reserved: &[u32],
) -> BTreeMap<u32, Vec<usize>> {
    let mut unplaced: HashMap<&Id, (usize, usize)> = manifests
        .iter()
        .enumerate()
        .map(|(at, (id, size))| (id, (at, *size)))
        .collect();
    let mut outgrown = HashSet::new();
    let mut works = BTreeMap::<u32, Load>::new();
    for (number, held) in existing {
        let work = works.entry(*number).or_default();
        for id in held {
            match unplaced.get(id) {
                Some(&(at, size)) if work.size + size <= MAX_WORK_SIZE => {
                    work.push(at, size);
                    unplaced.remove(id);
                }
                Some(&(at, _)) => drop(outgrown.insert(at)),
                None => {}
            }
        }
    }

    let mut unplaced: Vec<_> = unplaced.into_values().collect();
    unplaced.sort_by_key(|&(at, size)| (Reverse(size), at));
    // A work waits for those that take over its manifests, so two works must never swap any.
    unplaced.retain(
        |&(at, size)| match works.values_mut().min_by_key(|work| work.size) {
            Some(work) if work.size + size < BUDGET && !outgrown.contains(&at) => {
                work.push(at, size);
                false
            }
            _ => true,
        },
    );

    let mut added: Vec<Load> = Vec::new();
    for (at, size) in unplaced {
        match added.last_mut() {
            Some(work) if work.size + size < BUDGET => work.push(at, size),
            _ => added.push(Load {
                manifests: vec![at],
                size,
            }),
        }
    }
    let free = (0..).filter(|number| !existing.contains_key(number) && !reserved.contains(number));
    works
        .into_iter()
        .chain(free.zip(added))
        .filter(|(_, work)| !work.manifests.is_empty())
        .map(|(number, work)| (number, work.manifests))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    type Layout = BTreeMap<u32, Vec<char>>;

    fn laid_out(manifests: &[(char, usize)], existing: &Layout) -> Layout {
        split(manifests, existing, &[])
            .into_iter()
            .map(|(number, held)| (number, held.iter().map(|&at| manifests[at].0).collect()))
            .collect()
    }

    /// `0:ab 2:c`
    fn layout(text: &str) -> Layout {
        text.split_whitespace()
            .map(|work| work.split_once(':').unwrap())
            .map(|(number, held)| (number.parse().unwrap(), held.chars().collect()))
            .collect()
    }

    #[test]
    fn layouts() {
        for (name, kilobytes, existing, wanted) in [
            ("largest first", &[1, 3, 2][..], "", "0:bca"),
            ("ties in render order", &[1, 1, 1], "", "0:abc"),
            ("order is adopted", &[1, 3, 2], "0:axc", "0:acb"),
            ("over budget", &[300, 200, 100], "", "0:a 1:bc"),
            ("no empty first work", &[450, 1], "", "0:a 1:b"),
            ("most room", &[300, 100, 50], "0:a 1:b", "0:a 1:bc"),
            ("lowest free number", &[300, 300], "1:a", "0:b 1:a"),
            ("emptied", &[1], "0:x 1:a", "1:a"),
            ("nothing rendered", &[], "0:a", ""),
            ("grown past the budget", &[300, 212], "0:ab", "0:ab"),
            ("grown past the limit", &[300, 213, 1], "0:abc", "0:ac 1:b"),
            ("midway in a move", &[300, 213], "0:ab 1:b", "0:a 1:b"),
            ("held twice", &[1], "0:aa 1:a", "0:a"),
        ] {
            let manifests: Vec<_> = ('a'..).zip(kilobytes.iter().map(|kb| kb * 1000)).collect();
            assert_eq!(
                laid_out(&manifests, &layout(existing)),
                layout(wanted),
                "{name}"
            );
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_manifest_is_placed_once_within_the_limit_and_then_stays(
            sizes in prop::collection::vec(1..=MAX_WORK_SIZE, 0..10),
            existing in prop::collection::btree_map(
                0..5u32, prop::collection::vec(prop::char::range('a', 'l'), 0..5), 0..4),
        ) {
            let manifests: Vec<_> = ('a'..).zip(sizes).collect();
            let works = laid_out(&manifests, &existing);
            let mut placed: Vec<_> = works.values().flatten().copied().collect();
            placed.sort();
            prop_assert_eq!(placed, manifests.iter().map(|(id, _)| *id).collect::<Vec<_>>());
            for held in works.values() {
                let sizes = manifests.iter().filter(|(id, _)| held.contains(id));
                prop_assert!((1..=MAX_WORK_SIZE).contains(&sizes.map(|(_, size)| size).sum()));
            }
            prop_assert_eq!(laid_out(&manifests, &works), works);
        }
    }
}
