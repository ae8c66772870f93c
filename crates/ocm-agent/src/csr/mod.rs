//! Approves, signs and cleans up the CertificateSigningRequests of agents.

mod authority;
mod failures;
mod plan;
mod record;
mod request;
mod review;
mod signing;
#[cfg(test)]
mod tests;

use std::{collections::HashSet, sync::Arc};

use ocm_core::{
    Event, Hub, Meta, ObjectKey, Plan, Queue, Record, Runtime, Scope, Store, Timestamp, Uid, Write,
    WriteError,
    api::addon::{ADDON_NAME_LABEL, KUBE_CLIENT_SIGNER, ManagedClusterAddOn},
    metrics::{self, Counter, Gauge},
};
use parking_lot::Mutex;

pub(crate) use self::failures::CsrFailures;
pub use self::{
    plan::{Step, entitlements, next_step},
    record::{Csr, Stage},
};
use crate::{Agents, Served};

static DECIDED: Counter = Counter::new(|| {
    metrics::counter(
        "ocm_csrs_total",
        "CSRs of agents that were approved, signed or refused.",
        &["addon", "result"],
    )
});
static PENDING: Gauge = Gauge::new(|| {
    metrics::gauge(
        "ocm_csrs_pending",
        "CSRs of agents that await approval or our signature.",
        &["addon"],
    )
});

struct Requests {
    agents: Agents,
    hub: Hub,
    ocm_namespace: String,
    csrs: Store<Csr>,
    /// Uids of the requests whose add-on went. The add-on may be back before they are deleted, or
    /// its definition gone, so that nothing else shows they were ours.
    orphans: Mutex<HashSet<Uid>>,
    /// Uids, so that each refused request is counted once.
    refused: Mutex<HashSet<Uid>>,
}

pub(crate) fn start(runtime: &Runtime, agents: &Agents) {
    let scope = match agents.watches.served {
        Served::Any => Scope::all().with_label(ADDON_NAME_LABEL),
        Served::Only(addon) => Scope::all().with_label_value(ADDON_NAME_LABEL, addon),
    };
    let csrs = runtime.watch(scope).trimmed(Csr::trim);
    let by_addon = csrs.index(Csr::addon);
    let open_by_addon = csrs.index(|csr| csr.addon().filter(|_| csr.stage() != Stage::Settled));
    let queue = Queue::new("csrs");
    let requests = Arc::new(Requests {
        agents: agents.clone(),
        hub: runtime.hub().clone(),
        ocm_namespace: runtime.ocm_namespace().to_owned(),
        csrs: csrs.clone(),
        orphans: Mutex::default(),
        refused: Mutex::default(),
    });

    csrs.on_change({
        let (requests, queue) = (requests.clone(), queue.clone());
        move |change| {
            if let Some(old) = change.old.filter(|_| change.touches(Csr::addon)) {
                requests.tell_addon(old, None);
            }
            if change.new.is_some() {
                return queue.add(change.latest.key());
            }
            queue.remove(&change.latest.key());
            requests.orphans.lock().remove(&change.latest.metadata.uid);
            requests.refused.lock().remove(&change.latest.metadata.uid);
        }
    });
    agents.on_change({
        let queue = queue.clone();
        move |addon| queue.add_all(open_by_addon.keys(addon))
    });
    // Issued requests pile up over reinstalls, until the klusterlet stops asking.
    agents.addons().on_change({
        let (requests, queue) = (requests.clone(), queue.clone());
        move |change| {
            let gone = change.old.filter(|_| change.new.is_none());
            if let Some(addon) = gone.filter(|addon| requests.agents.serves(addon)) {
                for csr in by_addon.get(&addon.key()).into_iter().flatten() {
                    requests.orphans.lock().insert(csr.metadata.uid.clone());
                    queue.add(csr.key());
                }
            }
        }
    });

    runtime.survey(&[&PENDING], {
        let requests = requests.clone();
        move |_| {
            let csrs = requests.csrs.all().into_iter().flatten();
            for key in csrs
                .filter(|csr| csr.stage() != Stage::Settled)
                .filter_map(|csr| csr.addon())
            {
                // A cluster chooses the label, so only the names of real add-ons make a series.
                if requests
                    .agents
                    .addons()
                    .get(&key)
                    .is_ok_and(|addon| addon.is_some_and(|addon| requests.agents.serves(&addon)))
                {
                    PENDING.with_label_values(&[key.name.as_str()]).inc();
                }
            }
        }
    });
    runtime.reconcile(&queue, move |key| requests.clone().pass(key));
}

