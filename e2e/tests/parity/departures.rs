//! Holds the differences found against those listed in `departures.txt`.

use std::collections::BTreeMap;

use ocm_e2e::prelude::*;

use crate::case::Case;
use crate::compare::Difference;

/// Whether upstream's value and ours, `null` where absent, are what a fault predicts.
type Prediction = fn(&Case, &Value, &Value) -> bool;

fn prediction(fault: &str) -> Option<Prediction> {
    Some(match fault {
        "old-progress-message" => |_, upstream, ours| {
            text(ours).starts_with("selected clusters ")
                && text(ours).ends_with(&format!(". configured addons {}", text(upstream)))
        },
        "uncounted-cluster" => |case, upstream, ours| match text(upstream) {
            "" => case.has_result(ours),
            "True" => ours == "False",
            "Progressing" => ours == "Completed",
            _ => text(ours).ends_with(" 1/1 completed with no errors, 0 failed 0 timeout."),
        },
        "blanked-text" => |_, upstream, ours| *upstream == without_tags(text(ours)),
        "foreign-namespace-moved" => |case, upstream, ours| {
            let moved_to = upstream.pointer("/metadata/name").unwrap_or(upstream);
            (upstream.is_null() || case.is_install_namespace(moved_to))
                && (ours.is_null() || case.has_input(ours))
        },
        "target-namespace-kept" => |case, upstream, ours| {
            let annotations = json!({"addon.open-cluster-management.io/deletion-orphan": ""});
            upstream.is_null() && (*ours == annotations || case.is_install_namespace(&ours["name"]))
        },
        "unmirrored-image" => |case, upstream, ours| {
            let name = text(upstream).rsplit('/').next().unwrap_or_default();
            let mut mirrors = case
                .deployment_configs()
                .flat_map(|config| items(&config["registries"]));
            text(ours).ends_with(name)
                && mirrors.any(|entry| text(ours).starts_with(text(&entry["mirror"])))
        },
        "manifest-config-left-behind" => |case, upstream, ours| match ours {
            Value::Null => case.has_input(upstream),
            Value::String(_) => case.is_install_namespace(ours),
            _ => upstream.is_null() && case.has_input(ours),
        },
        "empty-install-namespace" => |case, _, ours| {
            let mut blanked = ours.clone();
            blanked["metadata"]["name"] = text(&ours["metadata"]["name"])
                .replace("open-cluster-management-agent-addon", "")
                .into();
            ours.is_null() || case.has_result(&blanked)
        },
        "fleet-group-bound" => |case, _, ours| *ours == cluster_group_only(case),
        "shared-binding" => |case, _, ours| {
            ours.is_null()
                || (ours["subjects"] == cluster_group_only(case)
                    && case.has_result(&ours["roleRef"]))
        },
        _ => return None,
    })
}

fn without_tags(text: &str) -> String {
    match text
        .split_once("{{")
        .and_then(|(before, rest)| Some((before, rest.split_once("}}")?.1)))
    {
        Some((before, after)) => format!("{before}{}", without_tags(after)),
        None => text.to_owned(),
    }
}

fn cluster_group_only(case: &Case) -> Value {
    let name = format!(
        "system:open-cluster-management:cluster:{}:addon:{}",
        case.cluster, case.addon
    );
    json!([{"apiGroup": "rbac.authorization.k8s.io", "kind": "Group", "name": name}])
}

/// The fault behind each listed difference, by its line.
fn listed() -> Result<BTreeMap<&'static str, &'static str>> {
    let mut listed = BTreeMap::new();
    let mut fault = "";
    for line in include_str!("departures.txt")
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
    {
        match line.strip_prefix('[') {
            Some(heading) => fault = heading.trim_end_matches(']'),
            None => ensure!(
                listed.insert(line, fault).is_none(),
                "{line} is listed twice"
            ),
        }
    }
    Ok(listed)
}

/// Fails unless the differences are exactly those listed, each as its fault predicts.
pub fn account_for(found: &[Difference]) -> Result<()> {
    let mut listed = listed()?;
    let mut problems = Vec::new();
    for difference @ Difference {
        case,
        path,
        upstream,
        ours,
    } in found
    {
        let Some(fault) = listed.remove(format!("{} {path}", case.name).as_str()) else {
            problems.push(format!("not listed: {difference}"));
            continue;
        };
        let predicts = prediction(fault).with_context(|| format!("[{fault}] has no prediction"))?;
        let [upstream, ours] = [upstream, ours].map(|side| side.as_ref().unwrap_or(&Value::Null));
        if !predicts(case, upstream, ours) {
            problems.push(format!("not explained by [{fault}]: {difference}"));
        }
    }
    problems.extend(
        listed
            .keys()
            .map(|line| format!("listed, but no longer a difference: {line}")),
    );
    ensure!(
        problems.is_empty(),
        "our results depart from departures.txt:\n{}",
        problems.join("\n")
    );
    Ok(())
}
