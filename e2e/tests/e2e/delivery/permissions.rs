//! Who has access is asked of the API server, never read from bindings.

use ocm_e2e::{ADDON_LABEL, KUBE_CLIENT_SIGNER, Kind};

use super::*;

const RBAC: &str = "rbac.authorization.k8s.io";
const FLEET_GROUP: &str = "system:open-cluster-management:addon:app";
const UPSTREAM_NAME: &str = "open-cluster-management:app:clusterrole:agent";

#[derive(Debug)]
struct Identity {
    user: String,
    groups: Vec<String>,
}

impl Identity {
    fn agent_of(cluster: &str) -> Self {
        let group = format!("system:open-cluster-management:cluster:{cluster}:addon:app");
        Self {
            user: format!("{group}:agent:app-agent"),
            groups: vec![group, FLEET_GROUP.into()],
        }
    }

    fn new(user: &str, group: &str) -> Self {
        Self {
            user: user.into(),
            groups: vec![group.into()],
        }
    }

    async fn can_read(&self, hub: &Hub, kind: Kind, namespace: &str) -> Result<bool> {
        hub.can(&self.user, &self.groups, "get", kind, namespace)
            .await
    }

    async fn wait(&self, hub: &Hub, kind: Kind, namespace: &str, allowed: bool) -> Result<()> {
        let what = format!("it is {allowed} that {self:?} can read a {kind} in {namespace}");
        eventually(&what, async || {
            ensure!(self.can_read(hub, kind, namespace).await? == allowed);
            Ok(())
        })
        .await
    }
}

fn role(kind: Kind) -> Value {
    json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": format!("read-{}", kind.plural)})
}

fn current_cluster(kind: Kind) -> Value {
    json!({"type": "CurrentCluster", "currentCluster": {"clusterRoleName": role(kind)["name"]}})
}

fn single_namespace(kind: Kind, namespace: &str) -> Value {
    json!({"type": "SingleNamespace", "singleNamespace": {"namespace": namespace, "roleRef": role(kind)}})
}

/// Binds the fleet group, as OCM 1.2 and later do.
fn upstream_binding(namespace: &str, kind: Kind) -> Value {
    let labels = json!({ADDON_LABEL: "app", "open-cluster-management.io/addon-template-name": ""});
    json!({
        "metadata": {"namespace": namespace, "name": UPSTREAM_NAME, "labels": labels},
        "roleRef": role(kind),
        "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": FLEET_GROUP}],
    })
}

