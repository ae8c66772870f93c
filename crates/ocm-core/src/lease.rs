//! Leader election on a Lease.
//!
//! Clocks are never compared: a holder's term is timed here, from when its Lease was last seen to
//! change. A leader that cannot renew stops writing, keeps its caches and campaigns again.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    ApiError, Client, Meta, ObjectKey, Text, Timestamp, Write,
    api::kinds,
    client::parse,
    gate::{Gate, Leadership},
    record,
};

const TERM: Duration = Duration::from_secs(15);
/// The rest of the term is left for writes in flight to land before another may lead.
const WRITING_TIME: Duration = Duration::from_secs(10);
const PERIOD: Duration = Duration::from_secs(2);
const ATTEMPT_DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Lease {
    pub metadata: Meta,
    pub spec: LeaseSpec,
}

record!(Lease, kinds::LEASE);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct LeaseSpec {
    pub holder_identity: Text,
    pub lease_duration_seconds: u32,
    pub renew_time: Option<Timestamp>,
    pub lease_transitions: u32,
}

impl LeaseSpec {
    /// Zero for a Lease that nobody holds.
    pub fn term(&self) -> Duration {
        let seconds = if self.holder_identity.is_empty() {
            0
        } else {
            self.lease_duration_seconds
        };
        Duration::from_secs(seconds.into())
    }
}

pub(crate) struct Election {
    client: Client,
    gate: Arc<Gate>,
    key: ObjectKey,
    identity: Text,
    /// The Lease, and since when it has been as it is.
    seen: Option<(Lease, Instant)>,
}

impl Election {
    pub fn new(client: Client, gate: Arc<Gate>, namespace: &str) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| client.name().to_owned());
        let identity = format!("{host}_{:016x}", fastrand::u64(..)).into();
        Self {
            key: ObjectKey::new(namespace, client.name()),
            client,
            gate,
            identity,
            seen: None,
        }
    }

    /// Campaigns and renews until dropped. A process that could not do the work does neither.
    pub async fn run(&mut self) {
        let (mut was_leader, mut last_error) = (false, None);
        loop {
            let start = Instant::now();
            let attempt = timeout(ATTEMPT_DEADLINE, self.attempt()).await;
            match attempt.unwrap_or_else(|late| Err(ApiError::NoAnswer(late.to_string()))) {
                Ok(leads) => {
                    last_error = None;
                    let leadership = if leads {
                        Leadership::Until(start + WRITING_TIME)
                    } else {
                        Leadership::Follower
                    };
                    self.gate.update(|state| state.leadership = leadership);
                }
                Err(error) => {
                    if error != ApiError::Withheld
                        && error.code() != Some(409)
                        && last_error.as_ref() != Some(&error)
                    {
                        tracing::warn!(lease = %self.key, %error, "cannot take or renew the Lease");
                    }
                    last_error = Some(error);
                }
            }
            if was_leader != self.gate.is_leader() {
                was_leader = !was_leader;
                tracing::info!(lease = %self.key, "{}", if was_leader { "leading" } else { "no longer leading" });
            }
            if self.gate.is_able() {
                sleep(PERIOD).await;
            } else {
                drop(timeout(PERIOD, self.gate.until(Gate::is_able)).await);
            }
        }
    }

    /// Lets a follower take over at once. No write may follow.
    pub async fn release(&mut self) -> Result<(), ApiError> {
        if self.held().is_some() {
            // A renewal may have been cut off after it landed.
            self.refresh().await?;
        }
        if let Some(lease) = self.held() {
            self.client
                .write(&Write::patch(
                    lease,
                    json!({"spec": {"holderIdentity": ""}}),
                ))
                .await?;
        }
        Ok(())
    }

    fn held(&self) -> Option<&Lease> {
        self.seen
            .as_ref()
            .map(|(lease, _)| lease)
            .filter(|lease| lease.spec.holder_identity == self.identity)
    }

    async fn attempt(&mut self) -> Result<bool, ApiError> {
        // A leader rides out a short relist, and lets its term run out in a long one.
        if !self.gate.is_able() {
            return Err(ApiError::Withheld);
        }
        if self.held().is_some() && self.claim().await.is_ok() {
            return Ok(true);
        }
        self.refresh().await?;
        let taken = self
            .seen
            .as_ref()
            .is_some_and(|(lease, since)| since.elapsed() < lease.spec.term());
        if taken && self.held().is_none() {
            return Ok(false);
        }
        self.claim().await.map(|()| true)
    }

    async fn refresh(&mut self) -> Result<(), ApiError> {
        let lease: Option<Lease> = self.client.get(&self.key).await?;
        if lease
            .as_ref()
            .map(|lease| lease.metadata.resource_version.0)
            != self
                .seen
                .as_ref()
                .map(|(seen, _)| seen.metadata.resource_version.0)
        {
            self.seen = lease.map(|lease| (lease, Instant::now()));
        }
        Ok(())
    }

    async fn claim(&mut self) -> Result<(), ApiError> {
        let now = format!("{:.6}", Timestamp::now());
        let mut spec = json!({"holderIdentity": self.identity, "leaseDurationSeconds": TERM.as_secs(), "renewTime": now});
        if self.held().is_none() {
            let transitions = self.seen.as_ref().map_or(0, |(lease, _)| {
                lease.spec.lease_transitions.saturating_add(1)
            });
            (spec["acquireTime"], spec["leaseTransitions"]) = (json!(now), json!(transitions));
        }
        let write = match &self.seen {
            Some((lease, _)) => Write::patch(lease, json!({"spec": spec})),
            None => Write::create(kinds::LEASE, self.key.clone(), json!({"spec": spec})),
        };
        self.seen = Some((parse(&self.client.write(&write).await?)?, Instant::now()));
        Ok(())
    }
}
