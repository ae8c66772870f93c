//! The Helm chart.

mod alerts;
mod grants;
mod install;
mod templates;

use ocm_e2e::chart;
use ocm_e2e::prelude::*;

/// Values that render every object that the chart has.
fn everything() -> Value {
    let on = json!({"enabled": true});
    chart::values(&json!({
        "defaults": {"podDisruptionBudget": true},
        "clusterrole": {"labels": {"team": "fleet", "old-": ""}},
        "templateAddon": {
            "bindableRoles": ["reader", {"namespace": "default", "name": "writer"}],
            "signers": ["example.com/agents"],
            "signingCAs": [{"name": "ca"}, {"namespace": "default", "name": "ca"}],
        },
        "monitoring": {"serviceMonitor": on, "prometheusRule": on, "dashboard": on},
        "networkPolicy": on,
    }))
}

fn of_kind<'a>(objects: &'a [Value], kind: &'a str) -> impl Iterator<Item = &'a Value> {
    objects.iter().filter(move |object| object["kind"] == kind)
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn container(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]["containers"][0]
}
