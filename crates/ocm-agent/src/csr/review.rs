//! Decides whether a request is one that the cluster's own klusterlet would file.

use std::collections::BTreeSet;

use ocm_core::{
    ObjectKey, Text,
    api::addon::{KUBE_CLIENT_SIGNER, Subject},
};

use super::{record::Csr, request::Request};

/// Names the real requester when OCM's gRPC server files for it.
const RELAYED_USER_ANNOTATION: &str = "open-cluster-management.io/csr-user";
const USAGES: [&str; 3] = ["digital signature", "key encipherment", "client auth"];

/// A certificate that an add-on's agent on one cluster may have.
#[derive(Clone, Debug, PartialEq)]
pub struct Entitlement {
    pub signer: Text,
    pub subject: Subject,
    /// The Secret of the CA that we sign with. Kubernetes signs for its own signer.
    pub ca: Option<ObjectKey>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("requester {requester:?} is not the klusterlet of cluster {cluster}")]
    Requester { requester: Text, cluster: Text },
    #[error("the add-on does not register with signer {0:?}")]
    Signer(Text),
    #[error("usage {0:?} is not one that klusterlets ask for")]
    Usage(Text),
    #[error("spec.request {0}")]
    Request(String),
    #[error("DNS name {0:?} is not the add-on's")]
    DnsName(String),
    #[error("the subject is not the agent's: expected user {:?} with groups {:?} and units {:?}", .0.user, .0.groups, .0.organization_unit)]
    Subject(Subject),
}

/// `addon` is the ManagedClusterAddOn that the request claims to be for.
pub fn review<'a>(
    csr: &Csr,
    addon: &ObjectKey,
    entitlements: &'a [Entitlement],
    ocm_namespace: &str,
) -> Result<(Request, &'a Entitlement), Refusal> {
    let requester = requester(csr, ocm_namespace);
    if !is_klusterlet(&requester, &addon.namespace) {
        return Err(Refusal::Requester {
            requester,
            cluster: addon.namespace.clone(),
        });
    }
    let mut candidates = entitlements
        .iter()
        .filter(|entitlement| entitlement.signer == csr.spec.signer_name);
    let first = candidates
        .clone()
        .next()
        .ok_or_else(|| Refusal::Signer(csr.spec.signer_name.clone()))?;
    if let Some(usage) = csr
        .spec
        .usages
        .iter()
        .find(|usage| !USAGES.contains(&usage.as_str()))
    {
        return Err(Refusal::Usage(usage.clone()));
    }
    let request = Request::parse(&csr.spec.request).map_err(Refusal::Request)?;
    let dns_name = format!("{}.addon.open-cluster-management.io", addon.name);
    if let Some(other) = request.dns_names.iter().find(|name| **name != dns_name) {
        return Err(Refusal::DnsName(other.clone()));
    }
    match candidates.find(|entitlement| has_subject(&request, entitlement)) {
        Some(entitlement) => Ok((request, entitlement)),
        None => Err(Refusal::Subject(first.subject.clone())),
    }
}

fn requester(csr: &Csr, ocm_namespace: &str) -> Text {
    if csr.spec.username == *format!("system:serviceaccount:{ocm_namespace}:grpc-server-sa") {
        csr.metadata
            .annotations
            .get(RELAYED_USER_ANNOTATION)
            .cloned()
            .unwrap_or_default()
    } else {
        csr.spec.username.clone()
    }
}

/// Upstream tests a bare prefix, which lets cluster `ab` pass for `a`. An id with a colon would
/// let any add-on's agent pass for the klusterlet of a cluster named `cluster`.
fn is_klusterlet(user: &str, cluster: &str) -> bool {
    let id = user.strip_prefix(&format!("system:open-cluster-management:{cluster}:"));
    id.is_some_and(|id| !id.is_empty() && !id.contains(':'))
}

fn has_subject(
    request: &Request,
    Entitlement {
        signer, subject, ..
    }: &Entitlement,
) -> bool {
    // Releases differ on this group, which the API server gives to every client anyway.
    let counts = |group: &&str| *signer != KUBE_CLIENT_SIGNER || *group != "system:authenticated";
    let asked: BTreeSet<_> = request
        .groups
        .iter()
        .map(String::as_str)
        .filter(counts)
        .collect();
    let units: BTreeSet<_> = request.units.iter().map(String::as_str).collect();
    subject.user == *request.user
        && asked
            == subject
                .groups
                .iter()
                .map(Text::as_str)
                .filter(counts)
                .collect()
        && units == subject.organization_unit.iter().map(Text::as_str).collect()
}
