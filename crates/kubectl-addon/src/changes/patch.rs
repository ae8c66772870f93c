//! One object's change as a unified diff that holds for any cluster alike.

use std::{collections::HashMap, sync::Arc, time::Duration};

use ocm_agent::work::hash;
use serde::Serialize;
use serde_json::Value;
use similar::TextDiff;

use super::{mask::masked, objects::Pair};
use crate::output::yaml;

const CLUSTER: &str = "<cluster>";
const MAX_REMEMBERED: usize = 256;
/// After this the diff is still right, but no longer the shortest.
const DIFF_TIME: Duration = Duration::from_secs(2);

#[derive(Serialize)]
pub struct ObjectChange {
    pub object: String,
    /// `hub` or `cluster`.
    pub on: &'static str,
    /// `create`, `update` or `delete`.
    pub action: &'static str,
    pub diff: String,
    /// On the first cluster of its group.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Value>,
    /// Equal for changes to one object that add and remove the same lines.
    #[serde(skip)]
    pub edits: u64,
}

/// Remembers recent diffs, since most clusters need the same ones.
#[derive(Default)]
pub struct Patches(HashMap<u64, Arc<ObjectChange>>);

impl Patches {
    pub fn describe(&mut self, pair: Pair, cluster: &str) -> Arc<ObjectChange> {
        let shown = |this: &Option<Value>, other: &Option<Value>, side| {
            let mut shown = masked(this.as_ref()?, other.as_ref().unwrap_or_default(), side);
            anonymize(&mut shown, cluster);
            Some(shown)
        };
        let pair = Pair {
            title: anonymous(&pair.title, cluster),
            before: shown(&pair.before, &pair.after, "before"),
            after: shown(&pair.after, &pair.before, "after"),
            ..pair
        };
        if self.0.len() >= MAX_REMEMBERED {
            self.0.clear();
        }
        let known = self
            .0
            .entry(hash(&(&pair.title, &pair.before, &pair.after)));
        known.or_insert_with(|| Arc::new(compare(pair))).clone()
    }
}

fn compare(pair: Pair) -> ObjectChange {
    let [before, after] = [&pair.before, &pair.after].map(|side| {
        let text = side
            .iter()
            .map(|at| yaml(at).unwrap_or_else(|_| format!("{at:#}\n")));
        String::from_iter(text)
    });
    let diff = TextDiff::configure()
        .timeout(DIFF_TIME)
        .diff_lines(&before, &after);
    let diff = diff.unified_diff().to_string();
    let edited = Vec::from_iter(diff.lines().filter(|line| line.starts_with(['+', '-'])));
    ObjectChange {
        edits: hash(&(&pair.title, edited)),
        object: pair.title,
        on: if pair.is_on_hub { "hub" } else { "cluster" },
        action: match (&pair.before, &pair.after) {
            (None, _) => "create",
            (_, None) => "delete",
            _ => "update",
        },
        diff,
        after: pair.after,
    }
}

fn anonymize(value: &mut Value, cluster: &str) {
    match value {
        Value::String(text) if text.contains(cluster) => *text = anonymous(text, cluster),
        Value::Array(items) => items.iter_mut().for_each(|at| anonymize(at, cluster)),
        Value::Object(fields) => fields.values_mut().for_each(|at| anonymize(at, cluster)),
        _ => {}
    }
}

/// With [`CLUSTER`] wherever the cluster's name stands as a word of its own.
pub fn anonymous(text: &str, cluster: &str) -> String {
    let (mut shown, mut copied) = (String::new(), 0);
    for (at, name) in text.match_indices(cluster).filter(|_| !cluster.is_empty()) {
        let (head, tail) = (&text[..at], &text[at + name.len()..]);
        if !head.ends_with(char::is_alphanumeric) && !tail.starts_with(char::is_alphanumeric) {
            shown.extend([&text[copied..at], CLUSTER]);
            copied = at + name.len();
        }
    }
    shown + &text[copied..]
}
