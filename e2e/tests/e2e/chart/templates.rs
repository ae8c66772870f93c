//! What the chart renders, with no cluster.

use ocm_e2e::chart::{self, render, values};
use ocm_e2e::prelude::*;

use super::{container, everything, name, of_kind};

const CONTROLLERS: [(&str, &str); 6] = [
    ("clusterrole", "ocm-clusterrole"),
    ("clusterset", "ocm-clusterset"),
    ("addonLifecycle", "ocm-addon-lifecycle"),
    ("templateAddon", "ocm-template-addon"),
    ("statusAddon", "ocm-status-addon"),
    ("addonStrategy", "ocm-addon-strategy"),
];

async fn deployment(changes: Value, controller: &str) -> Result<Value> {
    let objects = render(&values(&changes)).await?;
    let found = of_kind(&objects, "Deployment").find(|found| name(found) == controller);
    found.cloned().context("no such Deployment")
}

#[tokio::test]
async fn it_passes_lint_and_has_the_version_of_the_binaries() -> Result<()> {
    chart::helm(&["lint", "--strict", chart::FOLDER], Some(&everything())).await?;
    let deployment = deployment(json!({}), "ocm-clusterset").await?;
    let image = concat!("localhost/ocm-clusterset:", env!("CARGO_PKG_VERSION"));
    assert_eq!(container(&deployment)["image"], image);
    Ok(())
}

