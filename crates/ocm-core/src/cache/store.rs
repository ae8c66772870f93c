//! The records of one watch, and who listens to them.

use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};

use super::{
    Scope, parse_record,
    state::{State, Transition},
};
use crate::{Event, Kind, Meta, ObjectKey, Record, Text, Uid};

/// An object that exists but does not parse. Never treat it as absent.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{} {} cannot be read: {cause}", kind.kind, meta.key())]
pub struct Unreadable {
    pub kind: Arc<Kind>,
    pub meta: Box<Meta>,
    pub cause: Text,
}

impl Unreadable {
    pub fn to_event(&self) -> Event {
        Event::warning_of(
            Kind::clone(&self.kind),
            &self.meta,
            "Unreadable",
            self.to_string(),
        )
    }
}

pub type Found<R> = Result<Arc<R>, Unreadable>;

/// A record that appeared, changed or went. Of an unreadable object it has only the metadata.
pub struct Change<'a, R> {
    pub old: Option<&'a R>,
    pub new: Option<&'a R>,
    /// The new record, or the old one if it went.
    pub latest: &'a R,
}

impl<'a, R> Change<'a, R> {
    pub fn both(&self) -> impl Iterator<Item = &'a R> + use<'a, R> {
        self.old.into_iter().chain(self.new)
    }

    /// Whether `part` changed. It did if the object appeared or went.
    pub fn touches<T: PartialEq>(&self, part: impl Fn(&'a R) -> T) -> bool {
        self.old.map(&part) != self.new.map(&part)
    }
}

type Listener<R> = Box<dyn Fn(&Change<R>) + Send + Sync>;
type Trim<R> = Box<dyn Fn(&mut R) + Send + Sync>;

#[derive(Default)]
struct Health {
    /// Listed, with a watch running.
    in_step: bool,
    ever_in_step: bool,
    problem: Option<String>,
}

pub(super) struct Shared<R> {
    pub kind: Arc<Kind>,
    pub scope: Scope,
    pub state: RwLock<State<R>>,
    health: Mutex<Health>,
    trim: OnceLock<Trim<R>>,
    listeners: RwLock<Vec<Listener<R>>>,
}

/// A cheap handle. Set up trimming, indexes and listeners right after starting the watch.
pub struct Store<R>(pub(super) Arc<Shared<R>>);

impl<R> Clone for Store<R> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// A store that no watch feeds: for a program that looks at a hub once, or at files.
impl<R: Record> Default for Store<R> {
    fn default() -> Self {
        Self::new(R::KIND, Scope::all())
    }
}

impl<R: Record> Store<R> {
    /// Adds or replaces a record of a store that no watch feeds.
    pub fn put(&self, record: R) {
        self.0.observe(record, false);
    }

    /// Keeps such a store in step with all of its kind, for as long as the future runs.
    pub async fn follow(self, client: crate::Client) {
        super::keep_in_step(self, client, Arc::default()).await;
    }

    pub(crate) fn new(kind: Kind, scope: Scope) -> Self {
        Self(Arc::new(Shared {
            kind: Arc::new(kind),
            scope,
            state: RwLock::default(),
            health: Mutex::default(),
            trim: OnceLock::new(),
            listeners: RwLock::default(),
        }))
    }

    /// Drops from each record what this controller does not read, so that it costs no memory and
    /// its changes wake nobody. Leave the name, namespace, uid and version.
    pub fn trimmed(self, trim: impl Fn(&mut R) + Send + Sync + 'static) -> Self {
        self.0.trim.get_or_init(|| Box::new(trim));
        self
    }

    /// `listener` runs after the store and its indexes are updated, and may read any of them.
    pub fn on_change(&self, listener: impl Fn(&Change<R>) + Send + Sync + 'static) {
        self.0.listeners.write().push(Box::new(listener));
    }

    pub(super) fn on_change_first(&self, listener: Listener<R>) {
        self.0.listeners.write().insert(0, listener);
    }

    pub fn get(&self, key: &ObjectKey) -> Result<Option<Arc<R>>, Unreadable> {
        self.0
            .state
            .read()
            .records
            .get(key)
            .map(|record| self.found(record))
            .transpose()
    }

    /// Whether the object exists, readable or not.
    pub fn contains(&self, key: &ObjectKey) -> bool {
        self.0.state.read().records.contains_key(key)
    }

    pub fn is_empty(&self) -> bool {
        self.0.state.read().records.is_empty()
    }

    pub fn keys(&self) -> Vec<ObjectKey> {
        self.0.state.read().records.keys().cloned().collect()
    }

    /// Every record, by namespace and name.
    pub fn all(&self) -> Vec<Found<R>> {
        self.0
            .state
            .read()
            .records
            .values()
            .map(|record| self.found(record))
            .collect()
    }

    /// By name. The cost is that of the namespace, not of the store.
    pub fn in_namespace(&self, namespace: &Text) -> Vec<Found<R>> {
        let state = self.0.state.read();
        let records = state.records.range(ObjectKey::new(namespace, "")..);
        records
            .take_while(|(key, _)| key.namespace == *namespace)
            .map(|(_, record)| self.found(record))
            .collect()
    }

    /// Whether the store is complete and its watch is running. No pass starts while a store from
    /// [`Runtime::watch`](crate::Runtime::watch) is not.
    pub fn is_in_step(&self) -> bool {
        self.0.health.lock().in_step
    }

    /// Why the watch is not running, if it has failed.
    pub fn problem(&self) -> Option<String> {
        self.0.health.lock().problem.clone()
    }

    pub(crate) fn as_cache(&self) -> Arc<dyn Cache> {
        self.0.clone()
    }

