//! What the caches say of each add-on on each cluster.

use std::sync::Arc;

use ocm_core::{
    Found, ObjectKey, Record, Store, Unreadable,
    api::{addon::ManagedClusterAddOn, cluster::ManagedCluster},
};

use crate::{
    AddOnKind, Watches,
    agent::Agent,
    binding::{Holder, own_role_name},
    csr::CsrFailures,
    plan::{Observed, permissions::Access},
    work::{Work, WorkName},
};

/// A cheap handle.
#[derive(Clone)]
pub struct Agents {
    pub(crate) watches: Arc<Watches>,
    pub(crate) kind: Arc<dyn AddOnKind>,
    pub(crate) csr_failures: Arc<CsrFailures>,
}

impl Agents {
    pub fn addons(&self) -> &Store<ManagedClusterAddOn> {
        &self.watches.addons
    }

    pub fn clusters(&self) -> &Store<ManagedCluster> {
        &self.watches.clusters
    }

    /// Whether this process delivers the add-on.
    pub fn serves(&self, addon: &ManagedClusterAddOn) -> bool {
        let key = ObjectKey::cluster_scoped(addon.addon());
        (self.watches.definitions.get(&key))
            .is_ok_and(|definition| self.kind.serves(addon, definition.as_deref()))
    }

    /// The agent whose credentials the cluster may have; see [`AddOnKind::entitled`].
    pub fn agent(&self, addon: &ManagedClusterAddOn) -> Option<Agent> {
        let seen = self.observe(&addon.key()).ok()??;
        self.kind.entitled(&seen.install()?)
    }

    /// `listener` gets an add-on's key whenever something changed that its agent depends on.
    pub fn on_change(&self, listener: impl Fn(&ObjectKey) + Send + Sync + 'static) {
        self.watches.on_wake(listener);
    }

    /// `None` if the add-on does not exist, or is not of our kind.
    pub(crate) fn observe(&self, key: &ObjectKey) -> Result<Option<Observed>, Unreadable> {
        let watches = &self.watches;
        let Some(addon) = watches.addons.get(key)? else {
            return Ok(None);
        };
        let definition = (watches.definitions).get(&ObjectKey::cluster_scoped(&key.name))?;
        if !self.kind.serves(&addon, definition.as_deref()) {
            return Ok(None);
        }
        let is_its_work = |work: &Found<Work>| {
            let meta = work.as_ref().map_or_else(|at| &*at.meta, |at| at.meta());
            WorkName::parse(&meta.name).is_some_and(|(addon, _)| key.name == addon)
        };
        let works = watches.works.in_namespace(&key.namespace);
        Ok(Some(Observed {
            cluster: (watches.clusters).get(&ObjectKey::cluster_scoped(&key.namespace))?,
            works: works.into_iter().filter(is_its_work).collect(),
            access: self.access(key)?,
            addon,
            definition,
        }))
    }

    pub(crate) fn access(&self, key: &ObjectKey) -> Result<Access, Unreadable> {
        let watches = &self.watches;
        let bindings = watches
            .bindings_by_holder
            .get(&Holder::Install(key.clone()));
        Ok(Access {
            served: watches.served,
            bindings: bindings.into_iter().collect::<Result<_, _>>()?,
            role: match &watches.roles {
                Some(roles) => {
                    roles.get(&ObjectKey::new(&key.namespace, own_role_name(&key.name)))?
                }
                None => None,
            },
        })
    }
}
