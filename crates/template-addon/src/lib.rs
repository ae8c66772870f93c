//! Renders AddOnTemplates and delivers them to managed clusters.

mod limits;
pub mod render;
mod tags;
pub mod template;
