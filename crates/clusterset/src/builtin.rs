//! The `default` and `global` sets.

use ocm_core::{ObjectKey, Record, Write};
use serde_json::json;

use crate::{
    api::ClusterSet,
    selector::{BY_LABELS, ClusterSelector, EXCLUSIVE, LabelSelector},
};

const AUTOUPDATE: &str = "cluster.open-cluster-management.io/autoupdate";

pub struct Builtin {
    pub name: &'static str,
    selects_all: bool,
    created: &'static str,
    restored: &'static str,
}

pub const DEFAULT: Builtin = Builtin {
    name: "default",
    selects_all: false,
    created: "DefaultManagedClusterSetCreated",
    restored: "DefaultManagedClusterSetSpecRollbacked",
};

const GLOBAL: Builtin = Builtin {
    name: "global",
    selects_all: true,
    created: "GlobalManagedClusterSetCreated",
    restored: "GlobalManagedClusterSetSpecRollbacked",
};

impl Builtin {
    pub const ALL: [Self; 2] = [DEFAULT, GLOBAL];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|set| set.name == name)
    }

    pub fn create(&self) -> Write {
        let mut selector = json!({"selectorType": self.selector().selector_type});
        if self.selects_all {
            selector["labelSelector"] = json!({});
        }
        let key = ObjectKey::cluster_scoped(self.name);
        Write::create(
            ClusterSet::KIND,
            key,
            json!({"spec": {"clusterSelector": selector}}),
        )
        .announce(self.created, format!("Created the {} set", self.name))
    }

    /// Only the selector: the rest of the spec is the user's.
    pub fn restore(&self, set: &ClusterSet) -> Option<Write> {
        let wanted = self.selector();
        let autoupdate = set.metadata.annotations.get(AUTOUPDATE);
        if set.spec.cluster_selector == wanted || autoupdate.is_some_and(|value| value == "false") {
            return None;
        }
        let emptied = json!({"matchLabels": null, "matchExpressions": null});
        let selector = json!({
            "selectorType": wanted.selector_type,
            "labelSelector": self.selects_all.then_some(emptied),
        });
        let message = format!(
            "Restored spec.clusterSelector; to keep another, annotate the set with {AUTOUPDATE}=false"
        );
        let write = Write::patch(set, json!({"spec": {"clusterSelector": selector}}));
        Some(write.announce(self.restored, message))
    }

    fn selector(&self) -> ClusterSelector {
        ClusterSelector {
            selector_type: if self.selects_all {
                BY_LABELS
            } else {
                EXCLUSIVE
            }
            .into(),
            label_selector: self.selects_all.then(LabelSelector::default),
        }
    }
}
