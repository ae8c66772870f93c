//! Finds the fields in which our results differ from a recording.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use ocm_e2e::Kind;
use ocm_e2e::prelude::*;

use crate::case::Case;
use crate::normalize;

/// `None` stands for a field or object that is absent.
pub struct Difference<'a> {
    pub case: &'a Case,
    pub path: String,
    pub upstream: Option<Value>,
    pub ours: Option<Value>,
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [upstream, ours] = [&self.upstream, &self.ours]
            .map(|side| side.as_ref().map_or("absent".to_owned(), Value::to_string));
        write!(
            f,
            "{} {}\n      upstream: {upstream:.400}\n      ours:     {ours:.400}",
            self.case.name, self.path
        )
    }
}

pub fn results<'a>(case: &'a Case, ours: &[(Kind, Value)]) -> Vec<Difference<'a>> {
    let upstream = by_label(case, case.recorded());
    let ours = by_label(case, ours.iter().map(|(kind, object)| (*kind, object)));
    let mut found = Vec::new();
    walk(
        String::new(),
        Some(&upstream),
        Some(&ours),
        &mut |path, upstream, ours| {
            let path = path
                .trim_start_matches('.')
                .replace(".spec.workload.manifests", "");
            found.push(Difference {
                case,
                path,
                upstream: upstream.cloned(),
                ours: ours.cloned(),
            });
        },
    );
    found
}

/// A case has one of most kinds, so the kind alone is label enough.
fn by_label<'a>(case: &Case, objects: impl Iterator<Item = (Kind, &'a Value)>) -> Value {
    let first_work = format!("{}/addon-{}-deploy-0", case.cluster, case.addon);
    let labelled = objects.map(|(kind, object)| {
        let label = match key_of(object) {
            key if kind == CMA || kind == ADDON || key == first_work => kind.to_string(),
            key => format!("{kind}[{key}]"),
        };
        (label, normalize::object(kind, object))
    });
    json!(labelled.collect::<BTreeMap<_, _>>())
}

fn walk(
    path: String,
    upstream: Option<&Value>,
    ours: Option<&Value>,
    report: &mut impl FnMut(String, Option<&Value>, Option<&Value>),
) {
    match (upstream, ours) {
        _ if upstream == ours => {}
        (Some(Value::Object(upstream)), Some(Value::Object(ours))) => {
            for name in upstream.keys().chain(ours.keys()).collect::<BTreeSet<_>>() {
                let separator = if name.starts_with('[') { "" } else { "." };
                walk(
                    format!("{path}{separator}{name}"),
                    upstream.get(name),
                    ours.get(name),
                    report,
                );
            }
        }
        (Some(Value::Array(upstream)), Some(Value::Array(ours)))
            if upstream.len() == ours.len() =>
        {
            for (index, (upstream, ours)) in upstream.iter().zip(ours).enumerate() {
                walk(
                    format!("{path}[{index}]"),
                    Some(upstream),
                    Some(ours),
                    report,
                );
            }
        }
        _ => report(path, upstream, ours),
    }
}
