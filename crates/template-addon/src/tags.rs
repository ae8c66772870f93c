//! `{{NAME}}` in the strings and keys of a manifest. Values only ever become part of a string.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::limits::Growth;

/// Cuts a text into pieces, each with the trimmed name inside it if it is a tag.
///
/// A tag opens at the last `{{` before a `}}`, so an unclosed one swallows nothing.
fn split(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split_inclusive("}}").flat_map(|piece| {
        let tagged = piece.strip_suffix("}}").and_then(|s| s.rsplit_once("{{"));
        let (plain, tag) = piece.split_at(tagged.map_or(piece.len(), |(before, _)| before.len()));
        let name = tagged.map(|(_, name)| name.trim_matches(' '));
        [(plain, None), (tag, name)]
    })
}

pub fn names_in_text(text: &str) -> impl Iterator<Item = &str> {
    split(text).filter_map(|(_, name)| name)
}

pub fn collect_names<'a>(value: &'a Value, names: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) => names.extend(names_in_text(text)),
        Value::Array(items) => items.iter().for_each(|item| collect_names(item, names)),
        Value::Object(fields) => {
            for (key, value) in fields {
                names.extend(names_in_text(key));
                collect_names(value, names);
            }
        }
        _ => {}
    }
}

/// Replaces the tags that `resolve` knows, and leaves the others as text.
pub struct Substitution<'a, R> {
    pub resolve: R,
    pub growth: &'a mut Growth,
}

impl<'v, R: Fn(&str) -> Option<&'v str>> Substitution<'_, R> {
    pub fn text(&mut self, text: &str) -> Result<String, String> {
        if !text.contains("{{") {
            return Ok(text.into());
        }
        let mut result = String::with_capacity(text.len());
        for (piece, name) in split(text) {
            let value = name.and_then(&self.resolve);
            self.growth.add(value.map_or(0, str::len))?;
            result.push_str(value.unwrap_or(piece));
        }
        Ok(result)
    }

    pub fn value(&mut self, value: &Value) -> Result<Value, String> {
        match value {
            Value::String(text) => self.text(text).map(Value::String),
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => fields
                .iter()
                .map(|(key, value)| Ok((self.text(key)?, self.value(value)?)))
                .collect(),
            other => Ok(other.clone()),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn substitute(text: &str, value: Option<&str>) -> String {
        let mut substitution = Substitution {
            resolve: |name: &str| value.filter(|_| name == "X"),
            growth: &mut Growth::default(),
        };
        substitution.text(text).unwrap()
    }

    #[test]
    fn an_unclosed_tag_is_text() {
        for (text, wanted) in [
            ("{{X", "{{X"),
            ("{{ open {{X}}", "{{ open v"),
            ("}}{{ X }}}}", "}}v}}"),
            ("{{{X}}}", "{v}"),
            ("é{{X}}é{{X}}{{", "évév{{"),
            ("{{}}", "{{}}"),
        ] {
            assert_eq!(substitute(text, Some("v")), wanted);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn only_tags_change_and_values_are_not_rescanned(text in "[{}Xé\"]{0,24}", value in "[{}X\"]{0,8}") {
            prop_assert_eq!(&substitute(&text, None), &text);
            let text = format!("{text}{{{{X}}}}{text}");
            prop_assert_eq!(substitute(&text, Some(&value)), text.replace("{{X}}", &value));
        }
    }
}
