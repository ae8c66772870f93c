//! KubeSphere's Addon and AddonStrategy.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::{Crds, Kind, parse_documents};

const API_VERSION: &str = "devops.kubesphere.io/v1alpha3";
pub const ADDON: Kind = Kind::new(API_VERSION, "Addon", "addons");
pub const STRATEGY: Kind = Kind::new(API_VERSION, "AddonStrategy", "addonstrategies");

/// The CRD that the chart ships.
pub fn our_crd(kind: Kind) -> Result<Value> {
    let chart = Path::new(env!("CARGO_MANIFEST_DIR")).join("../charts/ocm-controllers");
    read(chart.join(format!(
        "files/crds/{}.devops.kubesphere.io.yaml",
        kind.plural
    )))
}

/// Upstream's CRD, if `$OCM_REFERENCE_DIR` is set.
pub fn upstreams_crd(kind: Kind) -> Result<Option<Value>> {
    let Crds::Folder(folder) = Crds::from_env() else {
        return Ok(None);
    };
    read(folder.join(format!("devops.kubesphere.io_{}.yaml", kind.plural))).map(Some)
}

fn read(path: PathBuf) -> Result<Value> {
    let reading = || format!("reading {}", path.display());
    let text = fs::read_to_string(&path).with_context(reading)?;
    parse_documents(&text)
        .with_context(reading)?
        .pop()
        .with_context(reading)
}
