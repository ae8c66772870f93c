//! Renders AddOnTemplates and delivers them to managed clusters.
