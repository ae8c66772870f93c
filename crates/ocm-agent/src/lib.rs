//! Delivers an add-on's agent to managed clusters.

pub mod agent;
pub mod deployment_config;
pub mod manifest;
pub mod manifest_config;
pub mod mirrors;
