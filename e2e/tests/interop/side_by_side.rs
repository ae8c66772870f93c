//! Our role and set controllers beside upstream's, which no gate turns off.

use ocm_e2e::Mark;
use ocm_e2e::prelude::*;

use crate::stack::Stack;

const WORK_ROLE: &str = "open-cluster-management:managedcluster:work";
const REGISTRATION_ROLE: &str = "open-cluster-management:managedcluster:registration";

/// Disturbs what both sides look after, and returns the point from which they must agree.
pub async fn converge(stack: &Stack<'_>) -> Result<Mark> {
    let hub = stack.hub;
    for set in ["global", "missing"] {
        let binding =
            json!({"metadata": {"namespace": "default", "name": set}, "spec": {"clusterSet": set}});
        hub.create(CLUSTER_SET_BINDING, binding).await?;
    }
    let selector =
        json!({"selectorType": "LabelSelector", "labelSelector": {"matchLabels": {"no": "such"}}});
    let elsewhere = json!({"spec": {"clusterSelector": selector}});
    hub.patch(CLUSTER_SET, "default", elsewhere).await?;
    hub.delete(CLUSTER_SET, "global").await?;
    hub.patch(CLUSTER_ROLE, WORK_ROLE, json!({"rules": []}))
        .await?;
    hub.delete(CLUSTER_ROLE, REGISTRATION_ROLE).await?;

    for role in [WORK_ROLE, REGISTRATION_ROLE] {
        hub.wait_for(CLUSTER_ROLE, role, "has rules", |role| {
            !items(&role["rules"]).is_empty()
        })
        .await?;
    }
    // Upstream's admission webhook does not run, so only we can have put them in `default`.
    for set in ["default", "global"] {
        hub.wait_for(CLUSTER_SET, set, "holds both clusters", |set| {
            condition(set, "ClusterSetEmpty")["message"] == "2 ManagedClusters selected"
        })
        .await?;
    }
    for (key, bound) in [("default/global", "True"), ("default/missing", "False")] {
        hub.wait_condition(CLUSTER_SET_BINDING, key, "Bound", bound)
            .await?;
    }
    stack.settle().await
}

/// Upstream goes over the sets every 10 seconds, so the rest of the run holds many such passes.
pub fn ensure_no_write_since(hub: &Hub, agreed: Mark) -> Result<()> {
    let writes = hub.requests_since(agreed)?.writes().filter(|write| {
        [CLUSTER_SET.plural, CLUSTER_SET_BINDING.plural].contains(&write.resource.as_str())
            || [WORK_ROLE, REGISTRATION_ROLE].contains(&write.name.as_str())
            || (write.resource == CLUSTER.plural && write.controller == "ocm-clusterset")
    });
    ensure!(writes.is_empty(), "the two sides disagree:\n{writes}");
    Ok(())
}
