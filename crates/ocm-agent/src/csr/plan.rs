//! Decides the next step for one request.

use ocm_core::{
    ObjectKey, Timestamp, Write,
    api::{addon::ManagedClusterAddOn, kinds},
};
use serde_json::json;

use super::{
    record::{Csr, CsrCondition, Stage},
    request::Request,
    review::{Entitlement, Refusal, review},
};
use crate::{
    agent::{Agent, Credential},
    identity,
};

#[derive(Debug)]
pub enum Step {
    Approve(Write),
    Sign {
        request: Box<Request>,
        ca: ObjectKey,
    },
    /// The request stays as it is, and is reviewed again when its add-on changes.
    Refuse(Refusal),
}

pub fn entitlements(
    addon: &ManagedClusterAddOn,
    agent: &Agent,
    ocm_namespace: &str,
) -> Vec<Entitlement> {
    let registrations = identity::registrations(addon, agent).into_iter();
    let entitlements = registrations
        .zip(&agent.registrations)
        .map(|(registration, credential)| {
            let mut subject = registration.subject;
            // What the klusterlet asks for when a template's subject has no user.
            if subject.user.is_empty() {
                subject.user =
                    identity::default_user(addon.cluster(), addon.addon(), addon.addon()).into();
            }
            let ca = match credential {
                Credential::KubeClient => None,
                Credential::CustomSigner(custom) => Some(ObjectKey::new(
                    custom.ca_namespace.as_deref().unwrap_or(ocm_namespace),
                    &custom.ca_name,
                )),
            };
            Entitlement {
                signer: registration.signer_name,
                subject,
                ca,
            }
        });
    entitlements.collect()
}

/// Signing reviews the request too: somebody else may have approved it.
pub fn next_step(
    csr: &Csr,
    addon: &ObjectKey,
    entitlements: &[Entitlement],
    ocm_namespace: &str,
    now: Timestamp,
) -> Option<Step> {
    let stage = Some(csr.stage()).filter(|stage| *stage != Stage::Settled)?;
    Some(match review(csr, addon, entitlements, ocm_namespace) {
        Err(refusal) => Step::Refuse(refusal),
        Ok(_) if stage == Stage::AwaitsApproval => Step::Approve(approval(csr, now)),
        Ok((request, entitlement)) => Step::Sign {
            request: Box::new(request),
            ca: entitlement.ca.clone()?,
        },
    })
}

fn approval(csr: &Csr, now: Timestamp) -> Write {
    let approved = CsrCondition {
        r#type: "Approved".into(),
        status: "True".into(),
        reason: "AutoApprovedByHubCSRApprovingController".into(),
        message: "Auto approving addon agent certificate.".into(),
        last_update_time: format!("{now:.0}").into(),
        last_transition_time: format!("{now:.0}").into(),
    };
    let conditions: Vec<_> = csr.status.conditions.iter().chain([&approved]).collect();
    let body = json!({"status": {"conditions": conditions}});
    Write::patch_of(
        kinds::CERTIFICATE_SIGNING_REQUEST,
        &csr.metadata,
        Some("approval"),
        body,
    )
}
