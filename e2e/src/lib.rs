//! A local hub, a simulated fleet, the demo and the end-to-end tests.
//!
//! A [`Hub`] is a real etcd and kube-apiserver on loopback. Controllers run against it as separate
//! processes, and a [`Fleet`] answers their ManifestWorks. Nothing here shares types or logic with
//! the controllers, so that it can judge them.

mod accounts;
mod api;
pub mod assets;
mod audit;
pub mod binaries;
mod bundle;
pub mod chart;
mod clusters;
mod controller;
mod crds;
mod csr;
mod fleet;
mod hub;
pub mod isolation;
pub mod kind;
pub mod kubesphere;
mod pki;
pub mod plugin;
mod process;
mod progress;
mod rights;
mod upstream;
mod wait;
mod watch;

pub use api::{Api, condition, items, key_of, text};
pub use audit::{Mark, Request, Requests};
pub use bundle::Bundle;
pub use clusters::cluster_names;
pub use controller::{Controller, ControllerBuilder, Metrics};
pub use crds::Crds;
pub use csr::{ADDON_LABEL, Csr, FiledCsr, KUBE_CLIENT_SIGNER};
pub use fleet::{Behaviour, Fleet};
pub use hub::{API_SERVICE_ADDRESS, CONTROLLER_NAMESPACE, Hub, HubBuilder, OCM_NAMESPACE};
pub use kind::Kind;
pub use ocm_documents::parse_documents;
pub use process::{Process, Usage};
pub use progress::Goal;
pub use upstream::{ADDON_MANAGER, Upstream};
pub use wait::{eventually, eventually_within};

/// What nearly every test needs.
pub mod prelude {
    pub use anyhow::{Context, Result, ensure};
    pub use serde_json::{Value, json};

    pub use crate::kind::*;
    pub use crate::{
        Behaviour, Bundle, Csr, Fleet, Goal, Hub, cluster_names, condition, eventually, items,
        key_of, text,
    };
}
