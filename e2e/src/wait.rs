//! Waiting for the hub to reach a state.

use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};

use crate::{Api, Kind, condition};

/// Only a failing test waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

/// Retries `check` until it succeeds. After a minute, fails with `what` and the last error.
pub async fn eventually<T>(what: &str, check: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    eventually_within(PATIENCE, what, check).await
}

pub async fn eventually_within<T>(
    limit: Duration,
    what: &str,
    mut check: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let start = Instant::now();
    loop {
        let error = match timeout(limit, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => error,
            Err(_) => anyhow!("the check hung"),
        };
        if start.elapsed() > limit {
            return Err(error.context(format!("waited {limit:?} in vain until {what}")));
        }
        sleep((start.elapsed() / 5).clamp(Duration::from_millis(25), Duration::from_millis(400)))
            .await;
    }
}

impl Api {
    /// Waits until the object exists, and returns it.
    pub async fn wait_exists(&self, kind: Kind, key: &str) -> Result<Value> {
        self.wait_for(kind, key, "exists", |_| true).await
    }

    /// Waits until the object passes `test`, which `what` describes, and returns it.
    pub async fn wait_for(
        &self,
        kind: Kind,
        key: &str,
        what: &str,
        test: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        eventually(&format!("{kind} {key} {what}"), async || {
            let object = self.get(kind, key).await?;
            ensure!(test(&object), "it is {object:#}");
            Ok(object)
        })
        .await
    }

    /// Waits until a condition has the `expected` status (`True`) or reason (`ProbeAvailable`), and
    /// returns the object.
    pub async fn wait_condition(
        &self,
        kind: Kind,
        key: &str,
        type_: &str,
        expected: &str,
    ) -> Result<Value> {
        self.wait_for(kind, key, &format!("has {type_}={expected}"), |object| {
            let found = condition(object, type_);
            found["status"] == expected || found["reason"] == expected
        })
        .await
    }

    pub async fn wait_gone(&self, kind: Kind, key: &str) -> Result<()> {
        eventually(&format!("{kind} {key} is gone"), async || {
            match self.get_opt(kind, key).await? {
                Some(object) => bail!("it is {object:#}"),
                None => Ok(()),
            }
        })
        .await
    }

    /// Waits for an Event about the object whose reason or message holds `text`, and returns it.
    pub async fn wait_event(&self, kind: Kind, key: &str, text: &str) -> Result<Value> {
        eventually(
            &format!("{kind} {key} has an Event that says {text:?}"),
            async || {
                let events = self.events(kind, key).await?;
                let says = |field: &Value| field.as_str().is_some_and(|field| field.contains(text));
                match events
                    .iter()
                    .find(|event| says(&event["reason"]) || says(&event["message"]))
                {
                    Some(event) => Ok(event.clone()),
                    None => bail!("its Events are {:#}", Value::from(events)),
                }
            },
        )
        .await
    }
}
