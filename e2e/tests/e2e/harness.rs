//! The other tests are only as good as the hub and the fleet that they run on.

use ocm_e2e::prelude::*;
use ocm_e2e::{Api, KUBE_CLIENT_SIGNER};

const WORK_AND_ADDON: &str = r#"
apiVersion: work.open-cluster-management.io/v1
kind: ManifestWork
metadata: {namespace: cluster1, name: hello}
spec:
  workload:
    manifests:
      - {apiVersion: apps/v1, kind: Deployment, metadata: {namespace: a, name: agent}, spec: {replicas: 2}}
      - {apiVersion: batch/v1, kind: Job, metadata: {namespace: a, name: hook}}
  manifestConfigs:
    - resourceIdentifier: {group: apps, resource: deployments, namespace: a, name: "ag*"}
      feedbackRules: [{type: WellKnownStatus}]
    - resourceIdentifier: {group: batch, resource: jobs, namespace: a, name: hook}
      feedbackRules: [{type: WellKnownStatus}]
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ManagedClusterAddOn
metadata: {namespace: cluster1, name: hello}
spec: {}
status:
  registrations:
    - signerName: kubernetes.io/kube-apiserver-client
      subject: {user: agent, groups: [one, two]}
"#;

fn feedback_names(work: &Value) -> Vec<&str> {
    items(&work["status"]["resourceStatus"]["manifests"])
        .iter()
        .flat_map(|manifest| items(&manifest["statusFeedback"]["values"]))
        .map(|value| text(&value["name"]))
        .collect()
}

#[tokio::test]
async fn the_hub_and_fleet_act_like_real_ones() -> Result<()> {
    let hub = Hub::builder().controller_manager().start().await?;
    let fleet = Fleet::start(&hub).enrolling();
    hub.add_clusters(&["cluster1"]).await?;
    hub.apply_yaml(WORK_AND_ADDON).await?;

    // Agents report what their behaviour implies.
    let work = hub
        .wait_condition(WORK, "cluster1/hello", "Available", "True")
        .await?;
    assert_eq!(
        work["spec"]["manifestConfigs"][0]["feedbackScrapeType"],
        "Poll"
    );
    assert_eq!(condition(&work, "Applied")["observedGeneration"], 1);
    assert_eq!(
        feedback_names(&work),
        [
            "ReadyReplicas",
            "Replicas",
            "AvailableReplicas",
            "JobComplete",
            "JobSucceeded"
        ]
    );
    fleet.set("cluster1", Behaviour::NotReady);
    hub.wait_for(WORK, "cluster1/hello", "has no ready replica", |work| {
        feedback_names(work) == ["Replicas", "JobComplete", "JobSucceeded"]
    })
    .await?;
    fleet.set_all(Behaviour::ApplyFails);
    hub.wait_condition(WORK, "cluster1/hello", "Applied", "False")
        .await?;

    // Kubernetes signs an agent's request, and the certificate carries every group.
    let csr = fleet
        .wait_csr("cluster1", "hello", KUBE_CLIENT_SIGNER)
        .await?;
    let approved = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    let request = hub
        .merge(&format!("{}/approval", CSR.path(&csr.name)), &approved)
        .await?;
    assert_eq!(
        request["spec"]["username"],
        "system:open-cluster-management:cluster1:klusterlet"
    );
    let agent = hub.as_agent(&csr).await?;
    let review = agent
        .post(
            "/apis/authentication.k8s.io/v1/selfsubjectreviews",
            &json!({}),
        )
        .await?;
    assert_eq!(
        review["status"]["userInfo"]["groups"],
        json!(["one", "two", "system:authenticated"])
    );
    assert_eq!(
        Api::status_code(&agent.list(WORK).await.unwrap_err()),
        Some(403)
    );
    assert!(!hub.can("agent", &["one"], "list", WORK, "cluster1").await?);

    // Decisions hold 100 clusters each, and go when no longer needed.
    hub.place("fleet/all", &cluster_names(101)).await?;
    let placement = hub.get(PLACEMENT, "fleet/all").await?;
    assert_eq!(
        placement["status"]["decisionGroups"][0]["decisions"],
        json!(["all-decision-1", "all-decision-2"])
    );
    hub.place("fleet/all", &cluster_names(0)).await?;
    assert_eq!(
        hub.list(DECISION)
            .await?
            .iter()
            .map(key_of)
            .collect::<Vec<_>>(),
        ["fleet/all-decision-1"]
    );
    hub.delete(PLACEMENT, "fleet/all").await?;
    hub.wait_gone(DECISION, "fleet/all-decision-1").await?;

    // The audit log sees a controller's identity and no other.
    hub.make_administrator("default", "probe").await?;
    let mark = hub.settle().await?;
    let kubeconfig =
        kube::config::Kubeconfig::read_from(hub.account_kubeconfig("default", "probe").await?)?;
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    config.proxy_url = None;
    let probe = Api::new(config.try_into()?);
    probe.get(CLUSTER, "cluster1").await?;
    hub.assert_quiet_since(mark).await?;
    probe.delete(WORK, "cluster1/hello").await?;
    assert!(hub.assert_quiet_since(mark).await.is_err());
    let requests = hub.requests_since(mark)?;
    assert_eq!(
        (
            requests.len(),
            requests.by("probe").reads().len(),
            requests.on(WORK).writes().len()
        ),
        (2, 1, 1)
    );
    Ok(())
}
