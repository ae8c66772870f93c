//! Retires the RoleBindings that upstream shares between all clusters of an add-on, once every
//! cluster that needs the role has a binding of its own.

use std::time::Duration;

use ocm_core::{ObjectKey, Plan, Queue, Runtime, Text, Unreadable, api::addon::KUBE_CLIENT_SIGNER};

use crate::{
    AddOnKind, Agents,
    binding::{Holder, holder},
    plan::{
        Observed, desire,
        permissions::{Grant, retire},
    },
};

/// A pass looks at the whole fleet, so the events of this long share one.
const COALESCE: Duration = Duration::from_secs(1);

pub fn start(runtime: &Runtime, agents: &Agents) {
    let queue = Queue::new("shared_bindings");
    let watches = &agents.watches;
    watches.bindings.on_change({
        let (queue, served) = (queue.clone(), watches.served);
        move |change| {
            if let Some(Holder::Fleet(addon)) = holder(change.latest, served) {
                queue.add_after(addon, COALESCE);
            }
        }
    });
    watches.on_wake({
        let (queue, bindings) = (queue.clone(), watches.bindings_by_holder.clone());
        move |key| {
            if bindings.contains(&Holder::Fleet(key.name.clone())) {
                queue.add_after(key.name.clone(), COALESCE);
            }
        }
    });

    let agents = agents.clone();
    runtime.plan(&queue, move |addon: &Text, _now| {
        let (watches, mut plan) = (&agents.watches, Plan::default());
        for shared in watches
            .bindings_by_holder
            .get(&Holder::Fleet(addon.clone()))
        {
            let (shared, installs) = (shared?, watches.installs_of(addon));
            let grant = Grant::of(&shared);
            let needs_it = |key| relies_on_shared(&agents, key, &grant).unwrap_or(true);
            plan.writes
                .extend(retire(&shared, installs.iter().any(needs_it)));
        }
        Ok(plan)
    });
}

fn relies_on_shared(agents: &Agents, key: &ObjectKey, grant: &Grant) -> Result<bool, Unreadable> {
    let Some(seen) = agents.observe(key)? else {
        // Another controller delivers it now.
        return Ok(true);
    };
    Ok(needs_shared_binding(&*agents.kind, &seen, grant))
}

/// Whether the add-on would lose access if the shared binding for `grant` went.
pub fn needs_shared_binding(kind: &dyn AddOnKind, seen: &Observed, grant: &Grant) -> bool {
    if (seen.access.bindings.iter()).any(|own| Grant::of(own) == *grant) {
        return false;
    }
    match desire(kind, seen).agent {
        Ok(agent) => Grant::wanted_by(&agent, seen.addon.cluster()).contains(grant),
        Err(_) => (seen.addon.status.registrations.iter())
            .any(|registration| registration.signer_name == KUBE_CLIENT_SIGNER),
    }
}
