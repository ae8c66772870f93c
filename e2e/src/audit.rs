//! What the controllers asked of the API server, according to its audit log.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Deref;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::{Instant, sleep};

use crate::Hub;
use crate::kind::{self, Kind};
use crate::wait::PATIENCE;

/// Only controllers use ServiceAccounts, so the traffic of tests and agents is left out.
pub const POLICY: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
  - level: Metadata
    userGroups: [system:serviceaccounts]
";

/// How long the controllers must be silent to count as done. They hold an interim write for 2 s.
const SILENCE: Duration = Duration::from_millis(2750);

/// A point in the audit log. The default is its start.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mark(u64);

/// One request by a controller, whether or not it succeeded.
#[derive(Clone, Debug)]
pub struct Request {
    /// The name of its binary.
    pub controller: String,
    pub verb: String,
    /// Plural; empty for discovery.
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
    pub uri: String,
    pub code: u16,
    /// `null` unless the hub has an audit policy that records it.
    pub body: Value,
}

/// Requests in the order they were answered. Each filter returns a narrower list, and `Display`
/// prints one request a line.
#[derive(Clone, Debug, Default)]
pub struct Requests(Vec<Request>);

impl Requests {
    pub fn filter(&self, keep: impl Fn(&Request) -> bool) -> Self {
        Self(
            self.0
                .iter()
                .filter(|request| keep(request))
                .cloned()
                .collect(),
        )
    }

    pub fn by(&self, controller: &str) -> Self {
        self.filter(|request| request.controller == controller)
    }

    pub fn on(&self, kind: Kind) -> Self {
        self.filter(|request| request.resource == kind.plural)
    }

    pub fn except(&self, kind: Kind) -> Self {
        self.filter(|request| request.resource != kind.plural)
    }

    pub fn verb(&self, verb: &str) -> Self {
        self.filter(|request| request.verb == verb)
    }

    /// Creates, updates, patches and deletes, except of Leases.
    pub fn writes(&self) -> Self {
        let verbs = ["create", "update", "patch", "delete", "deletecollection"];
        self.except(kind::LEASE)
            .filter(|request| verbs.contains(&request.verb.as_str()))
    }

    /// Gets of single objects, except of Leases.
    pub fn reads(&self) -> Self {
        self.except(kind::LEASE)
            .filter(|request| request.verb == "get" && !request.resource.is_empty())
    }

    /// Lists, except of Leases. Each page counts.
    pub fn lists(&self) -> Self {
        self.except(kind::LEASE).verb("list")
    }

    /// How many there are of each sort, one sort a line.
    pub fn tally(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for Request {
            controller,
            verb,
            resource,
            subresource,
            code,
            ..
        } in &self.0
        {
            let target = format!("{resource}/{subresource}");
            *counts
                .entry(format!(
                    "{controller}: {verb} {} -> {code}",
                    target.trim_end_matches('/')
                ))
                .or_default() += 1;
        }
        counts
            .iter()
            .map(|(sort, count)| format!("{count:>7} {sort}\n"))
            .collect()
    }

    pub fn forbidden(&self) -> Self {
        self.filter(|request| request.code == 403)
    }
}

impl Deref for Requests {
    type Target = [Request];

    fn deref(&self) -> &[Request] {
        &self.0
    }
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(
            |Request {
                 controller,
                 verb,
                 uri,
                 code,
                 ..
             }| writeln!(f, "{controller}: {verb} {uri} -> {code}"),
        )
    }
}

impl Hub {
    /// The present end of the audit log.
    pub fn mark(&self) -> Result<Mark> {
        Ok(Mark(fs::metadata(self.folder().join("audit.log"))?.len()))
    }

    pub fn requests(&self) -> Result<Requests> {
        self.requests_since(Mark::default())
    }

    pub fn requests_since(&self, mark: Mark) -> Result<Requests> {
        let mut file = File::open(self.folder().join("audit.log"))?;
        // From one byte before the mark, so that the first piece is never a whole entry.
        file.seek(SeekFrom::Start(mark.0.saturating_sub(1)))?;
        let mut log = Vec::new();
        file.read_to_end(&mut log)?;

        let mut requests = Vec::new();
        let lines = log
            .split_inclusive(|byte| *byte == b'\n')
            .skip(usize::from(mark.0 > 0));
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            let entry: Entry = serde_json::from_slice(line)?;
            // A watch is logged when it starts and again when it ends.
            if entry.verb != "watch" || entry.stage == "ResponseStarted" {
                requests.push(entry.into());
            }
        }
        Ok(Requests(requests))
    }

    /// Waits until the controllers have stopped writing, reading and listing, and returns that point.
    pub async fn settle(&self) -> Result<Mark> {
        let start = Instant::now();
        let (mut mark, mut silent_since) = (self.mark()?, start);
        while silent_since.elapsed() < SILENCE {
            sleep(SILENCE / 10).await;
            let busy = self
                .requests_since(mark)?
                .except(kind::LEASE)
                .filter(|request| request.verb != "watch");
            if !busy.is_empty() {
                ensure!(
                    start.elapsed() < PATIENCE,
                    "after {PATIENCE:?} the controllers still send:\n{busy}"
                );
                (mark, silent_since) = (self.mark()?, Instant::now());
            }
        }
        Ok(mark)
    }

    /// Lets the controllers settle, then fails if one has written since `mark`.
    pub async fn assert_quiet_since(&self, mark: Mark) -> Result<()> {
        self.settle().await?;
        let writes = self.requests_since(mark)?.writes();
        ensure!(writes.is_empty(), "expected no write, but found:\n{writes}");
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    stage: String,
    verb: String,
    #[serde(rename = "requestURI")]
    uri: String,
    user: User,
    #[serde(default)]
    object_ref: ObjectRef,
    #[serde(default)]
    response_status: ResponseStatus,
    #[serde(default)]
    request_object: Value,
}

#[derive(Deserialize)]
struct User {
    username: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectRef {
    resource: String,
    subresource: String,
    namespace: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseStatus {
    code: u16,
}

impl From<Entry> for Request {
    fn from(entry: Entry) -> Self {
        let ObjectRef {
            resource,
            subresource,
            namespace,
            name,
        } = entry.object_ref;
        Self {
            controller: entry
                .user
                .username
                .rsplit(':')
                .next()
                .unwrap_or_default()
                .to_owned(),
            verb: entry.verb,
            resource,
            subresource,
            namespace,
            name,
            uri: entry.uri,
            code: entry.response_status.code,
            body: entry.request_object,
        }
    }
}
