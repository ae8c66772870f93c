//! What the controllers' caches would hold.

use std::{collections::HashMap, sync::Arc};

use anyhow::{Context, Result, anyhow};
use ocm_addon_lifecycle::{
    configs::Revision,
    definition,
    fleet::{self, Decision, Fleet},
    records::Placement,
    selection::{Doubt, Selection},
};
use ocm_agent::{
    Configs, Served,
    binding::{Holder, TEMPLATE_LABEL, holder},
    choice::Selections,
    plan::{Observed, permissions::Access},
    work::WorkName,
};
use ocm_core::{
    Client, Index, Kind, Meta, ObjectKey, Record, Scope, Store, Text, Timestamp, Unreadable,
    api::{
        addon::{ADDON_NAME_LABEL, ManagedClusterAddOn},
        cluster::ManagedCluster,
        config::{Config, ConfigId, ConfigSpec},
        decision::PlacementDecision,
        kinds,
        management::ClusterManagementAddOn,
        rbac::RoleBinding,
    },
    jiff::SignedDuration,
    record,
};
use ocm_template_addon::{
    TemplateAddOns,
    facts::{ClusterFacts, FactCache},
};
use serde::Deserialize;
use serde_json::Value;

use crate::stored_work::StoredWork;

pub struct Snapshot {
    pub definitions: Store<ClusterManagementAddOn>,
    pub addons: Store<ManagedClusterAddOn>,
    pub addons_by_name: Index<ManagedClusterAddOn, Text>,
    /// Those that a file replaces or adds, as the hub has them.
    pub replaced_addons: HashMap<ObjectKey, Option<Arc<ManagedClusterAddOn>>>,
    pub clusters: Store<ManagedCluster>,
    facts: Store<ClusterFacts>,
    pub placements: Store<Placement>,
    pub decisions: Store<PlacementDecision>,
    decisions_by_placement: Index<PlacementDecision, ObjectKey>,
    /// Holds the templates and the deployment configs.
    pub renderer: TemplateAddOns,
    pub works: Store<StoredWork>,
    pub works_by_addon: Index<StoredWork, ObjectKey>,
    pub bindings: Store<RoleBinding>,
    pub bindings_by_holder: Index<RoleBinding, Holder>,
}

/// Both records of a ManagedCluster, so that one list gives them.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "Value")]
struct Cluster {
    metadata: Meta,
    record: ManagedCluster,
    facts: ClusterFacts,
}

record!(Cluster, kinds::MANAGED_CLUSTER);

impl TryFrom<Value> for Cluster {
    type Error = anyhow::Error;

    fn try_from(object: Value) -> Result<Self> {
        let (record, facts): (ManagedCluster, _) = (parse(&object)?, parse(&object)?);
        Ok(Self {
            metadata: record.metadata.clone(),
            record,
            facts,
        })
    }
}

impl Default for Snapshot {
    fn default() -> Self {
        let addons = Store::<ManagedClusterAddOn>::default();
        let facts = Store::default();
        let (decisions, works, bindings) = (Store::default(), Store::default(), Store::default());
        Self {
            definitions: Store::default(),
            replaced_addons: HashMap::new(),
            clusters: Store::default(),
            placements: Store::default(),
            addons_by_name: addons.index(|addon| [addon.addon().clone()]),
            decisions_by_placement: decisions.index(PlacementDecision::placement),
            works_by_addon: works.index(|work: &StoredWork| work.for_lifecycle.addon()),
            bindings_by_holder: bindings.index(|binding| holder(binding, Served::Any)),
            renderer: TemplateAddOns {
                templates: Configs::over(Store::default()),
                configs: Configs::over(Store::default()),
                selections: Selections::over(&decisions),
                facts: FactCache::over(facts.clone()),
            },
            facts,
            addons,
            decisions,
            works,
            bindings,
        }
    }
}

pub async fn list<R: Record>(client: &Client, store: &Store<R>, scope: Scope) -> Result<()> {
    list_into(client, scope, |record| store.put(record)).await
}

