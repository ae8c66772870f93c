//! `ocm-addon-strategy`, on a cluster with no OCM CRDs.

mod discovery;
mod install;
mod takeover;

use ocm_e2e::kubesphere::{self, ADDON, STRATEGY};
use ocm_e2e::prelude::*;
use ocm_e2e::{ControllerBuilder, HubBuilder, Kind};

const NAME: &str = "ocm-addon-strategy";
const ARGO_CD: Kind = Kind::new("argoproj.io/v1alpha1", "ArgoCD", "argocds");
const RELEASER: Kind = Kind::new(
    "devops.kubesphere.io/v1alpha1",
    "ReleaserController",
    "releasercontrollers",
);
const FINALIZER: &str = "addon.finalizers.kubesphere.io";

#[tokio::test]
async fn an_operators_crd_leads_to_a_running_instance() -> Result<()> {
    let hub = start_hub(Hub::builder()).await?;
    discovery::strategies_follow_crds(&hub).await?;
    let _controller = launch(&hub).start().await?;
    install::the_documented_examples_work(&hub).await?;
    install::an_instance_is_kept_beside_others_fields(&hub).await?;
    install::bad_input_is_reported_and_changes_nothing(&hub).await?;
    install::a_change_of_kind_leaves_nothing_behind(&hub).await?;
    install::another_kind_needs_a_grant(&hub).await?;
    install::deletion_never_sticks(&hub).await
}

#[tokio::test]
async fn upstreams_instances_are_adopted_where_they_are() -> Result<()> {
    let hub = start_hub(Hub::builder().apiserver_arg("--feature-gates=WatchList=false")).await?;
    takeover::run(&hub).await?;
    // This server cannot stream lists, so CRDs come in pages, which must be small.
    let lists = hub.requests()?.by(NAME).on(CRD).verb("list");
    ensure!(
        !lists.is_empty() && lists.iter().all(|list| list.uri.ends_with("limit=5")),
        "{lists}"
    );
    Ok(())
}

async fn start_hub(builder: HubBuilder) -> Result<Hub> {
    let hub = builder.without_crds().start().await?;
    for kind in [ADDON, STRATEGY] {
        let crd = kubesphere::upstreams_crd(kind)?.unwrap_or(kubesphere::our_crd(kind)?);
        hub.install_crds([crd]).await?;
    }
    hub.ensure_namespace("team").await?;
    Ok(hub)
}

fn launch(hub: &Hub) -> ControllerBuilder<'_> {
    hub.controller(NAME).arg("--leader-election=false")
}

fn crd_name(kind: Kind) -> String {
    format!("{}.{}", kind.plural, kind.resource().group)
}

/// An operator's CRD. It takes any spec in which `version` is text.
fn crd(kind: Kind) -> Value {
    let resource = kind.resource();
    json!({
        "apiVersion": CRD.api_version,
        "kind": CRD.name,
        "metadata": {"name": crd_name(kind)},
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [version(&resource.version, true, true)],
        },
    })
}

fn version(name: &str, served: bool, storage: bool) -> Value {
    const OPEN: &str = "x-kubernetes-preserve-unknown-fields";
    let spec = json!({"type": "object", OPEN: true, "properties": {"version": {"type": "string"}}});
    let schema = json!({"type": "object", OPEN: true, "properties": {"spec": spec}});
    json!({"name": name, "served": served, "storage": storage, "schema": {"openAPIV3Schema": schema}})
}

/// Creates or replaces a strategy whose template gives `kind` with `spec`.
async fn put_strategy(hub: &Hub, name: &str, kind: Kind, spec: &str) -> Result<Value> {
    let template = format!(
        "apiVersion: {}\nkind: {kind}\nspec: {spec}",
        kind.api_version
    );
    hub.apply(json!({
        "apiVersion": STRATEGY.api_version, "kind": STRATEGY.name, "metadata": {"name": name},
        "spec": {"type": "simple-operator", "template": template},
    }))
    .await
}

fn metadata(key: &str) -> Value {
    let (namespace, name) = key.split_once('/').unwrap_or_default();
    json!({"namespace": namespace, "name": name})
}

fn addon(key: &str, strategy: &str) -> Value {
    json!({"metadata": metadata(key), "spec": {"version": "v1", "strategy": {"name": strategy}}})
}

async fn set_version(hub: &Hub, key: &str, version: &str) -> Result<Value> {
    hub.patch(ADDON, key, json!({"spec": {"version": version}}))
        .await
}

async fn wait_spec(hub: &Hub, kind: Kind, key: &str, spec: Value) -> Result<Value> {
    hub.wait_for(kind, key, &format!("has the spec {spec}"), |it| {
        it["spec"] == spec
    })
    .await
}

async fn wait_warning(hub: &Hub, key: &str, reason: &str, cause: &str) -> Result<()> {
    let event = hub.wait_event(ADDON, key, cause).await?;
    ensure!(
        event["type"] == "Warning" && event["reason"] == reason,
        "{event:#}"
    );
    Ok(())
}

async fn remove_addon(hub: &Hub, key: &str) -> Result<()> {
    hub.delete(ADDON, key).await?;
    hub.wait_gone(ADDON, key).await
}
