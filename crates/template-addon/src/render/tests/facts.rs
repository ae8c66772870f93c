use super::*;

const HOSTILE: &str = r#"a\nb","injected":"{{CLUSTER_NAME}}"#;

fn on_cluster(case: Case) -> Case {
    Case {
        labels: json!({"region": "eu", "example.com/empty": ""}),
        claims: json!([{"name": "platform.example", "value": "AWS"}, {"name": "hostile", "value": HOSTILE}]),
        ..case
    }
}

fn reading(text: &str) -> Case {
    on_cluster(Case::of([config_map(json!({"k": text}))]))
}

#[test]
fn a_tag_gives_the_clusters_value_or_else_its_default() {
    for (text, wanted) in [
        (
            "{{CLUSTER_LABEL:region}}/{{CLUSTER_CLAIM:platform.example}}",
            "eu/AWS",
        ),
        ("{{CLUSTER_LABEL:region|us}}", "eu"),
        ("{{ CLUSTER_LABEL: zone | a:b|c }}", "a:b|c"),
        ("{{CLUSTER_LABEL:zone|}}", ""),
        ("{{CLUSTER_LABEL:example.com/empty|unused}}", ""),
        ("{{CLUSTER_CLAIM:region|no claim}}", "no claim"),
        ("{{CLUSTER_CLAIM:hostile}}", HOSTILE),
        ("{{OTHER:region|x}}", "{{OTHER:region|x}}"),
    ] {
        let agent = reading(text).agent();
        assert_eq!(
            agent.manifests[0].content()["data"],
            json!({"k": wanted}),
            "{text}"
        );
        assert!(agent.undefined_variables.is_empty(), "{text}");
    }
}

#[test]
fn a_missing_value_or_a_bad_key_is_an_error() {
    for (text, wanted) in [
        (
            "{{CLUSTER_LABEL:zone}}",
            "ManagedCluster c has no label zone, which AddOnTemplate t reads",
        ),
        (
            "{{CLUSTER_CLAIM:zone|a}}{{CLUSTER_CLAIM:zone}}",
            "has no claim zone",
        ),
        (
            "{{CLUSTER_LABEL:a b|c}}",
            "(ConfigMap own/m): the tag {{CLUSTER_LABEL:a b|c}} does not hold a valid key",
        ),
        ("{{CLUSTER_CLAIM:}}", "does not hold a valid key"),
    ] {
        let error = reading(text).error();
        assert!(error.contains(wanted), "{error}");
    }
}

#[test]
fn identifiers_read_the_cluster_too() {
    let case = on_cluster(Case {
        manifest_configs: json!([{"resourceIdentifier": {"name": "{{CLUSTER_LABEL:region}}"}}]),
        ..Case::default()
    });
    assert_eq!(
        Vec::from_iter(case.template().spec.facts()),
        [&Fact::Label("region".into())]
    );
    assert_eq!(
        case.agent().manifest_configs[0].resource_identifier.name,
        "eu"
    );
}

#[test]
fn a_cluster_chooses_no_permission_and_no_subject() {
    let tag = "{{CLUSTER_CLAIM:platform.example}}";
    let mut custom = signer("example.com/s");
    custom["customSigner"]["subject"] = json!({"user": tag, "groups": [tag]});
    let permission = json!({"type": "CurrentCluster", "currentCluster": {"clusterRoleName": tag}});
    let kube_client = json!({"type": "KubeClient", "kubeClient": {"hubPermissions": [permission]}});
    let agent = reading(tag)
        .registration(json!([custom, kube_client]))
        .agent();
    let granted = format!("{:?}", (agent.registrations, agent.permissions));
    assert_eq!(granted.matches(tag).count(), 3, "{granted}");
}
