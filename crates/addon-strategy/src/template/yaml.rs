//! Reads a template's output as kubectl would, with the Addon's values kept out of the parser.

use anyhow::{Context, anyhow, bail, ensure};
use serde_json::{Map, Value};
use serde_saphyr::{
    DuplicateKeyPolicy,
    granit_parser::{Event, Parser, ScalarStyle},
};

use super::{functions::MAX_OUTPUT_BYTES, marks};

const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 50_000;

pub struct Document {
    /// Where a value goes, it holds that value's number, marked.
    outline: Map<String, Value>,
    values: Vec<Slot>,
}

struct Slot {
    text: String,
    /// Outside quotes and tags, where YAML tells numbers and booleans from text.
    bare: bool,
}

impl Document {
    /// Only the first document counts.
    pub fn parse(output: &str) -> anyhow::Result<Self> {
        let (mut yaml, mut values) = (String::new(), Vec::new());
        for (own, value) in marks::split(output) {
            yaml += own;
            if let Some(value) = value {
                yaml += &marks::mark(&values.len().to_string());
                values.push(Slot {
                    text: value.to_owned(),
                    bare: false,
                });
            }
        }
        let Value::Object(outline) = read(&yaml)? else {
            bail!("the output is not a YAML map");
        };
        note_styles(&yaml, &mut values);
        Ok(Self { outline, values })
    }

    /// A top-level field that is the template's own text.
    pub fn fixed_text(&self, field: &str) -> anyhow::Result<String> {
        let text = self.outline.get(field).and_then(Value::as_str);
        let text = text.with_context(|| format!("the output has no {field}"))?;
        ensure!(
            !text.contains(marks::is_mark),
            "{field} must not depend on the Addon"
        );
        Ok(text.to_owned())
    }

    /// Puts the values in, and leaves out fields that are null.
    pub fn fill(self) -> anyhow::Result<Map<String, Value>> {
        ensure!(
            !self
                .outline
                .keys()
                .any(|field| field.contains(marks::is_mark)),
            "the names of top-level fields must not depend on the Addon"
        );
        Filler {
            values: &self.values,
            bytes: 0,
        }
        .map(self.outline)
    }
}

fn read(yaml: &str) -> anyhow::Result<Value> {
    let options = serde_saphyr::options! {
        legacy_octal_numbers: true,
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: 2 * MAX_OUTPUT_BYTES,
        },
    };
    let first = serde_saphyr::iter_from_str_with_options(yaml, options).next();
    first.unwrap_or(Ok(Value::Null)).map_err(|error| {
        anyhow!(
            "the output is not valid YAML: {}",
            marks::unmark(&error.to_string())
        )
    })
}

fn note_styles(yaml: &str, values: &mut [Slot]) {
    for (event, _) in Parser::new_from_str(yaml).map_while(Result::ok) {
        let Event::Scalar {
            value, style, tag, ..
        } = event
        else {
            continue;
        };
        for number in marks::split(&value).filter_map(|(_, number)| number?.parse::<usize>().ok()) {
            if let Some(slot) = values.get_mut(number) {
                slot.bare = matches!(style, ScalarStyle::Plain { .. }) && tag.is_none();
                let unquoted = marks::unquote(&slot.text)
                    .filter(|_| matches!(style, ScalarStyle::DoubleQuoted { .. }));
                slot.text = marks::unmark(unquoted.as_ref().unwrap_or(&slot.text));
            }
        }
    }
}

struct Filler<'a> {
    values: &'a [Slot],
    /// Aliases can repeat a value many times.
    bytes: usize,
}

impl Filler<'_> {
    fn value(&mut self, outline: Value) -> anyhow::Result<Value> {
        Ok(match outline {
            Value::Object(map) => self.map(map)?.into(),
            Value::Array(items) => {
                let items = items.into_iter().map(|item| self.value(item));
                items.collect::<anyhow::Result<_>>()?
            }
            Value::String(text) => match self.text(&text)? {
                (text, true) => typed(text),
                (text, false) => text.into(),
            },
            other => as_served(other),
        })
    }

    fn map(&mut self, outline: Map<String, Value>) -> anyhow::Result<Map<String, Value>> {
        let mut map = Map::new();
        for (key, value) in outline {
            let (key, _) = self.text(&key)?;
            ensure!(
                !map.contains_key(&key),
                "the Addon's values repeat the field {key:?}"
            );
            map.insert(key, self.value(value)?);
        }
        map.retain(|_, value| !value.is_null());
        Ok(map)
    }

    /// Also returns whether it holds a bare value.
    fn text(&mut self, outline: &str) -> anyhow::Result<(String, bool)> {
        let (mut text, mut bare) = (String::new(), false);
        for (own, number) in marks::split(outline) {
            let slot = number.and_then(|number| self.values.get(number.parse::<usize>().ok()?));
            let value = slot.map_or("", |slot| &slot.text);
            self.bytes += own.len() + value.len();
            ensure!(
                self.bytes <= MAX_OUTPUT_BYTES,
                "aliases make the output longer than {MAX_OUTPUT_BYTES} bytes"
            );
            text.extend([own, value]);
            bare |= slot.is_some_and(|slot| slot.bare);
        }
        Ok((text, bare))
    }
}

/// A bare scalar may be a number, a boolean or null, but never a list, a map or an alias.
fn typed(text: String) -> Value {
    if matches!(text.as_str(), "~" | "null" | "Null" | "NULL") {
        return Value::Null;
    }
    let is_word = text
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "+-._".contains(c));
    match is_word.then(|| read(&text)) {
        // serde-saphyr also takes `oN` and `tRue`, which are text to kubectl.
        Some(Ok(Value::Bool(_))) if is_mixed_case(&text) => text.into(),
        Some(Ok(scalar @ (Value::Bool(_) | Value::Number(_)))) => as_served(scalar),
        _ => text.into(),
    }
}

fn is_mixed_case(word: &str) -> bool {
    word.chars().skip(1).any(char::is_uppercase) && word.chars().any(char::is_lowercase)
}

/// The API server serves `1.0` as `1`, which must not pass for drift.
fn as_served(scalar: Value) -> Value {
    match scalar.as_f64() {
        Some(float) if scalar.is_f64() && float == (float as i64) as f64 => (float as i64).into(),
        _ => scalar,
    }
}
