//! Issues certificates from a signing CA.

use std::time::{Duration, SystemTime};

use anyhow::{Context, anyhow, bail, ensure};
use aws_lc_rs::{
    encoding::AsDer,
    rand::{self, SystemRandom},
    signature::{self as aws, EcdsaKeyPair, KeyPair, RsaKeyPair},
};
use rustls_pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use x509_cert::{
    Certificate, TbsCertificate,
    builder::{self, Builder, CertificateBuilder, profile::BuilderProfile},
    der::{
        Any, Decode, Document, EncodePem,
        asn1::{BitString, Ia5String},
        oid::{
            ObjectIdentifier,
            db::{rfc5280, rfc5912},
        },
        pem::LineEnding,
    },
    ext::{
        Extension,
        pkix::{
            AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages,
            SubjectAltName, SubjectKeyIdentifier, name::GeneralName,
        },
    },
    name::Name,
    serial_number::SerialNumber,
    spki::{
        self, AlgorithmIdentifierOwned, EncodePublicKey, SubjectPublicKeyInfoOwned,
        SubjectPublicKeyInfoRef,
    },
    time::Validity,
};

use super::request::Request;

const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

/// No `Debug`, and no error here quotes its input: it holds a private key.
pub struct Authority {
    certificate: Certificate,
    key: Key,
}

enum Key {
    Rsa(RsaKeyPair),
    /// With the identifier of its signature algorithm.
    Ecdsa(EcdsaKeyPair, ObjectIdentifier),
}

impl Authority {
    /// From the first certificate and the first key of a TLS Secret.
    pub fn from_pem(tls_crt: &[u8], tls_key: &[u8]) -> anyhow::Result<Self> {
        let der = CertificateDer::from_pem_slice(tls_crt)
            .ok()
            .context("tls.crt holds no PEM certificate")?;
        let certificate = Certificate::from_der(&der).context("tls.crt is malformed")?;
        let der = PrivateKeyDer::from_pem_slice(tls_key)
            .ok()
            .context("tls.key holds no unencrypted PEM private key")?;
        let key = Key::from_der(der.secret_der()).context(
            "tls.key is neither RSA of 2048 to 8192 bits nor ECDSA on P-256, P-384 or P-521",
        )?;
        let public_key = certificate.tbs_certificate().subject_public_key_info();
        ensure!(
            key.public_key()? == *public_key,
            "tls.key is not the key of the first certificate in tls.crt"
        );
        Ok(Self { certificate, key })
    }

    /// A leaf in PEM, with the request's subject, key and DNS names and nothing else that it asks for.
    pub fn issue(&self, request: &Request, now: SystemTime) -> anyhow::Result<String> {
        let ca = self.certificate.tbs_certificate();
        let ca_expiry = ca.validity().not_after;
        if ca_expiry.to_system_time() <= now {
            bail!("its certificate expired at {ca_expiry}");
        }
        let validity = Validity::new(
            now.try_into()?,
            (now + LIFETIME)
                .min(ca_expiry.to_system_time())
                .try_into()?,
        );
        let mut serial = [0; 16];
        rand::fill(&mut serial)?;
        let names = Names {
            issuer: ca.subject().clone(),
            subject: request.subject.clone(),
        };
        let mut leaf = CertificateBuilder::new(
            names,
            SerialNumber::new(&serial)?,
            validity,
            request.public_key.clone(),
        )?;

        leaf.add_extension(&BasicConstraints {
            ca: false,
            path_len_constraint: None,
        })?;
        leaf.add_extension(&KeyUsage(
            KeyUsages::DigitalSignature | KeyUsages::KeyEncipherment,
        ))?;
        leaf.add_extension(&ExtendedKeyUsage(vec![
            rfc5280::ID_KP_SERVER_AUTH,
            rfc5280::ID_KP_CLIENT_AUTH,
        ]))?;
        if let Some((_, SubjectKeyIdentifier(id))) = ca.get_extension()? {
            leaf.add_extension(&AuthorityKeyIdentifier {
                key_identifier: Some(id),
                ..Default::default()
            })?;
        }
        if !request.dns_names.is_empty() {
            let names = request
                .dns_names
                .iter()
                .map(|name| Ia5String::new(name).map(GeneralName::DnsName));
            leaf.add_extension(&SubjectAltName(names.collect::<Result<_, _>>()?))?;
        }
        let signature = self.key.sign(&leaf.finalize(self)?)?;
        Ok(leaf
            .assemble(BitString::from_bytes(&signature)?, self)?
            .to_pem(LineEnding::LF)?)
    }
}

