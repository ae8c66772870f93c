//! WorkStatus, which only the agent writes. The types exist to generate its CRD.

use ocm_core::Kind;

pub const WORK_STATUS: Kind = Kind::new(
    "control.kubestellar.io",
    "v1alpha1",
    "WorkStatus",
    "workstatuses",
);

#[cfg(test)]
#[expect(dead_code, reason = "only the schema of these types is used")]
mod schema {
    use ocm_crd_files::Crd;
    use schemars::JsonSchema;
    use serde_json::{Map, Value};

    /// The whole status of one object that a ManifestWork put on a managed cluster.
    #[derive(JsonSchema)]
    #[schemars(rename_all = "camelCase")]
    struct WorkStatus {
        spec: Option<Spec>,
        /// The object's own status.
        #[schemars(extend("x-kubernetes-map-type" = "atomic"))]
        status: Option<Map<String, Value>>,
        status_details: Option<StatusDetails>,
    }

    #[derive(JsonSchema)]
    #[schemars(rename_all = "camelCase")]
    struct Spec {
        source_ref: Option<SourceRef>,
    }

    /// The object on the managed cluster.
    #[derive(JsonSchema)]
    struct SourceRef {
        /// Empty for the core API.
        group: String,
        version: Option<String>,
        resource: Option<String>,
        kind: Option<String>,
        /// Empty for a cluster-scoped object.
        namespace: String,
        name: Option<String>,
    }

    /// How far the object's desired state has come.
    #[derive(JsonSchema)]
    #[schemars(rename_all = "camelCase")]
    struct StatusDetails {
        /// The newest generation that reached the cluster, or 0.
        last_generation: i64,
        /// Whether the cluster applied that generation.
        last_generation_is_applied: bool,
        /// When either of the other two changed.
        #[schemars(extend("format" = "date-time"))]
        last_currency_update_time: String,
    }

    #[test]
    fn the_charts_crd_is_current() {
        Crd::namespaced::<WorkStatus>(&super::WORK_STATUS)
            .short_names(&["ws", "wss"])
            .status_subresource()
            .ensure_current()
            .unwrap();
    }
}
