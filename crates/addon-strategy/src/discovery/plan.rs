//! Decides what one operator's strategy needs.

use ocm_core::{Meta, Record, Write, conditions::Conditions};
use serde::Deserialize;
use serde_json::json;

use super::operators::Operator;
use crate::api::{AddonStrategy, SIMPLE_OPERATOR};

/// A CRD, less its schemas.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Definition {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
struct Spec {
    names: Names,
    versions: Vec<Version>,
}

#[derive(Default, Deserialize)]
struct Names {
    kind: String,
}

#[derive(Deserialize)]
struct Version {
    name: String,
    served: bool,
    storage: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    conditions: Conditions,
}

impl Definition {
    /// The storage version if served, else the first served; none unless `kind` can be used now.
    pub fn version_of(self, kind: &str) -> Option<String> {
        let usable = self.spec.names.kind == kind
            && self.status.conditions.is_true("Established")
            && !self.metadata.is_deleting();
        let served = self
            .spec
            .versions
            .into_iter()
            .filter(|version| usable && version.served);
        Some(served.min_by_key(|version| !version.storage)?.name)
    }
}

/// A strategy is never deleted: it holds the user's template.
pub fn plan(
    operator: &Operator,
    version: Option<&str>,
    strategy: Option<&AddonStrategy>,
) -> Option<Write> {
    let served = version.map(|version| operator.in_version(version));
    let write = match (served, strategy) {
        (Some(served), None) => {
            let spec =
                json!({"type": SIMPLE_OPERATOR, "available": true, "simpleOperator": served});
            Write::create(
                AddonStrategy::KIND,
                operator.strategy(),
                json!({"spec": spec}),
            )
        }
        (Some(served), Some(strategy))
            if !strategy.spec.available
                || strategy.spec.simple_operator.api_version != served.api_version =>
        {
            let spec =
                json!({"available": true, "simpleOperator": {"apiVersion": served.api_version}});
            Write::patch(strategy, json!({"spec": spec}))
        }
        (None, Some(strategy)) if strategy.spec.available => {
            Write::patch(strategy, json!({"spec": {"available": null}}))
        }
        _ => return None,
    };
    Some(write.or_warn("RequestFailed"))
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn only_a_usable_crd_of_the_kind_gives_a_version() {
        let versions = |flags: [(bool, bool); 3]| {
            let named = ["v1", "v2", "v3"].into_iter().zip(flags);
            let all: Value = named.map(|(name, (served, storage))| json!({"name": name, "served": served, "storage": storage})).collect();
            json!({"spec": {"versions": all}})
        };
        for (change, version) in [
            (json!({}), Some("v3")),
            (
                versions([(false, true), (true, false), (true, false)]),
                Some("v2"),
            ),
            (
                versions([(false, true), (false, false), (false, false)]),
                None,
            ),
            (json!({"spec": {"names": {"kind": "Other"}}}), None),
            (json!({"status": {"conditions": null}}), None),
            (json!({"metadata": {"deletionTimestamp": "now"}}), None),
        ] {
            let mut crd = versions([(false, false), (true, false), (true, true)]);
            crd["spec"]["names"] = json!({"kind": "Db"});
            crd["status"] = json!({"conditions": [{"type": "Established", "status": "True"}]});
            json_patch::merge(&mut crd, &change);
            let found = Definition::deserialize(crd).unwrap().version_of("Db");
            assert_eq!(found.as_deref(), version, "{change}");
        }
    }

    #[test]
    fn a_strategy_follows_its_crd_and_keeps_the_rest() {
        let operator = Operator {
            group: "a.io".into(),
            kind: "Db".into(),
        };
        let mine = |available: Value, api_version: &str| {
            let mut spec = json!({"type": "helm", "template": "t", "simpleOperator": {"apiVersion": api_version, "kind": "Mine"}});
            json_patch::merge(&mut spec, &json!({"available": available}));
            spec
        };
        let fresh = json!({"type": "simple-operator", "available": true, "simpleOperator": {"apiVersion": "a.io/v1", "kind": "Db"}});
        for (version, before, after) in [
            (None, Value::Null, Value::Null),
            (Some("v1"), Value::Null, fresh),
            (
                Some("v1"),
                mine(json!(true), "v1"),
                mine(json!(true), "a.io/v1"),
            ),
            (
                Some("v1"),
                mine(Value::Null, "a.io/v1"),
                mine(json!(true), "a.io/v1"),
            ),
            (
                None,
                mine(json!(true), "a.io/v1"),
                mine(Value::Null, "a.io/v1"),
            ),
        ] {
            let plan = |spec: &Value| {
                let strategy = AddonStrategy::deserialize(json!({"spec": spec})).ok();
                plan(&operator, version, strategy.as_ref())
            };
            let mut spec = before;
            if let Some(write) = plan(&spec) {
                json_patch::merge(&mut spec, &write.body().unwrap()["spec"]);
            }
            assert_eq!(spec, after);
            assert_eq!(plan(&spec), None);
        }
    }
}
