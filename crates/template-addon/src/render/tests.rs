mod decorators;
mod facts;
mod namespaces;
mod properties;
mod registration;
mod substitution;

use serde_json::{Value, from_value, json};

use super::*;

/// Add-on `a` on cluster `c`.
#[derive(Default)]
struct Case {
    manifests: Vec<Value>,
    manifest_configs: Value,
    registration: Value,
    config: Value,
    annotation: &'static str,
    labels: Value,
    claims: Value,
    install_namespace: &'static str,
    injected_namespace: Option<&'static str>,
}

impl Case {
    fn of(manifests: impl IntoIterator<Item = Value>) -> Self {
        Self {
            manifests: manifests.into_iter().collect(),
            ..Self::default()
        }
    }

    fn config(self, config: Value) -> Self {
        Self { config, ..self }
    }

    fn variables(self, variables: &[(&str, &str)]) -> Self {
        let variables = variables
            .iter()
            .map(|(name, value)| json!({"name": name, "value": value}));
        self.config(json!({"customizedVariables": Vec::from_iter(variables)}))
    }

    fn registration(self, registration: Value) -> Self {
        Self {
            registration,
            ..self
        }
    }

    fn template(&self) -> AddOnTemplate {
        from_value(json!({"metadata": {"name": "t"}, "spec": {
            "agentSpec": {
                "workload": {"manifests": self.manifests},
                "manifestConfigs": self.manifest_configs,
            },
            "registration": self.registration,
        }}))
        .unwrap()
    }

    fn render_from(&self, template: &AddOnTemplate) -> Result<Agent, RenderError> {
        let addon = json!({
            "metadata": {"namespace": "c", "name": "a"},
            "spec": {"installNamespace": self.install_namespace},
        });
        let annotations = json!({IMAGE_REGISTRIES_ANNOTATION: self.annotation});
        let cluster = json!({
            "metadata": {"name": "c", "annotations": annotations, "labels": self.labels},
            "status": {"clusterClaims": self.claims},
        });
        let config = json!({"metadata": {"namespace": "n", "name": "d"}, "spec": self.config});
        let config = from_value(config).unwrap();
        let inputs = Inputs {
            addon: &from_value(addon).unwrap(),
            facts: &from_value(cluster.clone()).unwrap(),
            cluster: &from_value(cluster).unwrap(),
            config: (!self.config.is_null()).then_some(&config),
            injected_namespace: self.injected_namespace,
        };
        render(template, &inputs)
    }

    fn agent(&self) -> Agent {
        self.render_from(&self.template()).unwrap()
    }

    fn error(&self) -> String {
        self.render_from(&self.template()).unwrap_err().to_string()
    }

    fn first(&self) -> Value {
        self.agent().manifests[0].content().clone()
    }

    fn pod(&self) -> Value {
        self.first()["spec"]["template"]["spec"].take()
    }

    /// The first container's environment, as `NAME=value`.
    fn env(&self) -> Vec<String> {
        let pod = self.pod();
        let env = pod["containers"][0]["env"].as_array().unwrap().iter();
        env.map(|var| format!("{}={}", var["name"], var["value"]).replace('"', ""))
            .collect()
    }

    fn ids(&self) -> Vec<String> {
        let manifests = self.agent().manifests;
        manifests.iter().map(|m| m.id().to_string()).collect()
    }
}

fn object(kind: &str, namespace: &str, name: &str) -> Value {
    let api_version = match kind {
        "Deployment" | "DaemonSet" | "StatefulSet" => "apps/v1",
        "Job" | "CronJob" => "batch/v1",
        "RoleBinding" | "ClusterRoleBinding" => "rbac.authorization.k8s.io/v1",
        _ => "v1",
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object[field] = value;
    object
}

fn running(kind: &str, namespace: &str, pod: Value) -> Value {
    with(
        object(kind, namespace, "w"),
        "spec",
        json!({"template": {"spec": pod}}),
    )
}

fn workload(kind: &str, namespace: &str) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": "quay.io/a/main"}]});
    running(kind, namespace, pod)
}

fn deployment() -> Value {
    workload("Deployment", "own")
}

fn config_map(data: Value) -> Value {
    with(object("ConfigMap", "own", "m"), "data", data)
}

fn signer(name: &str) -> Value {
    json!({"type": "CustomSigner", "customSigner": {"signerName": name, "signingCA": {"name": "ca"}}})
}

#[test]
fn manifests_that_nothing_changes_are_shared_between_clusters() {
    let case = Case::of([
        config_map(json!({"legend": "{{instance}}"})),
        workload("Job", "own"),
        with(object("RoleBinding", "own", "b"), "subjects", json!([{"kind": "ServiceAccount", "namespace": "own"}])),
        deployment(),
    ])
    .config(json!({"agentInstallNamespace": "own", "registries": [{"source": "gcr.io", "mirror": "m"}]}));
    let template = case.template();
    let [one, two] = [(); 2].map(|()| case.render_from(&template).unwrap().manifests);
    let shared: Vec<_> = one
        .iter()
        .zip(&two)
        .map(|(a, b)| Arc::ptr_eq(a, b))
        .collect();
    assert_eq!(shared, [true, true, true, false]);
}

