//! How each add-on stands on the whole fleet.

use std::{cmp::Reverse, collections::BTreeMap, sync::Arc};

use ocm_addon_lifecycle::{
    controls::{self, Controls},
    definition,
    summary::Tally,
};
use ocm_core::{
    Text, Timestamp,
    api::{
        addon::{
            ManagedClusterAddOn,
            condition::{AVAILABLE, MANIFEST_APPLIED, REGISTRATION_APPLIED},
        },
        management::ClusterManagementAddOn,
    },
    conditions::Status,
};
use serde::Serialize;

use crate::{
    changes::listed,
    forecast::Course,
    output::{BAD, NOTICE, PLAIN, Page, STRONG},
    snapshot::Snapshot,
};

/// `-o json` has them all.
const CAUSES_SHOWN: usize = 10;

#[derive(Serialize)]
pub struct FleetStatus {
    addons: Vec<AddOnStatus>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AddOnStatus {
    name: Text,
    installed: usize,
    available: usize,
    state: &'static str,
    /// Ours, such as a pause.
    annotations: BTreeMap<Text, Text>,
    holds: Vec<String>,
    placements: Vec<Rollout>,
    /// The commonest first.
    not_ready: Vec<Trouble>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rollout {
    placement: String,
    configs: Vec<String>,
    clusters: usize,
    updated: usize,
    in_flight: usize,
    waiting: usize,
    timed_out: usize,
}

#[derive(Serialize)]
struct Trouble {
    /// A condition's type and reason.
    cause: String,
    clusters: Vec<Text>,
}

impl FleetStatus {
    pub fn of(hub: &Snapshot, definitions: &[Arc<ClusterManagementAddOn>], now: Timestamp) -> Self {
        let addons = definitions.iter().map(|cma| AddOnStatus::of(hub, cma, now));
        Self {
            addons: addons.collect(),
        }
    }

    pub fn print(&self, in_detail: bool, page: &mut Page) {
        let head = [
            "ADD-ON",
            "AVAILABLE",
            "UPDATED",
            "IN FLIGHT",
            "WAITING",
            "TIMED OUT",
            "STATE",
        ];
        let mut rows = vec![(STRONG, head.map(String::from))];
        for addon in &self.addons {
            let sum = |of: fn(&Rollout) -> usize| match &addon.placements[..] {
                [] => "-".into(),
                placements => placements.iter().map(of).sum::<usize>().to_string(),
            };
            let style = if addon.not_ready.is_empty() && addon.holds.is_empty() {
                PLAIN
            } else {
                NOTICE
            };
            rows.push((
                style,
                [
                    addon.name.to_string(),
                    format!("{}/{}", addon.available, addon.installed),
                    sum(|at| at.updated),
                    sum(|at| at.in_flight),
                    sum(|at| at.waiting),
                    sum(|at| at.timed_out),
                    addon.state.into(),
                ],
            ));
        }
        page.table(&rows);
        for addon in &self.addons {
            addon.print_notes(page);
            if in_detail {
                addon.print_detail(page);
            }
        }
    }
}

impl AddOnStatus {
    fn of(hub: &Snapshot, cma: &ClusterManagementAddOn, now: Timestamp) -> Self {
        let course = Course::new(hub, cma.clone(), now);
        let addons = hub.addons_by_name.get(&cma.metadata.name);
        let mut troubles = BTreeMap::<_, Vec<_>>::new();
        for found in &addons {
            let (cause, meta) = match found {
                Ok(addon) => (trouble(addon), &addon.metadata),
                Err(unreadable) => (Some("unreadable".into()), &*unreadable.meta),
            };
            if let Some(cause) = cause {
                troubles
                    .entry(cause)
                    .or_default()
                    .push(meta.namespace.clone());
            }
        }
        let troubles = troubles
            .into_iter()
            .map(|(cause, clusters)| Trouble { cause, clusters });
        let mut not_ready = Vec::from_iter(troubles);
        not_ready.sort_by_key(|trouble| Reverse(trouble.clusters.len()));

        let (tallies, holds) = (&course.decision.tallies, Vec::from_iter(course.holds()));
        let ours = cma
            .metadata
            .annotations
            .iter()
            .filter(|(key, _)| controls::ALL.contains(&key.as_str()));
        let placements = definition::placements(cma).iter().zip(tallies);
        Self {
            name: cma.metadata.name.clone(),
            installed: addons.len(),
            available: (addons.iter().flatten())
                .filter(|at| at.is_available())
                .count(),
            state: match () {
                () if cma.metadata.is_deleting() => "Deleting",
                () if !definition::is_handled(cma) => "Self-managed",
                () if Controls::of(cma).paused => "Paused",
                () if !holds.is_empty() => "Held",
                () if cma.spec.install_strategy.is_manual() => "Manual",
                () if tallies.iter().all(|tally| tally.done == tally.governed) => "Complete",
                () => "Progressing",
            },
            annotations: ours
                .map(|(key, value)| (key.clone(), value.clone()))
                .collect(),
            placements: placements
                .map(|(spec, tally)| Rollout::of(spec.key().to_string(), tally))
                .collect(),
            holds,
            not_ready,
        }
    }

    fn print_notes(&self, page: &mut Page) {
        let annotations = self
            .annotations
            .iter()
            .map(|(key, value)| (PLAIN, format!("{key}={value}")));
        let holds = self.holds.iter().map(|hold| (NOTICE, hold.clone()));
        for (at, (style, note)) in annotations.chain(holds).enumerate() {
            if at == 0 {
                page.gap();
            }
            page.line(style, format!("{}: {note}", self.name));
        }
    }

    fn print_detail(&self, page: &mut Page) {
        if !self.placements.is_empty() {
            let head = [
                "PLACEMENT",
                "UPDATED",
                "IN FLIGHT",
                "WAITING",
                "TIMED OUT",
                "CONFIGS",
            ];
            let mut rows = vec![(STRONG, head.map(String::from))];
            rows.extend(self.placements.iter().map(|at| {
                (
                    PLAIN,
                    [
                        at.placement.clone(),
                        format!("{}/{}", at.updated, at.clusters),
                        at.in_flight.to_string(),
                        at.waiting.to_string(),
                        at.timed_out.to_string(),
                        at.configs.join(", "),
                    ],
                )
            }));
            page.gap();
            page.table(&rows);
        }
        let Some(example) = self.not_ready.first().and_then(|at| at.clusters.first()) else {
            return;
        };
        page.gap();
        for Trouble { cause, clusters } in self.not_ready.iter().take(CAUSES_SHOWN) {
            page.line(BAD, format!("{cause} on {}", listed(clusters)));
        }
        page.line(
            PLAIN,
            format!(
                "To see why: kubectl addon status {} --cluster {example}",
                self.name
            ),
        );
    }
}

impl Rollout {
    fn of(placement: String, tally: &Tally) -> Self {
        Self {
            placement,
            configs: tally
                .configs
                .iter()
                .map(|at| at.id.key().to_string())
                .collect(),
            clusters: tally.governed,
            updated: tally.done,
            in_flight: tally.in_flight,
            waiting: tally.waiting(),
            timed_out: tally.timed_out,
        }
    }
}

/// The earliest condition that does not hold. One that is missing counts only for `Available`.
fn trouble(addon: &ManagedClusterAddOn) -> Option<String> {
    let conditions = &addon.status.conditions;
    if addon.metadata.is_deleting() {
        return Some("being deleted".into());
    }
    let failed = [REGISTRATION_APPLIED, MANIFEST_APPLIED, AVAILABLE]
        .into_iter()
        .filter_map(|r#type| conditions.get(r#type))
        .find(|condition| condition.status != Status::True);
    match failed {
        Some(at) => Some(format!("{}={:?} ({})", at.r#type, at.status, at.reason)),
        None => conditions
            .get(AVAILABLE)
            .is_none()
            .then(|| "no health report yet".into()),
    }
}
