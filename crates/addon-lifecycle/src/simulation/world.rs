//! A hub, its scheduler and agents, and one controller, each moving a step at a time.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    sync::Arc,
};

use ocm_core::{
    Action, Text, Write,
    api::{
        addon::{ManagedClusterAddOn, condition::MANIFEST_APPLIED},
        cluster::ManagedCluster,
        config::ConfigId,
        decision::PlacementDecision,
        management::ClusterManagementAddOn,
    },
    conditions::Condition,
    jiff::SignedDuration,
};
use serde_json::json;

use super::rules::{Attempt, BASE, Rules, STAGED, group_of};
use crate::{
    addon::Observed,
    configs::Revision,
    fleet::Fleet,
    ledger::Ledger,
    records::{Placement, Work},
    selection::Selection,
    testing::{at, clusters, parse, schedule, selecting, work},
};

const CLUSTERS: &str = "abcdefghijklmn";

#[derive(Clone, Default)]
struct Objects {
    addons: BTreeMap<Text, Arc<ManagedClusterAddOn>>,
    placement: Option<Placement>,
    decisions: BTreeMap<Text, PlacementDecision>,
    /// Of the staged template, which is edited in place.
    generation: i64,
}

/// One of the scheduler's writes.
#[derive(Clone)]
enum Scheduled {
    Decision(PlacementDecision),
    DecisionDeleted(Text),
    Placement(Option<Placement>),
}

impl Objects {
    fn apply(&mut self, write: Scheduled) {
        match write {
            Scheduled::Decision(new) => drop(self.decisions.insert(new.metadata.name.clone(), new)),
            Scheduled::DecisionDeleted(name) => drop(self.decisions.remove(&name)),
            Scheduled::Placement(new) => self.placement = new,
        }
    }

    fn revision(&self, id: &ConfigId) -> Option<Revision> {
        let generation = if id.name == STAGED {
            self.generation
        } else {
            1
        };
        let hash = generation.to_string().into();
        Some(Revision { hash, generation })
    }
}

pub struct World {
    pub rules: Rules,
    pub now: i64,
    random: fastrand::Rng,
    /// Time may pass while the watch of decisions lags.
    stalls: bool,
    cma: ClusterManagementAddOn,
    base: Option<Selection>,
    hub: Objects,
    last_version: u64,
    works: BTreeMap<Text, Arc<Work>>,
    /// Clusters that have yet to join, and those whose agents fail.
    outside: Vec<Text>,
    broken: BTreeSet<Text>,
    unwritten: VecDeque<Scheduled>,
    unseen: VecDeque<Scheduled>,
    // The controller.
    cache: Objects,
    ledger: Ledger,
    queue: BTreeSet<Text>,
    /// Writes on their way, with the time they were planned.
    sent: BTreeMap<Text, (Write, i64)>,
}

impl World {
    pub fn new(rules: Rules, stalls: bool, mut random: fastrand::Rng) -> Self {
        let strategy = json!({"type": "Placements", "placements": rules.placements()});
        let mut outside = clusters(CLUSTERS);
        random.shuffle(&mut outside);
        let first = outside.split_off(random.usize(4..9));
        // Those who join sort early, and so shift the most others.
        outside.sort_by(|a, b| b.cmp(a));
        let mut world = Self {
            now: 0,
            cma: parse(&json!({"metadata": {"name": "a"}, "spec": {"installStrategy": strategy}})),
            base: rules.has_base.then(|| selecting(clusters(CLUSTERS))),
            hub: Objects::default(),
            last_version: 0,
            works: BTreeMap::new(),
            broken: (first.iter().filter(|_| random.u8(..5) == 0).cloned()).collect(),
            unwritten: VecDeque::new(),
            unseen: VecDeque::new(),
            cache: Objects::default(),
            ledger: Ledger::default(),
            queue: BTreeSet::new(),
            sent: BTreeMap::new(),
            outside,
            rules,
            stalls,
            random,
        };
        world.rules.selected.extend(first);
        world.hub.generation = 1;
        world.reschedule();
        world.restart();
        world
    }

