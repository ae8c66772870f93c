//! Delivers an add-on's agent to managed clusters: its ManifestWorks, registration, hub
//! permissions, health and pre-delete hooks.
//!
//! ```text
//! Watches → key → AddOnKind renders an Agent → plan decides → delivery writes
//! ```
//!
//! A controller starts the [`Watches`], adds its [`Configs`], and hands its [`AddOnKind`] to
//! [`deliver`].

pub mod agent;
mod agents;
pub mod binding;
pub mod choice;
mod configs;
pub mod csr;
mod delivery;
pub mod deployment_config;
pub mod identity;
mod kind;
pub mod manifest;
pub mod manifest_config;
mod metrics;
pub mod mirrors;
pub mod plan;
mod shared_bindings;
mod watches;
pub mod work;

pub use agents::Agents;
pub use binding::own_role_name;
pub use configs::{Configs, reference};
pub use delivery::deliver;
pub use kind::{AddOnKind, Install, Unready};
pub use shared_bindings::needs_shared_binding;
pub use watches::{Served, Watches};
