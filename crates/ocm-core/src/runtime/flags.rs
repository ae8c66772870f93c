//! The flags of every controller.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::Context;
use clap::{ArgAction, Args, Command, FromArgMatches, ValueEnum};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use tracing::level_filters::LevelFilter;

// For a controller with no flags of its own. A doc comment would become its help text.
#[derive(Args)]
pub struct NoFlags {}

#[derive(Args, Clone, Debug, Default)]
pub struct Connection {
    /// Kubeconfig of the hub [default: in-cluster, then $KUBECONFIG, then ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Context of the kubeconfig [default: its current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,
}

impl Connection {
    pub async fn config(&self) -> anyhow::Result<Config> {
        let options = KubeConfigOptions {
            context: self.context.clone(),
            ..KubeConfigOptions::default()
        };
        if let Some(path) = &self.kubeconfig {
            let config = async {
                Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &options).await
            };
            return config
                .await
                .with_context(|| format!("cannot use the kubeconfig {}", path.display()));
        }
        if let (None, Ok(config)) = (&self.context, Config::incluster()) {
            return Ok(config);
        }
        Config::from_kubeconfig(&options)
            .await
            .context("not in a pod, and no usable kubeconfig; name one with --kubeconfig")
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
#[group(skip)]
pub(super) struct Flags {
    #[command(flatten)]
    pub connection: Connection,
    /// Address of /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:8080")]
    pub listen: SocketAddr,
    /// Namespace of this controller's Lease [default: the pod's, else the context's]
    #[arg(long)]
    pub namespace: Option<String>,
    /// Namespace of OCM's hub components
    #[arg(
        long,
        value_name = "NAMESPACE",
        default_value = "open-cluster-management-hub"
    )]
    pub ocm_namespace: String,
    /// Write only while holding the Lease
    #[arg(long, value_name = "BOOL", action = ArgAction::Set, num_args = 0..=1, default_value = "true", default_missing_value = "true")]
    pub leader_election: bool,
    /// Writes in flight
    #[arg(long, value_name = "COUNT", default_value = "8", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub concurrency: u16,
    /// Format of log lines
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    pub log_format: LogFormat,
    /// error, warn, info, debug or trace
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log_level: LevelFilter,
}

/// Every flag also gets a variable: `--log-level` is `OCM_LOG_LEVEL`.
fn command<Own: Args>(name: &'static str, about: &'static str) -> Command {
    let command = Flags::augment_args(Own::augment_args(Command::new(name)));
    command
        .about(about)
        .long_about(None)
        .version(env!("CARGO_PKG_VERSION"))
        .mut_args(
            |flag| match flag.get_long().filter(|_| flag.get_env().is_none()) {
                Some(long) => {
                    let variable = format!("OCM_{}", long.to_uppercase().replace('-', "_"));
                    flag.env(variable)
                }
                None => flag,
            },
        )
}

/// Exits with a usage message if the flags are wrong.
pub(super) fn parse<Own: Args>(name: &'static str, about: &'static str) -> (Flags, Own) {
    let matches = command::<Own>(name, about).get_matches();
    let both = Flags::from_arg_matches(&matches)
        .and_then(|flags| Ok((flags, Own::from_arg_matches(&matches)?)));
    both.unwrap_or_else(|error| error.exit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flag_has_a_variable() {
        #[derive(Args)]
        struct Flags {
            #[arg(long)]
            own: bool,
        }
        let command = command::<Flags>("test", "");
        command.clone().debug_assert();
        let variables: Vec<_> = command
            .get_arguments()
            .map(|flag| flag.get_env().unwrap())
            .collect();
        assert!(
            variables.contains(&"OCM_LEADER_ELECTION".as_ref()),
            "{variables:?}"
        );
    }
}
