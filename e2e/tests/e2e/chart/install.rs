//! The chart on a real API server.

use std::fs;

use ocm_e2e::chart::{self, FOLDER, RELEASE};
use ocm_e2e::prelude::*;
use ocm_e2e::{CONTROLLER_NAMESPACE, Kind};

use super::{container, everything, name};

const PLACEMENT_KEY: &str = "open-cluster-management/global";
const STATUS_OBJECTS: [(Kind, &str); 3] = [
    (CMA, "addon-status"),
    (PLACEMENT, PLACEMENT_KEY),
    (CLUSTER_SET_BINDING, PLACEMENT_KEY),
];

/// The objects of KubeStellar's release that decide where agents run.
const THEIR_TEMPLATES: &str = "
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata: {name: global, namespace: open-cluster-management}
spec:
  clusterSets: [global]
  predicates: [{requiredClusterSelector: {labelSelector: {}}}]
---
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata: {name: global, namespace: open-cluster-management}
spec: {clusterSet: global}
";

#[tokio::test]
async fn it_adopts_the_status_addon_installs_and_leaves_the_agents() -> Result<()> {
    let hub = Hub::builder().for_pods().start().await?;
    let monitoring = ["ServiceMonitor", "PrometheusRule"].map(monitoring_crd);
    hub.install_crds(monitoring).await?;
    install_like_kubestellar(&hub).await?;
    let adopted = uids(&hub).await?;

    let install = ["install", RELEASE, FOLDER, "--server-side=true"];
    let refusal = hub.helm(&install, Some(&everything())).await.unwrap_err();
    assert!(
        refusal.to_string().contains("cannot be imported"),
        "{refusal}"
    );
    let adopt = [&install[..], &["--take-ownership", "--force-conflicts"]].concat();
    hub.helm(&adopt, Some(&everything())).await?;
    let deployments = hub.list(DEPLOYMENT).await?;
    assert_eq!(deployments.len(), 6);
    ensure_restricted(&hub, &deployments).await?;

    // Helm is made to forget their release, since uninstalling it would delete the Placement.
    let records = hub.list_labelled(SECRET, "owner=helm,name=theirs").await?;
    assert_eq!(records.len(), 1);
    hub.delete(SECRET, &key_of(&records[0])).await?;
    let switched_off = chart::values(&json!({"statusAddon": {"enabled": false}}));
    hub.helm(&["upgrade", RELEASE, FOLDER], Some(&switched_off))
        .await?;
    assert_eq!(uids(&hub).await?, adopted);
    hub.helm(&["upgrade", RELEASE, FOLDER], Some(&everything()))
        .await?;
    hub.helm(&["uninstall", RELEASE], None).await?;

    assert_eq!(uids(&hub).await?, adopted);
    assert_eq!(hub.list(DEPLOYMENT).await?, [Value::Null; 0]);
    let crds = hub
        .list_labelled(CRD, "app.kubernetes.io/part-of=ocm-controllers")
        .await?;
    assert_eq!(crds.len(), 3);
    assert!(
        crds.iter()
            .all(|crd| crd["metadata"]["deletionTimestamp"].is_null())
    );

    // No kubelet runs here, so this is how we know that the binaries take the pods' flags.
    for deployment in &deployments {
        let args = items(&container(deployment)["args"]).iter().map(text);
        let controller = hub.controller(name(deployment)).args(args).start().await?;
        controller.wait_leading().await?;
    }
    Ok(())
}

/// Its ClusterManagementAddOn is applied by a pod, outside the release.
async fn install_like_kubestellar(hub: &Hub) -> Result<()> {
    let folder = hub.folder().join("theirs");
    fs::create_dir_all(folder.join("templates"))?;
    fs::write(
        folder.join("Chart.yaml"),
        "{apiVersion: v2, name: theirs, version: 1.0.0}",
    )?;
    fs::write(folder.join("templates/all.yaml"), THEIR_TEMPLATES)?;
    hub.ensure_namespace("open-cluster-management").await?;
    hub.helm(&["install", "theirs", &folder.display().to_string()], None)
        .await?;
    Bundle::status_addon()?.apply(hub).await
}

async fn uids(hub: &Hub) -> Result<Vec<Value>> {
    let mut uids = Vec::new();
    for (kind, key) in STATUS_OBJECTS {
        uids.push(hub.get(kind, key).await?["metadata"]["uid"].take());
    }
    Ok(uids)
}

async fn ensure_restricted(hub: &Hub, deployments: &[Value]) -> Result<()> {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    hub.patch(
        NAMESPACE,
        CONTROLLER_NAMESPACE,
        json!({"metadata": {"labels": labels}}),
    )
    .await?;
    let try_pod = async |spec: &Value| {
        let pod = json!({"metadata": {"name": "trial"}, "spec": spec});
        let path = format!("{}?dryRun=All", POD.collection(CONTROLLER_NAMESPACE));
        hub.post(&path, &pod).await
    };
    eventually("the namespace refuses an unrestricted pod", async || {
        let mut spec = deployments[0]["spec"]["template"]["spec"].clone();
        spec["hostPID"] = json!(true);
        ensure!(try_pod(&spec).await.is_err());
        Ok(())
    })
    .await?;
    for deployment in deployments {
        try_pod(&deployment["spec"]["template"]["spec"]).await?;
    }
    Ok(())
}

fn monitoring_crd(kind: &str) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    json!({
        "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}
