//! The watches that every kind of add-on needs, and which add-ons their changes wake.
//!
//! A key is that of a ManagedClusterAddOn: the cluster as namespace, and the add-on's name.

use std::sync::Arc;

use ocm_core::{
    Index, ObjectKey, Queue, Record, Runtime, Scope, Store, Text, TextMap,
    api::{
        addon::{ADDON_NAME_LABEL, ManagedClusterAddOn, condition::MANIFEST_APPLIED},
        cluster::ManagedCluster,
        management::ClusterManagementAddOn,
        rbac::{Role, RoleBinding},
    },
};
use parking_lot::RwLock;

use crate::{
    binding::{Holder, TEMPLATE_LABEL, holder, own_role_name},
    mirrors::IMAGE_REGISTRIES_ANNOTATION,
    work::{Work, WorkName},
};

/// Which add-ons a process watches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Served {
    /// Those of any name, which bind roles that exist.
    Any,
    /// One, which has a Role of its own in each cluster's namespace.
    Only(&'static str),
}

type Listener = Box<dyn Fn(&ObjectKey) + Send + Sync>;

/// A cheap handle.
#[derive(Clone)]
pub struct Watches {
    pub addons: Store<ManagedClusterAddOn>,
    pub clusters: Store<ManagedCluster>,
    pub definitions: Store<ClusterManagementAddOn>,
    pub(crate) served: Served,
    pub(crate) works: Store<Work>,
    pub(crate) bindings: Store<RoleBinding>,
    pub(crate) bindings_by_holder: Index<RoleBinding, Holder>,
    pub(crate) roles: Option<Store<Role>>,
    pub(crate) queue: Queue<ObjectKey>,
    addons_by_name: Index<ManagedClusterAddOn, Text>,
    listeners: Arc<RwLock<Vec<Listener>>>,
}

impl Watches {
    pub fn start(runtime: &Runtime, served: Served) -> Self {
        let (addons, works, rbac) = match served {
            Served::Any => (
                Scope::all(),
                Scope::all().with_label(ADDON_NAME_LABEL),
                Scope::all().with_label(TEMPLATE_LABEL),
            ),
            Served::Only(name) => (
                Scope::all().named(name),
                Scope::all().with_label_value(ADDON_NAME_LABEL, name),
                // Upstream's have no label.
                Scope::all().named(own_role_name(name)),
            ),
        };
        let definitions = runtime.watch(addons.clone());
        let addons: Store<ManagedClusterAddOn> = runtime.watch(addons);
        let bindings = runtime.watch(rbac.clone());
        let clusters = runtime
            .watch(Scope::all())
            .trimmed(|cluster: &mut ManagedCluster| {
                let meta = &mut cluster.metadata;
                (meta.labels, meta.generation) = (TextMap::default(), 0);
                meta.annotations
                    .retain(|key| key == IMAGE_REGISTRIES_ANNOTATION);
            });
        let watches = Self {
            addons_by_name: addons.index(|addon| [addon.addon().clone()]),
            bindings_by_holder: bindings.index(move |binding| holder(binding, served)),
            works: runtime.watch(works),
            roles: (served != Served::Any).then(|| runtime.watch(rbac)),
            queue: Queue::new("agents"),
            listeners: Arc::default(),
            addons,
            clusters,
            definitions,
            served,
            bindings,
        };
        watches.connect();
        watches
    }

    /// The keys of an add-on on every cluster that has it.
    pub fn installs_of(&self, addon: &Text) -> Vec<ObjectKey> {
        self.addons_by_name.keys(addon)
    }

    /// The keys of a cluster's add-ons.
    pub fn installs_on(&self, cluster: &Text) -> Vec<ObjectKey> {
        let addons = self.addons.in_namespace(cluster);
        addons.iter().flatten().map(|addon| addon.key()).collect()
    }

    /// Says that something changed which an add-on on a cluster depends on.
    pub fn wake(&self, key: ObjectKey) {
        for listener in self.listeners.read().iter() {
            listener(&key);
        }
        match self.addons.get(&key) {
            Ok(None) if !self.holds_permissions(&key) => self.queue.remove(&key),
            Ok(Some(addon)) if self.is_being_installed(&addon) => self.queue.add_urgent(key),
            _ => self.queue.add(key),
        }
    }

    pub fn wake_all(&self, keys: impl IntoIterator<Item = ObjectKey>) {
        keys.into_iter().for_each(|key| self.wake(key));
    }

    pub(crate) fn on_wake(&self, listener: impl Fn(&ObjectKey) + Send + Sync + 'static) {
        self.listeners.write().push(Box::new(listener));
    }

    fn is_being_installed(&self, addon: &ManagedClusterAddOn) -> bool {
        let first_work = || WorkName::Deploy(0).key(&addon.key());
        addon.status.conditions.get(MANIFEST_APPLIED).is_none()
            || (self.works.is_in_step() && !self.works.contains(&first_work()))
    }

    fn holds_permissions(&self, key: &ObjectKey) -> bool {
        let role = || ObjectKey::new(&key.namespace, own_role_name(&key.name));
        self.bindings_by_holder
            .contains(&Holder::Install(key.clone()))
            || self.roles.iter().any(|roles| roles.contains(&role()))
    }

    fn connect(&self) {
        self.wake_on(&self.addons, |_, addon| vec![addon.key()]);
        self.wake_on(&self.clusters, |watches, cluster| {
            watches.installs_on(&cluster.metadata.name)
        });
        // By name, since the cluster can edit a work's labels.
        self.wake_on(&self.works, |_, work| {
            let addon = WorkName::parse(&work.metadata.name).map(|(addon, _)| addon);
            Vec::from_iter(addon.map(|addon| ObjectKey::new(&work.metadata.namespace, addon)))
        });
        self.wake_on(&self.bindings, |watches, binding| {
            match holder(binding, watches.served) {
                Some(Holder::Install(key)) => vec![key],
                _ => Vec::new(),
            }
        });
        if let (Some(roles), Served::Only(addon)) = (&self.roles, self.served) {
            self.wake_on(roles, move |_, role| {
                vec![ObjectKey::new(&role.metadata.namespace, addon)]
            });
        }
        // Its status moves all through a rollout, and concerns no single cluster.
        let watches = self.clone();
        self.definitions.on_change(move |change| {
            if change.touches(|definition| &definition.spec) {
                watches.wake_all(watches.installs_of(&change.latest.metadata.name));
            }
        });
    }

    fn wake_on<R: Record>(
        &self,
        store: &Store<R>,
        keys: impl Fn(&Self, &R) -> Vec<ObjectKey> + Send + Sync + 'static,
    ) {
        let watches = self.clone();
        store.on_change(move |change| {
            let mut keys: Vec<_> = change.both().flat_map(|at| keys(&watches, at)).collect();
            keys.sort();
            keys.dedup();
            watches.wake_all(keys);
        });
    }
}
