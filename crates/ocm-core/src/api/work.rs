//! What the writer of an add-on's ManifestWorks and the reader of their progress agree on.

use std::collections::BTreeMap;

use serde_json::json;

use super::addon::ConfigReference;

/// On a work outside its add-on's namespace, which hosted add-ons have; the value is the cluster.
pub const ADDON_NAMESPACE_LABEL: &str = "open-cluster-management.io/addon-namespace";
/// Says which configs a work was rendered from.
pub const CONFIG_HASH_ANNOTATION: &str = "open-cluster-management.io/config-spec-hash";

pub mod condition {
    pub const APPLIED: &str = "Applied";
    pub const AVAILABLE: &str = "Available";
}

/// The name of the work that holds an add-on's pre-delete hooks.
pub fn hook_work_name(addon: &str) -> String {
    format!("addon-{addon}-pre-delete")
}

/// The content of [`CONFIG_HASH_ANNOTATION`]: each desired config's hash, by its id.
pub fn config_hashes(references: &[ConfigReference]) -> BTreeMap<String, String> {
    references
        .iter()
        .filter_map(|reference| {
            let hash = &reference.desired_config.as_ref()?.spec_hash;
            Some((reference.desired_id()?.to_string(), hash.to_string()))
        })
        .collect()
}

/// The value of [`CONFIG_HASH_ANNOTATION`], which a work without configs does not have.
pub fn config_hash_annotation(references: &[ConfigReference]) -> Option<String> {
    let hashes = config_hashes(references);
    (!hashes.is_empty()).then(|| json!(hashes).to_string())
}
