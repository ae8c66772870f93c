//! The `--operators` flag.

use anyhow::{Context, ensure};
use ocm_core::ObjectKey;

use crate::api::{ObjectType, SIMPLE_OPERATOR};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Operator {
    pub group: String,
    pub kind: String,
}

impl Operator {
    pub fn strategy(&self) -> ObjectKey {
        ObjectKey::cluster_scoped(format!("{SIMPLE_OPERATOR}-{}", self.kind.to_lowercase()))
    }

    pub fn in_version(&self, version: &str) -> ObjectType {
        ObjectType {
            api_version: format!("{}/{version}", self.group),
            kind: self.kind.clone(),
        }
    }

    fn parse(text: &str) -> anyhow::Result<Self> {
        text.split_once('/')
            .map(|(group, kind)| Self {
                group: group.into(),
                kind: kind.into(),
            })
            .filter(|operator| operator.in_version("v1").is_valid())
            .with_context(|| format!("{text:?} is not GROUP/KIND, such as argoproj.io/ArgoCD"))
    }
}

#[derive(Clone, Debug)]
pub struct Operators(Vec<Operator>);

impl Operators {
    pub fn parse(flag: &str) -> anyhow::Result<Self> {
        let mut operators: Vec<Operator> = Vec::new();
        for text in flag.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let operator = Operator::parse(text)?;
            let strategy = operator.strategy();
            ensure!(
                operators.iter().all(|other| other.strategy() != strategy),
                "two operators would share the AddonStrategy {strategy}"
            );
            operators.push(operator);
        }
        Ok(Self(operators))
    }

    pub fn matching(&self, test: impl Fn(&Operator) -> bool) -> impl Iterator<Item = Operator> {
        self.0.iter().filter(move |it| test(it)).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flag_is_read_or_its_fault_named() {
        for (flag, outcome) in [
            ("", "0"),
            (" a.io/A, b.io/B,", "2"),
            ("ArgoCD", "is not GROUP/KIND"),
            ("/ArgoCD", "is not GROUP/KIND"),
            ("argoproj.io/v1/ArgoCD", "is not GROUP/KIND"),
            (
                "a.io/Db,b.io/DB",
                "share the AddonStrategy simple-operator-db",
            ),
        ] {
            let found = Operators::parse(flag)
                .map_or_else(|error| error.to_string(), |all| all.0.len().to_string());
            assert!(found.contains(outcome), "{flag}: {found}");
        }
    }
}
