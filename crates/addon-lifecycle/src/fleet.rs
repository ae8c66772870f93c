//! Decides what becomes of one add-on on every cluster. It plans no write.

use std::collections::{BTreeMap, HashMap};

use ocm_core::{
    Found, ObjectKey, Text, Timestamp,
    api::{
        addon::{
            ManagedClusterAddOn,
            condition::{CONFIGURED, MANIFEST_APPLIED},
        },
        management::{ClusterManagementAddOn, PlacementStrategy},
    },
    jiff::SignedDuration,
};

use crate::{
    configs::{self, Configs, Lookup},
    controls::{Barrier, Controls, Definitions, Restraint},
    definition, progress,
    rollout::{self, Member, Stage},
    selection::{self, Doubt, Selection},
    strategy::{self, Invalid, Pace, Strategy},
    summary::{Hold, Tally},
};

pub struct Fleet<'a> {
    pub cma: &'a ClusterManagementAddOn,
    /// One for each of [`definition::placements`].
    pub selections: &'a [Selection],
    pub addons: &'a [Found<ManagedClusterAddOn>],
    /// Whether a cluster exists and is not terminating.
    pub is_open: &'a dyn Fn(&Text) -> bool,
    pub lookup: Lookup<'a>,
    pub definitions: Definitions<'a>,
    /// Whether a ManagedClusterAddOn is Available.
    pub is_available: &'a dyn Fn(&ObjectKey) -> bool,
    /// How long a cluster must stay out of a Placement to have left it.
    pub grace: SignedDuration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// It is not certain which configs are right, so those in force stay.
    Hold,
    /// An annotation keeps the add-on from the configs that it is to have.
    Wait(Barrier),
    /// `admitted` allows changing the references to `configs`.
    Configure { configs: Configs, admitted: bool },
    /// `confirmed` once the API server has agreed with the caches.
    Uninstall { confirmed: bool },
}

/// What is decided for one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// The position of the Placement that governs it.
    pub placement: Option<usize>,
    /// Whether the add-on is to be created if it is absent.
    pub may_install: bool,
    pub order: Order,
    /// Decisions are written one by one, so a cluster that moves between two is briefly in neither.
    /// Until this time it may still belong to a later Placement than it seems to.
    in_doubt_until: Option<Timestamp>,
    uninstall_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default)]
pub struct Decision {
    pub verdicts: HashMap<Text, Verdict>,
    /// One for each Placement.
    pub tallies: Vec<Tally>,
    /// Add-ons that no Placement selects, and that may not go yet.
    pub held_uninstalls: usize,
    pub restraints: Vec<Restraint>,
    /// When time alone may change it.
    pub expires_at: Option<Timestamp>,
    placements: Vec<ObjectKey>,
}

/// `earlier` gives the grace periods that are running; without it they start now. `is_sent` says
/// whether an admission may have reached the API server although the add-on does not show it.
pub fn decide(
    fleet: &Fleet,
    earlier: Option<&Decision>,
    is_sent: &dyn Fn(&ManagedClusterAddOn) -> bool,
    now: Timestamp,
) -> Decision {
    if !definition::is_handled(fleet.cma) {
        return Decision::default();
    }
    let specs = definition::placements(fleet.cma);
    let controls = Controls::of(fleet.cma);
    let mut pass = Pass {
        fleet,
        awaiting_dependencies: 0,
        is_sent,
        now,
        defaults: configs::of_placement(fleet.cma, None, fleet.lookup),
        rollouts: (specs.iter().zip(fleet.selections))
            .map(|(spec, selection)| Rollout::new(fleet, spec, selection))
            .collect(),
        decision: Decision {
            placements: specs.iter().map(PlacementStrategy::key).collect(),
            restraints: controls.restraints(&fleet.cma.metadata.name, fleet.definitions),
            ..Decision::default()
        },
    };
    let clusters = clusters(fleet);
    pass.decision.verdicts.reserve(clusters.len());
    for (cluster, (placement, addon)) in clusters {
        let mut verdict = pass.carry_over(earlier, cluster, placement, addon.is_some());
        let barrier = controls.barrier(|name| (fleet.is_available)(&ObjectKey::new(cluster, name)));
        verdict.may_install = placement.is_some() && barrier.is_none();
        verdict.order = pass.order(cluster, &verdict, addon, barrier);
        pass.decision.verdicts.insert(cluster.clone(), verdict);
    }
    pass.restrain_uninstalls(&controls);
    let (mut decision, awaiting) = (pass.decision, pass.awaiting_dependencies);
    (decision.restraints)
        .extend((awaiting > 0).then_some(Restraint::AwaitingDependencies(awaiting)));
    for rollout in pass.rollouts {
        let mut tally = rollout.conclude(&mut decision.verdicts, decision.held_uninstalls);
        let restraint = decision.restraints.first().cloned().map(Hold::Restraint);
        tally.hold = tally.hold.filter(|_| !controls.paused).or(restraint);
        decision.tallies.push(tally);
    }
    decision
}

