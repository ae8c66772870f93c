use std::time::{Duration, SystemTime};

use aws_lc_rs::{
    encoding::AsDer,
    rand::SystemRandom,
    rsa::KeySize,
    signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, RsaKeyPair},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use ocm_core::{
    ObjectKey, Timestamp,
    api::addon::{KUBE_CLIENT_SIGNER, Subject},
};
use proptest::{prelude::*, test_runner::RngSeed};
use x509_cert::{
    der::{
        Any, Decode, Encode, Tag,
        asn1::{BitString, Ia5String, OctetString},
        oid::db::rfc5912,
        pem::{self, LineEnding},
    },
    ext::{
        ToExtension,
        pkix::{BasicConstraints, SubjectAltName, name::GeneralName},
    },
    request::{CertReqInfo, ExtensionReq, Version},
    spki::{AlgorithmIdentifierOwned, SubjectPublicKeyInfoOwned},
};
use x509_parser::{
    pem::parse_x509_pem,
    prelude::{FromDer, X509CertificationRequest},
};

use super::{
    authority::Authority,
    plan::{Step, next_step},
    record::{Csr, CsrCondition, Issued},
    request::{MAX_REQUEST_BYTES, Request},
    review::{Entitlement, Refusal},
};

const CUSTOM: &str = "example.com/signer";
const DNS_NAME: &str = "x.addon.open-cluster-management.io";
/// `+` puts both groups in one name component, as Go does.
const HONEST: &str = "CN=agent,O=cluster+O=fleet";

fn dns(name: &str) -> GeneralName {
    GeneralName::DnsName(Ia5String::new(name).unwrap())
}

fn request_der(subject: &str, names: Vec<GeneralName>) -> Vec<u8> {
    edited_request_der(subject, names, |_| ())
}

/// Every request also asks to be a CA, which must not be granted. `edit` runs before signing.
fn edited_request_der(
    subject: &str,
    names: Vec<GeneralName>,
    edit: impl FnOnce(&mut [u8]),
) -> Vec<u8> {
    let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_ASN1_SIGNING).unwrap();
    let subject = subject.parse().unwrap();
    let be_a_ca = BasicConstraints {
        ca: true,
        path_len_constraint: None,
    };
    let extensions = [
        be_a_ca.to_extension(&subject, &[]),
        SubjectAltName(names).to_extension(&subject, &[]),
    ];
    let extensions = ExtensionReq(extensions.map(Result::unwrap).into());
    let info = CertReqInfo {
        version: Version::V1,
        subject,
        public_key: SubjectPublicKeyInfoOwned::from_der(
            key.public_key().as_der().unwrap().as_ref(),
        )
        .unwrap(),
        attributes: vec![extensions.try_into().unwrap()].try_into().unwrap(),
    };
    let mut info = info.to_der().unwrap();
    edit(&mut info);
    let signature = key.sign(&SystemRandom::new(), &info).unwrap();
    let signature = BitString::from_bytes(signature.as_ref()).unwrap();
    let algorithm = AlgorithmIdentifierOwned {
        oid: rfc5912::ECDSA_WITH_SHA_256,
        parameters: None,
    };
    let parts = [
        info,
        algorithm.to_der().unwrap(),
        signature.to_der().unwrap(),
    ];
    Any::new(Tag::Sequence, parts.concat())
        .unwrap()
        .to_der()
        .unwrap()
}

fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_string(label, LineEnding::LF, der).unwrap()
}

fn encoded(der: &[u8]) -> String {
    BASE64_STANDARD.encode(to_pem("CERTIFICATE REQUEST", der))
}

fn request_for(subject: &str) -> String {
    encoded(&request_der(subject, vec![dns(DNS_NAME)]))
}

fn honest(signer: &str) -> Csr {
    let mut csr = Csr::default();
    csr.spec.request = request_for(HONEST);
    csr.spec.signer_name = signer.into();
    csr.spec.usages = vec![
        "digital signature".into(),
        "key encipherment".into(),
        "client auth".into(),
    ];
    csr.spec.username = "system:open-cluster-management:a:id".into();
    csr
}

fn with_condition(mut csr: Csr, r#type: &str) -> Csr {
    csr.status.conditions.push(CsrCondition {
        r#type: r#type.into(),
        ..CsrCondition::default()
    });
    csr
}

