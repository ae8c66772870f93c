//! The configs of one kind, as add-ons reference them.

use std::{collections::HashMap, sync::Arc};

use ocm_core::{
    ObjectKey, Runtime, Scope, Store, Text,
    api::{
        addon::ManagedClusterAddOn,
        config::{Config, ConfigId, ConfigKind, ConfigSpec, ConfigVersion},
    },
};
use parking_lot::Mutex;

use crate::{Install, Unready, Watches};

/// A config's key and spec hash.
type Version = (ObjectKey, Text);

pub struct Configs<S> {
    pub store: Store<Config<S>>,
    /// Versions that were edited or deleted while add-ons referenced them. Removing an add-on's
    /// files deletes its template with it, and its pre-delete hooks must still run.
    former: Arc<Mutex<HashMap<Version, Arc<Config<S>>>>>,
}

impl<S: ConfigSpec> Configs<S> {
    /// Knows only the versions that `store` holds.
    pub fn over(store: Store<Config<S>>) -> Self {
        let former = Arc::default();
        Self { store, former }
    }

    /// A change to a config wakes the add-ons that reference it.
    pub fn watch(runtime: &Runtime, watches: &Watches) -> Self {
        let store = runtime.watch::<Config<S>>(Scope::all());
        let former = Arc::<Mutex<HashMap<Version, _>>>::default();
        let users = watches
            .addons
            .index(|addon| reference::<S>(addon).map(version_of));
        store.on_change({
            let (store, former, watches) = (store.clone(), former.clone(), watches.clone());
            let latest = Mutex::new(HashMap::new());
            move |change| {
                if !change.touches(|config| &config.spec_hash) {
                    return;
                }
                let key = change.latest.metadata.key();
                let replaced = match store.get(&key) {
                    Ok(Some(config)) => latest.lock().insert(key.clone(), config),
                    _ => latest.lock().remove(&key),
                };
                if let Some(config) = replaced {
                    let mut former = former.lock();
                    former.insert((key.clone(), config.spec_hash.clone()), config);
                    former.retain(|version, _| users.contains(version));
                }
                let any_version = (key.clone(), Text::default());
                watches.wake_all(users.keys_from(any_version, |(used, _)| *used == key));
            }
        });
        Self { store, former }
    }

    /// Whether the referenced config, if there is one, is the version that the add-on should have.
    pub fn check(&self, addon: &ManagedClusterAddOn) -> Result<(), Unready> {
        let Some(wanted) = reference::<S>(addon) else {
            return Ok(());
        };
        let live = self.live(&key_of(wanted)).map_err(Unready::Invalid)?;
        if live.spec_hash == wanted.spec_hash {
            return Ok(());
        }
        Err(Unready::Waiting(format!(
            "the current version of {} {} has not been rolled out to this cluster",
            S::KIND.kind,
            key_of(wanted)
        )))
    }

    /// The referenced version of the config, or failing that its current one.
    pub fn get(&self, install: &Install) -> Result<Option<Arc<Config<S>>>, String> {
        let Some(wanted) = reference::<S>(install.addon) else {
            return Ok(None);
        };
        if let Some(config) = self.version(wanted) {
            return Ok(Some(config));
        }
        let live = self.live(&key_of(wanted))?;
        // A cluster can write a reference to anybody's config. It knows the hash only of its own.
        if is_named_on_hub(&ConfigId::of(&*live), install) {
            return Ok(Some(live));
        }
        Err(format!(
            "{} {} is not the version that this cluster got; restore its earlier content",
            S::KIND.kind,
            key_of(wanted)
        ))
    }

    /// Exactly this version, if this process has seen it and it is live or still referenced.
    pub fn version(&self, version: &ConfigVersion) -> Option<Arc<Config<S>>> {
        let live = self.store.get(&key_of(version)).ok().flatten();
        live.filter(|live| live.spec_hash == version.spec_hash)
            .or_else(|| self.former.lock().get(&version_of(version)).cloned())
    }

    fn live(&self, key: &ObjectKey) -> Result<Arc<Config<S>>, String> {
        self.store
            .get(key)
            .map_err(|unreadable| unreadable.to_string())?
            .ok_or_else(|| format!("{} {key} does not exist; create it", S::KIND.kind))
    }
}

/// The desired config of kind `S`. Of several, the first counts.
pub fn reference<S: ConfigSpec>(addon: &ManagedClusterAddOn) -> Option<&ConfigVersion> {
    let kind = ConfigKind::from(&S::KIND);
    let mut references = addon.status.config_references.iter();
    references
        .find(|held| held.group == kind.group && held.resource == kind.resource)?
        .desired_config
        .as_ref()
}

fn key_of(version: &ConfigVersion) -> ObjectKey {
    ObjectKey::new(&version.namespace, &version.name)
}

fn version_of(version: &ConfigVersion) -> Version {
    (key_of(version), version.spec_hash.clone())
}

fn is_named_on_hub(id: &ConfigId, install: &Install) -> bool {
    install.addon.spec.configs.contains(id)
        || install.definition.is_some_and(|definition| {
            let mut defaults = definition.spec.supported_configs.iter();
            let mut placements = definition.spec.install_strategy.placements.iter();
            defaults.any(|supported| supported.default_id().as_ref() == Some(id))
                || placements.any(|placement| placement.configs.contains(id))
        })
}
