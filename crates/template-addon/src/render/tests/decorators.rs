use super::*;

#[test]
fn additions_come_in_upstreams_order() {
    let pod = json!({"containers": [{"name": "main", "env": [{"name": "CLUSTER_NAME", "value": "own"}]}]});
    let case = Case::of([running("DaemonSet", "own", pod)])
        .registration(json!([signer("example.com/s"), {"type": "KubeClient"}]))
        .config(json!({
            "agentInstallNamespace": "moved",
            "customizedVariables": [{"name": "OTHER", "value": "v"}],
            "proxyConfig": {"httpsProxy": "https://p", "noProxy": "*", "caBundle": "Y2E="},
        }));
    assert_eq!(
        case.env(),
        [
            "CLUSTER_NAME=own",
            "HUB_KUBECONFIG=/managed/hub-kubeconfig/kubeconfig",
            "CLUSTER_NAME=c",
            "INSTALL_NAMESPACE=moved",
            "HTTPS_PROXY=https://p",
            "https_proxy=https://p",
            "NO_PROXY=*",
            "no_proxy=*",
            "CA_BUNDLE_FILE_PATH=/managed/proxy-ca/ca-bundle.crt",
        ]
    );
    assert_eq!(
        case.pod()["volumes"],
        json!([
            {"name": "cert-example-com-s", "secret": {"secretName": "a-example.com-s-client-cert"}},
            {"name": "hub-kubeconfig", "secret": {"secretName": "a-hub-kubeconfig"}},
            {"name": "proxy-ca-bundle", "configMap": {"name": "a-proxy-ca"}},
        ])
    );
    assert_eq!(
        case.pod()["containers"][0]["volumeMounts"],
        json!([
            {"name": "cert-example-com-s", "mountPath": "/managed/example.com-s"},
            {"name": "hub-kubeconfig", "mountPath": "/managed/hub-kubeconfig"},
            {"name": "proxy-ca-bundle", "mountPath": "/managed/proxy-ca"},
        ])
    );
}

#[test]
fn an_old_releases_install_namespace_stays_but_an_old_overrides_goes() {
    let given = |injected_namespace| Case {
        injected_namespace,
        install_namespace: "spec",
        ..Case::of([deployment()])
    };
    assert_eq!(given(None).env(), ["CLUSTER_NAME=c"]);
    assert_eq!(given(Some("moved")).env(), ["CLUSTER_NAME=c"]);
    let kept = given(Some("spec"));
    assert_eq!(kept.env(), ["CLUSTER_NAME=c", "INSTALL_NAMESPACE=spec"]);
    assert_eq!(
        kept.agent().manifests[0].given_install_namespace(),
        Some("spec")
    );
}

#[test]
fn selector_and_tolerations_each_replace_their_own() {
    let own = json!({"nodeSelector": {"own": "1"}, "tolerations": [{"key": "own"}]});
    for (field, value) in [
        ("nodeSelector", json!({"new": "1"})),
        ("nodeSelector", json!({})),
        (
            "tolerations",
            json!([{"key": "new", "tolerationSeconds": 0}]),
        ),
        ("tolerations", json!([])),
    ] {
        let case = Case::of([running("Deployment", "own", own.clone())]);
        let case = case.config(json!({"nodePlacement": {field: value}}));
        assert_eq!(case.pod(), with(own.clone(), field, value));
    }
}

#[test]
fn every_image_of_every_pod_is_mirrored() {
    let pod = json!({
        "initContainers": [{"image": "quay.io/a/init"}],
        "containers": [{"image": "quay.io/a/main"}, {"image": "quay.io/ab/other"}],
    });
    let kinds = ["Deployment", "DaemonSet", "StatefulSet", "Job"];
    let mut manifests = Vec::from(kinds.map(|kind| running(kind, "own", pod.clone())));
    manifests.push(with(object("Pod", "own", "w"), "spec", pod.clone()));
    let cron = json!({"jobTemplate": {"spec": {"template": {"spec": pod}}}});
    manifests.push(with(object("CronJob", "own", "w"), "spec", cron));
    let case =
        Case::of(manifests).config(json!({"registries": [{"source": "quay.io/a", "mirror": "m"}]}));
    for manifest in case.agent().manifests {
        let text = manifest.content().to_string();
        for image in [r#""m/init""#, r#""m/main""#, r#""quay.io/ab/other""#] {
            assert!(text.contains(image), "{text}");
        }
    }
}

#[test]
fn a_configs_mirrors_replace_the_clusters() {
    for (config, image) in [
        (json!({}), "cluster/main"),
        (
            json!({"registries": [{"source": "gcr.io", "mirror": "m"}]}),
            "quay.io/a/main",
        ),
    ] {
        let case = Case {
            annotation: r#"{"registries":[{"mirror":"cluster"}]}"#,
            ..Case::of([deployment()]).config(config)
        };
        assert_eq!(case.pod()["containers"][0]["image"], image);
    }
}

