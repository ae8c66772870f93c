//! Status conditions, shared between several writers.

use std::ops::Deref;

use internment::ArcIntern;
use serde::{Deserialize, Serialize};

use crate::{
    Text, Timestamp,
    api::{is_default, list},
};

/// The CRDs refuse a longer message, and with it the whole status.
const MAX_MESSAGE_BYTES: usize = 32_768;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Status {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

impl From<bool> for Status {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// Dereferences to its [`Finding`], which a whole fleet shares while each has its own time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "Served", into = "Served")]
pub struct Condition {
    finding: ArcIntern<Finding>,
    /// Text, so that another writer's is sent back as it came.
    pub last_transition_time: Text,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Finding {
    pub r#type: Text,
    pub status: Status,
    pub reason: Text,
    pub message: Text,
    pub observed_generation: i64,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Served {
    r#type: Text,
    status: Status,
    reason: Text,
    message: Text,
    last_transition_time: Text,
    #[serde(skip_serializing_if = "is_default")]
    observed_generation: i64,
}

impl From<Served> for Condition {
    fn from(served: Served) -> Self {
        Self {
            finding: ArcIntern::new(Finding {
                r#type: served.r#type,
                status: served.status,
                reason: served.reason,
                message: served.message,
                observed_generation: served.observed_generation,
            }),
            last_transition_time: served.last_transition_time,
        }
    }
}

impl From<Condition> for Served {
    fn from(condition: Condition) -> Self {
        Self {
            r#type: condition.r#type.clone(),
            status: condition.status,
            reason: condition.reason.clone(),
            message: condition.message.clone(),
            observed_generation: condition.observed_generation,
            last_transition_time: condition.last_transition_time,
        }
    }
}

impl Deref for Condition {
    type Target = Finding;

    fn deref(&self) -> &Finding {
        &self.finding
    }
}

impl Condition {
    pub fn new(r#type: &str, status: impl Into<Status>, reason: &str, message: &str) -> Self {
        Self::from(Served {
            r#type: r#type.into(),
            status: status.into(),
            reason: reason.into(),
            message: truncated(message, MAX_MESSAGE_BYTES).into(),
            ..Served::default()
        })
    }

    pub fn since(&self) -> Option<Timestamp> {
        self.last_transition_time.parse().ok()
    }
}

/// All of an object's conditions. A merge patch replaces the list, so others' are kept too.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conditions(#[serde(deserialize_with = "list")] Vec<Condition>);

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.iter().find(|condition| condition.r#type == r#type)
    }

    pub fn status(&self, r#type: &str) -> Option<Status> {
        self.get(r#type).map(|condition| condition.status)
    }

    pub fn is_true(&self, r#type: &str) -> bool {
        self.status(r#type) == Some(Status::True)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Condition> {
        self.0.iter()
    }

    /// The transition time moves only with the status, so setting what holds changes nothing.
    pub fn set(&mut self, mut condition: Condition, now: Timestamp) {
        let held = self
            .0
            .iter_mut()
            .find(|held| held.r#type == condition.r#type);
        condition.last_transition_time = match &held {
            Some(held) if held.status == condition.status => held.last_transition_time.clone(),
            _ => format!("{now:.0}").into(),
        };
        match held {
            Some(held) => *held = condition,
            None => self.0.push(condition),
        }
    }

    pub fn remove(&mut self, r#type: &str) {
        self.0.retain(|condition| condition.r#type != r#type);
    }
}

pub(crate) fn truncated(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::new(second, 999).unwrap()
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Conditions::default();
        for (second, status, reason, since) in [
            (1, true, "First", "1970-01-01T00:00:01Z"),
            (2, true, "Second", "1970-01-01T00:00:01Z"),
            (3, false, "Second", "1970-01-01T00:00:03Z"),
        ] {
            conditions.set(Condition::new("Ready", status, reason, ""), at(second));
            let [ready] = conditions.0.as_slice() else {
                panic!("{conditions:?}")
            };
            assert_eq!(
                (&*ready.reason, &*ready.last_transition_time),
                (reason, since)
            );
        }
    }

    #[test]
    fn other_writers_conditions_survive() {
        let theirs = serde_json::json!({
            "type": "Theirs", "status": "Unknown", "reason": "R", "message": "",
            "lastTransitionTime": "2027-01-01T01:00:00+01:00", "observedGeneration": 4,
        });
        let mut conditions: Conditions = serde_json::from_value([theirs.clone()].into()).unwrap();
        conditions.set(Condition::new("Ours", true, "R", ""), at(1));
        assert_eq!(serde_json::json!(conditions)[0], theirs);
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let condition = Condition::new("T", false, "R", &"€".repeat(MAX_MESSAGE_BYTES));
        assert_eq!(condition.message.len(), MAX_MESSAGE_BYTES / 3 * 3);
    }
}
