//! The hub's keys. All are ECDSA, which costs far less to make and to use than RSA.

use std::fs;
use std::path::Path;

use anyhow::Result;
use aws_lc_rs::rand;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::API_SERVICE_ADDRESS;

/// Writes `ca.crt`, `ca.key`, `server.crt`, `server.key`, `accounts.key` and `accounts.pub`. The
/// one CA vouches both for the server and for clients.
pub fn write_keys(folder: &Path) -> Result<()> {
    let ca = new_ca("local hub CA")?;
    let server_key = new_key()?;
    let server =
        CertificateParams::new(["127.0.0.1", "localhost", API_SERVICE_ADDRESS].map(String::from))?
            .signed_by(&server_key, &ca)?;
    let accounts_key = new_key()?;

    for (file, pem) in [
        ("ca.crt", ca.pem()),
        ("ca.key", ca.key().serialize_pem()),
        ("server.crt", server.pem()),
        ("server.key", server_key.serialize_pem()),
        ("accounts.key", accounts_key.serialize_pem()),
        ("accounts.pub", accounts_key.public_key_pem()),
    ] {
        fs::write(folder.join(file), pem)?;
    }
    Ok(())
}

pub fn random_token() -> Result<String> {
    let mut bytes = [0; 16];
    rand::fill(&mut bytes)?;
    Ok(hex::encode(bytes))
}

/// P-256, as a klusterlet makes them.
pub fn new_key() -> Result<KeyPair> {
    Ok(KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?)
}

pub fn new_ca(name: &str) -> Result<CertifiedIssuer<'static, KeyPair>> {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    Ok(CertifiedIssuer::self_signed(params, new_key()?)?)
}
