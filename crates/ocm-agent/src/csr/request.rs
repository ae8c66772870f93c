//! Reads the PKCS #10 request that a managed cluster sent.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls_pki_types::{CertificateSigningRequestDer, pem::PemObject};
use x509_cert::{
    der::{
        Decode,
        oid::{AssociatedOid, db::rfc4519},
    },
    ext::{
        Extension,
        pkix::{
            SubjectAltName,
            name::{DirectoryString, GeneralName},
        },
    },
    name::Name,
    request::{CertReq, ExtensionReq},
    spki::SubjectPublicKeyInfoOwned,
};
use x509_parser::prelude::{FromDer, X509CertificationRequest};

/// In base64. A klusterlet's request is under 2 kB.
pub const MAX_REQUEST_BYTES: usize = 32 * 1024;

/// A request whose signature is valid, and which holds nothing that these fields leave out but
/// extensions that no signer copies.
#[derive(Clone, Debug)]
pub struct Request {
    pub subject: Name,
    pub public_key: SubjectPublicKeyInfoOwned,
    pub user: String,
    pub groups: BTreeSet<String>,
    pub units: BTreeSet<String>,
    pub dns_names: BTreeSet<String>,
}

impl Request {
    /// The error completes "spec.request …".
    pub fn parse(base64: &str) -> Result<Self, String> {
        if base64.len() > MAX_REQUEST_BYTES {
            return Err(format!("is longer than {MAX_REQUEST_BYTES} bytes"));
        }
        let pem = BASE64_STANDARD.decode(base64).map_err(malformed)?;
        // Kubernetes' signer reads the first block by rules of its own. With one block and no
        // other, it cannot sign a different request from the one that was checked.
        if pem
            .windows(BEGIN.len())
            .filter(|bytes| *bytes == BEGIN)
            .count()
            != 1
        {
            return Err("must hold exactly one PEM block".to_owned());
        }
        let der = CertificateSigningRequestDer::from_pem_slice(&pem).map_err(malformed)?;
        let info = CertReq::from_der(&der).map_err(malformed)?.info;
        let (_, signed) = X509CertificationRequest::from_der(&der).map_err(malformed)?;
        signed
            .verify_signature()
            .map_err(|_| "is not signed by its own key")?;

        let (mut users, mut groups, mut units) = (Vec::new(), BTreeSet::new(), BTreeSet::new());
        for attribute in info.subject.iter() {
            let text = match DirectoryString::try_from(&attribute.value).map_err(malformed)? {
                DirectoryString::Utf8String(text) => text,
                DirectoryString::PrintableString(text) => text.to_string(),
                _ => {
                    return Err(
                        "has a subject in an encoding that klusterlets do not use".to_owned()
                    );
                }
            };
            match attribute.oid {
                rfc4519::CN => users.push(text),
                rfc4519::O => drop(groups.insert(text)),
                rfc4519::OU => drop(units.insert(text)),
                other => {
                    return Err(format!(
                        "has subject attribute {other}; only CN, O and OU are allowed"
                    ));
                }
            }
        }
        let Ok([user]) = <[String; 1]>::try_from(users) else {
            return Err("must have exactly one common name".to_owned());
        };

        let mut dns_names = BTreeSet::new();
        let attributes = info
            .attributes
            .iter()
            .filter(|attribute| attribute.oid == ExtensionReq::OID);
        for extensions in attributes.flat_map(|attribute| attribute.values.iter()) {
            let extensions: Vec<Extension> = extensions.decode_as().map_err(malformed)?;
            for extension in extensions
                .iter()
                .filter(|extension| extension.extn_id == SubjectAltName::OID)
            {
                for name in SubjectAltName::from_der(extension.extn_value.as_bytes())
                    .map_err(malformed)?
                    .0
                {
                    let GeneralName::DnsName(name) = name else {
                        return Err("has an alternative name that is not a DNS name".to_owned());
                    };
                    dns_names.insert(name.to_string());
                }
            }
        }
        Ok(Self {
            subject: info.subject,
            public_key: info.public_key,
            user,
            groups,
            units,
            dns_names,
        })
    }
}

const BEGIN: &[u8] = b"-----BEGIN";

fn malformed(cause: impl std::fmt::Display) -> String {
    format!("is not a certificate request: {cause}")
}
