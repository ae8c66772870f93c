//! The status agent of one cluster. Its pod is upstream's, so that a takeover restarts none.

#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use ocm_agent::{
    agent::{Agent, Credential, Permission},
    deployment_config::Settings,
    manifest::Manifest,
    own_role_name,
};
use ocm_core::api::{
    addon::{DEFAULT_INSTALL_NAMESPACE, ManagedClusterAddOn},
    kinds::{MANAGED_CLUSTER_ADDON, MANIFEST_WORK},
    rbac::{RoleRef, Rule},
};
use serde_json::{Value, json};

use crate::{ADDON, Flags, work_status::WORK_STATUS};

const AGENT: &str = "status-agent";
const ACCOUNT: &str = "status-agent-sa";

/// What the flags decide, which is the same for every cluster.
pub struct Renderer {
    image: String,
    args: Vec<String>,
    ports: Vec<Value>,
    pod_annotations: BTreeMap<String, String>,
}

impl Renderer {
    pub fn new(flags: &Flags) -> Self {
        let ports = [
            ("metrics", flags.metrics_port()),
            ("debug-pprof", flags.pprof_port()),
        ];
        let ports = ports.into_iter().filter_map(|(name, port)| {
            Some(json!({"name": name, "containerPort": port?, "protocol": "TCP"}))
        });
        let mut pod_annotations = BTreeMap::new();
        if let Some(port) = flags.pprof_port() {
            for profile in ["cpu", "goroutine", "memory"] {
                let key = |setting| format!("profiles.grafana.com/{profile}.{setting}");
                pod_annotations.insert(key("port"), port.to_string());
                pod_annotations.insert(key("scrape"), "true".into());
            }
        }
        Self {
            image: flags.image().into(),
            args: flags.passed_on(),
            ports: ports.collect(),
            pod_annotations,
        }
    }

    pub fn render(&self, addon: &ManagedClusterAddOn, settings: &Settings) -> Agent {
        let namespace = (settings.namespace.as_deref())
            .or(addon.spec.install_namespace())
            .unwrap_or(DEFAULT_INSTALL_NAMESPACE);
        let account = json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": {"namespace": namespace, "name": ACCOUNT},
        });
        // The agent reports on whatever kinds a ManifestWork holds.
        let binding = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": AGENT},
            "roleRef": RoleRef::cluster_role("cluster-admin"),
            "subjects": [{"kind": "ServiceAccount", "namespace": namespace, "name": ACCOUNT}],
        });
        let deployment = self.deployment(addon.cluster(), namespace, settings);
        Agent {
            manifests: [account, binding, deployment]
                .map(|object| Arc::new(Manifest::new(object)))
                .into(),
            namespace: namespace.into(),
            ..entitlements()
        }
    }

    fn deployment(&self, cluster: &str, namespace: &str, settings: &Settings) -> Value {
        let image = variable(settings, "Image").unwrap_or(&self.image);
        let mirrored = settings
            .mirrors
            .as_ref()
            .and_then(|mirrors| mirrors.rewrite(image));
        let secret = variable(settings, "KubeConfigSecret")
            .map_or_else(|| format!("{ADDON}-hub-kubeconfig"), String::from);
        let mut args = vec![
            "agent".into(),
            "--hub-kubeconfig=/var/run/hub/kubeconfig".into(),
            format!("--cluster-name={cluster}"),
            format!("--addon-namespace={namespace}"),
        ];
        args.extend_from_slice(&self.args);

        let mut pod = settings.node_placement.pod_fields();
        pod.insert("serviceAccountName".into(), ACCOUNT.into());
        pod.insert(
            "volumes".into(),
            json!([{"name": "hub-config", "secret": {"secretName": secret}}]),
        );
        pod.insert(
            "containers".into(),
            json!([{
                "name": AGENT,
                "image": mirrored.as_deref().unwrap_or(image),
                "imagePullPolicy": "IfNotPresent",
                "ports": self.ports,
                "env": proxy_environment(settings),
                "args": args,
                "volumeMounts": [{"name": "hub-config", "mountPath": "/var/run/hub"}],
            }]),
        );
        let labels = json!({"app": AGENT});
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"namespace": namespace, "name": AGENT, "labels": labels},
            "spec": {
                "replicas": 1,
                "selector": {"matchLabels": labels},
                "template": {
                    "metadata": {"labels": labels, "annotations": self.pod_annotations},
                    "spec": pod,
                },
            },
        })
    }
}

/// The agent's name, credential and permissions, which no config changes.
pub fn entitlements() -> Agent {
    let read = ["get", "list", "watch"];
    let write = [
        "get", "list", "watch", "create", "delete", "update", "patch",
    ];
    let status = format!("{}/status", WORK_STATUS.resource);
    let rules = vec![
        Rule::new(&[&WORK_STATUS.group], &WORK_STATUS.resource, &write),
        Rule::new(&[&WORK_STATUS.group], &status, &["patch", "update"]),
        Rule::new(
            &[&MANAGED_CLUSTER_ADDON.group],
            &MANAGED_CLUSTER_ADDON.resource,
            &read,
        ),
        Rule::new(&[&MANIFEST_WORK.group], &MANIFEST_WORK.resource, &read),
    ];
    let name = own_role_name(ADDON).into();
    Agent {
        name: Agent::default_name(ADDON),
        registrations: vec![Credential::KubeClient],
        permissions: vec![Permission::OwnRole { name, rules }],
        ..Agent::default()
    }
}

fn variable<'a>(settings: &'a Settings, name: &str) -> Option<&'a str> {
    let value = settings.variables.get(name)?;
    (!value.is_empty()).then_some(value)
}

fn proxy_environment(settings: &Settings) -> Vec<Value> {
    let proxy = &settings.proxy;
    let [http, https, exceptions] = [
        ("HTTP_PROXY", &proxy.http_proxy, "HTTPProxy"),
        ("HTTPS_PROXY", &proxy.https_proxy, "HTTPSProxy"),
        ("NO_PROXY", &proxy.no_proxy, "NoProxy"),
    ]
    .map(|(name, value, fallback)| {
        let value = if value.is_empty() {
            variable(settings, fallback)?
        } else {
            value
        };
        Some(json!({"name": name, "value": value}))
    });
    let exceptions = exceptions.filter(|_| http.is_some() || https.is_some());
    [http, https, exceptions].into_iter().flatten().collect()
}