/// Whether it has yet to be installed. Hubs before OCM 0.15 never set `Configured`.
fn is_new(ManagedClusterAddOn { status, .. }: &ManagedClusterAddOn) -> bool {
    status.config_references.is_empty()
        && !status.conditions.is_true(CONFIGURED)
        && !status.conditions.is_true(MANIFEST_APPLIED)
}

type Sighting<'a> = (Option<usize>, Option<&'a Found<ManagedClusterAddOn>>);

/// Every cluster that is selected or has the add-on, with the Placement that governs it.
fn clusters<'a>(fleet: &Fleet<'a>) -> BTreeMap<&'a Text, Sighting<'a>> {
    let mut clusters: BTreeMap<_, Sighting> = (fleet.addons.iter())
        .map(|found| match found {
            Ok(addon) => (addon.cluster(), (None, Some(found))),
            Err(unreadable) => (&unreadable.meta.namespace, (None, Some(found))),
        })
        .collect();
    for (at, selection) in fleet.selections.iter().enumerate() {
        for cluster in selection.clusters.keys() {
            clusters.entry(cluster).or_default().0 = Some(at);
        }
    }
    clusters
}

struct Pass<'a> {
    fleet: &'a Fleet<'a>,
    is_sent: &'a dyn Fn(&ManagedClusterAddOn) -> bool,
    now: Timestamp,
    defaults: Configs,
    rollouts: Vec<Rollout<'a>>,
    decision: Decision,
    awaiting_dependencies: usize,
}

impl<'a> Pass<'a> {
    /// A verdict that so far holds only its grace periods.
    fn carry_over(
        &mut self,
        earlier: Option<&Decision>,
        cluster: &Text,
        placement: Option<usize>,
        installed: bool,
    ) -> Verdict {
        let after_grace = self.now.checked_add(self.fleet.grace);
        let after_grace = after_grace.unwrap_or(Timestamp::MAX);
        let before = earlier.and_then(|earlier| earlier.verdicts.get(cluster));
        let former = before.and_then(|before| {
            let key = earlier?.placements.get(before.placement?)?;
            self.decision.placements.iter().position(|now| now == key)
        });
        let in_doubt_until = match before {
            Some(_) if former > placement => Some(after_grace),
            Some(before) => before.in_doubt_until,
            None => installed.then_some(after_grace),
        };
        let has_later = placement.map_or(0, |at| at + 1) < self.rollouts.len();
        let in_doubt_until = in_doubt_until.filter(|end| has_later && *end > self.now);

        // Decisions in motion do not restart the period, or a busy Placement would never shrink.
        let unwanted = placement.is_none()
            && !self.fleet.cma.spec.install_strategy.is_manual()
            && (self.fleet.selections.iter())
                .all(|selection| matches!(selection.doubt, None | Some(Doubt::Changing)));
        let running = before.and_then(|before| before.uninstall_at);
        let uninstall_at = unwanted.then(|| running.unwrap_or(after_grace));
        self.expire_by(in_doubt_until);
        self.expire_by(uninstall_at);
        Verdict {
            placement,
            may_install: false,
            order: Order::Hold,
            in_doubt_until,
            uninstall_at,
        }
    }

