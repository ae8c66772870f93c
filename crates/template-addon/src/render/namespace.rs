//! Moving an agent to the config's `agentInstallNamespace`.
//!
//! Upstream's `namespaceDecorator` moves every namespace it meets, `kube-system` included. Here
//! only the agent's own move.

use std::{collections::HashSet, sync::Arc};

use ocm_agent::{
    manifest::{Manifest, ManifestId, ORPHAN_ANNOTATION},
    manifest_config::ResourceIdentifier,
};
use ocm_core::{
    Text,
    api::{addon::DEFAULT_INSTALL_NAMESPACE, kinds::RBAC_GROUP},
};
use serde_json::json;

use super::draft::{Draft, pod_spec};

#[derive(Default)]
pub struct Relocation<'a> {
    from: HashSet<Text>,
    /// Empty when nothing is overridden.
    to: &'a str,
}

impl<'a> Relocation<'a> {
    pub fn new(to: Option<&'a str>, drafts: &[Draft<'_>]) -> Self {
        let Some(to) = to else {
            return Self::default();
        };
        let ids = || drafts.iter().map(|draft| &draft.id);
        let with_pods = ids().filter(|id| pod_spec(id).is_some());
        let mut from: HashSet<_> = with_pods.filter_map(namespace_of).collect();
        if from.is_empty() {
            let all: HashSet<_> = ids().filter_map(namespace_of).collect();
            match all.len() {
                ..=1 => from = all,
                // Moving any other would merge two.
                _ if all.contains(to) => return Self { from, to },
                _ => {}
            }
        }
        from.insert(DEFAULT_INSTALL_NAMESPACE.into());
        Self { from, to }
    }

    pub fn move_manifest(&self, draft: &mut Draft<'_>) {
        if self.from.is_empty() {
            return;
        }
        let id = draft.id.clone();
        let moves = self.from.contains(&id.namespace);
        if moves {
            draft.set("/metadata", "namespace", self.to);
        }
        if id.is("", "Namespace") && self.from.contains(&id.name) {
            draft.set("/metadata", "name", self.to);
        }
        // A subject without a namespace is in its RoleBinding's; a ClusterRoleBinding's needs one.
        let unset_moves = match (id.group(), id.kind.as_str()) {
            (RBAC_GROUP, "RoleBinding") => moves,
            (RBAC_GROUP, "ClusterRoleBinding") => true,
            _ => return,
        };
        let subjects: Vec<_> = (draft.items("/subjects"))
            .filter(|(_, subject)| subject["kind"] == "ServiceAccount")
            .filter(|(_, subject)| match subject["namespace"].as_str() {
                None | Some("") => unset_moves,
                Some(namespace) => self.from.contains(namespace),
            })
            .map(|(at, _)| at)
            .collect();
        for subject in subjects {
            draft.set(&subject, "namespace", self.to);
        }
    }

    /// The target's Namespace, for a template whose own Namespaces all stay.
    ///
    /// Upstream renames those to the target. If the target then left the work at a takeover, the
    /// cluster would delete it with all that it holds, other add-ons' agents included.
    pub fn missing_target(&self, manifests: &[Arc<Manifest>]) -> Option<Manifest> {
        let ids = manifests.iter().map(|manifest| manifest.id());
        let mut namespaces = ids.filter(|id| id.is("", "Namespace")).peekable();
        let is_missing = !self.to.is_empty()
            && namespaces.peek().is_some()
            && namespaces.all(|id| id.name != self.to);
        is_missing.then(|| {
            Manifest::new(json!({
                "apiVersion": "v1",
                "kind": "Namespace",
                "metadata": {"name": self.to, "annotations": {ORPHAN_ANNOTATION: ""}},
            }))
        })
    }

    pub fn move_identifier(&self, id: &mut ResourceIdentifier) {
        let is_namespace = id.group.is_empty() && id.resource == "namespaces";
        let namespace = if is_namespace {
            &mut id.name
        } else {
            &mut id.namespace
        };
        if self.from.contains(namespace) {
            *namespace = self.to.into();
        }
    }
}

/// The namespace that an object is in, or is.
fn namespace_of(id: &ManifestId) -> Option<Text> {
    let namespace = if id.is("", "Namespace") {
        &id.name
    } else {
        &id.namespace
    };
    (!namespace.is_empty()).then(|| namespace.clone())
}
