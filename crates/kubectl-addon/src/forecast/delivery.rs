//! What `ocm-template-addon` would write for one add-on on one cluster.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use ocm_agent::{
    Unready,
    agent::Agent,
    plan::{self, Observed},
    work::{Report, Work},
};
use ocm_core::{
    ObjectKey, Record, Text, Timestamp, Write,
    api::{addon::ManagedClusterAddOn, kinds},
    conditions::Status,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MAX_PASSES, carry_out};
use crate::snapshot::Snapshot;

/// An object that is written. `None` is one that does not exist.
pub struct Rewrite {
    pub before: Option<Value>,
    pub after: Option<Value>,
}

pub struct Delivery {
    pub agent: Result<Agent, Unready>,
    pub works: BTreeMap<ObjectKey, Rewrite>,
    pub bindings: BTreeMap<ObjectKey, Rewrite>,
    /// What would become a failed condition.
    pub problem: Option<String>,
    /// The add-on and its bindings as the controller sees them afterwards.
    pub seen: Observed,
}

impl Delivery {
    /// Also brings `addon` up to date.
    pub fn settle(
        hub: &Snapshot,
        addon: &mut Arc<ManagedClusterAddOn>,
        now: Timestamp,
    ) -> Result<Self> {
        let mut seen = hub.observe(addon.clone())?;
        let desired = plan::desire(&hub.renderer, &seen);
        let mut changes = plan::changes(&seen, &desired, now);
        let (mut works, mut bindings) = (BTreeMap::new(), BTreeMap::new());
        for write in &changes.permissions {
            let live = hub.bindings.get(&write.key)?.map(|binding| json!(binding));
            let after = record(&mut bindings, write, live).map(Deserialize::deserialize);
            replace(&mut seen.access.bindings, &write.key, after.transpose()?);
        }
        for _ in 0..MAX_PASSES {
            // A manifest leaves its work only once another has applied it, which takes a pass more.
            // A lone work needs none, and is not read back.
            let existing = seen.works.iter().flatten().map(|work| work.key());
            let written = changes
                .works
                .iter()
                .filter(|at| at.kind == kinds::MANIFEST_WORK);
            let is_split =
                BTreeSet::from_iter(existing.chain(written.map(|at| at.key.clone()))).len() > 1;
            for write in &changes.works {
                if write.kind != kinds::MANIFEST_WORK {
                    update_addon(&mut seen, write)?;
                    continue;
                }
                let live = hub.works.get(&write.key)?.map(|work| work.to_json());
                let after = record(&mut works, write, live.transpose()?).filter(|_| is_split);
                if let Ok(records) = &mut seen.works {
                    replace(records, &write.key, after.map(as_applied).transpose()?);
                }
            }
            // What happens next to an add-on that is being deleted depends on its hooks.
            if !is_split || changes.works.is_empty() || addon.metadata.is_deleting() {
                break;
            }
            changes = plan::changes(&seen, &desired, now);
        }
        for write in &plan::report(&seen, &desired, &changes.failures, now).writes {
            update_addon(&mut seen, write)?;
        }
        *addon = seen.addon.clone();

        let invalid = match &desired.agent {
            Err(Unready::Invalid(why)) => Some(why.clone()),
            _ => None,
        };
        let problem = invalid
            .or(changes.failures.works)
            .or(changes.failures.permissions);
        Ok(Self {
            agent: desired.agent,
            works,
            bindings,
            problem,
            seen,
        })
    }
}

fn record<'a>(
    rewrites: &'a mut BTreeMap<ObjectKey, Rewrite>,
    write: &Write,
    live: Option<Value>,
) -> Option<&'a Value> {
    let rewrite = rewrites
        .entry(write.key.clone())
        .or_insert_with(|| Rewrite {
            before: live.clone(),
            after: live,
        });
    rewrite.after = carry_out(write, rewrite.after.take());
    rewrite.after.as_ref()
}

fn replace<R: Record>(records: &mut Vec<Arc<R>>, key: &ObjectKey, record: Option<R>) {
    records.retain(|held| held.key() != *key);
    records.extend(record.map(Arc::new));
}

fn update_addon(seen: &mut Observed, write: &Write) -> Result<()> {
    if let Some(addon) = carry_out(write, Some(json!(seen.addon))) {
        seen.addon = serde_json::from_value(addon)?;
    }
    Ok(())
}

fn as_applied(work: &Value) -> serde_json::Result<Work> {
    let applied = Some(Report {
        status: Status::True,
        message: Text::default(),
        is_current: true,
    });
    Ok(Work {
        applied,
        ..Work::deserialize(work)?
    })
}