#[tokio::test]
async fn agents_get_exactly_their_own_permissions() -> Result<()> {
    let hub = Hub::start().await?;
    hub.add_clusters(&["east", "west"]).await?;
    hub.ensure_namespace("shared").await?;
    for kind in [CONFIG_MAP, SECRET, SERVICE_ACCOUNT] {
        let rule = json!({"apiGroups": [""], "resources": [kind.plural], "verbs": ["get"]});
        let role = json!({"metadata": {"name": role(kind)["name"]}, "rules": [rule]});
        hub.create(CLUSTER_ROLE, role).await?;
    }
    let (east, west) = (Identity::agent_of("east"), Identity::agent_of("west"));
    let agent = [deployment("app:1")];
    let mut permissions = vec![
        single_namespace(CONFIG_MAP, "shared"),
        current_cluster(CONFIG_MAP),
        current_cluster(SERVICE_ACCOUNT),
    ];
    let _fleet = Fleet::start(&hub);
    let lifecycle = start(&hub, LIFECYCLE).await?;
    apply_template(&hub, "app", &agent, &permissions).await?;
    enable(&hub, "app", &["east", "west"]).await?;

    // Upstream left an over-wide binding and a shared one. Somebody else's has our name.
    let owner = hub
        .wait_condition(ADDON, "east/app", "Configured", "True")
        .await?;
    let mut wide = upstream_binding("east", CONFIG_MAP);
    wide["metadata"]["ownerReferences"] = json!([{
        "apiVersion": ADDON.api_version, "kind": ADDON.name, "name": "app", "uid": owner["metadata"]["uid"],
    }]);
    let wide = hub.create(ROLE_BINDING, wide).await?;
    hub.create(ROLE_BINDING, upstream_binding("shared", CONFIG_MAP))
        .await?;
    let mut foreign = upstream_binding("west", SECRET);
    (
        foreign["metadata"]["labels"],
        foreign["subjects"][0]["name"],
    ) = (json!({}), json!("staff"));
    let foreign = hub.create(ROLE_BINDING, foreign).await?;
    west.wait(&hub, CONFIG_MAP, "east", true).await?;

    let mark = hub.mark()?;
    let delivery = start(&hub, DELIVERY).await?;
    hub.wait_gone(ROLE_BINDING, &format!("shared/{UPSTREAM_NAME}"))
        .await?;
    for (identity, own, other) in [(&east, "east", "west"), (&west, "west", "east")] {
        identity.wait(&hub, CONFIG_MAP, "shared", true).await?;
        for kind in [CONFIG_MAP, SERVICE_ACCOUNT] {
            identity.wait(&hub, kind, own, true).await?;
            identity.wait(&hub, kind, other, false).await?;
        }
    }
    // No access was lost on the way: the only deletion came last.
    let writes = hub.requests_since(mark)?.on(ROLE_BINDING).writes();
    assert_eq!(writes.verb("delete").len(), 1, "{writes}");
    assert!(
        writes.last().is_some_and(|last| last.verb == "delete"),
        "{writes}"
    );

    // Drift is repaired, also when it takes the binding out of the watch.
    let outsider = Identity::new("outsider", "extra");
    let subjects = [json!({"apiGroup": RBAC, "kind": "Group", "name": "extra"})];
    let drift = json!({"metadata": {"labels": null}, "subjects": subjects});
    hub.patch(ROLE_BINDING, &key_of(&wide), drift).await?;
    let relabelled = |binding: &Value| binding["metadata"]["labels"][ADDON_LABEL] == "app";
    hub.wait_for(ROLE_BINDING, &key_of(&wide), "is repaired", relabelled)
        .await?;
    east.wait(&hub, CONFIG_MAP, "east", true).await?;
    outsider.wait(&hub, CONFIG_MAP, "east", false).await?;

    // A token agent is bound by name, and what its cluster adds to the subject reaches no binding.
    let subject = json!({"user": "outsider", "groups": ["extra"]});
    let registrations = [json!({"signerName": KUBE_CLIENT_SIGNER, "subject": subject})];
    let status = json!({"kubeClientDriver": "token", "registrations": registrations});
    hub.patch_status(ADDON, "east/app", status).await?;
    let account = Identity::new(
        "system:serviceaccount:east:app-agent",
        "system:serviceaccounts",
    );
    for namespace in ["east", "shared"] {
        account.wait(&hub, CONFIG_MAP, namespace, true).await?;
        assert!(!outsider.can_read(&hub, CONFIG_MAP, namespace).await?);
    }
    assert!(!account.can_read(&hub, CONFIG_MAP, "west").await?);

    // A refused binding is reported, holds up no revocation, and is tried again.
    permissions[2] = single_namespace(SERVICE_ACCOUNT, "late");
    apply_template(&hub, "app", &agent, &permissions).await?;
    wait_message(
        &hub,
        "west/app",
        "RegistrationApplied",
        r#""late" not found"#,
    )
    .await?;
    west.wait(&hub, SERVICE_ACCOUNT, "west", false).await?;
    hub.ensure_namespace("late").await?;
    hub.wait_condition(ADDON, "west/app", "RegistrationApplied", "True")
        .await?;
    west.wait(&hub, SERVICE_ACCOUNT, "late", true).await?;

    // Removing the add-on from one cluster leaves the other's share of a namespace.
    hub.delete(ADDON, "east/app").await?;
    east.wait(&hub, CONFIG_MAP, "shared", false).await?;
    assert!(west.can_read(&hub, CONFIG_MAP, "shared").await?);
    enable(&hub, "app", &["east"]).await?;
    east.wait(&hub, CONFIG_MAP, "shared", true).await?;

    // Another add-on's template counts when the hub names it, but not when only the status does.
    apply_template(&hub, "mighty", &agent, &[current_cluster(SECRET)]).await?;
    enable(&hub, "mighty", &["west"]).await?;
    let mighty = hub
        .wait_condition(ADDON, "west/mighty", "Available", "True")
        .await?;
    lifecycle.stop().await?;
    let references = &mighty["status"]["configReferences"];
    hub.patch_status(ADDON, "east/app", json!({"configReferences": references}))
        .await?;
    hub.settle().await?;
    assert!(!east.can_read(&hub, SECRET, "east").await?);
    let configs = [json!({"group": ADDON_GROUP, "resource": TEMPLATE.plural, "name": "mighty"})];
    hub.patch(ADDON, "east/app", json!({"spec": {"configs": configs}}))
        .await?;
    east.wait(&hub, SECRET, "east", true).await?;

    // An add-on that was removed while the controller was down loses everything.
    delivery.stop().await?;
    hub.delete(ADDON, "west/app").await?;
    let _delivery = start(&hub, DELIVERY).await?;
    for namespace in ["west", "shared"] {
        west.wait(&hub, CONFIG_MAP, namespace, false).await?;
    }
    hub.settle().await?;
    assert!(east.can_read(&hub, SECRET, "east").await?);
    assert_eq!(hub.get(ROLE_BINDING, &key_of(&foreign)).await?, foreign);
    Ok(())
}
