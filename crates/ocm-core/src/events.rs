//! Kubernetes Events.

use std::{
    collections::HashMap,
    hash::BuildHasher,
    time::{Duration, Instant},
};

use serde_json::json;

use crate::{
    Kind, Meta, ObjectKey, Record, Timestamp, Uid, Write, api::kinds, conditions::truncated,
};

const MAX_MESSAGE_BYTES: usize = 1024;
/// Half of the hour for which API servers keep an Event.
const REPEAT_WARNING_AFTER: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub kind: Kind,
    pub key: ObjectKey,
    pub uid: Uid,
    pub warning: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Event {
    /// Plan it for as long as its cause stands: an equal Warning is recorded once in half an hour.
    pub fn warning<R: Record>(about: &R, reason: &'static str, message: impl Into<String>) -> Self {
        Self::warning_of(R::KIND, about.meta(), reason, message)
    }

    pub fn warning_of(
        kind: Kind,
        about: &Meta,
        reason: &'static str,
        message: impl Into<String>,
    ) -> Self {
        Self {
            kind,
            key: about.key(),
            uid: about.uid.clone(),
            warning: true,
            reason,
            message: message.into(),
        }
    }

    /// Recorded each time it is planned.
    pub fn normal<R: Record>(about: &R, reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            warning: false,
            ..Self::warning(about, reason, message)
        }
    }

    pub(crate) fn to_write(&self, controller: &str, now: Timestamp) -> Write {
        // The API server takes Events about cluster-scoped objects only in `default`.
        let namespace = if self.key.namespace.is_empty() {
            "default"
        } else {
            &self.key.namespace
        };
        let now = format!("{now:.0}");
        let event = json!({
            "involvedObject": {
                "apiVersion": self.kind.api_version(),
                "kind": self.kind.kind,
                "namespace": self.key.namespace,
                "name": self.key.name,
                "uid": self.uid,
            },
            "type": if self.warning { "Warning" } else { "Normal" },
            "reason": self.reason,
            "message": truncated(&self.message, MAX_MESSAGE_BYTES),
            "source": {"component": controller},
            "reportingComponent": controller,
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        });
        let name = format!("{controller}.{:016x}", fastrand::u64(..));
        Write::create(kinds::EVENT, ObjectKey::new(namespace, name), event)
    }
}

/// The Warnings recorded lately.
#[derive(Default)]
pub(crate) struct Recent {
    recorded: HashMap<u64, Instant>,
    prune_at_size: usize,
}

impl Recent {
    /// Whether `event` should be recorded now. If so, it counts as recorded.
    pub fn admit(&mut self, event: &Event, now: Instant) -> bool {
        if !event.warning {
            return true;
        }
        let is_recent = |at: &Instant| now.duration_since(*at) < REPEAT_WARNING_AFTER;
        if self.recorded.len() >= self.prune_at_size {
            self.recorded.retain(|_, at| is_recent(at));
            self.prune_at_size = self.recorded.len() * 2 + 64;
        }
        let id = self.recorded.hasher().hash_one(event);
        let repeated = self.recorded.get(&id).is_some_and(is_recent);
        if !repeated {
            self.recorded.insert(id, now);
        }
        !repeated
    }

    pub fn forget(&mut self, event: &Event) {
        let id = self.recorded.hasher().hash_one(event);
        self.recorded.remove(&id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::rbac::Role;

    #[test]
    fn only_equal_warnings_are_held_back_and_not_for_ever() {
        let (mut recent, start, role) = (Recent::default(), Instant::now(), Role::default());
        let later = start + REPEAT_WARNING_AFTER;
        for (event, at, admitted) in [
            (Event::warning(&role, "Bad", "a"), start, true),
            (Event::warning(&role, "Bad", "a"), start, false),
            (Event::warning(&role, "Bad", "b"), start, true),
            (Event::normal(&role, "Fine", "a"), start, true),
            (Event::normal(&role, "Fine", "a"), start, true),
            (Event::warning(&role, "Bad", "a"), later, true),
        ] {
            assert_eq!(recent.admit(&event, at), admitted, "{event:?}");
        }
    }
}