impl Key {
    /// PKCS #8, PKCS #1 or SEC 1, whatever the PEM label says.
    fn from_der(der: &[u8]) -> Option<Self> {
        let curves = [
            (
                &aws::ECDSA_P256_SHA256_ASN1_SIGNING,
                rfc5912::ECDSA_WITH_SHA_256,
            ),
            (
                &aws::ECDSA_P384_SHA384_ASN1_SIGNING,
                rfc5912::ECDSA_WITH_SHA_384,
            ),
            (
                &aws::ECDSA_P521_SHA512_ASN1_SIGNING,
                rfc5912::ECDSA_WITH_SHA_512,
            ),
        ];
        let rsa = RsaKeyPair::from_pkcs8(der).or_else(|_| RsaKeyPair::from_der(der));
        rsa.ok().map(Self::Rsa).or_else(|| {
            curves.into_iter().find_map(|(curve, id)| {
                Some(Self::Ecdsa(
                    EcdsaKeyPair::from_private_key_der(curve, der).ok()?,
                    id,
                ))
            })
        })
    }

    fn public_key(&self) -> anyhow::Result<SubjectPublicKeyInfoOwned> {
        let der: aws_lc_rs::encoding::PublicKeyX509Der = match self {
            Self::Rsa(key) => key.public_key().as_der(),
            Self::Ecdsa(key, _) => key.public_key().as_der(),
        }?;
        Ok(SubjectPublicKeyInfoOwned::from_der(der.as_ref())?)
    }

    fn sign(&self, message: &[u8]) -> anyhow::Result<Vec<u8>> {
        let random = SystemRandom::new();
        let signature = match self {
            Self::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&aws::RSA_PKCS1_SHA256, &random, message, &mut signature)
                    .map(|()| signature)
            }
            Self::Ecdsa(key, _) => key
                .sign(&random, message)
                .map(|signature| signature.as_ref().to_vec()),
        };
        signature.map_err(|_| anyhow!("its key cannot sign"))
    }
}

// What x509-cert's builder asks of a signer.

#[derive(Clone)]
pub struct PublicKey(SubjectPublicKeyInfoOwned);

impl EncodePublicKey for PublicKey {
    fn to_public_key_der(&self) -> spki::Result<Document> {
        Ok(Document::encode_msg(&self.0)?)
    }
}

impl signature::Keypair for Authority {
    type VerifyingKey = PublicKey;

    fn verifying_key(&self) -> PublicKey {
        PublicKey(
            self.certificate
                .tbs_certificate()
                .subject_public_key_info()
                .clone(),
        )
    }
}

impl spki::DynSignatureAlgorithmIdentifier for Authority {
    fn signature_algorithm_identifier(&self) -> spki::Result<AlgorithmIdentifierOwned> {
        let (oid, parameters) = match self.key {
            Key::Rsa(_) => (rfc5912::SHA_256_WITH_RSA_ENCRYPTION, Some(Any::null())),
            Key::Ecdsa(_, id) => (id, None),
        };
        Ok(AlgorithmIdentifierOwned { oid, parameters })
    }
}

struct Names {
    issuer: Name,
    subject: Name,
}

impl BuilderProfile for Names {
    fn get_issuer(&self, _: &Name) -> Name {
        self.issuer.clone()
    }

    fn get_subject(&self) -> Name {
        self.subject.clone()
    }

    fn build_extensions(
        &self,
        _: SubjectPublicKeyInfoRef,
        _: SubjectPublicKeyInfoRef,
        _: &TbsCertificate,
    ) -> builder::Result<Vec<Extension>> {
        Ok(Vec::new())
    }
}
