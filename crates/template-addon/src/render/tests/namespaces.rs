use super::*;

fn moved(manifests: impl IntoIterator<Item = Value>) -> Case {
    Case::of(manifests).config(json!({"agentInstallNamespace": "new"}))
}

fn secrets(namespaces: &[&str]) -> Vec<Value> {
    namespaces
        .iter()
        .map(|namespace| object("Secret", namespace, "s"))
        .collect()
}

#[test]
fn only_the_agents_namespaces_move() {
    let case = moved([
        object("Namespace", "", "own"),
        object("Namespace", "", "foreign"),
        deployment(),
        workload("Job", "jobs"),
        object("Secret", DEFAULT_INSTALL_NAMESPACE, "s"),
        object("RoleBinding", "kube-system", "no-subjects"),
    ]);
    assert_eq!(
        case.ids(),
        [
            "Namespace new",
            "Namespace foreign",
            "Deployment new/w",
            "Job new/w",
            "Secret new/s",
            "RoleBinding kube-system/no-subjects",
        ]
    );
}

#[test]
fn without_a_workload_namespaces_are_never_merged() {
    assert_eq!(moved(secrets(&["only"])).ids(), ["Secret new/s"]);
    assert_eq!(
        moved(secrets(&["x", "y"])).ids(),
        ["Secret x/s", "Secret y/s"]
    );
    assert_eq!(
        moved(secrets(&[DEFAULT_INSTALL_NAMESPACE, "y"])).ids(),
        ["Secret new/s", "Secret y/s"]
    );
    assert_eq!(
        moved(secrets(&[DEFAULT_INSTALL_NAMESPACE, "new"]))
            .ids()
            .len(),
        2
    );
}

#[test]
fn the_namespace_that_upstream_rendered_is_never_dropped() {
    let namespaces = || ["x", "y"].map(|name| object("Namespace", "", name));
    assert_eq!(Case::of(namespaces()).ids(), ["Namespace x", "Namespace y"]);
    let case = moved(namespaces());
    assert_eq!(case.ids(), ["Namespace x", "Namespace y", "Namespace new"]);
    let target = &case.agent().manifests[2];
    assert!(
        target
            .annotation(ocm_agent::manifest::ORPHAN_ANNOTATION)
            .is_some()
    );
}

#[test]
fn only_the_agents_service_accounts_move() {
    let subjects = json!([
        {"kind": "ServiceAccount", "namespace": "own"},
        {"kind": "ServiceAccount", "namespace": "foreign"},
        {"kind": "Group"},
        {"kind": "ServiceAccount"},
    ]);
    for (kind, namespace, wanted) in [
        ("RoleBinding", "own", json!(["new", "foreign", null, "new"])),
        (
            "RoleBinding",
            "kube-system",
            json!(["new", "foreign", null, null]),
        ),
        (
            "ClusterRoleBinding",
            "",
            json!(["new", "foreign", null, "new"]),
        ),
    ] {
        let binding = with(object(kind, namespace, "b"), "subjects", subjects.clone());
        let rendered = moved([binding, deployment()]).first();
        let subjects = rendered["subjects"].as_array().unwrap().iter();
        let namespaces = subjects.map(|subject| subject["namespace"].clone());
        assert_eq!(Value::from_iter(namespaces), wanted, "{kind} {namespace}");
    }
}

#[test]
fn manifest_configs_follow_their_manifests() {
    let configs = |own: &str, cluster: &str| {
        json!([
            {
                "resourceIdentifier": {"group": "apps", "resource": "deployments", "namespace": own, "name": cluster},
                "conditionRules": [{"condition": "Ready", "type": "CEL", "celExpressions": ["{{KEPT}}"]}],
                "feedbackScrapeType": "Watch",
            },
            {"resourceIdentifier": {"group": "", "resource": "namespaces", "namespace": "", "name": own}},
            {"resourceIdentifier": {"group": "", "resource": "secrets", "namespace": "foreign", "name": "*"}},
        ])
    };
    let case = Case {
        manifest_configs: configs("own", "{{CLUSTER_NAME}}"),
        ..moved([deployment()])
    };
    assert_eq!(json!(case.agent().manifest_configs), configs("new", "c"));
}

#[test]
fn credentials_go_to_the_rendered_workloads_namespace() {
    let namespace = |case: Case| case.agent().namespace;
    let daemon_set = || workload("DaemonSet", "nodes");
    let pod = json!({"containers": [{"resources": {"limits": {"cpu": "{{CPU}}"}}}]});
    let tagged = running("Deployment", "{{CLUSTER_NAME}}-agent", pod);
    assert_eq!(
        namespace(Case::of([daemon_set(), tagged, deployment()])),
        "c-agent"
    );
    assert_eq!(namespace(Case::of([daemon_set()])), "nodes");
    assert_eq!(namespace(moved([daemon_set()])), "new");
    assert_eq!(
        namespace(Case::of([workload("Job", "jobs")])),
        DEFAULT_INSTALL_NAMESPACE
    );
    let not_overriding = Case::of([deployment()]).config(json!({"agentInstallNamespace": ""}));
    assert_eq!(namespace(not_overriding), "own");
}
