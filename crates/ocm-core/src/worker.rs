//! Takes keys from a queue, and carries out the plan for each.

use std::{fmt::Debug, hash::Hash, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::Instant};

use crate::{
    ApiError, Hub, Plan, Queue, Timestamp, Unreadable, WriteError,
    gate::Gate,
    metrics::{self, Histogram, LATENCY_BUCKETS},
};

/// Conflicts are routine, unless they keep coming.
const QUIET_CONFLICTS: u32 = 5;

static WORK: Histogram = Histogram::new(|| {
    metrics::histogram(
        "workqueue_work_duration_seconds",
        "Time that a pass took.",
        &["name"],
        LATENCY_BUCKETS,
    )
});

pub(crate) async fn work<K, F>(
    hub: Hub,
    queue: Queue<K>,
    pass: impl Fn(K) -> F + Send + Sync + 'static,
) where
    K: Clone + Ord + Hash + Debug + Send + Sync + 'static,
    F: Future<Output = anyhow::Result<Plan>> + Send + 'static,
{
    let (passes, pass) = (
        Arc::new(Semaphore::new(hub.concurrency().into())),
        Arc::new(pass),
    );
    while let Ok(slot) = passes.clone().acquire_owned().await {
        hub.gate().until(Gate::is_open).await;
        let key = queue.next().await;
        let (hub, queue, pass) = (hub.clone(), queue.clone(), pass.clone());
        tokio::spawn(async move {
            // The gate may have closed while the queue was empty.
            hub.gate().until(Gate::is_open).await;
            let start = Instant::now();
            let result = match pass(key.clone()).await {
                Ok(plan) => carry_out(&hub, &queue, &key, plan)
                    .await
                    .map_err(Into::into),
                Err(error) => Err(error),
            };
            WORK.with_label_values(&[queue.name()])
                .observe(start.elapsed().as_secs_f64());
            finish(&hub, &queue, key, result).await;
            drop(slot);
        });
    }
}

async fn carry_out<K: Clone + Ord + Hash>(
    hub: &Hub,
    queue: &Queue<K>,
    key: &K,
    plan: Plan,
) -> Result<(), WriteError> {
    if let Some(time) = plan.wake_at {
        let delay = Timestamp::now().duration_until(time);
        queue.add_after(key.clone(), delay.try_into().unwrap_or_default());
    }
    for event in &plan.events {
        hub.record(event).await;
    }
    let send_interim = queue.interim_is_due(key, plan.writes.iter().any(|write| write.interim));
    for write in plan
        .writes
        .iter()
        .filter(|write| send_interim || !write.interim)
    {
        hub.apply(write).await?;
    }
    Ok(())
}

async fn finish<K: Clone + Ord + Hash + Debug>(
    hub: &Hub,
    queue: &Queue<K>,
    key: K,
    result: anyhow::Result<()>,
) {
    let Err(error) = result else {
        return queue.succeeded(key);
    };
    // Only a change to the object can help, and that brings its own pass.
    if let Some(unreadable) = error.downcast_ref::<Unreadable>() {
        hub.record(&unreadable.to_event()).await;
        return queue.succeeded(key);
    }
    let write = error.downcast_ref::<WriteError>();
    let cause = write
        .map(|write| &write.cause)
        .or(error.downcast_ref::<ApiError>());
    let failures = queue.failed(
        key.clone(),
        cause
            .and_then(ApiError::retry_after)
            .unwrap_or(Duration::ZERO),
    );
    if cause == Some(&ApiError::Withheld)
        || (write.is_some_and(WriteError::is_stale) && failures <= QUIET_CONFLICTS)
    {
        tracing::debug!(queue = queue.name(), ?key, "{error:#}");
    } else {
        tracing::warn!(queue = queue.name(), ?key, failures, "{error:#}");
    }
}
