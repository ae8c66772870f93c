//! The figures of a run.

use std::fmt::Write;

/// One side's figures.
pub struct Column {
    title: String,
    figures: Vec<(String, f64)>,
}

impl Column {
    pub fn new(title: &str) -> Self {
        Self {
            title: title.to_owned(),
            figures: Vec::new(),
        }
    }

    /// Also shown at once, since a run can take half an hour.
    pub fn add(&mut self, label: impl Into<String>, value: f64) {
        let label = label.into();
        eprintln!("{}: {label}: {}", self.title, number(value));
        self.figures.push((label, value));
    }

    fn get(&self, label: &str) -> Option<f64> {
        self.figures
            .iter()
            .find(|(held, _)| held == label)
            .map(|(_, value)| *value)
    }
}

/// Columns after the first also show their ratio to it.
pub fn table(columns: &[Column]) -> String {
    let Some((first, others)) = columns.split_first() else {
        return String::new();
    };
    let titles: Vec<_> = columns.iter().map(|column| column.title.as_str()).collect();
    let mut table = format!(
        "| | {} |\n|---|{}\n",
        titles.join(" | "),
        "---:|".repeat(titles.len())
    );
    for (label, ours) in &first.figures {
        let cells = others.iter().map(|column| match column.get(label) {
            Some(value) if *ours > 0.0 => {
                format!(" {} ({}×) |", number(value), number(value / ours))
            }
            Some(value) => format!(" {} |", number(value)),
            None => " |".to_owned(),
        });
        writeln!(
            table,
            "| {label} | {} |{}",
            number(*ours),
            cells.collect::<String>()
        )
        .ok();
    }
    table
}

/// Three significant digits, or the whole number.
fn number(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 || value >= 100.0 => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}
