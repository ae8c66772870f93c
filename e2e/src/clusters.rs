//! Stands in for upstream's registration and placement controllers.

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::api::new_condition;
use crate::kind::{self, split_key};
use crate::{Api, key_of};

const CLUSTERS_PER_DECISION: usize = 100;
const PLACEMENT_LABEL: &str = "cluster.open-cluster-management.io/placement";

/// `cluster1` to `cluster<count>`.
pub fn cluster_names(count: usize) -> Vec<String> {
    (1..=count)
        .map(|number| format!("cluster{number}"))
        .collect()
}

impl Api {
    /// Creates ManagedClusters that are accepted, joined and available, each with its namespace.
    pub async fn add_clusters(&self, names: &[impl AsRef<str>]) -> Result<()> {
        stream::iter(names)
            .map(Ok)
            .try_for_each_concurrent(8, |name| self.add_cluster(name.as_ref()))
            .await
    }

    pub async fn add_cluster(&self, name: &str) -> Result<()> {
        self.ensure_namespace(name).await?;
        let conditions = [
            (
                "HubAcceptedManagedCluster",
                "HubClusterAdminAccepted",
                "Accepted by hub cluster admin",
            ),
            (
                "ManagedClusterJoined",
                "ManagedClusterJoined",
                "Managed cluster joined",
            ),
            (
                "ManagedClusterConditionAvailable",
                "ManagedClusterAvailable",
                "Managed cluster is available",
            ),
        ]
        .map(|(type_, reason, message)| new_condition(type_, "True", reason, message));
        let cluster = json!({
            "metadata": {"name": name},
            "spec": {"hubAcceptsClient": true},
            "status": {"conditions": conditions},
        });
        self.create(kind::CLUSTER, cluster).await?;
        Ok(())
    }

    /// Makes the Placement `namespace/name` select exactly these clusters, creating it and its
    /// namespace if need be.
    pub async fn place(&self, key: &str, clusters: &[impl AsRef<str>]) -> Result<()> {
        self.place_groups(key, &[("", clusters)]).await
    }

    /// The same with decision groups, each a name (which may be empty) and its clusters. Writes as
    /// the placement controller does: one decision after another, then the Placement's status.
    pub async fn place_groups(
        &self,
        key: &str,
        groups: &[(&str, &[impl AsRef<str>])],
    ) -> Result<()> {
        let (namespace, name) = split_key(key);
        let placement = match self.get_opt(kind::PLACEMENT, key).await? {
            Some(placement) => placement,
            None => {
                self.ensure_namespace(namespace).await?;
                self.create(
                    kind::PLACEMENT,
                    json!({"metadata": {"namespace": namespace, "name": name}, "spec": {}}),
                )
                .await?
            }
        };

        let mut written = Vec::new();
        let mut group_statuses = Vec::new();
        for (index, (group, clusters)) in groups.iter().enumerate() {
            let mut clusters: Vec<_> = clusters.iter().map(AsRef::as_ref).collect();
            clusters.sort_unstable();
            let first = written.len();
            // A group with no clusters still has one decision.
            for chunk in clusters
                .chunks(CLUSTERS_PER_DECISION)
                .chain(clusters.is_empty().then_some(&[][..]))
            {
                let decision_name = format!("{name}-decision-{}", written.len() + 1);
                self.apply(decision(&placement, &decision_name, (index, group), chunk))
                    .await?;
                written.push(decision_name);
            }
            group_statuses.push(json!({
                "decisionGroupIndex": index,
                "decisionGroupName": group,
                "decisions": written[first..],
                "clusterCount": clusters.len(),
            }));
        }
        for existing in self.list_in(kind::DECISION, namespace).await? {
            let metadata = &existing["metadata"];
            if metadata["labels"][PLACEMENT_LABEL] == name
                && !written.iter().any(|name| metadata["name"] == **name)
            {
                self.delete(kind::DECISION, &key_of(&existing)).await?;
            }
        }

        let selected: usize = groups.iter().map(|(_, clusters)| clusters.len()).sum();
        let (status, reason, message) = match selected {
            0 => (
                "False",
                "NoManagedClusterMatched",
                "No ManagedCluster matches any of the cluster predicate",
            ),
            _ => (
                "True",
                "AllDecisionsScheduled",
                "All cluster decisions scheduled",
            ),
        };
        let status = json!({
            "numberOfSelectedClusters": selected,
            "decisionGroups": group_statuses,
            "conditions": [
                new_condition("PlacementMisconfigured", "False", "Succeedconfigured", "Placement configurations check pass"),
                new_condition("PlacementSatisfied", status, reason, message),
            ],
        });
        self.patch_status(kind::PLACEMENT, key, status).await?;
        Ok(())
    }
}

fn decision(
    placement: &Value,
    name: &str,
    (group_index, group_name): (usize, &str),
    clusters: &[&str],
) -> Value {
    let owner = &placement["metadata"];
    let decisions: Vec<_> = clusters
        .iter()
        .map(|cluster| json!({"clusterName": cluster, "reason": ""}))
        .collect();
    json!({
        "apiVersion": kind::DECISION.api_version,
        "kind": kind::DECISION.name,
        "metadata": {
            "namespace": owner["namespace"],
            "name": name,
            "labels": {
                PLACEMENT_LABEL: owner["name"],
                "cluster.open-cluster-management.io/decision-group-index": group_index.to_string(),
                "cluster.open-cluster-management.io/decision-group-name": group_name,
            },
            "ownerReferences": [{
                "apiVersion": kind::PLACEMENT.api_version,
                "kind": kind::PLACEMENT.name,
                "name": owner["name"],
                "uid": owner["uid"],
                "controller": true,
                "blockOwnerDeletion": true,
            }],
        },
        "status": {"decisions": decisions},
    })
}
