//! Look-ups by something other than the key, so that no event scans a store.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::RwLock;

use super::{Found, Store};
use crate::{ObjectKey, Record};

pub struct Index<R, V> {
    store: Store<R>,
    entries: Arc<RwLock<BTreeSet<(V, ObjectKey)>>>,
}

impl<R, V> Clone for Index<R, V> {
    fn clone(&self) -> Self {
        Self {
            store: self.store.clone(),
            entries: self.entries.clone(),
        }
    }
}

impl<R: Record> Store<R> {
    /// Files each record under its `values`. An unreadable object is filed by its metadata alone.
    pub fn index<V, I>(&self, values: impl Fn(&R) -> I + Send + Sync + 'static) -> Index<R, V>
    where
        V: Ord + Clone + Send + Sync + 'static,
        I: IntoIterator<Item = V>,
    {
        let entries = Arc::<RwLock<BTreeSet<_>>>::default();
        let index = Index {
            store: self.clone(),
            entries: entries.clone(),
        };
        self.on_change_first(Box::new(move |change| {
            let (mut entries, key) = (entries.write(), change.latest.key());
            for value in change.old.into_iter().flat_map(&values) {
                entries.remove(&(value, key.clone()));
            }
            for value in change.new.into_iter().flat_map(&values) {
                entries.insert((value, key.clone()));
            }
        }));
        index
    }
}

impl<R: Record, V: Ord + Clone> Index<R, V> {
    /// By namespace and name.
    pub fn keys(&self, value: &V) -> Vec<ObjectKey> {
        self.keys_from(value.clone(), |held| held == value)
    }

    /// Those filed under `first` and the values after it, for as long as they `fit`.
    pub fn keys_from(&self, first: V, fit: impl Fn(&V) -> bool) -> Vec<ObjectKey> {
        let entries = self.entries.read();
        let from = entries.range((first, ObjectKey::default())..);
        from.take_while(|(held, _)| fit(held))
            .map(|(_, key)| key.clone())
            .collect()
    }

    pub fn contains(&self, value: &V) -> bool {
        let entries = self.entries.read();
        entries
            .range((value.clone(), ObjectKey::default())..)
            .next()
            .is_some_and(|(held, _)| held == value)
    }

    /// By namespace and name.
    pub fn get(&self, value: &V) -> Vec<Found<R>> {
        self.keys(value)
            .iter()
            .filter_map(|key| self.store.get(key).transpose())
            .collect()
    }
}
