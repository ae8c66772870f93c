//! Why an Addon cannot be installed or removed now.

use ocm_core::{ApiError, Unreadable, WriteError};

use crate::api::{ObjectType, SIMPLE_OPERATOR};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("failed to get AddonStrategy with: {0}; create it, or correct spec.strategy.name")]
    NoStrategy(String),
    #[error("no template found from {0}; set that AddonStrategy's spec.template")]
    NoTemplate(String),
    #[error(
        "AddonStrategy {strategy} has spec.type {found:?}; only {SIMPLE_OPERATOR} is supported"
    )]
    UnsupportedType { strategy: String, found: String },
    #[error("cannot render spec.template of AddonStrategy {strategy}: {cause}")]
    Render { strategy: String, cause: String },
    #[error("the cluster does not serve {0}; install its operator, or correct the template")]
    NotServed(ObjectType),
    #[error("{0}")]
    Conflict(String),
    #[error(
        "cannot watch {resource}: {cause}; if it is access that is missing, add it to the chart's addonStrategy.instanceResources"
    )]
    Watch { resource: String, cause: String },
    #[error("cannot look for the instance: {0}")]
    Read(#[from] ApiError),
    #[error(transparent)]
    Write(#[from] WriteError),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
}

impl Problem {
    /// The reason of its Warning Event, unless it will pass by itself.
    pub fn reason(&self) -> Option<&'static str> {
        // A webhook that is down answers 500, and needs someone to know.
        let lasts = |error: &ApiError| !error.is_passing() || error.code() == Some(500);
        match self {
            Self::NoStrategy(_) | Self::NoTemplate(_) | Self::NotServed(_) => Some("Missing"),
            Self::UnsupportedType { .. } => Some("UnsupportedType"),
            Self::Render { .. } => Some("RenderFailed"),
            Self::Conflict(_) => Some("Conflict"),
            Self::Unreadable(_) => Some("Unreadable"),
            Self::Read(error) if !lasts(error) => None,
            Self::Write(error) if error.is_stale() || !lasts(&error.cause) => None,
            Self::Watch { .. } | Self::Read(_) | Self::Write(_) => Some("RequestFailed"),
        }
    }

    /// The error to retry after, unless the mend is something that a watch reports.
    pub fn into_retry(self) -> Option<anyhow::Error> {
        match self {
            Self::Read(error) => Some(error.into()),
            Self::Write(error) => Some(error.into()),
            Self::NotServed(_) | Self::Conflict(_) | Self::Watch { .. } => Some(self.into()),
            _ => None,
        }
    }
}
