//! A rollout strategy, checked and with its defaults filled in.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use ocm_core::{
    api::management::{MandatoryGroup, RolloutStrategy},
    jiff::SignedDuration,
};

use crate::selection::Selection;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Strategy {
    pub pace: Pace,
    /// Indexes of the groups that go first, in order.
    pub mandatory_groups: Vec<u32>,
    pub max_failures: Limit,
    pub deadline: Option<SignedDuration>,
    pub min_success_time: SignedDuration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Pace {
    #[default]
    All,
    /// A limit of zero is no limit.
    Progressive {
        max_concurrency: Limit,
    },
    PerGroup,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Count(usize),
    Percent(usize),
}

impl Default for Limit {
    fn default() -> Self {
        Self::Count(0)
    }
}

impl Limit {
    pub fn of(self, total: usize) -> usize {
        match self {
            Self::Count(count) => count,
            Self::Percent(percent) => total.saturating_mul(percent).div_ceil(100),
        }
    }

    fn parse(field: &'static str, value: Option<&IntOrString>) -> Result<Self, Invalid> {
        match value {
            None => Ok(Self::default()),
            Some(IntOrString::Int(count)) => Self::from_text(field, &count.to_string()),
            Some(IntOrString::String(text)) => Self::from_text(field, text),
        }
    }

    pub(crate) fn from_text(field: &'static str, text: &str) -> Result<Self, Invalid> {
        let limit = match text.strip_suffix('%') {
            Some(percent) => percent.parse().map(Self::Percent),
            None => text.parse().map(Self::Count),
        };
        limit.map_err(|_| Invalid::new(field, text, "a count such as 2, or a share such as 25%"))
    }
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{field} is {value:?}; it must be {expected}")]
pub struct Invalid {
    field: &'static str,
    value: String,
    expected: &'static str,
}

impl Invalid {
    pub(crate) fn new(field: &'static str, value: &str, expected: &'static str) -> Self {
        Self {
            field,
            value: value.into(),
            expected,
        }
    }
}

/// Whether the strategy makes any cluster wait.
pub fn is_staged(spec: &RolloutStrategy) -> bool {
    !matches!(&*spec.r#type, "" | "All")
}

impl Strategy {
    pub fn parse(spec: &RolloutStrategy, selection: &Selection) -> Result<Self, Invalid> {
        let (pace, settings) = match &*spec.r#type {
            _ if !is_staged(spec) => {
                return Ok(Self {
                    deadline: deadline(&spec.all.progress_deadline)?,
                    ..Self::default()
                });
            }
            "Progressive" => {
                let stated = spec.progressive.max_concurrency.as_ref();
                let max_concurrency = match Limit::parse("maxConcurrency", stated)? {
                    Limit::Count(0) => Limit::parse(
                        "the Placement's clustersPerDecisionGroup",
                        selection.clusters_per_group.as_ref(),
                    )?,
                    stated => stated,
                };
                (Pace::Progressive { max_concurrency }, &spec.progressive)
            }
            "ProgressivePerGroup" => (Pace::PerGroup, &spec.progressive_per_group),
            other => {
                let expected = "All, Progressive or ProgressivePerGroup";
                return Err(Invalid::new("type", other, expected));
            }
        };
        let mandatory = &settings.mandatory_decision_groups;
        let mandatory_groups = (selection.group_names.iter())
            .filter(|(index, name)| mandatory.iter().any(|group| names(group, **index, name)))
            .map(|(index, _)| *index)
            .collect();
        Ok(Self {
            pace,
            mandatory_groups,
            max_failures: Limit::parse("maxFailures", settings.max_failures.as_ref())?,
            deadline: deadline(&settings.progress_deadline)?,
            min_success_time: duration("minSuccessTime", &settings.min_success_time)?,
        })
    }
}

fn names(group: &MandatoryGroup, index: u32, name: &str) -> bool {
    if group.group_name.is_empty() {
        u32::try_from(group.group_index) == Ok(index)
    } else {
        group.group_name == name
    }
}

fn deadline(text: &str) -> Result<Option<SignedDuration>, Invalid> {
    match text {
        "" | "None" => Ok(None),
        text => duration("progressDeadline", text).map(Some),
    }
}

/// A duration as Kubernetes writes them.
pub fn duration(field: &'static str, text: &str) -> Result<SignedDuration, Invalid> {
    if matches!(text, "" | "0") {
        return Ok(SignedDuration::ZERO);
    }
    let parsed = text.parse::<SignedDuration>().ok();
    parsed
        .filter(|duration| !duration.is_negative())
        .ok_or_else(|| Invalid::new(field, text, "a duration such as 90s or 1h30m"))
}
