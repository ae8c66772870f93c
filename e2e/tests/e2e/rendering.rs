//! Templates that are wrong, and templates that read their cluster.

use ocm_e2e::prelude::*;

const ADDON_YAML: &str = r#"
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: AddOnTemplate
metadata: {name: probe}
spec:
  addonName: probe
  agentSpec:
    workload:
      manifests:
        - apiVersion: v1
          kind: ConfigMap
          metadata: {name: probe, namespace: agents}
          data: {text: "{{CLUSTER_NAME}}|{{GREETING}}|{{ $labels.job }}", padding: "PADDING"}
        - apiVersion: apps/v1
          kind: Deployment
          metadata: {name: probe, namespace: agents, labels: {}}
          spec:
            template:
              spec:
                containers: [{name: probe, image: probe, args: null}]
---
apiVersion: addon.open-cluster-management.io/v1alpha1
kind: ClusterManagementAddOn
metadata: {name: probe}
spec:
  supportedConfigs:
    - {group: addon.open-cluster-management.io, resource: addontemplates, defaultConfig: {name: probe}}
    - {group: addon.open-cluster-management.io, resource: addondeploymentconfigs}
"#;

fn work_key(cluster: &str) -> String {
    format!("{cluster}/addon-probe-deploy-0")
}

fn rendered_text(work: &Value) -> &str {
    let manifests = items(&work["spec"]["workload"]["manifests"]).iter();
    let mut texts = manifests.filter_map(|manifest| manifest["data"]["text"].as_str());
    texts.next().unwrap_or_default()
}

async fn set_greeting(hub: &Hub, greeting: &str) -> Result<Value> {
    hub.apply(json!({
        "apiVersion": DEPLOYMENT_CONFIG.api_version, "kind": DEPLOYMENT_CONFIG.name,
        "metadata": {"namespace": "default", "name": "own"},
        "spec": {"agentInstallNamespace": "", "customizedVariables": [{"name": "GREETING", "value": greeting}]},
    }))
    .await
}

async fn wait_refusal(hub: &Hub, cluster: &str, cause: &str) -> Result<Value> {
    let is_refused = |addon: &Value| {
        let applied = condition(addon, "ManifestApplied");
        applied["status"] == "False" && text(&applied["message"]).contains(cause)
    };
    hub.wait_for(ADDON, &format!("{cluster}/probe"), cause, is_refused)
        .await
}

#[tokio::test]
async fn mistakes_stay_local_and_values_follow_their_cluster() -> Result<()> {
    let hub = Hub::start().await?;
    let clusters = cluster_names(3);
    hub.add_clusters(&clusters).await?;
    let _fleet = Fleet::start(&hub);
    let start = |name| hub.controller(name).arg("--leader-election=false").start();
    let _controllers = tokio::try_join!(start("ocm-addon-lifecycle"), start("ocm-template-addon"))?;
    let yaml = ADDON_YAML.replace("PADDING", &"{{GREETING}}".repeat(600));
    Bundle::parse(&yaml)?.install(&hub, &clusters).await?;
    let goal = Goal::new(&["probe"], &clusters);
    goal.wait(&hub).await?;

    let work = hub.get(WORK, &work_key("cluster1")).await?;
    assert_eq!(rendered_text(&work), "cluster1||{{ $labels.job }}");
    hub.wait_event(TEMPLATE, "probe", "GREETING").await?;
    assert_eq!(
        hub.events(TEMPLATE, "probe").await?.len(),
        1,
        "one Event for all clusters"
    );

    // One cluster's value grows past the limit, and another's annotation is malformed.
    set_greeting(&hub, &"x".repeat(1000)).await?;
    let own = json!({
        "group": "addon.open-cluster-management.io", "resource": DEPLOYMENT_CONFIG.plural,
        "namespace": "default", "name": "own",
    });
    hub.patch(ADDON, "cluster1/probe", json!({"spec": {"configs": [own]}}))
        .await?;
    let annotate = async |value: Value| {
        let annotations = json!({"open-cluster-management.io/image-registries": value});
        hub.patch(
            CLUSTER,
            "cluster2",
            json!({"metadata": {"annotations": annotations}}),
        )
        .await
    };
    annotate(json!("quay.io=mirror")).await?;
    let too_large = "AddOnTemplate probe: spec.agentSpec.workload.manifests[0] (ConfigMap agents/probe): it comes to more than";
    wait_refusal(&hub, "cluster1", too_large).await?;
    wait_refusal(&hub, "cluster2", "ManagedCluster cluster2: annotation").await?;
    hub.settle().await?;
    for cluster in &clusters {
        let work = hub.get(WORK, &work_key(cluster)).await?;
        assert_eq!(work["metadata"]["generation"], 1, "{cluster}");
    }
    let untouched = hub.get(ADDON, "cluster3/probe").await?;
    assert_eq!(condition(&untouched, "ManifestApplied")["status"], "True");

    set_greeting(&hub, "say \"hi\"\n").await?;
    annotate(Value::Null).await?;
    let is_mended = |work: &Value| rendered_text(work) == "cluster1|say \"hi\"\n|{{ $labels.job }}";
    hub.wait_for(WORK, &work_key("cluster1"), "has the greeting", is_mended)
        .await?;
    for cluster in &clusters {
        hub.wait_condition(
            ADDON,
            &format!("{cluster}/probe"),
            "ManifestApplied",
            "True",
        )
        .await?;
    }
    goal.wait(&hub).await?;
    // The API server dropped the null from the patched work, which is no reason to write again.
    hub.assert_quiet_since(hub.settle().await?).await?;

    labels_and_claims_reach_only_their_cluster(&hub).await
}

async fn labels_and_claims_reach_only_their_cluster(hub: &Hub) -> Result<()> {
    let label = async |cluster, key: &str, value: &str| {
        hub.patch(
            CLUSTER,
            cluster,
            json!({"metadata": {"labels": {key: value}}}),
        )
        .await
    };
    let use_text = async |text| {
        Bundle::parse(&ADDON_YAML.replace("{{CLUSTER_NAME}}|{{GREETING}}|{{ $labels.job }}", text))?
            .apply(hub)
            .await
    };
    let wait_text = async |cluster, wanted: &str| {
        hub.wait_for(WORK, &work_key(cluster), wanted, |work| {
            rendered_text(work) == wanted
        })
        .await
    };
    let work_writes = async |mark| -> Result<usize> {
        hub.settle().await?;
        Ok(hub.requests_since(mark)?.on(WORK).writes().len())
    };
    label("cluster1", "region", "eu").await?;
    label("cluster2", "region", "us").await?;
    let claims = json!({"clusterClaims": [{"name": "platform.example", "value": "AWS"}]});
    hub.patch_status(CLUSTER, "cluster1", claims).await?;

    use_text("{{CLUSTER_LABEL:region}}").await?;
    wait_text("cluster1", "eu").await?;
    wait_text("cluster2", "us").await?;
    wait_refusal(hub, "cluster3", "cluster3 has no label region").await?;

    let mark = hub.settle().await?;
    label("cluster1", "unused", "x").await?;
    label("cluster3", "region", "ap").await?;
    wait_text("cluster3", "ap").await?;
    assert_eq!(work_writes(mark).await?, 1);

    // The claim was not cached, and must not pass for missing.
    let mark = hub.mark()?;
    use_text("{{CLUSTER_CLAIM:platform.example|none}}").await?;
    wait_text("cluster1", "AWS").await?;
    wait_text("cluster2", "none").await?;
    wait_text("cluster3", "none").await?;
    assert_eq!(work_writes(mark).await?, 3);
    Ok(())
}
