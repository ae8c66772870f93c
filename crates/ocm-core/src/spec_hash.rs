//! The hash by which OCM tells a config's versions apart.
//!
//! It is SHA-256 over Go's JSON encoding. One byte of difference would roll out to a whole fleet.

use std::{collections::BTreeMap, io};

use aws_lc_rs::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::{Map, Serializer, Value, ser::Formatter};

/// `object` must be as the API server serves it, defaults included.
pub fn spec_hash(object: &Map<String, Value>) -> String {
    let content: BTreeMap<_, _> = object
        .iter()
        .filter(|(key, _)| !matches!(key.as_str(), "apiVersion" | "kind" | "metadata" | "status"))
        .collect();
    sha256_hex(&go_json(&content))
}

pub fn sha256_hex(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

/// JSON as Go's `encoding/json` writes it, given maps with sorted string keys.
#[expect(
    clippy::expect_used,
    reason = "writing maps with string keys to memory cannot fail"
)]
pub fn go_json(value: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    value
        .serialize(&mut Serializer::with_formatter(&mut bytes, Go))
        .expect("keys are strings");
    bytes
}

struct Go;

impl Formatter for Go {
    fn write_string_fragment<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, escaped) in text.char_indices() {
            if matches!(escaped, '<' | '>' | '&' | '\u{2028}' | '\u{2029}') {
                write!(out, "{}\\u{:04x}", &text[written..at], u32::from(escaped))?;
                written = at + escaped.len_utf8();
            }
        }
        out.write_all(&text.as_bytes()[written..])
    }

    fn write_u64<W: ?Sized + io::Write>(&mut self, out: &mut W, number: u64) -> io::Result<()> {
        match i64::try_from(number) {
            Ok(number) => self.write_i64(out, number),
            Err(_) => self.write_f64(out, number as f64),
        }
    }

    fn write_f64<W: ?Sized + io::Write>(&mut self, out: &mut W, number: f64) -> io::Result<()> {
        match number.abs() {
            // Kubernetes reads a served `-0` as the integer.
            0.0 => out.write_all(b"0"),
            ..1e-6 => write!(out, "{number:e}"),
            1e21.. => out.write_all(format!("{number:e}").replace('e', "e+").as_bytes()),
            _ => write!(out, "{number}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hashes_equal_upstreams() {
        for (object, hash) in [
            (
                r#"{"kind":"A","status":{}}"#,
                "44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a",
            ),
            (
                r#"{"apiVersion":"v1","metadata":{"name":"a"},"spec":{"test":1}}"#,
                "af144391b79b4b07bd7c579980ae9ed42dc8e34f7babebbf3fd08cacb578fba4",
            ),
            (
                r#"{"data":{"a":"<b>&\u2028é"}}"#,
                "5c6c5e8a5dd3e46a3541776383c0210dd2d51e2b3c9c380525a80324fe68169d",
            ),
        ] {
            assert_eq!(
                spec_hash(&serde_json::from_str(object).unwrap()),
                hash,
                "{object}"
            );
        }
    }

    #[test]
    fn encodes_as_go_does() {
        for (json, go) in [
            // Also fails if a dependency ever turns on serde_json's `preserve_order`.
            (
                r#"{"b":{"é":null,"Z":[],"a":{}},"<":1}"#,
                r#"{"\u003c":1,"b":{"Z":[],"a":{},"é":null}}"#,
            ),
            (
                r#""\"\\\n\r\t\b\f\u001f/'\u2029""#,
                r#""\"\\\n\r\t\b\f\u001f/'\u2029""#,
            ),
            (r#""\u007f""#, "\"\u{7f}\""),
            (
                "[1.0,0.5,-0,1e3,0.000001,1e-7,-1.5e21,1e20]",
                "[1,0.5,0,1000,0.000001,1e-7,-1.5e+21,100000000000000000000]",
            ),
            (
                "[9223372036854775807,9223372036854775808]",
                "[9223372036854775807,9223372036854776000]",
            ),
        ] {
            let value: Value = serde_json::from_str(json).unwrap();
            assert_eq!(String::from_utf8(go_json(&value)).unwrap(), go);
        }
    }
}
