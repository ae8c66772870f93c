//! The status add-on, with our lifecycle controller and alone beside upstream's add-on manager.

use ocm_e2e::prelude::*;
use ocm_e2e::{KUBE_CLIENT_SIGNER, Kind, parse_documents};

const BINARY: &str = "ocm-status-addon";
const NAME: &str = "addon-status";
const ROLE_KEY: &str = "cluster1/open-cluster-management:addon-status:agent";
const WORK_STATUS: Kind = Kind::new(
    "control.kubestellar.io/v1alpha1",
    "WorkStatus",
    "workstatuses",
);
const WORK_STATUS_CRD: &str = include_str!(
    "../../../charts/ocm-controllers/files/crds/workstatuses.control.kubestellar.io.yaml"
);

fn work_key(cluster: &str) -> String {
    format!("{cluster}/addon-{NAME}-deploy-0")
}

fn deployment(work: &Value) -> &Value {
    let manifests = items(&work["spec"]["workload"]["manifests"]);
    let found = manifests
        .iter()
        .find(|manifest| manifest["kind"] == "Deployment");
    found.unwrap_or(&Value::Null)
}

fn container(work: &Value) -> &Value {
    &deployment(work)["spec"]["template"]["spec"]["containers"][0]
}

async fn wait_image(hub: &Hub, cluster: &str, image: &str) -> Result<Value> {
    let runs = |work: &Value| container(work)["image"] == image;
    hub.wait_for(WORK, &work_key(cluster), &format!("runs {image}"), runs)
        .await
}

/// Creates or edits a config that moves the agent and mirrors its image, both to `target`.
async fn apply_config(hub: &Hub, name: &str, target: &str) -> Result<Value> {
    hub.apply(json!({
        "apiVersion": DEPLOYMENT_CONFIG.api_version, "kind": DEPLOYMENT_CONFIG.name,
        "metadata": {"namespace": "default", "name": name},
        "spec": {"agentInstallNamespace": target, "registries": [{"source": "ghcr.io", "mirror": target}]},
    }))
    .await
}

fn config_id(name: &str) -> Value {
    json!({
        "group": "addon.open-cluster-management.io", "resource": DEPLOYMENT_CONFIG.plural,
        "namespace": "default", "name": name,
    })
}

/// A reference as upstream's add-on manager writes it: with a hash only if it has one to copy.
fn reference(name: &str, hash: &Value) -> Value {
    let mut reference = config_id(name);
    reference["desiredConfig"] = json!({"namespace": "default", "name": name, "specHash": hash});
    reference
}

