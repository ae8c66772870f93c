//! Which hashes are missing or stale. That of a config which is gone or unreadable stays.

use std::sync::Arc;

use ocm_agent::deployment_config::AddOnDeploymentConfig;
use ocm_core::{
    ObjectKey, Write,
    api::{
        addon::{ManagedClusterAddOn, condition::CONFIGURED},
        config::ConfigId,
        kinds::ADDON_DEPLOYMENT_CONFIG,
        management::ClusterManagementAddOn,
    },
    conditions::Status,
};
use serde_json::json;

type Live<'a> = &'a dyn Fn(&ObjectKey) -> Option<Arc<AddOnDeploymentConfig>>;

fn config_key(id: Option<ConfigId>) -> Option<ObjectKey> {
    Some(
        id.filter(|id| id.kind().is(&ADDON_DEPLOYMENT_CONFIG))?
            .key(),
    )
}

/// The AddOnDeploymentConfigs that an add-on references.
pub fn config_keys(addon: &ManagedClusterAddOn) -> Vec<ObjectKey> {
    let references = addon.status.config_references.iter();
    references
        .filter_map(|at| config_key(at.desired_id()))
        .collect()
}

pub fn plan_definition(definition: &ClusterManagementAddOn, live: Live) -> Option<Write> {
    let mut status = definition.status.clone();
    let rollouts = status.install_progressions.iter_mut();
    let references = rollouts.flat_map(|rollout| &mut rollout.config_references);
    for reference in references.chain(&mut status.default_config_references) {
        if let Some(config) = config_key(reference.desired_id()).and_then(|key| live(&key))
            && let Some(desired) = &mut reference.desired_config
        {
            desired.spec_hash = config.spec_hash.clone();
        }
    }
    (status != definition.status).then(|| Write::patch_status(definition, status).interim())
}

pub fn plan_addon(addon: &ManagedClusterAddOn, live: Live) -> Option<Write> {
    // The cluster is waiting its turn in a rollout.
    if addon.status.conditions.status(CONFIGURED) == Some(Status::False) {
        return None;
    }
    let mut references = addon.status.config_references.to_vec();
    for reference in &mut references {
        if let Some(config) = config_key(reference.desired_id()).and_then(|key| live(&key))
            && let Some(desired) = &mut reference.desired_config
        {
            // The others' hashes come with the rollout. A cluster can write any reference into its
            // status, and must not learn the hash that would get it another's config.
            if addon.spec.configs.contains(&ConfigId::of(&*config)) {
                desired.spec_hash = config.spec_hash.clone();
            }
            if desired.spec_hash == config.spec_hash {
                reference.last_observed_generation = config.metadata.generation;
            }
        }
    }
    (references != *addon.status.config_references)
        .then(|| Write::patch_status(addon, json!({"configReferences": references})).interim())
}

#[cfg(test)]
mod tests {
    use ocm_core::api::kinds::ADDON_GROUP;
    use serde_json::{Value, from_value};

    use super::*;

    fn live(key: &ObjectKey) -> Option<Arc<AddOnDeploymentConfig>> {
        let mut config = AddOnDeploymentConfig::default();
        (config.metadata.name, config.metadata.generation) = (key.name.clone(), 2);
        config.spec_hash = "new".into();
        (key.name != "gone").then(|| Arc::new(config))
    }

    fn reference(name: &str, hash: &str) -> Value {
        json!({
            "group": ADDON_GROUP, "resource": "addondeploymentconfigs", "name": name,
            "desiredConfig": {"name": name, "specHash": hash},
            "lastAppliedConfig": {"name": name, "specHash": "applied"},
        })
    }

    fn hashes(references: &Value) -> Value {
        let references = references.as_array().unwrap().iter();
        references
            .map(|at| at["desiredConfig"]["specHash"].clone())
            .collect()
    }

    #[test]
    fn both_of_the_definitions_lists_get_the_live_hash_once() {
        let mut foreign = reference("a", "theirs");
        foreign["resource"] = "configmaps".into();
        let references = [
            reference("a", ""),
            reference("b", "old"),
            reference("gone", "old"),
            foreign,
        ];
        let mut definition = json!({"status": {
            "defaultconfigReferences": references,
            "installProgressions": [{"configReferences": references}],
        }});
        let plan = |object: &Value| plan_definition(&from_value(object.clone()).unwrap(), &live);
        let write = plan(&definition).unwrap();
        json_patch::merge(&mut definition, write.body().unwrap());

        let rollout = &definition["status"]["installProgressions"][0]["configReferences"];
        assert_eq!(hashes(rollout), json!(["new", "new", "old", "theirs"]));
        assert_eq!(rollout[0]["lastAppliedConfig"]["specHash"], "applied");
        assert_eq!(&definition["status"]["defaultconfigReferences"], rollout);
        assert_eq!(plan(&definition), None);
    }

    #[test]
    fn an_add_on_gets_only_the_hashes_of_its_own_configs_and_only_in_its_turn() {
        let addon = |configured: &str| {
            json!({
                "spec": {"configs": [reference("own", "")]},
                "status": {
                    "conditions": [{"type": CONFIGURED, "status": configured}],
                    "configReferences": [reference("own", "old"), reference("fleet", "old"), reference("anothers", "")],
                },
            })
        };
        let plan = |object: &Value| plan_addon(&from_value(object.clone()).unwrap(), &live);
        assert_eq!(plan(&addon("False")), None);

        let mut addon = addon("True");
        let write = plan(&addon).unwrap();
        json_patch::merge(&mut addon, write.body().unwrap());
        let references = &addon["status"]["configReferences"];
        assert_eq!(hashes(references), json!(["new", "old", ""]));
        assert_eq!(references[0]["lastObservedGeneration"], 2);
        assert_eq!(plan(&addon), None);
    }
}
