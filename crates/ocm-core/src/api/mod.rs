//! Records of OCM's and Kubernetes' kinds: the few fields that decisions read.
//!
//! Every field has a default and enums are strings, so a hub newer than we are still parses.
//! A record that only one controller reads lives in that controller.

pub mod addon;
pub mod cluster;
pub mod config;
pub mod decision;
pub mod kinds;
pub mod labels;
pub mod management;
mod meta;
pub mod rbac;
mod uid;
pub mod work;

use std::fmt::Debug;

pub use kinds::Kind;
pub use meta::{Meta, MetaOnly, ObjectKey, OwnerReference, ResourceVersion};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
pub use uid::Uid;

/// What a cache keeps of an object. Listeners hear of an object only when its record changes.
pub trait Record: DeserializeOwned + Debug + Default + PartialEq + Send + Sync + 'static {
    const KIND: Kind;

    fn meta(&self) -> &Meta;

    fn meta_mut(&mut self) -> &mut Meta;

    fn key(&self) -> ObjectKey {
        self.meta().key()
    }
}

/// Implements [`Record`] for a struct with a `metadata` field.
#[macro_export]
macro_rules! record {
    ($record:ty, $kind:expr) => {
        impl $crate::Record for $record {
            const KIND: $crate::Kind = $kind;

            fn meta(&self) -> &$crate::Meta {
                &self.metadata
            }

            fn meta_mut(&mut self) -> &mut $crate::Meta {
                &mut self.metadata
            }
        }
    };
}

/// For `deserialize_with`: a list that may be `null`, held without spare capacity.
pub fn list<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<Vec<T>, D::Error> {
    let mut items = Option::<Vec<T>>::deserialize(from)?.unwrap_or_default();
    items.shrink_to_fit();
    Ok(items)
}

/// For `skip_serializing_if`: Go's `omitempty`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