#[test]
fn unknown_fields_survive_and_other_kinds_get_no_additions() {
    let pod = json!({"future": 0, "containers": [{"future": false}]});
    let case = Case::of([running("Deployment", "own", pod.clone())]);
    assert_eq!(case.pod()["future"], 0);
    assert_eq!(case.pod()["containers"][0]["future"], false);
    let foreign = with(deployment(), "apiVersion", json!("example.com/v1"));
    for manifest in [running("StatefulSet", "own", pod), foreign] {
        let case = Case::of([manifest.clone()]).registration(json!([{"type": "KubeClient"}]));
        assert_eq!(case.first(), manifest);
    }
}

#[test]
fn a_workload_that_is_only_named_renders() {
    let named = object("Deployment", "own", "w");
    let agent = Case::of([named.clone()]).agent();
    assert_eq!(*agent.manifests[0], Manifest::new(named));
}

#[test]
fn matching_containers_get_the_configs_resources_whole() {
    let own = json!({"requests": {"cpu": 1}});
    let pod =
        json!({"containers": [{"name": "x", "resources": own}, {"name": "y", "resources": own}]});
    let case =
        Case::of([running("DaemonSet", "own", pod)]).config(json!({"resourceRequirements": [
            {"containerID": "daemonsets:w:x", "resources": {"limits": {"memory": "1Gi"}}},
            {"containerID": "deployments:*:*", "resources": {}},
        ]}));
    let containers = case.pod()["containers"].take();
    assert_eq!(
        containers[0]["resources"],
        json!({"limits": {"memory": "1Gi"}})
    );
    assert_eq!(containers[1]["resources"], own);
}

#[test]
fn replicas_follow_the_config() {
    let kinds = ["Deployment", "StatefulSet", "DaemonSet"];
    let case = Case::of(kinds.map(|kind| workload(kind, "own"))).config(json!({"replicaConfigs": [
        {"workloadID": "*:*", "replicas": 3},
        {"workloadID": "deployments:w", "replicas": 0},
    ]}));
    let manifests = case.agent().manifests;
    let replicas = manifests
        .iter()
        .map(|m| m.content()["spec"]["replicas"].clone());
    assert_eq!(Value::from_iter(replicas), json!([0, 3, null]));
}

#[test]
fn the_proxys_ca_goes_wherever_it_is_mounted() {
    let workloads = || Case::of([deployment(), workload("DaemonSet", "other")]);
    let case = workloads().config(json!({"proxyConfig": {"httpProxy": "p", "caBundle": "Y2E="}}));
    assert_eq!(
        case.ids()[2..],
        ["ConfigMap other/a-proxy-ca", "ConfigMap own/a-proxy-ca"]
    );
    assert_eq!(
        case.agent().manifests[2].content()["data"],
        json!({"ca-bundle.crt": "ca"})
    );

    let unmounted = workloads().config(json!({"proxyConfig": {"caBundle": "Y2E="}}));
    assert_eq!(unmounted.env(), ["CLUSTER_NAME=c"]);
    assert_eq!(
        unmounted.ids()[2..],
        [format!("ConfigMap {DEFAULT_INSTALL_NAMESPACE}/a-proxy-ca")]
    );
}

#[test]
fn volumes_are_added_once_under_valid_names() {
    let long = format!("example.com/{}", "s".repeat(60));
    let pod = json!({
        "volumes": [{"name": "hub-kubeconfig", "emptyDir": {}}],
        "containers": [{"volumeMounts": [{"name": "hub-kubeconfig", "mountPath": "/managed/hub-kubeconfig"}]}],
    });
    let case = Case::of([running("Deployment", "own", pod)]).registration(json!([
        {"type": "KubeClient"},
        signer(&format!("{long}1")),
        signer(&format!("{long}2")),
        signer("a.b/c"),
        signer("a.b/c"),
        signer("a.b.c/"),
        signer("a-b/c"),
    ]));
    let pod = case.pod();
    let names = |list: &Value| -> Vec<String> {
        let items = list.as_array().unwrap().iter();
        items
            .map(|item| item["name"].as_str().unwrap().into())
            .collect()
    };
    let volumes = names(&pod["volumes"]);
    assert_eq!(volumes, names(&pod["containers"][0]["volumeMounts"]));
    assert_eq!(
        (volumes.len(), HashSet::<_>::from_iter(&volumes).len()),
        (6, 6)
    );
    assert!(
        volumes
            .iter()
            .all(|name| ocm_core::api::labels::is_dns_label(name)),
        "{volumes:?}"
    );
    assert_eq!(volumes[3], "cert-a-b-c");
}
