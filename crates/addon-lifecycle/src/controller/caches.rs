//! What is watched, and how little of it is kept.

use std::sync::Arc;

use ocm_core::{
    Index, Meta, ObjectKey, Runtime, Scope, Store, Text, Unreadable,
    api::{
        addon::{ADDON_NAME_LABEL, ManagedClusterAddOn, Subject},
        cluster::ManagedCluster,
        config::{Config, ConfigId, ConfigSpec},
        decision::{PLACEMENT_LABEL, PlacementDecision},
        management::{ClusterManagementAddOn, PlacementStrategy},
        work::{ADDON_NAMESPACE_LABEL, CONFIG_HASH_ANNOTATION},
    },
};

use crate::{
    annotations::{self, COPIED_ANNOTATION},
    configs::{self, Revision},
    controls::Controls,
    definition,
    records::{AnyDeploymentConfig, AnyTemplate, Placement, Work},
    selection::{Doubt, EXTERNAL_SCHEDULER_ANNOTATION, Selection},
};

#[derive(Clone)]
pub(super) struct Caches {
    pub cmas: Store<ClusterManagementAddOn>,
    pub cmas_by_placement: Index<ClusterManagementAddOn, ObjectKey>,
    pub cmas_by_config: Index<ClusterManagementAddOn, ConfigId>,
    pub cmas_by_dependency: Index<ClusterManagementAddOn, Text>,
    pub addons: Store<ManagedClusterAddOn>,
    pub addons_by_name: Index<ManagedClusterAddOn, Text>,
    pub addons_by_own_config: Index<ManagedClusterAddOn, ConfigId>,
    pub clusters: Store<ManagedCluster>,
    pub placements: Store<Placement>,
    pub decisions: Store<PlacementDecision>,
    decisions_by_placement: Index<PlacementDecision, ObjectKey>,
    pub works: Store<Work>,
    pub works_by_addon: Index<Work, ObjectKey>,
    pub templates: Store<Config<AnyTemplate>>,
    pub deployment_configs: Store<Config<AnyDeploymentConfig>>,
}

impl Caches {
    pub fn watch(runtime: &Runtime) -> Self {
        let cmas = runtime.watch::<ClusterManagementAddOn>(Scope::all());
        let addons = runtime.watch(Scope::all()).trimmed(trim_addon);
        let decisions = runtime.watch(Scope::all().with_label(PLACEMENT_LABEL));
        let works = runtime.watch(Scope::all().with_label(ADDON_NAME_LABEL));
        let works = works.trimmed(|work: &mut Work| {
            let labels = [ADDON_NAME_LABEL, ADDON_NAMESPACE_LABEL];
            trim(&mut work.metadata, &labels, |key| {
                key == CONFIG_HASH_ANNOTATION
            });
        });
        Self {
            cmas_by_placement: cmas.index(|cma| {
                Vec::from_iter(
                    definition::placements(cma)
                        .iter()
                        .map(PlacementStrategy::key),
                )
            }),
            cmas_by_config: cmas.index(|cma| {
                let placements = definition::placements(cma).iter();
                let of_placements = placements.flat_map(|placement| placement.configs.clone());
                Vec::from_iter(configs::defaults(cma).chain(of_placements))
            }),
            cmas_by_dependency: cmas.index(|cma| Controls::of(cma).dependencies),
            cmas,
            addons_by_name: addons.index(|addon| [addon.addon().clone()]),
            addons_by_own_config: addons.index(|addon| addon.spec.configs.to_vec()),
            addons,
            clusters: (runtime.watch(Scope::all().metadata_only())).trimmed(
                |cluster: &mut ManagedCluster| {
                    trim(&mut cluster.metadata, &[], annotations::is_copied);
                },
            ),
            placements: runtime
                .watch(Scope::all())
                .trimmed(|placement: &mut Placement| {
                    trim(&mut placement.metadata, &[], |key| {
                        key == EXTERNAL_SCHEDULER_ANNOTATION
                    });
                }),
            decisions_by_placement: decisions.index(PlacementDecision::placement),
            decisions,
            works_by_addon: works.index(Work::addon),
            works,
            templates: watch_configs(runtime),
            deployment_configs: watch_configs(runtime),
        }
    }

    pub fn cluster(&self, name: &Text) -> Result<Option<Arc<ManagedCluster>>, Unreadable> {
        self.clusters.get(&ObjectKey::cluster_scoped(name))
    }

    pub fn is_open(&self, cluster: &Text) -> bool {
        matches!(self.cluster(cluster), Ok(Some(found)) if !found.metadata.is_deleting())
    }

    pub fn selection(&self, key: &ObjectKey) -> Selection {
        let read = || {
            let decisions = self.decisions_by_placement.get(key).into_iter();
            let decisions = decisions.collect::<Result<Vec<_>, _>>()?;
            let decisions = Vec::from_iter(decisions.iter().map(Arc::as_ref));
            let placement = self.placements.get(key)?;
            Ok(Selection::new(placement.as_deref(), &decisions))
        };
        read().unwrap_or_else(|unreadable| Doubt::Unreadable(unreadable).into())
    }

    pub fn revision(&self, id: &ConfigId) -> Option<Revision> {
        revision(&self.templates, id).or_else(|| revision(&self.deployment_configs, id))
    }
}

fn revision<S: ConfigSpec>(store: &Store<Config<S>>, id: &ConfigId) -> Option<Revision> {
    if !id.kind().is(&S::KIND) {
        return None;
    }
    let config = store.get(&id.key()).ok()??;
    Some(Revision {
        hash: config.spec_hash.clone(),
        generation: config.metadata.generation,
    })
}

fn watch_configs<S: ConfigSpec>(runtime: &Runtime) -> Store<Config<S>> {
    let configs = runtime.watch(Scope::all());
    configs.trimmed(|config: &mut Config<S>| trim(&mut config.metadata, &[], |_| false))
}

/// For kinds that are never written here.
fn trim(meta: &mut Meta, labels: &[&str], keeps_annotation: fn(&str) -> bool) {
    meta.labels.retain(|key| labels.contains(&key));
    meta.annotations.retain(keeps_annotation);
    (meta.owner_references, meta.finalizers) = Default::default();
}

fn trim_addon(addon: &mut ManagedClusterAddOn) {
    let (meta, status) = (&mut addon.metadata, &mut addon.status);
    meta.labels = Default::default();
    (meta.annotations).retain(|key| annotations::is_copied(key) || key == COPIED_ANNOTATION);
    (status.namespace, status.health_check) = Default::default();
    for registration in &mut status.registrations {
        registration.subject = Subject::default();
    }
}
