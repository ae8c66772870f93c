//! The least time that the API server needs: our writes, replayed with no controller running.

use std::fs;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use kube::config::Kubeconfig;
use ocm_e2e::{Api, Fleet, Hub, kind, text};

use crate::Load;
use crate::install::{converged, roll_out};
use crate::manager::{Side, requests_until_silent};
use crate::report::Column;

/// As many as our two controllers have together.
const IN_FLIGHT: usize = 16;
const RECORDED_CLUSTER: &str = "recorded-cluster";
const RECORD_BODIES: &str = "
apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules: [{level: Request, userGroups: [system:serviceaccounts]}]
";

struct Write {
    controller: String,
    method: Method,
    uri: String,
    body: String,
}

pub async fn run(load: &Load, ours: &Side) -> Result<Column> {
    let phases = record(load, ours).await?;
    let mut column = Column::new("Floor");
    let hub = load.hub().await?;
    let _fleet = Fleet::start(&hub);
    let mut clients = Vec::new();
    for name in ["ocm-addon-lifecycle", "ocm-template-addon"] {
        clients.push((
            name,
            Api::connect(Kubeconfig::read_from(
                hub.controller_kubeconfig(name).await?,
            )?)
            .await?,
        ));
    }
    let send = async |write: &Write, cluster: &str| {
        let (_, client) = clients
            .iter()
            .find(|(name, _)| *name == write.controller)
            .context("an unknown writer")?;
        let content_type = if write.method == Method::PATCH {
            "application/merge-patch+json"
        } else {
            "application/json"
        };
        let body = write.body.replace(RECORDED_CLUSTER, cluster);
        let uri = write.uri.replace(RECORDED_CLUSTER, cluster);
        let request = http::Request::builder()
            .method(&write.method)
            .uri(uri)
            .header("content-type", content_type);
        anyhow::Ok(
            client
                .client()
                .request_text(request.body(body.into_bytes())?)
                .await?,
        )
    };
    for ((version, name), installs) in [(1, "Install"), (2, "Upgrade")].into_iter().zip(phases) {
        load.apply(&hub, version).await?;
        let start = Instant::now();
        let all = installs.iter().flat_map(|writes| {
            load.clusters
                .iter()
                .map(move |cluster| Ok((writes, cluster)))
        });
        let replay =
            stream::iter(all).try_for_each_concurrent(IN_FLIGHT, async |(writes, cluster)| {
                stream::iter(writes)
                    .then(|write| send(write, cluster))
                    .try_for_each(async |_| Ok(()))
                    .await
            });
        tokio::try_join!(replay, converged(&hub, load, version))?;
        column.add(format!("{name} (s)"), start.elapsed().as_secs_f64());
    }
    Ok(column)
}

/// For the install and the upgrade, each add-on's writes on a hub of one cluster.
async fn record(load: &Load, ours: &Side) -> Result<Vec<Vec<Vec<Write>>>> {
    let policy = tempfile::NamedTempFile::new()?;
    fs::write(&policy, RECORD_BODIES)?;
    let hub = Hub::builder().without_printing_logs();
    let hub = hub
        .apiserver_arg(format!("--audit-policy-file={}", policy.path().display()))
        .start()
        .await?;
    let load = Load {
        clusters: vec![RECORDED_CLUSTER.to_owned()],
        addons: load.addons.clone(),
        file: None,
    };
    hub.add_clusters(&load.clusters).await?;
    hub.place("default/all", &load.clusters).await?;
    let (_fleet, _manager) = (Fleet::start(&hub), ours.start(&hub).await?);

    let mut phases = Vec::new();
    for version in [1, 2] {
        let mark = hub.mark()?;
        roll_out(&hub, &load, version).await?;
        let writes = requests_until_silent(&hub, mark)
            .await?
            .writes()
            .except(kind::EVENT);
        let writes = writes.filter(|write| write.namespace == RECORDED_CLUSTER && write.code < 300);
        let of_addon = |addon: &String| {
            // An object's name is the add-on's, or holds it between separators.
            let is_its = |name: &str| name.split(['-', ':']).any(|part| part == addon);
            let its = writes.iter().filter(|write| {
                is_its(&write.name) || is_its(text(&write.body["metadata"]["name"]))
            });
            its.map(replayable).collect()
        };
        phases.push(load.addons.iter().map(of_addon).collect());
    }
    Ok(phases)
}

fn replayable(request: &ocm_e2e::Request) -> Write {
    let mut body = request.body.clone();
    if let Some(metadata) = body["metadata"].as_object_mut() {
        metadata.retain(|field, _| !matches!(field.as_str(), "uid" | "resourceVersion"));
    }
    Write {
        controller: request.controller.clone(),
        method: if request.verb == "create" {
            Method::POST
        } else {
            Method::PATCH
        },
        uri: request.uri.clone(),
        body: body.to_string(),
    }
}
