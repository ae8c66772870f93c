use ocm_agent::agent::{Credential, CustomSigner, Permission};
use ocm_core::api::{addon::Subject, rbac::RoleRef};

use super::*;

fn permissions(permissions: Value) -> Vec<Permission> {
    let entry = json!({"type": "KubeClient", "kubeClient": {"hubPermissions": permissions}});
    Case::default()
        .registration(json!([entry]))
        .agent()
        .permissions
}

#[test]
fn each_entry_is_a_credential_that_no_variable_reaches() {
    let case = Case::default().registration(json!([
        {"type": "KubeClient"},
        {"type": "CustomSigner"},
        {"type": "CustomSigner", "customSigner": {
            "signerName": "example.com/s",
            "subject": {"user": "{{CLUSTER_NAME}}", "organizationUnit": ["u"]},
            "signingCA": {"namespace": "n", "name": "ca"},
        }},
    ]));
    let custom = CustomSigner {
        signer_name: "example.com/s".into(),
        subject: Some(Subject {
            user: "{{CLUSTER_NAME}}".into(),
            groups: Vec::new(),
            organization_unit: vec!["u".into()],
        }),
        ca_name: "ca".into(),
        ca_namespace: Some("n".into()),
    };
    let agent = case.agent();
    assert_eq!(agent.name, "a-agent");
    assert_eq!(
        agent.registrations,
        [Credential::KubeClient, Credential::CustomSigner(custom)]
    );
}

#[test]
fn a_malformed_permission_does_not_hide_the_others() {
    let parsed = permissions(json!([
        {"type": "CurrentCluster", "currentCluster": {"clusterRoleName": "r"}},
        {"type": "SingleNamespace", "singleNamespace": {"namespace": "n", "roleRef": {"kind": "Role", "name": "r"}}},
        {"type": "CurrentCluster"},
        {"type": "SingleNamespace"},
        {"type": "SingleNamespace", "singleNamespace": {"namespace": "n", "roleRef": {"kind": "User", "name": "r"}}},
        {"type": "Everywhere"},
    ]));
    let single = Permission::SingleNamespace {
        namespace: "n".into(),
        role: RoleRef::role("r"),
    };
    assert_eq!(parsed.len(), 6);
    assert_eq!(
        parsed[..2],
        [
            Permission::CurrentCluster(RoleRef::cluster_role("r")),
            single
        ]
    );
    for (index, permission) in parsed.iter().enumerate().skip(2) {
        let path = format!("spec.registration[0].kubeClient.hubPermissions[{index}]: ");
        assert!(
            matches!(permission, Permission::Malformed(why) if why.starts_with(&path)),
            "{permission:?}"
        );
    }
}

#[test]
fn credentials_outlive_a_template_that_does_not_render() {
    let case = Case::of([json!({})]).registration(json!([{"type": "KubeClient"}]));
    assert!(case.render_from(&case.template()).is_err());
    assert_eq!(
        entitlements(&case.template(), "a").registrations,
        [Credential::KubeClient]
    );
}