/// What becomes of a request for add-on `x` on cluster `a`.
fn verdict(csr: &Csr) -> &'static str {
    let subject = Subject {
        user: "agent".into(),
        groups: vec!["fleet".into(), "cluster".into()],
        ..Subject::default()
    };
    let entitlements = [
        Entitlement {
            signer: KUBE_CLIENT_SIGNER.into(),
            subject: subject.clone(),
            ca: None,
        },
        Entitlement {
            signer: CUSTOM.into(),
            subject,
            ca: Some(ObjectKey::new("n", "ca")),
        },
    ];
    match next_step(
        csr,
        &ObjectKey::new("a", "x"),
        &entitlements,
        "hub",
        Timestamp::UNIX_EPOCH,
    ) {
        None => "nothing",
        Some(Step::Approve(_)) => "approve",
        Some(Step::Sign { .. }) => "sign",
        Some(Step::Refuse(Refusal::Requester { .. })) => "requester",
        Some(Step::Refuse(Refusal::Signer(_))) => "signer",
        Some(Step::Refuse(Refusal::Usage(_))) => "usage",
        Some(Step::Refuse(Refusal::Request(_))) => "request",
        Some(Step::Refuse(Refusal::DnsName(_))) => "dns_name",
        Some(Step::Refuse(Refusal::Subject(_))) => "subject",
    }
}

/// A dishonest request fares the same with either signer, and if somebody else approves it.
fn assert_verdict(wanted: &str, edit: impl Fn(&mut Csr)) {
    let approved = with_condition(honest(CUSTOM), "Approved");
    for (mut csr, if_honest) in [
        (honest(KUBE_CLIENT_SIGNER), "approve"),
        (honest(CUSTOM), "approve"),
        (approved, "sign"),
    ] {
        edit(&mut csr);
        assert_eq!(
            verdict(&csr),
            if wanted == "honest" {
                if_honest
            } else {
                wanted
            },
            "{csr:?}"
        );
    }
}

#[test]
fn only_the_clusters_own_klusterlet_may_ask() {
    for (user, relayed_for, wanted) in [
        ("system:open-cluster-management:a:id", "", "honest"),
        ("system:open-cluster-management:ab:id", "", "requester"),
        ("system:open-cluster-management:a:", "", "requester"),
        ("system:open-cluster-management:a", "", "requester"),
        (
            "system:open-cluster-management:a:b:addon:y:agent:y",
            "",
            "requester",
        ),
        (
            "system:serviceaccount:hub:grpc-server-sa",
            "system:open-cluster-management:a:id",
            "honest",
        ),
        (
            "system:serviceaccount:hub:grpc-server-sa",
            "system:open-cluster-management:b:id",
            "requester",
        ),
        (
            "system:open-cluster-management:b:id",
            "system:open-cluster-management:a:id",
            "requester",
        ),
    ] {
        assert_verdict(wanted, |csr| {
            csr.spec.username = user.into();
            csr.metadata.annotations = [("open-cluster-management.io/csr-user", relayed_for)]
                .into_iter()
                .collect();
        });
    }
}

#[test]
fn only_the_agents_subject_is_granted() {
    for (subject, wanted) in [
        ("CN=agent,O=fleet,O=cluster", "honest"),
        ("CN=other,O=cluster+O=fleet", "subject"),
        ("CN=agent,O=cluster", "subject"),
        ("CN=agent,O=cluster+O=fleet+O=system:masters", "subject"),
        ("CN=agent,O=cluster+O=fleet,O=system:masters", "subject"),
        ("CN=agent,OU=admins,O=cluster+O=fleet", "subject"),
        ("CN=agent,CN=admin,O=cluster+O=fleet", "request"),
        ("O=cluster+O=fleet", "request"),
        ("CN=agent,L=here,O=cluster+O=fleet", "request"),
    ] {
        assert_verdict(wanted, |csr| csr.spec.request = request_for(subject));
    }
}

#[test]
fn the_group_of_all_clients_is_free_only_with_kubernetes_signer() {
    for (signer, wanted) in [(KUBE_CLIENT_SIGNER, "approve"), (CUSTOM, "subject")] {
        let mut csr = honest(signer);
        csr.spec.request = request_for("CN=agent,O=cluster+O=fleet+O=system:authenticated");
        assert_eq!(verdict(&csr), wanted);
    }
}

