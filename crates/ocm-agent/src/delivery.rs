//! Carries out the decisions of [`plan`](crate::plan) for each add-on on each cluster.

use std::sync::Arc;

use anyhow::bail;
use ocm_core::{
    ApiError, Hub, ObjectKey, Plan, Record, Runtime, Timestamp, Write, WriteError,
    api::{addon::ManagedClusterAddOn, rbac::RoleBinding},
};
use tokio::sync::Semaphore;

use crate::{
    AddOnKind, Agents, Served, Watches,
    plan::{self, Changes, Failures, Observed, permissions},
    shared_bindings,
    work::Work,
};

/// Bytes of manifests that the passes under way may hold together. Writing a work takes about ten
/// times its size, which would otherwise be multiplied by `--concurrency`.
const ROOM: u32 = 512 * 1024;

/// Keeps the works, hub permissions and status of every add-on that `kind` serves.
pub fn deliver(runtime: &Runtime, watches: Watches, kind: impl AddOnKind) -> Agents {
    let agents = Agents {
        watches: Arc::new(watches),
        kind: Arc::new(kind),
        csr_failures: Arc::default(),
    };
    shared_bindings::start(runtime, &agents);
    crate::csr::start(runtime, &agents);
    crate::metrics::start(runtime, &agents);
    runtime.reconcile(&agents.watches.queue, {
        let (agents, hub) = (agents.clone(), runtime.hub().clone());
        let room = Arc::new(Semaphore::new(ROOM as usize));
        move |key| pass(agents.clone(), hub.clone(), room.clone(), key)
    });
    agents
}

async fn pass(
    agents: Agents,
    hub: Hub,
    room: Arc<Semaphore>,
    key: ObjectKey,
) -> anyhow::Result<Plan> {
    if !agents.addons().contains(&key) {
        return Ok(Plan::from_iter(permissions::revoke(
            &key,
            &agents.access(&key)?,
        )));
    }
    let Some(mut seen) = agents.observe(&key)? else {
        return Ok(Plan::default());
    };
    let desired = plan::desire(&*agents.kind, &seen);
    if let Err(why) = &desired.agent {
        tracing::debug!(addon = %key, %why, "the works stay as they are");
    }
    let manifests = desired.agent.iter().flat_map(|agent| &agent.manifests);
    let bytes: usize = manifests.map(|manifest| manifest.size()).sum();
    let _share = room.acquire_many(bytes.min(ROOM as usize) as u32).await?;
    let mut changes = plan::changes(&seen, &desired, Timestamp::now());
    if let (Ok(agent), Some(install)) = (&desired.agent, seen.install())
        && !changes.works.is_empty()
    {
        changes.events.extend(agents.kind.warnings(&install, agent));
    }

    let (addon, mut unwatched) = (seen.addon.clone(), Unwatched::default());
    let (mut failures, was_refused) = loop {
        let written = write(&hub, seen.access.served, changes).await;
        if let Err(error) = &written {
            unwatched.find(&hub, error).await?;
        }
        // If what was rendered is out of date, the change that made it so has queued another pass.
        match agents.observe(&key)? {
            Some(fresh) if has_same_inputs(&fresh.addon, &addon) => seen = fresh,
            _ => return Ok(Plan::default()),
        }
        unwatched.add_to(&mut seen);
        match written {
            Ok(outcome) => break outcome,
            Err(_) => changes = plan::changes(&seen, &desired, Timestamp::now()),
        }
    };

    failures.certificates = agents.csr_failures.first(&key);
    let report = plan::report(&seen, &desired, &failures, Timestamp::now());
    if !was_refused {
        return Ok(report);
    }
    // Nothing that we watch tells when a refusal is mended, so the pass fails and is retried.
    for write in &report.writes {
        hub.apply(write).await?;
    }
    let messages = [failures.permissions, failures.works];
    bail!(Vec::from_iter(messages.into_iter().flatten()).join("; "))
}

fn has_same_inputs(a: &ManagedClusterAddOn, b: &ManagedClusterAddOn) -> bool {
    (
        &a.metadata.uid,
        a.metadata.is_deleting(),
        &a.status.config_references,
    ) == (
        &b.metadata.uid,
        b.metadata.is_deleting(),
        &b.status.config_references,
    )
}

/// Returns the failures to report, and whether a refusal is among them. A passing fault is `Err`.
async fn write(
    hub: &Hub,
    served: Served,
    changes: Changes,
) -> Result<(Failures, bool), WriteError> {
    let (mut failures, mut was_refused) = (changes.failures, false);
    for event in &changes.events {
        hub.record(event).await;
    }
    for write in &changes.permissions {
        if let Some(refusal) = refusal(hub, write).await? {
            let message = permissions::explain(served, write, &refusal);
            failures.permissions.get_or_insert(message);
            was_refused = true;
        }
    }
    for write in &changes.works {
        if let Some(refusal) = refusal(hub, write).await? {
            failures.works = Some(format!("failed to apply manifestWork: {refusal}"));
            return Ok((failures, true));
        }
    }
    Ok((failures, was_refused))
}

async fn refusal(hub: &Hub, write: &Write) -> Result<Option<WriteError>, WriteError> {
    match hub.apply(write).await {
        Err(error) if error.is_passing() => Err(error),
        result => Ok(result.err()),
    }
}

/// Objects that were in the way of a creation. One that lost its label is outside our watches, and
/// would be in the way for ever.
#[derive(Default)]
struct Unwatched {
    works: Vec<Arc<Work>>,
    bindings: Vec<Arc<RoleBinding>>,
}

impl Unwatched {
    /// Fails with `error` unless it is about an object that this pass has not found before.
    async fn find(&mut self, hub: &Hub, error: &WriteError) -> anyhow::Result<()> {
        let found = error.verb == "create"
            && error.is_stale()
            && (read_into(&mut self.works, hub, error).await?
                || read_into(&mut self.bindings, hub, error).await?);
        if !found {
            bail!(error.clone());
        }
        Ok(())
    }

    fn add_to(&self, seen: &mut Observed) {
        if let Ok(works) = &mut seen.works {
            add_missing(works, &self.works);
        }
        add_missing(&mut seen.access.bindings, &self.bindings);
    }
}

async fn read_into<R: Record>(
    found: &mut Vec<Arc<R>>,
    hub: &Hub,
    error: &WriteError,
) -> Result<bool, ApiError> {
    if error.kind != R::KIND.kind || found.iter().any(|held| held.key() == error.key) {
        return Ok(false);
    }
    let record = hub.client().get::<R>(&error.key).await?;
    Ok(record.map(|record| found.push(Arc::new(record))).is_some())
}

fn add_missing<R: Record>(records: &mut Vec<Arc<R>>, more: &[Arc<R>]) {
    for record in more {
        if records.iter().all(|held| held.key() != record.key()) {
            records.push(record.clone());
        }
    }
}
