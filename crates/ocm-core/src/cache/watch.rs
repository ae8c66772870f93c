//! Lists and watches a kind for ever.
//!
//! kube's watcher is not used: one object that does not parse keeps it from ever syncing, it
//! retries a refused watch at the same version for ever, and its streaming lists need a server
//! that has them.

use std::{pin::pin, sync::Arc, time::Duration};

use futures::StreamExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::{Store, parse_record, store::Shared};
use crate::{
    ApiError, Client, Record,
    api::{Meta, MetaOnly},
    client::parse,
    gate::Gate,
    queue::backoff,
};

/// Servers send a bookmark every minute, so a longer silence means a dead connection.
const SILENCE: Duration = Duration::from_secs(90);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LAST_RETRY: Duration = Duration::from_secs(10);
/// A watch that ran this long was healthy, whatever ended it.
const HEALTHY_RUN: Duration = Duration::from_secs(30);

pub(crate) async fn keep_in_step<R: Record>(store: Store<R>, client: Client, gate: Arc<Gate>) {
    let watcher = Watcher {
        store: &store.0,
        client,
        gate,
    };
    let (mut failures, mut resume) = (0, false);
    loop {
        let started = Instant::now();
        let ended = if resume {
            watcher.resume().await
        } else {
            watcher.list().await
        };
        if started.elapsed() > HEALTHY_RUN {
            failures = 0;
        }
        let Err(error) = ended else {
            resume = true;
            // Keeps a server that closes every watch at once from being hammered.
            sleep_until(started + FIRST_RETRY).await;
            continue;
        };
        watcher.report(&error);
        let version_still_good = matches!(error, ApiError::NoAnswer(_))
            || matches!(error.code(), Some(401 | 429 | 502 | 503));
        resume = version_still_good && store.0.state.read().watched().is_some();
        sleep(
            backoff(FIRST_RETRY, LAST_RETRY, failures).max(error.retry_after().unwrap_or_default()),
        )
        .await;
        failures = failures.saturating_add(1);
    }
}

struct Watcher<'a, R> {
    store: &'a Shared<R>,
    client: Client,
    gate: Arc<Gate>,
}

impl<R: Record> Watcher<'_, R> {
    /// Prefers a streaming list, which holds one object in memory at a time, and goes on watching.
    async fn list(&self) -> Result<(), ApiError> {
        self.store.state.write().begin_list();
        let streamed = self
            .follow(&[
                ("sendInitialEvents", "true"),
                ("resourceVersionMatch", "NotOlderThan"),
            ])
            .await;
        let unsupported = streamed
            .as_ref()
            .err()
            .is_none_or(|error| matches!(error.code(), Some(400 | 422 | 500 | 504)));
        if self.is_listed() || !unsupported {
            return streamed;
        }
        self.store.state.write().begin_list();
        let each = |record| self.store.observe(record, false);
        let version = self
            .client
            .list_each(&self.store.kind, &self.store.scope, each)
            .await?;
        self.store.update(|state| state.end_list(version.0));
        Ok(())
    }

    async fn resume(&self) -> Result<(), ApiError> {
        let version = self.store.state.read().watched().unwrap_or_default();
        self.follow(&[("resourceVersion", &version.to_string())])
            .await
    }

    /// Returns when the server ends the watch or falls silent.
    async fn follow(&self, query: &[(&str, &str)]) -> Result<(), ApiError> {
        let mut lines = pin!(
            self.client
                .watch(&self.store.kind, &self.store.scope, query)
                .await?
        );
        if self.is_listed() {
            self.caught_up();
        }
        while let Ok(Some(line)) = timeout(SILENCE, lines.next()).await {
            match read_event(&line?)? {
                Seen::Object { record, deleted } => self.store.observe(record, deleted),
                Seen::Bookmark(mark) if mark.annotations.contains("k8s.io/initial-events-end") => {
                    self.store
                        .update(|state| state.end_list(mark.resource_version.0));
                    self.caught_up();
                }
                Seen::Bookmark(mark) => self.store.state.write().advance(mark.resource_version.0),
            }
            // A chunk can hold thousands of events; the Lease must be renewed meanwhile.
            tokio::task::coop::consume_budget().await;
        }
        Ok(())
    }

    fn is_listed(&self) -> bool {
        self.store.state.read().watched().is_some()
    }

    fn caught_up(&self) {
        if self.store.mark_in_step() {
            tracing::debug!(kind = %self.store.kind, "watching");
            self.gate.changed();
        }
    }

    fn report(&self, error: &ApiError) {
        let unserved = error.code() == Some(404);
        let problem = if unserved {
            "not served; waiting for its CRD".to_owned()
        } else {
            error.to_string()
        };
        // An expired version is routine, and so is a new CRD's storage that is still starting.
        let routine = matches!(error.code(), Some(410 | 429));
        if self.store.mark_failed(problem.clone(), unserved) && !routine {
            tracing::warn!(kind = %self.store.kind, %problem, "cannot watch");
        }
    }
}

