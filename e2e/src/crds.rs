//! OCM's kinds for a local hub. Our stand-in CRDs accept any field, and are never for a real hub.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use serde_json::{Value, json};

use crate::api::unless_status;
use crate::kind::{self, Kind, split_api_version};
use crate::{Api, eventually, items, parse_documents, text};

/// Which CRDs a hub has for OCM's kinds.
#[derive(Clone, Debug)]
pub enum Crds {
    None,
    StandIns,
    /// The real ones, from the YAML files in a folder.
    Folder(PathBuf),
}

impl Crds {
    /// Those in `$OCM_REFERENCE_DIR/crds` if that variable is set, else the stand-ins.
    pub fn from_env() -> Self {
        env::var_os("OCM_REFERENCE_DIR").map_or(Self::StandIns, |folder| {
            Self::Folder(Path::new(&folder).join("crds"))
        })
    }

    pub(crate) fn definitions(&self) -> Result<Vec<Value>> {
        match self {
            Self::None => Ok(Vec::new()),
            Self::StandIns => Ok(stand_ins().iter().map(StandIn::definition).collect()),
            Self::Folder(folder) => read_folder(folder)
                .with_context(|| format!("reading the CRDs in {}", folder.display())),
        }
    }
}

fn read_folder(folder: &Path) -> Result<Vec<Value>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path
            .extension()
            .is_some_and(|extension| extension == "yaml")
        {
            found.extend(
                parse_documents(&fs::read_to_string(&path)?)
                    .with_context(|| path.display().to_string())?,
            );
        }
    }
    let wanted: Vec<_> = stand_ins().iter().map(StandIn::name).collect();
    found.retain(|crd| wanted.iter().any(|name| crd["metadata"]["name"] == **name));
    for name in wanted {
        ensure!(
            found.iter().any(|crd| crd["metadata"]["name"] == name),
            "no file defines {name}"
        );
    }
    Ok(found)
}

impl Api {
    /// Gives a hub that started without them the CRDs for OCM's kinds.
    pub async fn install_ocm_crds(&self) -> Result<()> {
        self.install_crds(Crds::from_env().definitions()?).await
    }

    /// Creates the CRDs that are missing, and waits until their kinds are served.
    pub async fn install_crds(&self, crds: impl IntoIterator<Item = Value>) -> Result<()> {
        try_join_all(crds.into_iter().map(|crd| self.install_crd(crd))).await?;
        Ok(())
    }

    async fn install_crd(&self, crd: Value) -> Result<()> {
        unless_status(409, self.post(&kind::CRD.collection(""), &crd).await)?;
        let spec = &crd["spec"];
        let stored = items(&spec["versions"])
            .iter()
            .find(|version| version["storage"] == true);
        let version = text(&stored.context("a CRD has no storage version")?["name"]);
        let api_version = format!("{}/{version}", text(&spec["group"]));
        let kind = text(&spec["names"]["kind"]);
        eventually(&format!("{kind} is served"), async || {
            self.ensure_served(&api_version, kind).await
        })
        .await
    }
}

struct StandIn {
    kind: Kind,
    namespaced: bool,
    has_status: bool,
    short_names: &'static [&'static str],
    /// Headings and JSONPaths.
    columns: Vec<(&'static str, String)>,
    /// Schema keywords by path, in which `[]` stands for a list's items.
    fields: Vec<(String, Value)>,
}

fn stand_ins() -> Vec<StandIn> {
    const AGENT_NAMESPACE: &str = "open-cluster-management-agent-addon";
    const ROLLOUT: &str = "spec.installStrategy.placements.[].rolloutStrategy";

    let mut cma = StandIn::cluster_scoped(kind::CMA)
        .short_names(&["cma", "cmas"])
        .requires_spec()
        .column("Display name", ".spec.addOnMeta.displayName")
        .column("Install", ".spec.installStrategy.type")
        .column(
            "Progress",
            ".status.installProgressions[0].conditions[0].message",
        )
        .default("spec.installStrategy", json!({"type": "Manual"}))
        .default("spec.installStrategy.type", "Manual")
        .default("spec.installStrategy.placements.[].configs.[].group", "")
        .default(ROLLOUT, json!({"type": "All"}))
        .default(&format!("{ROLLOUT}.type"), "All")
        .default("spec.supportedConfigs.[].group", "")
        .default("status.defaultconfigReferences.[].group", "")
        .default(
            "status.installProgressions.[].configReferences.[].group",
            "",
        );
    for strategy in ["all", "progressive", "progressivePerGroup"] {
        cma = cma
            .default(&format!("{ROLLOUT}.{strategy}.maxFailures"), 0)
            .default(&format!("{ROLLOUT}.{strategy}.minSuccessTime"), "0")
            .default(&format!("{ROLLOUT}.{strategy}.progressDeadline"), "None");
    }

    vec![
        cma,
        StandIn::namespaced(kind::ADDON)
            .short_names(&["mca", "mcas"])
            .requires_spec()
            .condition_column("Available", "Available")
            .condition_column("Progressing", "Progressing")
            .default("spec.installNamespace", AGENT_NAMESPACE)
            .default("spec.configs.[].group", "")
            .default("status.configReferences.[].group", "")
            .default("status.supportedConfigs.[].group", "")
            .default("status.healthCheck.mode", "Lease"),
        StandIn::cluster_scoped(kind::TEMPLATE)
            .without_status()
            .requires_spec()
            .column("Add-on", ".spec.addonName")
            .work_spec_at("spec.agentSpec"),
        StandIn::namespaced(kind::DEPLOYMENT_CONFIG)
            .without_status()
            .requires_spec()
            .default("spec.agentInstallNamespace", AGENT_NAMESPACE),
        StandIn::namespaced(kind::WORK)
            .condition_column("Applied", "Applied")
            .condition_column("Available", "Available")
            .work_spec_at("spec"),
        StandIn::cluster_scoped(kind::CLUSTER)
            .short_names(&["mcl", "mcls"])
            .condition_column("Joined", "ManagedClusterJoined")
            .condition_column("Available", "ManagedClusterConditionAvailable")
            .default("spec.leaseDurationSeconds", 60),
        StandIn::cluster_scoped(kind::CLUSTER_SET)
            .short_names(&["mclset", "mclsets"])
            .condition_column("Empty", "ClusterSetEmpty")
            .default("spec", json!({}))
            .default("spec.clusterSelector", json!({}))
            .default(
                "spec.clusterSelector.selectorType",
                "ExclusiveClusterSetLabel",
            ),
        StandIn::namespaced(kind::CLUSTER_SET_BINDING)
            .short_names(&["mclsetbinding", "mclsetbindings"])
            .condition_column("Bound", "Bound"),
        StandIn::namespaced(kind::PLACEMENT)
            .requires_spec()
            .condition_column("Satisfied", "PlacementSatisfied")
            .column("Selected", ".status.numberOfSelectedClusters")
            .default(
                "spec.decisionStrategy.groupStrategy.clustersPerDecisionGroup",
                "100%",
            )
            .default("status.decisionGroups.[].clusterCount", 0),
        StandIn::namespaced(kind::DECISION),
    ]
}

