//! Plans the next write for one add-on on one cluster.

use std::sync::Arc;

use ocm_core::{
    ObjectKey, Text, Timestamp, Write,
    api::{
        OwnerReference,
        addon::{ManagedClusterAddOn, condition::CONFIGURED},
        cluster::ManagedCluster,
        kinds,
        management::ClusterManagementAddOn,
    },
    conditions::{Condition, Status},
};
use serde_json::{Value, json};

use crate::{
    annotations,
    configs::{self, Configs, Lookup},
    definition,
    fleet::{Order, Verdict},
    progress,
    records::Work,
};

pub struct Observed<'a> {
    pub cma: &'a ClusterManagementAddOn,
    pub cluster_name: &'a Text,
    pub cluster: Option<&'a ManagedCluster>,
    pub addon: Option<&'a ManagedClusterAddOn>,
    /// Those that [`Work::addon`] gives to this add-on.
    pub works: &'a [Arc<Work>],
    pub lookup: Lookup<'a>,
}

pub struct Step {
    pub write: Write,
    /// The write takes up a place in a rollout.
    pub admits: bool,
}

impl From<Write> for Step {
    fn from(write: Write) -> Self {
        Self {
            write,
            admits: false,
        }
    }
}

/// One write at most, since each needs the version that the last one made.
///
/// `verdict` must be for this generation of the ClusterManagementAddOn.
pub fn plan(seen: &Observed, verdict: Option<&Verdict>, now: Timestamp) -> Option<Step> {
    let Some(addon) = seen.addon else {
        verdict.filter(|verdict| verdict.may_install)?;
        return create(seen).map(Step::from);
    };
    if addon.metadata.is_deleting() || seen.cma.metadata.is_deleting() {
        return None;
    }
    if verdict.is_some_and(|verdict| verdict.order == Order::Uninstall { confirmed: true }) {
        return Some(Write::delete(addon).or_warn("UninstallFailed").into());
    }
    if let Some(write) = adopt(seen, addon) {
        return Some(write.into());
    }
    if !definition::is_handled(seen.cma) {
        return None;
    }
    let order = verdict.filter(|verdict| is_current(seen, addon, verdict));
    status(seen, addon, order.map(|verdict| &verdict.order), now)
}

/// Whether the verdict asks for a write that `addon` does not show.
pub fn is_outstanding(verdict: &Verdict, addon: Option<&ManagedClusterAddOn>) -> bool {
    let Some(addon) = addon else {
        return verdict.may_install;
    };
    let configured = addon.status.conditions.status(CONFIGURED);
    match &verdict.order {
        Order::Hold => configured.is_none(),
        Order::Wait(barrier) => {
            let held = addon.status.conditions.get(CONFIGURED);
            held.is_none_or(|held| *held.message != barrier.to_string())
        }
        Order::Uninstall { confirmed } => *confirmed,
        Order::Configure { configs, .. } if configs::are_referenced(configs, addon) => {
            let mut pairs = configs.iter().zip(&addon.status.config_references);
            configured != Some(Status::True)
                || pairs.any(|(new, held)| new.revision.generation > held.last_observed_generation)
        }
        Order::Configure { configs, admitted } => {
            let held = addon.status.conditions.get(CONFIGURED);
            *admitted || held.is_none_or(|held| held.message != waiting(configs, addon).message)
        }
    }
}

/// A config may have changed since the verdict, as may the add-on's own list.
fn is_current(seen: &Observed, addon: &ManagedClusterAddOn, verdict: &Verdict) -> bool {
    let Order::Configure { configs, .. } = &verdict.order else {
        return true;
    };
    let placement = (verdict.placement).and_then(|at| definition::placements(seen.cma).get(at));
    let inherited = configs::of_placement(seen.cma, placement, seen.lookup);
    configs::of_addon(&inherited, addon, seen.lookup) == *configs
}

