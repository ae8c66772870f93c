//! The add-on under test, and what it leaves on a managed cluster.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::jiff::Timestamp;
use kube::config::Kubeconfig;
use ocm_e2e::prelude::*;
use ocm_e2e::{Api, OCM_NAMESPACE};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use x509_parser::pem::parse_x509_pem;

use crate::klusterlet::{Driver, Klusterlet};
use crate::stack::Stack;

/// We install the first, and upstream's add-on manager the second.
pub const INSTALLED_BY_US: &str = "greeter";
pub const INSTALLED_BY_UPSTREAM: &str = "waver";
pub const BOTH: [&str; 2] = [INSTALLED_BY_US, INSTALLED_BY_UPSTREAM];

pub const AGENT_NAMESPACE: &str = "open-cluster-management-agent-addon";
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub const JOB: Kind = Kind::new("batch/v1", "Job", "jobs");
const SIGNER: &str = "example.com/greetings";
const SIGNING_CA: &str = "greetings-ca";

/// The example add-on, with a custom signer and a pre-delete hook as well.
fn bundle(name: &str, version: u32) -> Result<Bundle> {
    let signer = json!({
        "type": "CustomSigner",
        "customSigner": {"signerName": SIGNER, "signingCA": {"name": SIGNING_CA}},
    });
    let hook = json!({
        "apiVersion": JOB.api_version,
        "kind": JOB.name,
        "metadata": {
            "namespace": AGENT_NAMESPACE,
            "name": name,
            "annotations": {"addon.open-cluster-management.io/addon-pre-delete": ""},
        },
        "spec": {"template": {"spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "farewell", "image": "registry.example/farewell:v1"}],
        }}},
    });
    let mut objects = Bundle::example(name, version)?.objects().to_vec();
    for template in objects.iter_mut().filter(|it| it["kind"] == TEMPLATE.name) {
        let additions = json!([
            {"op": "add", "path": "/spec/registration/-", "value": signer},
            {"op": "add", "path": "/spec/agentSpec/workload/manifests/-", "value": hook},
        ]);
        json_patch::patch(
            template,
            &serde_json::from_value::<json_patch::Patch>(additions)?,
        )?;
    }
    Bundle::new(objects)
}

/// Upstream's add-on manager signs only with RSA.
pub async fn create_signing_ca(hub: &Hub) -> Result<()> {
    let key = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let secret = json!({
        "metadata": {"namespace": OCM_NAMESPACE, "name": SIGNING_CA},
        "type": "kubernetes.io/tls",
        "stringData": {"tls.crt": params.self_signed(&key)?.pem(), "tls.key": key.serialize_pem()},
    });
    hub.create(SECRET, secret).await?;
    Ok(())
}

/// The key of the add-on's Deployment, and of its hook, on a managed cluster.
pub fn workload_key(addon: &str) -> String {
    format!("{AGENT_NAMESPACE}/{addon}")
}

/// The keys of the hub kubeconfig and of the custom signer's certificate on a managed cluster.
pub fn secret_keys(addon: &str) -> [String; 2] {
    let signer = SIGNER.replace('/', "-");
    [
        format!("{AGENT_NAMESPACE}/{addon}-hub-kubeconfig"),
        format!("{AGENT_NAMESPACE}/{addon}-{signer}-client-cert"),
    ]
}

fn secret_entry(secret: &Value, name: &str) -> Result<Vec<u8>> {
    let entry = secret["data"][name].as_str();
    let entry = entry.with_context(|| format!("{} holds no {name}", key_of(secret)))?;
    Ok(BASE64_STANDARD.decode(entry)?)
}

