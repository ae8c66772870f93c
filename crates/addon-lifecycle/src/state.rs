//! How one add-on stands on one cluster, in a word.

use ocm_core::{
    api::addon::{
        ManagedClusterAddOn,
        condition::{AVAILABLE, CONFIGURED, MANIFEST_APPLIED, PROGRESSING, REGISTRATION_APPLIED},
    },
    conditions::Status,
};

use crate::progress::{self, UNSUPPORTED};

/// The first that holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Deleting,
    /// It could not be rendered, applied or given its permissions.
    Failed,
    /// Its agent is not ready, whichever version it runs.
    Unavailable,
    /// For its turn in a rollout.
    Waiting,
    Progressing,
    Available,
    /// Its cluster is out of reach, or nothing reports on its health.
    Unknown,
}

impl State {
    pub const ALL: [Self; 7] = [
        Self::Deleting,
        Self::Failed,
        Self::Unavailable,
        Self::Waiting,
        Self::Progressing,
        Self::Available,
        Self::Unknown,
    ];

    pub fn of(addon: &ManagedClusterAddOn) -> Self {
        let conditions = &addon.status.conditions;
        let is_false = |r#type| conditions.status(r#type) == Some(Status::False);
        let unsupported = (conditions.get(PROGRESSING)).is_some_and(|it| it.reason == UNSUPPORTED);
        if addon.metadata.is_deleting() {
            Self::Deleting
        } else if is_false(MANIFEST_APPLIED) || is_false(REGISTRATION_APPLIED) || unsupported {
            Self::Failed
        } else if is_false(AVAILABLE) {
            Self::Unavailable
        } else if is_false(CONFIGURED) {
            Self::Waiting
        } else if conditions.is_true(PROGRESSING) || progress::is_unfinished(&addon.status) {
            Self::Progressing
        } else if conditions.is_true(AVAILABLE) {
            Self::Available
        } else {
            Self::Unknown
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Deleting => "deleting",
            Self::Failed => "failed",
            Self::Unavailable => "unavailable",
            Self::Waiting => "waiting",
            Self::Progressing => "progressing",
            Self::Available => "available",
            Self::Unknown => "unknown",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_worst_news_wins() {
        let ready = (AVAILABLE, "True", "");
        for (conditions, expected) in [
            (vec![], State::Unknown),
            (vec![(AVAILABLE, "Unknown", "")], State::Unknown),
            (vec![ready], State::Available),
            (vec![ready, (PROGRESSING, "True", "")], State::Progressing),
            (vec![ready, (CONFIGURED, "False", "")], State::Waiting),
            (
                vec![(AVAILABLE, "False", ""), (CONFIGURED, "False", "")],
                State::Unavailable,
            ),
            (
                vec![(AVAILABLE, "False", ""), (MANIFEST_APPLIED, "False", "")],
                State::Failed,
            ),
            (
                vec![ready, (REGISTRATION_APPLIED, "False", "")],
                State::Failed,
            ),
            (
                vec![ready, (PROGRESSING, "False", UNSUPPORTED)],
                State::Failed,
            ),
        ] {
            let conditions = Vec::from_iter(conditions.iter().map(
                |(r#type, status, reason)| json!({"type": r#type, "status": status, "reason": reason}),
            ));
            let mut addon: ManagedClusterAddOn =
                serde_json::from_value(json!({"status": {"conditions": conditions}})).unwrap();
            assert_eq!(State::of(&addon), expected, "{conditions:?}");
            assert_eq!(State::ALL[expected as usize], expected);
            addon.metadata.deletion_timestamp = "2026-01-01T00:00:00Z".into();
            assert_eq!(State::of(&addon), State::Deleting);
        }
    }
}
