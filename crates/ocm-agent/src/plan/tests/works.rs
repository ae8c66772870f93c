use super::*;

const SECOND: &str = "ManifestWork c/addon-a-deploy-1";
const HASHES: &str = "open-cluster-management.io/config-spec-hash";

fn sized(name: &str, kilobytes: usize) -> Value {
    let data = json!({"data": {"k": "x".repeat(kilobytes * 1000)}});
    with(object("v1", "ConfigMap", name), data)
}

fn reference(hash: &str) -> Value {
    let desired = json!({"name": "t", "specHash": hash});
    json!({"status": {"configReferences": [{"group": "g", "resource": "r", "desiredConfig": desired}]}})
}

#[test]
fn an_upgrade_is_one_write_and_a_new_hash_alone_leaves_the_spec() {
    let mut scene = Scene::installed();
    scene.edit(ADDON, reference("1"));
    assert_eq!(scene.settle(), ["patch c/addon-a-deploy-0"]);
    let meta = &scene.objects[WORK]["metadata"];
    assert_eq!(meta["annotations"][HASHES], r#"{"r.g//t":"1"}"#);
    assert_eq!(meta["generation"], 1);

    scene.edit(ADDON, reference("2"));
    scene.render([with(deployment("d"), json!({"spec": {"replicas": 2}}))]);
    assert_eq!(scene.settle(), ["patch c/addon-a-deploy-0"]);
    assert_eq!(scene.objects[WORK]["metadata"]["generation"], 2);
}

#[test]
fn upstreams_spelling_of_a_work_needs_no_write() {
    let mut scene = Scene::installed();
    let work = scene.objects.get_mut(WORK).unwrap();
    work["metadata"]["ownerReferences"][0]["apiVersion"] =
        json!("addon.open-cluster-management.io/v1beta1");
    work["spec"]["manifestConfigs"][0]["feedbackScrapeType"] = json!("Poll");
    work["spec"]["workload"]["manifests"][0]["status"] = json!({});
    assert_eq!(scene.settle(), NOTHING);
}

#[test]
fn drift_is_repaired_and_others_metadata_stays() {
    let theirs = json!({"kind": "Theirs", "name": "t", "apiVersion": "v1", "uid": "t"});
    for drift in [
        json!({"spec": {"workload": {"manifests": [deployment("d"), 7, deployment("e")]}}}),
        json!({"spec": {"manifestConfigs": null}}),
        json!({"spec": {"deleteOption": {"propagationPolicy": "Orphan"}}}),
        json!({"spec": {"executor": {"subject": {"type": "ServiceAccount"}}}}),
        json!({"metadata": {"labels": {"open-cluster-management.io/addon-name": "b"}}}),
        json!({"metadata": {"annotations": {HASHES: "{}"}}}),
        json!({"metadata": {"ownerReferences": [theirs]}}),
    ] {
        let mut scene = Scene::installed();
        let ours = scene.objects[WORK]["metadata"]["ownerReferences"][0].clone();
        let others = json!({"labels": {"k": "v"}, "annotations": {"k": "v"}, "ownerReferences": [theirs, ours]});
        scene.edit(WORK, json!({"metadata": others}));
        let before = scene.objects[WORK].clone();
        scene.edit(WORK, drift.clone());
        assert_eq!(scene.settle(), ["patch c/addon-a-deploy-0"], "{drift}");
        let after = &scene.objects[WORK];
        assert_eq!(after["spec"], before["spec"], "{drift}");
        for field in ["labels", "annotations", "ownerReferences"] {
            assert_eq!(
                after["metadata"][field], before["metadata"][field],
                "{drift}"
            );
        }
    }
}

#[test]
fn an_empty_render_deletes_our_works_and_no_other() {
    let mut scene = Scene::installed();
    let labels = &scene.objects[WORK]["metadata"]["labels"];
    let theirs = json!({"metadata": {"namespace": "c", "name": "a-extras", "labels": labels}});
    scene.edit("ManifestWork c/a-extras", theirs);
    scene.render([]);
    assert_eq!(scene.settle_objects(), ["delete c/addon-a-deploy-0"]);
    let applied = scene.condition("ManifestApplied");
    assert_eq!(
        applied,
        "True AddonManifestApplied: no manifest need to apply"
    );
}

#[test]
fn a_manifest_leaves_its_work_only_once_its_new_work_is_applied() {
    let mut scene = Scene::new([sized("x", 200), sized("y", 100)]);
    scene.settle();
    scene.render([sized("x", 400), sized("y", 120)]);
    assert_eq!(scene.settle_objects(), ["create c/addon-a-deploy-1"]);
    scene.answer(SECOND, "True", []);
    assert_eq!(scene.settle_objects(), ["patch c/addon-a-deploy-0"]);
    for (work, manifest) in [(WORK, sized("x", 400)), (SECOND, sized("y", 120))] {
        assert!(scene.objects[work]["spec"]["workload"]["manifests"] == json!([manifest]));
    }
}

#[test]
fn a_work_that_is_being_deleted_comes_back_under_its_name() {
    let mut scene = Scene::installed();
    scene.edit(
        WORK,
        json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}}),
    );
    assert_eq!(scene.settle_objects(), NOTHING);
    scene.objects.remove(WORK);
    assert_eq!(scene.settle_objects(), ["create c/addon-a-deploy-0"]);
}

