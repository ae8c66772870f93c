//! Scenarios for our controllers alone.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{TryStreamExt, stream};
use nix::sys::signal::Signal;
use ocm_e2e::prelude::*;
use ocm_e2e::{Mark, eventually_within};

use crate::Load;
use crate::install::roll_out;
use crate::manager::{Manager, Side, requests_until_silent};
use crate::report::Column;

const UNRELATED: usize = 10_000;
const SETS: usize = 100;

async fn each<T>(
    items: impl IntoIterator<Item = T>,
    write: impl AsyncFn(T) -> Result<Value>,
) -> Result<()> {
    stream::iter(items.into_iter().map(Ok))
        .try_for_each_concurrent(16, async |item| write(item).await.map(drop))
        .await
}

async fn installed(load: &Load, ours: &Side) -> Result<(Hub, Fleet, Manager)> {
    let hub = load.hub().await?;
    let (fleet, manager) = (Fleet::start(&hub), ours.start(&hub).await?);
    roll_out(&hub, load, 1).await?;
    requests_until_silent(&hub, hub.mark()?).await?;
    Ok((hub, fleet, manager))
}

pub async fn rollout(load: &Load, ours: &Side) -> Result<Column> {
    let (hub, _fleet, manager) = installed(load, ours).await?;
    let upgrade = async {
        for addon in &load.addons {
            Bundle::example(addon, 2)?.staged("10%").apply(&hub).await?;
        }
        crate::install::converged(&hub, load, 2).await
    };
    let mut column = ours.column();
    manager
        .measure(
            &hub,
            &mut column,
            ("Progressive upgrade", load.installs()),
            upgrade,
        )
        .await?;
    manager.report_memory(&mut column, "Peak memory")?;
    Ok(column)
}

pub async fn join(load: &Load, ours: &Side) -> Result<Column> {
    let (hub, _fleet, _manager) = installed(load, ours).await?;
    let mut clusters = load.clusters.clone();
    // Last by name, so that only one PlacementDecision changes.
    clusters.push("joining".to_owned());
    hub.add_clusters(&["joining".to_owned()]).await?;

    let mark = hub.mark()?;
    load.apply(&hub, 2).await?;
    hub.place("default/all", &clusters).await?;
    let start = Instant::now();
    eventually_within(
        Duration::from_secs(600),
        "the cluster has its works",
        async || {
            ensure!(hub.list_in(WORK, "joining").await?.len() == load.addons.len());
            Ok(())
        },
    )
    .await?;
    let mut column = ours.column();
    column.add(
        "Until the joining cluster has all its works (s)",
        start.elapsed().as_secs_f64(),
    );
    let upgraded = hub.requests_since(mark)?.on(WORK).verb("patch").len();
    column.add(
        "Upgrades still to do by then",
        load.installs().saturating_sub(upgraded) as f64,
    );
    Ok(column)
}

pub async fn csrs(load: &Load, ours: &Side) -> Result<Column> {
    let (hub, _fleet, manager) = installed(load, ours).await?;
    let signal = |signal| {
        manager
            .processes()
            .into_iter()
            .try_for_each(|process| process.signal(signal))
    };
    let (mut column, mark) = (ours.column(), hub.mark()?);
    let agents = load.addons.iter().flat_map(|addon| {
        load.clusters
            .iter()
            .map(move |cluster| Csr::new(cluster, addon))
    });
    // Frozen while the requests are filed, so that they all arrive at once.
    signal(Signal::SIGSTOP)?;
    each(agents, async |csr| {
        csr.file(&hub).await.map(|_| Value::Null)
    })
    .await?;
    let approved = async {
        signal(Signal::SIGCONT)?;
        until_written(&hub, mark, CSR, load.installs()).await
    };
    manager
        .measure(&hub, &mut column, ("Approval", load.installs()), approved)
        .await?;
    manager.report_memory(&mut column, "Peak memory")?;
    Ok(column)
}

async fn until_written(hub: &Hub, mark: Mark, kind: ocm_e2e::Kind, count: usize) -> Result<()> {
    eventually_within(Duration::from_secs(600), "all are written", async || {
        let written = hub
            .requests_since(mark)?
            .on(kind)
            .writes()
            .filter(|write| write.code < 300)
            .len();
        ensure!(written >= count, "{written} of {count} are");
        Ok(())
    })
    .await
}

pub async fn status(load: &Load) -> Result<Column> {
    let hub = load.hub().await?;
    let _fleet = Fleet::start(&hub);
    let manager = Manager::ours(&hub, &["ocm-addon-lifecycle", "ocm-status-addon"], None).await?;
    let install = async {
        Bundle::status_addon()?
            .install(&hub, &load.clusters)
            .await?;
        Goal::new(&["addon-status"], &load.clusters)
            .wait(&hub)
            .await
    };
    let mut column = Column::new("Ours");
    manager
        .measure(&hub, &mut column, ("Install", load.clusters.len()), install)
        .await?;
    manager.report_memory(&mut column, "Peak memory")?;
    Ok(column)
}

pub async fn sets(load: &Load) -> Result<Column> {
    let (hub, count) = (load.hub().await?, load.clusters.len());
    each(
        load.clusters.iter().enumerate(),
        async |(number, cluster)| {
            hub.patch(
                CLUSTER,
                cluster,
                json!({"metadata": {"labels": {"shard": (number % SETS).to_string()}}}),
            )
            .await
        },
    )
    .await?;
    each(0..SETS, async |number| {
        let selector = json!({"selectorType": "LabelSelector", "labelSelector": {"matchLabels": {"shard": number.to_string()}}});
        hub.create(CLUSTER_SET, json!({"metadata": {"name": format!("shard{number}")}, "spec": {"clusterSelector": selector}})).await
    })
    .await?;

    let (mut column, mark, start) = (Column::new("Ours"), hub.mark()?, Instant::now());
    let manager = Manager::ours(&hub, &["ocm-clusterrole", "ocm-clusterset"], None).await?;
    until_written(&hub, mark, CLUSTER, count).await?;
    column.add(
        "From the start until every cluster is in a set (s)",
        start.elapsed().as_secs_f64(),
    );
    requests_until_silent(&hub, mark).await?;
    let churn = each(&load.clusters, async |cluster| {
        hub.patch_status(CLUSTER, cluster, json!({"allocatable": {"cpu": "3"}}))
            .await
    });
    manager
        .measure(&hub, &mut column, ("Status updates", count), churn)
        .await?;
    manager.report_memory(&mut column, "Peak memory")?;
    Ok(column)
}

pub async fn unrelated(load: &Load, ours: &Side) -> Result<Column> {
    let (hub, mut column) = (load.hub().await?, ours.column());
    let manager = ours.start(&hub).await?;
    manager.report_memory(&mut column, "Memory before")?;
    let data = json!({"filler": "x".repeat(1000)});
    let manifest = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "filler"}, "data": data});
    for (kind, field, content) in [
        (SECRET, "stringData", &data),
        (CONFIG_MAP, "data", &data),
        (
            WORK,
            "spec",
            &json!({"workload": {"manifests": [manifest]}}),
        ),
    ] {
        each((0..UNRELATED).zip(load.clusters.iter().cycle()), async |(number, cluster)| {
            hub.create(kind, json!({"metadata": {"namespace": cluster, "name": format!("filler{number}")}, field: content})).await
        })
        .await?;
    }
    manager.report_memory(&mut column, "Memory after")?;
    manager.stop().await?;
    ours.start(&hub)
        .await?
        .report_memory(&mut column, "Memory after a restart")?;
    Ok(column)
}
