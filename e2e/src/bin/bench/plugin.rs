//! The kubectl plugin on a converged fleet, beside plain lists of what it reads.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use kube::api::ListParams;
use kube::core::Request;
use ocm_e2e::{ADDON_LABEL, Bundle, Fleet, Hub, Kind, binaries, kind, plugin};
use serde::Deserialize;

use crate::Load;
use crate::install::roll_out;
use crate::manager::{Side, requests_until_silent};
use crate::report::Column;

const READ_BY_STATUS: [Kind; 7] = [
    kind::CMA,
    kind::ADDON,
    kind::CLUSTER,
    kind::PLACEMENT,
    kind::DECISION,
    kind::TEMPLATE,
    kind::DEPLOYMENT_CONFIG,
];
/// kubectl's.
const PAGE_SIZE: u32 = 500;

pub async fn run(load: &Load, side: &Side) -> Result<Column> {
    let mut column = side.column();
    binaries::path(plugin::NAME).await?;
    let hub = load.hub().await?;
    let _fleet = Fleet::start(&hub);
    let manager = side.start(&hub).await?;
    roll_out(&hub, load, 1).await?;
    requests_until_silent(&hub, hub.mark()?).await?;
    manager.stop().await?;
    let mut files = Vec::new();
    for addon in &load.addons {
        let path = hub.folder().join(format!("{addon}.yaml"));
        Bundle::example(addon, 2)?.write(&path)?;
        files.push(path.display().to_string());
    }

    let read_by_diff = [&READ_BY_STATUS[..], &[kind::WORK, kind::ROLE_BINDING]].concat();
    for (name, kinds) in [("status", &READ_BY_STATUS[..]), ("diff", &read_by_diff)] {
        let start = Instant::now();
        try_join_all(kinds.iter().map(|kind| list(&hub, *kind))).await?;
        column.add(
            format!("Listing what {name} reads (s)"),
            start.elapsed().as_secs_f64(),
        );
    }
    for (name, args, code) in [
        ("status", &["status"][..], 0),
        ("diff, one add-on upgraded", &["diff", "-f", &files[0]], 1),
        (
            "diff, all add-ons upgraded",
            &["diff", "-f", &files.join(",")],
            1,
        ),
        ("preflight", &["preflight"], 0),
    ] {
        let command = plugin::command(Some(&hub), args).await?.into_std();
        let (start, process) = (Instant::now(), hub.spawn(plugin::NAME, command)?);
        let mut peak = 0;
        // A process that has ended has no figures left to read.
        while process.ensure_running().is_ok() {
            peak = process
                .usage()
                .map_or(peak, |usage| usage.peak_memory_bytes.max(peak));
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        column.add(format!("{name} (s)"), start.elapsed().as_secs_f64());
        column.add(
            format!("{name}, peak memory (MiB)"),
            peak as f64 / f64::from(1 << 20),
        );
        ensure!(
            process.wait_exit().await?.code() == Some(code),
            "{}",
            process.logs()
        );
    }
    Ok(column)
}

/// Reads every page, and keeps nothing of it.
async fn list(hub: &Hub, kind: Kind) -> Result<()> {
    #[derive(Deserialize)]
    struct Page {
        metadata: kube::core::ListMeta,
    }
    let mut params = ListParams::default().limit(PAGE_SIZE);
    if [kind::WORK, kind::ROLE_BINDING].contains(&kind) {
        params = params.labels(ADDON_LABEL);
    }
    let requests = Request::new(format!("/apis/{}/{}", kind.api_version, kind.plural));
    loop {
        let page: Page = hub.client().request(requests.list(&params)?).await?;
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(()),
        }
    }
}
