use super::*;
use crate::testing::{at, parse};

/// Objects by resource name. Returns the writes it takes to converge.
fn converge(objects: &mut Value, cluster_is_terminating: bool) -> Vec<String> {
    let mut done = Vec::new();
    loop {
        let addon: Option<_> = parse(&objects["managedclusteraddons"]);
        let account: Option<_> = parse(&objects["serviceaccounts"]);
        let role: Option<_> = parse(&objects["roles"]);
        let binding: Option<_> = parse(&objects["rolebindings"]);
        let seen = Observed {
            key: &ObjectKey::new("c", "a"),
            addon: addon.as_ref(),
            cluster_is_terminating,
            account: account.as_ref(),
            role: role.as_ref(),
            binding: binding.as_ref(),
        };
        let writes = plan(&seen, at(0));
        if writes.is_empty() {
            return done;
        }
        for write in writes {
            let object = &mut objects[&*write.kind.resource];
            json_patch::merge(object, write.body().unwrap_or(&Value::Null));
            done.push(format!("{} {}", write.action.verb(), write.kind.kind));
        }
        assert!(done.len() < 9, "{done:?}");
    }
}

fn by_token() -> Value {
    let registrations = json!([{"signerName": KUBE_CLIENT_SIGNER}]);
    let status = json!({"kubeClientDriver": "token", "registrations": registrations});
    json!({"managedclusteraddons": {"status": status}})
}

#[test]
fn the_objects_last_as_long_as_the_addon_needs_them() {
    let removal = ["delete RoleBinding", "delete Role", "delete ServiceAccount"];
    let withdrawal = [&removal[..], &["patch ManagedClusterAddOn"]].concat();
    let addon = |patch| json!({"managedclusteraddons": patch});
    for (change, expected) in [
        (json!({"roles": {"rules": []}}), &["apply Role"][..]),
        (
            json!({"rolebindings": {"subjects": []}}),
            &["apply RoleBinding"],
        ),
        (
            json!({"rolebindings": {"roleRef": {"name": "admin"}}}),
            &["delete RoleBinding", "apply RoleBinding"],
        ),
        (
            json!({"serviceaccounts": {"metadata": {"uid": "new"}}}),
            &["patch ManagedClusterAddOn"],
        ),
        (
            addon(json!({"metadata": {"deletionTimestamp": "now"}})),
            &[],
        ),
        (addon(Value::Null), &removal),
        (
            addon(json!({"status": {"kubeClientDriver": "csr"}})),
            &withdrawal,
        ),
        (
            addon(json!({"status": {"registrations": [{"signerName": "x"}]}})),
            &withdrawal,
        ),
    ] {
        let mut objects = by_token();
        assert_eq!(converge(&mut objects, false).len(), 4);
        json_patch::merge(&mut objects, &change);
        assert_eq!(converge(&mut objects, false), expected, "{change}");
    }
}

#[test]
fn nothing_is_created_for_a_terminating_cluster() {
    assert_eq!(converge(&mut by_token(), true), [""; 0]);
}
