//! The agent's image, and the flags that are passed on to it.

use anyhow::{Context, ensure};
use clap::Args;

use crate::go;

const DEFAULT_IMAGE: &str = "ghcr.io/kubestellar/ocm-status-addon:0.2.0-rc17";

// Each value is kept as upstream prints it after parsing: another spelling restarts every agent.
#[derive(Args)]
pub struct Flags {
    /// Image of the agent
    // The third D is upstream's.
    #[arg(long, value_name = "IMAGE", env = "STATUS_ADDDON_IMAGE_NAME", default_value = DEFAULT_IMAGE)]
    agent_image: String,
    /// The agent's burst of requests to the hub
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true, value_parser = go::int)]
    agent_hub_burst: Option<String>,
    /// The agent's requests a second to the hub
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = go::float)]
    agent_hub_qps: Option<String>,
    /// The agent's burst of requests to its own cluster
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true, value_parser = go::int)]
    agent_local_burst: Option<String>,
    /// The agent's requests a second to its own cluster
    #[arg(long, value_name = "RATE", allow_negative_numbers = true, value_parser = go::float)]
    agent_local_qps: Option<String>,
    /// The longest time between flushes of the agent's log
    #[arg(long, value_name = "DURATION", value_parser = go::duration)]
    agent_log_flush_frequency: Option<String>,
    /// Format of the agent's log
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    agent_logging_format: Option<String>,
    /// Where the agent serves metrics; 0 for nowhere
    #[arg(long, value_name = "[HOST]:PORT", value_parser = address)]
    agent_metrics_bind_addr: Option<String>,
    /// Where the agent serves profiles; 0 for nowhere
    #[arg(long, value_name = "[HOST]:PORT", value_parser = address)]
    agent_pprof_bind_addr: Option<String>,
    /// Verbosity of the agent's log
    #[arg(long, value_name = "LEVEL", value_parser = level)]
    agent_v: Option<String>,
    /// Verbosity of the agent's log by source file
    #[arg(long, value_name = "PATTERN=LEVEL,...", value_parser = levels_by_file)]
    agent_vmodule: Option<String>,
    // The agent refuses to start with any of these four switched on.
    #[arg(long, hide = true, value_parser = ["false"])]
    agent_log_text_split_stream: Option<String>,
    #[arg(long, hide = true, value_parser = ["false"])]
    agent_log_json_split_stream: Option<String>,
    #[arg(long, hide = true, value_parser = ["0"])]
    agent_log_text_info_buffer_size: Option<String>,
    #[arg(long, hide = true, value_parser = ["0"])]
    agent_log_json_info_buffer_size: Option<String>,
}

impl Flags {
    pub(crate) fn image(&self) -> &str {
        match self.agent_image.as_str() {
            "" => DEFAULT_IMAGE,
            image => image,
        }
    }

    /// The flags that were given, sorted as upstream sorts them.
    pub(crate) fn passed_on(&self) -> Vec<String> {
        let flags = [
            ("hub-burst", &self.agent_hub_burst),
            ("hub-qps", &self.agent_hub_qps),
            ("local-burst", &self.agent_local_burst),
            ("local-qps", &self.agent_local_qps),
            ("log-flush-frequency", &self.agent_log_flush_frequency),
            (
                "log-json-info-buffer-size",
                &self.agent_log_json_info_buffer_size,
            ),
            ("log-json-split-stream", &self.agent_log_json_split_stream),
            (
                "log-text-info-buffer-size",
                &self.agent_log_text_info_buffer_size,
            ),
            ("log-text-split-stream", &self.agent_log_text_split_stream),
            ("logging-format", &self.agent_logging_format),
            ("metrics-bind-addr", &self.agent_metrics_bind_addr),
            ("pprof-bind-addr", &self.agent_pprof_bind_addr),
            ("v", &self.agent_v),
            ("vmodule", &self.agent_vmodule),
        ];
        let given = flags.into_iter();
        given
            .filter_map(|(name, value)| Some(format!("--{name}={}", value.as_ref()?)))
            .collect()
    }