    pub fn step(&mut self) {
        let cluster = self.random.choice(clusters(CLUSTERS)).unwrap();
        match self.random.u16(..1000) {
            0..140 => self.decide(),
            140..320 => self.work_off_some(),
            320..460 => self.deliver_some(),
            460..600 => (0..6).for_each(|_| self.run_some_agent()),
            600..650 => self.watch_addon(&cluster),
            650..750 => self.write_schedule(),
            750..810 => self.watch_schedule(),
            810..870 => self.act_on_schedule(),
            870..890 => self.cache.generation = self.hub.generation,
            890..955 => self.tick(),
            955..975 => self.change_selection(),
            975..982 => drop(self.broken.remove(&cluster) || self.broken.insert(cluster)),
            982..987 => self.hub.generation += 1,
            987..990 => self.recreate_placement(),
            _ => self.restart(),
        }
    }

    /// From here on agents succeed and nothing is lost.
    pub fn finish(&mut self) {
        self.broken.clear();
        self.cache.generation = self.hub.generation;
        while !(self.unwritten.is_empty() && self.unseen.is_empty()) {
            self.write_schedule();
            self.watch_schedule();
        }
        let mut quiet_rounds = 0;
        while quiet_rounds < 4 {
            let version = self.last_version;
            self.round();
            self.now += 4;
            quiet_rounds = if version == self.last_version {
                quiet_rounds + 1
            } else {
                0
            };
            self.rules.ensure(self.now < 1000, "it never comes to rest");
        }

        for cluster in clusters(CLUSTERS) {
            let wanted = match self.rules.selected.contains(&cluster) {
                true => Some((STAGED.into(), self.hub.generation.to_string().into())),
                false => self.rules.has_base.then(|| (BASE.into(), "1".into())),
            };
            let addon = self.hub.addons.get(&cluster);
            let applied = addon.map(|addon| {
                let reference = addon.status.config_references.first();
                let applied = reference.and_then(|r| r.last_applied_config.clone());
                let applied = applied.unwrap_or_default();
                (applied.name, applied.spec_hash)
            });
            (self.rules).ensure(applied == wanted, &format!("{cluster} ends as {addon:#?}"));
        }
        let status = self.cma.status.clone();
        let progression = status.install_progressions.last().unwrap();
        let completed = !progression.conditions.is_true("Progressing");
        self.rules
            .ensure(completed, "the progression never completes");

        let version = self.last_version;
        self.restart();
        self.round();
        let unchanged = version == self.last_version && status == self.cma.status;
        self.rules.ensure(unchanged, "a restart writes");
    }

    fn round(&mut self) {
        for cluster in clusters(CLUSTERS) {
            self.deliver(&cluster, true);
            self.run_agent(&cluster);
            self.watch_addon(&cluster);
        }
        self.decide();
        while let Some(cluster) = self.queue.pop_first() {
            self.plan(&cluster, true);
            self.deliver(&cluster, true);
        }
    }

    // The scheduler.

    /// Decisions hold two clusters, so that each change shifts others between them.
    fn reschedule(&mut self) {
        let groups = [(0, ""), (1, "canary"), (2, "")].map(|(index, name)| {
            let members = self.rules.selected.iter().filter(|c| group_of(c) == index);
            (name, members.cloned().collect())
        });
        let (placement, decisions) = schedule(&groups, 2);
        let surplus = (decisions.len()..CLUSTERS.len()).map(|at| format!("decision-{at}").into());
        let surplus: Vec<_> = surplus
            .filter(|name| self.hub.decisions.contains_key::<Text>(name))
            .collect();
        let changed =
            |new: &PlacementDecision| self.hub.decisions.get(&new.metadata.name) != Some(new);
        self.unwritten = (decisions
            .into_iter()
            .filter(changed)
            .map(Scheduled::Decision))
        .chain(surplus.into_iter().map(Scheduled::DecisionDeleted))
        .chain([Scheduled::Placement(Some(placement))])
        .collect();
    }

    /// One that joins as the last of its group leaves keeps the counts in agreement halfway through.
    fn change_selection(&mut self) {
        if !self.unwritten.is_empty() {
            return;
        }
        let joining = self.outside.pop().filter(|_| self.random.u8(..4) > 0);
        let selected = &mut self.rules.selected;
        let peers = (selected.iter()).filter(|c| {
            joining
                .as_ref()
                .is_none_or(|new| group_of(new) == group_of(c))
        });
        let leaving = peers.max().cloned();
        if let Some(leaving) = leaving.filter(|_| selected.len() > 3 && self.random.u8(..4) > 0) {
            selected.remove(&leaving);
        }
        selected.extend(joining);
        self.reschedule();
    }

