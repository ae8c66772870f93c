//! A template's `spec.registration`. No variable reaches it.

use std::collections::HashSet;

use ocm_agent::{
    agent::{Credential, CustomSigner, Permission},
    deployment_config::field,
};
use ocm_core::{
    ObjectKey, Text,
    api::{addon::Subject, kinds::RBAC_GROUP, labels::is_dns_label, list, rbac::RoleRef},
    spec_hash::sha256_hex,
};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Default)]
pub struct Registration {
    /// Even an empty list gives the agent `HUB_KUBECONFIG`.
    pub is_present: bool,
    pub credentials: Vec<Credential>,
    pub permissions: Vec<Permission>,
    /// One for each distinct credential.
    pub volumes: Vec<CredentialVolume>,
    /// Why a workload cannot be given all its credentials.
    pub problem: Option<String>,
}

/// Where a credential appears in the agent's pods.
#[derive(Debug)]
pub struct CredentialVolume {
    pub name: String,
    /// The klusterlet names the Secret as the add-on, a dash and this.
    pub secret_suffix: String,
    pub mount_path: String,
}

impl Registration {
    pub(super) fn parse(spec: &Value) -> Result<Self, String> {
        let entries: Option<Vec<Entry>> = field(spec, "registration")?;
        let mut parsed = Self {
            is_present: entries.is_some(),
            ..Self::default()
        };
        for (index, entry) in entries.into_iter().flatten().enumerate() {
            let path = format!("spec.registration[{index}]");
            match (entry.r#type.as_str(), entry.custom_signer) {
                ("KubeClient", _) => {
                    parsed.credentials.push(Credential::KubeClient);
                    let permissions = entry.kube_client.unwrap_or_default().hub_permissions;
                    for (index, permission) in permissions.into_iter().enumerate() {
                        let permission = permission.check().unwrap_or_else(|problem| {
                            let why =
                                format!("{path}.kubeClient.hubPermissions[{index}]: {problem}");
                            Permission::Malformed(why.into())
                        });
                        parsed.permissions.push(permission);
                    }
                }
                ("CustomSigner", Some(signer)) => parsed.credentials.push(signer.into()),
                ("CustomSigner", None) => {
                    parsed.problem = Some(format!("{path}: type CustomSigner needs customSigner"));
                }
                // Upstream passes over a type that it does not know, too.
                _ => {}
            }
        }
        parsed.volumes = volumes(&parsed.credentials);
        Ok(parsed)
    }
}

fn volumes(credentials: &[Credential]) -> Vec<CredentialVolume> {
    let mut volumes: Vec<_> = credentials.iter().map(CredentialVolume::of).collect();
    let (mut paths, mut names) = (HashSet::new(), HashSet::new());
    volumes.retain(|volume| paths.insert(volume.mount_path.clone()));
    for volume in &mut volumes {
        if !is_dns_label(&volume.name) || !names.insert(volume.name.clone()) {
            let letters = volume.name.chars();
            let stem = letters.filter(|c| matches!(c, 'a'..='z' | '0'..='9' | '-'));
            let hash = sha256_hex(volume.mount_path.as_bytes());
            volume.name = format!("{:.54}-{hash:.8}", String::from_iter(stem));
        }
    }
    volumes
}

impl CredentialVolume {
    fn of(credential: &Credential) -> Self {
        match credential {
            Credential::KubeClient => Self {
                name: "hub-kubeconfig".into(),
                secret_suffix: "hub-kubeconfig".into(),
                mount_path: "/managed/hub-kubeconfig".into(),
            },
            Credential::CustomSigner(signer) => {
                let signer = signer.signer_name.replace('/', "-");
                Self {
                    name: format!("cert-{}", signer.replace('.', "-")),
                    secret_suffix: format!("{signer}-client-cert"),
                    mount_path: format!("/managed/{signer}"),
                }
            }
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Entry {
    r#type: Text,
    kube_client: Option<KubeClient>,
    custom_signer: Option<Signer>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KubeClient {
    #[serde(deserialize_with = "list")]
    hub_permissions: Vec<HubPermission>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct HubPermission {
    r#type: Text,
    current_cluster: Option<CurrentCluster>,
    single_namespace: Option<SingleNamespace>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CurrentCluster {
    cluster_role_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SingleNamespace {
    namespace: Text,
    role_ref: RoleRef,
}

impl HubPermission {
    fn check(self) -> Result<Permission, &'static str> {
        match self.r#type.as_str() {
            "CurrentCluster" => {
                let role = self.current_cluster.unwrap_or_default().cluster_role_name;
                if role.is_empty() {
                    return Err("type CurrentCluster needs currentCluster.clusterRoleName");
                }
                Ok(Permission::CurrentCluster(RoleRef::cluster_role(role)))
            }
            "SingleNamespace" => {
                let block = self.single_namespace.unwrap_or_default();
                let (namespace, mut role) = (block.namespace, block.role_ref);
                if !is_dns_label(&namespace) {
                    return Err("type SingleNamespace needs a valid singleNamespace.namespace");
                }
                if role.name.is_empty() || !["Role", "ClusterRole"].contains(&role.kind.as_str()) {
                    return Err("singleNamespace.roleRef must name a Role or ClusterRole");
                }
                // The API server's default, without which the binding would never look right.
                if role.api_group.is_empty() {
                    role.api_group = RBAC_GROUP.into();
                }
                Ok(Permission::SingleNamespace { namespace, role })
            }
            _ => Err("type must be CurrentCluster or SingleNamespace"),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Signer {
    signer_name: Text,
    subject: Option<Subject>,
    #[serde(rename = "signingCA")]
    signing_ca: ObjectKey,
}

impl From<Signer> for Credential {
    fn from(signer: Signer) -> Self {
        let ObjectKey { namespace, name } = signer.signing_ca;
        Self::CustomSigner(CustomSigner {
            signer_name: signer.signer_name,
            subject: signer.subject,
            ca_name: name,
            ca_namespace: (!namespace.is_empty()).then_some(namespace),
        })
    }
}
