//! Decides what one Addon needs.

use ocm_core::{Event, Plan, Record, Write, spec_hash::sha256_hex};
use serde_json::{Value, json};

use super::{
    fields::{changes, shape},
    instance::{
        FINALIZER, INSTANCE_LABEL, INSTANCES, Instance, OWNER, Place, Reference, UPSTREAM_NAMESPACE,
    },
    problem::Problem,
};
use crate::{
    api::{Addon, AddonStrategy, SIMPLE_OPERATOR},
    template::{Compiled, Manifest},
};

const RENDERED_FIELDS: &str = "ocm-controllers.io/rendered-fields";
const RENDERED_HASH: &str = "ocm-controllers.io/rendered-hash";

pub fn template<'a>(
    addon: &Addon,
    strategy: Option<&'a AddonStrategy>,
) -> Result<&'a Compiled, Problem> {
    let name = addon.spec.strategy.name.clone();
    match strategy.map(|strategy| &strategy.spec) {
        None => Err(Problem::NoStrategy(name)),
        Some(spec) if spec.r#type != SIMPLE_OPERATOR => Err(Problem::UnsupportedType {
            strategy: name,
            found: spec.r#type.clone(),
        }),
        Some(spec) if spec.template.is_empty() => Err(Problem::NoTemplate(name)),
        Some(spec) => spec
            .template
            .compiled()
            .map_err(|cause| unrendered(addon, &cause)),
    }
}

pub fn unrendered(addon: &Addon, cause: &anyhow::Error) -> Problem {
    Problem::Render {
        strategy: addon.spec.strategy.name.clone(),
        cause: format!("{cause:#}"),
    }
}

pub struct Observed<'a> {
    pub addon: &'a Addon,
    /// Whether an unmarked instance where upstream puts them is this Addon's.
    pub may_adopt: bool,
    /// Those of [`Addon::homes`], for the template's kind.
    pub homes: &'a [Place],
    /// Where the Addon says that it has other instances.
    pub earlier: &'a [Place],
}

impl Observed<'_> {
    fn adopts(&self, place: &Place) -> bool {
        self.may_adopt
            && matches!(place.key.namespace.as_str(), UPSTREAM_NAMESPACE | "")
            && place.found.as_ref().is_some_and(|it| it.owner().is_none())
    }

    fn home(&self) -> Option<&Place> {
        let ours = self.homes.iter().find(|it| it.holds_one_of(self.addon));
        ours.or_else(|| self.homes.iter().find(|it| self.adopts(it)))
    }

    fn leftovers(&self) -> impl Iterator<Item = &Place> {
        self.earlier.iter().filter(|it| it.holds_one_of(self.addon))
    }
}

/// The plan's Events are for when its writes have succeeded.
pub fn install(seen: &Observed, manifest: Manifest) -> Result<Plan, Problem> {
    let Some(home) = seen.home().or(seen.homes.first()) else {
        return Ok(Plan::default());
    };
    let (addon, wanted) = (seen.addon, marked(seen.addon, manifest));
    let applied = |verb| {
        let message = format!("{verb} {} {}", home.kind.kind, home.key);
        vec![Event::normal(addon, verb, message)]
    };
    let mut plan = Plan::default();
    match home.found.as_deref() {
        // The Addon learns of an instance before it exists, so that no deletion can miss it.
        None => {
            plan.writes
                .extend(note(addon, [home].into_iter().chain(seen.leftovers())));
            plan.writes
                .push(Write::create(home.kind.clone(), home.key.clone(), wanted));
            plan.events = applied("Created");
        }
        Some(instance) if seen.home().is_none() => return Err(conflict(home, instance)),
        // Its operator is cleaning up. It is made again once gone.
        Some(instance) if instance.metadata.is_deleting() => {}
        // Marked first: once noted, the Addon no longer passes for upstream's.
        Some(instance) if seen.adopts(home) => {
            plan.writes.extend(update(home, instance, &wanted));
            plan.writes.extend(note(addon, [home]));
            plan.events = applied("Adopted");
        }
        // An earlier instance goes only now that its successor exists.
        Some(instance) => {
            plan.writes.extend(seen.leftovers().filter_map(delete));
            plan.writes.extend(note(addon, [home]));
            if let Some(write) = update(home, instance, &wanted) {
                plan.events = if write.interim {
                    Vec::new()
                } else {
                    applied("Updated")
                };
                plan.writes.push(write);
            }
        }
    }
    Ok(plan)
}

