//! All that is printed passes through here, so that no cluster's text can drive the terminal.

use std::{
    fmt::{Display, Write as _},
    io::{self, Write as _},
    time::Duration,
};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTICE: Style = AnsiColor::Yellow.on_default();
pub const ASIDE: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

#[derive(clap::Args)]
pub struct Output {
    /// Print data instead of text
    #[arg(short = 'o', long = "output", value_name = "FORMAT")]
    pub format: Option<Format>,
}

impl Output {
    pub fn show<T: Serialize>(&self, data: &T, text: impl FnOnce(&T, &mut Page)) -> Result<String> {
        let Some(format) = self.format else {
            let mut page = Page::default();
            text(data, &mut page);
            return Ok(page.0);
        };
        format.encode(data)
    }
}

impl Format {
    pub fn encode(self, data: &impl Serialize) -> Result<String> {
        if self == Self::Yaml {
            return yaml(data);
        }
        // JSON itself escapes only the first 32 control characters.
        let mut json = String::new();
        for c in serde_json::to_string_pretty(data)?.chars().chain(['\n']) {
            match c {
                '\u{7f}'.. if is_unsafe(c) => write!(json, "\\u{:04x}", u32::from(c))?,
                _ => json.push(c),
            }
        }
        Ok(json)
    }
}

/// Quotes what kubectl's YAML 1.1 would misread, and folds no line.
pub fn yaml(data: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(data, options)?)
}

/// Styled lines. Colour is dropped on the way out unless a terminal reads it.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, style: Style, text: impl Display) {
        self.0 += &format!("{style}{}{style:#}\n", harmless(&text.to_string()));
    }

    /// An empty line, unless it would be the first.
    pub fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    /// Aligns the columns. The last may be as long as it likes.
    pub fn table<const N: usize>(&mut self, rows: &[(Style, [String; N])]) {
        let width = |column: usize| {
            rows.iter()
                .map(|(_, row)| row[column].chars().count())
                .max()
        };
        let widths: [_; N] = std::array::from_fn(|at| width(at).filter(|_| at + 1 < N));
        for (style, row) in rows {
            let cells = row.iter().zip(widths);
            let cells = cells.map(|(cell, width)| format!("{cell:0$}   ", width.unwrap_or(0)));
            self.line(*style, String::from_iter(cells).trim_end());
        }
    }
}

pub fn print(text: &str) -> io::Result<()> {
    anstream::stdout().lock().write_all(text.as_bytes())
}

pub fn say(text: impl Display) -> io::Result<()> {
    print(&(harmless(&text.to_string()) + "\n"))
}

pub fn warn(text: impl Display) {
    anstream::eprintln!("{NOTICE}warning:{NOTICE:#} {}", harmless(&text.to_string()));
}

pub fn error(error: &anyhow::Error) {
    anstream::eprintln!("{BAD}error:{BAD:#} {}", harmless(&format!("{error:#}")));
}

/// On standard error, if that is a terminal, until it is dropped.
pub fn spinner(message: &'static str) -> ProgressBar {
    let spinner = ProgressBar::new_spinner().with_message(message);
    spinner.enable_steady_tick(Duration::from_millis(100));
    spinner.with_finish(ProgressFinish::AndClear)
}

/// Such as `1 cluster` or `2 clusters`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Control characters, and those that reorder or break a line.
fn is_unsafe(c: char) -> bool {
    (c.is_control() && c != '\t') || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn harmless(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if is_unsafe(c) {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn no_format_lets_a_control_character_through() {
        for text in [
            "a\u{1b}[2Jb",
            "a\u{9b}2J\nb\n",
            "a\rb\u{7}",
            "a\n\u{1b}]0;b\u{7f}\n",
        ] {
            let mut page = Page::default();
            page.line(PLAIN, text);
            assert_eq!(page.0.lines().count(), 1);
            let [json, yaml] = [Format::Json, Format::Yaml].map(|as_| as_.encode(&[text]).unwrap());
            for shown in [&page.0, &json, &yaml] {
                assert!(
                    !shown.contains(|c: char| c.is_control() && c != '\n'),
                    "{shown:?}"
                );
            }
            assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), json!([text]));
        }
    }

    #[test]
    fn kubectl_reads_our_yaml_back_unchanged() {
        let texts = [
            "on",
            "y",
            "No",
            "0644",
            "1_000",
            "1e3",
            "0x1f",
            "~",
            "",
            "12:30",
            "2020-01-01",
            "<<",
            "{{A}}",
            " a\n b",
            "a \n",
            "\n",
            "a\n\n",
            "a\r\nb",
            "a\u{85}b",
            "a\u{2028}b",
            "\ta\nb",
        ];
        for text in texts {
            let object =
                json!({"apiVersion": "v1", "kind": "A", "data": {text: [text, {"a": text}]}});
            let yaml = yaml(&object).unwrap();
            assert_eq!(
                ocm_documents::parse_documents(&yaml).unwrap(),
                [object],
                "{yaml}"
            );
        }
    }
}
