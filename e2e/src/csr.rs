//! Certificate requests as a klusterlet files them for an add-on's agent.

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, PublicKeyData, SigningKey};
use serde_json::{Value, json};

use crate::{Api, Hub, items, kind, pki, text};

pub const KUBE_CLIENT_SIGNER: &str = "kubernetes.io/kube-apiserver-client";

pub const ADDON_LABEL: &str = "open-cluster-management.io/addon-name";
pub(crate) const CLUSTER_LABEL: &str = "open-cluster-management.io/cluster-name";

const PREFIX: &str = "system:open-cluster-management";

pub(crate) const KLUSTERLET_RBAC: &str = "
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: 'e2e:request-certificates'}
rules:
  - {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: 'e2e:request-certificates'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: 'e2e:request-certificates'}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'system:open-cluster-management:managed-clusters'}
";

/// A request to file. The constructors make an honest one; change a field for a dishonest one.
#[derive(Clone, Debug, PartialEq)]
pub struct Csr {
    /// For the name and the labels.
    pub cluster: String,
    pub addon: String,
    pub requester: String,
    pub requester_groups: Vec<String>,
    pub signer: String,
    pub usages: Vec<String>,
    pub common_name: String,
    pub organizations: Vec<String>,
    pub organizational_units: Vec<String>,
    pub dns_names: Vec<String>,
}

/// A request on the hub, and the private key that goes with it.
#[derive(Clone, Debug)]
pub struct FiledCsr {
    pub name: String,
    pub key_pem: String,
}

impl Csr {
    /// For a hub client certificate with a template add-on's default subject.
    pub fn new(cluster: &str, addon: &str) -> Self {
        let cluster_group = format!("{PREFIX}:cluster:{cluster}:addon:{addon}");
        let subject = json!({
            "user": format!("{cluster_group}:agent:{addon}-agent"),
            "groups": [cluster_group, format!("{PREFIX}:addon:{addon}")],
        });
        Self::for_registration(
            cluster,
            addon,
            &json!({"signerName": KUBE_CLIENT_SIGNER, "subject": subject}),
        )
    }

    /// For an entry of an add-on's `status.registrations`.
    pub fn for_registration(cluster: &str, addon: &str, registration: &Value) -> Self {
        let strings = |list: &Value| {
            items(list)
                .iter()
                .map(|item| text(item).to_owned())
                .collect::<Vec<_>>()
        };
        let (signer, subject) = (text(&registration["signerName"]), &registration["subject"]);
        let cluster_group = format!("{PREFIX}:cluster:{cluster}:addon:{addon}");
        let common_name = match text(&subject["user"]) {
            "" => format!("{cluster_group}:agent:{addon}"),
            user => user.to_owned(),
        };
        let mut organizations = strings(&subject["groups"]);
        if organizations.is_empty() && signer == KUBE_CLIENT_SIGNER {
            organizations.push(cluster_group);
        }
        Self {
            cluster: cluster.to_owned(),
            addon: addon.to_owned(),
            requester: String::new(),
            requester_groups: Vec::new(),
            signer: signer.to_owned(),
            usages: ["digital signature", "key encipherment", "client auth"]
                .map(String::from)
                .into(),
            common_name,
            organizations,
            organizational_units: strings(&subject["organizationUnit"]),
            dns_names: vec![format!("{addon}.addon.open-cluster-management.io")],
        }
        .requested_by(cluster)
    }

    /// The same request, filed by the klusterlet of `cluster`.
    pub fn requested_by(self, cluster: &str) -> Self {
        Self {
            requester: format!("{PREFIX}:{cluster}:klusterlet"),
            requester_groups: vec![
                format!("{PREFIX}:{cluster}"),
                format!("{PREFIX}:managed-clusters"),
            ],
            ..self
        }
    }

    /// Makes a key and creates the CertificateSigningRequest, impersonating the requester.
    pub async fn file(&self, hub: &Api) -> Result<FiledCsr> {
        let key = pki::new_key()?;
        let request = json!({
            "metadata": {
                "generateName": format!("addon-{}-{}-", self.cluster, self.addon),
                "labels": {
                    CLUSTER_LABEL: self.cluster,
                    ADDON_LABEL: self.addon,
                },
            },
            "spec": {"request": BASE64_STANDARD.encode(self.pem(&key)?), "signerName": self.signer, "usages": self.usages},
        });
        let created = hub
            .as_user(&self.requester, &self.requester_groups)
            .create(kind::CSR, request)
            .await?;
        Ok(FiledCsr {
            name: text(&created["metadata"]["name"]).to_owned(),
            key_pem: key.serialize_pem(),
        })
    }

