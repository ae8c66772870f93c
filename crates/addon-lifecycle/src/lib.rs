//! Installs add-ons from Placements, chooses their configs and rolls changes out.
//!
//! ```text
//! per add-on:              fleet::decide → a verdict for each cluster, and summary::plan
//!                                │ Ledger
//! per add-on and cluster:  addon::plan → one write
//! ```
//!
//! The public modules are pure: they know no cache, client or clock.

pub mod addon;
pub mod annotations;
pub mod configs;
mod controller;
pub mod controls;
pub mod definition;
pub mod fleet;
pub mod ledger;
pub mod progress;
pub mod records;
pub mod rollout;
pub mod selection;
#[cfg(test)]
mod simulation;
pub mod state;
pub mod strategy;
pub mod summary;
#[cfg(test)]
mod testing;
pub mod token;

pub use controller::{Flags, start};
