//! The processes under measurement.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::future::try_join_all;
use ocm_e2e::{Controller, Hub, Mark, Process, Requests, Upstream, kind};
use tokio::time::sleep;

use crate::report::Column;

/// Longer than a controller holds back a status.
const SILENCE: Duration = Duration::from_secs(3);
const LONGEST_AFTERMATH: Duration = Duration::from_secs(30 * 60);

pub enum Side {
    Ours { concurrency: Option<u16> },
    Upstream { folder: PathBuf, lifted: bool },
}

impl Side {
    pub fn column(&self) -> Column {
        Column::new(match self {
            Self::Ours { .. } => "Ours",
            Self::Upstream { lifted: true, .. } => "Upstream, limit lifted",
            Self::Upstream { lifted: false, .. } => "Upstream, defaults",
        })
    }

    /// Returns once it leads.
    pub async fn start(&self, hub: &Hub) -> Result<Manager> {
        match self {
            Self::Ours { concurrency } => {
                Manager::ours(
                    hub,
                    &["ocm-addon-lifecycle", "ocm-template-addon"],
                    *concurrency,
                )
                .await
            }
            Self::Upstream { folder, lifted } => {
                let flags: &[&str] = if *lifted {
                    &["--kube-api-qps=10000", "--kube-api-burst=20000"]
                } else {
                    &[]
                };
                Ok(Manager::Upstream(
                    hub.upstream_addon_manager(folder, flags).await?,
                ))
            }
        }
    }
}

pub enum Manager {
    Ours(Vec<Controller>),
    Upstream(Upstream),
}

impl Manager {
    pub async fn ours(hub: &Hub, names: &[&str], concurrency: Option<u16>) -> Result<Self> {
        let started = names.iter().map(async |name| {
            let flag = concurrency.map(|writes| format!("--concurrency={writes}"));
            let controller = hub.controller(name).args(flag).start().await?;
            controller.wait_leading().await?;
            anyhow::Ok(controller)
        });
        Ok(Self::Ours(try_join_all(started).await?))
    }

    pub fn processes(&self) -> Vec<&Process> {
        match self {
            Self::Ours(controllers) => controllers.iter().map(|controller| &**controller).collect(),
            Self::Upstream(upstream) => vec![upstream],
        }
    }

    pub async fn stop(self) -> Result<()> {
        try_join_all(self.processes().into_iter().map(Process::terminate))
            .await
            .map(drop)
    }

    /// Each process's peak so far, and their sum.
    pub fn report_memory(&self, column: &mut Column, label: &str) -> Result<()> {
        let (processes, mut sum) = (self.processes(), Vec::new());
        for process in &processes {
            sum.push(process.usage()?.peak_memory_bytes as f64 / f64::from(1 << 20));
        }
        column.add(format!("{label} (MiB)"), sum.iter().sum());
        for (process, mebibytes) in processes.iter().zip(sum).filter(|_| processes.len() > 1) {
            column.add(format!("{label}, {} (MiB)", process.name()), mebibytes);
        }
        Ok(())
    }

    /// Times `phase`. Its CPU and requests include what follows until the controllers fall silent.
    pub async fn measure(
        &self,
        hub: &Hub,
        column: &mut Column,
        (name, count): (&str, usize),
        phase: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let (mark, cpu_before, hub_before) =
            (hub.mark()?, cpu(self.processes())?, cpu(hub.servers())?);
        let start = Instant::now();
        phase.await?;
        column.add(format!("{name} (s)"), start.elapsed().as_secs_f64());
        let requests = requests_until_silent(hub, mark).await?;
        column.add(
            format!("{name}, controller CPU (s)"),
            cpu(self.processes())? - cpu_before,
        );
        column.add(
            format!("{name}, API server and etcd CPU (s)"),
            cpu(hub.servers())? - hub_before,
        );
        let reads = requests.reads().len() + requests.lists().len();
        column.add(
            format!("{name}, writes for each"),
            requests.writes().len() as f64 / count as f64,
        );
        column.add(
            format!("{name}, reads for each"),
            reads as f64 / count as f64,
        );
        Ok(())
    }
}

fn cpu<'a>(processes: impl IntoIterator<Item = &'a Process>) -> Result<f64> {
    processes
        .into_iter()
        .map(|process| Ok(process.usage()?.cpu.as_secs_f64()))
        .sum()
}

pub async fn requests_until_silent(hub: &Hub, since: Mark) -> Result<Requests> {
    let start = Instant::now();
    loop {
        let mark = hub.mark()?;
        sleep(SILENCE).await;
        if hub
            .requests_since(mark)?
            .except(kind::LEASE)
            .iter()
            .all(|request| request.verb == "watch")
        {
            return hub.requests_since(since);
        }
        ensure!(
            start.elapsed() < LONGEST_AFTERMATH,
            "the controllers never fall silent"
        );
    }
}
