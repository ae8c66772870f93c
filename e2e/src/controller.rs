//! Our controllers as separate processes, each under its own ServiceAccount.

use std::ffi::OsString;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{CONTROLLER_NAMESPACE, Hub, Process, binaries, eventually};

impl Hub {
    /// Prepares to run one of the workspace's binaries, such as `ocm-clusterrole`.
    pub fn controller(&self, name: &str) -> ControllerBuilder<'_> {
        ControllerBuilder {
            hub: self,
            name: name.to_owned(),
            kubeconfig: None,
            args: Vec::new(),
            env: Vec::new(),
        }
    }

    /// A kubeconfig for the ServiceAccount `name`, under which the audit log files its requests.
    pub async fn controller_kubeconfig(&self, name: &str) -> Result<PathBuf> {
        self.grant_controller_rights(name).await?;
        self.account_kubeconfig(CONTROLLER_NAMESPACE, name).await
    }
}

#[must_use]
#[derive(Clone)]
pub struct ControllerBuilder<'a> {
    hub: &'a Hub,
    name: String,
    kubeconfig: Option<PathBuf>,
    args: Vec<OsString>,
    env: Vec<(OsString, OsString)>,
}

impl ControllerBuilder<'_> {
    pub fn arg(self, arg: impl Into<OsString>) -> Self {
        self.args([arg])
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// In place of [`Hub::controller_kubeconfig`].
    pub fn kubeconfig(mut self, path: PathBuf) -> Self {
        self.kubeconfig = Some(path);
        self
    }

    /// The controller inherits no variable of ours.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Starts the controller and waits until it is ready.
    pub async fn start(self) -> Result<Controller> {
        let controller = self.spawn().await?;
        controller.wait_ready().await?;
        Ok(controller)
    }

    /// Starts the controller and waits only until it serves its probes.
    pub async fn spawn(self) -> Result<Controller> {
        let mut command = Command::new(binaries::path(&self.name).await?);
        command
            .env_clear()
            .envs(self.env)
            .arg("--kubeconfig")
            .arg(match self.kubeconfig {
                Some(path) => path,
                None => self.hub.controller_kubeconfig(&self.name).await?,
            })
            .args(["--listen", "127.0.0.1:0"])
            .args(self.args);
        let process = self.hub.spawn(&self.name, command)?;
        let port = process
            .wait_until("listens", async || {
                listening_port(&process.logs()).context("no such log line")
            })
            .await?;
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()?;
        Ok(Controller {
            process,
            port,
            http,
            print_logs: self.hub.print_logs,
        })
    }
}

fn listening_port(logs: &str) -> Option<u16> {
    let line = logs
        .split_inclusive('\n')
        .find(|line| line.contains("listening") && line.ends_with('\n'))?;
    let (_, rest) = line.split_once("127.0.0.1:")?;
    rest.split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse()
        .ok()
}

/// A running controller. It dereferences to its [`Process`], and is killed when dropped.
#[must_use = "a controller is killed when dropped"]
pub struct Controller {
    process: Process,
    port: u16,
    http: reqwest::Client,
    print_logs: bool,
}

impl Controller {
    /// The HTTP status and body of a path such as `/readyz`.
    pub async fn probe(&self, path: &str) -> Result<(u16, String)> {
        let response = self.http.get(self.url(path)).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub async fn wait_ready(&self) -> Result<()> {
        self.wait_until("is ready", async || {
            let (code, body) = self.probe("/readyz").await?;
            ensure!(code == 200, "/readyz says {code}: {body}");
            Ok(())
        })
        .await
    }

    /// Waits until it holds its Lease. A follower is ready too, but writes nothing.
    pub async fn wait_leading(&self) -> Result<()> {
        self.wait_metric("leader_election_master_status", &[], 1.0)
            .await
    }

    /// Waits until [`Metrics::sum`] has a value.
    pub async fn wait_metric(
        &self,
        name: &str,
        labels: &[(&str, &str)],
        expected: f64,
    ) -> Result<()> {
        eventually(
            &format!("{name}{labels:?} of {} is {expected}", self.name()),
            async || {
                let found = self.metrics().await?.sum(name, labels);
                ensure!(found == Some(expected), "it is {found:?}");
                Ok(())
            },
        )
        .await
    }

    /// Waits until the log holds `text`.
    pub async fn wait_log(&self, text: &str) -> Result<()> {
        eventually(&format!("{} logs {text:?}", self.name()), async || {
            ensure!(self.logs().contains(text), "no such line");
            Ok(())
        })
        .await
    }

    pub async fn metrics(&self) -> Result<Metrics> {
        let (code, text) = self.probe("/metrics").await?;
        ensure!(code == 200, "/metrics says {code}");
        Ok(Metrics { text })
    }

    /// Kills the controller without printing its log.
    pub fn discard(mut self) {
        self.print_logs = false;
    }

    /// Sends SIGTERM, and fails unless the controller then exits cleanly.
    pub async fn stop(&self) -> Result<()> {
        let status = self.terminate().await?;
        ensure!(status.success(), "{} ended with {status}", self.name());
        Ok(())
    }
}

impl Deref for Controller {
    type Target = Process;

    fn deref(&self) -> &Process {
        &self.process
    }
}

impl Drop for Controller {
    fn drop(&mut self) {
        if self.print_logs {
            eprintln!(
                "---- the log of {} ends ----\n{}",
                self.name(),
                self.log_tail()
            );
        }
    }
}

/// One scrape, in Prometheus' text format.
#[derive(Debug)]
pub struct Metrics {
    pub text: String,
}

impl Metrics {
    /// The sum of a metric's series that have these labels, if there is any.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let has_labels = |series: &str| {
            labels.iter().all(|(label, value)| {
                ['{', ',']
                    .iter()
                    .any(|lead| series.contains(&format!("{lead}{label}=\"{value}\"")))
            })
        };
        self.text
            .lines()
            .filter_map(|line| line.rsplit_once(' '))
            .filter(|(series, _)| series.split('{').next() == Some(name) && has_labels(series))
            .filter_map(|(_, value)| value.parse::<f64>().ok())
            .reduce(|sum, value| sum + value)
    }
}
