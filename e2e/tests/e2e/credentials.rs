//! Which certificates agents get, with the real kube-controller-manager signing.

use ocm_e2e::prelude::*;
use ocm_e2e::{Api, FiledCsr, KUBE_CLIENT_SIGNER, OCM_NAMESPACE};
use x509_parser::pem::parse_x509_pem;

const SIGNER: &str = "example.com/agents";

async fn ensure_refused(hub: &Hub, request: Csr, why: &str) -> Result<FiledCsr> {
    let filed = request.file(hub).await?;
    hub.wait_event(CSR, &filed.name, why).await?;
    let status = &hub.get(CSR, &filed.name).await?["status"];
    ensure!(
        *status == json!({}),
        "{request:?} is no longer pending: {status}"
    );
    Ok(filed)
}

async fn ensure_chains_to_ca(hub: &Hub, leaf: &str) -> Result<()> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let secret = hub
        .get(SECRET, &format!("{OCM_NAMESPACE}/agents-ca"))
        .await?;
    let (_, ca) = parse_x509_pem(&BASE64_STANDARD.decode(text(&secret["data"]["tls.crt"]))?)?;
    let (_, leaf) = parse_x509_pem(leaf.as_bytes())?;
    Ok(leaf
        .parse_x509()?
        .verify_signature(Some(ca.parse_x509()?.public_key()))?)
}

#[tokio::test]
async fn an_agent_gets_its_own_certificates_and_no_others() -> Result<()> {
    let hub = Hub::builder().controller_manager().start().await?;
    let clusters = ["a", "ab"].map(String::from);
    hub.add_clusters(&clusters).await?;
    let fleet = Fleet::start(&hub).enrolling();
    let _lifecycle = hub.controller("ocm-addon-lifecycle").start().await?;
    let controller = hub.controller("ocm-template-addon").start().await?;
    Bundle::example("greeter", 1)?
        .install(&hub, &clusters)
        .await?;
    let mut registration =
        hub.get(TEMPLATE, "greeter-v1").await?["spec"]["registration"][0].clone();
    registration = json!([registration, {
        "type": "CustomSigner",
        "customSigner": {
            "signerName": SIGNER,
            "subject": {"groups": ["one", "two"], "organizationUnit": ["three", "four"]},
            "signingCA": {"name": "agents-ca"},
        },
    }]);
    let edit = json!({"spec": {"registration": registration}});
    hub.grant_for(std::slice::from_ref(&edit)).await?;
    hub.patch(TEMPLATE, "greeter-v1", edit).await?;

    // A hub client certificate opens the agent's own namespace, and no other.
    let filed = fleet.wait_csr("a", "greeter", KUBE_CLIENT_SIGNER).await?;
    let agent = hub.as_agent(&filed).await?;
    eventually("the agent reads its namespace", async || {
        agent.list_in(CONFIG_MAP, "a").await
    })
    .await?;
    hub.wait_condition(ADDON, "ab/greeter", "Available", "True")
        .await?;
    let refusal = agent.list_in(CONFIG_MAP, "ab").await.unwrap_err();
    assert_eq!(Api::status_code(&refusal), Some(403));

    // A missing CA is named, and an ECDSA one signs.
    let custom = fleet.wait_csr("a", "greeter", SIGNER).await?;
    let missing = format!("Secret {OCM_NAMESPACE}/agents-ca: it does not exist");
    hub.wait_event(CSR, &custom.name, &missing).await?;
    hub.ensure_signing_ca(&format!("{OCM_NAMESPACE}/agents-ca"))
        .await?;
    ensure_chains_to_ca(&hub, &hub.wait_certificate(&custom).await?).await?;

    let registrations = hub.get(ADDON, "a/greeter").await?["status"]["registrations"].clone();
    let honest = |entry: usize| Csr::for_registration("a", "greeter", &registrations[entry]);
    let mut pending = Vec::new();
    for entry in [0, 1] {
        hub.wait_certificate(&honest(entry).file(&hub).await?)
            .await?;
        let from_neighbour = honest(entry).requested_by("ab");
        pending.push(
            ensure_refused(&hub, from_neighbour, "is not the klusterlet of cluster a").await?,
        );
        let common_name = Csr::new("ab", "greeter").common_name;
        ensure_refused(
            &hub,
            Csr {
                common_name,
                ..honest(entry)
            },
            "the subject is not the agent's",
        )
        .await?;
    }

    // Groups that a cluster writes into its status reach no certificate, even while they stand.
    controller.stop().await?;
    let mut forged = registrations.clone();
    for entry in [0, 1] {
        forged[entry]["subject"]["groups"]
            .as_array_mut()
            .unwrap()
            .push(json!("cluster-admins"));
    }
    drop(fleet);
    hub.patch_status(ADDON, "a/greeter", json!({"registrations": forged}))
        .await?;
    let mut greedy = Vec::new();
    for entry in [0, 1] {
        greedy.push(
            Csr::for_registration("a", "greeter", &forged[entry])
                .file(&hub)
                .await?,
        );
    }
    // Nor does somebody else's approval get a neighbour's request signed.
    let approval = json!({"status": {"conditions": [{"type": "Approved", "status": "True"}]}});
    hub.merge(
        &format!("{}/approval", CSR.path(&pending[1].name)),
        &approval,
    )
    .await?;
    let controller = hub.controller("ocm-template-addon").start().await?;
    for filed in &greedy {
        hub.wait_event(CSR, &filed.name, "the subject is not the agent's")
            .await?;
        assert_eq!(hub.get(CSR, &filed.name).await?["status"], json!({}));
    }
    controller
        .wait_metric("ocm_csrs_total", &[("result", "refused")], 6.0)
        .await?;
    controller
        .wait_metric("ocm_csrs_pending", &[("addon", "greeter")], 6.0)
        .await?;
    assert_eq!(
        hub.get(CSR, &pending[1].name).await?["status"]["certificate"],
        Value::Null
    );

    // Requests go with their add-on, and another add-on's stay.
    let foreign = Csr::new("a", "foreign").file(&hub).await?;
    hub.delete(CMA, "greeter").await?;
    eventually("only the foreign request is left", async || {
        let left: Vec<_> = hub.list(CSR).await?.iter().map(key_of).collect();
        ensure!(left == [foreign.name.clone()], "{left:?}");
        Ok(())
    })
    .await?;
    hub.settle().await?;
    assert_eq!(hub.get(CSR, &foreign.name).await?["status"], json!({}));
    Ok(())
}
