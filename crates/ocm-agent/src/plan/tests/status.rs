use super::*;
use crate::{agent::CustomSigner, identity};

const USER: &str = "system:open-cluster-management:cluster:c:addon:a:agent:";
const GROUPS: [&str; 3] = [
    "system:open-cluster-management:cluster:c:addon:a",
    "system:open-cluster-management:addon:a",
    "system:authenticated",
];

fn subject(agent_name: &str, groups: &[&str]) -> Value {
    json!({"user": format!("{USER}{agent_name}"), "groups": groups})
}

fn kube_client(subject: &Value) -> Value {
    json!([{"signerName": "kubernetes.io/kube-apiserver-client", "subject": subject}])
}

#[test]
fn only_the_last_status_of_an_install_is_sent_at_once() {
    let mut scene = Scene::new([deployment("d")]);
    assert_eq!(
        scene.settle(),
        ["create c/addon-a-deploy-0", "interim status"]
    );
    assert_eq!(scene.status()["namespace"], "n");
    assert_eq!(scene.status()["healthCheck"]["mode"], "Customized");
    assert_eq!(scene.condition("Available"), "");
    scene.answer(WORK, "True", []);
    assert_eq!(scene.settle(), ["interim status"]);
    scene.answer(WORK, "True", [ready("d")]);
    assert_eq!(scene.settle(), ["status"]);
    assert_eq!(
        scene.condition("Available"),
        "True ProbeAvailable: a add-on is available."
    );
}

#[test]
fn nothing_is_published_before_the_configs_are_known() {
    let mut scene = Scene::new([deployment("d")]);
    scene.kind.ready = Err(Unready::Waiting("no reference".into()));
    assert_eq!(scene.settle(), ["interim status"]);
    let fields: Vec<_> = scene.status().as_object().unwrap().keys().collect();
    assert_eq!(fields, ["healthCheck", "supportedConfigs"]);
}

#[test]
fn supported_configs_in_another_order_stay() {
    let mut scene = Scene::installed();
    let held = &scene.status()["supportedConfigs"];
    scene.edit(
        ADDON,
        json!({"status": {"supportedConfigs": [held[1], held[0]]}}),
    );
    assert_eq!(scene.settle(), NOTHING);
}

#[test]
fn a_subject_takes_only_a_valid_agent_name_and_the_authenticated_group_from_status() {
    let default = subject("a-agent", &GROUPS);
    let reordered = subject("a-agent", &[GROUPS[2], GROUPS[1], GROUPS[0]]);
    let greedy = [GROUPS[0], GROUPS[1], "system:masters"];
    let others = "system:open-cluster-management:cluster:d:addon:a:agent:x";
    for (held, wanted) in [
        (json!({}), &default),
        (reordered.clone(), &reordered),
        (subject("x7k2p", &GROUPS), &subject("x7k2p", &GROUPS)),
        (
            subject("a-agent", &GROUPS[..2]),
            &subject("a-agent", &GROUPS[..2]),
        ),
        (subject("x7k2p", &greedy), &subject("x7k2p", &GROUPS[..2])),
        (
            with(default.clone(), json!({"organizationUnit": ["x"]})),
            &default,
        ),
        (subject("", &GROUPS), &default),
        (subject("x:y", &GROUPS), &default),
        (json!({"user": others, "groups": GROUPS}), &default),
    ] {
        let mut scene = Scene::installed();
        scene.edit(
            ADDON,
            json!({"status": {"registrations": kube_client(&held)}}),
        );
        assert_eq!(scene.settle().is_empty(), held == *wanted, "{held}");
        assert_eq!(
            scene.status()["registrations"],
            kube_client(wanted),
            "{held}"
        );
    }
}

#[test]
fn a_token_agents_subject_is_kept_but_never_certified() {
    let mut scene = Scene::installed();
    let held = kube_client(&json!({"user": "system:serviceaccount:c:a-agent"}));
    scene.edit(
        ADDON,
        json!({"status": {"kubeClientDriver": "token", "registrations": held}}),
    );
    assert_eq!(scene.settle(), NOTHING);
    let computed = identity::registrations(&scene.observe().addon, scene.agent());
    assert_eq!(json!(computed), kube_client(&subject("a-agent", &GROUPS)));
}