#[tokio::test]
async fn agents_are_installed_enrolled_configured_and_removed() -> Result<()> {
    let hub = Hub::builder().controller_manager().start().await?;
    hub.install_crds(parse_documents(WORK_STATUS_CRD)?).await?;
    let clusters = cluster_names(2);
    hub.add_clusters(&clusters).await?;
    let fleet = Fleet::start(&hub).enrolling();
    let status_addon = (hub.controller(BINARY))
        .env("STATUS_ADDDON_IMAGE_NAME", "ghcr.io/agent:1")
        .args(["--agent-v=2", "--agent-hub-qps=5.0"]);
    let lifecycle = hub
        .controller("ocm-addon-lifecycle")
        .arg("--uninstall-grace-period=0s");
    let _controllers = tokio::try_join!(status_addon.start(), lifecycle.start())?;

    Bundle::status_addon()?.install(&hub, &clusters).await?;
    Goal::new(&[NAME], &clusters).wait(&hub).await?;
    let work = wait_image(&hub, "cluster1", "ghcr.io/agent:1").await?;
    assert_eq!(
        items(&container(&work)["args"])[2..],
        [
            "--cluster-name=cluster1",
            "--addon-namespace=open-cluster-management-agent-addon",
            "--hub-qps=5",
            "--v=2"
        ]
    );

    // With its certificate, the agent reports in its own namespace and in no other.
    let csr = fleet.wait_csr("cluster1", NAME, KUBE_CLIENT_SIGNER).await?;
    let agent = hub.as_agent(&csr).await?;
    let report = |cluster: &str| {
        json!({
            "metadata": {"namespace": cluster, "name": "web"},
            "spec": {"sourceRef": {"group": "", "namespace": "", "kind": "Namespace", "name": "web"}},
        })
    };
    agent.create(WORK_STATUS, report("cluster1")).await?;
    let status = json!({"any": {"shape": [1]}});
    let reported = agent
        .patch_status(WORK_STATUS, "cluster1/web", status.clone())
        .await?;
    assert_eq!(reported["status"], status);
    let refusal = agent
        .create(WORK_STATUS, report("cluster2"))
        .await
        .unwrap_err();
    assert_eq!(ocm_e2e::Api::status_code(&refusal), Some(403));

    let rules = hub.get(ROLE, ROLE_KEY).await?["rules"].take();
    hub.patch(ROLE, ROLE_KEY, json!({"rules": []})).await?;
    hub.wait_for(ROLE, ROLE_KEY, "is repaired", |role| role["rules"] == rules)
        .await?;

    apply_config(&hub, "own", "first").await?;
    let own = json!({"spec": {"configs": [config_id("own")]}});
    hub.patch(ADDON, "cluster1/addon-status", own).await?;
    wait_image(&hub, "cluster1", "first/agent:1").await?;
    apply_config(&hub, "own", "second").await?;
    let work = wait_image(&hub, "cluster1", "second/agent:1").await?;
    assert_eq!(deployment(&work)["metadata"]["namespace"], "second");
    let has_moved = |addon: &Value| addon["status"]["namespace"] == "second";
    hub.wait_for(ADDON, "cluster1/addon-status", "has moved", has_moved)
        .await?;
    Goal::new(&[NAME], &clusters).wait(&hub).await?;

    // The lifecycle controller wrote every hash, and nothing undoes them.
    hub.assert_quiet_since(hub.settle().await?).await?;
    let writes = hub.requests()?.by(BINARY).on(CMA).writes();
    assert!(writes.is_empty(), "{writes}");

    fleet.set("cluster2", Behaviour::NotReady);
    hub.wait_condition(
        ADDON,
        "cluster2/addon-status",
        "Available",
        "ProbeUnavailable",
    )
    .await?;

    hub.place("open-cluster-management/global", &["cluster2"])
        .await?;
    hub.wait_gone(ROLE_BINDING, ROLE_KEY).await?;
    hub.wait_gone(ROLE, ROLE_KEY).await
}

