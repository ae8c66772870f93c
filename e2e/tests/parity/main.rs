//! Compares our controllers with recordings of upstream's add-on manager. See docs/testing.md.

mod bindings;
mod case;
mod compare;
mod departures;
mod kubesphere;
mod normalize;
mod plugin;

use bindings::Bindings;
use case::{Case, Wave};
use ocm_e2e::Controller;
use ocm_e2e::prelude::*;

#[tokio::test]
async fn the_same_inputs_give_upstreams_results() -> Result<()> {
    let waves = Wave::plan(Case::read_all()?);
    let hub = Hub::start().await?;
    let mut found = Vec::new();
    for wave in &waves {
        wave.load_inputs(&hub).await?;
        let running = converge(&hub, wave).await?;
        for case in &wave.cases {
            found.extend(compare::results(case, &case.observe(&hub).await?));
        }
        running.finish();
        Wave::clear(&hub).await?;
    }
    departures::account_for(&found)
}

#[tokio::test]
async fn a_takeover_disturbs_nothing() -> Result<()> {
    let waves = Wave::plan(Case::read_all()?);
    let hub = Hub::start().await?;
    bindings::ensure_a_lapse_is_noticed(&hub).await?;
    let mut found = Vec::new();
    for wave in &waves {
        wave.load_inputs(&hub).await?;
        wave.load_results(&hub).await?;
        let bindings = Bindings::now(&hub).await?;
        let mark = hub.mark()?;
        let running = converge(&hub, wave).await?;

        let writes = hub.requests_since(mark)?.writes();
        for case in &wave.cases {
            let differences = compare::results(case, &case.observe(&hub).await?);
            // Equal end states are not enough: an equivalent spec reopens the rollout, and a
            // registration that changes and changes back costs the agent its credentials.
            let work_prefix = format!("addon-{}-deploy-", case.addon);
            let needless = writes
                .on(WORK)
                .filter(|write| write.name.starts_with(&work_prefix))
                .to_string()
                + &writes
                    .on(ADDON)
                    .filter(|write| write.name == case.addon)
                    .to_string();
            ensure!(
                needless.is_empty()
                    || differences
                        .iter()
                        .any(|difference| difference.path.starts_with(WORK.name)),
                "{}: its works were right, yet the controllers wrote:\n{needless}",
                case.name
            );
            found.extend(differences);
        }
        bindings.ensure_access_never_lapsed(&hub).await?;
        running.finish();
        Wave::clear(&hub).await?;
    }
    departures::account_for(&found)
}

/// Starts the controllers and the agents, and waits until they have nothing left to do.
async fn converge(hub: &Hub, wave: &Wave) -> Result<Running> {
    let fleet = Fleet::start(hub);
    hub.grant_for(&hub.list(TEMPLATE).await?).await?;
    let start = |name| hub.controller(name).arg("--leader-election=false").start();
    let controllers = tokio::try_join!(start("ocm-addon-lifecycle"), start("ocm-template-addon"))?;
    for case in &wave.cases {
        let clusters = [case.cluster.clone()];
        Goal::new(&[&case.addon], &clusters)
            .wait(hub)
            .await
            .with_context(|| case.name.clone())?;
    }
    // A recorded state passes for converged before the controllers have looked at it.
    hub.settle().await?;
    Ok(Running {
        _fleet: fleet,
        controllers: controllers.into(),
    })
}

struct Running {
    _fleet: Fleet,
    controllers: [Controller; 2],
}

impl Running {
    /// The logs of a wave that went well would bury the failure of a later one.
    fn finish(self) {
        self.controllers.into_iter().for_each(Controller::discard);
    }
}
