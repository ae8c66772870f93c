//! One release of upstream, as a folder of programs and CRDs.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use ocm_e2e::parse_documents;
use ocm_e2e::prelude::*;

const PROGRAMS: [&str; 4] = ["addon", "placement", "registration", "work"];
const MANAGED_CLUSTER_KINDS: [&str; 3] = ["AppliedManifestWork", "ClusterClaim", "ClusterProperty"];
const REQUIRED_KINDS: [&str; 13] = [
    ADDON.name,
    CMA.name,
    TEMPLATE.name,
    DEPLOYMENT_CONFIG.name,
    CLUSTER.name,
    CLUSTER_SET.name,
    CLUSTER_SET_BINDING.name,
    PLACEMENT.name,
    DECISION.name,
    WORK.name,
    "AddOnPlacementScore",
    "AppliedManifestWork",
    "ClusterClaim",
];

pub struct Release {
    pub folder: PathBuf,
    pub hub_crds: Vec<Value>,
    pub managed_cluster_crds: Vec<Value>,
}

impl Release {
    pub fn read(folder: &Path) -> Result<Self> {
        for program in PROGRAMS {
            let path = folder.join(program);
            ensure!(path.is_file(), "{} is missing", path.display());
        }
        let crd_folder = folder.join("crds");
        let crds = read_crds(&crd_folder)
            .with_context(|| format!("reading the CRDs in {}", crd_folder.display()))?;
        let (managed_cluster_crds, hub_crds) = crds
            .into_iter()
            .partition(|crd| MANAGED_CLUSTER_KINDS.contains(&defined_kind(crd)));
        Ok(Self {
            folder: folder.to_owned(),
            hub_crds,
            managed_cluster_crds,
        })
    }

    pub fn command(&self, program: &str, subcommand: &str) -> Command {
        let mut command = Command::new(self.folder.join(program));
        command.arg(subcommand);
        command
    }
}

fn read_crds(folder: &Path) -> Result<Vec<Value>> {
    let mut crds = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        // Upstream's operator fills in the address of the conversion webhook. So do we, later.
        let yaml: String = fs::read_to_string(&path)?
            .split_inclusive('\n')
            .filter(|line| !line.contains(": {{ ."))
            .collect();
        crds.extend(parse_documents(&yaml).with_context(|| path.display().to_string())?);
    }
    for kind in REQUIRED_KINDS {
        let defined = crds.iter().any(|crd| defined_kind(crd) == kind);
        ensure!(defined, "no file defines {kind}");
    }
    Ok(crds)
}

fn defined_kind(crd: &Value) -> &str {
    text(&crd["spec"]["names"]["kind"])
}