    /// Also enters the cluster into its Placement's rollout, which may yet admit it.
    fn order(
        &mut self,
        cluster: &'a Text,
        verdict: &Verdict,
        found: Option<&Found<ManagedClusterAddOn>>,
        barrier: Option<Barrier>,
    ) -> Order {
        let absent = ManagedClusterAddOn::default();
        let addon = match found {
            Some(Ok(addon)) if !addon.metadata.is_deleting() => addon,
            None if (self.fleet.is_open)(cluster) => &absent,
            // No rollout waits for an add-on that cannot be written.
            _ => return Order::Hold,
        };
        let lookup = self.fleet.lookup;
        if verdict.in_doubt_until.is_some() {
            let later = self.rollouts.iter_mut();
            for rollout in later.skip(verdict.placement.map_or(0, |at| at + 1)) {
                let configs = configs::of_addon(&rollout.configs, addon, lookup);
                let (stage, _) = rollout.stage(addon, self.now);
                rollout.may_lack_members |=
                    stage != Stage::Done || !configs::are_referenced(&configs, addon);
            }
        }
        // A later outage of a dependency holds nothing back.
        let barrier = barrier.filter(|barrier| *barrier == Barrier::Paused || is_new(addon));
        let order = match verdict.placement {
            Some(at) => self.enrol(
                at,
                cluster,
                verdict,
                addon,
                found.is_some(),
                barrier.is_some(),
            ),
            None if self.fleet.cma.spec.install_strategy.is_manual() => {
                let configs = configs::of_addon(&self.defaults, addon, lookup);
                let admitted = configs::first_unknown(&configs, addon).is_none();
                Order::Configure { configs, admitted }
            }
            None if verdict.uninstall_at.is_some_and(|time| time <= self.now)
                && selection::rule_out(self.fleet.selections, cluster) =>
            {
                Order::Uninstall { confirmed: false }
            }
            None => {
                self.decision.held_uninstalls += 1;
                Order::Hold
            }
        };
        match (barrier, &order) {
            (Some(barrier), Order::Configure { configs, .. })
                if is_new(addon) || !configs::are_referenced(configs, addon) =>
            {
                self.awaiting_dependencies += usize::from(barrier != Barrier::Paused);
                Order::Wait(barrier)
            }
            _ => order,
        }
    }

    /// Clusters still in their grace period count, or a deselection that arrives in several
    /// writes would pass in parts.
    fn restrain_uninstalls(&mut self, controls: &Controls) {
        let decision = &mut self.decision;
        let is_due = |verdict: &Verdict| matches!(verdict.order, Order::Uninstall { .. });
        let due = decision
            .verdicts
            .values()
            .filter(|verdict| is_due(verdict))
            .count();
        if due == 0 {
            return;
        }
        let installed = self
            .fleet
            .addons
            .iter()
            .flatten()
            .filter(|addon| !addon.metadata.is_deleting());
        let name = &self.fleet.cma.metadata.name;
        let excess =
            controls.check_uninstalls(name, due + decision.held_uninstalls, installed.count());
        if controls.paused || excess.is_some() {
            for verdict in decision
                .verdicts
                .values_mut()
                .filter(|verdict| is_due(verdict))
            {
                verdict.order = Order::Hold;
            }
            decision.held_uninstalls += due;
            decision.restraints.extend(excess);
        }
    }

    fn enrol(
        &mut self,
        at: usize,
        cluster: &'a Text,
        verdict: &Verdict,
        addon: &ManagedClusterAddOn,
        installed: bool,
        barred: bool,
    ) -> Order {
        let Some([rollout, later @ ..]) = self.rollouts.get_mut(at..) else {
            return Order::Hold;
        };
        let held = later.iter().any(|later| {
            (verdict.in_doubt_until.is_some() || later.selection.doubt.is_some())
                && (later.configs != rollout.configs || later.is_staged())
        });
        let configs = configs::of_addon(&rollout.configs, addon, self.fleet.lookup);
        let group = rollout.selection.clusters.get(cluster).copied().flatten();
        let (mut stage, changes_at) = rollout.stage(addon, self.now);
        if !installed || (barred && is_new(addon)) || !configs::are_referenced(&configs, addon) {
            let unfinished = stage == Stage::InFlight && progress::is_unfinished(&addon.status);
            stage = Stage::Waiting {
                ready: !held
                    && !barred
                    && (group.is_some() || !rollout.is_staged())
                    && configs::first_unknown(&configs, addon).is_none(),
                started: unfinished || (self.is_sent)(addon),
            };
        }
        rollout.clusters.push(cluster);
        rollout.members.push(Member { group, stage });
        self.expire_by(changes_at);
        if held {
            return Order::Hold;
        }
        Order::Configure {
            configs,
            admitted: false,
        }
    }

