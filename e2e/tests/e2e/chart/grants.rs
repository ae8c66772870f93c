//! What a template asks for beyond the chart's defaults.

use ocm_e2e::OCM_NAMESPACE;
use ocm_e2e::prelude::*;

const SIGNER: &str = "example.com/agents";

#[tokio::test]
async fn a_missing_grant_names_the_value_that_mends_it() -> Result<()> {
    let hub = Hub::start().await?;
    let _lifecycle = hub.controller("ocm-addon-lifecycle").start().await?;
    let _template = hub.controller("ocm-template-addon").start().await?;
    let fleet = Fleet::start(&hub).enrolling();
    hub.add_cluster("cluster1").await?;
    hub.place("default/all", &["cluster1"]).await?;
    hub.ensure_signing_ca(&format!("{OCM_NAMESPACE}/ca"))
        .await?;

    // Not `Bundle::apply`, which grants everything.
    for mut object in Bundle::example("greeter", 1)?.objects().to_vec() {
        if let Some(Value::Array(registrations)) = object.pointer_mut("/spec/registration") {
            let signer = json!({"signerName": SIGNER, "signingCA": {"name": "ca"}});
            registrations.push(json!({"type": "CustomSigner", "customSigner": signer}));
        }
        hub.apply(object).await?;
    }
    for (value, entry) in [
        ("templateAddon.bindableRoles", json!("greeter-hub")),
        ("templateAddon.signers", json!(SIGNER)),
        ("templateAddon.signingCAs", json!({"name": "ca"})),
    ] {
        let names_it = |addon: &Value| {
            let refused = condition(addon, "RegistrationApplied");
            refused["status"] == "False" && text(&refused["message"]).contains(value)
        };
        hub.wait_for(
            ADDON,
            "cluster1/greeter",
            &format!("names {value}"),
            names_it,
        )
        .await?;
        hub.grant(value, [entry]).await?;
    }
    hub.wait_certificate(&fleet.wait_csr("cluster1", "greeter", SIGNER).await?)
        .await?;
    hub.wait_condition(ADDON, "cluster1/greeter", "RegistrationApplied", "True")
        .await?;

    hub.settle().await?;
    assert!(hub.ensure_nothing_forbidden().is_err(), "403s go unnoticed");
    let account = "system:serviceaccount:ocm-controllers:ocm-template-addon";
    assert!(
        !hub.can(account, &[""; 0], "get", SECRET, OCM_NAMESPACE)
            .await?
    );
    Ok(())
}
