//! Staged rollouts through crashes, outages and a misbehaving network. Each must finish with no
//! add-on uninstalled and never more clusters in flight than allowed.

mod proxy;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use kube::api::{DynamicObject, WatchEvent, WatchParams};
use nix::sys::signal::Signal;
use ocm_e2e::prelude::*;
use ocm_e2e::{CONTROLLER_NAMESPACE, Controller};

use self::proxy::{Mode, Proxy};

const CONTROLLERS: [&str; 2] = ["ocm-addon-lifecycle", "ocm-template-addon"];
const IN_FLIGHT: usize = 2;
/// A hung request is given up after 30 seconds, and a token file is read again within a minute.
const PATIENCE: Duration = Duration::from_secs(180);

struct Stage {
    hub: Hub,
    fleet: Fleet,
    clusters: Vec<String>,
    version: u32,
}

fn template(addon: &Value, which: &str) -> String {
    let mut configs = items(&addon["status"]["configReferences"]).iter();
    let template = configs.find(|config| config["resource"] == TEMPLATE.plural);
    template
        .map(|config| text(&config[which]["name"]).to_owned())
        .unwrap_or_default()
}

fn is_in_flight(addon: &Value) -> bool {
    template(addon, "desiredConfig") != template(addon, "lastAppliedConfig")
}

impl Stage {
    async fn start() -> Result<Self> {
        let (hub, clusters) = (Hub::start().await?, cluster_names(8));
        hub.add_clusters(&clusters).await?;
        Bundle::example("greeter", 1)?
            .install(&hub, &clusters)
            .await?;
        Ok(Self {
            fleet: Fleet::start(&hub),
            hub,
            clusters,
            version: 1,
        })
    }

    async fn begin_upgrade(&mut self) -> Result<()> {
        self.version += 1;
        let upgrade = Bundle::example("greeter", self.version)?.staged(IN_FLIGHT);
        upgrade.apply(&self.hub).await
    }

    /// Leaves a rollout with its window full and no agent answering.
    async fn stall_an_upgrade(&mut self) -> Result<()> {
        self.fleet.set_all(Behaviour::Silent);
        self.begin_upgrade().await?;
        self.ensure_window_is_just_full().await
    }

    async fn ensure_window_is_just_full(&self) -> Result<()> {
        let in_flight = async || {
            anyhow::Ok(
                self.hub
                    .list(ADDON)
                    .await?
                    .iter()
                    .filter(|addon| is_in_flight(addon))
                    .count(),
            )
        };
        eventually("the window is full", async || {
            ensure!(in_flight().await? >= IN_FLIGHT);
            Ok(())
        })
        .await?;
        self.hub.settle().await?;
        let count = in_flight().await?;
        ensure!(count == IN_FLIGHT, "{count} clusters are in flight");
        Ok(())
    }

    /// Lets the agents answer, and checks every state that the hub passes through until the end.
    async fn finish(&self) -> Result<()> {
        let api = kube::Api::<DynamicObject>::all_with(self.hub.client(), &ADDON.resource());
        let listed = api.list(&Default::default()).await?;
        let changes = api
            .watch(
                &WatchParams::default(),
                &listed.metadata.resource_version.unwrap_or_default(),
            )
            .await?;
        let mut addons: BTreeMap<_, _> = listed
            .items
            .into_iter()
            .map(|addon| (addon.metadata.namespace, addon.data))
            .collect();
        self.fleet.set_all(Behaviour::Healthy);

        let (mut changes, wanted) = (pin!(changes), format!("greeter-v{}", self.version));
        while addons.len() < self.clusters.len()
            || addons
                .values()
                .any(|addon| template(addon, "lastAppliedConfig") != wanted)
        {
            let change = tokio::time::timeout(PATIENCE, changes.try_next()).await;
            match change
                .with_context(|| format!("the rollout of {wanted} is stuck"))??
                .context("the watch ended")?
            {
                WatchEvent::Added(addon) | WatchEvent::Modified(addon) => {
                    addons.insert(addon.metadata.namespace, addon.data)
                }
                WatchEvent::Bookmark(_) => continue,
                other => anyhow::bail!("unexpected: {other:?}"),
            };
            let in_flight = addons.values().filter(|addon| is_in_flight(addon)).count();
            ensure!(
                self.version == 1 || in_flight <= IN_FLIGHT,
                "{in_flight} clusters are in flight"
            );
        }
        let deletions = self.hub.requests()?.verb("delete");
        ensure!(deletions.is_empty(), "{deletions}");
        Ok(())
    }

    async fn start_controllers(&self) -> Result<[Controller; 2]> {
        let [lifecycle, template] = CONTROLLERS.map(|name| self.hub.controller(name).start());
        Ok(tokio::try_join!(lifecycle, template)?.into())
    }
}

async fn writes(controllers: &[Controller]) -> Result<f64> {
    let mut sum = 0.0;
    for controller in controllers {
        sum += controller
            .metrics()
            .await?
            .sum("ocm_writes_total", &[])
            .unwrap_or_default();
    }
    Ok(sum)
}

