//! What every controller process does around its own logic.

mod admin;
mod flags;
mod logging;

use std::{fmt::Debug, hash::Hash, process::ExitCode, sync::Arc, time::Duration};

use anyhow::Context;
pub use flags::{Connection, NoFlags};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    time::timeout,
};

use self::{
    admin::{Admin, Survey, Surveys},
    flags::Flags,
};
use crate::{
    Client, Hub, Plan, Queue, Record, Scope, Store, Timestamp, Unreadable,
    gate::{Gate, Leadership},
    lease::Election,
    metrics::Gauge,
    standby, worker,
};

/// For writes in flight, and again for releasing the Lease; both fit a pod's default 30 s.
const SHUTDOWN_STEP: Duration = Duration::from_secs(5);
/// With nothing left to do, the thread lets answers and events gather for this long. Handling them
/// in batches takes a third less CPU than waking for each.
const GATHER: Duration = Duration::from_millis(8);

/// What a controller's `start` function wires its watches and queues to.
///
/// Everything runs on one thread, and nothing runs before `start` returns. Code between two
/// `await`s therefore sees caches that stand still.
pub struct Runtime {
    hub: Hub,
    ocm_namespace: String,
    surveys: Surveys,
}

impl Runtime {
    pub fn hub(&self) -> &Hub {
        &self.hub
    }

    pub fn ocm_namespace(&self) -> &str {
        &self.ocm_namespace
    }

    /// Caches a kind. The process is unready, and no pass starts, until it is listed.
    pub fn watch<R: Record>(&self, scope: Scope) -> Store<R> {
        let (store, _runs_for_ever) = self.hub.start_watch(R::KIND, scope);
        self.hub.gate().require(store.as_cache());
        store
    }

    /// Writes nothing while upstream's add-on manager holds its Lease.
    pub fn stand_by_for_upstream(&self) {
        let scope = Scope::all()
            .in_namespace(self.ocm_namespace())
            .named(standby::UPSTREAM_LEASE);
        standby::follow(&self.watch(scope), self.hub.gate().clone());
    }

    /// Has `fill` work out `gauges` afresh at each scrape. Only the process that writes exports
    /// them, so replicas double no count, and a series goes with what it counted.
    pub fn survey(&self, gauges: &[&'static Gauge], fill: impl Fn(Timestamp) + Send + 'static) {
        self.surveys.lock().push(Survey {
            gauges: gauges.to_vec(),
            fill: Box::new(fill),
        });
    }

    /// Carries out `plan` for each key of `queue`, and plans again with backoff if a write fails.
    /// An unreadable object becomes a Warning Event, and the key waits for its next change.
    pub fn plan<K>(
        &self,
        queue: &Queue<K>,
        plan: impl Fn(&K, Timestamp) -> Result<Plan, Unreadable> + Send + Sync + 'static,
    ) where
        K: Clone + Ord + Hash + Debug + Send + Sync + 'static,
    {
        self.reconcile(queue, move |key| {
            std::future::ready(plan(&key, Timestamp::now()).map_err(Into::into))
        });
    }

    /// As [`Runtime::plan`], for a pass that must read from the hub, or needs the outcome of
    /// [`Hub::apply`] to finish its plan. Any other error is logged and retried with backoff.
    pub fn reconcile<K, F>(&self, queue: &Queue<K>, pass: impl Fn(K) -> F + Send + Sync + 'static)
    where
        K: Clone + Ord + Hash + Debug + Send + Sync + 'static,
        F: Future<Output = anyhow::Result<Plan>> + Send + 'static,
    {
        tokio::spawn(worker::work(self.hub.clone(), queue.clone(), pass));
    }
}

/// The whole of a controller's `main.rs`, given its `start` function.
#[macro_export]
macro_rules! main {
    ($start:path) => {
        fn main() -> std::process::ExitCode {
            $crate::run(
                env!("CARGO_PKG_NAME"),
                env!("CARGO_PKG_DESCRIPTION"),
                $start,
            )
        }
    };
}

/// Runs a controller until SIGTERM or SIGINT. `Own` holds its own flags.
pub fn run<Own: clap::Args>(
    name: &'static str,
    about: &'static str,
    start: impl FnOnce(&Runtime, Own) -> anyhow::Result<()>,
) -> ExitCode {
    let (flags, own) = flags::parse(name, about);
    logging::start(flags.log_format, flags.log_level);
    // A task that died alone would leave a process that looks healthy and does half its job.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    let tokio = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .on_thread_park(|| std::thread::sleep(GATHER))
        .build();
    let served = tokio
        .map_err(Into::into)
        .and_then(|tokio| tokio.block_on(serve(name, flags, |runtime| start(runtime, own))));
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!("{error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn serve(
    name: &'static str,
    flags: Flags,
    start: impl FnOnce(&Runtime) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (
        signal(SignalKind::terminate())?,
        signal(SignalKind::interrupt())?,
    );
    let config = flags.connection.config().await?;
    let pod_namespace = || {
        kube::Config::incluster()
            .ok()
            .map(|pod| pod.default_namespace)
    };
    let namespace = flags
        .namespace
        .or_else(pod_namespace)
        .unwrap_or_else(|| config.default_namespace.clone());
    let client = Client::new(name, config)?;
    let listener = TcpListener::bind(flags.listen)
        .await
        .with_context(|| format!("cannot listen on {}", flags.listen))?;

    let gate = Arc::new(Gate::default());
    let hub = Hub::new(client.clone(), gate.clone(), flags.concurrency);
    let surveys = Surveys::default();
    start(&Runtime {
        surveys: surveys.clone(),
        hub: hub.clone(),
        ocm_namespace: flags.ocm_namespace,
    })?;
    tracing::info!(address = %listener.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    tokio::spawn(
        axum::serve(
            listener,
            Admin {
                name,
                gate: gate.clone(),
                surveys,
            }
            .router(),
        )
        .into_future(),
    );

    let mut election = Election::new(client, gate.clone(), &namespace);
    if !flags.leader_election {
        gate.update(|state| state.leadership = Leadership::Sole);
    }
    tokio::select! {
        () = election.run(), if flags.leader_election => {}
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }

    tracing::info!("stopping");
    gate.update(|state| state.stopping = true);
    // With a write still under way, the Lease must run out instead.
    if timeout(SHUTDOWN_STEP, hub.drain()).await.is_ok()
        && let Ok(Err(error)) = timeout(SHUTDOWN_STEP, election.release()).await
    {
        tracing::warn!(%error, "cannot release the Lease");
    }
    Ok(())
}
