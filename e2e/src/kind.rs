//! The kinds of object that tests address.

use std::fmt;

use kube::api::{ApiResource, GroupVersionKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

const ADDONS: &str = "addon.open-cluster-management.io/v1alpha1";
const CLUSTERS_V1BETA1: &str = "cluster.open-cluster-management.io/v1beta1";
const CLUSTERS_V1BETA2: &str = "cluster.open-cluster-management.io/v1beta2";
const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub const ADDON: Kind = Kind::new(ADDONS, "ManagedClusterAddOn", "managedclusteraddons");
pub const CMA: Kind = Kind::new(ADDONS, "ClusterManagementAddOn", "clustermanagementaddons");
pub const TEMPLATE: Kind = Kind::new(ADDONS, "AddOnTemplate", "addontemplates");
pub const DEPLOYMENT_CONFIG: Kind =
    Kind::new(ADDONS, "AddOnDeploymentConfig", "addondeploymentconfigs");
pub const CLUSTER: Kind = Kind::new(
    "cluster.open-cluster-management.io/v1",
    "ManagedCluster",
    "managedclusters",
);
pub const CLUSTER_SET: Kind =
    Kind::new(CLUSTERS_V1BETA2, "ManagedClusterSet", "managedclustersets");
pub const CLUSTER_SET_BINDING: Kind = Kind::new(
    CLUSTERS_V1BETA2,
    "ManagedClusterSetBinding",
    "managedclustersetbindings",
);
pub const PLACEMENT: Kind = Kind::new(CLUSTERS_V1BETA1, "Placement", "placements");
pub const DECISION: Kind = Kind::new(CLUSTERS_V1BETA1, "PlacementDecision", "placementdecisions");
pub const WORK: Kind = Kind::new(
    "work.open-cluster-management.io/v1",
    "ManifestWork",
    "manifestworks",
);

pub const CLUSTER_ROLE: Kind = Kind::new(RBAC, "ClusterRole", "clusterroles");
pub const CLUSTER_ROLE_BINDING: Kind = Kind::new(RBAC, "ClusterRoleBinding", "clusterrolebindings");
pub const ROLE: Kind = Kind::new(RBAC, "Role", "roles");
pub const ROLE_BINDING: Kind = Kind::new(RBAC, "RoleBinding", "rolebindings");
pub const CONFIG_MAP: Kind = Kind::new("v1", "ConfigMap", "configmaps");
pub const EVENT: Kind = Kind::new("v1", "Event", "events");
pub const NAMESPACE: Kind = Kind::new("v1", "Namespace", "namespaces");
pub const SECRET: Kind = Kind::new("v1", "Secret", "secrets");
pub const SERVICE_ACCOUNT: Kind = Kind::new("v1", "ServiceAccount", "serviceaccounts");
pub const POD: Kind = Kind::new("v1", "Pod", "pods");
pub const DEPLOYMENT: Kind = Kind::new("apps/v1", "Deployment", "deployments");
pub const LEASE: Kind = Kind::new("coordination.k8s.io/v1", "Lease", "leases");
pub const CRD: Kind = Kind::new(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
pub const CSR: Kind = Kind::new(
    "certificates.k8s.io/v1",
    "CertificateSigningRequest",
    "certificatesigningrequests",
);

impl Kind {
    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            name,
            plural,
        }
    }

    /// For use with `kube::Api`.
    pub fn resource(self) -> ApiResource {
        let (group, version) = split_api_version(self.api_version);
        ApiResource::from_gvk_with_plural(
            &GroupVersionKind::gvk(group, version, self.name),
            self.plural,
        )
    }

    /// The URL path of the collection, across all namespaces if `namespace` is empty.
    pub fn collection(self, namespace: &str) -> String {
        collection_path(self.api_version, self.plural, namespace)
    }

    /// The URL path of the object whose key is `name` or `namespace/name`.
    pub fn path(self, key: &str) -> String {
        let (namespace, name) = split_key(key);
        format!("{}/{name}", self.collection(namespace))
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

pub(crate) fn split_key(key: &str) -> (&str, &str) {
    key.split_once('/').unwrap_or(("", key))
}

/// The group, which is empty for the core API, and the version.
pub(crate) fn split_api_version(api_version: &str) -> (&str, &str) {
    split_key(api_version)
}

pub(crate) fn version_path(api_version: &str) -> String {
    let root = if api_version.contains('/') {
        "apis"
    } else {
        "api"
    };
    format!("/{root}/{api_version}")
}

pub(crate) fn collection_path(api_version: &str, plural: &str, namespace: &str) -> String {
    match namespace {
        "" => format!("{}/{plural}", version_path(api_version)),
        _ => format!(
            "{}/namespaces/{namespace}/{plural}",
            version_path(api_version)
        ),
    }
}
