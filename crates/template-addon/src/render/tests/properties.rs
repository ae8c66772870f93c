use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

use super::*;

const TAGGED: &str = r#"(\{\{|\}\}|\{|\}|X|CLUSTER_NAME|CLUSTER_LABEL:|CLUSTER_CLAIM:|a|\||\\|u00|n|"| |é|/|:){0,10}"#;

fn junk() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        Just(json!(0)),
        TAGGED.prop_map(Value::from)
    ];
    let keys = select(
        &[
            "name",
            "image",
            "env",
            "containers",
            "spec",
            "namespace",
            "{{X}}",
        ][..],
    );
    leaf.prop_recursive(3, 12, 3, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..3).prop_map(Value::from),
            vec((keys.clone(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

/// A sound manifest with one part replaced by junk.
fn damaged() -> impl Strategy<Value = Value> {
    let kinds = select(
        &[
            "Deployment",
            "DaemonSet",
            "StatefulSet",
            "RoleBinding",
            "Namespace",
        ][..],
    );
    let parts = select(
        &[
            "",
            "/metadata",
            "/metadata/name",
            "/metadata/namespace",
            "/subjects",
            "/subjects/0",
            "/spec",
            "/spec/template/spec",
            "/spec/template/spec/containers",
            "/spec/template/spec/containers/0",
            "/spec/template/spec/containers/0/image",
        ][..],
    );
    (kinds, parts, junk()).prop_map(|(kind, part, junk)| {
        let mut manifest = with(
            workload(kind, "own"),
            "subjects",
            json!([{"kind": "ServiceAccount"}]),
        );
        *manifest.pointer_mut(part).unwrap() = junk;
        manifest
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_template_is_refused_or_gives_manifests_that_a_work_admits(
        manifests in vec(damaged(), 1..3),
        value in TAGGED,
    ) {
        let mut case = Case::of(manifests).registration(json!([{"type": "KubeClient"}])).config(json!({
            "agentInstallNamespace": "new",
            "customizedVariables": [{"name": "X", "value": value}],
            "registries": [{"mirror": value}],
            "proxyConfig": {"noProxy": value, "caBundle": "Y2E="},
            "replicaConfigs": [{"workloadID": "*:*", "replicas": 2}],
        }));
        case.claims = json!([{"name": "a", "value": value}]);
        let manifests = case.render_from(&case.template()).map(|agent| agent.manifests);
        let mut ids = HashSet::new();
        for manifest in manifests.iter().flatten() {
            let read_back: Manifest = serde_json::from_str(&manifest.content().to_string()).unwrap();
            prop_assert_eq!(&read_back, &**manifest);
            let id = manifest.id();
            prop_assert!(!id.kind.is_empty() && !id.name.is_empty() && ids.insert(id), "{id}");
        }
    }
}
