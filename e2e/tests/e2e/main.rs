//! The end-to-end tests, in one binary so that only one is linked.

mod addon_strategy;
mod chart;
mod clusterrole;
mod clusterset;
mod credentials;
mod delivery;
mod demo;
mod faults;
mod harness;
mod lifecycle;
mod metrics;
mod plugin;
mod rendering;
mod requests;
mod runtime;
mod status_addon;
