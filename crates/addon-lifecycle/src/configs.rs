//! Which configs an add-on gets on a cluster, and at which hashes.

use std::{collections::HashSet, sync::Arc};

use ocm_core::{
    List, Text,
    api::{
        addon::{ConfigReference, ManagedClusterAddOn},
        config::{ConfigId, ConfigVersion},
        kinds,
        management::{ClusterManagementAddOn, PlacementStrategy, SupportedConfig},
    },
};

/// The content of a config object. The default stands for one that is unknown.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Revision {
    pub hash: Text,
    pub generation: i64,
}

/// Finds an AddOnTemplate or AddOnDeploymentConfig.
pub type Lookup<'a> = &'a dyn Fn(&ConfigId) -> Option<Revision>;

#[derive(Clone, Debug, PartialEq)]
pub struct Desired {
    pub id: ConfigId,
    pub revision: Revision,
}

impl Desired {
    pub fn version(&self) -> ConfigVersion {
        ConfigVersion {
            namespace: self.id.namespace.clone(),
            name: self.id.name.clone(),
            spec_hash: self.revision.hash.clone(),
        }
    }

    pub fn is_hashed(&self) -> bool {
        !self.revision.hash.is_empty()
    }

    fn is_named_by(&self, reference: &ConfigReference) -> bool {
        let id = &self.id;
        (&reference.group, &reference.resource) == (&id.group, &id.resource)
            && (reference.desired_config.as_ref())
                .is_some_and(|held| (&held.namespace, &held.name) == (&id.namespace, &id.name))
    }

    fn find<'a>(&self, references: &'a [ConfigReference]) -> Option<&'a ConfigReference> {
        references.iter().find(|held| self.is_named_by(held))
    }
}

/// Shared by all clusters of a Placement that have no config of their own.
pub type Configs = Arc<[Desired]>;

/// Other kinds are hashed by the add-on's own manager, and only copied here.
pub fn is_hashed_here(id: &ConfigId) -> bool {
    let kind = id.kind();
    kind.is(&kinds::ADDON_TEMPLATE) || kind.is(&kinds::ADDON_DEPLOYMENT_CONFIG)
}

/// In the order of the spec.
pub fn defaults(cma: &ClusterManagementAddOn) -> impl Iterator<Item = ConfigId> {
    (cma.spec.supported_configs.iter()).filter_map(SupportedConfig::default_id)
}

/// Naming a kind in `upper` replaces all of `lower`'s. Kinds are sorted, and the configs of one kind
/// keep their written order.
pub fn overlay(lower: impl Iterator<Item = ConfigId>, upper: &[ConfigId]) -> Vec<ConfigId> {
    let replaced: HashSet<_> = upper.iter().map(ConfigId::kind).collect();
    let mut seen = HashSet::new();
    let mut ids: Vec<_> = lower
        .filter(|id| !replaced.contains(&id.kind()))
        .chain(upper.iter().cloned())
        .filter(|id| seen.insert(id.clone()))
        .collect();
    ids.sort_by_key(ConfigId::kind);
    ids
}

/// A config that the ClusterManagementAddOn names.
pub fn resolve(cma: &ClusterManagementAddOn, id: ConfigId, lookup: Lookup) -> Desired {
    let revision = if is_hashed_here(&id) {
        lookup(&id)
    } else {
        let progressions = cma.status.install_progressions.iter();
        (cma.status.default_config_references.iter())
            .chain(progressions.flat_map(|progression| &progression.config_references))
            .filter(|reference| reference.desired_id().as_ref() == Some(&id))
            .filter_map(|reference| Some(reference.desired_config.as_ref()?.spec_hash.clone()))
            .find(|hash| !hash.is_empty())
            .map(|hash| Revision {
                hash,
                generation: 0,
            })
    };
    Desired {
        id,
        revision: revision.unwrap_or_default(),
    }
}

/// The defaults, overlaid with the Placement's.
pub fn of_placement(
    cma: &ClusterManagementAddOn,
    placement: Option<&PlacementStrategy>,
    lookup: Lookup,
) -> Configs {
    let own = placement.map_or(&[][..], |placement| &placement.configs);
    let ids = overlay(defaults(cma), own).into_iter();
    ids.map(|id| resolve(cma, id, lookup)).collect()
}

