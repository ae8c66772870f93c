//! A cluster's labels and claims, as `{{CLUSTER_LABEL:key|default}}` and `{{CLUSTER_CLAIM:…}}`.
//!
//! The cluster writes its own claims, so they reach its manifests and nothing else.

mod cache;

use std::{collections::BTreeSet, fmt};

use ocm_core::{
    Meta, Text, TextMap,
    api::{kinds, labels, list},
    record,
};
use serde::{Deserialize, Deserializer};

pub use self::cache::FactCache;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    Label(Text),
    Claim(Text),
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "label {key}"),
            Self::Claim(name) => write!(f, "claim {name}"),
        }
    }
}

#[derive(Debug)]
pub(crate) struct FactTag {
    pub fact: Fact,
    pub default: Option<String>,
}

impl FactTag {
    /// `None` for a tag of another sort.
    pub fn parse(tag: &str) -> Result<Option<Self>, String> {
        let (name, default) = match tag.split_once('|') {
            Some((name, default)) => (name, Some(default.trim_matches(' ').into())),
            None => (tag, None),
        };
        let parts = name.split_once(':').unwrap_or_default();
        let (fact, is_valid) = match (parts.0, parts.1.trim_matches(' ')) {
            ("CLUSTER_LABEL", key) => (Fact::Label(key.into()), labels::is_key(key)),
            ("CLUSTER_CLAIM", name) => (Fact::Claim(name.into()), labels::is_subdomain(name)),
            _ => return Ok(None),
        };
        if !is_valid {
            return Err(format!("the tag {{{{{tag}}}}} does not hold a valid key"));
        }
        Ok(Some(Self { fact, default }))
    }
}

/// What tags can read of a ManagedCluster.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ClusterFacts {
    pub metadata: Meta,
    #[serde(rename = "status", deserialize_with = "claims")]
    pub claims: TextMap,
}

record!(ClusterFacts, kinds::MANAGED_CLUSTER);

impl ClusterFacts {
    pub fn get(&self, fact: &Fact) -> Option<&str> {
        let value = match fact {
            Fact::Label(key) => self.metadata.labels.get(key),
            Fact::Claim(name) => self.claims.get(name),
        };
        value.map(Text::as_str)
    }

    fn keep_only(&mut self, facts: &BTreeSet<Fact>) {
        let meta = std::mem::take(&mut self.metadata);
        self.metadata = Meta {
            name: meta.name,
            uid: meta.uid,
            resource_version: meta.resource_version,
            labels: meta.labels,
            ..Meta::default()
        };
        (self.metadata.labels).retain(|key| facts.contains(&Fact::Label(key.into())));
        (self.claims).retain(|name| facts.contains(&Fact::Claim(name.into())));
    }
}

fn claims<'de, D: Deserializer<'de>>(from: D) -> Result<TextMap, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Status {
        #[serde(default, deserialize_with = "list")]
        cluster_claims: Vec<Claim>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Claim {
        name: Text,
        value: Text,
    }
    let claims = Status::deserialize(from)?.cluster_claims.into_iter();
    Ok(claims.map(|claim| (claim.name, claim.value)).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn only_what_templates_use_is_kept() {
        let cluster = |labels, claims| -> ClusterFacts {
            let metadata = json!({"name": "c", "uid": "u", "labels": labels});
            from_value(json!({"metadata": metadata, "status": {"clusterClaims": claims}})).unwrap()
        };
        let [a, b] = ["a", "b"].map(|name| json!({"name": name, "value": "claimed"}));
        let mut whole = cluster(json!({"a": "1", "b": "2"}), json!([a, b]));
        whole.metadata.annotations = [("note", "x")].into_iter().collect();
        whole.keep_only(&[Fact::Label("a".into()), Fact::Claim("b".into())].into());
        assert_eq!(whole, cluster(json!({"a": "1"}), json!([b])));
    }
}
