//! Copies a ManagedCluster's add-on annotations to its add-ons.

use std::collections::BTreeSet;

use ocm_core::{
    TextMap,
    api::{addon::ManagedClusterAddOn, kinds::ADDON_GROUP},
};
use serde_json::{Value, json};

/// The keys that were copied, separated by commas. Only these are ever removed.
pub const COPIED_ANNOTATION: &str = "ocm-controllers.io/copied-annotations";
/// How v1beta1 spells `spec.installNamespace`.
const INSTALL_NAMESPACE: &str = "addon.open-cluster-management.io/v1alpha1-install-namespace";

pub fn is_copied(key: &str) -> bool {
    key.starts_with(ADDON_GROUP)
}

/// A merge patch that brings `addon` in line with its cluster's annotations, or null if it is.
pub fn changes(of_cluster: &TextMap, addon: &ManagedClusterAddOn) -> Value {
    let held = &addon.metadata.annotations;
    let wanted = |key: &str| {
        let value = of_cluster.get(key);
        value.filter(|value| key != INSTALL_NAMESPACE || !value.is_empty())
    };
    let record = held.get(COPIED_ANNOTATION).map_or("", |keys| keys);
    let mut copied: BTreeSet<&str> = record.split(',').filter(|key| is_copied(key)).collect();
    let offered = of_cluster.iter().map(|(key, _)| key.as_str());
    let keys: BTreeSet<_> = offered.chain(copied.iter().copied()).collect();

    let mut patch = Value::Null;
    for key in keys.into_iter().filter(|key| is_copied(key)) {
        let current = match key {
            INSTALL_NAMESPACE => Some(&addon.spec.install_namespace),
            key => held.get(key),
        };
        let value = wanted(key);
        let changed = match value {
            Some(_) if value == current => false,
            Some(_) => {
                copied.insert(key);
                true
            }
            None => copied.remove(key),
        };
        match key {
            _ if !changed => {}
            INSTALL_NAMESPACE => patch["spec"]["installNamespace"] = json!(value),
            key => patch["metadata"]["annotations"][key] = json!(value),
        }
    }
    if !patch.is_null() {
        let record = Vec::from_iter(copied).join(",");
        patch["metadata"]["annotations"][COPIED_ANNOTATION] =
            json!((!record.is_empty()).then_some(record));
    }
    patch
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    const A: &str = "addon.open-cluster-management.io/a";
    const B: &str = "addon.open-cluster-management.io/b";

    #[test]
    fn only_what_was_copied_is_removed() {
        let annotated = |annotations| json!({"metadata": {"annotations": annotations}});
        for (name, cluster, before, after) in [
            (
                "copied beside the add-on's own",
                json!({A: "1", "other/key": "x"}),
                annotated(json!({B: "own"})),
                annotated(json!({A: "1", B: "own", COPIED_ANNOTATION: A})),
            ),
            (
                "one changed, one removed",
                json!({B: ""}),
                annotated(json!({A: "1", B: "2", COPIED_ANNOTATION: format!("{A},{B}")})),
                annotated(json!({B: "", COPIED_ANNOTATION: B})),
            ),
            (
                "equal already, as after a takeover",
                json!({A: "1"}),
                annotated(json!({A: "1"})),
                annotated(json!({A: "1"})),
            ),
            (
                "the record cannot name other annotations",
                json!({}),
                annotated(json!({A: "1", "own": "x", COPIED_ANNOTATION: format!("own,{A}")})),
                annotated(json!({"own": "x"})),
            ),
            (
                "the install namespace is a field",
                json!({INSTALL_NAMESPACE: "agents"}),
                json!({}),
                json!({
                    "metadata": {"annotations": {COPIED_ANNOTATION: INSTALL_NAMESPACE}},
                    "spec": {"installNamespace": "agents"},
                }),
            ),
            (
                "a copied install namespace goes",
                json!({}),
                json!({
                    "metadata": {"annotations": {COPIED_ANNOTATION: INSTALL_NAMESPACE}},
                    "spec": {"installNamespace": "agents"},
                }),
                json!({"metadata": {"annotations": {}}, "spec": {}}),
            ),
            (
                "the add-on's own install namespace stays",
                json!({INSTALL_NAMESPACE: ""}),
                json!({"spec": {"installNamespace": "own"}}),
                json!({"spec": {"installNamespace": "own"}}),
            ),
        ] {
            let (cluster, mut addon) = (parse(&cluster), before);
            let patch = changes(&cluster, &parse(&addon));
            if !patch.is_null() {
                json_patch::merge(&mut addon, &patch);
            }
            assert_eq!(addon, after, "{name}");
            assert_eq!(changes(&cluster, &parse(&addon)), Value::Null, "{name}");
        }
    }
}
