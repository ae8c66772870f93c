//! What the agents of a managed cluster may do in its namespace.

use ocm_core::api::{kinds::ADDON_GROUP, rbac::Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum AgentRole {
    Registration,
    Work,
}

impl AgentRole {
    pub const ALL: [Self; 2] = [Self::Registration, Self::Work];

    pub fn name(self) -> &'static str {
        match self {
            Self::Registration => "open-cluster-management:managedcluster:registration",
            Self::Work => "open-cluster-management:managedcluster:work",
        }
    }

    /// The newest release's rules, in its order: upstream compares them as lists.
    pub fn rules(self) -> Vec<Rule> {
        const WORK_GROUP: &str = "work.open-cluster-management.io";
        match self {
            Self::Registration => registration_rules(&["get", "list", "watch", "update"]),
            Self::Work => vec![
                Rule::new(
                    &["", "events.k8s.io"],
                    "events",
                    &["create", "patch", "update"],
                ),
                Rule::new(
                    &[WORK_GROUP],
                    "manifestworks",
                    &["get", "list", "watch", "update", "patch"],
                ),
                Rule::new(&[WORK_GROUP], "manifestworks/status", &["patch", "update"]),
            ],
        }
    }

    /// Upstream's controller cannot be switched off, so insisting on one release's rules would
    /// fight every other release for ever.
    pub fn accepts(self, rules: &[Rule]) -> bool {
        let of_v1_0 = self == Self::Registration && rules == registration_rules(&["get", "update"]);
        of_v1_0 || rules == self.rules()
    }
}

fn registration_rules(lease_verbs: &[&str]) -> Vec<Rule> {
    vec![
        Rule::new(&["coordination.k8s.io"], "leases", lease_verbs),
        Rule::new(
            &[ADDON_GROUP],
            "managedclusteraddons",
            &["get", "list", "watch"],
        ),
        Rule::new(
            &[ADDON_GROUP],
            "managedclusteraddons/status",
            &["patch", "update"],
        ),
        Rule::new(&["events.k8s.io"], "events", &["create"]),
    ]
}
