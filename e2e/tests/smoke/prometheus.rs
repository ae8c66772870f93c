//! A real Prometheus that finds the pods as the ServiceMonitor would.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use k8s_openapi::jiff::Timestamp;
use ocm_e2e::prelude::*;
use ocm_e2e::{Process, assets};
use reqwest::Url;

/// The network namespace is ours alone.
const ADDRESS: &str = "127.0.0.1:9090";
const MANUAL: &str = include_str!("../../../docs/monitoring.md");

pub struct Prometheus {
    process: Process,
    http: reqwest::Client,
    started: Timestamp,
}

impl Prometheus {
    /// Takes its scrape configuration from the manual.
    pub async fn start(hub: &Hub, rules: &Value) -> Result<Self> {
        let (_, rest) = MANUAL
            .split_once("```yaml\nscrape_configs:")
            .context("no example")?;
        let (jobs, _) = rest.split_once("```").context("no end")?;
        let mut jobs: Value = serde_saphyr::from_str(jobs)?;
        jobs[0]["kubernetes_sd_configs"][0]["kubeconfig_file"] = json!(hub.kubeconfig());
        let config = json!({
            "global": {"scrape_interval": "1s", "evaluation_interval": "2s"},
            "rule_files": ["rules.json"],
            "scrape_configs": jobs,
        });
        fs::write(hub.folder().join("prometheus.yml"), config.to_string())?;
        fs::write(hub.folder().join("rules.json"), rules.to_string())?;

        let mut command = Command::new(assets::program("prometheus").await?);
        command
            .current_dir(hub.folder())
            .args(["--web.listen-address", ADDRESS]);
        Ok(Self {
            process: hub.spawn("prometheus", command)?,
            http: reqwest::Client::builder()
                .no_proxy()
                .tls_certs_only([])
                .build()?,
            started: Timestamp::now(),
        })
    }

    async fn ask(&self, path: &str, params: &[(&str, &str)]) -> Result<Value> {
        self.process.ensure_running()?;
        let url = Url::parse_with_params(&format!("http://{ADDRESS}/api/v1/{path}"), params)?;
        let body = self.http.get(url).send().await?.bytes().await?;
        let mut answer: Value = serde_json::from_slice(&body)?;
        ensure!(answer["status"] == "success", "{params:?}: {answer}");
        Ok(answer["data"].take())
    }

    /// Waits until `query` gives one series, with this value.
    pub async fn wait_for(&self, query: &str, expected: usize) -> Result<()> {
        eventually(&format!("{query} is {expected}"), async || {
            let found = &self.ask("query", &[("query", query)]).await?["result"];
            ensure!(
                items(found).len() == 1 && found[0]["value"][1] == *expected.to_string(),
                "it is {found}"
            );
            Ok(())
        })
        .await
    }

    /// Every metric that the dashboard and the alerts name exists, every panel has had data, and
    /// every metric of ours is in the manual. Returns how many queries there are.
    pub async fn check_queries(&self, dashboard: &Value) -> Result<usize> {
        let names = self.ask("label/__name__/values", &[]).await?;
        let names: BTreeSet<_> = items(&names).iter().map(text).collect();
        let ensure_known = |query: &str| {
            let unknown: Vec<_> = metrics_in(query)
                .filter(|name| !names.contains(name))
                .collect();
            ensure!(
                unknown.is_empty(),
                "{query} names {unknown:?}, which no pod exports"
            );
            Ok(())
        };
        let mut count = 0;

        let (start, end) = (self.started.to_string(), Timestamp::now().to_string());
        for target in items(&dashboard["panels"])
            .iter()
            .flat_map(|panel| items(&panel["targets"]))
        {
            let query = text(&target["expr"])
                .replace("$__rate_interval", "20s")
                .replace("$controller", ".+")
                .replace("$addon", ".+");
            ensure_known(&query)?;
            let params = [
                ("query", &*query),
                ("start", &start),
                ("end", &end),
                ("step", "1"),
            ];
            let found = self.ask("query_range", &params).await?;
            ensure!(
                !items(&found["result"]).is_empty(),
                "{query} never had data"
            );
            count += 1;
        }
        for variable in items(&dashboard["templating"]["list"]) {
            ensure_known(text(&variable["query"]))?;
        }

        let rules = self.ask("rules", &[]).await?;
        ensure!(!items(&rules["groups"]).is_empty(), "no rule is loaded");
        for rule in items(&rules["groups"])
            .iter()
            .flat_map(|group| items(&group["rules"]))
        {
            ensure_known(text(&rule["query"]))?;
            ensure!(rule["health"] == "ok", "{rule:#}");
            count += 1;
        }

        let families = self.ask("metadata", &[]).await?;
        for name in families.as_object().context("no metadata")?.keys() {
            ensure!(
                name.starts_with("process_") || MANUAL.contains(&format!("`{name}`")),
                "{name} is not in the manual"
            );
        }
        Ok(count)
    }
}

/// Of the words outside strings, those with an underscore that are not functions.
fn metrics_in(query: &str) -> impl Iterator<Item = &str> {
    let is_break = |c: char| !(c.is_ascii_alphanumeric() || c == '_');
    let words = query
        .split('"')
        .step_by(2)
        .flat_map(move |code| code.split_inclusive(is_break));
    words
        .filter(|word| word.contains('_') && !word.ends_with('('))
        .map(move |word| word.trim_end_matches(is_break))
}
