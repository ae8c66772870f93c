//! Logs, on standard error.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{
    Layer, filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt,
};

use super::flags::LogFormat;

pub(super) fn start(format: LogFormat, level: LevelFilter) {
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let lines = match format {
        LogFormat::Text => lines.boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // Only our crates log: kube's messages can hold whole answers, Secrets included.
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_target("ocm_", level))
        .init();
}
