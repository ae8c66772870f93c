use ocm_core::{
    ApiError, ObjectKey, WriteError,
    api::rbac::{RoleRef, Rule},
};

use super::*;
use crate::{
    agent::Permission,
    plan::permissions::{explain, retire, revoke},
};

const NAME: &str = "open-cluster-management:a:clusterrole:agent";
const OWN_NAME: &str = "open-cluster-management:a:agent";
const CLUSTER_GROUP: &str = "system:open-cluster-management:cluster:c:addon:a";
const FLEET_GROUP: &str = "system:open-cluster-management:addon:a";

fn current(role: &str) -> Permission {
    Permission::CurrentCluster(RoleRef::cluster_role(role))
}

fn single(role: &str) -> Permission {
    Permission::SingleNamespace {
        namespace: "shared".into(),
        role: RoleRef::cluster_role(role),
    }
}

fn groups(names: &[&str]) -> Value {
    let group = |name| json!({"apiGroup": kinds::RBAC_GROUP, "kind": "Group", "name": name});
    names.iter().map(group).collect()
}

impl Scene {
    fn permit(&mut self, permissions: impl IntoIterator<Item = Permission>) -> Vec<String> {
        self.agent().permissions = Vec::from_iter(permissions);
        self.settle_objects()
    }

    /// As upstream writes it.
    fn add_binding(&mut self, namespace: &str, role: &str, patch: Value) {
        let binding = json!({
            "metadata": {"namespace": namespace, "name": NAME, "uid": "b", "labels": {
                "open-cluster-management.io/addon-name": "a",
                "open-cluster-management.io/addon-template-name": "",
            }},
            "roleRef": RoleRef::cluster_role(role),
            "subjects": groups(&[CLUSTER_GROUP, FLEET_GROUP]),
        });
        self.edit(
            &format!("RoleBinding {namespace}/{NAME}"),
            with(binding, patch),
        );
    }

    /// `<namespace> <role> <subjects>` of each binding.
    fn grants(&self) -> Vec<String> {
        let bindings = self.observe().access.bindings;
        let grants = bindings.iter().map(|at| {
            let subjects: Vec<_> = at.subjects.iter().map(|to| to.name.as_str()).collect();
            let subjects = subjects.join(",").replace(CLUSTER_GROUP, "cluster");
            format!("{} {} {subjects}", at.metadata.namespace, at.role_ref.name)
        });
        grants.collect()
    }
}

fn owned() -> Value {
    let api_version = "addon.open-cluster-management.io/v1alpha1";
    let owner =
        json!({"apiVersion": api_version, "kind": "ManagedClusterAddOn", "name": "a", "uid": "u"});
    json!({"metadata": {"ownerReferences": [owner]}})
}

#[test]
fn every_role_gets_a_binding_that_names_only_this_cluster() {
    let mut scene = Scene::installed();
    let greedy =
        json!({"signerName": "kubernetes.io/kube-apiserver-client", "subject": {"groups": ["x"]}});
    scene.edit(ADDON, json!({"status": {"registrations": [greedy]}}));
    let written = scene.permit([current("r"), current("s"), current("r"), single("t")]);
    assert_eq!(written[0], format!("create c/{NAME}"));
    assert_eq!(written[2], format!("create shared/{NAME}:cluster:c"));
    assert_eq!(
        scene.grants(),
        ["c r cluster", "c s cluster", "shared t cluster"]
    );

    assert_eq!(
        scene.permit([single("t"), current("s"), current("r")]),
        NOTHING
    );
    let gone = revoke(&ObjectKey::new("c", "a"), &scene.observe().access);
    assert_eq!(gone.len(), 3);
    assert_eq!(
        revoke(&ObjectKey::new("d", "a"), &scene.observe().access),
        []
    );
}

#[test]
fn a_changed_role_is_granted_before_the_old_one_is_revoked() {
    let mut scene = Scene::installed();
    scene.permit([current("r"), single("t")]);
    let written = scene.permit([current("s")]);
    let verbs: Vec<_> = written.iter().map(|write| &write[..6]).collect();
    assert_eq!(verbs, ["create", "delete", "delete"]);
    assert_eq!(scene.grants(), ["c s cluster"]);
}

#[test]
fn a_token_agent_is_bound_by_name_whatever_its_status_says() {
    let mut scene = Scene::installed();
    scene.permit([current("r")]);
    let held =
        json!({"signerName": "kubernetes.io/kube-apiserver-client", "subject": {"user": "admin"}});
    scene.edit(
        ADDON,
        json!({"status": {"kubeClientDriver": "token", "registrations": [held]}}),
    );
    scene.settle();
    assert_eq!(
        scene.grants(),
        ["c r cluster,system:serviceaccount:c:a-agent"]
    );
}

#[test]
fn upstreams_binding_is_narrowed_in_place_even_while_the_cluster_waits() {
    for ready in [Ok(()), Err(Unready::Waiting("its turn".into()))] {
        let mut scene = Scene::installed();
        scene.kind.ready = ready;
        scene.add_binding("c", "r", owned());
        assert_eq!(scene.permit([current("r")]), [format!("patch c/{NAME}")]);
        assert_eq!(scene.grants(), ["c r cluster"]);
    }
}

