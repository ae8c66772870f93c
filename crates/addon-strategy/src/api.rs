//! KubeSphere's two kinds, whole, since the chart's CRDs are generated from them; and CRDs' names.
//!
//! Doc comments on the two kinds become the descriptions that `kubectl explain` shows.

use std::collections::BTreeMap;

use ocm_core::{Kind, Meta, record};
use serde::Deserialize;

use crate::template::Template;

const GROUP: &str = "devops.kubesphere.io";
pub const SIMPLE_OPERATOR: &str = "simple-operator";

pub type Parameters = BTreeMap<String, String>;

/// A product to install, in the way that an AddonStrategy describes.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Addon {
    #[cfg_attr(test, schemars(skip))]
    pub metadata: Meta,
    pub spec: AddonSpec,
    pub status: AddonStatus,
}

record!(Addon, Kind::new(GROUP, "v1alpha3", "Addon", "addons"));

#[derive(Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct AddonSpec {
    pub strategy: StrategyReference,
    /// The template's .Spec.Version.
    pub version: String,
    /// The template's .Spec.ExternalAddress.
    pub external_address: String,
    /// The template's .Spec.Parameters, over those of the strategy.
    pub parameters: Parameters,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct StrategyReference {
    /// The name of an AddonStrategy.
    pub name: String,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct AddonStatus {
    /// The template's .Status.Phase. The controller does not write it.
    pub phase: String,
}

/// How Addons become an operator's resource.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct AddonStrategy {
    #[cfg_attr(test, schemars(skip))]
    pub metadata: Meta,
    pub spec: StrategySpec,
}

record!(
    AddonStrategy,
    Kind::new(GROUP, "v1alpha3", "AddonStrategy", "addonstrategies")
);

#[derive(Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct StrategySpec {
    /// Only simple-operator is supported.
    pub r#type: String,
    /// Whether the operator's CRD is established. Written by the controller.
    pub available: bool,
    /// The operator's apiVersion and kind. Written by the controller.
    pub simple_operator: ObjectReference,
    /// A Go template that gives one object in YAML.
    #[cfg_attr(test, schemars(with = "String"))]
    pub template: Template,
    /// Defaults for the parameters of Addons.
    pub parameters: Parameters,
    /// Not used.
    yaml: String,
    /// Not used.
    helm_repo: String,
    /// Not used.
    operator: ObjectReference,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectReference {
    pub api_version: String,
    kind: String,
    namespace: String,
    name: String,
    uid: String,
    resource_version: String,
    field_path: String,
}

/// All that is cached of a CRD, since a hub's schemas add up to many megabytes.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CrdName {
    pub metadata: Meta,
}

record!(
    CrdName,
    Kind::new(
        "apiextensions.k8s.io",
        "v1",
        "CustomResourceDefinition",
        "customresourcedefinitions"
    )
);

impl CrdName {
    pub fn trim(&mut self) {
        let meta = std::mem::take(&mut self.metadata);
        self.metadata = Meta {
            // Becoming established shows in metadata only as a new version, so make that a change.
            generation: meta.resource_version.0.cast_signed(),
            name: meta.name,
            uid: meta.uid,
            resource_version: meta.resource_version,
            ..Meta::default()
        };
    }

    /// The API server insists on `<plural>.<group>`, with no dot in the plural.
    pub fn group(&self) -> &str {
        let name = &self.metadata.name;
        name.split_once('.').map_or("", |(_, group)| group)
    }
}

/// The type of an object, as a manifest states it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectType {
    pub api_version: String,
    pub kind: String,
}

impl ObjectType {
    /// The core group is empty.
    pub fn group_and_version(&self) -> (&str, &str) {
        let whole = self.api_version.as_str();
        whole.split_once('/').unwrap_or(("", whole))
    }

    pub fn group(&self) -> &str {
        self.group_and_version().0
    }

    /// Whether both name the same objects, in whatever version.
    pub fn is_same_kind(&self, other: &Self) -> bool {
        (self.group(), &self.kind) == (other.group(), &other.kind)
    }

    /// Whether it is fit for a URL. `group/version` has the form of a label key.
    pub fn is_valid(&self) -> bool {
        let is_word = self
            .kind
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-');
        ocm_core::api::labels::is_key(&self.api_version) && is_word && !self.kind.is_empty()
    }
}

impl std::fmt::Display for ObjectType {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

#[cfg(test)]
mod tests {
    use ocm_core::Record;
    use ocm_crd_files::Crd;

    use super::*;

    #[test]
    fn the_charts_crds_are_current() -> anyhow::Result<()> {
        Crd::namespaced::<Addon>(&Addon::KIND)
            .columns(&[("Version", ".spec.version")])
            .ensure_current()?;
        Crd::cluster_scoped::<AddonStrategy>(&AddonStrategy::KIND).ensure_current()
    }
}