async fn list_into<R: Record>(client: &Client, scope: Scope, each: impl FnMut(R)) -> Result<()> {
    // Pages follow one another, so kubectl's size is quicker; but these two kinds can be huge.
    let is_large = [kinds::MANIFEST_WORK, kinds::ADDON_TEMPLATE].contains(&R::KIND);
    let scope = if is_large {
        scope
    } else {
        scope.in_pages_of(500)
    };
    let listed = client.list_each(&R::KIND, &scope, each).await;
    listed
        .map(drop)
        .with_context(|| format!("cannot list {}", R::KIND))
}

impl Snapshot {
    /// Lists all but works and bindings.
    pub async fn list_fleet(&self, client: &Client) -> Result<()> {
        tokio::try_join!(
            list(client, &self.definitions, Scope::all()),
            list(client, &self.addons, Scope::all()),
            list_into(client, Scope::all(), |cluster| self.put_cluster(cluster)),
            list(client, &self.placements, Scope::all()),
            list(client, &self.decisions, Scope::all()),
            list(client, &self.renderer.templates.store, Scope::all()),
            list(client, &self.renderer.configs.store, Scope::all()),
        )
        .map(drop)
    }

    pub async fn list_all(&self, client: &Client) -> Result<()> {
        tokio::try_join!(
            self.list_fleet(client),
            list(
                client,
                &self.works,
                Scope::all().with_label(ADDON_NAME_LABEL)
            ),
            list(
                client,
                &self.bindings,
                Scope::all().with_label(TEMPLATE_LABEL)
            ),
        )
        .map(drop)
    }

    /// Keeps what [`Self::list_fleet`] lists in step from now on. The result tells what is not.
    pub fn follow_fleet(&self, client: &Client) -> impl Fn() -> Option<String> + use<> {
        fn follow<R: Record>(client: &Client, store: &Store<R>) -> Box<dyn Fn() -> Option<String>> {
            let store = store.clone();
            tokio::spawn(store.clone().follow(client.clone()));
            Box::new(move || store.problem())
        }
        let problems = [
            follow(client, &self.definitions),
            follow(client, &self.addons),
            follow(client, &self.clusters),
            follow(client, &self.facts),
            follow(client, &self.placements),
            follow(client, &self.decisions),
            follow(client, &self.renderer.templates.store),
            follow(client, &self.renderer.configs.store),
        ];
        move || problems.iter().find_map(|problem| problem())
    }

    /// Takes a v1alpha1 object from a file. Applying a file never changes a status.
    pub fn put(&mut self, kind: &Kind, object: &Value) -> Result<()> {
        if *kind == kinds::ADDON_TEMPLATE {
            self.renderer.templates.store.put(parse(object)?);
        } else if *kind == kinds::ADDON_DEPLOYMENT_CONFIG {
            self.renderer.configs.store.put(parse(object)?);
        } else if *kind == kinds::MANAGED_CLUSTER {
            self.put_cluster(object.clone().try_into()?);
        } else if *kind == kinds::MANAGED_CLUSTER_ADDON {
            let mut addon: ManagedClusterAddOn = parse(object)?;
            let live = self.addons.get(&addon.key())?;
            addon.status = live.clone().unwrap_or_default().status.clone();
            self.replaced_addons.insert(addon.key(), live);
            self.addons.put(addon);
        } else {
            let mut cma: ClusterManagementAddOn = parse(object)?;
            cma.status = self
                .definitions
                .get(&cma.key())?
                .unwrap_or_default()
                .status
                .clone();
            self.definitions.put(cma);
        }
        Ok(())
    }

    fn put_cluster(
        &self,
        Cluster {
            metadata,
            record,
            facts,
        }: Cluster,
    ) {
        self.facts.put(ClusterFacts {
            metadata: metadata.clone(),
            ..facts
        });
        self.clusters.put(ManagedCluster { metadata, ..record });
    }

    /// Before they are listed again.
    pub fn forget_works(&mut self) {
        Self {
            works: self.works,
            works_by_addon: self.works_by_addon,
            ..
        } = Self::default();
    }

