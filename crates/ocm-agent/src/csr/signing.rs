//! Signs a request with the CA in a Secret, which is read each time and never cached.

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::ByteString;
use ocm_core::{Client, ObjectKey, Write, api::kinds};
use serde::Deserialize;
use serde_json::json;

use super::{authority::Authority, record::Csr, request::Request};

#[derive(Deserialize)]
struct Secret {
    #[serde(default)]
    data: BTreeMap<String, ByteString>,
}

pub async fn sign(
    client: &Client,
    csr: &Csr,
    request: &Request,
    ca: &ObjectKey,
) -> anyhow::Result<Write> {
    let issued = async { read(client, ca).await?.issue(request, SystemTime::now()) };
    let certificate = issued
        .await
        .with_context(|| format!("cannot sign with the CA in Secret {ca}"))?;
    Ok(Write::patch_status(
        csr,
        json!({"certificate": BASE64_STANDARD.encode(certificate)}),
    ))
}

async fn read(client: &Client, ca: &ObjectKey) -> anyhow::Result<Authority> {
    let secret = match client.get_of::<Secret>(&kinds::SECRET, ca).await {
        Err(error) if error.code() == Some(403) => {
            return Err(error).context("add it to the Helm value templateAddon.signingCAs");
        }
        read => read?.context("it does not exist")?,
    };
    let file = |name: &str| {
        secret
            .data
            .get(name)
            .map(|bytes| &bytes.0[..])
            .with_context(|| format!("it has no {name}"))
    };
    Authority::from_pem(file("tls.crt")?, file("tls.key")?)
}