    /// PKCS #10, laid out as Go does it. rcgen cannot put several values in one name component.
    fn pem(&self, key: &KeyPair) -> Result<String> {
        use der::*;

        let subject = [
            name_component(ORGANIZATION, &self.organizations),
            name_component(ORGANIZATIONAL_UNIT, &self.organizational_units),
            name_component(COMMON_NAME, std::slice::from_ref(&self.common_name)),
        ];
        let dns_names: Vec<_> = self
            .dns_names
            .iter()
            .map(|name| value(DNS_NAME, name.as_bytes()))
            .collect();
        let alternative_names = sequence(&[
            value(OID, SUBJECT_ALT_NAME),
            value(OCTET_STRING, &sequence(&dns_names)),
        ]);
        let extensions = sequence(&[
            value(OID, EXTENSION_REQUEST),
            value(SET, &sequence(&[alternative_names])),
        ]);
        let attributes = value(
            ATTRIBUTES,
            if dns_names.is_empty() {
                &[]
            } else {
                &extensions
            },
        );
        let info = sequence(&[
            value(INTEGER, &[0]),
            sequence(&subject),
            key.subject_public_key_info(),
            attributes,
        ]);
        let signature = value(BIT_STRING, &[&[0][..], &key.sign(&info)?].concat());
        let request = sequence(&[info, sequence(&[value(OID, ECDSA_WITH_SHA256)]), signature]);

        let lines: Vec<_> = request
            .chunks(48)
            .map(|line| BASE64_STANDARD.encode(line))
            .collect();
        Ok(format!(
            "-----BEGIN CERTIFICATE REQUEST-----\n{}\n-----END CERTIFICATE REQUEST-----\n",
            lines.join("\n")
        ))
    }
}

impl Hub {
    /// Waits until a request is signed, and returns the certificate in PEM.
    pub async fn wait_certificate(&self, csr: &FiledCsr) -> Result<String> {
        let signed = self
            .wait_for(kind::CSR, &csr.name, "is signed", |csr| {
                csr["status"]["certificate"].is_string()
            })
            .await?;
        Ok(String::from_utf8(
            BASE64_STANDARD.decode(text(&signed["status"]["certificate"]))?,
        )?)
    }

    /// Waits until a request is signed, and connects with its certificate. Only a hub with
    /// kube-controller-manager signs client certificates.
    pub async fn as_agent(&self, csr: &FiledCsr) -> Result<Api> {
        self.as_certificate(&self.wait_certificate(csr).await?, &csr.key_pem)
            .await
    }
}

mod der {
    pub const INTEGER: u8 = 0x02;
    pub const BIT_STRING: u8 = 0x03;
    pub const OCTET_STRING: u8 = 0x04;
    pub const OID: u8 = 0x06;
    const UTF8_STRING: u8 = 0x0c;
    const PRINTABLE_STRING: u8 = 0x13;
    const SEQUENCE: u8 = 0x30;
    pub const SET: u8 = 0x31;
    pub const DNS_NAME: u8 = 0x82;
    pub const ATTRIBUTES: u8 = 0xa0;

    pub const COMMON_NAME: &[u8] = &[0x55, 0x04, 0x03];
    pub const ORGANIZATION: &[u8] = &[0x55, 0x04, 0x0a];
    pub const ORGANIZATIONAL_UNIT: &[u8] = &[0x55, 0x04, 0x0b];
    pub const SUBJECT_ALT_NAME: &[u8] = &[0x55, 0x1d, 0x11];
    pub const EXTENSION_REQUEST: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 0x01, 0x09, 0x0e];
    pub const ECDSA_WITH_SHA256: &[u8] = &[0x2a, 0x86, 0x48, 0xce, 0x3d, 0x04, 0x03, 0x02];

    pub fn value(tag: u8, content: &[u8]) -> Vec<u8> {
        let mut encoded = vec![tag];
        if content.len() < 0x80 {
            encoded.push(content.len() as u8);
        } else {
            let length: Vec<_> = content
                .len()
                .to_be_bytes()
                .into_iter()
                .skip_while(|byte| *byte == 0)
                .collect();
            encoded.push(0x80 | length.len() as u8);
            encoded.extend(length);
        }
        encoded.extend(content);
        encoded
    }

    pub fn sequence(elements: &[Vec<u8>]) -> Vec<u8> {
        value(SEQUENCE, &elements.concat())
    }

    /// All values of one attribute in a single set; nothing if there are none.
    pub fn name_component(attribute: &[u8], texts: &[String]) -> Vec<u8> {
        let mut pairs: Vec<_> = texts
            .iter()
            .map(|text| sequence(&[value(OID, attribute), string(text)]))
            .collect();
        pairs.sort();
        if pairs.is_empty() {
            Vec::new()
        } else {
            value(SET, &pairs.concat())
        }
    }

    fn string(text: &str) -> Vec<u8> {
        let printable = text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || " '()+,-./:=?".contains(c));
        value(
            if printable {
                PRINTABLE_STRING
            } else {
                UTF8_STRING
            },
            text.as_bytes(),
        )
    }
}