    pub fn cluster(&self, name: &Text) -> Result<Option<Arc<ManagedCluster>>, Unreadable> {
        self.clusters.get(&ObjectKey::cluster_scoped(name))
    }

    pub fn revision(&self, id: &ConfigId) -> Option<Revision> {
        fn find<S: ConfigSpec>(store: &Store<Config<S>>, id: &ConfigId) -> Option<Revision> {
            let config = store
                .get(&id.key())
                .ok()?
                .filter(|_| id.kind().is(&S::KIND))?;
            let (hash, generation) = (config.spec_hash.clone(), config.metadata.generation);
            Some(Revision { hash, generation })
        }
        find(&self.renderer.templates.store, id).or_else(|| find(&self.renderer.configs.store, id))
    }

    /// What `ocm-addon-lifecycle` decides, once its grace periods are over.
    pub fn decide(&self, cma: &ClusterManagementAddOn, now: Timestamp) -> Decision {
        let selections = definition::placements(cma).iter().map(|placement| {
            let selection = self.selection(&placement.key());
            selection.unwrap_or_else(|unreadable| Doubt::Unreadable(unreadable).into())
        });
        let fleet = Fleet {
            cma,
            selections: &Vec::from_iter(selections),
            addons: &self.addons_by_name.get(&cma.metadata.name),
            is_open: &|name| matches!(self.cluster(name), Ok(Some(at)) if !at.metadata.is_deleting()),
            lookup: &|id| self.revision(id),
            definitions: &|name| {
                self.definitions
                    .get(&ObjectKey::cluster_scoped(name))
                    .ok()?
            },
            is_available: &|key| matches!(self.addons.get(key), Ok(Some(at)) if at.is_available()),
            grace: SignedDuration::ZERO,
        };
        fleet::decide(&fleet, None, &|_| false, now)
    }

    fn selection(&self, placement: &ObjectKey) -> Result<Selection, Unreadable> {
        let decisions: Result<Vec<_>, _> = self
            .decisions_by_placement
            .get(placement)
            .into_iter()
            .collect();
        let (decisions, placement) = (decisions?, self.placements.get(placement)?);
        Ok(Selection::new(
            placement.as_deref(),
            &Vec::from_iter(decisions.iter().map(Arc::as_ref)),
        ))
    }

    /// Those that delivery takes for the add-on's, by their names.
    pub fn works_of(&self, addon: &ObjectKey) -> Result<Vec<Arc<StoredWork>>, Unreadable> {
        let is_its = |name: &str| WorkName::parse(name).is_some_and(|(of, _)| addon.name == of);
        let works = self.works.in_namespace(&addon.namespace).into_iter();
        works
            .filter(|work| {
                is_its(
                    &work
                        .as_ref()
                        .map_or_else(|at| &*at.meta, |at| at.meta())
                        .name,
                )
            })
            .collect()
    }

    /// What `ocm-template-addon` sees of an add-on.
    pub fn observe(&self, addon: Arc<ManagedClusterAddOn>) -> Result<Observed, Unreadable> {
        let key = addon.key();
        let works = self.works_of(&key);
        Ok(Observed {
            cluster: self.cluster(addon.cluster())?,
            definition: self
                .definitions
                .get(&ObjectKey::cluster_scoped(addon.addon()))?,
            works: works.map(|works| works.iter().map(|at| at.for_delivery.clone()).collect()),
            access: self.access(key)?,
            addon,
        })
    }

    pub fn access(&self, addon: ObjectKey) -> Result<Access, Unreadable> {
        let bindings = self.bindings_by_holder.get(&Holder::Install(addon));
        Ok(Access {
            served: Served::Any,
            bindings: bindings.into_iter().collect::<Result<_, _>>()?,
            role: None,
        })
    }
}

/// An error names the field.
pub fn parse<R: Record>(object: &Value) -> Result<R> {
    serde_path_to_error::deserialize(object).map_err(|error| anyhow!("{error}"))
}
