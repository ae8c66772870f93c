//! Turns KubeSphere Addons into their operators' resources.
//!
//! ```text
//! discovery:  an operator's CRD → AddonStrategy
//! install:    Addon + its strategy's template → the instance, which the operator acts on
//! ```

mod api;
mod discovery;
mod install;
mod template;

use clap::ArgAction;
use ocm_core::{Runtime, Scope};

use crate::{api::CrdName, discovery::Operators};

#[derive(clap::Args)]
pub struct Flags {
    /// Operators whose CRD gives an AddonStrategy
    #[arg(long, value_name = "GROUP/KIND,...", default_value = "argoproj.io/ArgoCD,devops.kubesphere.io/ReleaserController", value_parser = Operators::parse)]
    operators: Operators,
    /// Let an Addon that KubeSphere installed adopt its instance in the namespace 'default'
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, default_value = "true")]
    adopt: bool,
}

pub fn start(runtime: &Runtime, flags: Flags) -> anyhow::Result<()> {
    // Even a CRD's metadata can hold its whole schema, in kubectl's annotation.
    let crds = runtime
        .watch(Scope::all().metadata_only().in_pages_of(5))
        .trimmed(CrdName::trim);
    let strategies = runtime.watch(Scope::all());
    discovery::start(runtime, flags.operators, &crds, strategies.clone());
    install::start(runtime, flags.adopt, &crds, strategies);
    Ok(())
}
