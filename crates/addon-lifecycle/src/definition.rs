//! What a ClusterManagementAddOn asks of this controller.

use ocm_core::api::management::{ClusterManagementAddOn, PlacementStrategy};

pub const LIFECYCLE_ANNOTATION: &str = "addon.open-cluster-management.io/lifecycle";

/// Whether this controller installs and configures the add-on.
pub fn is_handled(cma: &ClusterManagementAddOn) -> bool {
    let manager = cma.metadata.annotations.get(LIFECYCLE_ANNOTATION);
    !cma.metadata.is_deleting() && manager.is_none_or(|manager| manager == "addon-manager")
}

/// The Placements in force, of which the last to select a cluster governs it.
pub fn placements(cma: &ClusterManagementAddOn) -> &[PlacementStrategy] {
    let strategy = &cma.spec.install_strategy;
    if strategy.is_manual() || !is_handled(cma) {
        &[]
    } else {
        &strategy.placements
    }
}
