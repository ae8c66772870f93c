//! What add-ons cost the API server, according to its audit log.

use ocm_e2e::prelude::*;
use ocm_e2e::{Controller, Requests};

const CLUSTERS: usize = 10;
const ADDONS: [&str; 2] = ["greeter", "waver"];
const INSTALLS: usize = CLUSTERS * ADDONS.len();

async fn start_controllers(hub: &Hub) -> Result<[Controller; 2]> {
    let (lifecycle, template) = (
        hub.controller("ocm-addon-lifecycle"),
        hub.controller("ocm-template-addon"),
    );
    let controllers: [_; 2] = tokio::try_join!(lifecycle.start(), template.start())?.into();
    for controller in &controllers {
        controller.wait_leading().await?;
    }
    Ok(controllers)
}

/// Failed writes count too, since the API server pays for them.
fn ensure_within_budget(phase: &str, requests: &Requests, writes_per_install: usize) -> Result<()> {
    let (reads, lists, writes) = (requests.reads(), requests.lists(), requests.writes());
    ensure!(
        reads.is_empty() && lists.is_empty(),
        "the {phase} read from the API server:\n{reads}{lists}"
    );

    let (overall, per_cluster) = (writes.on(CMA), writes.except(CMA).except(CSR));
    println!("The {phase} of {INSTALLS} add-ons:\n{}", writes.tally());
    ensure!(
        per_cluster.len() >= INSTALLS,
        "the audit log misses the {phase}"
    );
    ensure!(
        per_cluster.len() <= writes_per_install * INSTALLS,
        "the {phase} took {} writes for {INSTALLS} installs:\n{per_cluster}",
        per_cluster.len()
    );
    ensure!(
        overall.len() < INSTALLS,
        "the {phase} wrote its progress for each cluster:\n{overall}"
    );
    Ok(())
}

#[tokio::test]
async fn installs_and_upgrades_stay_within_budget_and_rest_costs_nothing() -> Result<()> {
    let hub = Hub::builder().controller_manager().start().await?;
    let clusters = cluster_names(CLUSTERS);
    hub.add_clusters(&clusters).await?;
    let _fleet = Fleet::start(&hub).enrolling();
    let controllers = start_controllers(&hub).await?;

    let before_install = hub.settle().await?;
    for addon in ADDONS {
        Bundle::example(addon, 1)?.install(&hub, &clusters).await?;
    }
    Goal {
        enrolled: true,
        ..Goal::new(&ADDONS, &clusters)
    }
    .wait(&hub)
    .await?;
    let before_upgrade = hub.settle().await?;
    let requests = hub.requests_since(before_install)?;
    ensure_within_budget("install", &requests, 7)?;
    let approvals = requests.on(CSR).writes();
    assert_eq!(approvals.len(), INSTALLS, "{approvals}");

    for addon in ADDONS {
        Bundle::example(addon, 2)?.apply(&hub).await?;
    }
    Goal {
        template_suffix: "-v2",
        ..Goal::new(&ADDONS, &clusters)
    }
    .wait(&hub)
    .await?;
    let at_rest = hub.settle().await?;
    let requests = hub.requests_since(before_upgrade)?;
    ensure_within_budget("upgrade", &requests, 4)?;
    assert_eq!(
        hub.list(CSR).await?.len(),
        INSTALLS,
        "the upgrade made agents enrol again"
    );

    // Clusters report their status all the time, which concerns no add-on.
    for cluster in &clusters {
        hub.patch_status(CLUSTER, cluster, json!({"allocatable": {"cpu": "3"}}))
            .await?;
    }
    hub.assert_quiet_since(at_rest).await?;

    for controller in controllers {
        controller.stop().await?;
    }
    let _restarted = start_controllers(&hub).await?;
    hub.assert_quiet_since(at_rest).await?;
    let reads = hub.requests_since(at_rest)?.reads();
    assert!(reads.is_empty(), "{reads}");
    Ok(())
}