    fn recreate_placement(&mut self) {
        if self.unwritten.is_empty() {
            self.reschedule();
            self.unwritten.push_front(Scheduled::Placement(None));
        }
    }

    fn write_schedule(&mut self) {
        if let Some(write) = self.unwritten.pop_front() {
            self.hub.apply(write.clone());
            self.unseen.push_back(write);
        }
    }

    fn watch_schedule(&mut self) {
        if let Some(write) = self.unseen.pop_front() {
            self.cache.apply(write);
            self.ledger.suspend();
        }
    }

    /// The controller is quick enough to act between two of the scheduler's writes.
    fn act_on_schedule(&mut self) {
        if !self.unseen.is_empty() {
            self.watch_schedule();
            self.decide();
            self.work_off_some();
        }
    }

    /// The scheduler's writes take far less than the grace period, and a request less than a tick.
    fn tick(&mut self) {
        if self.unwritten.is_empty() && (self.stalls || self.unseen.is_empty()) {
            for cluster in clusters(CLUSTERS) {
                self.deliver(&cluster, true);
                self.watch_addon(&cluster);
            }
            self.now += self.random.i64(1..if self.stalls { 15 } else { 6 });
        }
    }

    // The agents.

    fn run_some_agent(&mut self) {
        if let Some(cluster) = self.random.choice(self.hub.addons.keys()).cloned() {
            self.run_agent(&cluster);
        }
    }

    fn run_agent(&mut self, cluster: &Text) {
        let addon = self.hub.addons.get(cluster);
        let Some(addon) = addon.filter(|addon| !addon.status.config_references.is_empty()) else {
            return;
        };
        let ready = !self.broken.contains(cluster);
        let new = Arc::new(work(&addon.status.config_references, ready));
        if self.works.insert(cluster.clone(), new.clone()) != Some(new) {
            self.queue.insert(cluster.clone());
        }
        if addon.status.conditions.get(MANIFEST_APPLIED).is_none() {
            let mut addon = ManagedClusterAddOn::clone(addon);
            let applied = Condition::new(MANIFEST_APPLIED, true, "Applied", "");
            addon.status.conditions.set(applied, at(self.now));
            self.store(addon);
        }
    }

    // The API server.

    fn store(&mut self, mut addon: ManagedClusterAddOn) {
        self.last_version += 1;
        addon.metadata.resource_version.0 = self.last_version;
        self.hub
            .addons
            .insert(addon.cluster().clone(), addon.into());
    }

    fn would_accept(&self, write: &Write) -> bool {
        let held = self.hub.addons.get(&write.key.namespace);
        let held = held.map(|addon| addon.metadata.resource_version.0);
        held == match &write.action {
            Action::Patch { body, .. } => body["metadata"]["resourceVersion"]
                .as_str()
                .unwrap()
                .parse()
                .ok(),
            Action::Delete { version, .. } => Some(version.0),
            _ => None,
        }
    }

    fn deliver_some(&mut self) {
        for cluster in Vec::from_iter(self.sent.keys().cloned()) {
            match self.random.u8(..10) {
                0 => drop((self.sent.remove(&cluster), self.queue.insert(cluster))),
                1 => self.deliver(&cluster, false),
                2..8 => self.deliver(&cluster, true),
                _ => {}
            }
        }
    }

    fn deliver(&mut self, cluster: &Text, answered: bool) {
        let Some((write, planned)) = self.sent.remove(cluster) else {
            return;
        };
        self.queue.insert(cluster.clone());
        if !self.would_accept(&write) {
            return;
        }
        match &write.action {
            Action::Create(addon) => self.store(parse(addon)),
            Action::Patch { body, .. } => {
                let attempt = self.attempt(&write, planned);
                (self.rules.attempts).extend(attempt.map(|attempt| (cluster.clone(), attempt)));
                let mut addon = ManagedClusterAddOn::clone(&self.hub.addons[cluster]);
                addon.status.conditions = parse(&body["status"]["conditions"]);
                if let Some(references) = body["status"].get("configReferences") {
                    addon.status.config_references = parse(references);
                }
                self.store(addon);
            }
            _ => {
                self.rules.check_uninstall(cluster);
                self.hub.addons.remove(cluster);
                self.last_version += 1;
            }
        }
        if answered {
            self.watch_addon(cluster);
        }
    }