#[test]
fn a_custom_signer_has_its_own_subject_or_the_default() {
    let own = json!({"user": "u", "organizationUnit": ["o"]});
    let mut scene = Scene::installed();
    scene.agent().registrations = Vec::from([Some(&own), None].map(|subject| {
        Credential::CustomSigner(CustomSigner {
            signer_name: "example.com/s".into(),
            subject: subject.map(|subject| from_value(subject.clone()).unwrap()),
            ..CustomSigner::default()
        })
    }));
    scene.settle();
    let wanted = [own, subject("a-agent", &GROUPS)]
        .map(|subject| json!({"signerName": "example.com/s", "subject": subject}));
    assert_eq!(scene.status()["registrations"], json!(wanted));
}

#[test]
fn health() {
    let daemons = |ready, desired| {
        let values = json!({"NumberReady": ready, "DesiredNumberScheduled": desired});
        feedback("daemonsets.apps", "s", values)
    };
    let replicas = |values| feedback("deployments.apps", "d", values);
    let unready = replicas(json!({"Replicas": 1}));
    let failed = "False ProbeUnavailable: Probe addon unavailable with err";
    for (status, reported, wanted) in [
        (
            "True",
            vec![ready("d"), daemons(2, 2)],
            "True ProbeAvailable",
        ),
        (
            "True",
            vec![
                replicas(json!({"ReadyReplicas": 1, "Replicas": 3})),
                daemons(0, 0),
            ],
            "True",
        ),
        ("True", vec![], "Unknown NoProbeResult"),
        ("True", vec![ready("d")], "Unknown NoProbeResult"),
        (
            "True",
            vec![ready("other"), daemons(1, 1)],
            "Unknown NoProbeResult",
        ),
        (
            "True",
            vec![unready],
            &format!("{failed} readyReplica is not probed"),
        ),
        (
            "True",
            vec![replicas(json!({"ReadyReplicas": 1}))],
            &format!("{failed} desiredNumberReplicas is not probed"),
        ),
        (
            "True",
            vec![ready("d"), daemons(1, 2)],
            &format!(
                "{failed} desiredNumberReplicas is 2 but readyReplica is 1 for daemonsets n/s"
            ),
        ),
        ("False", vec![], "False WorkNotApplied: said so"),
    ] {
        let idle = with(deployment("idle"), json!({"spec": {"replicas": 0}}));
        let mut scene = Scene::new([deployment("d"), idle, object("apps/v1", "DaemonSet", "s")]);
        // Hosted mode is not ours, so this changes nothing.
        let hosted = json!({"addon.open-cluster-management.io/hosting-cluster-name": "h"});
        scene.edit(ADDON, json!({"metadata": {"annotations": hosted}}));
        scene.settle();
        scene.answer(WORK, status, reported);
        scene.settle();
        let available = scene.condition("Available");
        assert!(available.starts_with(wanted), "{available}, not {wanted}");
    }
}

#[test]
fn health_goes_on_during_a_rollout_but_not_while_the_cluster_is_out_of_reach() {
    let reach = |status| json!({"status": {"conditions": [{"type": "ManagedClusterConditionAvailable", "status": status}]}});
    let mut scene = Scene::installed();
    scene.kind.ready = Err(Unready::Waiting("its turn".into()));
    scene.edit("ManagedCluster c", reach("Unknown"));
    scene.answer(WORK, "True", []);
    assert_eq!(scene.settle(), NOTHING);
    scene.edit("ManagedCluster c", reach("True"));
    scene.settle();
    assert!(
        scene
            .condition("Available")
            .starts_with("Unknown NoProbeResult")
    );
}

#[test]
fn any_works_failure_wins_and_success_needs_all() {
    let big = |name| with(deployment(name), json!({"pad": "x".repeat(300_000)}));
    for (first, second, applied) in [
        (Some("True"), Some("True"), "True AddonManifestApplied"),
        (
            Some("False"),
            Some("True"),
            "False AddonManifestAppliedFailed",
        ),
        (None, Some("False"), "False AddonManifestAppliedFailed"),
        (None, Some("True"), ""),
    ] {
        let mut scene = Scene::new([big("x"), big("y")]);
        let stale = json!({"type": "ManifestApplied", "status": "False"});
        scene.edit(ADDON, json!({"status": {"conditions": [stale]}}));
        scene.settle();
        for (work, status) in [(WORK, first), ("ManifestWork c/addon-a-deploy-1", second)] {
            status.inspect(|status| scene.answer(work, status, []));
        }
        scene.settle();
        let condition = scene.condition("ManifestApplied");
        assert_eq!(condition.split(':').next(), Some(applied));
    }
}