#[test]
fn nothing_beyond_a_klusterlets_request_is_granted() {
    let address = GeneralName::IpAddress(OctetString::new([127, 0, 0, 1]).unwrap());
    let mut forged = request_der(HONEST, vec![dns(DNS_NAME)]);
    *forged.last_mut().unwrap() ^= 1;
    let block = to_pem(
        "CERTIFICATE REQUEST",
        &request_der(HONEST, vec![dns(DNS_NAME)]),
    );
    for (request, wanted) in [
        (
            encoded(&request_der(
                HONEST,
                vec![dns(DNS_NAME), dns("hub.example.com")],
            )),
            "dns_name",
        ),
        (
            encoded(&request_der(HONEST, vec![dns(DNS_NAME), address])),
            "request",
        ),
        (encoded(&forged), "request"),
        (BASE64_STANDARD.encode(block.repeat(2)), "request"),
        (
            BASE64_STANDARD.encode(block + &"\n".repeat(MAX_REQUEST_BYTES)),
            "request",
        ),
        ("not base64".to_owned(), "request"),
    ] {
        assert_verdict(wanted, |csr| csr.spec.request = request.clone());
    }
    assert_verdict("usage", |csr| csr.spec.usages.push("server auth".into()));
    assert_verdict("signer", |csr| {
        csr.spec.signer_name = "kubernetes.io/kubelet-serving".into()
    });
}

#[test]
fn a_settled_request_is_left_alone_and_takes_no_room() {
    let mut issued = with_condition(honest(CUSTOM), "Approved");
    issued.status.certificate = Some(Issued);
    for mut csr in [
        issued,
        with_condition(honest(KUBE_CLIENT_SIGNER), "Approved"),
        with_condition(honest(CUSTOM), "Denied"),
        with_condition(with_condition(honest(CUSTOM), "Approved"), "Failed"),
    ] {
        assert_eq!(verdict(&csr), "nothing");
        csr.trim();
        assert_eq!((verdict(&csr), csr.spec.request.as_str()), ("nothing", ""));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_damaged_request_is_refused(at in any::<prop::sample::Index>(), flip in 1..=255u8, cut: bool) {
        let mut der = request_der(HONEST, vec![dns(DNS_NAME)]);
        // The signed part: the signature's own framing has bits that mean nothing.
        let at = at.index(der.len() - 90);
        der[at] ^= flip;
        der.truncate(if cut { at + 1 } else { der.len() });
        prop_assert!(Request::parse(&encoded(&der)).is_err());
    }

    /// A cluster can sign any bytes. Whatever is approved, a second parser must read as honest.
    #[test]
    fn no_signed_oddity_smuggles_in_a_subject(edits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4)) {
        let der = edited_request_der(HONEST, vec![dns(DNS_NAME)], |info| {
            edits.iter().for_each(|(at, byte)| info[at.index(info.len())] = *byte);
        });
        let mut csr = honest(KUBE_CLIENT_SIGNER);
        csr.spec.request = encoded(&der);
        if verdict(&csr) == "approve" {
            let (_, request) = X509CertificationRequest::from_der(&der).unwrap();
            let subject = request.certification_request_info.subject;
            prop_assert_eq!(subject.to_string(), "O=fleet + O=cluster, CN=agent");
        }
    }
}

/// A CA that expires as 2100 begins.
fn ca_certificate(pkcs8: &[u8]) -> String {
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.not_after = rcgen::date_time_ymd(2100, 1, 1);
    params
        .self_signed(&rcgen::KeyPair::try_from(pkcs8).unwrap())
        .unwrap()
        .pem()
}

fn ecdsa_key(curve: &'static rcgen::SignatureAlgorithm) -> Vec<u8> {
    rcgen::KeyPair::generate_for(curve).unwrap().serialize_der()
}

/// The PKCS #1 key inside a PKCS #8 one.
fn unwrapped(pkcs8: &[u8]) -> Vec<u8> {
    Vec::<Any>::from_der(pkcs8).unwrap()[2].value().to_vec()
}