impl Requests {
    async fn pass(self: Arc<Self>, key: ObjectKey) -> anyhow::Result<Plan> {
        let Some((csr, addon_key)) = self
            .csrs
            .get(&key)?
            .and_then(|csr| Some((csr.clone(), csr.addon()?)))
        else {
            return Ok(Plan::default());
        };
        let addon = self.agents.addons().get(&addon_key)?;
        if self.orphans.lock().contains(&csr.metadata.uid)
            || (addon.is_none() && self.would_serve(&addon_key))
        {
            return Ok(Write::delete(&*csr).into());
        }
        let addon = addon.filter(|_| csr.stage() != Stage::Settled);
        let Some((agent, addon)) =
            addon.and_then(|addon| Some((self.agents.agent(&addon)?, addon)))
        else {
            self.tell_addon(&csr, None);
            return Ok(Plan::default());
        };
        let entitlements = entitlements(&addon, &agent, &self.ocm_namespace);
        let count = |result| {
            DECIDED
                .with_label_values(&[addon_key.name.as_str(), result])
                .inc()
        };
        match next_step(
            &csr,
            &addon_key,
            &entitlements,
            &self.ocm_namespace,
            Timestamp::now(),
        ) {
            None => {}
            Some(Step::Refuse(refusal)) => {
                if self.refused.lock().insert(csr.metadata.uid.clone()) {
                    count("refused");
                }
                self.hub
                    .record(&Event::warning(
                        &*csr,
                        "Refused",
                        format!("Not granted: {refusal}"),
                    ))
                    .await;
            }
            Some(Step::Approve(write)) => {
                self.reporting(&csr, "ApprovalFailed", self.send(&csr, &write).await)
                    .await?;
                count("approved");
            }
            Some(Step::Sign { request, ca }) => {
                let signed = async {
                    self.send(
                        &csr,
                        &signing::sign(self.hub.client(), &csr, &request, &ca).await?,
                    )
                    .await
                };
                self.reporting(&csr, "SigningFailed", signed.await).await?;
                count("signed");
            }
        }
        self.tell_addon(&csr, None);
        Ok(Plan::default())
    }

    /// For an add-on that went while no process of ours was watching.
    fn would_serve(&self, addon: &ObjectKey) -> bool {
        let metadata = Meta {
            namespace: addon.namespace.clone(),
            name: addon.name.clone(),
            ..Meta::default()
        };
        self.agents.serves(&ManagedClusterAddOn {
            metadata,
            ..ManagedClusterAddOn::default()
        })
    }

    async fn send(&self, csr: &Csr, write: &Write) -> anyhow::Result<()> {
        self.hub
            .apply(write)
            .await
            .map_err(|error| match &csr.spec.signer_name {
                signer if error.cause.code() == Some(403) && *signer != KUBE_CLIENT_SIGNER => {
                    anyhow::Error::new(error).context(format!(
                        "add {signer} to the Helm value templateAddon.signers"
                    ))
                }
                _ => error.into(),
            })
    }

    /// A failure that somebody must mend becomes an Event and a condition. Any failure is retried.
    async fn reporting(
        &self,
        csr: &Csr,
        reason: &'static str,
        result: anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if let Err(error) = &result
            && !error.downcast_ref().is_some_and(WriteError::is_passing)
            && !error
                .downcast_ref()
                .is_some_and(ocm_core::ApiError::is_passing)
        {
            let message = format!("{error:#}");
            // It may have gone meanwhile, and then nothing would withdraw the failure.
            if self.csrs.contains(&csr.key()) {
                self.tell_addon(csr, Some(message.clone()));
            }
            self.hub.record(&Event::warning(csr, reason, message)).await;
        }
        result
    }

    fn tell_addon(&self, csr: &Csr, failure: Option<String>) {
        if let Some(addon) = csr.addon()
            && (self.agents.csr_failures).set(&addon, &csr.metadata.name, failure)
        {
            self.agents.watches.queue.add(addon);
        }
    }
}
