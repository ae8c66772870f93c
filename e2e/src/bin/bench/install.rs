//! The main scenario: install, upgrade and restart.

use std::time::{Duration, Instant};

use anyhow::Result;
use ocm_e2e::{Fleet, Goal, Hub, eventually_within, kind};

use crate::Load;
use crate::manager::{Side, requests_until_silent};
use crate::report::Column;

pub async fn run(load: &Load, side: &Side) -> Result<Column> {
    let mut column = side.column();
    let hub = load.hub().await?;
    let _fleet = Fleet::start(&hub);
    let manager = side.start(&hub).await?;
    requests_until_silent(&hub, hub.mark()?).await?;
    manager.report_memory(&mut column, "Memory with no add-ons")?;

    manager
        .measure(
            &hub,
            &mut column,
            ("Install", load.installs()),
            roll_out(&hub, load, 1),
        )
        .await?;
    if load.file.is_none() {
        manager
            .measure(
                &hub,
                &mut column,
                ("Upgrade", load.installs()),
                roll_out(&hub, load, 2),
            )
            .await?;
    }
    manager.report_memory(&mut column, "Peak memory")?;
    manager.stop().await?;

    // In the middle, so that neither order of listing is favoured.
    let cluster = &load.clusters[load.clusters.len() / 2];
    let work = format!(
        "{cluster}/addon-{}-deploy-0",
        load.addons[load.addons.len() / 2]
    );
    hub.delete(kind::WORK, &work).await?;
    let (mark, start) = (hub.mark()?, Instant::now());
    let repaired = async {
        eventually_within(
            Duration::from_secs(30 * 60),
            "the work is back",
            async || hub.get(kind::WORK, &work).await,
        )
        .await?;
        Ok(start.elapsed())
    };
    let (manager, repair_time) = tokio::try_join!(side.start(&hub), repaired)?;
    column.add(
        "Repair of a deleted work after a restart (s)",
        repair_time.as_secs_f64(),
    );
    let elsewhere = requests_until_silent(&hub, mark)
        .await?
        .filter(|request| request.namespace != *cluster);
    column.add("Restart, other writes", elsewhere.writes().len() as f64);
    column.add("Restart, other reads", elsewhere.reads().len() as f64);
    manager.report_memory(&mut column, "Restart, peak memory")?;
    Ok(column)
}

pub async fn roll_out(hub: &Hub, load: &Load, version: u32) -> Result<()> {
    tokio::try_join!(load.apply(hub, version), converged(hub, load, version)).map(drop)
}

pub async fn converged(hub: &Hub, load: &Load, version: u32) -> Result<()> {
    let suffix = if load.file.is_some() {
        String::new()
    } else {
        format!("-v{version}")
    };
    Goal {
        template_suffix: &suffix,
        ..Goal::new(&load.addon_names(), &load.clusters)
    }
    .wait(hub)
    .await
}
