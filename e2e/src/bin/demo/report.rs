//! What the demo prints.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ocm_e2e::{Controller, Hub};

/// A bar or spinner on a terminal, and one line once done.
pub struct Step(ProgressBar);

impl Step {
    pub fn start(title: impl Into<String>) -> Self {
        Self::new(ProgressBar::no_length(), "{spinner} {msg}", title.into())
    }

    pub fn counting(title: String, total: usize) -> Self {
        Self::new(
            ProgressBar::new(total as u64),
            "{spinner} {msg} {wide_bar} {pos}/{len} {elapsed}",
            title,
        )
    }

    fn new(bar: ProgressBar, template: &str, title: String) -> Self {
        let style =
            ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = bar
            .with_style(style)
            .with_message(title)
            .with_finish(ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        Self(bar)
    }

    pub fn reached(&self, done: usize) {
        self.0.set_position(done as u64);
    }

    pub fn finish(self) {
        let count = self
            .0
            .length()
            .map(|total| format!(": {}/{total}", self.0.position()))
            .unwrap_or_default();
        let line = format!(
            "✓ {}{count} ({:.1} s)",
            self.0.message(),
            self.0.elapsed().as_secs_f64()
        );
        self.0.finish_and_clear();
        println!("{line}");
    }
}

pub fn error(error: &anyhow::Error) {
    eprintln!("error: {error:#}");
}

pub fn costs(hub: &Hub, controllers: &[Controller]) -> Result<()> {
    let requests = hub.requests()?;
    println!(
        "\n{:<22}{:>9}{:>14}{:>9}{:>8}",
        "Controller", "CPU", "Peak memory", "Writes", "Reads"
    );
    for controller in controllers {
        let (usage, requests) = (controller.usage()?, requests.by(controller.name()));
        println!(
            "{:<22}{:>7.2} s{:>10.1} MiB{:>9}{:>8}",
            controller.name(),
            usage.cpu.as_secs_f64(),
            usage.peak_memory_bytes as f64 / f64::from(1 << 20),
            requests.writes().len(),
            requests.reads().len(),
        );
    }
    if cfg!(debug_assertions) {
        println!(
            "These are debug builds. For real figures: cargo run --release --bin demo -- --exit"
        );
    }
    Ok(())
}

/// `tools` are kubectl and its plugin, which it finds on the PATH.
pub fn hints(hub: &Hub, tools: &[PathBuf], addon: &str, file: &Path) {
    let folders = tools.iter().filter_map(|tool| tool.parent()).map(quoted);
    let file = quoted(file);
    println!("\nThe hub is at {}. In another terminal, try:\n", hub.url());
    println!("  export KUBECONFIG={}", quoted(&hub.kubeconfig()));
    println!(
        "  export PATH=\"$PATH\":{}",
        Vec::from_iter(folders).join(":")
    );
    println!("  kubectl addon status");
    println!("  kubectl addon status {addon} --cluster cluster1");
    println!("  kubectl addon render -f {file}");
    println!("  kubectl addon diff -f {file}");
    println!("  kubectl addon pause {addon}");
    println!("  kubectl apply --server-side --force-conflicts -f {file}");
    println!("  kubectl addon resume {addon}");
    println!("  kubectl addon status {addon} --watch");
    println!(
        "\nThe logs are in {}. Ctrl-C stops everything.",
        hub.folder().display()
    );
}

/// A path as one word of a shell command.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
