//! Where each kind lives on the API server.

use std::{borrow::Cow, fmt};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kind {
    pub group: Cow<'static, str>,
    pub version: Cow<'static, str>,
    pub kind: Cow<'static, str>,
    /// The plural, as in URLs.
    pub resource: Cow<'static, str>,
}

impl Kind {
    pub const fn new(
        group: &'static str,
        version: &'static str,
        kind: &'static str,
        resource: &'static str,
    ) -> Self {
        Self {
            group: Cow::Borrowed(group),
            version: Cow::Borrowed(version),
            kind: Cow::Borrowed(kind),
            resource: Cow::Borrowed(resource),
        }
    }

    pub fn api_version(&self) -> String {
        if self.group.is_empty() {
            self.version.to_string()
        } else {
            format!("{}/{}", self.group, self.version)
        }
    }
}

/// `<resource>.<group>`, which is also the name of the kind's CRD.
impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.resource, self.group)
    }
}

pub const ADDON_GROUP: &str = "addon.open-cluster-management.io";
pub const CLUSTER_GROUP: &str = "cluster.open-cluster-management.io";
pub const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

// Every OCM release stores v1alpha1, so reading it never depends on the conversion webhook.
const fn addon(kind: &'static str, resource: &'static str) -> Kind {
    Kind::new(ADDON_GROUP, "v1alpha1", kind, resource)
}

pub const CLUSTER_MANAGEMENT_ADDON: Kind =
    addon("ClusterManagementAddOn", "clustermanagementaddons");
pub const MANAGED_CLUSTER_ADDON: Kind = addon("ManagedClusterAddOn", "managedclusteraddons");
pub const ADDON_TEMPLATE: Kind = addon("AddOnTemplate", "addontemplates");
pub const ADDON_DEPLOYMENT_CONFIG: Kind = addon("AddOnDeploymentConfig", "addondeploymentconfigs");

pub const MANAGED_CLUSTER: Kind =
    Kind::new(CLUSTER_GROUP, "v1", "ManagedCluster", "managedclusters");
pub const MANAGED_CLUSTER_SET: Kind = Kind::new(
    CLUSTER_GROUP,
    "v1beta2",
    "ManagedClusterSet",
    "managedclustersets",
);
pub const MANAGED_CLUSTER_SET_BINDING: Kind = Kind::new(
    CLUSTER_GROUP,
    "v1beta2",
    "ManagedClusterSetBinding",
    "managedclustersetbindings",
);
pub const PLACEMENT: Kind = Kind::new(CLUSTER_GROUP, "v1beta1", "Placement", "placements");
pub const PLACEMENT_DECISION: Kind = Kind::new(
    CLUSTER_GROUP,
    "v1beta1",
    "PlacementDecision",
    "placementdecisions",
);
pub const MANIFEST_WORK: Kind = Kind::new(
    "work.open-cluster-management.io",
    "v1",
    "ManifestWork",
    "manifestworks",
);

pub const CLUSTER_ROLE: Kind = Kind::new(RBAC_GROUP, "v1", "ClusterRole", "clusterroles");
pub const ROLE: Kind = Kind::new(RBAC_GROUP, "v1", "Role", "roles");
pub const ROLE_BINDING: Kind = Kind::new(RBAC_GROUP, "v1", "RoleBinding", "rolebindings");
pub const SERVICE_ACCOUNT: Kind = Kind::new("", "v1", "ServiceAccount", "serviceaccounts");
pub const SECRET: Kind = Kind::new("", "v1", "Secret", "secrets");
pub const EVENT: Kind = Kind::new("", "v1", "Event", "events");
pub const LEASE: Kind = Kind::new("coordination.k8s.io", "v1", "Lease", "leases");
pub const CERTIFICATE_SIGNING_REQUEST: Kind = Kind::new(
    "certificates.k8s.io",
    "v1",
    "CertificateSigningRequest",
    "certificatesigningrequests",
);
