//! Feeds the decisions from caches, and hands their writes to the hub.

mod caches;
mod metrics;
mod tokens;
mod triggers;

use std::{collections::HashMap, sync::Arc};

use ocm_core::{
    ApiError, Hub, ObjectKey, Plan, Queue, Runtime, Scope, Text, Timestamp, Unreadable,
    api::{
        decision::{PLACEMENT_LABEL, PlacementDecision},
        management::ClusterManagementAddOn,
    },
    jiff::SignedDuration,
};
use parking_lot::Mutex;

use self::caches::Caches;
use crate::{
    addon::Observed,
    definition,
    fleet::Fleet,
    ledger::{Ledger, Outcome},
    records::Placement,
    selection::Selection,
    strategy::{self, Invalid},
};

/// Up to this many new clusters go before other work. More are a fleet-wide install.
const FEW_JOINING: usize = 50;
const CONFIRM_AGAIN_AFTER: SignedDuration = SignedDuration::from_secs(5);

#[derive(clap::Args)]
pub struct Flags {
    /// How long a cluster must stay out of a Placement before it loses the add-on or its configs
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = grace_period)]
    uninstall_grace_period: SignedDuration,
}

fn grace_period(text: &str) -> Result<SignedDuration, Invalid> {
    strategy::duration("the period", text)
}

struct Controller {
    hub: Hub,
    caches: Caches,
    grace: SignedDuration,
    /// By add-on name, as is `fleets`.
    ledgers: Mutex<HashMap<Text, Ledger>>,
    fleets: Queue<Text>,
    addons: Queue<ObjectKey>,
}

pub fn start(runtime: &Runtime, flags: Flags) -> anyhow::Result<()> {
    runtime.stand_by_for_upstream();
    let controller = Arc::new(Controller {
        hub: runtime.hub().clone(),
        caches: Caches::watch(runtime),
        grace: flags.uninstall_grace_period,
        ledgers: Mutex::default(),
        fleets: Queue::new("clustermanagementaddons"),
        addons: Queue::new("managedclusteraddons"),
    });
    triggers::listen(&controller);
    metrics::export(runtime, controller.clone());
    tokens::start(runtime, &controller.caches);

    let this = controller.clone();
    runtime.reconcile(&controller.fleets, move |name| {
        this.clone().fleet_pass(name)
    });
    let this = controller.clone();
    runtime.plan(&controller.addons, move |key, now| this.plan(key, now));
    Ok(())
}

impl Controller {
    async fn fleet_pass(self: Arc<Self>, name: Text) -> anyhow::Result<Plan> {
        let Some(cma) = self.caches.cmas.get(&ObjectKey::cluster_scoped(&name))? else {
            return Ok(Plan::default());
        };
        let mut outcome = self.decide(&cma);
        let key = |cluster| ObjectKey::new(cluster, &name);
        if outcome.joining.len() <= FEW_JOINING {
            (outcome.joining.drain(..)).for_each(|cluster| self.addons.add_urgent(key(cluster)));
        }
        let due = outcome.joining.into_iter().chain(outcome.changing);
        self.addons.add_all(due.map(key));

        if outcome.needs_confirmation {
            match self.confirm_uninstalls(&name).await {
                Ok(released) => self.addons.add_all(released.into_iter().map(key)),
                Err(error) => tracing::warn!(addon = %name, %error, "cannot confirm uninstalls"),
            }
            outcome.plan.wake_by(Timestamp::now() + CONFIRM_AGAIN_AFTER);
        }
        Ok(outcome.plan)
    }

    fn decide(&self, cma: &ClusterManagementAddOn) -> Outcome {
        let (caches, name) = (&self.caches, &cma.metadata.name);
        let placements = definition::placements(cma);
        let selections: Vec<_> = (placements.iter())
            .map(|placement| caches.selection(&placement.key()))
            .collect();
        let fleet = Fleet {
            cma,
            selections: &selections,
            addons: &caches.addons_by_name.get(name),
            is_open: &|cluster| caches.is_open(cluster),
            lookup: &|id| caches.revision(id),
            definitions: &|name| caches.cmas.get(&ObjectKey::cluster_scoped(name)).ok()?,
            is_available: &|key| matches!(caches.addons.get(key), Ok(Some(addon)) if addon.is_available()),
            grace: self.grace,
        };
        let mut ledgers = self.ledgers.lock();
        let ledger = ledgers.entry(name.clone()).or_default();
        ledger.decide(&fleet, Timestamp::now())
    }

    /// A cache that lags must not cost a cluster its add-on, so this asks the API server.
    async fn confirm_uninstalls(&self, name: &Text) -> Result<Vec<Text>, ApiError> {
        let client = self.hub.client();
        let Some(cma) = client.get(&ObjectKey::cluster_scoped(name)).await? else {
            return Ok(Vec::new());
        };
        let mut selections = Vec::new();
        for spec in definition::placements(&cma) {
            let labelled = Scope::all()
                .in_namespace(&spec.namespace)
                .with_label_value(PLACEMENT_LABEL, &spec.name);
            let decisions = client.list::<PlacementDecision>(&labelled).await?;
            let placement = client.get::<Placement>(&spec.key()).await?;
            let decisions = Vec::from_iter(&decisions);
            selections.push(Selection::new(placement.as_ref(), &decisions));
        }
        let mut ledgers = self.ledgers.lock();
        let released = (ledgers.get_mut(name)).map(|l| l.confirm_uninstalls(&cma, &selections));
        Ok(released.unwrap_or_default())
    }

    fn plan(&self, key: &ObjectKey, now: Timestamp) -> Result<Plan, Unreadable> {
        let caches = &self.caches;
        let Some(cma) = caches.cmas.get(&ObjectKey::cluster_scoped(&key.name))? else {
            return Ok(Plan::default());
        };
        let (cluster, addon) = (caches.cluster(&key.namespace)?, caches.addons.get(key)?);
        let works = caches.works_by_addon.get(key).into_iter();
        let seen = Observed {
            cma: &cma,
            cluster_name: &key.namespace,
            cluster: cluster.as_deref(),
            addon: addon.as_deref(),
            works: &works.collect::<Result<Vec<_>, _>>()?,
            lookup: &|id| caches.revision(id),
        };
        let mut ledgers = self.ledgers.lock();
        Ok(ledgers
            .entry(key.name.clone())
            .or_default()
            .plan(&seen, now))
    }
}