    pub(crate) fn metrics_port(&self) -> Option<u16> {
        // To controller-runtime an empty metrics address is the default one.
        let address = self.agent_metrics_bind_addr.as_deref();
        port(
            address
                .filter(|address| !address.is_empty())
                .unwrap_or(":8080"),
        )
    }

    pub(crate) fn pprof_port(&self) -> Option<u16> {
        port(self.agent_pprof_bind_addr.as_deref().unwrap_or(":8082"))
    }
}

fn port(address: &str) -> Option<u16> {
    let port = address.rsplit_once(':')?.1.parse().ok()?;
    (port != 0).then_some(port)
}

fn address(address: &str) -> anyhow::Result<String> {
    ensure!(
        port(address).is_some() || ["", "0", ":0"].contains(&address),
        "give a port after a colon, such as :8080"
    );
    Ok(address.into())
}

fn level(level: &str) -> anyhow::Result<String> {
    let level: i32 = level.parse()?;
    ensure!(level >= 0, "a level cannot be negative");
    Ok(level.to_string())
}

fn levels_by_file(list: &str) -> anyhow::Result<String> {
    let items = list.split(',').filter(|item| !item.is_empty()).map(|item| {
        let (pattern, number) = (item.split_once('='))
            .filter(|(pattern, _)| !pattern.is_empty())
            .with_context(|| format!("{item:?} is not PATTERN=LEVEL"))?;
        Ok(format!("{pattern}={}", level(number)?))
    });
    Ok(items.collect::<anyhow::Result<Vec<_>>>()?.join(","))
}

#[cfg(test)]
pub(crate) mod tests {
    use clap::{Command, FromArgMatches};

    use super::*;

    pub fn parse(line: &str) -> Result<Flags, clap::Error> {
        let command = Flags::augment_args(Command::new("test").no_binary_name(true));
        Flags::from_arg_matches(&command.try_get_matches_from(line.split_whitespace())?)
    }

    #[test]
    fn given_flags_are_printed_again_and_sorted() {
        assert!(parse("").unwrap().passed_on().is_empty());
        let flags = parse(
            "--agent-vmodule=a*=02,,b=1, --agent-v=00 --agent-pprof-bind-addr=:8082 \
             --agent-metrics-bind-addr=:8080 --agent-logging-format=text \
             --agent-log-flush-frequency=60s --agent-local-qps=2.50 --agent-local-burst=10 \
             --agent-hub-qps 5.0 --agent-hub-burst=+10 --agent-log-text-split-stream=false \
             --agent-log-json-split-stream=false --agent-log-text-info-buffer-size=0 \
             --agent-log-json-info-buffer-size=0",
        );
        let passed = flags.unwrap().passed_on();
        assert!(passed.is_sorted());
        assert_eq!(
            passed.join(" "),
            "--hub-burst=10 --hub-qps=5 --local-burst=10 --local-qps=2.5 \
             --log-flush-frequency=1m0s --log-json-info-buffer-size=0 \
             --log-json-split-stream=false --log-text-info-buffer-size=0 \
             --log-text-split-stream=false --logging-format=text --metrics-bind-addr=:8080 \
             --pprof-bind-addr=:8082 --v=0 --vmodule=a*=2,b=1"
        );
        assert_eq!(
            parse("--agent-vmodule=").unwrap().passed_on(),
            ["--vmodule="]
        );
    }

    #[test]
    fn a_value_that_would_stop_every_agent_is_refused() {
        for flag in [
            "--agent-hub-qps=fast",
            "--agent-hub-burst=1.5",
            "--agent-log-flush-frequency=5",
            "--agent-logging-format=yaml",
            "--agent-metrics-bind-addr=8080",
            "--agent-v=-1",
            "--agent-vmodule==1",
            "--agent-log-text-split-stream=true",
        ] {
            let error = parse(flag).err().unwrap().to_string();
            assert!(error.contains(flag.split('=').next().unwrap()), "{error}");
        }
    }

    #[test]
    fn an_empty_image_is_the_default() {
        assert_eq!(parse("--agent-image=").unwrap().image(), DEFAULT_IMAGE);
    }
}
