use serde_json::json;

use super::*;

fn deployment(spec: Value) -> Manifest {
    Manifest::new(json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec,
    }))
}

fn pod(spec: Value) -> Manifest {
    deployment(json!({"template": {"spec": spec}}))
}

fn container(container: Value) -> Manifest {
    pod(json!({"containers": [container]}))
}

fn volume(volume: Value) -> Manifest {
    pod(json!({"volumes": [volume]}))
}

fn custom(spec: Value) -> Manifest {
    Manifest::new(json!({"apiVersion": "example.com/v1", "kind": "Deployment", "spec": spec}))
}

fn metadata(metadata: Value) -> Manifest {
    Manifest::new(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}))
}

type Case = (fn(Value) -> Manifest, &'static str, &'static str);

fn compare(cases: &[Case], equal: bool) {
    for (wrap, left, right) in cases {
        let [a, b] = [left, right].map(|json| wrap(serde_json::from_str(json).unwrap()));
        assert_eq!(a.digest() == b.digest(), equal, "{left} and {right}");
    }
}

#[test]
#[rustfmt::skip]
fn what_go_and_the_api_server_change_is_ignored() {
    compare(&[
        (Manifest::new, r#"{"apiVersion":"apps/v1","kind":"DaemonSet"}"#,
            r#"{"apiVersion":"apps/v1","kind":"DaemonSet","spec":{"selector":null,"updateStrategy":{}},"status":{"numberReady":0}}"#),
        (deployment, r#"{"paused":false,"minReadySeconds":0}"#,
            r#"{"strategy":{},"template":{"metadata":{"creationTimestamp":null},"spec":{"containers":null}}}"#),
        (pod, r#"{"hostNetwork":false,"nodeSelector":{},"volumes":[],"serviceAccountName":""}"#, "{}"),
        (pod, r#"{"tolerations":[{"key":"","operator":"Exists"}]}"#, r#"{"tolerations":[{"operator":"Exists"}]}"#),
        (container, r#"{"env":[{"name":"A","value":""}]}"#, r#"{"env":[{"name":"A"}],"resources":{}}"#),
        (container, r#"{"resources":{"limits":{"cpu":0.5,"memory":"1024Mi"},"requests":{}}}"#,
            r#"{"resources":{"limits":{"cpu":"500m","memory":"1Gi"}}}"#),
        (container, r#"{"env":[{"valueFrom":{"resourceFieldRef":{}}}]}"#,
            r#"{"env":[{"valueFrom":{"resourceFieldRef":{"divisor":"0"}}}]}"#),
        (container, r#"{"volumeMounts":[{"readOnly":false}],"livenessProbe":{"initialDelaySeconds":0}}"#,
            r#"{"volumeMounts":[{}],"livenessProbe":{}}"#),
        (volume, r#"{"emptyDir":{"medium":"","sizeLimit":"0.5Gi"}}"#, r#"{"emptyDir":{"sizeLimit":"512Mi"}}"#),
        (custom, r#"{"a":null,"b":[{"c":null}],"d":1.0}"#, r#"{"b":[{}],"d":1}"#),
        (metadata, r#"{"name":"a","namespace":"","labels":{},"finalizers":[],"typo":1}"#,
            r#"{"name":"a","creationTimestamp":null}"#),
    ], true);
}

#[test]
#[rustfmt::skip]
fn a_zero_that_means_something_counts() {
    compare(&[
        (deployment, r#"{"replicas":0}"#, "{}"),
        (deployment, r#"{"revisionHistoryLimit":0}"#, "{}"),
        (deployment, r#"{"strategy":{"rollingUpdate":{"maxSurge":0}}}"#, r#"{"strategy":{"rollingUpdate":{}}}"#),
        (deployment, r#"{"template":{"metadata":{"labels":{"name":""}}}}"#, "{}"),
        (pod, r#"{"automountServiceAccountToken":false}"#, "{}"),
        (pod, r#"{"nodeSelector":{"role":""}}"#, "{}"),
        (pod, r#"{"tolerations":[{}]}"#, "{}"),
        (pod, r#"{"tolerations":[{"tolerationSeconds":0}]}"#, r#"{"tolerations":[{}]}"#),
        (pod, r#"{"topologySpreadConstraints":[{"labelSelector":{}}]}"#, r#"{"topologySpreadConstraints":[{}]}"#),
        (pod, r#"{"dnsConfig":{"options":[{"value":""}]}}"#, r#"{"dnsConfig":{"options":[{}]}}"#),
        (pod, r#"{"fieldOfALaterRelease":false}"#, "{}"),
        (container, r#"{"securityContext":{"runAsUser":0}}"#, r#"{"securityContext":{}}"#),
        (container, r#"{"args":[""]}"#, "{}"),
        (container, r#"{"resources":{"requests":{"cpu":0}}}"#, "{}"),
        (volume, r#"{"emptyDir":{}}"#, "{}"),
        (volume, r#"{"image":{}}"#, "{}"),
        (volume, r#"{"csi":{"readOnly":false}}"#, r#"{"csi":{}}"#),
        (custom, r#"{"paused":false}"#, "{}"),
        (custom, r#"{"rules":[]}"#, "{}"),
        (metadata, r#"{"annotations":{"a":""}}"#, "{}"),
    ], false);
}

#[test]
#[rustfmt::skip]
fn values_types_and_order_count() {
    compare(&[
        (container, r#"{"args":["a","b"]}"#, r#"{"args":["b","a"]}"#),
        (container, r#"{"args":["ab",""]}"#, r#"{"args":["a","b"]}"#),
        (container, r#"{"resources":{"limits":{"memory":"1G"}}}"#, r#"{"resources":{"limits":{"memory":"1Gi"}}}"#),
        (container, r#"{"resources":{"limits":{"cpu":"x"}}}"#, r#"{"resources":{"limits":{"cpu":"y"}}}"#),
        (custom, r#"{"limits":{"cpu":"0.5"}}"#, r#"{"limits":{"cpu":"500m"}}"#),
        (custom, r#"{"port":80}"#, r#"{"port":"80"}"#),
        (custom, r#"{"a":{"b":1},"c":2}"#, r#"{"a":{"b":1,"c":2}}"#),
        (custom, "9007199254740993", "9007199254740992"),
    ], false);
}

#[test]
fn size_counts_gos_escapes_and_the_framing() {
    assert_eq!(Manifest::new(json!({"a": "<"})).size(), 2 + 14);
    assert_eq!(Manifest::new(json!("a".repeat(125))).size(), 2 + 127);
    assert_eq!(Manifest::new(json!("a".repeat(126))).size(), 3 + 128);
}

#[test]
fn a_templates_own_install_namespace_was_not_given() {
    let given = |names: &[&str]| {
        let env: Vec<_> = names
            .iter()
            .map(|name| json!({"name": name, "value": "n"}))
            .collect();
        container(json!({"env": env}))
            .given_install_namespace()
            .is_some()
    };
    assert!(given(&["CLUSTER_NAME", "INSTALL_NAMESPACE", "NO_PROXY"]));
    assert!(!given(&[
        "CLUSTER_NAME",
        "INSTALL_NAMESPACE",
        "CLUSTER_NAME"
    ]));
    assert!(!given(&["CLUSTER_NAME", "NO_PROXY"]));
}
