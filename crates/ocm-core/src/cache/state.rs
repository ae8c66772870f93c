//! Which version of each object a cache holds, when a watch and our own writes race.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use crate::{ObjectKey, Record, Uid};

/// An object's record before and after.
pub(super) type Transition<R> = (Option<Arc<R>>, Option<Arc<R>>);

/// What we know from a write of ours that the watch has yet to report.
enum Ahead {
    Version(u64),
    Deleted { uid: Uid },
}

#[derive(Default)]
pub(super) struct State<R> {
    pub records: BTreeMap<ObjectKey, Arc<R>>,
    /// The version up to which the watch has reported everything; `None` until a list is whole.
    watched: Option<u64>,
    ahead: HashMap<ObjectKey, Ahead>,
    /// During a list, the records that it has not confirmed.
    unconfirmed: BTreeSet<ObjectKey>,
}

impl<R: Record> State<R> {
    pub fn watched(&self) -> Option<u64> {
        self.watched
    }

    pub fn begin_list(&mut self) {
        self.watched = None;
        self.ahead.clear();
        self.unconfirmed = self.records.keys().cloned().collect();
    }

    /// Removes what was deleted while no watch was running.
    pub fn end_list(&mut self, version: u64) -> Vec<Transition<R>> {
        self.watched = Some(version);
        let gone = std::mem::take(&mut self.unconfirmed);
        gone.iter().filter_map(|key| self.remove(key)).collect()
    }

    pub fn advance(&mut self, version: u64) {
        self.watched = self.watched.map(|_| version);
    }

    /// An object from a list or a watch.
    pub fn observe(&mut self, record: R, deleted: bool) -> Option<Transition<R>> {
        let (key, version) = (record.key(), record.meta().resource_version.0);
        self.advance(version);
        self.unconfirmed.remove(&key);
        match self.ahead.get(&key) {
            Some(Ahead::Version(written)) if version < *written => return None,
            Some(Ahead::Deleted { uid }) if *uid != record.meta().uid => {}
            Some(Ahead::Deleted { .. }) if !deleted => return None,
            Some(_) => drop(self.ahead.remove(&key)),
            None => {}
        }
        if deleted {
            self.remove(&key)
        } else {
            self.insert(key, record)
        }
    }

    /// The answer to a write of ours. `in_scope` is whether the watch selects the object.
    pub fn written(&mut self, record: R, in_scope: bool) -> Option<Transition<R>> {
        let (key, meta) = (record.key(), record.meta());
        if meta.is_deleting() && meta.finalizers.is_empty() {
            return self.deleted(&key, &meta.uid);
        }
        let version = meta.resource_version.0;
        let overtaken = match self.ahead.get(&key) {
            Some(Ahead::Version(written)) => version <= *written,
            Some(Ahead::Deleted { uid }) => *uid == meta.uid,
            None => false,
        };
        if overtaken || version <= self.watched? || !(in_scope || self.records.contains_key(&key)) {
            return None;
        }
        self.ahead.insert(key.clone(), Ahead::Version(version));
        if in_scope {
            self.insert(key, record)
        } else {
            self.remove(&key)
        }
    }

    /// A deletion of ours.
    pub fn deleted(&mut self, key: &ObjectKey, uid: &Uid) -> Option<Transition<R>> {
        if self.watched.is_none() || self.records.get(key)?.meta().uid != *uid {
            return None;
        }
        self.ahead
            .insert(key.clone(), Ahead::Deleted { uid: uid.clone() });
        self.remove(key)
    }

    fn insert(&mut self, key: ObjectKey, record: R) -> Option<Transition<R>> {
        let new = Some(Arc::new(record));
        let old = self.records.insert(key, new.clone()?);
        (old != new).then_some((old, new))
    }

