//! Delivers an add-on's agent to managed clusters.