    fn expire_by(&mut self, time: Option<Timestamp>) {
        let upcoming = time.filter(|time| *time > self.now).into_iter();
        self.decision.expires_at = upcoming.chain(self.decision.expires_at).min();
    }
}

/// One Placement's share of the fleet.
struct Rollout<'a> {
    spec: &'a PlacementStrategy,
    selection: &'a Selection,
    strategy: Result<Strategy, Invalid>,
    configs: Configs,
    clusters: Vec<&'a Text>,
    members: Vec<Member>,
    /// An unfinished cluster that seems to have left may only be moving between decisions.
    may_lack_members: bool,
}

impl<'a> Rollout<'a> {
    fn new(fleet: &Fleet, spec: &'a PlacementStrategy, selection: &'a Selection) -> Self {
        Self {
            spec,
            selection,
            strategy: Strategy::parse(&spec.rollout_strategy, selection),
            configs: configs::of_placement(fleet.cma, Some(spec), fleet.lookup),
            clusters: Vec::new(),
            members: Vec::new(),
            may_lack_members: false,
        }
    }

    fn is_staged(&self) -> bool {
        strategy::is_staged(&self.spec.rollout_strategy)
    }

    fn stage(&self, addon: &ManagedClusterAddOn, now: Timestamp) -> (Stage, Option<Timestamp>) {
        let untimed = Strategy::default();
        let strategy = self.strategy.as_ref().unwrap_or(&untimed);
        progress::stage(&addon.status, strategy, now)
    }

    /// Whether limits and completion can be judged on the members.
    fn is_whole(&self) -> bool {
        let spec = &self.spec.rollout_strategy;
        !self.may_lack_members
            && match self.selection.doubt {
                None => true,
                // A first scheduling only adds clusters, but may not have come to a mandatory group.
                Some(Doubt::Unscheduled) => [&spec.progressive, &spec.progressive_per_group]
                    .iter()
                    .all(|settings| settings.mandatory_decision_groups.is_empty()),
                Some(_) => false,
            }
    }

    fn conclude(self, verdicts: &mut HashMap<Text, Verdict>, unselected: usize) -> Tally {
        let whole = self.is_whole();
        let admission = match &self.strategy {
            Ok(strategy) if whole || strategy.pace == Pace::All => {
                rollout::admit(strategy, &self.members).map_err(Hold::Failures)
            }
            Ok(_) => Ok(Vec::new()),
            Err(invalid) => Err(Hold::Strategy(invalid.clone())),
        };
        let admitted = admission.as_deref().unwrap_or_default();
        for cluster in admitted.iter().filter_map(|at| self.clusters.get(*at)) {
            if let Some(Order::Configure { admitted, .. }) =
                verdicts.get_mut(*cluster).map(|verdict| &mut verdict.order)
            {
                *admitted = true;
            }
        }

        let count = |stage| self.members.iter().filter(|m| m.stage == stage).count();
        let in_flight = count(Stage::InFlight) + admitted.len();
        let doubt = self.selection.doubt.clone();
        let unhashed = self.configs.iter().find(|config| !config.is_hashed());
        let ungrouped = self.is_staged() && self.members.iter().any(|m| m.group.is_none());
        let hold = (doubt.map(|doubt| Hold::Placement { doubt, unselected }))
            .or(admission.err())
            .or(unhashed.map(|config| Hold::Config(config.id.clone())))
            .or(ungrouped.then_some(Hold::Ungrouped));
        Tally {
            selected: self.selection.clusters.len(),
            governed: self.members.len(),
            done: count(Stage::Done),
            in_flight,
            timed_out: count(Stage::TimedOut),
            whole,
            hold,
            configs: self.configs,
        }
    }
}
