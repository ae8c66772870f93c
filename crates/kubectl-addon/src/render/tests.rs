use ocm_documents::V1ALPHA1;

use super::*;
use crate::testing::*;

fn try_render(objects: &[Value], choice: Choice) -> Result<Rendered> {
    let mut inputs = Inputs::default();
    inputs.add(
        "f.json",
        &String::from_iter(objects.iter().map(Value::to_string)),
        "default",
    )?;
    render(&inputs, &choice)
}

fn config(spec: Value) -> Value {
    json!({"apiVersion": V1ALPHA1, "kind": "AddOnDeploymentConfig", "metadata": {"name": "c"}, "spec": spec})
}

fn first_manifest(rendered: &Rendered) -> &Value {
    &rendered.works[0]["spec"]["workload"]["manifests"][0]
}

#[test]
fn a_lone_template_takes_its_values_from_the_other_objects() {
    let text = "{{CLUSTER_NAME}} {{CLUSTER_LABEL:region}} {{CLUSTER_CLAIM:id}} {{SET}}{{UNSET}}";
    let cluster = json!({
        "apiVersion": "cluster.open-cluster-management.io/v1", "kind": "ManagedCluster",
        "metadata": {"name": "east", "labels": {"region": "eu"}},
        "status": {"clusterClaims": [{"name": "id", "value": "7"}]},
    });
    let objects = [
        template(
            "t",
            &[manifest("ConfigMap", "m", json!({"data": {"a": text}}))],
        ),
        config(
            json!({"agentInstallNamespace": "", "customizedVariables": [{"name": "SET", "value": "x"}]}),
        ),
        json!({"apiVersion": "v1", "kind": "Unrelated"}),
        cluster,
    ];
    let rendered = try_render(&objects, Choice::default()).unwrap();
    assert_eq!(rendered.works[0]["metadata"]["namespace"], "east");
    assert_eq!(first_manifest(&rendered)["data"]["a"], "east eu 7 x");
    assert_eq!(
        Vec::from_iter(rendered.warnings),
        [format!("a: {}", changes::undefined(&"UNSET".into()))]
    );
}

#[test]
fn a_move_is_warned_of_only_when_the_default_causes_it() {
    for (spec, namespace, warnings) in [
        (json!({}), "open-cluster-management-agent-addon", 1),
        (
            json!({"agentInstallNamespace": "open-cluster-management-agent-addon"}),
            "open-cluster-management-agent-addon",
            0,
        ),
        (json!({"agentInstallNamespace": ""}), "own", 0),
    ] {
        let objects = [template("t", &[deployment("i")]), config(spec)];
        let rendered = try_render(&objects, Choice::default()).unwrap();
        assert_eq!(
            first_manifest(&rendered)["metadata"]["namespace"],
            namespace
        );
        let moves = rendered
            .warnings
            .iter()
            .filter(|at| at.contains("moves the agent from namespace own"));
        assert_eq!(moves.count(), warnings);
    }
}

#[test]
fn the_placement_decides_the_template_and_no_pause_hides_it() {
    let mut cma = definition(
        "t1",
        &[
            placement("prod", &[]),
            placement("canary", &[template_id("t2")]),
        ],
    );
    cma["metadata"]["annotations"]["ocm-controllers.io/paused"] = "true".into();
    let objects = [
        template("t1", &[deployment("one")]),
        template("t2", &[deployment("two")]),
        cma,
    ];
    for (placement, image, unused) in [(None, "one", "t2"), (Some("default/canary"), "two", "t1")] {
        let choice = Choice {
            cluster: None,
            placement: placement.map(String::from),
        };
        let rendered = try_render(&objects, choice).unwrap();
        assert_eq!(
            first_manifest(&rendered)["spec"]["template"]["spec"]["containers"][0]["image"],
            image
        );
        assert!(
            rendered
                .warnings
                .first()
                .unwrap()
                .contains(&format!("{unused} is not used"))
        );
    }
}

#[test]
fn an_error_names_the_file_the_document_and_the_field() {
    let good = template("t", &[deployment("i")]);
    let with = |patch: Value| {
        let mut object = good.clone();
        json_patch::merge(&mut object, &patch);
        object
    };
    for (second, expected) in [
        (
            config(json!({"customizedVariables": [{"name": "A", "value": 5}]})),
            "f.json: document 2: AddOnDeploymentConfig default/c: spec.customizedVariables",
        ),
        (
            definition("t", &[json!({"name": ["p"]})]),
            "f.json: document 2: ClusterManagementAddOn a: spec.installStrategy.placements[0].name",
        ),
        (
            template("t", &[deployment("{{CLUSTER_LABEL:region}}")]),
            "label region",
        ),
        (
            with(json!({"spec": {"agentSpec": {"workload": {"manifests": 1}}}})),
            "f.json: document 2: AddOnTemplate t: spec.agentSpec.workload.manifests",
        ),
        (
            with(json!({"spec": {"addonName": null}})),
            "document 2: AddOnTemplate t: no text in spec.addonName",
        ),
        (
            with(json!({"metadata": 1})),
            "document 2: no text in metadata.name",
        ),
        (
            with(json!({"apiVersion": format!("{GROUP}/v2")})),
            "document 2: apiVersion",
        ),
        (
            definition("typo", &[]),
            "addontemplates typo, which is not in the files",
        ),
    ] {
        let error = try_render(&[good.clone(), second], Choice::default()).unwrap_err();
        assert!(format!("{error:#}").contains(expected), "{error:#}");
    }
}