    /// The cluster's attempt as a write would leave it, if it touches the references.
    fn attempt(&self, write: &Write, planned: i64) -> Option<Attempt> {
        let reference = write.body()?["status"].get("configReferences")?.get(0)?;
        let desired = &reference["desiredConfig"];
        let (template, hash): (Text, Text) = (parse(&desired["name"]), parse(&desired["specHash"]));
        let earlier = self.rules.attempts.get(&write.key.namespace);
        let same = earlier.filter(|a| (&a.template, &a.hash) == (&template, &hash));
        Some(Attempt {
            admitted: same.map_or(planned, |attempt| attempt.admitted),
            succeeded: (reference["lastAppliedConfig"] == *desired).then_some(planned),
            template,
            hash,
        })
    }

    fn admission(&self, write: &Write) -> Option<Attempt> {
        let earlier = self.rules.attempts.get(&write.key.namespace);
        self.attempt(write, self.now).filter(|new| {
            self.would_accept(write)
                && earlier
                    .is_none_or(|old| (&old.template, &old.hash) != (&new.template, &new.hash))
        })
    }

    // The controller.

    fn restart(&mut self) {
        self.deliver_some();
        self.sent.clear();
        self.unseen.clear();
        (self.cache, self.ledger) = (self.hub.clone(), Ledger::default());
        self.queue = self.cache.addons.keys().cloned().collect();
    }

    fn watch_addon(&mut self, cluster: &Text) {
        let new = self.hub.addons.get(cluster).cloned();
        let old = match new.clone() {
            Some(addon) => self.cache.addons.insert(cluster.clone(), addon),
            None => self.cache.addons.remove(cluster),
        };
        if old != new {
            self.queue.insert(cluster.clone());
        }
    }

    fn selections(&self, objects: &Objects) -> Vec<Selection> {
        let decisions = Vec::from_iter(objects.decisions.values());
        let staged = Selection::new(objects.placement.as_ref(), &decisions);
        self.base.iter().cloned().chain([staged]).collect()
    }

    fn decide(&mut self) {
        if self.unwritten.is_empty() && self.unseen.is_empty() {
            self.rules.known = self.rules.selected.clone();
        }
        let fleet = Fleet {
            definitions: &|_| None,
            is_available: &|_| false,
            cma: &self.cma,
            selections: &self.selections(&self.cache),
            addons: &Vec::from_iter(self.cache.addons.values().cloned().map(Ok)),
            is_open: &|_| true,
            lookup: &|id| self.cache.revision(id),
            grace: SignedDuration::from_secs(10),
        };
        let outcome = self.ledger.decide(&fleet, at(self.now));
        self.queue
            .extend(outcome.joining.into_iter().chain(outcome.changing));
        if outcome.needs_confirmation {
            let live = self.selections(&self.hub);
            self.queue
                .extend(self.ledger.confirm_uninstalls(&self.cma, &live));
        }
        for write in outcome.plan.writes {
            let progressions = &write.body().unwrap()["status"]["installProgressions"];
            self.cma.status.install_progressions = parse(progressions);
        }
    }

    fn work_off_some(&mut self) {
        for cluster in self.queue.clone() {
            if !self.sent.contains_key(&cluster) && self.random.u8(..4) > 0 {
                self.queue.remove(&cluster);
                let interim_is_due = self.random.u8(..4) == 0;
                self.plan(&cluster, interim_is_due);
            }
        }
    }

    fn plan(&mut self, cluster: &Text, interim_is_due: bool) {
        let seen = Observed {
            cma: &self.cma,
            cluster_name: cluster,
            cluster: Some(&ManagedCluster::default()),
            addon: self.cache.addons.get(cluster).map(Arc::as_ref),
            works: &Vec::from_iter(self.works.get(cluster).cloned()),
            lookup: &|id| self.cache.revision(id),
        };
        let Some(write) = self.ledger.plan(&seen, at(self.now)).writes.pop() else {
            return;
        };
        if let Some(new) = self.admission(&write) {
            let sent = self.sent.iter().filter(|(_, (write, _))| {
                self.admission(write)
                    .is_some_and(|other| other.template == STAGED)
            });
            let on_the_way = Vec::from_iter(sent.map(|(cluster, _)| cluster.clone()));
            self.rules
                .ensure(!write.interim, "an admission is held back");
            self.rules.check_admission(cluster, &new, &on_the_way);
        }
        if interim_is_due || !write.interim {
            self.sent.insert(cluster.clone(), (write, self.now));
        } else {
            self.queue.insert(cluster.clone());
        }
    }
}
