//! The one place where a controller's writes are carried out.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::Semaphore,
    task::JoinHandle,
    time::{Instant, sleep_until},
};

use crate::{
    Action, ApiError, Client, Event, Kind, Meta, ObjectKey, Record, Scope, Store, Timestamp, Write,
    api::MetaOnly,
    cache::{Cache, keep_in_step},
    client::parse,
    events::Recent,
    gate::Gate,
    metrics::{self, Counter},
};

/// The pause after a 429 that names none, and the longest that one can ask for.
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

static WRITES: Counter = Counter::new(|| {
    metrics::counter(
        "ocm_writes_total",
        "Writes sent, by result: ok, stale or error.",
        &["resource", "verb", "result"],
    )
});

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("cannot {verb} {kind} {key}: {cause}")]
pub struct WriteError {
    pub verb: &'static str,
    pub kind: String,
    pub key: ObjectKey,
    pub cause: ApiError,
}

impl WriteError {
    /// Whether the write was planned from a cache that had yet to hear of a change.
    pub fn is_stale(&self) -> bool {
        self.cause.code() == Some(409) || (self.cause.code() == Some(404) && self.verb == "patch")
    }

    /// Whether it is not worth a condition or an Event; see [`ApiError::is_passing`].
    pub fn is_passing(&self) -> bool {
        self.is_stale() || self.cause.is_passing()
    }
}

/// A cheap handle.
#[derive(Clone)]
pub struct Hub(Arc<Shared>);

struct Shared {
    client: Client,
    gate: Arc<Gate>,
    caches: RwLock<Vec<Weak<dyn Cache>>>,
    concurrency: u16,
    in_flight: Semaphore,
    paused_until: Mutex<Instant>,
    warnings: Mutex<Recent>,
}

/// A watch that ends when this is dropped.
pub struct Watching<R> {
    pub store: Store<R>,
    task: JoinHandle<()>,
}

impl<R> Drop for Watching<R> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Hub {
    pub(crate) fn new(client: Client, gate: Arc<Gate>, concurrency: u16) -> Self {
        Self(Arc::new(Shared {
            client,
            gate,
            caches: RwLock::default(),
            concurrency,
            in_flight: Semaphore::new(concurrency.into()),
            paused_until: Mutex::new(Instant::now()),
            warnings: Mutex::default(),
        }))
    }

    /// For the few reads that a cache cannot answer.
    pub fn client(&self) -> &Client {
        &self.0.client
    }

    /// Whether this process is the one that writes.
    pub fn is_active(&self) -> bool {
        self.0.gate.is_open()
    }

    /// Watches a kind that may come and go. Nothing waits for it: check [`Store::is_in_step`].
    pub fn watch_optional<R: Record>(&self, kind: Kind, scope: Scope) -> Watching<R> {
        let (store, task) = self.start_watch(kind, scope);
        Watching { store, task }
    }

    /// Sends one write. When it returns, the caches hold the result.
    pub async fn apply(&self, write: &Write) -> Result<(), WriteError> {
        let Write {
            kind, key, action, ..
        } = write;
        let verb = action.verb();
        let failure = |cause| WriteError {
            verb,
            kind: kind.kind.to_string(),
            key: key.clone(),
            cause,
        };
        let count = |result| {
            WRITES
                .with_label_values(&[&kind.resource, verb, result])
                .inc()
        };
        let answer = match self.send(write).await {
            Ok(answer) => answer,
            Err(cause) if cause.code() == Some(404) && matches!(action, Action::Delete { .. }) => {
                Vec::new()
            }
            Err(ApiError::Withheld) => return Err(failure(ApiError::Withheld)),
            Err(cause) => {
                let error = failure(cause);
                count(if error.is_stale() { "stale" } else { "error" });
                if let Some(reason) = write.failure_reason.filter(|_| !error.is_passing()) {
                    let about = Meta {
                        name: key.name.clone(),
                        namespace: key.namespace.clone(),
                        ..Meta::default()
                    };
                    self.record(&Event::warning_of(
                        kind.clone(),
                        &about,
                        reason,
                        error.to_string(),
                    ))
                    .await;
                }
                return Err(error);
            }
        };
        count("ok");
        if matches!(
            action,
            Action::Patch {
                subresource: Some("status"),
                ..
            }
        ) {
            tracing::debug!(kind = %kind.kind, object = %key, "patch status");
        } else {
            tracing::info!(kind = %kind.kind, object = %key, "{verb}");
        }
        self.update_caches(write, &answer);
        if let Some((reason, message)) = &write.announcement {
            let about = Meta {
                name: key.name.clone(),
                namespace: key.namespace.clone(),
                ..metadata(&answer)
            };
            self.record(&Event {
                warning: false,
                ..Event::warning_of(kind.clone(), &about, reason, message)
            })
            .await;
        }
        Ok(())
    }