#[tokio::test]
async fn two_controllers_are_opt_in_with_their_crds() -> Result<()> {
    let plain = render(&json!({"image": {"registry": "localhost"}})).await?;
    assert_eq!(
        Vec::from_iter(of_kind(&plain, "Deployment").map(name)),
        CONTROLLERS.map(|(_, name)| name)[..4]
    );
    assert_eq!(of_kind(&plain, CRD.name).count(), 0);

    let objects = render(&everything()).await?;
    let kept = objects
        .iter()
        .filter(|object| object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep");
    assert_eq!(
        Vec::from_iter(kept.map(|object| format!("{} {}", text(&object["kind"]), name(object)))),
        [
            "CustomResourceDefinition workstatuses.control.kubestellar.io",
            "CustomResourceDefinition addons.devops.kubesphere.io",
            "CustomResourceDefinition addonstrategies.devops.kubesphere.io",
            "ClusterManagementAddOn addon-status",
            "ManagedClusterSetBinding global",
            "Placement global",
        ]
    );
    assert_eq!(of_kind(&objects, CRD.name).count(), 3, "none is OCM's");
    Ok(())
}

#[tokio::test]
async fn one_controllers_values_change_only_its_deployment() -> Result<()> {
    let before = render(&values(&json!({}))).await?;
    for (key, controller) in CONTROLLERS {
        let changes = json!({key: {
            "replicas": 0, "image": {"tag": "next"}, "nodeSelector": {}, "extraArgs": ["--concurrency=1"],
            "podLabels": {"team": "a"}, "podSecurityContext": {"runAsUser": 1000},
            "resources": {"limits": {"memory": "1Gi"}},
        }});
        let mut after = render(&values(&changes)).await?;
        assert_eq!(after.len(), before.len());
        after.retain(|object| !before.contains(object));
        let [changed] = &after[..] else {
            panic!("{key} changed {after:#?}")
        };
        assert_eq!(name(changed), controller);
        assert_eq!(changed["spec"]["replicas"], 0);
        assert!(changed["spec"]["template"]["spec"]["nodeSelector"].is_null());
        assert!(text(&container(changed)["image"]).ends_with(":next"));
    }

    // A grant restarts nothing.
    let granted = render(&values(
        &json!({"templateAddon": everything()["templateAddon"]}),
    ))
    .await?;
    assert!(of_kind(&granted, "Deployment").eq(of_kind(&before, "Deployment")));
    Ok(())
}

#[tokio::test]
async fn dangerous_rights_are_given_only_by_name() -> Result<()> {
    for (values, expected) in [(values(&json!({})), 3), (everything(), 8)] {
        let objects = render(&values).await?;
        let mut named = 0;
        for rule in objects.iter().flat_map(|object| items(&object["rules"])) {
            assert!(!rule.to_string().contains('*'), "{rule}");
            let mut words = items(&rule["verbs"])
                .iter()
                .chain(items(&rule["resources"]));
            let dangerous = ["bind", "escalate", "impersonate", "secrets", "signers"];
            if words.any(|word| dangerous.contains(&text(word))) {
                assert!(!items(&rule["resourceNames"]).is_empty(), "{rule}");
                named += 1;
            }
        }
        assert_eq!(named, expected);
    }
    let without_tokens =
        render(&values(&json!({"addonLifecycle": {"tokenAgents": false}}))).await?;
    assert!(
        !json!(without_tokens)
            .to_string()
            .contains("serviceaccounts/token")
    );
    Ok(())
}

#[tokio::test]
async fn values_stay_text() -> Result<()> {
    let odd = "*a: [b], \"c\" # {{ .Release.Name }} <no value>\n---\nkind: Secret";
    let changes = json!({
        "image": {"pullSecrets": ["007"]},
        "templateAddon": {"bindableRoles": [odd]},
        "statusAddon": {
            "extraArgs": [odd], "priorityClassName": "true", "podLabels": {"on": "1e3"},
            "image": {"repository": "registry.example:5000/a", "digest": format!("sha256:{:064}", 0)},
            "agent": {"flags": {"vmodule": "$(HOME)", "hub-burst": 1_000_000, "hub-qps": 2.5}},
        },
    });
    let objects = render(&values(&changes)).await?;
    let mut rules = objects.iter().flat_map(|object| items(&object["rules"]));
    assert!(rules.any(|rule| rule["resourceNames"] == json!([odd])));

    let deployment = deployment(changes, "ocm-status-addon").await?;
    let pod = &deployment["spec"]["template"];
    assert_eq!(pod["metadata"]["labels"]["on"], "1e3");
    assert_eq!(pod["spec"]["priorityClassName"], "true");
    assert_eq!(pod["spec"]["imagePullSecrets"], json!([{"name": "007"}]));
    let container = container(&deployment);
    assert_eq!(
        container["image"],
        format!("registry.example:5000/a@sha256:{:064}", 0)
    );
    for arg in [
        odd,
        "--agent-vmodule=$$(HOME)",
        "--agent-hub-burst=1000000",
        "--agent-hub-qps=2.5",
    ] {
        assert!(
            items(&container["args"]).contains(&json!(arg)),
            "{container:#}"
        );
    }
    Ok(())
}

#[tokio::test]
async fn a_wrong_value_is_refused_by_name() {
    for (changes, named) in [
        (json!({"image": {"registry": ""}}), "Set image.registry"),
        (json!({"templateAddons": {}}), "templateAddons"),
        (json!({"clusterset": {"replica": 2}}), "replica"),
        (json!({"clusterset": {"signers": []}}), "signers"),
        (
            json!({"defaults": {"logLevel": "loud"}}),
            "/defaults/logLevel",
        ),
        (
            json!({"clusterrole": {"image": {"tag": 1.10}}}),
            "/clusterrole/image/tag",
        ),
        (
            json!({"clusterrole": {"labels": {"a": "b,c=d"}}}),
            "/clusterrole/labels/a",
        ),
        (
            json!({"statusAddon": {"agent": {"flags": {"hub_qps": 5}}}}),
            "hub_qps",
        ),
        (
            json!({"templateAddon": {"bindableRoles": [""]}}),
            "/bindableRoles/0",
        ),
        (
            json!({"templateAddon": {"signingCAs": [{"namespace": "a"}]}}),
            "/signingCAs/0",
        ),
        (
            json!({"templateAddon": {"signers": ["kubernetes.io/*"]}}),
            "/signers/0",
        ),
    ] {
        let error = render(&values(&changes)).await.unwrap_err().to_string();
        assert!(error.contains(named), "{changes}: {error}");
    }
}