enum Seen<R> {
    Object { record: R, deleted: bool },
    Bookmark(Meta),
}

fn read_event<R: Record>(line: &str) -> Result<Seen<R>, ApiError> {
    #[derive(Deserialize)]
    struct Line<T> {
        r#type: Type,
        object: T,
    }
    #[derive(Deserialize, PartialEq)]
    #[serde(rename_all = "UPPERCASE")]
    enum Type {
        Added,
        Modified,
        Deleted,
        Bookmark,
        Error,
    }

    // Nearly every line is a readable object, which takes a single pass.
    if let Ok(Line {
        r#type: r#type @ (Type::Added | Type::Modified | Type::Deleted),
        object,
    }) = serde_json::from_str(line)
    {
        return Ok(Seen::Object {
            record: object,
            deleted: r#type == Type::Deleted,
        });
    }
    let line: Line<&RawValue> = parse(line.as_bytes())?;
    let object = line.object.get().as_bytes();
    match line.r#type {
        Type::Bookmark => Ok(Seen::Bookmark(parse::<MetaOnly>(object)?.metadata)),
        Type::Error => Err(ApiError::from_status(parse(object)?, None)),
        other => Ok(Seen::Object {
            record: parse_record(object)?,
            deleted: other == Type::Deleted,
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::rbac::Role;

    #[test]
    fn every_type_of_line_is_told_apart() {
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        for (r#type, object, wanted) in [
            ("ADDED", r#"{"metadata":{"name":"a"},"rules":null}"#, "a"),
            ("DELETED", r#"{"metadata":{"name":"a"}}"#, "a deleted"),
            (
                "MODIFIED",
                r#"{"metadata":{"name":"a"},"rules":7}"#,
                "a unreadable",
            ),
            (
                "MODIFIED",
                &format!(r#"{{"metadata":{{"name":"a"}},"rules":{deep}}}"#),
                "a unreadable",
            ),
            (
                "DELETED",
                r#"{"metadata":{"name":"a"},"rules":7}"#,
                "a unreadable deleted",
            ),
            (
                "BOOKMARK",
                r#"{"metadata":{"resourceVersion":"9"}}"#,
                "bookmark 9",
            ),
            (
                "ERROR",
                r#"{"kind":"Status","status":"Failure","code":410}"#,
                "error Some(410)",
            ),
            ("ADDED", r#"{"metadata":"#, "error None"),
        ] {
            let seen =
                match read_event::<Role>(&format!(r#"{{"type":"{type}","object":{object}}}"#)) {
                    Ok(Seen::Object {
                        record: Role { metadata, .. },
                        deleted,
                    }) => {
                        let unreadable = metadata.unreadable.map_or("", |_| " unreadable");
                        format!(
                            "{}{unreadable}{}",
                            metadata.name,
                            if deleted { " deleted" } else { "" }
                        )
                    }
                    Ok(Seen::Bookmark(mark)) => format!("bookmark {}", mark.resource_version.0),
                    Err(error) => format!("error {:?}", error.code()),
                };
            assert_eq!(seen, wanted);
        }
    }
}