impl Stack<'_> {
    /// Publishes a version, and waits until it runs everywhere.
    pub async fn roll_out(&self, addon: &str, version: u32) -> Result<()> {
        bundle(addon, version)?.apply(self.hub).await?;
        for cluster in &self.clusters {
            cluster.start_pod(addon, version).await?;
        }
        let clusters = self.clusters.each_ref().map(|it| it.name.to_owned());
        Goal {
            template_suffix: &format!("-v{version}"),
            ..Goal::new(&[addon], &clusters)
        }
        .wait(self.hub)
        .await?;
        self.hub
            .wait_for(CMA, addon, "has completed its rollout", |cma| {
                let progression = &cma["status"]["installProgressions"][0];
                progression["conditions"][0]["reason"] == "Completed"
            })
            .await?;
        Ok(())
    }

    /// Each agent's credentials reach its own namespace on the hub, and no other.
    pub async fn ensure_confined(&self, addon: &str) -> Result<()> {
        for cluster in &self.clusters {
            let agent = cluster.connect_as_agent(addon).await?;
            let what = format!("{addon} on {} reaches only its namespace", cluster.name);
            eventually(&what, async || {
                agent.list_in(CONFIG_MAP, cluster.name).await?;
                let namespaces = self.clusters.iter().map(|other| other.name);
                for other in namespaces.chain(["default"]) {
                    let answer = agent.list_in(CONFIG_MAP, other).await;
                    let refused = answer.is_err_and(|error| Api::status_code(&error) == Some(403));
                    ensure!(refused || other == cluster.name, "it reaches {other}");
                }
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    /// Each agent has a certificate from the custom signer's CA.
    pub async fn ensure_signed(&self, addon: &str) -> Result<()> {
        let ca_key = format!("{OCM_NAMESPACE}/{SIGNING_CA}");
        let ca = self.hub.get(SECRET, &ca_key).await?;
        let (_, ca) = parse_x509_pem(&secret_entry(&ca, "tls.crt")?)?;
        let [_, key] = secret_keys(addon);
        for cluster in &self.clusters {
            let secret = cluster.server.wait_exists(SECRET, &key).await?;
            let (_, leaf) = parse_x509_pem(&secret_entry(&secret, "tls.crt")?)?;
            leaf.parse_x509()?
                .verify_signature(Some(ca.parse_x509()?.public_key()))?;
        }
        Ok(())
    }
}

impl Klusterlet {
    /// Plays the Deployment's controller and the kubelet, which needs the Secrets to mount.
    async fn start_pod(&self, addon: &str, version: u32) -> Result<()> {
        let key = workload_key(addon);
        let image = format!("registry.example/{addon}:v{version}");
        let deployment = self
            .server
            .wait_for(DEPLOYMENT, &key, &format!("runs {image}"), |deployment| {
                deployment["spec"]["template"]["spec"]["containers"][0]["image"] == image
            })
            .await?;
        for volume in items(&deployment["spec"]["template"]["spec"]["volumes"]) {
            let secret = format!(
                "{AGENT_NAMESPACE}/{}",
                text(&volume["secret"]["secretName"])
            );
            self.server.wait_exists(SECRET, &secret).await?;
        }
        let status = json!({
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        });
        self.server.patch_status(DEPLOYMENT, &key, status).await?;
        Ok(())
    }

    /// Plays the Job's controller.
    pub async fn complete_hook(&self, addon: &str) -> Result<()> {
        let now = format!("{:.0}", Timestamp::now());
        let conditions =
            ["SuccessCriteriaMet", "Complete"].map(|it| json!({"type": it, "status": "True"}));
        let status = json!({
            "startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions,
        });
        let key = workload_key(addon);
        self.server.patch_status(JOB, &key, status).await?;
        Ok(())
    }

    /// Mounts the hub kubeconfig's Secret in a folder, and connects with it.
    pub async fn connect_as_agent(&self, addon: &str) -> Result<Api> {
        let [key, _] = secret_keys(addon);
        let secret = self.server.wait_exists(SECRET, &key).await?;
        let credential: &[&str] = match self.driver {
            Driver::Csr => &["tls.crt", "tls.key"],
            Driver::Token => &["token"],
        };
        let mount = self.server.folder().join(addon);
        fs::create_dir_all(&mount)?;
        for name in credential.iter().chain(&["kubeconfig"]) {
            fs::write(mount.join(name), secret_entry(&secret, name)?)?;
        }
        Api::connect(Kubeconfig::read_from(mount.join("kubeconfig"))?).await
    }
}
