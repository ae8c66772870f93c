//! Which clusters a set selects, judged as upstream's `BuildClusterSelector` does.

use anyhow::{Context, bail, ensure};
use ocm_core::{
    Text, TextMap,
    api::{labels, list},
};
use serde::Deserialize;

use crate::api::SET_LABEL;

pub const EXCLUSIVE: &str = "ExclusiveClusterSetLabel";
pub const BY_LABELS: &str = "LabelSelector";

/// `spec.clusterSelector` as written. Empty and absent lists are equal, as they are upstream.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClusterSelector {
    pub selector_type: Text,
    pub label_selector: Option<LabelSelector>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    match_labels: TextMap,
    #[serde(deserialize_with = "list")]
    match_expressions: Vec<Expression>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Expression {
    key: Text,
    operator: Text,
    #[serde(deserialize_with = "list")]
    values: Vec<Text>,
}

/// A valid selector.
#[derive(Clone, Debug, PartialEq)]
pub enum Selector {
    Nothing,
    AllOf(Vec<Requirement>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    key: Text,
    /// Empty for any value.
    values: Vec<Text>,
    /// Whether a cluster must have such a label, or must not.
    present: bool,
}

impl ClusterSelector {
    /// The error names the field, from `spec.clusterSelector` down.
    pub fn compile(&self, set: &Text) -> anyhow::Result<Selector> {
        match (self.selector_type.as_str(), &self.label_selector) {
            ("" | EXCLUSIVE, _) => Ok(Selector::AllOf(vec![Requirement::equals(SET_LABEL, set)])),
            (BY_LABELS, None) => Ok(Selector::Nothing),
            (BY_LABELS, Some(selector)) => selector.requirements().map(Selector::AllOf),
            (other, _) => bail!("selectorType: {other:?} is neither {EXCLUSIVE} nor {BY_LABELS}"),
        }
    }
}

impl LabelSelector {
    fn requirements(&self) -> anyhow::Result<Vec<Requirement>> {
        let labels = self.match_labels.iter().map(|(key, value)| {
            let requirement = Requirement::equals(key, value).validated();
            requirement.context("labelSelector.matchLabels")
        });
        let expressions = self.match_expressions.iter().enumerate();
        let expressions = expressions.map(|(index, expression)| {
            let field = || format!("labelSelector.matchExpressions[{index}]");
            expression.requirement().with_context(field)
        });
        labels.chain(expressions).collect()
    }
}

impl Expression {
    fn requirement(&self) -> anyhow::Result<Requirement> {
        let operator = self.operator.as_str();
        match operator {
            "In" | "NotIn" => ensure!(!self.values.is_empty(), "{operator} needs values"),
            "Exists" | "DoesNotExist" => {
                ensure!(self.values.is_empty(), "{operator} takes no values");
            }
            _ => bail!("operator {operator:?} is not In, NotIn, Exists or DoesNotExist"),
        }
        Requirement {
            key: self.key.clone(),
            values: self.values.clone(),
            present: matches!(operator, "In" | "Exists"),
        }
        .validated()
    }
}

impl Requirement {
    fn equals(key: impl Into<Text>, value: &Text) -> Self {
        Self {
            key: key.into(),
            values: vec![value.clone()],
            present: true,
        }
    }

    fn validated(self) -> anyhow::Result<Self> {
        let key = &self.key;
        ensure!(labels::is_key(key), "{key:?} is not a valid label key");
        match self.values.iter().find(|value| !labels::is_value(value)) {
            Some(value) => bail!("{value:?} is not a valid label value"),
            None => Ok(self),
        }
    }

    fn matches(&self, labels: &TextMap) -> bool {
        let fits = |value| self.values.is_empty() || self.values.contains(value);
        labels.get(&self.key).is_some_and(fits) == self.present
    }
}

impl Selector {
    pub fn matches(&self, labels: &TextMap) -> bool {
        match self {
            Self::Nothing => false,
            Self::AllOf(requirements) => requirements.iter().all(|each| each.matches(labels)),
        }
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;

    pub fn compile(selector: &Value) -> anyhow::Result<Selector> {
        ClusterSelector::deserialize(selector)?.compile(&"set".into())
    }

    fn by_labels(selector: Value) -> Value {
        json!({"selectorType": BY_LABELS, "labelSelector": selector})
    }

    pub fn expression(key: &str, operator: &str, values: &[&str]) -> Value {
        by_labels(
            json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]}),
        )
    }

    #[test]
    fn selects_as_kubernetes_does() {
        let clusters: [TextMap; 4] = [
            TextMap::default(),
            [("env", "")].into_iter().collect(),
            [("env", "prod"), (SET_LABEL, "set")].into_iter().collect(),
            [("env", "test"), (SET_LABEL, "other")]
                .into_iter()
                .collect(),
        ];
        let both = json!({"matchLabels": {"env": "test"}, "matchExpressions": [{"key": SET_LABEL, "operator": "DoesNotExist"}]});
        for (selector, selected) in [
            (json!({}), vec![2]),
            (
                json!({"selectorType": EXCLUSIVE, "labelSelector": {}}),
                vec![2],
            ),
            (by_labels(Value::Null), vec![]),
            (by_labels(json!({})), vec![0, 1, 2, 3]),
            (by_labels(json!({"matchLabels": {"env": ""}})), vec![1]),
            (by_labels(both), vec![]),
            (expression("env", "In", &["prod", "test"]), vec![2, 3]),
            (expression("env", "NotIn", &["prod"]), vec![0, 1, 3]),
            (expression("env", "Exists", &[]), vec![1, 2, 3]),
            (expression("env", "DoesNotExist", &[]), vec![0]),
        ] {
            let compiled = compile(&selector).unwrap();
            let found: Vec<_> = (0..4)
                .filter(|at| compiled.matches(&clusters[*at]))
                .collect();
            assert_eq!(found, selected, "{selector}");
        }
    }

    #[test]
    fn an_invalid_selector_names_its_field() {
        for (selector, cause) in [
            (json!({"selectorType": "Other"}), "selectorType: \"Other\""),
            (
                expression("a", "in", &["b"]),
                "matchExpressions[0]: operator \"in\"",
            ),
            (expression("a", "In", &[]), "In needs values"),
            (expression("a", "Exists", &["b"]), "Exists takes no values"),
            (expression("a b", "Exists", &[]), "not a valid label key"),
            (
                expression("a", "NotIn", &["b c"]),
                "not a valid label value",
            ),
            (
                by_labels(json!({"matchLabels": {"a": "*"}})),
                "matchLabels: \"*\"",
            ),
        ] {
            let error = format!("{:#}", compile(&selector).unwrap_err());
            assert!(error.contains(cause), "{error}");
        }
    }
}
