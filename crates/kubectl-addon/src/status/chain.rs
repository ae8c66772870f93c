//! Why an add-on is not ready on one cluster: each link in turn, up to the first that is broken.

use std::{ops::ControlFlow, sync::Arc};

use anyhow::{Context, Result};
use ocm_addon_lifecycle::{configs, definition, fleet::Order};
use ocm_agent::{
    AddOnKind, Unready,
    csr::{self, Csr, Stage},
    plan::{Observed, desire},
};
use ocm_core::{
    Client, ObjectKey, Scope, Store, Text, Timestamp,
    api::{
        addon::{
            ADDON_NAME_LABEL, ManagedClusterAddOn,
            condition::{AVAILABLE, MANIFEST_APPLIED, REGISTRATION_APPLIED},
        },
        cluster::{CLUSTER_NAME_LABEL, ManagedCluster},
        management::ClusterManagementAddOn,
    },
    conditions::Status,
};
use serde::Serialize;

use crate::{
    forecast::Course,
    output::{BAD, GOOD, NOTICE, Page, STRONG},
    snapshot::{Snapshot, list},
};

#[derive(Serialize)]
pub struct Diagnosis {
    cluster: Text,
    addons: Vec<Chain>,
}

#[derive(Serialize)]
struct Chain {
    name: Text,
    ready: bool,
    links: Vec<Link>,
}

#[derive(Serialize)]
struct Link {
    name: &'static str,
    state: State,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Ok,
    /// Not as it will be, but no reason for the agent not to run.
    Waiting,
    Cause,
}

type Finding = (State, String);

impl Diagnosis {
    pub async fn of(
        client: &Client,
        hub: &mut Snapshot,
        definitions: &[Arc<ClusterManagementAddOn>],
        name: &Text,
        ocm_namespace: &str,
    ) -> Result<Self> {
        let cluster = hub.cluster(name)?;
        let cluster = cluster.with_context(|| format!("ManagedCluster {name} does not exist"))?;
        let csrs = Store::default();
        hub.forget_works();
        tokio::try_join!(
            list(
                client,
                &hub.works,
                Scope::all().in_namespace(name).with_label(ADDON_NAME_LABEL)
            ),
            list(
                client,
                &csrs,
                Scope::all().with_label_value(CLUSTER_NAME_LABEL, name)
            ),
        )?;
        let csrs = Vec::from_iter(csrs.all().into_iter().flatten());

        let (mut addons, now) = (Vec::new(), Timestamp::now());
        for cma in definitions {
            let key = ObjectKey::new(name, &cma.metadata.name);
            let seen = hub
                .addons
                .get(&key)?
                .map(|addon| hub.observe(addon))
                .transpose()?;
            let course = Course::new(hub, ClusterManagementAddOn::clone(cma), now);
            let case = Case {
                hub,
                course,
                cluster: &cluster,
                csrs: &csrs,
                key,
                ocm_namespace,
                now,
            };
            let mut links = Vec::new();
            let ready = case.follow(seen.as_ref(), &mut links).is_continue();
            addons.push(Chain {
                name: case.key.name,
                ready,
                links,
            });
        }
        Ok(Self {
            cluster: name.clone(),
            addons,
        })
    }

    pub fn print(&self, page: &mut Page) {
        for Chain { name, ready, links } in &self.addons {
            page.gap();
            let verdict = if *ready { "ready" } else { "not ready" };
            page.line(STRONG, format!("{name} on {}: {verdict}", self.cluster));
            let rows = links.iter().map(|link| {
                let (style, mark) = match link.state {
                    State::Ok => (GOOD, '✓'),
                    State::Waiting => (NOTICE, '…'),
                    State::Cause => (BAD, '✗'),
                };
                (
                    style,
                    [format!("{mark} {}", link.name), link.detail.clone()],
                )
            });
            page.table(&Vec::from_iter(rows));
        }
    }
}

struct Case<'a> {
    hub: &'a Snapshot,
    course: Course,
    cluster: &'a ManagedCluster,
    csrs: &'a [Arc<Csr>],
    key: ObjectKey,
    ocm_namespace: &'a str,
    now: Timestamp,
}

