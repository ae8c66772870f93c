//! Caches of records, fed by watches and by the answers to our own writes.

mod index;
mod scope;
mod state;
mod store;
mod watch;

pub use index::Index;
pub use scope::Scope;
pub(crate) use store::Cache;
pub use store::{Change, Found, Store, Unreadable};
pub(crate) use watch::keep_in_step;

use crate::{ApiError, Record, api::MetaOnly, client::parse};

/// An object that does not parse becomes a record of its metadata, marked unreadable, so that it
/// neither stops the cache nor passes for deleted.
pub(crate) fn parse_record<R: Record>(object: &[u8]) -> Result<R, ApiError> {
    serde_json::from_slice(object).or_else(|cause| {
        let MetaOnly { mut metadata } = parse(object)?;
        metadata.unreadable = Some(cause.to_string().into());
        let mut record = R::default();
        *record.meta_mut() = metadata;
        Ok(record)
    })
}
