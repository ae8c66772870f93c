//! What every controller shares.
//!
//! ```text
//! watch → record in a Store → key in a Queue → pure plan → Hub carries out the writes
//! ```
//!
//! `ocm-clusterrole` is the smallest complete example.

pub mod api;
mod cache;
mod client;
pub mod conditions;
mod events;
mod gate;
mod hub;
mod lease;
mod list;
pub mod metrics;
mod plan;
mod queue;
mod runtime;
pub mod spec_hash;
mod standby;
mod text;
mod worker;

pub use api::{Kind, Meta, ObjectKey, Record, Uid};
pub use cache::{Change, Found, Index, Scope, Store, Unreadable};
pub use client::{ApiError, Client};
pub use events::Event;
pub use hub::{Hub, Watching, WriteError};
pub use k8s_openapi::jiff::{self, Timestamp};
pub use list::List;
pub use plan::{Action, Plan, Write};
pub use queue::Queue;
pub use runtime::{Connection, NoFlags, Runtime, run};
pub use text::{Text, TextMap};