#[test]
fn of_two_manifests_for_one_object_the_last_wins() {
    let case = Case::of([config_map(json!({"v": "1"})), config_map(json!({"v": "2"}))]);
    assert_eq!(case.ids(), ["ConfigMap own/m"]);
    assert_eq!(case.first()["data"]["v"], "2");
}

#[test]
fn bad_input_is_named() {
    let broken = |pod| Case::of([config_map(json!({})), running("Deployment", "own", pod)]);
    let mut generated = deployment();
    generated["metadata"]["generateName"] = "w-".into();
    for (case, wanted) in [
        (
            broken(json!({"containers": [{"env": {"A": "b"}}]})),
            "AddOnTemplate t: spec.agentSpec.workload.manifests[1] (Deployment own/w): env in its pod template must be a list",
        ),
        (
            broken(json!({"containers": "x"})),
            "containers in its pod template must be a list",
        ),
        (
            broken(json!({"containers": ["x"]})),
            "containers must be an object",
        ),
        (broken(json!([])), "spec.template.spec must be an object"),
        (
            Case::of([with(deployment(), "spec", json!({"replicas": "{{N}}"}))]),
            "spec.replicas must be a number",
        ),
        (
            Case::of([object("Secret", "own", "{{NAME}}")]),
            "needs an apiVersion, a kind and a metadata.name",
        ),
        (Case::of([json!(7)]), "needs an apiVersion"),
        (Case::of([generated]), "metadata.generateName"),
        (
            Case::of([deployment()]).registration(json!([{"type": "CustomSigner"}])),
            "spec.registration[0]: type CustomSigner needs customSigner",
        ),
        (
            Case::default().registration(json!("x")),
            "AddOnTemplate t: spec.registration: invalid type",
        ),
        (
            Case::default().config(json!({"resourceRequirements": [{"containerID": "*:*"}]})),
            "AddOnDeploymentConfig n/d: spec.resourceRequirements: containerID \"*:*\" must be",
        ),
        (
            Case::default().config(json!({"replicaConfigs": [{"workloadID": "w", "replicas": 1}]})),
            "spec.replicaConfigs: workloadID \"w\" must be",
        ),
        (
            Case::default().config(json!({"agentInstallNamespace": "A/b"})),
            "spec.agentInstallNamespace",
        ),
        (
            Case {
                annotation: "quay.io",
                ..Case::default()
            },
            "ManagedCluster c: annotation open-cluster-management.io/image-registries must be",
        ),
    ] {
        let error = case.error();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn nesting_is_limited_to_what_a_watch_event_can_carry() {
    let nested = |levels| config_map((1..levels).fold(json!("x"), |inner, _| json!([inner])));
    let deepest = Case::of([nested(100)]).first();
    let event = json!({"object": {"spec": {"workload": {"manifests": [deepest]}}}});
    assert_eq!(
        serde_json::from_str::<Value>(&event.to_string()).unwrap(),
        event
    );
    assert!(
        Case::of([nested(101)])
            .error()
            .contains("more than 100 levels")
    );
}

#[test]
fn size_is_limited_before_and_while_it_grows() {
    let text = |unit: &str, times| config_map(json!({"a": unit.repeat(times)}));
    let large = "x".repeat(200_000);
    let crowded = || {
        Case::of([running(
            "Deployment",
            "own",
            json!({"containers": vec![json!({}); 20_000]}),
        )])
    };
    let one = "more than the 512000 bytes";
    let all = "more than 4194304 bytes";
    assert_eq!(
        Case::of([text("{{X}}", 2)])
            .variables(&[("X", &large)])
            .ids()
            .len(),
        1
    );
    for (case, wanted) in [
        (Case::of([text("x", 512_000)]), one),
        (Case::of(vec![text("x", 500_000); 9]), all),
        // Gigabytes, if they were built first.
        (
            Case::of([text("{{X}}", 50_000)]).variables(&[("X", &large)]),
            one,
        ),
        (
            crowded().config(json!({"proxyConfig": {"noProxy": large}})),
            one,
        ),
        (
            Case::of(vec![text("{{X}}", 2); 5_000]).variables(&[("X", &large)]),
            all,
        ),
        // Small until Go escapes it.
        (
            Case::of([text("{{X}}", 1)]).variables(&[("X", &"<".repeat(100_000))]),
            one,
        ),
        (
            Case::default().config(json!({"proxyConfig": {"caBundle": "eHh4".repeat(200_000)}})),
            one,
        ),
    ] {
        let error = case.error();
        assert!(error.contains(wanted), "{error}");
    }
}