#[test]
fn the_last_good_works_stay() {
    type Cause = fn(&mut Scene);
    fn deleting() -> Value {
        json!({"metadata": {"deletionTimestamp": "1970-01-01T00:00:00Z"}})
    }
    let cases: [(Cause, &str); 9] = [
        (
            |at| at.kind.ready = Err(Unready::Waiting("hash".into())),
            "True",
        ),
        (
            |at| at.kind.ready = Err(Unready::Invalid("no config".into())),
            "interface: no config",
        ),
        (
            |at| at.kind.agent = Err("bad field".into()),
            "interface: bad field",
        ),
        (
            |at| at.render([sized("x", 512)]),
            "build manifestwork: ConfigMap n/x has 512",
        ),
        (|at| at.edit(ADDON, deleting()), "True"),
        (|at| at.edit("ManagedCluster c", deleting()), "True"),
        (|at| drop(at.objects.remove("ManagedCluster c")), "True"),
        (
            |at| at.edit(ADDON, json!({"metadata": {"ownerReferences": null}})),
            "True",
        ),
        (
            |at| {
                let waiting = json!({"type": "Configured", "status": "False"});
                at.edit(ADDON, json!({"status": {"conditions": [waiting]}}));
            },
            "True",
        ),
    ];
    for (number, (cause, applied)) in cases.into_iter().enumerate() {
        let mut scene = Scene::installed();
        scene.render([deployment("new")]);
        cause(&mut scene);
        assert_eq!(scene.settle_objects(), NOTHING, "{number}");
        let condition = scene.condition("ManifestApplied");
        assert!(condition.contains(applied), "{number}: {condition}");
        assert!(scene.condition("Available").starts_with("True"), "{number}");
    }
}

#[test]
fn orphaning_rules_name_the_right_resource() {
    let orphan = |api_version, kind| {
        let annotations = json!({"addon.open-cluster-management.io/deletion-orphan": ""});
        with(
            object(api_version, kind, "o"),
            json!({"metadata": {"annotations": annotations}}),
        )
    };
    let crd = with(
        object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            "mice.g",
        ),
        json!({"spec": {"group": "g", "names": {"kind": "Mouse", "plural": "mice"}}}),
    );
    for (api_version, kind, group, resource) in [
        ("v1", "Secret", "", "secrets"),
        ("v1", "Endpoints", "", "endpoints"),
        ("g/v1", "Ingress", "g", "ingresses"),
        ("g/v1", "NetworkPolicy", "g", "networkpolicies"),
        ("g/v1", "Gateway", "g", "gateways"),
        ("g/v1", "Mouse", "g", "mice"),
        ("h/v1", "Mouse", "h", "mouses"),
    ] {
        let mut scene = Scene::new([crd.clone(), orphan(api_version, kind)]);
        scene.settle();
        let rule = json!({"group": group, "resource": resource, "namespace": "n", "name": "o"});
        assert_eq!(
            scene.objects[WORK]["spec"]["deleteOption"],
            json!({"propagationPolicy": "SelectivelyOrphan", "selectivelyOrphans": {"orphaningRules": [rule]}})
        );
    }
}

#[test]
fn an_add_ons_manifest_configs_merge_into_the_probes() {
    let id =
        |name| json!({"group": "apps", "resource": "deployments", "namespace": "n", "name": name});
    let paths = |names: &[&str]| {
        let paths = names.iter().map(|name| json!({"name": name, "path": ".p"}));
        json!({"type": "JSONPaths", "jsonPaths": Vec::from_iter(paths)})
    };
    let well_known = json!({"type": "WellKnownStatus"});
    let carried = json!({
        "resourceIdentifier": id("d"),
        "updateStrategy": {"type": "CreateOnly"},
        "conditionRules": [{"condition": "Complete", "type": "WellKnownConditions"}],
        "feedbackScrapeType": "Watch",
    });
    let other = json!({"resourceIdentifier": id("*"), "updateStrategy": {"type": "ReadOnly"}});
    let mut scene = Scene::new([deployment("d")]);
    scene.agent().manifest_configs = from_value(json!([
        other,
        with(carried.clone(), json!({"feedbackRules": [paths(&["x"]), well_known]})),
        {"resourceIdentifier": id("d"), "feedbackRules": [paths(&["x", "y"]), paths(&["y"])]},
    ]))
    .unwrap();
    scene.settle();
    let rules = json!({"feedbackRules": [well_known, paths(&["x"]), paths(&["y"])]});
    assert_eq!(
        scene.objects[WORK]["spec"]["manifestConfigs"],
        json!([with(carried, rules), other])
    );
}
