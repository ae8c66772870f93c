//! Carries one add-on's fleet-wide decision to the passes that write, for as long as it holds.
//!
//! Nothing here is needed after a restart: limits are judged on the add-ons' statuses, and grace
//! periods start again.

use std::collections::HashMap;

use ocm_core::{
    Event, Plan, Text, Timestamp, Uid, Write,
    api::{
        addon::{ManagedClusterAddOn, condition::CONFIGURED},
        management::ClusterManagementAddOn,
    },
};
use serde_json::json;

use crate::{
    addon::{self, Observed},
    controls::{ALLOW_UNINSTALLS, Controls},
    definition,
    fleet::{self, Decision, Fleet, Order},
    selection::{self, Selection},
    summary,
};

#[derive(Default)]
pub struct Ledger {
    decision: Decision,
    /// What `decision` was made for, unless a Placement has changed since.
    basis: Option<Basis>,
    /// Admissions handed out, each with the version of the add-on that its write requires. Until
    /// the cache shows another version, the write may have landed or may yet.
    sent: HashMap<Text, u64>,
}

#[derive(PartialEq)]
struct Basis {
    uid: Uid,
    generation: i64,
    handled: bool,
    /// Annotations do not raise the generation.
    controls: Controls,
}

impl Basis {
    fn of(cma: &ClusterManagementAddOn) -> Option<Self> {
        Some(Self {
            uid: cma.metadata.uid.clone(),
            generation: cma.metadata.generation,
            handled: definition::is_handled(cma),
            controls: Controls::of(cma),
        })
    }
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// For the ClusterManagementAddOn.
    pub plan: Plan,
    /// Clusters that need a write, and whose add-on is absent or has never been configured.
    pub joining: Vec<Text>,
    /// The other clusters that need a write.
    pub changing: Vec<Text>,
    /// Uninstalls wait for [`Ledger::confirm_uninstalls`].
    pub needs_confirmation: bool,
}

impl Ledger {
    pub fn decide(&mut self, fleet: &Fleet, now: Timestamp) -> Outcome {
        let addons: HashMap<_, _> = (fleet.addons.iter().flatten())
            .map(|addon| (addon.cluster(), &**addon))
            .collect();
        let version = |addon: &ManagedClusterAddOn| addon.metadata.resource_version.0;
        (self.sent).retain(|cluster, sent| addons.get(cluster).map(|a| version(a)) == Some(*sent));
        let is_sent = |addon: &ManagedClusterAddOn| self.sent.contains_key(addon.cluster());
        let mut decision = fleet::decide(fleet, Some(&self.decision), &is_sent, now);

        let mut outcome = Outcome {
            plan: summary::plan(fleet.cma, &decision.tallies, fleet.lookup, now),
            ..Outcome::default()
        };
        outcome.plan.wake_at = decision.expires_at;
        // With no Placement listed there is no condition to say it in.
        let problems = decision
            .restraints
            .iter()
            .filter(|restraint| restraint.needs_attention());
        (outcome.plan.events).extend(
            problems
                .map(|problem| Event::warning(fleet.cma, problem.reason(), problem.to_string())),
        );
        if let Some(write) = withdraw_allowance(fleet.cma, &decision) {
            // The status follows in the pass that this causes.
            outcome.plan.writes = vec![write];
        }
        let unchanged = self.basis == Basis::of(fleet.cma);
        for (cluster, verdict) in &mut decision.verdicts {
            if let Order::Uninstall { confirmed } = &mut verdict.order {
                let before = self.decision.verdicts.get(cluster).map(|v| &v.order);
                *confirmed = unchanged && before == Some(&Order::Uninstall { confirmed: true });
                outcome.needs_confirmation |= !*confirmed;
            }
            let addon = addons.get(cluster).copied();
            let writable = addon.map_or_else(
                || (fleet.is_open)(cluster),
                |addon| !addon.metadata.is_deleting(),
            );
            if writable && addon::is_outstanding(verdict, addon) {
                match addon.and_then(|addon| addon.status.conditions.get(CONFIGURED)) {
                    None => outcome.joining.push(cluster.clone()),
                    Some(_) => outcome.changing.push(cluster.clone()),
                }
            }
        }
        outcome.joining.sort_unstable();
        outcome.changing.sort_unstable();
        (self.decision, self.basis) = (decision, Basis::of(fleet.cma));
        outcome
    }

    /// Releases the uninstalls that objects read from the API server bear out, and returns their
    /// clusters.
    pub fn confirm_uninstalls(
        &mut self,
        cma: &ClusterManagementAddOn,
        selections: &[Selection],
    ) -> Vec<Text> {
        let mut released = Vec::new();
        for (cluster, verdict) in &mut self.decision.verdicts {
            if let Order::Uninstall { confirmed } = &mut verdict.order {
                *confirmed =
                    self.basis == Basis::of(cma) && selection::rule_out(selections, cluster);
                released.extend(confirmed.then(|| cluster.clone()));
            }
        }
        released
    }

    pub fn plan(&mut self, seen: &Observed, now: Timestamp) -> Plan {
        let holds = self.basis == Basis::of(seen.cma)
            && self.decision.expires_at.is_none_or(|end| now < end);
        let verdict = self.decision.verdicts.get(seen.cluster_name);
        let Some(step) = addon::plan(seen, verdict.filter(|_| holds), now) else {
            return Plan::default();
        };
        if let Some(addon) = seen.addon.filter(|_| step.admits) {
            let version = addon.metadata.resource_version.0;
            self.sent.insert(addon.cluster().clone(), version);
        }
        step.write.into()
    }

    /// A Placement has changed: nothing is carried out until the next decision.
    pub fn suspend(&mut self) {
        self.basis = None;
    }

    /// Things happened while this process could not write, so another may have decided otherwise.
    pub fn forget(&mut self) {
        (self.decision, self.basis) = Default::default();
    }

    pub fn decision(&self) -> &Decision {
        &self.decision
    }
}

/// An allowance that stayed would let the next accident through.
fn withdraw_allowance(cma: &ClusterManagementAddOn, decision: &Decision) -> Option<Write> {
    let is_used_up = cma.metadata.annotations.contains(ALLOW_UNINSTALLS)
        && definition::is_handled(cma)
        && decision.held_uninstalls == 0
        && !(decision.verdicts.values())
            .any(|verdict| matches!(verdict.order, Order::Uninstall { .. }));
    is_used_up.then(|| {
        Write::patch(
            cma,
            json!({"metadata": {"annotations": {ALLOW_UNINSTALLS: null}}}),
        )
    })
}

#[cfg(test)]
mod tests;