/// Does not wait for an instance to go: its operator may be gone too.
pub fn uninstall(seen: &Observed) -> Plan {
    let mut finalizers = seen.addon.metadata.finalizers.to_vec();
    finalizers.retain(|finalizer| finalizer != FINALIZER);
    let release = Write::patch(seen.addon, json!({"metadata": {"finalizers": finalizers}}));
    let instances = seen.home().into_iter().chain(seen.leftovers());
    instances.filter_map(delete).chain([release]).collect()
}

fn marked(addon: &Addon, manifest: Manifest) -> Value {
    let mut object = Value::from(manifest);
    let marks = [
        (OWNER, addon.key().to_string()),
        (RENDERED_FIELDS, shape(&object).to_string()),
        (RENDERED_HASH, sha256_hex(object.to_string().as_bytes())),
    ];
    object["metadata"]["labels"][INSTANCE_LABEL] = "true".into();
    for (key, value) in marks {
        object["metadata"]["annotations"][key] = value.into();
    }
    object
}

fn update(place: &Place, instance: &Instance, wanted: &Value) -> Option<Write> {
    let meta = &instance.metadata;
    let mut live = json!(instance.content);
    live["metadata"] = json!({"labels": meta.labels, "annotations": meta.annotations});
    let before = meta.annotations.get(RENDERED_FIELDS);
    let before = before.and_then(|shape| serde_json::from_str(shape).ok());
    let patch = changes(wanted, &before.unwrap_or_default(), &live);
    if patch.is_empty() {
        return None;
    }
    let write = Write::patch_of(place.kind.clone(), meta, None, patch.into());
    let hash = |object: &Value| object["metadata"]["annotations"][RENDERED_HASH].clone();
    // Drift is held back, so that a writer who insists on another value is not raced.
    let is_drift = instance.owner().is_some() && hash(&live) == hash(wanted);
    Some(if is_drift {
        write.interim().or_warn("RequestFailed")
    } else {
        write
    })
}

fn note<'a>(addon: &Addon, places: impl IntoIterator<Item = &'a Place>) -> Option<Write> {
    let references: Vec<Reference> = places.into_iter().map(Place::reference).collect();
    let mut finalizers = addon.metadata.finalizers.to_vec();
    if !addon.has_finalizer() {
        finalizers.push(FINALIZER.into());
    } else if addon.references() == references {
        return None;
    }
    let annotations = json!({INSTANCES: json!(references).to_string()});
    Some(Write::patch(
        addon,
        json!({"metadata": {"finalizers": finalizers, "annotations": annotations}}),
    ))
}

fn delete(place: &Place) -> Option<Write> {
    let meta = &place.found.as_ref()?.metadata;
    (!meta.is_deleting()).then(|| Write::delete_of(place.kind.clone(), meta))
}

fn conflict(place: &Place, instance: &Instance) -> Problem {
    let whose = match instance.owner() {
        Some(owner) => format!("belongs to Addon {owner}"),
        None => format!(
            "was not made for this Addon (to hand it over, annotate it with {OWNER}=<the Addon's namespace/name>)"
        ),
    };
    Problem::Conflict(format!(
        "{} {} exists and {whose}; delete it, or rename this Addon",
        place.kind.kind, place.key
    ))
}

#[cfg(test)]
mod tests;
