//! From an Addon to its instance.

use super::*;

const PAGE: &str = include_str!("../../../../docs/addon-strategy.md");
const APP: &str = "team/app";
const VERSION_ONLY: &str = "{version: {{.Spec.Version}} }";

pub async fn the_documented_examples_work(hub: &Hub) -> Result<()> {
    for block in PAGE.split("```yaml\n").skip(1) {
        hub.apply_yaml(block.split("```").next().unwrap_or_default())
            .await?;
    }
    let releaser = json!({"image": "ghcr.io/kubesphere-sigs/ks-releaser", "version": "v0.0.14", "webhook": false});
    wait_spec(hub, RELEASER, "default/ks-releaser", releaser).await?;

    wait_warning(
        hub,
        "argocd/argocd",
        "Missing",
        "does not serve argoproj.io/v1alpha1 ArgoCD",
    )
    .await?;
    hub.install_crds([crd(ARGO_CD)]).await?;
    let argo_cd = json!({"version": "v2.3.1", "ha": {"enabled": false}, "server": {"host": "argocd.example.com"}});
    wait_spec(hub, ARGO_CD, "argocd/argocd", argo_cd).await?;
    for name in [
        "simple-operator-argocd",
        "simple-operator-releasercontroller",
    ] {
        hub.wait_for(STRATEGY, name, "is available", |it| {
            it["spec"]["available"] == true
        })
        .await?;
    }
    Ok(())
}

pub async fn an_instance_is_kept_beside_others_fields(hub: &Hub) -> Result<()> {
    hub.create(ADDON, addon(APP, "app")).await?;
    wait_warning(hub, APP, "Missing", "failed to get AddonStrategy with: app").await?;
    let mark = hub.mark()?;
    put_strategy(
        hub,
        "app",
        ARGO_CD,
        "{version: {{.Spec.Version}}, dropped: 1}",
    )
    .await?;
    hub.wait_event(ADDON, APP, "Created ArgoCD team/app")
        .await?;
    hub.settle().await?;
    let writes = hub.requests_since(mark)?.except(EVENT).writes();
    let order: Vec<_> = writes.iter().map(|write| write.resource.as_str()).collect();
    ensure!(
        order == [ADDON.plural, ARGO_CD.plural],
        "the finalizer comes first:\n{writes}"
    );
    ensure!(hub.get(ADDON, APP).await?["metadata"]["finalizers"] == json!([FINALIZER]));

    hub.create(ADDON, addon("default/app", "app")).await?;
    wait_spec(
        hub,
        ARGO_CD,
        "default/app",
        json!({"version": "v1", "dropped": 1}),
    )
    .await?;
    remove_addon(hub, "default/app").await?;
    ensure!(hub.get_opt(ARGO_CD, "default/app").await?.is_none());

    let theirs = json!({
        "metadata": {"finalizers": ["example.com/operator"], "labels": {"theirs": "x"}, "annotations": {"theirs": "x"}},
        "spec": {"theirs": 1},
        "status": {"phase": "Up"},
    });
    let mark = hub.mark()?;
    hub.patch(ARGO_CD, APP, theirs.clone()).await?;
    hub.assert_quiet_since(mark).await?;

    let hostile = r#"v1+b&<c>"', admin: true"#;
    set_version(hub, APP, hostile).await?;
    wait_spec(
        hub,
        ARGO_CD,
        APP,
        json!({"version": hostile, "dropped": 1, "theirs": 1}),
    )
    .await?;
    put_strategy(hub, "app", ARGO_CD, VERSION_ONLY).await?;
    set_version(hub, APP, "v2").await?;
    let spec = json!({"version": "v2", "theirs": 1});
    wait_spec(hub, ARGO_CD, APP, spec.clone()).await?;
    let drift = json!({"metadata": {"labels": {"ocm-controllers.io/addon-instance": null}}, "spec": {"version": "v0"}});
    hub.patch(ARGO_CD, APP, drift).await?;
    let repaired = wait_spec(hub, ARGO_CD, APP, spec).await?;
    let mut with_theirs = repaired.clone();
    json_patch::merge(&mut with_theirs, &theirs);
    ensure!(repaired == with_theirs, "{repaired:#}");

    hub.delete(ARGO_CD, APP).await?;
    hub.patch(ARGO_CD, APP, json!({"metadata": {"finalizers": null}}))
        .await?;
    wait_spec(hub, ARGO_CD, APP, json!({"version": "v2"})).await?;
    Ok(())
}

