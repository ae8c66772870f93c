use super::*;

fn data(text: &str) -> Case {
    Case::of([config_map(json!({"k": text}))])
}

fn rendered(case: &Case) -> Value {
    case.first()["data"]["k"].take()
}

#[test]
fn a_value_stays_inside_its_string() {
    for (value, wanted) in [
        (r#"x","injected":"y"#, r#"x","injected":"y"#),
        ("two\nlines", "two\nlines"),
        (r"C:\dir", r"C:\dir"),
        (r#"\n","injected":"y"#, r#"\n","injected":"y"#),
        ("{{CLUSTER_NAME}}", "{{CLUSTER_NAME}}"),
        ("7", "7"),
        // Escaped by hand, for upstream.
        (r#"{\"a\":1}\n"#, "{\"a\":1}\n"),
    ] {
        let case = data("{{X}}").variables(&[("X", value)]);
        assert_eq!(case.first()["data"], json!({"k": wanted}));
    }
}

#[test]
fn keys_are_substituted_and_a_tag_never_spans_strings() {
    let case = Case::of([config_map(
        json!({"a": "{{", "b": "}}", "{{CLUSTER_NAME}}.conf": ""}),
    )]);
    assert_eq!(
        case.first()["data"],
        json!({"a": "{{", "b": "}}", "c.conf": ""})
    );
}

#[test]
fn other_languages_tags_stay_and_undefined_variables_are_reported() {
    let foreign = "{{ $labels.job }} {{instance}} {{ .Values.X }} {{ end }} {{1A}}";
    let case = data(&format!(
        "{foreign}|{{{{ Level }}}}{{{{B_1}}}}{{{{B_1}}}}|{{{{ low }}}}"
    ));
    let case = case.variables(&[("low", "v")]);
    assert_eq!(rendered(&case), format!("{foreign}||v"));
    assert_eq!(case.agent().undefined_variables, ["B_1", "Level"]);
}

#[test]
fn a_config_overrides_defaults_but_not_the_cluster_name() {
    let text = "{{HUB_KUBECONFIG}} {{CLUSTER_NAME}}";
    assert_eq!(rendered(&data(text)), " c");
    let registered = data(text).registration(json!([]));
    assert_eq!(
        rendered(&registered),
        "/managed/hub-kubeconfig/kubeconfig c"
    );
    let variables = [
        ("HUB_KUBECONFIG", "old"),
        ("HUB_KUBECONFIG", "/k"),
        ("CLUSTER_NAME", "x"),
    ];
    assert_eq!(rendered(&registered.variables(&variables)), "/k c");
}

#[test]
fn install_namespace_always_has_a_value() {
    let mut case = data("{{INSTALL_NAMESPACE}}");
    assert_eq!(rendered(&case), DEFAULT_INSTALL_NAMESPACE);
    case.install_namespace = "spec";
    assert_eq!(rendered(&case), "spec");
    case = case.variables(&[("INSTALL_NAMESPACE", "custom")]);
    assert_eq!(rendered(&case), "custom");
    case.config["agentInstallNamespace"] = "override".into();
    assert_eq!(rendered(&case), "override");
}

#[test]
fn upstreams_internal_names_are_ordinary_variables() {
    for name in [
        "__INSTALL_NAMESPACE",
        "__NODE_PLACEMENT",
        "__REGISTRIES",
        "__PROXY",
        "__RESOURCE_REQUIREMENTS",
        "MANAGED_KUBECONFIG",
    ] {
        let case = Case::of([
            config_map(json!({"k": format!("{{{{{name}}}}}")})),
            deployment(),
        ]);
        let plain = case.agent();
        let case = case.variables(&[(name, "v")]);
        assert_eq!(rendered(&case), "v");
        assert_eq!(case.agent().manifests[1], plain.manifests[1]);
    }
}
