//! An add-on that has a manager of its own, whose part the test plays.

use ocm_e2e::{ADDON_LABEL, KUBE_CLIENT_SIGNER};

use super::*;

const KEY: &str = "cluster1/own";
const HOSTING: &str = "addon.open-cluster-management.io/hosting-cluster-name";
const TEAM: &str = "addon.open-cluster-management.io/team";
const TOKEN_READY: &str = "TokenInfrastructureReady";

async fn annotate(hub: &Hub, kind: ocm_e2e::Kind, key: &str, annotations: Value) -> Result<Value> {
    let patch = json!({"metadata": {"annotations": annotations}});
    hub.patch(kind, key, patch).await
}

async fn hash_settings(hub: &Hub, hash: &str) -> Result<()> {
    let mut status = hub.get(CMA, "own").await?["status"].take();
    status["defaultconfigReferences"][0]["desiredConfig"]["specHash"] = hash.into();
    status["installProgressions"][0]["configReferences"][0]["desiredConfig"]["specHash"] =
        hash.into();
    hub.patch_status(CMA, "own", status).await?;
    Ok(())
}

#[tokio::test]
async fn hashes_hosting_annotations_and_tokens_are_served() -> Result<()> {
    let hub = Hub::start().await?;
    hub.add_clusters(&["cluster1", "host", "leaving"]).await?;
    let _fleet = Fleet::start(&hub);
    annotate(
        &hub,
        CLUSTER,
        "cluster1",
        json!({HOSTING: "host", TEAM: "a"}),
    )
    .await?;
    let held = json!({"metadata": {"finalizers": ["example.com/held"]}});
    hub.patch(CLUSTER, "leaving", held).await?;
    hub.delete(CLUSTER, "leaving").await?;
    hub.place(ALL, &["cluster1", "leaving"]).await?;
    let definition = json!({"metadata": {"name": "own"}, "spec": {
        "supportedConfigs": [{
            "resource": "configmaps", "defaultConfig": {"namespace": "default", "name": "settings"},
        }],
        "installStrategy": {"type": "Placements", "placements": [{"namespace": "default", "name": "all"}]},
    }});
    hub.create(CMA, definition).await?;
    let lifecycle = start(&hub, LIFECYCLE).await?;

    // The manager's hash is copied, and a known one is never replaced by none.
    wait_progression(
        &hub,
        "own",
        "Held",
        "configmaps/default/settings has no hash",
    )
    .await?;
    hash_settings(&hub, "h1").await?;
    let has_hash =
        |addon: &Value| addon["status"]["configReferences"][0]["desiredConfig"]["specHash"] == "h1";
    hub.wait_for(ADDON, KEY, "has the hash", has_hash).await?;
    hash_settings(&hub, "").await?;
    hub.settle().await?;
    assert!(has_hash(&hub.get(ADDON, KEY).await?));
    hash_settings(&hub, "h1").await?;

    // A hosted add-on completes by the work on its hosting cluster.
    let work = json!({
        "metadata": {
            "namespace": "host", "name": "addon-own-deploy-hosting-cluster1-0",
            "labels": {ADDON_LABEL: "own", "open-cluster-management.io/addon-namespace": "cluster1"},
            "annotations": {
                "open-cluster-management.io/config-spec-hash": r#"{"configmaps/default/settings":"h1"}"#,
            },
        },
        "spec": {"workload": {"manifests": [
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "own"}},
        ]}},
    });
    hub.create(WORK, work).await?;
    for applied in ["ManifestApplied", "HostingManifestApplied"] {
        hub.wait_condition(ADDON, KEY, "Progressing", &format!("WaitingFor{applied}"))
            .await?;
        hub.set_condition(ADDON, KEY, applied, "True", "AddonManifestApplied")
            .await?;
    }
    wait_completed(&hub, "own", 1).await?;
    assert_eq!(each(&hub, ADDON, "namespace").await?, ["cluster1"]);

    // Annotations follow the cluster's, also over a restart. The add-on's own stay.
    const OWN: &str = "addon.open-cluster-management.io/own";
    annotate(&hub, ADDON, KEY, json!({OWN: "x"})).await?;
    annotate(&hub, CLUSTER, "cluster1", json!({TEAM: "b"})).await?;
    let team = |addon: &Value| addon["metadata"]["annotations"][TEAM].clone();
    hub.wait_for(ADDON, KEY, "has the new team", |addon| team(addon) == "b")
        .await?;
    lifecycle.stop().await?;
    annotate(&hub, CLUSTER, "cluster1", json!({TEAM: null})).await?;
    let _lifecycle = start(&hub, LIFECYCLE).await?;
    let addon = hub
        .wait_for(ADDON, KEY, "has no team", |addon| team(addon).is_null())
        .await?;
    assert_eq!(addon["metadata"]["annotations"][OWN], "x");
    assert_eq!(addon["metadata"]["annotations"][HOSTING], "host");

    // An unlabelled binding of another role is in the way of the token's, until it goes.
    let (account, role) = ("cluster1/own-agent", "cluster1/own-token-role");
    let in_the_way = json!({
        "metadata": {"namespace": "cluster1", "name": "own-token-role"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"},
    });
    hub.create(ROLE_BINDING, in_the_way).await?;
    let registration = json!({"signerName": KUBE_CLIENT_SIGNER});
    let by_token = json!({"kubeClientDriver": "token", "registrations": [registration]});
    hub.patch_status(ADDON, KEY, by_token).await?;
    hub.wait_condition(ADDON, KEY, TOKEN_READY, "TokenInfrastructureApplyFailed")
        .await?;
    hub.delete(ROLE_BINDING, role).await?;
    let ready_with_current_uid = async || {
        let uid = hub.get(SERVICE_ACCOUNT, account).await?["metadata"]["uid"].take();
        let message = format!("ServiceAccount {account} (UID: {}) is ready", text(&uid));
        ensure!(condition(&hub.get(ADDON, KEY).await?, TOKEN_READY)["message"] == message);
        Ok(())
    };
    eventually("the account is announced", ready_with_current_uid).await?;

    // Drift is repaired, and only the cluster's own agent gets a token.
    hub.delete(SERVICE_ACCOUNT, account).await?;
    hub.patch(ROLE, role, json!({"rules": []})).await?;
    let intruded = json!({"metadata": {"labels": null}, "subjects": [
        {"kind": "Group", "name": "system:open-cluster-management:host"},
    ]});
    hub.patch(ROLE_BINDING, role, intruded).await?;
    eventually("a new account is announced", ready_with_current_uid).await?;
    let converged = hub.settle().await?;
    for (cluster, allowed) in [("cluster1", true), ("host", false)] {
        let agent = hub.as_user(
            "agent",
            &[format!("system:open-cluster-management:{cluster}")],
        );
        let path = format!("{}/token", SERVICE_ACCOUNT.path(account));
        let issued = agent.post(&path, &json!({"spec": {}})).await;
        assert_eq!(issued.is_ok(), allowed, "{cluster}");
    }
    hub.assert_quiet_since(converged).await?;

    hub.patch_status(ADDON, KEY, json!({"kubeClientDriver": "csr"}))
        .await?;
    hub.wait_for(ADDON, KEY, "has no token condition", |addon| {
        condition(addon, TOKEN_READY).is_null()
    })
    .await?;
    for (kind, key) in [
        (SERVICE_ACCOUNT, account),
        (ROLE, role),
        (ROLE_BINDING, role),
    ] {
        assert_eq!(hub.get_opt(kind, key).await?, None, "{kind}");
    }
    Ok(())
}