impl StandIn {
    fn namespaced(kind: Kind) -> Self {
        Self {
            kind,
            namespaced: true,
            has_status: true,
            short_names: &[],
            columns: Vec::new(),
            fields: Vec::new(),
        }
    }

    fn cluster_scoped(kind: Kind) -> Self {
        Self {
            namespaced: false,
            ..Self::namespaced(kind)
        }
    }

    fn without_status(self) -> Self {
        Self {
            has_status: false,
            ..self
        }
    }

    fn short_names(self, short_names: &'static [&'static str]) -> Self {
        Self {
            short_names,
            ..self
        }
    }

    fn column(mut self, heading: &'static str, path: &str) -> Self {
        self.columns.push((heading, path.to_owned()));
        self
    }

    fn condition_column(self, heading: &'static str, type_: &str) -> Self {
        self.column(
            heading,
            &format!(r#".status.conditions[?(@.type=="{type_}")].status"#),
        )
    }

    fn field(mut self, path: &str, keywords: Value) -> Self {
        self.fields.push((path.to_owned(), keywords));
        self
    }

    fn requires_spec(self) -> Self {
        self.field("", json!({"required": ["spec"]}))
    }

    fn default(self, path: &str, value: impl Into<Value>) -> Self {
        let value = value.into();
        let keywords = match value {
            Value::Object(_) => json!({"default": value}),
            _ => {
                json!({"default": value, "type": null, OPEN: null, "x-kubernetes-int-or-string": true})
            }
        };
        self.field(path, keywords)
    }

    /// The API server cleans the metadata of embedded resources, which shows in spec hashes.
    fn work_spec_at(self, spec: &str) -> Self {
        let strategy = format!("{spec}.manifestConfigs.[].updateStrategy");
        self.field(
            &format!("{spec}.workload.manifests.[]"),
            json!({"x-kubernetes-embedded-resource": true}),
        )
        .default(
            &format!("{spec}.deleteOption.propagationPolicy"),
            "Foreground",
        )
        .default(
            &format!("{spec}.manifestConfigs.[].feedbackScrapeType"),
            "Poll",
        )
        .default(&format!("{strategy}.type"), "Update")
        .default(
            &format!("{strategy}.serverSideApply.fieldManager"),
            "work-agent",
        )
        .default(
            &format!("{strategy}.serverSideApply.ignoreFields.[].condition"),
            "OnSpokePresent",
        )
    }

    fn name(&self) -> String {
        format!(
            "{}.{}",
            self.kind.plural,
            split_api_version(self.kind.api_version).0
        )
    }

    fn schema(&self) -> Value {
        let open_object = || json!({"type": "object", OPEN: true});
        let mut root = open_object();
        for (path, keywords) in &self.fields {
            let mut node = &mut root;
            for step in path.split_terminator('.') {
                node = if step == "[]" {
                    json_patch::merge(node, &json!({"type": "array", OPEN: null}));
                    &mut node["items"]
                } else {
                    &mut node["properties"][step]
                };
                if node.is_null() {
                    *node = open_object();
                }
            }
            json_patch::merge(node, keywords);
        }
        root
    }

    fn definition(&self) -> Value {
        let (group, version) = split_api_version(self.kind.api_version);
        let mut columns: Vec<_> = self
            .columns
            .iter()
            .map(|(name, path)| json!({"name": name, "type": "string", "jsonPath": path}))
            .collect();
        columns.push(
            json!({"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}),
        );
        json!({
            "apiVersion": kind::CRD.api_version,
            "kind": kind::CRD.name,
            "metadata": {"name": self.name()},
            "spec": {
                "group": group,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": self.kind.name, "plural": self.kind.plural, "shortNames": self.short_names},
                "versions": [{
                    "name": version,
                    "served": true,
                    "storage": true,
                    "schema": {"openAPIV3Schema": self.schema()},
                    "subresources": {"status": self.has_status.then(|| json!({}))},
                    "additionalPrinterColumns": columns,
                }],
            },
        })
    }
}

const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
