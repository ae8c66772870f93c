//! Which clusters a Placement selects, and whether that can be relied on.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ocm_core::{Text, Unreadable, api::decision::PlacementDecision, conditions::Status};

use crate::records::{DecisionGroup, Placement, PlacementStatus};

pub(crate) const GROUP_INDEX_LABEL: &str =
    "cluster.open-cluster-management.io/decision-group-index";
pub(crate) const GROUP_NAME_LABEL: &str = "cluster.open-cluster-management.io/decision-group-name";
/// Hands a Placement to another scheduler, which need not write its status.
pub(crate) const EXTERNAL_SCHEDULER_ANNOTATION: &str =
    "cluster.open-cluster-management.io/experimental-scheduling-disable";

/// Why a cluster that a Placement's decisions leave out may belong to it all the same.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Doubt {
    #[error("does not exist; create it, or remove it from spec.installStrategy.placements")]
    Missing,
    #[error("is unknown, since {0}")]
    Unreadable(Unreadable),
    #[error("has not been scheduled; check that the placement controller runs")]
    Unscheduled,
    #[error("is misconfigured ({0}); mend its spec")]
    Misconfigured(Text),
    #[error("disagrees with its PlacementDecisions; check that the placement controller runs")]
    Changing,
}

impl Doubt {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Missing => "PlacementNotFound",
            Self::Unreadable(_) => "PlacementUnreadable",
            Self::Unscheduled => "PlacementNotScheduled",
            Self::Misconfigured(_) => "PlacementMisconfigured",
            Self::Changing => "PlacementDecisionsChanging",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// Each with the index of its decision group, if that is known.
    pub clusters: HashMap<Text, Option<u32>>,
    pub group_names: BTreeMap<u32, Text>,
    pub clusters_per_group: Option<IntOrString>,
    pub doubt: Option<Doubt>,
}

impl From<Doubt> for Selection {
    fn from(doubt: Doubt) -> Self {
        Self {
            doubt: Some(doubt),
            ..Self::default()
        }
    }
}

impl Selection {
    /// `decisions` are those labelled for the Placement.
    pub fn new(placement: Option<&Placement>, decisions: &[&PlacementDecision]) -> Self {
        let Some(placement) = placement.filter(|found| !found.metadata.is_deleting()) else {
            return Doubt::Missing.into();
        };
        let listed: HashMap<_, _> = (placement.status.decision_groups.iter())
            .flat_map(|group| group.decisions.iter().map(move |name| (name, group)))
            .collect();
        let groups = &placement.spec.decision_strategy.group_strategy;
        let mut selection = Self {
            clusters_per_group: groups.clusters_per_decision_group.clone(),
            ..Self::default()
        };
        for decision in decisions {
            let group = labelled_group(decision).or_else(|| {
                let group = listed.get(&decision.metadata.name)?;
                Some((
                    group.decision_group_index,
                    group.decision_group_name.clone(),
                ))
            });
            let index = group.as_ref().map(|(index, _)| *index);
            selection.group_names.extend(group);
            let clusters = decision.clusters.iter();
            (selection.clusters).extend(clusters.map(|cluster| (cluster.clone(), index)));
        }
        selection.doubt = doubt(placement, decisions, selection.clusters.len());
        selection
    }

    pub fn selects(&self, cluster: &Text) -> bool {
        self.clusters.contains_key(cluster)
    }
}

/// Whether it is certain that none of `selections` selects the cluster.
pub fn rule_out(selections: &[Selection], cluster: &Text) -> bool {
    (selections.iter()).all(|selection| selection.doubt.is_none() && !selection.selects(cluster))
}

fn labelled_group(decision: &PlacementDecision) -> Option<(u32, Text)> {
    let labels = &decision.metadata.labels;
    let index = labels.get(GROUP_INDEX_LABEL)?.parse().ok()?;
    let name = labels.get(GROUP_NAME_LABEL).cloned().unwrap_or_default();
    Some((index, name))
}

fn doubt(placement: &Placement, decisions: &[&PlacementDecision], count: usize) -> Option<Doubt> {
    let Placement {
        metadata, status, ..
    } = placement;
    let external = metadata.annotations.get(EXTERNAL_SCHEDULER_ANNOTATION);
    if external.is_some_and(|value| value == "true") {
        return decisions.is_empty().then_some(Doubt::Unscheduled);
    }
    // The scheduler answers a mistake in the spec by emptying the decisions.
    if let Some(misconfigured) = status.conditions.get("PlacementMisconfigured")
        && misconfigured.status == Status::True
    {
        return Some(Doubt::Misconfigured(misconfigured.message.clone()));
    }
    if status.decision_groups.is_empty()
        && (decisions.is_empty() || *status == PlacementStatus::default())
    {
        return Some(Doubt::Unscheduled);
    }
    let by_name: HashMap<_, _> = (decisions.iter())
        .map(|decision| (&decision.metadata.name, *decision))
        .collect();
    let agree = count == status.number_of_selected_clusters
        && (status.decision_groups.iter()).all(|group| matches_decisions(group, &by_name));
    (!agree).then_some(Doubt::Changing)
}

/// The scheduler relabels a decision some time after it has changed its clusters.
fn matches_decisions(
    group: &DecisionGroup,
    decisions: &HashMap<&Text, &PlacementDecision>,
) -> bool {
    let sizes = group.decisions.iter().map(|name| {
        let decision = decisions.get(name)?;
        let relabelled = labelled_group(decision).is_none_or(|(index, name)| {
            index == group.decision_group_index && name == group.decision_group_name
        });
        relabelled.then_some(decision.clusters.len())
    });
    sizes.sum::<Option<usize>>() == Some(group.cluster_count)
}

#[cfg(test)]
mod tests;