/// `inherited`, overlaid with the add-on's own. A hash that is unknown stays as the add-on has it.
pub fn of_addon(inherited: &Configs, addon: &ManagedClusterAddOn, lookup: Lookup) -> Configs {
    let own = &addon.spec.configs;
    if own.is_empty() && inherited.iter().all(Desired::is_hashed) {
        return inherited.clone();
    }
    let ids = overlay(inherited.iter().map(|config| config.id.clone()), own);
    let with_hash = |id: ConfigId| {
        let revision = if is_hashed_here(&id) {
            lookup(&id)
        } else {
            let found = inherited.iter().find(|config| config.id == id);
            let found = found.filter(|_| !own.contains(&id));
            found.map(|config| config.revision.clone())
        };
        let revision = revision.unwrap_or_default();
        let mut config = Desired { id, revision };
        if !config.is_hashed()
            && let Some(held) = config.find(&addon.status.config_references)
            && let Some(held) = &held.desired_config
        {
            config.revision.hash = held.spec_hash.clone();
        }
        config
    };
    ids.into_iter().map(with_hash).collect()
}

/// Whether the add-on's status names exactly these configs, in this order and at these hashes.
pub fn are_referenced(configs: &[Desired], addon: &ManagedClusterAddOn) -> bool {
    let references = &addon.status.config_references;
    references.len() == configs.len()
        && configs.iter().zip(references).all(|(config, held)| {
            config.is_named_by(held)
                && (held.desired_config.as_ref())
                    .is_some_and(|held| held.spec_hash == config.revision.hash)
        })
}

/// Whether a config that the add-on uses already has been edited in place.
pub fn any_edited(configs: &[Desired], addon: &ManagedClusterAddOn) -> bool {
    configs.iter().any(|config| {
        let held = config.find(&addon.status.config_references);
        held.and_then(|held| held.desired_config.as_ref())
            .is_some_and(|held| held.spec_hash != config.revision.hash)
    })
}

/// A config of unknown content, to which a configured add-on must not be switched.
///
/// A new add-on takes it, so that its manager reports it rather than render without it. So does an
/// add-on that names it itself, if only its manager can hash it: that needs the reference.
pub fn first_unknown<'a>(
    configs: &'a [Desired],
    addon: &ManagedClusterAddOn,
) -> Option<&'a ConfigId> {
    let references = &addon.status.config_references;
    let unknown = configs.iter().find(|config| {
        !config.is_hashed()
            && !references.is_empty()
            && config.find(references).is_none()
            && (is_hashed_here(&config.id) || !addon.spec.configs.contains(&config.id))
    });
    unknown.map(|config| &config.id)
}

/// What to do about a config that has no hash.
pub fn explain_unknown(id: &ConfigId) -> String {
    if is_hashed_here(id) {
        format!("{id} does not exist; create it, or mend the reference to it")
    } else {
        format!("{id} has no hash; check that it exists and that the add-on's manager runs")
    }
}

/// The add-on's `status.configReferences` for these configs.
pub fn references(configs: &[Desired], addon: &ManagedClusterAddOn) -> List<ConfigReference> {
    let reference = |config: &Desired| {
        let held = config.find(&addon.status.config_references);
        let held = held.cloned().unwrap_or_default();
        let desired_config = Some(config.version());
        // The add-on's own manager writes this too, and may be ahead of our cache.
        let generation = config.revision.generation;
        let last_observed_generation = if held.desired_config == desired_config || generation == 0 {
            generation.max(held.last_observed_generation)
        } else {
            generation
        };
        ConfigReference {
            group: config.id.group.clone(),
            resource: config.id.resource.clone(),
            namespace: config.id.namespace.clone(),
            name: config.id.name.clone(),
            last_observed_generation,
            desired_config,
            last_applied_config: held.last_applied_config,
        }
    };
    configs.iter().map(reference).collect()
}

#[cfg(test)]
mod tests;
