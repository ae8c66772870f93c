//! What `diff` predicts is what the controllers write after `kubectl apply`.

use std::collections::BTreeMap;
use std::fs;

use ocm_e2e::assets;
use tokio::process::Command;

use super::*;

fn write_file(hub: &Hub, objects: &[Value]) -> Result<String> {
    let path = hub.folder().join("addon.yaml");
    fs::write(&path, serde_saphyr::to_string_multiple(objects)?)?;
    Ok(path.display().to_string())
}

async fn kubectl_apply(hub: &Hub, file: &str) -> Result<()> {
    let mut kubectl = Command::new(assets::program("kubectl").await?);
    kubectl
        .arg("--kubeconfig")
        .arg(hub.kubeconfig())
        .arg("--cache-dir")
        .arg(hub.folder());
    let output = kubectl.args(["apply", "-f", file]).output().await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

/// The add-on's objects for each cluster, as `diff` names them.
type Objects = BTreeMap<(String, String), Value>;

async fn observe(hub: &Hub) -> Result<Objects> {
    let mut objects = Objects::new();
    for kind in [ADDON, WORK, ROLE_BINDING] {
        for object in hub.list(kind).await? {
            let cluster = text(&object["metadata"]["namespace"]);
            let manifests = items(&object["spec"]["workload"]["manifests"]).iter();
            let named = manifests.map(|manifest| (text(&manifest["kind"]), manifest));
            for (kind, object) in named.chain([(kind.name, &object)]) {
                let title = format!("{kind} {}", key_of(object));
                objects.insert((cluster.to_owned(), title), compared(kind, object));
            }
        }
    }
    Ok(objects)
}

/// Manifests are compared whole, and the hub's objects in the fields that are not the server's.
fn compared(kind: &str, object: &Value) -> Value {
    let (metadata, status) = (&object["metadata"], &object["status"]);
    let configs = items(&status["configReferences"])
        .iter()
        .map(|at| &at["desiredConfig"]);
    let probed = items(&object["spec"]["manifestConfigs"]).iter();
    let probed = probed.map(|at| {
        [
            &at["resourceIdentifier"],
            &at["feedbackRules"],
            &at["updateStrategy"],
        ]
    });
    match kind {
        "ManagedClusterAddOn" => json!([
            object["spec"],
            Vec::from_iter(configs),
            status["namespace"],
            status["registrations"]
        ]),
        "ManifestWork" => json!([
            metadata["labels"],
            metadata["annotations"],
            Vec::from_iter(probed)
        ]),
        "RoleBinding" => json!([metadata["labels"], object["roleRef"], object["subjects"]]),
        "Secret" => metadata.clone(),
        _ => object.clone(),
    }
}

fn predicted(mut objects: Objects, addon: &Value) -> Result<Objects> {
    for group in items(&addon["groups"]) {
        for cluster in items(&group["clusters"]).iter().map(text) {
            if group["effect"] == "uninstall" {
                objects.retain(|(held, _), _| held != cluster);
            }
            let changes = group["objects"].to_string().replace("<cluster>", cluster);
            for change in serde_json::from_str::<Vec<Value>>(&changes)? {
                let key = (cluster.to_owned(), text(&change["object"]).to_owned());
                let kind = text(&change["object"])
                    .split(' ')
                    .next()
                    .unwrap_or_default();
                match change.get("after") {
                    Some(after) => objects.insert(key, compared(kind, after)),
                    None => objects.remove(&key),
                };
            }
        }
    }
    Ok(objects)
}

/// Runs `diff`, applies the file, and waits until the fleet is exactly as predicted.
async fn predict_and_apply(hub: &Hub, objects: &[Value]) -> Result<Value> {
    let (file, before) = (write_file(hub, objects)?, observe(hub).await?);
    let stored = async || {
        tokio::try_join!(
            hub.list(TEMPLATE),
            hub.list(DEPLOYMENT_CONFIG),
            hub.list(CMA)
        )
    };
    let untouched = stored().await?;
    let mut report = hub
        .plugin(&["diff", "-f", &file, "-o", "json"])
        .await?
        .json(1)?;
    assert_has(&report.to_string(), GREETER);
    assert_eq!(stored().await?, untouched);

    let addon = report["addons"][0].take();
    let expected = predicted(before, &addon)?;
    kubectl_apply(hub, &file).await?;
    let check = async || {
        let found = observe(hub).await?;
        for key in found.keys().chain(expected.keys()) {
            let (found, expected) = (json!(found.get(key)), json!(expected.get(key)));
            ensure!(
                found == expected,
                "{key:?} is\n{found}\nand not\n{expected}"
            );
        }
        Ok(())
    };
    eventually("the fleet is as predicted", check).await?;
    hub.settle().await?;
    check().await?;
    hub.plugin(&["diff", "-f", &file]).await?.text(0)?;
    Ok(addon)
}

fn totals(addon: &Value) -> Value {
    let counts = ["installs", "updates", "uninstalls", "restarts"].map(|name| &addon[name]);
    json!([counts, items(&addon["groups"]).len()])
}

#[tokio::test]
async fn the_controllers_write_what_diff_predicts() -> Result<()> {
    let hub = Hub::builder().controller_manager().start().await?;
    let clusters = cluster_names(3);
    hub.add_clusters(&clusters).await?;
    hub.place("default/all", &clusters).await?;
    hub.place("default/fewer", &clusters[..2]).await?;
    let _fleet = Fleet::start(&hub);
    let mut objects = example(1)?;
    hub.grant_for(&objects).await?;
    let _controllers = start_controllers(&hub).await?;

    // A first install. The hashes depend on the server's defaults, and a namespace is new.
    let id = json!({"group": "apps", "resource": "deployments", "namespace": "a", "name": "b"});
    objects[0]["spec"]["agentSpec"]["manifestConfigs"] = json!([{"resourceIdentifier": id, "updateStrategy": {"type": "ServerSideApply", "serverSideApply": {}}}]);
    objects[1]["metadata"]["namespace"] = "configs".into();
    objects[1]["spec"]["nodePlacement"] = json!({"nodeSelector": {"disk": "ssd"}});
    objects[3]["spec"]["supportedConfigs"][1]["defaultConfig"]["namespace"] = "configs".into();
    let namespace =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "configs"}});
    let addon = predict_and_apply(&hub, &[&[namespace], &objects[..]].concat()).await?;
    assert_eq!(totals(&addon), json!([[3, 0, 0, 0], 1]));

    // With no hub, `render` comes to the same work and the same hashes.
    let file = write_file(&hub, &objects)?;
    let rendered = ocm_e2e::plugin::run(None, &["render", "-f", &file, "-o", "json"])
        .await?
        .json(0)?;
    let work = hub.get(WORK, "cluster1/addon-greeter-deploy-0").await?;
    for part in ["/metadata/annotations", "/spec/workload"] {
        assert_eq!(rendered["items"][0].pointer(part), work.pointer(part));
    }

    // Apply drops a field that the file has lost, and keeps one that somebody else has set.
    let mirrors = json!({"spec": {"registries": [{"mirror": "mirror.example"}]}});
    hub.patch(DEPLOYMENT_CONFIG, "configs/greeter", mirrors)
        .await?;
    hub.settle().await?;
    objects[1]["spec"] = json!({"agentInstallNamespace": "moved"});
    let addon = predict_and_apply(&hub, &objects[1..2]).await?;
    assert_eq!(totals(&addon), json!([[0, 3, 0, 3], 1]));
    assert_has(&addon["notes"].to_string(), "{{GREETING}} has no value");

    // A new template, staged, on fewer clusters.
    let mut next = example(2)?;
    next[3]["spec"]["supportedConfigs"][1] = objects[3]["spec"]["supportedConfigs"][1].clone();
    next[3]["spec"]["installStrategy"]["placements"] = json!([{
        "namespace": "default", "name": "fewer",
        "rolloutStrategy": {"type": "Progressive", "progressive": {"maxConcurrency": 1}},
    }]);
    next.remove(1);
    let file = write_file(&hub, &next)?;
    for format in [&[][..], &["-o", "yaml"], &["--server-side"]] {
        let shown = hub
            .plugin(&[&["diff", "-f", &file], format].concat())
            .await?
            .text(1)?;
        assert_has(&shown, "*** (after)");
        assert_has(&shown, "image: mirror.example/greeter:v2");
    }
    let addon = predict_and_apply(&hub, &next).await?;
    assert_eq!(totals(&addon), json!([[0, 2, 1, 2], 2]));
    assert_eq!(addon["groups"][0]["deferred"], json!(["cluster2"]));

    // The server's refusal is passed on, without the object that it quotes.
    next[0]["metadata"]["lables"] = json!({});
    let refusal = hub
        .plugin(&["diff", "-f", &write_file(&hub, &next)?])
        .await?
        .text(2)?;
    assert_has(&refusal, "addon.yaml: document 1: AddOnTemplate greeter-v2");
    assert_has(&refusal, "metadata.lables");
    Ok(())
}