#[tokio::test]
async fn a_rollout_outlives_its_leaders_and_the_api_server() -> Result<()> {
    let mut stage = Stage::start().await?;
    let frozen = stage.start_controllers().await?;
    stage.finish().await?;

    stage.stall_an_upgrade().await?;
    let killed = stage.start_controllers().await?;
    stage.hub.settle().await?;
    let before_freezing = writes(&frozen).await?;
    frozen
        .iter()
        .try_for_each(|controller| controller.signal(Signal::SIGSTOP))?;
    stage.finish().await?;
    // They wake with a whole rollout's events to plan from.
    frozen
        .iter()
        .try_for_each(|controller| controller.signal(Signal::SIGCONT))?;
    stage.stall_an_upgrade().await?;
    assert_eq!(
        writes(&frozen).await?,
        before_freezing,
        "a leader wrote past its term"
    );

    drop(frozen);
    for (controller, name) in killed.iter().zip(CONTROLLERS) {
        controller.kill()?;
        // Waiting out a term has been shown above.
        stage
            .hub
            .delete(LEASE, &format!("{CONTROLLER_NAMESPACE}/{name}"))
            .await?;
    }
    let survivors = stage.start_controllers().await?;
    survivors[0].wait_leading().await?;
    stage.ensure_window_is_just_full().await?;

    stage.hub.restart_apiserver().await?;
    stage.ensure_window_is_just_full().await?;
    stage.finish().await?;
    survivors
        .iter()
        .try_for_each(|controller| controller.ensure_running())
}

/// Writes a token for the controller's account that is valid while the Secret `anchor` exists.
async fn issue_token(hub: &Hub, name: &str, anchor: &str) -> Result<PathBuf> {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": CONTROLLER_NAMESPACE, "name": anchor}});
    hub.apply(secret).await?;
    let request =
        json!({"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": anchor}}});
    let path = SERVICE_ACCOUNT.path(&format!("{CONTROLLER_NAMESPACE}/{name}"));
    let issued = hub.post(&format!("{path}/token"), &request).await?;
    // Replaced in one step, as the kubelet does it.
    let file = hub.folder().join(format!("{name}.token"));
    fs::write(file.with_extension("new"), text(&issued["status"]["token"]))?;
    fs::rename(file.with_extension("new"), &file)?;
    Ok(file)
}

#[tokio::test]
async fn a_rollout_outlives_a_bad_network_bad_objects_and_its_token() -> Result<()> {
    let mut stage = Stage::start().await?;
    let proxy = Proxy::start(&stage.hub).await?;
    let mut controllers = Vec::new();
    for name in CONTROLLERS {
        let path = stage.hub.controller_kubeconfig(name).await?;
        let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&path)?)?;
        kubeconfig["clusters"][0]["cluster"] = json!({"server": proxy.url});
        kubeconfig["users"][0]["user"] =
            json!({"tokenFile": issue_token(&stage.hub, name, "old").await?});
        fs::write(&path, kubeconfig.to_string())?;
        controllers.push(stage.hub.controller(name).kubeconfig(path).start().await?);
        issue_token(&stage.hub, name, "new").await?;
    }
    stage.finish().await?;

    // Nested deeper than our parser goes, so that the template is unreadable in every later list.
    let nested = format!("{}0{}", "[".repeat(200), "]".repeat(200));
    let manifest = json!({"apiVersion": "example.com/v1", "kind": "Deep", "metadata": {"name": "deep"}, "spec": "NESTED"});
    let deep = json!({
        "apiVersion": TEMPLATE.api_version,
        "kind": TEMPLATE.name,
        "metadata": {"name": "deep"},
        "spec": {"addonName": "deep", "agentSpec": {"workload": {"manifests": [manifest]}}},
    });
    let request =
        http::Request::post(TEMPLATE.collection("")).header("content-type", "application/json");
    stage
        .hub
        .client()
        .request_text(request.body(deep.to_string().replace("\"NESTED\"", &nested).into_bytes())?)
        .await?;
    controllers[1].wait_log("cannot read an object").await?;

    let work = format!("{}/addon-greeter-deploy-0", stage.clusters[0]);
    proxy.set(Mode::Down);
    controllers[1].wait_log("503 Service Unavailable").await?;
    stage.hub.delete(WORK, &work).await?;
    proxy.set(Mode::Forgetful);
    stage.hub.wait_exists(WORK, &work).await?;

    proxy.set(Mode::Flaky);
    stage.begin_upgrade().await?;
    stage.finish().await?;
    assert!(proxy.flaky_writes() > 11, "not every fault was met");
    proxy.set(Mode::Honest);

    stage
        .hub
        .delete(SECRET, &format!("{CONTROLLER_NAMESPACE}/old"))
        .await?;
    // The API server remembers a token's validity for ten seconds.
    tokio::time::sleep(Duration::from_secs(11)).await;
    stage.begin_upgrade().await?;
    stage.finish().await
}