#[test]
fn every_form_of_ca_key_signs_a_leaf_that_chains() {
    let rsa = RsaKeyPair::generate(KeySize::Rsa2048)
        .unwrap()
        .as_der()
        .unwrap()
        .as_ref()
        .to_vec();
    let (p256, p384) = (
        ecdsa_key(&rcgen::PKCS_ECDSA_P256_SHA256),
        ecdsa_key(&rcgen::PKCS_ECDSA_P384_SHA384),
    );
    let sec1 = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &p256)
        .unwrap()
        .private_key()
        .as_der()
        .unwrap();
    let request = Request::parse(&request_for(HONEST)).unwrap();
    for (pkcs8, key) in [
        (&rsa, to_pem("PRIVATE KEY", &rsa)),
        (
            &rsa,
            to_pem("RSA PRIVATE KEY", &unwrapped(&rsa)).replace('\n', "\r\n"),
        ),
        (&p384, to_pem("PRIVATE KEY", &p384)),
        // As `openssl ecparam -genkey` writes it.
        (
            &p256,
            to_pem("EC PARAMETERS", &rfc5912::SECP_256_R_1.to_der().unwrap())
                + &to_pem("EC PRIVATE KEY", sec1.as_ref()),
        ),
    ] {
        let ca = ca_certificate(pkcs8);
        let chain = ca.clone() + &ca_certificate(&p384);
        let leaf = Authority::from_pem(chain.as_bytes(), key.as_bytes())
            .unwrap()
            .issue(&request, SystemTime::now())
            .unwrap();
        let [ca, leaf] = [ca, leaf].map(|pem| parse_x509_pem(pem.as_bytes()).unwrap().1);
        let (ca, leaf) = (ca.parse_x509().unwrap(), leaf.parse_x509().unwrap());
        leaf.verify_signature(Some(ca.public_key())).unwrap();
        assert_eq!(leaf.issuer().as_raw(), ca.subject().as_raw());
        assert_eq!(leaf.subject().as_raw(), request.subject.to_der().unwrap());
        assert_eq!(leaf.public_key().raw, request.public_key.to_der().unwrap());
        assert!(!leaf.is_ca());
        let usage = leaf.extended_key_usage().unwrap().unwrap().value;
        assert!(usage.client_auth && usage.server_auth);
        let names = &leaf
            .subject_alternative_name()
            .unwrap()
            .unwrap()
            .value
            .general_names;
        assert_eq!(
            names,
            &[x509_parser::extensions::GeneralName::DNSName(DNS_NAME)]
        );
    }
}

#[test]
fn a_leaf_lasts_a_day_but_never_past_its_ca() {
    const YEAR_2100: u64 = 4_102_444_800;
    let key = ecdsa_key(&rcgen::PKCS_ECDSA_P256_SHA256);
    let authority = Authority::from_pem(
        ca_certificate(&key).as_bytes(),
        to_pem("PRIVATE KEY", &key).as_bytes(),
    )
    .unwrap();
    let request = Request::parse(&request_for(HONEST)).unwrap();
    for (ca_has_left, lifetime) in [(1_000_000, Some(86_400)), (60, Some(60)), (0, None)] {
        let leaf = authority.issue(
            &request,
            SystemTime::UNIX_EPOCH + Duration::from_secs(YEAR_2100 - ca_has_left),
        );
        let leaf = leaf
            .ok()
            .map(|pem| parse_x509_pem(pem.as_bytes()).unwrap().1);
        let validity = leaf.map(|leaf| leaf.parse_x509().unwrap().validity().clone());
        assert_eq!(
            validity.map(|span| span.not_after.timestamp() - span.not_before.timestamp()),
            lifetime
        );
    }
}

#[test]
fn a_bad_ca_secret_is_named_and_not_quoted() {
    let [key, other] = [(); 2].map(|()| ecdsa_key(&rcgen::PKCS_ECDSA_P256_SHA256));
    let certificate = ca_certificate(&key);
    for (tls_crt, tls_key, cause) in [
        (
            "",
            to_pem("PRIVATE KEY", &key),
            "tls.crt holds no PEM certificate",
        ),
        (
            &certificate,
            "secret".to_owned(),
            "tls.key holds no unencrypted PEM private key",
        ),
        (
            &certificate,
            to_pem("PRIVATE KEY", &other),
            "tls.key is not the key of the first certificate in tls.crt",
        ),
    ] {
        let error = Authority::from_pem(tls_crt.as_bytes(), tls_key.as_bytes())
            .err()
            .unwrap();
        assert_eq!(format!("{error:#}"), cause);
    }
}
