use serde_json::from_value;

use super::*;
use crate::flags::tests::parse;

fn agent_in(install_namespace: &str, flags: &str, config: Value) -> Agent {
    let addon = json!({
        "metadata": {"namespace": "c", "name": ADDON},
        "spec": {"installNamespace": install_namespace},
    });
    let config = from_value(json!({"spec": config})).unwrap();
    let renderer =
        Renderer::new(&parse(&format!("--agent-image=ghcr.io/k/agent:1 {flags}")).unwrap());
    renderer.render(
        &from_value(addon).unwrap(),
        Settings::of(Some(&config)).unwrap(),
    )
}

fn pod_template(flags: &str, config: Value) -> Value {
    agent_in("", flags, config).manifests[2].content()["spec"]["template"].clone()
}

fn container(config: Value) -> Value {
    pod_template("", config)["spec"]["containers"][0].take()
}

fn variables(pairs: &[(&str, &str)]) -> Value {
    pairs
        .iter()
        .map(|(name, value)| json!({"name": name, "value": value}))
        .collect()
}

#[test]
fn the_deployment_means_what_upstreams_does() {
    let config = json!({"nodePlacement": {
        "nodeSelector": {},
        "tolerations": [{"key": "", "operator": "Exists"}],
    }});
    let upstreams = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "status-agent", "namespace": "open-cluster-management-agent-addon", "labels": {"app": "status-agent"}},
        "spec": {
            "replicas": 1,
            "selector": {"matchLabels": {"app": "status-agent"}},
            "strategy": {},
            "template": {
                "metadata": {
                    "creationTimestamp": null,
                    "labels": {"app": "status-agent"},
                    "annotations": {
                        "profiles.grafana.com/cpu.port": "8082",
                        "profiles.grafana.com/cpu.scrape": "true",
                        "profiles.grafana.com/goroutine.port": "8082",
                        "profiles.grafana.com/goroutine.scrape": "true",
                        "profiles.grafana.com/memory.port": "8082",
                        "profiles.grafana.com/memory.scrape": "true",
                    },
                },
                "spec": {
                    "serviceAccountName": "status-agent-sa",
                    "tolerations": [{"operator": "Exists"}],
                    "volumes": [{"name": "hub-config", "secret": {"secretName": "addon-status-hub-kubeconfig"}}],
                    "containers": [{
                        "name": "status-agent",
                        "image": "ghcr.io/k/agent:1",
                        "imagePullPolicy": "IfNotPresent",
                        "args": [
                            "agent",
                            "--hub-kubeconfig=/var/run/hub/kubeconfig",
                            "--cluster-name=c",
                            "--addon-namespace=open-cluster-management-agent-addon",
                            "--v=0",
                        ],
                        "ports": [
                            {"name": "metrics", "containerPort": 8080, "protocol": "TCP"},
                            {"name": "debug-pprof", "containerPort": 8082, "protocol": "TCP"},
                        ],
                        "resources": {},
                        "volumeMounts": [{"name": "hub-config", "mountPath": "/var/run/hub"}],
                    }],
                },
            },
        },
        "status": {},
    });
    let ours = &agent_in("", "--agent-v=0", config).manifests[2];
    assert_eq!(**ours, Manifest::new(upstreams), "{}", ours.content());
}

#[test]
fn a_config_starts_from_the_configured_image() {
    let mirrors = json!([{"source": "ghcr.io", "mirror": "m"}]);
    let own = variables(&[("Image", "ghcr.io/own:2")]);
    for (config, image) in [
        (json!({}), "ghcr.io/k/agent:1"),
        (json!({"registries": mirrors}), "m/k/agent:1"),
        (json!({"customizedVariables": own}), "ghcr.io/own:2"),
        (
            json!({"customizedVariables": own, "registries": mirrors}),
            "m/own:2",
        ),
    ] {
        assert_eq!(container(config)["image"], image);
    }
}

#[test]
fn everything_is_in_the_namespace_of_the_credentials() {
    for (install_namespace, config, wanted) in [
        ("spec", json!({"agentInstallNamespace": "config"}), "config"),
        ("spec", json!({"agentInstallNamespace": ""}), "spec"),
        ("", json!({}), DEFAULT_INSTALL_NAMESPACE),
    ] {
        let agent = agent_in(install_namespace, "", config);
        let [account, binding, deployment] = [0, 1, 2].map(|at| agent.manifests[at].content());
        assert_eq!(agent.namespace, wanted);
        assert_eq!(account["metadata"]["namespace"], wanted);
        assert_eq!(binding["subjects"][0]["namespace"], wanted);
        assert_eq!(deployment["metadata"]["namespace"], wanted);
        assert!(
            deployment
                .to_string()
                .contains(&format!("\"--addon-namespace={wanted}\""))
        );
    }
}

#[test]
fn proxy_values_stay_text_and_need_a_proxy() {
    let hostile = "*.local\n- name: X";
    assert_eq!(
        container(json!({"proxyConfig": {"noProxy": hostile}}))["env"],
        json!([])
    );
    let config = json!({
        "proxyConfig": {"httpsProxy": "https://config", "noProxy": hostile},
        "customizedVariables": variables(&[("HTTPProxy", "http://variable"), ("HTTPSProxy", "unused")]),
    });
    let wanted = [
        ("HTTP_PROXY", "http://variable"),
        ("HTTPS_PROXY", "https://config"),
        ("NO_PROXY", hostile),
    ];
    assert_eq!(container(config)["env"], variables(&wanted));
}

#[test]
fn only_known_variables_and_settings_count() {
    let ignored = [
        "PropagatedSettings",
        "NodeSelector",
        "Tolerations",
        "ClusterName",
        "AddonInstallNamespace",
    ];
    let config = json!({
        "customizedVariables": variables(&ignored.map(|name| (name, "x"))),
        "resourceRequirements": [{"containerID": "malformed"}],
    });
    assert_eq!(agent_in("", "", config), agent_in("", "", json!({})));
    let config = json!({"customizedVariables": variables(&[("KubeConfigSecret", "own")])});
    assert_eq!(
        pod_template("", config)["spec"]["volumes"][0]["secret"]["secretName"],
        "own"
    );
}

#[test]
fn ports_and_annotations_follow_the_flags() {
    let moved = pod_template(
        "--agent-metrics-bind-addr=0 --agent-pprof-bind-addr=[::]:9002",
        json!({}),
    );
    assert_eq!(
        moved["spec"]["containers"][0]["ports"],
        json!([{"name": "debug-pprof", "containerPort": 9002, "protocol": "TCP"}])
    );
    assert_eq!(
        moved["metadata"]["annotations"]["profiles.grafana.com/cpu.port"],
        "9002"
    );
    let off = pod_template("--agent-pprof-bind-addr=", json!({}));
    assert_eq!(off["metadata"]["annotations"], json!({}));
}
