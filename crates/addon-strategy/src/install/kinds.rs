//! Finds the kinds that templates name, and watches our instances of them.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use ocm_core::{ApiError, Client, Hub, Kind, ObjectKey, Queue, Scope, Watching};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{
    instance::{INSTANCE_LABEL, Instance, Place},
    problem::Problem,
};
use crate::api::ObjectType;

/// A watch is often refused on a new CRD, and takes up to ten seconds to resume after an outage.
const PATIENCE: Duration = Duration::from_secs(15);

/// A kind as the API server's discovery describes it.
pub struct Served {
    pub kind: Kind,
    namespaced: bool,
}

impl Served {
    pub async fn find(client: &Client, r#type: &ObjectType) -> Result<Option<Self>, ApiError> {
        let (group, version) = r#type.group_and_version();
        let root = if group.is_empty() { "api" } else { "apis" };
        let list: APIResourceList =
            discover(client, &format!("/{root}/{}", r#type.api_version)).await?;
        let mut resources = list.resources.into_iter();
        let found = resources.find(|it| it.kind == r#type.kind && !it.name.contains('/'));
        Ok(found.map(|resource| Self {
            namespaced: resource.namespaced,
            kind: Kind {
                group: group.to_owned().into(),
                version: version.to_owned().into(),
                kind: resource.kind.into(),
                resource: resource.name.into(),
            },
        }))
    }

    /// An instance outlives the version in which it was made.
    pub async fn find_in_any_version(
        client: &Client,
        r#type: &ObjectType,
    ) -> Result<Option<Self>, ApiError> {
        let found = Self::find(client, r#type).await?;
        if found.is_some() || r#type.group().is_empty() {
            return Ok(found);
        }
        let group: APIGroup = discover(client, &format!("/apis/{}", r#type.group())).await?;
        for version in group.versions {
            let other = ObjectType {
                api_version: version.group_version,
                kind: r#type.kind.clone(),
            };
            if let Some(found) = Self::find(client, &other).await? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// Nothing is looked up yet.
    pub fn place(&self, key: &ObjectKey) -> Place {
        let namespace = if self.namespaced {
            key.namespace.as_str()
        } else {
            ""
        };
        Place {
            kind: self.kind.clone(),
            key: ObjectKey::new(namespace, &key.name),
            found: None,
        }
    }

    pub async fn read(&self, client: &Client, keys: &[ObjectKey]) -> Result<Vec<Place>, ApiError> {
        let mut places = Vec::new();
        for key in keys {
            let mut place = self.place(key);
            place.found = client.get_of(&place.kind, &place.key).await?;
            places.push(place);
        }
        Ok(places)
    }
}

/// A group or version that is not served lists nothing.
async fn discover<T: DeserializeOwned + Default>(
    client: &Client,
    path: &str,
) -> Result<T, ApiError> {
    match client.read(path).await {
        Err(error) if error.code() == Some(404) => Ok(T::default()),
        other => other,
    }
}

pub struct Watched {
    pub served: Served,
    pub instances: Watching<Instance>,
    behind_since: Mutex<Option<Instant>>,
}

impl Watched {
    /// Whether the cache can be trusted now. An error if waiting is unlikely to help.
    pub fn is_in_step(&self) -> Result<bool, Problem> {
        let (store, mut since) = (&self.instances.store, self.behind_since.lock());
        if store.is_in_step() {
            *since = None;
            return Ok(true);
        }
        let is_overdue = since.get_or_insert_with(Instant::now).elapsed() > PATIENCE;
        match store.problem() {
            Some(cause) if is_overdue || cause.contains("is forbidden") => Err(Problem::Watch {
                resource: self.served.kind.to_string(),
                cause,
            }),
            _ => Ok(false),
        }
    }
}

pub struct Watches {
    hub: Hub,
    addons: Queue<ObjectKey>,
    by_type: Mutex<HashMap<ObjectType, Arc<Watched>>>,
}

impl Watches {
    /// A change to an instance puts its Addon in `addons`.
    pub fn new(hub: Hub, addons: Queue<ObjectKey>) -> Self {
        Self {
            hub,
            addons,
            by_type: Mutex::default(),
        }
    }

    /// Starts the watch if there is none. Nothing, if the kind is not served.
    pub async fn of(&self, r#type: &ObjectType) -> Result<Option<Arc<Watched>>, ApiError> {
        if let Some(watched) = self.by_type.lock().get(r#type) {
            return Ok(Some(watched.clone()));
        }
        let served = Served::find(self.hub.client(), r#type).await?;
        Ok(served.map(|served| {
            let mut by_type = self.by_type.lock();
            by_type
                .entry(r#type.clone())
                .or_insert_with(|| self.start(served))
                .clone()
        }))
    }

    /// For when a CRD changes, since its versions may have.
    pub fn stop(&self, crd: &str) {
        self.by_type
            .lock()
            .retain(|_, watched| watched.served.kind.to_string() != crd);
    }

    fn start(&self, served: Served) -> Arc<Watched> {
        let scope = Scope::all().with_label(INSTANCE_LABEL);
        let instances = self
            .hub
            .watch_optional::<Instance>(served.kind.clone(), scope);
        let addons = self.addons.clone();
        instances.store.on_change(move |change| {
            let owners = change.both().filter_map(|it| it.owner()?.split_once('/'));
            addons.add_all(owners.map(|(namespace, name)| ObjectKey::new(namespace, name)));
        });
        Arc::new(Watched {
            served,
            instances,
            behind_since: Mutex::default(),
        })
    }
}
