//! What is kept of a CertificateSigningRequest.

use ocm_core::{
    Meta, ObjectKey, Text,
    api::{
        addon::{ADDON_NAME_LABEL, KUBE_CLIENT_SIGNER},
        cluster::CLUSTER_NAME_LABEL,
        is_default, kinds, list,
    },
    record,
};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Csr {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: CsrStatus,
}

record!(Csr, kinds::CERTIFICATE_SIGNING_REQUEST);

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    /// PEM, in base64.
    pub request: String,
    pub signer_name: Text,
    #[serde(deserialize_with = "list")]
    pub usages: Vec<Text>,
    /// Set by the API server: the one field here that the requester cannot choose.
    pub username: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct CsrStatus {
    #[serde(deserialize_with = "list")]
    pub conditions: Vec<CsrCondition>,
    pub certificate: Option<Issued>,
}

/// That there is a certificate.
#[derive(Clone, Debug, PartialEq)]
pub struct Issued;

impl<'de> Deserialize<'de> for Issued {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        serde::de::IgnoredAny::deserialize(from).map(|_| Self)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CsrCondition {
    pub r#type: Text,
    pub status: Text,
    pub reason: Text,
    pub message: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub last_update_time: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub last_transition_time: Text,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    AwaitsApproval,
    AwaitsSignature,
    /// Issued, denied, failed, or left for kube-controller-manager to sign.
    Settled,
}

impl Csr {
    /// The ManagedClusterAddOn that the request claims to be for.
    pub fn addon(&self) -> Option<ObjectKey> {
        let Meta { name, labels, .. } = &self.metadata;
        let key = ObjectKey::new(
            labels.get(CLUSTER_NAME_LABEL)?,
            labels.get(ADDON_NAME_LABEL)?,
        );
        name.starts_with("addon").then_some(key)
    }

    pub fn stage(&self) -> Stage {
        let has = |r#type| {
            self.status
                .conditions
                .iter()
                .any(|condition| condition.r#type == r#type)
        };
        if self.status.certificate.is_some() || has("Denied") || has("Failed") {
            Stage::Settled
        } else if !has("Approved") {
            Stage::AwaitsApproval
        } else if self.spec.signer_name == KUBE_CLIENT_SIGNER {
            Stage::Settled
        } else {
            Stage::AwaitsSignature
        }
    }

    /// Nearly all of a hub's requests are settled, and those are only ever deleted.
    pub fn trim(&mut self) {
        if self.stage() == Stage::Settled {
            self.spec = Spec::default();
            self.status = CsrStatus {
                conditions: Vec::new(),
                certificate: Some(Issued),
            };
        }
    }
}
