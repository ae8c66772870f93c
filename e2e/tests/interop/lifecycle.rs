//! An add-on's life under our controllers.

use std::collections::BTreeMap;

use ocm_e2e::prelude::*;
use ocm_e2e::{ADDON_LABEL, Mark};

use crate::addon::{
    BOTH, DEPLOYMENT, INSTALLED_BY_US, JOB, create_signing_ca, secret_keys, workload_key,
};
use crate::handover::Snapshot;
use crate::stack::Stack;

/// The example add-on's Placement.
const ALL: &str = "default/all";

pub async fn install(stack: &Stack<'_>) -> Result<()> {
    let hub = stack.hub;
    create_signing_ca(hub).await?;
    let placement = json!({"metadata": {"namespace": "default", "name": "all"}, "spec": {}});
    hub.create(PLACEMENT, placement).await?;
    hub.wait_for(PLACEMENT, ALL, "selects both clusters", |placement| {
        placement["status"]["numberOfSelectedClusters"] == 2
    })
    .await?;

    let start = hub.settle().await?;
    stack.roll_out(INSTALLED_BY_US, 1).await?;
    stack.ensure_confined(INSTALLED_BY_US).await?;
    stack.ensure_signed(INSTALLED_BY_US).await?;
    report_requests(stack, start).await
}

pub async fn upgrade(stack: &Stack<'_>, addon: &str) -> Result<()> {
    let before = Snapshot::credentials(stack, addon).await?;
    let start = stack.hub.mark()?;
    stack.roll_out(addon, 2).await?;
    report_requests(stack, start).await?;
    before.ensure_equals(&Snapshot::credentials(stack, addon).await?)
}

/// The Placement stops selecting the clusters.
pub async fn remove(stack: &Stack<'_>) -> Result<()> {
    let hub = stack.hub;
    let nowhere =
        json!({"requiredClusterSelector": {"labelSelector": {"matchLabels": {"no": "such"}}}});
    hub.patch(PLACEMENT, ALL, json!({"spec": {"predicates": [nowhere]}}))
        .await?;
    let installs = || {
        let clusters = stack.clusters.iter();
        clusters.flat_map(|cluster| BOTH.map(|addon| (cluster, addon)))
    };

    for (cluster, addon) in installs() {
        cluster
            .server
            .wait_exists(JOB, &workload_key(addon))
            .await?;
    }
    stack.settle().await?;
    for (cluster, addon) in installs() {
        // A running hook keeps its agent and its credentials.
        cluster.server.get(DEPLOYMENT, &workload_key(addon)).await?;
        let agent = cluster.connect_as_agent(addon).await?;
        let reached = agent.list_in(CONFIG_MAP, cluster.name).await;
        reached.with_context(|| format!("the hook of {addon} lost its access to the hub"))?;
        cluster.complete_hook(addon).await?;
    }

    for (cluster, addon) in installs() {
        hub.wait_gone(ADDON, &format!("{}/{addon}", cluster.name))
            .await?;
        for kind in [DEPLOYMENT, JOB] {
            cluster.server.wait_gone(kind, &workload_key(addon)).await?;
        }
        for key in secret_keys(addon) {
            cluster.server.wait_gone(SECRET, &key).await?;
        }
    }
    eventually("nothing of the add-ons is left on the hub", async || {
        for label in [ADDON_LABEL, "addon.open-cluster-management.io/name"] {
            for kind in [WORK, ROLE, ROLE_BINDING, SERVICE_ACCOUNT, CSR] {
                let left = hub.list_labelled(kind, label).await?;
                let left: Vec<_> = left.iter().map(key_of).collect();
                ensure!(left.is_empty(), "these are, of kind {kind}: {left:?}");
            }
        }
        Ok(())
    })
    .await
}

/// Prints what a phase cost, by cluster. Failed writes count, since the API server pays for them.
async fn report_requests(stack: &Stack<'_>, start: Mark) -> Result<()> {
    stack.settle().await?;
    let requests = stack.our_requests_since(start)?;
    let (writes, reads) = (requests.writes(), requests.reads());
    let mut counts = BTreeMap::<_, usize>::new();
    for request in writes.iter().chain(reads.iter()) {
        let place = stack
            .clusters
            .iter()
            .map(|cluster| cluster.name)
            .find(|cluster| request.uri.contains(cluster))
            .unwrap_or("hub");
        let resource = format!("{}/{}", request.resource, request.subresource);
        let what = format!(
            "{place:9} {:20} {} {} -> {}",
            request.controller,
            request.verb,
            resource.trim_end_matches('/'),
            request.code
        );
        *counts.entry(what).or_default() += 1;
    }
    for (what, count) in counts {
        println!("  {count:2} {what}");
    }
    let lists = requests.lists();
    ensure!(lists.is_empty(), "we listed after starting:\n{lists}");
    Ok(())
}