#[test]
fn others_bindings_are_left_alone() {
    let unlabelled = json!({"metadata": {"labels": null}});
    let of_cluster_d = json!({"metadata": {
        "name": format!("{NAME}:cluster:d"), "labels": {"open-cluster-management.io/cluster-name": "d"},
    }});
    let renamed = with(owned(), json!({"metadata": {"name": "by-hand"}}));
    for theirs in [json!({}), unlabelled, of_cluster_d, renamed] {
        let mut scene = Scene::installed();
        scene.add_binding("c", "r", theirs.clone());
        let binding = scene
            .objects
            .remove(&format!("RoleBinding c/{NAME}"))
            .unwrap();
        let name = binding["metadata"]["name"].as_str().unwrap().to_owned();
        scene.edit(&format!("RoleBinding c/{name}"), binding);
        let written = [scene.permit([current("r")]), scene.permit([])].concat();
        assert_eq!(written.len(), 2, "{theirs}");
        assert_eq!(
            scene.grants(),
            [format!("c r cluster,{FLEET_GROUP}")],
            "{theirs}"
        );
    }
}

#[test]
fn a_malformed_permission_is_reported_and_revokes_nothing() {
    let mut scene = Scene::installed();
    scene.permit([current("r")]);
    assert_eq!(
        scene.permit([Permission::Malformed("no block".into())]),
        NOTHING
    );
    assert_eq!(
        scene.condition("RegistrationApplied"),
        "False SetPermissionFailed: Failed to set permission for hub agent: no block"
    );
}

#[test]
fn an_own_role_is_adopted_repaired_and_revoked() {
    let (role, binding) = (
        format!("Role c/{OWN_NAME}"),
        format!("RoleBinding c/{OWN_NAME}"),
    );
    let rules = vec![Rule::new(&[""], "configmaps", &["get"])];
    let meta = json!({"namespace": "c", "name": OWN_NAME, "uid": "b"});
    let mut scene = Scene::installed();
    scene.served = Served::Only("a");
    scene.edit(&role, json!({"metadata": meta, "rules": rules}));
    let subjects = groups(&[CLUSTER_GROUP]);
    scene.edit(
        &binding,
        json!({"metadata": meta, "roleRef": RoleRef::role(OWN_NAME), "subjects": subjects}),
    );
    let name = OWN_NAME.into();
    let write = |verb| format!("{verb} c/{OWN_NAME}");
    assert_eq!(
        scene.permit([Permission::OwnRole { name, rules }]),
        ["patch"; 2].map(write)
    );
    for id in [&role, &binding] {
        let owners = &scene.objects[id]["metadata"]["ownerReferences"];
        assert_eq!(*owners, owned()["metadata"]["ownerReferences"]);
    }

    scene.edit(&role, json!({"rules": []}));
    scene.edit(&binding, json!({"roleRef": RoleRef::cluster_role("admin")}));
    assert_eq!(scene.settle(), ["patch", "delete", "create"].map(write));
    assert_eq!(scene.grants(), [format!("c {OWN_NAME} cluster")]);
    assert_eq!(
        revoke(&ObjectKey::new("c", "a"), &scene.observe().access).len(),
        2
    );
}

#[test]
fn a_shared_binding_that_is_still_needed_only_stops_naming_everybody() {
    let mut scene = Scene::installed();
    let subjects = groups(&[FLEET_GROUP, "system:authenticated"]);
    scene.add_binding("shared", "r", json!({"subjects": subjects}));
    let shared = |scene: &Scene| scene.observe().access.bindings.remove(0);
    scene.apply(&retire(&shared(&scene), true).unwrap());
    assert_eq!(scene.grants(), [format!("shared r {FLEET_GROUP}")]);
    assert_eq!(retire(&shared(&scene), true), None);
    assert_eq!(
        retire(&shared(&scene), false).unwrap().action.verb(),
        "delete"
    );
}

#[test]
fn only_a_refusal_for_lack_of_bind_names_the_helm_value() {
    let key = ObjectKey::new("c", NAME);
    let body = json!({"roleRef": RoleRef::cluster_role("r")});
    let write = Write::create(kinds::ROLE_BINDING, key.clone(), body);
    for (code, message, names_it) in [
        (
            403,
            "user \"u\" is attempting to grant RBAC permissions not currently held",
            true,
        ),
        (
            404,
            "clusterroles.rbac.authorization.k8s.io \"r\" not found",
            true,
        ),
        (404, "namespaces \"c\" not found", false),
    ] {
        let cause = ApiError::Refused {
            code,
            message: message.into(),
            retry_after: None,
        };
        let error = WriteError {
            verb: "create",
            kind: "RoleBinding".into(),
            key: key.clone(),
            cause,
        };
        let text = explain(Served::Any, &write, &error);
        let mend =
            "ClusterRole r in namespace c; add it to the Helm value templateAddon.bindableRoles";
        assert_eq!(text.contains(mend), names_it, "{text}");
    }
}
