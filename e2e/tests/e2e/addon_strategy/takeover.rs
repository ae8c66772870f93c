//! From KubeSphere's controller to ours.

use super::*;

pub async fn run(hub: &Hub) -> Result<()> {
    hub.install_crds([crd(ARGO_CD)]).await?;
    put_strategy(
        hub,
        "app",
        ARGO_CD,
        "{version: {{.Spec.Version}}, ratio: 1.0}",
    )
    .await?;
    let spec = json!({"version": "v1", "ratio": 1});
    let install_as_upstream = async |key: &str, strategy: &str| {
        let mut addon = addon(key, strategy);
        addon["metadata"]["finalizers"] = json!([FINALIZER]);
        hub.create(ADDON, addon).await
    };
    let create_in_default = |name: &str| {
        hub.create(
            ARGO_CD,
            json!({"metadata": {"namespace": "default", "name": name}, "spec": spec}),
        )
    };
    let kept = create_in_default("kept").await?;
    for name in ["shared", "leaving"] {
        create_in_default(name).await?;
    }
    for key in ["team/kept", "team/shared", "default/shared", "team/leaving"] {
        install_as_upstream(key, "app").await?;
    }
    install_as_upstream("team/stuck", "gone").await?;
    for key in ["team/leaving", "team/stuck"] {
        hub.delete(ADDON, key).await?;
    }

    let controller = launch(hub).start().await?;
    hub.wait_event(ADDON, "team/kept", "Adopted ArgoCD default/kept")
        .await?;
    let adopted = hub.get(ARGO_CD, "default/kept").await?;
    for field in ["uid", "generation"] {
        ensure!(
            adopted["metadata"][field] == kept["metadata"][field],
            "{adopted:#}"
        );
    }
    hub.wait_event(ADDON, "default/shared", "Adopted ArgoCD default/shared")
        .await?;
    hub.wait_event(ADDON, "team/shared", "Created ArgoCD team/shared")
        .await?;
    hub.wait_gone(ADDON, "team/leaving").await?;
    ensure!(hub.get_opt(ARGO_CD, "default/leaving").await?.is_none());
    hub.wait_gone(ADDON, "team/stuck").await?;
    wait_warning(hub, "team/stuck", "InstanceUnknown", "left behind").await?;

    let mark = hub.settle().await?;
    controller.stop().await?;
    let _restarted = launch(hub).arg("--adopt=false").start().await?;
    // Longer than the repair of drift is held back.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    hub.assert_quiet_since(mark).await?;
    let requests = hub.requests_since(mark)?.on(ARGO_CD);
    let selects_ours = |request: &ocm_e2e::Request| request.uri.contains("labelSelector=");
    ensure!(
        !requests.is_empty() && requests.iter().all(selects_ours),
        "{requests}"
    );

    let foreign = create_in_default("late").await?;
    install_as_upstream("team/late", "app").await?;
    hub.wait_exists(ARGO_CD, "team/late").await?;
    ensure!(hub.get(ARGO_CD, "default/late").await? == foreign);

    set_version(hub, "team/kept", "v2").await?;
    wait_spec(
        hub,
        ARGO_CD,
        "default/kept",
        json!({"version": "v2", "ratio": 1}),
    )
    .await?;
    ensure!(hub.get_opt(ARGO_CD, "team/kept").await?.is_none());
    remove_addon(hub, "team/kept").await?;
    ensure!(hub.get_opt(ARGO_CD, "default/kept").await?.is_none());
    Ok(())
}