    /// An Event that cannot be recorded is only logged: it must not hold up the work.
    pub async fn record(&self, event: &Event) {
        if !self
            .0
            .warnings
            .lock()
            .admit(event, Instant::now().into_std())
        {
            return;
        }
        if event.warning {
            tracing::warn!(kind = %event.kind.kind, object = %event.key, reason = event.reason, "{}", event.message);
        }
        if let Err(error) = self
            .send(&event.to_write(self.0.client.name(), Timestamp::now()))
            .await
        {
            tracing::warn!(reason = event.reason, object = %event.key, %error, "cannot record an Event");
            if error.is_passing() {
                self.0.warnings.lock().forget(event);
            }
        }
    }

    pub(crate) fn gate(&self) -> &Arc<Gate> {
        &self.0.gate
    }

    pub(crate) fn concurrency(&self) -> u16 {
        self.0.concurrency
    }

    pub(crate) fn start_watch<R: Record>(
        &self,
        kind: Kind,
        scope: Scope,
    ) -> (Store<R>, JoinHandle<()>) {
        let store = Store::new(kind, scope);
        let mut caches = self.0.caches.write();
        caches.retain(|cache| cache.strong_count() > 0);
        caches.push(Arc::downgrade(&store.as_cache()));
        (
            store.clone(),
            tokio::spawn(keep_in_step(
                store,
                self.0.client.clone(),
                self.0.gate.clone(),
            )),
        )
    }

    /// Waits for the writes in flight.
    pub(crate) async fn drain(&self) {
        drop(
            self.0
                .in_flight
                .acquire_many(self.0.concurrency.into())
                .await,
        );
    }

    async fn send(&self, write: &Write) -> Result<Vec<u8>, ApiError> {
        let _slot = self.0.in_flight.acquire().await;
        let paused_until = *self.0.paused_until.lock();
        if paused_until > Instant::now() {
            sleep_until(paused_until).await;
        }
        // Last, since any wait can outlast the lease.
        if !self.0.gate.is_open() {
            return Err(ApiError::Withheld);
        }
        self.0.client.write(write).await.inspect_err(|error| {
            if error.code() == Some(429) {
                let pause = error
                    .retry_after()
                    .unwrap_or_default()
                    .clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
                *self.0.paused_until.lock() = Instant::now() + pause;
            }
        })
    }

    fn update_caches(&self, write: &Write, answer: &[u8]) {
        // A deletion that finalizers hold up answers with the object; any other, with a Status.
        let deleted = match &write.action {
            Action::Delete { uid, .. } if metadata(answer).finalizers.is_empty() => Some(uid),
            _ => None,
        };
        let caches: Vec<_> = self
            .0
            .caches
            .read()
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        for cache in caches.iter().filter(|cache| *cache.kind() == write.kind) {
            match deleted {
                Some(uid) => cache.deleted(&write.key, uid),
                None => cache.written(&write.key, answer),
            }
        }
    }
}

fn metadata(answer: &[u8]) -> Meta {
    parse::<MetaOnly>(answer).unwrap_or_default().metadata
}
