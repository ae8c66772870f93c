//! Tells an Addon's values from the template's own text, by private-use characters around them.

const OPEN: char = '\u{e000}';
const CLOSE: char = '\u{e001}';
/// Follows `OPEN` once for each time that `printf "%q"` has escaped the value.
const ESCAPED: char = '\u{e002}';

pub fn is_mark(c: char) -> bool {
    matches!(c, OPEN | CLOSE | ESCAPED)
}

/// Empty text stays empty, and so false.
pub fn mark(value: &str) -> String {
    match value {
        "" => String::new(),
        _ => format!("{OPEN}{value}{CLOSE}"),
    }
}

pub fn unmark(text: &str) -> String {
    text.replace(is_mark, "")
}

/// Pairs of the template's own text and the value after it.
pub fn split(text: &str) -> impl Iterator<Item = (&str, Option<&str>)> {
    text.split_inclusive(CLOSE).map(|part| {
        let pair = part.strip_suffix(CLOSE).and_then(|it| it.split_once(OPEN));
        pair.map_or((part, None), |(own, value)| (own, Some(value)))
    })
}

/// Go's `%q`. JSON's escapes are the same for the characters that a value may hold.
pub fn quote(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted.replace(OPEN, &format!("{OPEN}{ESCAPED}"))
}

/// Undoes one [`quote`] of a value from [`split`], as YAML's double quotes would have.
pub fn unquote(value: &str) -> Option<String> {
    serde_json::from_str(&format!("\"{}\"", value.strip_prefix(ESCAPED)?)).ok()
}
