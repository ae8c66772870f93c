//! How a kind of add-on plugs into delivery.

use ocm_core::{
    Event, Text,
    api::{
        addon::ManagedClusterAddOn, cluster::ManagedCluster, config::ConfigKind,
        management::ClusterManagementAddOn,
    },
};

use crate::agent::Agent;

/// One add-on on one cluster.
#[derive(Clone, Copy)]
pub struct Install<'a> {
    pub addon: &'a ManagedClusterAddOn,
    pub cluster: &'a ManagedCluster,
    /// Gone already when an add-on is deleted along with it.
    pub definition: Option<&'a ClusterManagementAddOn>,
    /// The value of `INSTALL_NAMESPACE` in the containers of the existing works.
    pub injected_namespace: Option<&'a Text>,
}

/// Why an add-on's works and permissions stay as they are.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Unready {
    /// Another controller has the next step, as when a cluster waits its turn in a rollout.
    #[error("{0}")]
    Waiting(String),
    /// Somebody must mend an object. This becomes a condition.
    #[error("{0}")]
    Invalid(String),
}

/// What differs between kinds of add-on. A kind with watches of its own calls
/// [`Watches::wake`](crate::Watches::wake) from them.
pub trait AddOnKind: Send + Sync + 'static {
    fn supported_configs(&self) -> Vec<ConfigKind>;

    /// Whether an add-on that the watches see is of this kind.
    fn serves(
        &self,
        _addon: &ManagedClusterAddOn,
        _definition: Option<&ClusterManagementAddOn>,
    ) -> bool {
        true
    }

    /// Whether the add-on's configs are known, and are the versions that it is meant to have.
    fn ready(&self, install: &Install) -> Result<(), Unready>;

    /// The agent that the add-on's config references describe. Unless the add-on is
    /// [`ready`](Self::ready), only its pre-delete hooks are used.
    fn render(&self, install: &Install) -> Result<Agent, String>;

    /// The agent whose credentials the cluster may have now, ready or not. The cluster can write
    /// its config references, so a kind whose registrations depend on them must not trust them.
    fn entitled(&self, install: &Install) -> Option<Agent> {
        self.render(install).ok()
    }

    /// Recorded only when works are written, so that a restart repeats none.
    fn warnings(&self, _install: &Install, _agent: &Agent) -> Vec<Event> {
        Vec::new()
    }
}