impl Case<'_> {
    fn follow(&self, seen: Option<&Observed>, links: &mut Vec<Link>) -> ControlFlow<()> {
        let mut add = |name, (state, detail): Finding| {
            links.push(Link {
                name,
                state,
                detail,
            });
            if state == State::Cause {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        add("Cluster", self.cluster())?;
        add("Placement", self.placement(seen.is_some()))?;
        let Some(seen) = seen else {
            return add("Install", (State::Cause, self.why_absent()));
        };
        let addon = &*seen.addon;
        add("Install", install(addon))?;
        add("Config", self.config(seen))?;
        add(
            "Permissions",
            unless_failed(addon, REGISTRATION_APPLIED, "no failure is reported"),
        )?;
        add("Work", self.works(addon))?;
        for registration in &addon.status.registrations {
            add(
                "Credential",
                self.credential(seen, &registration.signer_name),
            )?;
        }
        add(
            "Probe",
            match addon.status.conditions.get(AVAILABLE) {
                Some(at) if at.status == Status::True => (State::Ok, at.message.to_string()),
                Some(at) => (State::Cause, at.message.to_string()),
                None => (State::Cause, "no health is reported yet".into()),
            },
        )
    }

    fn cluster(&self) -> Finding {
        let (state, detail) = match self.cluster.available {
            _ if self.cluster.metadata.is_deleting() => (State::Cause, "is being deleted"),
            Some(Status::True) => (State::Ok, "is available"),
            Some(Status::False) => (State::Cause, "reports that its API server is down"),
            Some(Status::Unknown) => (State::Cause, "is out of reach; check its klusterlet"),
            None => (State::Waiting, "has not reported yet"),
        };
        (state, format!("{} {detail}", self.key.namespace))
    }

    fn order(&self) -> Option<&Order> {
        Some(
            &self
                .course
                .decision
                .verdicts
                .get(&self.key.namespace)?
                .order,
        )
    }

    fn placement(&self, is_installed: bool) -> Finding {
        let placements = definition::placements(&self.course.cma);
        let verdict = self.course.decision.verdicts.get(&self.key.namespace);
        if let Some(placement) = verdict.and_then(|at| placements.get(at.placement?)) {
            return (State::Ok, format!("{} selects it", placement.key()));
        }
        if placements.is_empty() && !matches!(self.order(), Some(Order::Uninstall { .. })) {
            return (
                State::Ok,
                "none: the add-on is enabled by hand or by its own manager".into(),
            );
        }
        let names = Vec::from_iter(placements.iter().map(|at| at.key().to_string())).join(", ");
        let holds = String::from_iter(self.course.holds().map(|hold| format!(". {hold}")));
        let state = if is_installed {
            State::Waiting
        } else {
            State::Cause
        };
        (state, format!("it is not selected by {names}{holds}"))
    }

    fn why_absent(&self) -> String {
        let why = match self.course.standstill(&self.key.namespace) {
            _ if definition::placements(&self.course.cma).is_empty() => "create it".into(),
            Some(why) => why,
            None => "check that the add-on manager runs".into(),
        };
        format!("ManagedClusterAddOn {} does not exist: {why}", self.key)
    }

    fn config(&self, seen: &Observed) -> Finding {
        let (addon, renderer) = (&*seen.addon, &self.hub.renderer);
        let references = addon
            .status
            .config_references
            .iter()
            .filter_map(|at| at.desired_id());
        let names = Vec::from_iter(references.map(|id| id.key().to_string()));
        let has = if names.is_empty() {
            "no config".into()
        } else {
            names.join(", ")
        };
        let behind = if names.is_empty() {
            State::Cause
        } else {
            State::Waiting
        };
        if let Some(Order::Wait(barrier)) = self.order() {
            return (
                behind,
                format!("has {has}, and waits for a change: {barrier}"),
            );
        }
        if let Some(Order::Configure { configs, admitted }) = self.order()
            && !configs::are_referenced(configs, addon)
        {
            let why = match configs::first_unknown(configs, addon) {
                Some(id) => configs::explain_unknown(id),
                None if *admitted => "its turn has come; check that the add-on manager runs".into(),
                None => self.course.restraint(&self.key.namespace),
            };
            return (behind, format!("has {has}, and waits for a change: {why}"));
        }
        if !renderer.serves(addon, seen.definition.as_deref()) {
            return (State::Ok, has);
        }
        match desire(renderer, seen).agent {
            Ok(_) => (State::Ok, has),
            Err(Unready::Waiting(why)) => (behind, format!("has {has}, and waits: {why}")),
            Err(Unready::Invalid(why)) => (State::Cause, why),
        }
    }

    fn works(&self, addon: &ManagedClusterAddOn) -> Finding {
        let mut names = Vec::new();
        for work in self.hub.works_by_addon.get(&self.key) {
            let work = match work {
                Ok(work) => work,
                Err(unreadable) => return (State::Cause, unreadable.to_string()),
            };
            let (name, record) = (&work.metadata.name, &work.for_delivery);
            let mut reports = [&record.applied, &record.available].into_iter().flatten();
            if let Some(failed) = reports.find(|report| report.status == Status::False) {
                let why = work.failure.as_ref().unwrap_or(&failed.message);
                return (State::Cause, format!("{name} failed: {why}"));
            }
            if !record
                .applied
                .as_ref()
                .is_some_and(|report| report.is_current)
            {
                return (
                    State::Cause,
                    format!("{name} is not applied yet; check the cluster's work agent"),
                );
            }
            names.push(name.to_string());
        }
        if names.is_empty() && addon.status.conditions.get(MANIFEST_APPLIED).is_none() {
            return (
                State::Cause,
                "there is none yet; check that the add-on's controller runs".into(),
            );
        }
        let applied = if names.is_empty() {
            "nothing".into()
        } else {
            names.join(", ")
        };
        unless_failed(addon, MANIFEST_APPLIED, &format!("applied {applied}"))
    }

    fn credential(&self, seen: &Observed, signer: &Text) -> Finding {
        let addon = &*seen.addon;
        if addon.status.uses_token() && *signer == ocm_core::api::addon::KUBE_CLIENT_SIGNER {
            return unless_failed(addon, "TokenInfrastructureReady", "a ServiceAccount token");
        }
        let is_its = |csr: &&Arc<Csr>| {
            csr.addon().as_ref() == Some(&self.key) && csr.spec.signer_name == *signer
        };
        let mut csrs = self.csrs.iter().filter(is_its);
        if csrs.clone().any(|csr| csr.status.certificate.is_some()) {
            return (State::Ok, format!("{signer} issued a certificate"));
        }
        let Some(csr) = csrs.next() else {
            // Kubernetes deletes a request an hour after it is issued.
            return unless_failed(
                addon,
                "ClusterCertificateRotated",
                &format!("no CSR waits for {signer}"),
            );
        };
        let mut verdicts = csr
            .status
            .conditions
            .iter()
            .filter(|at| at.r#type != "Approved");
        let why = match (verdicts.next(), self.refusal(seen, csr)) {
            (Some(verdict), _) => {
                format!("is {}: {}", verdict.r#type.to_lowercase(), verdict.message)
            }
            (None, Some(refusal)) => format!("is refused: {refusal}"),
            _ if csr.stage() == Stage::AwaitsApproval => "awaits approval; see its Events".into(),
            _ => format!("is approved, but {signer} has not signed it; see its Events"),
        };
        // A renewal that is stuck does not stop an agent that runs.
        let state = if addon.status.conditions.is_true(AVAILABLE) {
            State::Waiting
        } else {
            State::Cause
        };
        (state, format!("CSR {} {why}", csr.metadata.name))
    }

    fn refusal(&self, seen: &Observed, csr: &Csr) -> Option<String> {
        let agent = self.hub.renderer.entitled(&seen.install()?)?;
        let entitlements = csr::entitlements(&seen.addon, &agent, self.ocm_namespace);
        match csr::next_step(csr, &self.key, &entitlements, self.ocm_namespace, self.now)? {
            csr::Step::Refuse(refusal) => Some(refusal.to_string()),
            _ => None,
        }
    }
}

fn install(addon: &ManagedClusterAddOn) -> Finding {
    let key = addon.metadata.key();
    if !addon.metadata.is_deleting() {
        return (State::Ok, format!("ManagedClusterAddOn {key} exists"));
    }
    let hook = addon.status.conditions.get("HookManifestCompleted");
    let hook = String::from_iter(hook.map(|hook| format!(": {}", hook.message)));
    (
        State::Cause,
        format!("ManagedClusterAddOn {key} is being deleted{hook}"),
    )
}

fn unless_failed(addon: &ManagedClusterAddOn, r#type: &str, otherwise: &str) -> Finding {
    match addon.status.conditions.get(r#type) {
        Some(failed) if failed.status == Status::False => {
            (State::Cause, failed.message.to_string())
        }
        _ => (State::Ok, otherwise.into()),
    }
}