pub async fn bad_input_is_reported_and_changes_nothing(hub: &Hub) -> Result<()> {
    let before = hub.get(ARGO_CD, APP).await?;
    for (version, reason, cause) in [
        (
            "v3\nkind: Secret",
            "RenderFailed",
            "\"Version\" holds a line break",
        ),
        ("3", "RequestFailed", "must be of type string"),
    ] {
        set_version(hub, APP, version).await?;
        wait_warning(hub, APP, reason, cause).await?;
    }
    for (spec, reason, cause) in [
        (
            json!({"template": "kind: {{.spec.version}}"}),
            "RenderFailed",
            "no field spec",
        ),
        (
            json!({"template": "apiVersion: v1\nkind: {{.Name}}"}),
            "RenderFailed",
            "kind must not depend",
        ),
        (
            json!({"template": null}),
            "Missing",
            "no template found from app",
        ),
        (
            json!({"type": "helm"}),
            "UnsupportedType",
            "spec.type \"helm\"",
        ),
    ] {
        hub.patch(STRATEGY, "app", json!({"spec": spec})).await?;
        wait_warning(hub, APP, reason, cause).await?;
    }
    set_version(hub, APP, "v2").await?;
    put_strategy(hub, "app", ARGO_CD, VERSION_ONLY).await?;

    let foreign = json!({"metadata": metadata("team/taken"), "spec": {"version": "theirs"}});
    let foreign = hub.create(ARGO_CD, foreign).await?;
    let refused = hub.create(ADDON, addon("team/taken", "app")).await?;
    wait_warning(hub, "team/taken", "Conflict", "ArgoCD team/taken exists").await?;
    ensure!(hub.get(ADDON, "team/taken").await? == refused);
    ensure!(hub.get(ARGO_CD, "team/taken").await? == foreign);
    hub.delete(ARGO_CD, "team/taken").await?;
    wait_spec(hub, ARGO_CD, "team/taken", json!({"version": "v1"})).await?;

    // An Addon's author points its annotation at another Addon's instance.
    let mut forged = addon("default/app", "app");
    let victim = json!([{"apiVersion": ARGO_CD.api_version, "kind": ARGO_CD.name, "namespace": "team", "name": "app"}]);
    forged["metadata"]["annotations"] = json!({"ocm-controllers.io/instances": victim.to_string()});
    forged["metadata"]["finalizers"] = json!([FINALIZER]);
    forged["spec"]["strategy"]["name"] = "none".into();
    hub.create(ADDON, forged).await?;
    remove_addon(hub, "default/app").await?;
    ensure!(hub.get(ARGO_CD, APP).await? == before);
    Ok(())
}

pub async fn a_change_of_kind_leaves_nothing_behind(hub: &Hub) -> Result<()> {
    put_strategy(hub, "app", RELEASER, "{version: 1}").await?;
    wait_warning(
        hub,
        APP,
        "RequestFailed",
        "cannot create ReleaserController",
    )
    .await?;
    hub.get(ARGO_CD, APP)
        .await
        .context("the old instance went before the new one came")?;
    put_strategy(hub, "app", RELEASER, VERSION_ONLY).await?;
    for key in [APP, "team/taken"] {
        hub.wait_gone(ARGO_CD, key).await?;
        hub.get(RELEASER, key).await?;
    }
    Ok(())
}

pub async fn another_kind_needs_a_grant(hub: &Hub) -> Result<()> {
    const WIDGET: Kind = Kind::new("example.com/v1", "Widget", "widgets");
    const VALUE: &str = "addonStrategy.instanceResources";
    hub.expect_forbidden(|request| request.resource == WIDGET.plural);
    hub.install_crds([crd(WIDGET)]).await?;
    put_strategy(hub, "widget", WIDGET, VERSION_ONLY).await?;
    hub.create(ADDON, addon("team/widget", "widget")).await?;
    wait_warning(hub, "team/widget", "RequestFailed", VALUE).await?;

    // A list in the values replaces the default one.
    let resources = [ARGO_CD, RELEASER, WIDGET]
        .map(|kind| json!({"group": kind.resource().group, "resource": kind.plural}));
    hub.grant(VALUE, resources).await?;
    hub.wait_exists(WIDGET, "team/widget").await.map(drop)
}

pub async fn deletion_never_sticks(hub: &Hub) -> Result<()> {
    hub.delete(STRATEGY, "app").await?;
    wait_warning(hub, "team/taken", "Missing", "failed to get AddonStrategy").await?;
    hub.delete(RELEASER, "team/taken").await?;
    remove_addon(hub, "team/taken").await?;

    // The strategy is gone, and the version in which the instance was made is no longer served.
    let versions = json!([version("v1alpha1", false, true), version("v1", true, false)]);
    hub.patch(
        CRD,
        &crd_name(RELEASER),
        json!({"spec": {"versions": versions}}),
    )
    .await?;
    wait_warning(hub, "default/ks-releaser", "Missing", "does not serve").await?;
    let newer = Kind {
        api_version: "devops.kubesphere.io/v1",
        ..RELEASER
    };
    hub.wait_exists(newer, APP).await?;
    remove_addon(hub, APP).await?;
    ensure!(hub.get_opt(newer, APP).await?.is_none());

    // A CRD that is being deleted refuses new objects.
    hub.expect_forbidden(|request| request.resource == ARGO_CD.plural);
    hub.delete(CRD, &crd_name(ARGO_CD)).await?;
    hub.wait_gone(CRD, &crd_name(ARGO_CD)).await?;
    remove_addon(hub, "argocd/argocd").await
}