fn create(seen: &Observed) -> Option<Write> {
    let cluster = seen.cluster.filter(|found| !found.metadata.is_deleting())?;
    let nothing = ManagedClusterAddOn::default();
    let mut addon = annotations::changes(&cluster.metadata.annotations, &nothing);
    addon["metadata"]["ownerReferences"] = json!([OwnerReference::to_controller(seen.cma)]);
    if addon["spec"].is_null() {
        addon["spec"] = json!({});
    }
    let key = ObjectKey::new(seen.cluster_name, &seen.cma.metadata.name);
    Some(Write::create(kinds::MANAGED_CLUSTER_ADDON, key, addon))
}

/// Repairs the owner and the annotations.
fn adopt(seen: &Observed, addon: &ManagedClusterAddOn) -> Option<Write> {
    let mut patch = match seen.cluster {
        Some(cluster) if !seen.cma.spec.install_strategy.is_manual() => {
            annotations::changes(&cluster.metadata.annotations, addon)
        }
        _ => Value::Null,
    };
    if definition::is_handled(seen.cma) {
        let owners = &addon.metadata.owner_references;
        let mut owner = OwnerReference::to_controller(seen.cma);
        // The API server refuses a second controller.
        owner.controller = !(owners.iter()).any(|o| o.controller && !o.names_same_owner(&owner));
        if let Some(owners) = owner.merged_into(owners) {
            patch["metadata"]["ownerReferences"] = json!(owners);
        }
    }
    (!patch.is_null()).then(|| Write::patch(addon, patch).or_warn("UpdateFailed"))
}

fn status(
    seen: &Observed,
    addon: &ManagedClusterAddOn,
    order: Option<&Order>,
    now: Timestamp,
) -> Option<Step> {
    let held = &addon.status;
    let configured = held.conditions.status(CONFIGURED);
    let mut status = held.clone();
    let (mut admits, mut urgent) = (false, false);
    match order {
        Some(Order::Configure { configs, admitted }) => {
            let referenced = configs::are_referenced(configs, addon);
            if referenced || *admitted {
                admits = !referenced;
                urgent = configured != Some(Status::True);
                status.config_references = configs::references(configs, addon);
                let (reason, message) = ("ConfigurationsConfigured", "Configurations configured");
                (status.conditions).set(Condition::new(CONFIGURED, true, reason, message), now);
            } else {
                // Nothing else keeps an add-on's own manager from rendering the edited config.
                urgent = configured == Some(Status::True) && configs::any_edited(configs, addon);
                status.conditions.set(waiting(configs, addon), now);
            }
        }
        Some(Order::Wait(barrier)) => {
            // An add-on's own manager renders unless it sees this.
            urgent = configured != Some(Status::False);
            status
                .conditions
                .set(not_configured(&barrier.to_string()), now);
        }
        Some(Order::Hold) if configured.is_none() => {
            let message = "Waiting until it is certain which Placement selects this cluster";
            status.conditions.set(not_configured(message), now);
        }
        // A new add-on's first status comes whole, in one write.
        None if configured.is_none() => return None,
        _ => {}
    }
    let progressed = progress::update(&mut status, addon, seen.works, admits, now);
    if status == *held {
        return None;
    }
    let mut patch = json!({"conditions": status.conditions});
    let references = &status.config_references;
    if *references != held.config_references {
        patch["configReferences"] = json!((!references.is_empty()).then_some(references));
    }
    let write = Write::patch_status(addon, patch);
    let ever_admitted = status.conditions.is_true(CONFIGURED) || !references.is_empty();
    let urgent = urgent || (progressed && ever_admitted);
    Some(Step {
        write: if urgent { write } else { write.interim() },
        admits,
    })
}

fn waiting(configs: &Configs, addon: &ManagedClusterAddOn) -> Condition {
    match configs::first_unknown(configs, addon) {
        Some(id) => not_configured(&configs::explain_unknown(id)),
        None => not_configured("Configurations updated and not configured yet"),
    }
}

fn not_configured(message: &str) -> Condition {
    Condition::new(CONFIGURED, false, "ConfigurationsNotConfigured", message)
}

#[cfg(test)]
mod tests;
