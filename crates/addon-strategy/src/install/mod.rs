//! Keeps one instance for each Addon. This file wires and observes; `plan.rs` decides.

mod fields;
mod instance;
mod kinds;
mod plan;
mod problem;

use std::{sync::Arc, time::Duration};

use ocm_core::{Event, Hub, ObjectKey, Plan, Queue, Record, Runtime, Scope, Store, Timestamp};

use self::{
    instance::{Place, Reference, UPSTREAM_NAMESPACE},
    kinds::{Served, Watched, Watches},
    plan::Observed,
    problem::Problem,
};
use crate::api::{Addon, AddonStrategy, CrdName, Parameters};

/// Discovery follows a CRD a moment later, and a new CRD changes several times.
const AFTER_CRD_CHANGE: Duration = Duration::from_millis(500);
/// Nothing reports that a watch has caught up.
const WATCH_CHECK: Duration = Duration::from_millis(100);

struct Installer {
    hub: Hub,
    adopt: bool,
    addons: Store<Addon>,
    strategies: Store<AddonStrategy>,
    watches: Watches,
}

pub fn start(
    runtime: &Runtime,
    adopt: bool,
    crds: &Store<CrdName>,
    strategies: Store<AddonStrategy>,
) {
    let queue = Queue::new("addons");
    let addons = runtime.watch::<Addon>(Scope::all());
    let by_strategy = addons.index(|addon| [ObjectKey::cluster_scoped(&*addon.spec.strategy.name)]);
    addons.on_change({
        let queue = queue.clone();
        move |change| match change.new {
            Some(addon) => queue.add(addon.key()),
            None => queue.remove(&change.latest.key()),
        }
    });
    strategies.on_change({
        let (queue, by_strategy) = (queue.clone(), by_strategy.clone());
        move |change| queue.add_all(by_strategy.keys(&change.latest.key()))
    });
    let by_group = strategies.index(|strategy| {
        let template = strategy.spec.template.compiled().ok();
        template.map(|template| template.r#type.group().to_owned())
    });

    let hub = runtime.hub().clone();
    let watches = Watches::new(hub.clone(), queue.clone());
    let installer = Arc::new(Installer {
        hub,
        adopt,
        addons,
        strategies,
        watches,
    });
    crds.on_change({
        let (queue, installer) = (queue.clone(), installer.clone());
        move |change| {
            installer.watches.stop(&change.latest.metadata.name);
            let strategies = by_group.keys(&change.latest.group().to_owned());
            for addon in strategies.iter().flat_map(|key| by_strategy.keys(key)) {
                queue.add_after(addon, AFTER_CRD_CHANGE);
            }
        }
    });
    runtime.reconcile(&queue, move |key| installer.clone().pass(key));
}

impl Installer {
    async fn pass(self: Arc<Self>, key: ObjectKey) -> anyhow::Result<Plan> {
        let Some(addon) = self.addons.get(&key)? else {
            return Ok(Plan::default());
        };
        let problem = match self.converge(&addon).await {
            Ok(rest) => return Ok(rest),
            Err(problem) => problem,
        };
        if let Some(reason) = problem.reason() {
            self.hub
                .record(&Event::warning(&*addon, reason, problem.to_string()))
                .await;
        }
        problem
            .into_retry()
            .map_or_else(|| Ok(Plan::default()), Err)
    }

    /// Writes here, so that a refusal is reported on the Addon. Returns the rest of the plan.
    async fn converge(&self, addon: &Addon) -> Result<Plan, Problem> {
        let strategy = ObjectKey::cluster_scoped(&*addon.spec.strategy.name);
        let strategy = self.strategies.get(&strategy)?;
        let mut plan = match (addon.metadata.is_deleting(), addon.has_finalizer()) {
            (false, _) => self.install(addon, strategy.as_deref()).await?,
            (true, true) => self.uninstall(addon, strategy.as_deref()).await?,
            (true, false) => Plan::default(),
        };
        for write in plan.writes.iter().filter(|write| !write.interim) {
            self.hub.apply(write).await?;
        }
        plan.writes.retain(|write| write.interim);
        Ok(plan)
    }

    async fn install(
        &self,
        addon: &Addon,
        strategy: Option<&AddonStrategy>,
    ) -> Result<Plan, Problem> {
        let template = plan::template(addon, strategy)?;
        let no_defaults = Parameters::new();
        let manifest = template
            .render(
                addon,
                strategy.map_or(&no_defaults, |it| &it.spec.parameters),
            )
            .map_err(|cause| plan::unrendered(addon, &cause))?;
        let watched = self.watches.of(&template.r#type).await?;
        let watched = watched.ok_or_else(|| Problem::NotServed(template.r#type.clone()))?;
        if !watched.is_in_step()? {
            return Ok(Plan {
                wake_at: Timestamp::now().checked_add(WATCH_CHECK).ok(),
                ..Plan::default()
            });
        }
        let homes = self.homes(addon, &watched).await?;
        let mut earlier = addon.references();
        earlier.retain(|it| !it.r#type.is_same_kind(&template.r#type));
        let earlier = self.locate(&earlier).await?;
        let seen = Observed {
            addon,
            may_adopt: self.may_adopt(addon),
            homes: &homes,
            earlier: &earlier,
        };
        plan::install(&seen, manifest)
    }

    /// Goes by the Addon's note. Without one, only the template can say what kind to look for.
    async fn uninstall(
        &self,
        addon: &Addon,
        strategy: Option<&AddonStrategy>,
    ) -> Result<Plan, Problem> {
        let noted = addon.references();
        let (mut guessed, mut events) = (Vec::new(), Vec::new());
        match plan::template(addon, strategy) {
            _ if !noted.is_empty() => {}
            Ok(template) => {
                let reference = |key| Reference {
                    r#type: template.r#type.clone(),
                    key,
                };
                guessed.extend(addon.homes().into_iter().map(reference));
            }
            Err(problem) => {
                let message =
                    format!("Any instance is left behind, since its kind is unknown: {problem}");
                events.push(Event::warning(addon, "InstanceUnknown", message));
            }
        }
        let (homes, earlier) = (self.locate(&guessed).await?, self.locate(&noted).await?);
        let seen = Observed {
            addon,
            may_adopt: self.may_adopt(addon),
            homes: &homes,
            earlier: &earlier,
        };
        Ok(Plan {
            events,
            ..plan::uninstall(&seen)
        })
    }

    /// Only ours are cached, so anything else takes a read to be told from nothing.
    async fn homes(&self, addon: &Addon, watched: &Watched) -> Result<Vec<Place>, Problem> {
        let keys = addon.homes();
        for key in &keys {
            let mut place = watched.served.place(key);
            place.found = watched.instances.store.get(&place.key)?;
            if place.holds_one_of(addon) {
                return Ok(vec![place]);
            }
        }
        Ok(watched.served.read(self.hub.client(), &keys).await?)
    }

    /// A kind that is no longer served has no instances.
    async fn locate(&self, references: &[Reference]) -> Result<Vec<Place>, Problem> {
        let (client, mut places) = (self.hub.client(), Vec::new());
        for Reference { r#type, key } in references {
            if let Some(served) = Served::find_in_any_version(client, r#type).await? {
                places.extend(served.read(client, std::slice::from_ref(key)).await?);
            }
        }
        Ok(places)
    }

    /// Upstream let Addons of one name share an instance. The one in `default` gets it, having
    /// nowhere else to go.
    fn may_adopt(&self, addon: &Addon) -> bool {
        let in_default = ObjectKey::new(UPSTREAM_NAMESPACE, &addon.metadata.name);
        let rival = self.addons.get(&in_default).ok().flatten();
        let yields = rival.is_some_and(|rival| {
            rival.key() != addon.key()
                && rival.is_from_upstream()
                && rival.spec.strategy == addon.spec.strategy
        });
        self.adopt && addon.is_from_upstream() && !yields
    }
}
