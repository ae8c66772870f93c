//! Decides what one add-on on one cluster needs. Nothing here does I/O or reads a clock.
//!
//! A pass has three steps: [`desire`] renders, [`changes`] plans the permissions and works, and,
//! once those are written or refused, [`report`] plans the add-on's status.

mod hooks;
pub mod permissions;
mod split;
mod status;
#[cfg(test)]
mod tests;
mod works;

use std::sync::Arc;

use ocm_core::{
    Event, Timestamp, Unreadable, Write,
    api::{
        addon::{ManagedClusterAddOn, condition::CONFIGURED},
        cluster::ManagedCluster,
        config::ConfigKind,
        kinds,
        management::ClusterManagementAddOn,
    },
    conditions::Status,
};

use self::permissions::Access;
pub use self::status::{RENDER_FAILED, report};
use crate::{
    AddOnKind, Install, Unready,
    agent::Agent,
    manifest::Manifest,
    work::{Work, WorkName, is_hook},
};

pub struct Observed {
    pub addon: Arc<ManagedClusterAddOn>,
    pub cluster: Option<Arc<ManagedCluster>>,
    pub definition: Option<Arc<ClusterManagementAddOn>>,
    /// Those named for this add-on, in its cluster's namespace.
    pub works: Result<Vec<Arc<Work>>, Unreadable>,
    pub access: Access,
}

impl Observed {
    /// `None` if the cluster does not exist.
    pub fn install(&self) -> Option<Install<'_>> {
        Some(Install {
            addon: &self.addon,
            cluster: self.cluster.as_ref()?,
            definition: self.definition.as_deref(),
            injected_namespace: self
                .deploy_works()
                .find_map(|(_, work)| work.injected_namespace.as_ref()),
        })
    }

    fn named_works(&self) -> impl Iterator<Item = (WorkName, &Work)> {
        let works = self.works.iter().flatten();
        works.filter_map(|work| Some((WorkName::parse(&work.metadata.name)?.1, &**work)))
    }

    fn deploy_works(&self) -> impl Iterator<Item = (u32, &Work)> {
        self.named_works().filter_map(|(name, work)| match name {
            WorkName::Deploy(number) => Some((number, work)),
            WorkName::Hook => None,
        })
    }

    fn hook_work(&self) -> Option<&Work> {
        let mut works = self.named_works();
        works.find_map(|(name, work)| (name == WorkName::Hook).then_some(work))
    }
}

pub struct Desired {
    pub supported_configs: Vec<ConfigKind>,
    pub agent: Result<Agent, Unready>,
    /// The pre-delete hooks, or why they are not known. Those of an add-on that is being deleted
    /// are rendered even if it is unready.
    pub hooks: Result<Vec<Arc<Manifest>>, String>,
}

pub fn desire(kind: &dyn AddOnKind, seen: &Observed) -> Desired {
    let no_cluster = || format!("ManagedCluster {} does not exist", seen.addon.cluster());
    let install = seen.install().ok_or_else(no_cluster);
    let agent = install
        .clone()
        .map_err(Unready::Waiting)
        .and_then(|install| {
            check_turn(&install).map_err(|why| Unready::Waiting(why.to_owned()))?;
            kind.ready(&install)?;
            if let Err(unreadable) = &seen.works {
                return Err(Unready::Invalid(format!("{unreadable}; delete it")));
            }
            kind.render(&install).map_err(Unready::Invalid)
        });
    let hooks_of = |agent: &Agent| {
        let hooks = agent.manifests.iter().filter(|manifest| is_hook(manifest));
        hooks.cloned().collect()
    };
    let hooks = match &agent {
        Ok(agent) => Ok(hooks_of(agent)),
        Err(_) if hooks::are_due(&seen.addon) && seen.works.is_ok() => {
            install.and_then(|install| Ok(hooks_of(&kind.render(&install)?)))
        }
        Err(why) => Err(why.to_string()),
    };
    Desired {
        supported_configs: kind.supported_configs(),
        agent,
        hooks,
    }
}

/// The reasons to wait that all kinds of add-on share.
fn check_turn(Install { addon, cluster, .. }: &Install) -> Result<(), &'static str> {
    let meta = &addon.metadata;
    let is_owned = meta.owner_references.iter().any(|owner| {
        owner.kind == *kinds::CLUSTER_MANAGEMENT_ADDON.kind && owner.name == meta.name
    });
    // Hooks may need the agent's own objects, such as its ServiceAccount.
    let awaits_hooks = hooks::holds_finalizer(addon) && !hooks::is_being_collected(addon);
    // Hubs before OCM 0.15 never set this condition.
    let configured = addon.status.conditions.status(CONFIGURED);
    if (meta.is_deleting() || cluster.metadata.is_deleting()) && !awaits_hooks {
        Err("the add-on or its cluster is being deleted")
    } else if !is_owned {
        Err("no ClusterManagementAddOn owns the add-on")
    } else if configured.is_some_and(|status| status != Status::True) {
        Err("the cluster is waiting its turn in a rollout")
    } else {
        Ok(())
    }
}

#[derive(Debug, Default, PartialEq)]
pub struct Changes {
    /// Each is tried whether or not an earlier one is refused, so that none holds up a revocation.
    pub permissions: Vec<Write>,
    /// The works and the add-on's finalizer. Carried out up to the first that fails.
    pub works: Vec<Write>,
    pub events: Vec<Event>,
    /// What is wrong before anything is written.
    pub failures: Failures,
}

/// The first failure of each sort, as the message of its condition.
#[derive(Debug, Default, PartialEq)]
pub struct Failures {
    pub permissions: Option<String>,
    pub works: Option<String>,
    pub certificates: Option<String>,
}

pub fn changes(seen: &Observed, desired: &Desired, now: Timestamp) -> Changes {
    let mut changes = Changes::default();
    let agent = desired.agent.as_ref().ok();
    (changes.permissions, changes.failures.permissions) =
        permissions::grant(&seen.addon, agent, &seen.access);
    let hook = hooks::step(seen, desired, now);
    changes.events.extend(hook.event);
    // First, so that no agent is installed whose hooks could be skipped.
    changes.works.extend(hook.write);
    if let Some(agent) = agent.filter(|_| !hook.releases) {
        match works::deploy(seen, agent) {
            Ok(writes) => changes.works.extend(writes),
            Err(why) => {
                changes.failures.works = Some(format!("failed to build manifestwork: {why}"))
            }
        }
    }
    changes
}