    fn remove(&mut self, key: &ObjectKey) -> Option<Transition<R>> {
        self.records.remove(key).map(|old| (Some(old), None))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::api::rbac::Role;

    /// Steps take the object's uid and version. Its generation is the version too, unless `Same`.
    #[derive(Clone, Copy, Debug)]
    enum Step {
        Seen(u8, u64),
        Same(u8, u64),
        SeenDeleted(u8, u64),
        Wrote(u8, u64),
        WroteOutOfScope(u8, u64),
        Deleted(u8),
        BeginList,
        EndList(u64),
    }
    use Step::*;

    fn role(uid: u8, version: u64, generation: u64) -> Role {
        let (uid, version) = (uid.to_string(), version.to_string());
        serde_json::from_value(json!({"metadata": {"name": "a", "uid": uid, "resourceVersion": version, "generation": generation}})).unwrap()
    }

    /// The version held at the end, and how many changes were reported.
    fn play(steps: &[Step]) -> (Option<u64>, usize) {
        let mut state = State::<Role>::default();
        state.end_list(0);
        let mut changes = 0;
        for step in steps {
            changes += match *step {
                Seen(uid, version) => state
                    .observe(role(uid, version, version), false)
                    .iter()
                    .count(),
                Same(uid, version) => state.observe(role(uid, version, 1), false).iter().count(),
                SeenDeleted(uid, version) => state
                    .observe(role(uid, version, version), true)
                    .iter()
                    .count(),
                Wrote(uid, version) => state
                    .written(role(uid, version, version), true)
                    .iter()
                    .count(),
                WroteOutOfScope(uid, version) => state
                    .written(role(uid, version, version), false)
                    .iter()
                    .count(),
                Deleted(uid) => state
                    .deleted(
                        &ObjectKey::cluster_scoped("a"),
                        &uid.to_string().as_str().into(),
                    )
                    .iter()
                    .count(),
                BeginList => {
                    state.begin_list();
                    0
                }
                EndList(version) => state.end_list(version).len(),
            };
        }
        (
            state
                .records
                .values()
                .next()
                .map(|role| role.metadata.resource_version.0),
            changes,
        )
    }

    #[test]
    fn the_newest_version_wins() {
        let cases: &[(&str, &[Step], Option<u64>, usize)] = &[
            (
                "a new version alone is no change",
                &[Seen(1, 1), Same(1, 2)],
                Some(2),
                1,
            ),
            (
                "an event older than our write",
                &[Seen(1, 1), Wrote(1, 3), Seen(1, 2)],
                Some(3),
                2,
            ),
            (
                "the echo of our write",
                &[Wrote(1, 3), Seen(1, 3), Seen(1, 4)],
                Some(4),
                2,
            ),
            (
                "an answer after a newer event",
                &[Seen(1, 4), Wrote(1, 3)],
                Some(4),
                1,
            ),
            (
                "answers out of order",
                &[Wrote(1, 4), Wrote(1, 3)],
                Some(4),
                1,
            ),
            (
                "an answer after the deletion",
                &[Seen(1, 1), SeenDeleted(1, 3), Wrote(1, 2)],
                None,
                2,
            ),
            (
                "an event older than our deletion",
                &[Seen(1, 1), Deleted(1), Seen(1, 2)],
                None,
                2,
            ),
            (
                "made again after our deletion",
                &[Seen(1, 1), Deleted(1), SeenDeleted(1, 2), Seen(2, 3)],
                Some(3),
                3,
            ),
            (
                "made again by us",
                &[Seen(1, 1), Deleted(1), Wrote(2, 3), SeenDeleted(1, 2)],
                Some(3),
                3,
            ),
            (
                "a late answer to our deletion",
                &[Seen(2, 3), Deleted(1)],
                Some(3),
                1,
            ),
            (
                "our write leaves the scope",
                &[Seen(1, 1), WroteOutOfScope(1, 3), Seen(1, 2)],
                None,
                2,
            ),
            (
                "our write was never in scope",
                &[WroteOutOfScope(1, 3)],
                None,
                0,
            ),
            (
                "a list hides a deletion",
                &[Seen(1, 1), BeginList, EndList(5)],
                None,
                2,
            ),
            (
                "a list confirms",
                &[Seen(1, 1), BeginList, Seen(1, 1), EndList(5)],
                Some(1),
                1,
            ),
            (
                "nothing goes before a list is whole",
                &[Seen(1, 1), BeginList, BeginList],
                Some(1),
                1,
            ),
            (
                "an answer during a list",
                &[BeginList, Wrote(1, 3), EndList(5)],
                None,
                0,
            ),
            (
                "etcd was restored",
                &[Wrote(1, 9), BeginList, Seen(1, 2), EndList(2)],
                Some(2),
                2,
            ),
        ];
        for (name, steps, version, changes) in cases {
            assert_eq!(play(steps), (*version, *changes), "{name}");
        }
    }
}