/// The test plays upstream's add-on manager, which writes references and copies their hashes.
#[tokio::test]
async fn beside_upstreams_manager_it_fills_in_hashes_and_keeps_identities() -> Result<()> {
    let hub = Hub::start().await?;
    hub.add_clusters(&cluster_names(2)).await?;
    let _fleet = Fleet::start(&hub);
    let now = k8s_openapi::jiff::Timestamp::now();
    hub.create(LEASE, json!({
        "metadata": {"namespace": ocm_e2e::OCM_NAMESPACE, "name": "manager-lock"},
        "spec": {"holderIdentity": "upstream", "leaseDurationSeconds": 600, "renewTime": format!("{now:.6}")},
    }))
    .await?;

    apply_config(&hub, "fleet", "fleet").await?;
    apply_config(&hub, "own", "own").await?;
    let placement = json!({"namespace": "default", "name": "all", "configs": [config_id("fleet")]});
    let strategy = json!({"type": "Placements", "placements": [placement]});
    let definition = json!({"metadata": {"name": NAME}, "spec": {"installStrategy": strategy}});
    let uid = hub.create(CMA, definition).await?["metadata"]["uid"].take();
    hub.place("default/all", &cluster_names(2)).await?;
    let owner = json!({"apiVersion": CMA.api_version, "kind": CMA.name, "name": NAME, "uid": uid});
    for (cluster, configs) in [("cluster1", vec![]), ("cluster2", vec![config_id("own")])] {
        let metadata = json!({"namespace": cluster, "name": NAME, "ownerReferences": [owner]});
        hub.create(
            ADDON,
            json!({"metadata": metadata, "spec": {"configs": configs}}),
        )
        .await?;
    }
    // KubeStellar's controller gave this agent a random name.
    let group = "system:open-cluster-management:cluster:cluster1:addon:addon-status";
    let registrations = json!([{"signerName": KUBE_CLIENT_SIGNER, "subject": {
        "user": format!("{group}:agent:x7k2q"),
        "groups": [group, "system:open-cluster-management:addon:addon-status", "system:authenticated"],
    }}]);
    hub.patch_status(
        ADDON,
        "cluster1/addon-status",
        json!({"registrations": registrations}),
    )
    .await?;

    let start = || {
        hub.controller(BINARY)
            .args(["--leader-election=false", "--agent-image=ghcr.io/agent:1"])
            .start()
    };
    let controller = start().await?;
    let unknown = json!("");
    let rollout = json!({"namespace": "default", "name": "all", "configReferences": [reference("fleet", &unknown)]});
    hub.patch_status(CMA, NAME, json!({"installProgressions": [rollout]}))
        .await?;
    let hash_of = |definition: &Value| {
        definition["status"]["installProgressions"][0]["configReferences"][0]["desiredConfig"]["specHash"].clone()
    };
    let definition = hub
        .wait_for(CMA, NAME, "has a hash", |at| hash_of(at) != unknown)
        .await?;
    assert_eq!(
        hub.list(WORK).await?,
        [] as [Value; 0],
        "no config is referenced yet"
    );

    let hash = hash_of(&definition);
    for (cluster, config, hash) in [("cluster1", "fleet", &hash), ("cluster2", "own", &unknown)] {
        let status = json!({"configReferences": [reference(config, hash)]});
        hub.patch_status(ADDON, &format!("{cluster}/{NAME}"), status)
            .await?;
    }
    for (cluster, image) in [("cluster1", "fleet/agent:1"), ("cluster2", "own/agent:1")] {
        assert_eq!(
            wait_image(&hub, cluster, image).await?["metadata"]["generation"],
            1
        );
    }
    let addon = hub
        .wait_condition(ADDON, "cluster1/addon-status", "Available", "True")
        .await?;
    assert_eq!(addon["status"]["registrations"], registrations);

    let foreign = Csr {
        signer: "example.com/other".into(),
        ..Csr::new("cluster2", NAME)
    };
    let refused = foreign.file(&hub).await?.name;
    hub.wait_event(CSR, &refused, "example.com/other").await?;
    hub.delete(CSR, &refused).await?;

    hub.patch_status(
        ADDON,
        "cluster2/addon-status",
        json!({"kubeClientDriver": "token"}),
    )
    .await?;
    eventually("the token's account may report", async || {
        let account = "system:serviceaccount:cluster2:addon-status-agent";
        ensure!(
            hub.can(account, &[""; 0], "create", WORK_STATUS, "cluster2")
                .await?
        );
        Ok(())
    })
    .await?;

    // OCM marks the add-ons of a silent cluster; its return alone must bring the probe back.
    let connected = "ManagedClusterConditionAvailable";
    hub.set_condition(CLUSTER, "cluster1", connected, "Unknown", "Silent")
        .await?;
    hub.settle().await?;
    hub.set_condition(
        ADDON,
        "cluster1/addon-status",
        "Available",
        "Unknown",
        "Silent",
    )
    .await?;
    hub.assert_quiet_since(hub.mark()?).await?;
    hub.set_condition(CLUSTER, "cluster1", connected, "True", "Back")
        .await?;
    hub.wait_condition(ADDON, "cluster1/addon-status", "Available", "True")
        .await?;

    // A cluster's own config follows an edit. The fleet's waits for the manager's rollout.
    apply_config(&hub, "fleet", "edited").await?;
    apply_config(&hub, "own", "edited").await?;
    hub.wait_for(CMA, NAME, "has a new hash", |at| hash_of(at) != hash)
        .await?;
    wait_image(&hub, "cluster2", "edited/agent:1").await?;
    let at_rest = hub.settle().await?;
    let waiting = hub.get(WORK, &work_key("cluster1")).await?;
    assert_eq!(container(&waiting)["image"], "fleet/agent:1");

    controller.stop().await?;
    let _restarted = start().await?;
    hub.assert_quiet_since(at_rest).await
}
