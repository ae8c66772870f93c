//! Render errors across the fleet.

use ocm_core::{
    Runtime,
    api::addon::condition::MANIFEST_APPLIED,
    metrics::{self, Gauge},
};

use crate::{Agents, plan::RENDER_FAILED};

static RENDER_ERRORS: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_addon_render_errors",
        "Clusters for which an add-on cannot be rendered.",
        &["addon"],
    )
});

pub(crate) fn start(runtime: &Runtime, agents: &Agents) {
    let agents = agents.clone();
    runtime.survey(&[&RENDER_ERRORS], move |_| {
        let addons = agents.addons().all().into_iter().flatten();
        for addon in addons.filter(|addon| agents.serves(addon)) {
            let applied = addon.status.conditions.get(MANIFEST_APPLIED);
            let failed = applied.is_some_and(|applied| applied.message.starts_with(RENDER_FAILED));
            (RENDER_ERRORS.with_label_values(&[addon.addon().as_str()])).add(failed.into());
        }
    });
}