    fn found(&self, record: &Arc<R>) -> Found<R> {
        match &record.meta().unreadable {
            None => Ok(record.clone()),
            Some(cause) => Err(Unreadable {
                kind: self.0.kind.clone(),
                meta: Box::new(record.meta().clone()),
                cause: cause.clone(),
            }),
        }
    }
}

impl<R: Record> Shared<R> {
    pub fn observe(&self, record: R, deleted: bool) {
        if let Some(cause) = record.meta().unreadable.as_ref().filter(|_| !deleted) {
            tracing::warn!(kind = %self.kind.kind, object = %record.key(), %cause, "cannot read an object");
        }
        let record = self.trim(record);
        self.update(|state| state.observe(record, deleted));
    }

    pub fn update<T: IntoIterator<Item = Transition<R>>>(
        &self,
        edit: impl FnOnce(&mut State<R>) -> T,
    ) {
        let transitions = edit(&mut self.state.write());
        for (old, new) in transitions {
            let (old, new) = (old.as_deref(), new.as_deref());
            if let Some(latest) = new.or(old) {
                let change = Change { old, new, latest };
                self.listeners
                    .read()
                    .iter()
                    .for_each(|listener| listener(&change));
            }
        }
    }

    /// Returns whether this is news.
    pub fn mark_in_step(&self) -> bool {
        let in_step = Health {
            in_step: true,
            ever_in_step: true,
            problem: None,
        };
        !std::mem::replace(&mut *self.health.lock(), in_step).in_step
    }

    /// Returns whether the problem is a new one. `unserved` makes the process unready again.
    pub fn mark_failed(&self, problem: String, unserved: bool) -> bool {
        let mut health = self.health.lock();
        health.in_step = false;
        health.ever_in_step &= !unserved;
        health.problem.replace(problem) != health.problem
    }

    fn trim(&self, mut record: R) -> R {
        if let Some(trim) = self.trim.get() {
            let unreadable = record.meta_mut().unreadable.take();
            trim(&mut record);
            record.meta_mut().unreadable = unreadable;
        }
        record
    }
}

/// A store of any record type, as the hub and the gate see it.
pub(crate) trait Cache: Send + Sync {
    fn kind(&self) -> &Kind;
    fn written(&self, key: &ObjectKey, object: &[u8]);
    fn deleted(&self, key: &ObjectKey, uid: &Uid);
    fn is_in_step(&self) -> bool;
    /// Why the process is not ready. An outage after the first list is no reason.
    fn unready(&self) -> Option<String>;
}

impl<R: Record> Cache for Shared<R> {
    fn kind(&self) -> &Kind {
        &self.kind
    }

    fn written(&self, key: &ObjectKey, object: &[u8]) {
        // Should the answer be garbled, the watch still brings the object.
        if let Some(record) = parse_record::<R>(object)
            .ok()
            .filter(|record| record.key() == *key)
        {
            let in_scope = self.scope.contains(record.meta());
            let record = self.trim(record);
            self.update(|state| state.written(record, in_scope));
        }
    }

    fn deleted(&self, key: &ObjectKey, uid: &Uid) {
        self.update(|state| state.deleted(key, uid));
    }

    fn is_in_step(&self) -> bool {
        self.health.lock().in_step
    }

    fn unready(&self) -> Option<String> {
        let health = self.health.lock();
        let problem = health.problem.as_deref().unwrap_or("listing");
        (!health.ever_in_step).then(|| format!("{}: {problem}", self.kind))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::api::{kinds, rbac::RoleBinding};

    fn observe(store: &Store<RoleBinding>, namespace: &str, role: Value) {
        let object =
            json!({"metadata": {"namespace": namespace, "name": "a"}, "roleRef": {"name": role}});
        store
            .0
            .observe(parse_record(object.to_string().as_bytes()).unwrap(), false);
    }

    #[test]
    fn an_unreadable_object_is_neither_absent_nor_in_others_way() {
        let store = Store::new(kinds::ROLE_BINDING, Scope::all());
        observe(&store, "n", json!(7));
        observe(&store, "n2", json!("view"));
        let error = store
            .get(&ObjectKey::new("n", "a"))
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with("RoleBinding n/a cannot be read: invalid type"),
            "{error}"
        );
        assert!(matches!(store.in_namespace(&"n".into())[..], [Err(_)]));
        assert!(matches!(store.in_namespace(&"n2".into())[..], [Ok(_)]));
    }

    #[test]
    fn an_index_follows_changes_before_listeners_hear_of_them() {
        let store = Store::<RoleBinding>::new(kinds::ROLE_BINDING, Scope::all());
        let (late_index, heard) = (Arc::new(OnceLock::new()), Arc::new(Mutex::new(Vec::new())));
        store.on_change({
            let (index, heard) = (late_index.clone(), heard.clone());
            move |_| {
                heard
                    .lock()
                    .push(crate::Index::keys(index.get().unwrap(), &Text::from("view")).len())
            }
        });
        late_index.get_or_init(|| store.index(|binding| [binding.role_ref.name.clone()]));
        for (namespace, role) in [("a", "view"), ("b", "view"), ("b", "view"), ("a", "edit")] {
            observe(&store, namespace, json!(role));
        }
        assert_eq!(*heard.lock(), [1, 2, 1]);
    }

    #[test]
    fn a_store_filled_by_hand_keeps_the_last_record_of_a_key() {
        let store = Store::<RoleBinding>::default();
        let by_role = store.index(|binding| [binding.role_ref.name.clone()]);
        for role in ["old", "new"] {
            let binding = json!({"metadata": {"name": "a"}, "roleRef": {"name": role}});
            store.put(serde_json::from_value(binding).unwrap());
        }
        assert!(by_role.contains(&"new".into()) && !by_role.contains(&"old".into()));
    }
}
