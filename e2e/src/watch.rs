//! A stream of changes to the objects of a kind.

use std::fmt::Debug;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::{Stream, StreamExt};
use kube::api::ApiResource;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::sleep;

use crate::{Api, Kind};

pub(crate) const RETRY_DELAY: Duration = Duration::from_millis(500);

/// An object's namespace and name.
pub(crate) type Key = (String, String);

impl Api {
    /// Each version of each object, and `None` when one is deleted. The stream goes on after an error.
    pub(crate) fn watch<K>(
        &self,
        kind: Kind,
    ) -> impl Stream<Item = Result<(Key, Option<K>)>> + Send + use<K>
    where
        K: Resource<DynamicType = ApiResource> + Clone + Debug + DeserializeOwned + Send + 'static,
    {
        let api = kube::Api::<K>::all_with(self.client(), &kind.resource());
        watcher(api, watcher::Config::default()).filter_map(move |event| async move {
            let key = |object: &K| (object.namespace().unwrap_or_default(), object.name_any());
            match event {
                Ok(Event::Apply(object) | Event::InitApply(object)) => {
                    Some(Ok((key(&object), Some(object))))
                }
                Ok(Event::Delete(object)) => Some(Ok((key(&object), None))),
                Ok(Event::Init | Event::InitDone) => None,
                Err(error) => {
                    sleep(RETRY_DELAY).await;
                    Some(Err(anyhow!("watching {kind}: {error}")))
                }
            }
        })
    }
}
