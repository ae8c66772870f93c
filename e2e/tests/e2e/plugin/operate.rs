//! `status`, `pause`, `resume`, `rollback` and `preflight`.

use ocm_e2e::{chart, plugin};

use super::*;

async fn apply(hub: &Hub, version: u32) -> Result<()> {
    for object in example(version)? {
        hub.apply(object).await?;
    }
    Ok(())
}

async fn wait_shown(hub: &Hub, args: &[&str], words: &str) -> Result<()> {
    eventually(&format!("{args:?} shows {words:?}"), async || {
        let shown = hub.plugin(args).await?.text(0)?;
        ensure!(shown.contains(words), "{shown}");
        Ok(())
    })
    .await
}

#[tokio::test]
async fn a_bad_rollout_is_explained_and_rolled_back() -> Result<()> {
    let hub = Hub::start().await?;
    let clusters = cluster_names(3);
    hub.add_clusters(&clusters).await?;
    let (clusters, fleet) = (&clusters[..2], Fleet::start(&hub));
    hub.place("default/all", clusters).await?;
    hub.grant_for(&example(1)?).await?;
    let (lifecycle, template) = start_controllers(&hub).await?;
    apply(&hub, 1).await?;
    converge(&hub, clusters, "-v1").await?;
    let run = async |args: &[&str], code| hub.plugin(args).await?.text(code);
    let why = |cluster| ["status", GREETER, "--cluster", cluster];
    assert_has(
        &run(&why("cluster1"), 0).await?,
        "greeter on cluster1: ready",
    );
    assert_has(
        &run(&why("cluster3"), 0).await?,
        "not selected by default/all",
    );
    assert_has(&run(&["status", "typo"], 2).await?, "typo does not exist");
    assert_has(
        &run(&["rollback", GREETER], 2).await?,
        "last known good configs already",
    );

    // While paused, a new version reaches no cluster.
    let watching = plugin::command(Some(&hub), &["status", "--watch"]).await?;
    let watching = hub.spawn("watch", watching.into_std())?;
    let wait_watched = async |words: &str| {
        let is_shown = async || {
            watching
                .logs()
                .contains(words)
                .then_some(())
                .context("not yet")
        };
        watching.wait_until(words, is_shown).await
    };
    wait_watched("Complete").await?;
    run(&["pause", GREETER], 0).await?;
    wait_watched("Paused").await?;
    drop(watching);
    fleet.set("cluster2", Behaviour::ApplyFails);
    apply(&hub, 2).await?;
    hub.settle().await?;
    let status = hub.plugin(&["status", "-o", "json"]).await?.json(0)?;
    assert_eq!(status["addons"][0]["placements"][0]["waiting"], 2);
    assert_has(
        &run(&why("cluster1"), 0).await?,
        "waits for a change: The add-on is paused",
    );

    // Resumed, it sticks on one.
    run(&["resume", GREETER], 0).await?;
    wait_shown(&hub, &why("cluster2"), "simulated failure").await?;
    wait_shown(
        &hub,
        &["status", GREETER],
        "(AddonManifestAppliedFailed) on 1 cluster (cluster2)",
    )
    .await?;

    // There is no way back to a config that has been deleted or edited.
    hub.delete(TEMPLATE, "greeter-v1").await?;
    assert_has(
        &run(&["rollback", GREETER], 2).await?,
        "greeter-v1 does not exist",
    );
    let mut edited = example(2)?.remove(0);
    edited["metadata"]["name"] = "greeter-v1".into();
    hub.apply(edited).await?;
    assert_has(
        &run(&["rollback", GREETER], 2).await?,
        "greeter-v1 has been edited",
    );
    hub.apply(example(1)?.remove(0)).await?;
    for flags in [&["--dry-run"][..], &[]] {
        let done = run(&[&["rollback", GREETER], flags].concat(), 0).await?;
        assert_has(&done, "from greeter-v2 to greeter-v1");
    }
    fleet.set_all(Behaviour::default());
    converge(&hub, clusters, "-v1").await?;

    // A converged hub needs no write, and the chart takes the values as they are.
    assert_has(
        &run(&["preflight"], 0).await?,
        "2 unchanged. 0 agents would restart",
    );
    tokio::try_join!(lifecycle.stop(), template.stop())?;
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "writer"});
    let registration = json!([
        {"type": "KubeClient", "kubeClient": {"hubPermissions": [
            {"type": "CurrentCluster", "currentCluster": {"clusterRoleName": "reader"}},
            {"type": "SingleNamespace", "singleNamespace": {"namespace": "default", "roleRef": role}},
        ]}},
        {"type": "CustomSigner", "customSigner": {"signerName": "example.com/agents", "signingCA": {"name": "ca"}}},
    ]);
    let mut spec = example(2)?[0]["spec"].take();
    spec["registration"] = registration;
    hub.patch(TEMPLATE, "greeter-v1", json!({"spec": spec}))
        .await?;
    let shown = run(&["preflight"], 1).await?;
    for words in [
        "2 agents would restart",
        "*** (after)",
        "create RoleBinding default/",
        "update ClusterManagementAddOn greeter",
    ] {
        assert_has(&shown, words);
    }
    let values = hub
        .plugin(&["preflight", "--helm-values", "-o", "json"])
        .await?
        .json(0)?;
    let expected = json!({"templateAddon": {
        "bindableRoles": ["reader", {"namespace": "default", "name": "writer"}],
        "signers": ["example.com/agents"],
        "signingCAs": [{"name": "ca"}],
    }});
    assert_eq!(values, expected);
    assert_has(
        &json!(chart::render(&chart::values(&values)).await?).to_string(),
        "example.com/agents",
    );

    // What a cluster writes cannot drive the terminal.
    let condition = json!({
        "type": "Available", "status": "False", "reason": "Bad", "message": "\u{1b}[2Jgone\u{9b}",
        "lastTransitionTime": "2020-01-01T00:00:00Z",
    });
    hub.patch_status(
        ADDON,
        "cluster1/greeter",
        json!({"conditions": [condition]}),
    )
    .await?;
    assert_has(&run(&why("cluster1"), 0).await?, r"\u{1b}[2Jgone\u{9b}");
    Ok(())
}
