//! Fleet-wide decisions, and what is carried out of them.

use std::sync::Arc;

use ocm_core::{
    Found, Unreadable,
    api::{OwnerReference, cluster::ManagedCluster, kinds},
    jiff::SignedDuration,
};
use serde_json::{Value, json};

use super::*;
use crate::{
    definition::LIFECYCLE_ANNOTATION,
    selection::Doubt,
    testing::{applied, at, clusters, configs, defaults, lookup, parse, selecting},
};

/// The default template is t1, the grace period 10 s, and cluster `z` is terminating.
struct Case {
    cma: Value,
    selections: Vec<Selection>,
    addons: Vec<Found<ManagedClusterAddOn>>,
    ledger: Ledger,
}

fn on(letters: &str) -> Selection {
    selecting(clusters(letters))
}

fn all(template: &str) -> Value {
    json!({"configs": configs(&[template])})
}

fn one_by_one(template: &str) -> Value {
    let strategy = json!({"type": "Progressive", "progressive": {"maxConcurrency": 1}});
    json!({"configs": configs(&[template]), "rolloutStrategy": strategy})
}

impl Case {
    /// The `installed` clusters run t1.
    fn new(placements: Vec<(Value, Selection)>, installed: &str) -> Self {
        let (mut specs, selections): (Vec<_>, _) = placements.into_iter().unzip();
        for (at, spec) in specs.iter_mut().enumerate() {
            spec["name"] = format!("p{at}").into();
        }
        let cma = json!({"metadata": {"name": "a"}, "spec": {
            "supportedConfigs": defaults(&["t1"]),
            "installStrategy": {"type": "Placements", "placements": specs},
        }});
        let owner = OwnerReference::to_controller::<ClusterManagementAddOn>(&parse(&cma));
        let addon = |cluster| {
            let mut reference = applied("t1@h");
            reference["lastObservedGeneration"] = 3.into();
            Ok(Arc::new(parse(&json!({
                "metadata": {"namespace": cluster, "name": "a", "ownerReferences": [owner]},
                "status": {"configReferences": [reference]},
            }))))
        };
        Self {
            addons: clusters(installed).into_iter().map(addon).collect(),
            cma,
            selections,
            ledger: Ledger::default(),
        }
    }

    fn decide(&mut self, second: i64) -> Plan {
        let cma = parse(&self.cma);
        let fleet = Fleet {
            definitions: &|name| (name == "base").then(Arc::default),
            is_available: &|key| key.namespace == "b",
            cma: &cma,
            selections: &self.selections,
            addons: &self.addons,
            is_open: &|cluster| cluster != "z",
            lookup: &lookup,
            grace: SignedDuration::from_secs(10),
        };
        let plan = self.ledger.decide(&fleet, at(second)).plan;
        for write in &plan.writes {
            json_patch::merge(&mut self.cma, write.body().unwrap());
        }
        plan
    }

    /// `+a` for an install, `-a` for an uninstall, and `a:t2` for an admission.
    fn writes(&mut self, second: i64) -> String {
        let (cma, mut words) = (parse(&self.cma), Vec::new());
        for name in &clusters("abcz") {
            let mut cluster = ManagedCluster::default();
            cluster.metadata.deletion_timestamp = if name == "z" { "now" } else { "" }.into();
            let addon = self.addons.iter().flatten().find(|a| a.cluster() == name);
            let seen = Observed {
                cma: &cma,
                cluster_name: name,
                cluster: Some(&cluster),
                addon: addon.map(Arc::as_ref),
                works: &[],
                lookup: &lookup,
            };
            for write in self.ledger.plan(&seen, at(second)).writes {
                let references = write.body().map(|body| &body["status"]["configReferences"]);
                words.extend(match write.action.verb() {
                    "create" => Some(format!("+{name}")),
                    "delete" => Some(format!("-{name}")),
                    _ => references.unwrap()[0]["name"]
                        .as_str()
                        .map(|t| format!("{name}:{t}")),
                });
            }
        }
        words.join(" ")
    }

    /// With an API server that agrees with the caches.
    fn pass(&mut self, second: i64) -> String {
        self.decide(second);
        (self.ledger).confirm_uninstalls(&parse(&self.cma), &self.selections);
        self.writes(second)
    }

    fn progression(&self, at: usize) -> &Value {
        &self.cma["status"]["installProgressions"][at]
    }
}

mod controls;

#[test]
fn doubt_holds_only_what_it_may_concern() {
    let missing = || Selection::from(Doubt::Missing);
    let bad = json!({"rolloutStrategy": {"all": {"progressDeadline": "1|"}}, "configs": configs(&["t2"])});
    // Clusters a and b have the add-on. Then the writes at first, and after the grace period.
    for (placements, first, later) in [
        (vec![(all("t2"), on("acz"))], "a:t2 +c", "a:t2 -b +c"),
        (vec![], "", "-a -b"),
        (vec![(all("t2"), missing())], "", ""),
        (
            vec![(all("t3"), missing()), (all("t2"), on("ac"))],
            "a:t2 +c",
            "a:t2 +c",
        ),
        (
            vec![(all("t2"), on("ac")), (all("t3"), missing())],
            "+c",
            "+c",
        ),
        (
            vec![(all("t2"), on("a")), (all("t2"), missing())],
            "a:t2",
            "a:t2",
        ),
        (
            vec![(all("t2"), on("ab")), (all("t3"), on("b"))],
            "b:t3",
            "a:t2 b:t3",
        ),
        (
            vec![(one_by_one("t2"), on("ab")), (all("t1"), on("a"))],
            "",
            "b:t2",
        ),
        (
            vec![(all("t3"), on("b")), (bad.clone(), on("ac"))],
            "+c",
            "b:t3 +c",
        ),
        (vec![(all("t-missing"), on("ab"))], "", ""),
    ] {
        let mut case = Case::new(placements, "ab");
        let name = case.cma["spec"]["installStrategy"].to_string();
        assert_eq!(case.pass(0), first, "{name}");
        assert_eq!(case.pass(9), first, "{name}");
        assert_eq!(case.pass(10), later, "{name}");
    }
}

#[test]
fn an_uninstall_needs_an_unbroken_grace_period_and_the_servers_word() {
    let mut case = Case::new(vec![(all("t1"), on("a"))], "ab");
    assert_eq!(case.decide(0).wake_at, Some(at(10)));
    for (second, selection) in [
        (5, on("ab")),
        (6, on("a")),
        (12, Doubt::Missing.into()),
        (20, on("a")),
    ] {
        case.selections = vec![selection];
        assert_eq!(case.pass(second), "");
    }
    case.decide(30);
    assert_eq!(case.writes(30), "");
    let (cma, mut newer) = (parse(&case.cma), parse::<ClusterManagementAddOn>(&case.cma));
    newer.metadata.generation += 1;
    for (cma, live, writes) in [
        (&cma, on("ab"), ""),
        (&cma, Doubt::Changing.into(), ""),
        (&newer, on("a"), ""),
        (&cma, on("a"), "-b"),
    ] {
        case.ledger.confirm_uninstalls(cma, &[live]);
        assert_eq!(case.writes(30), writes);
    }
    case.ledger.forget();
    assert_eq!(case.pass(31), "");
}

#[test]
fn a_decision_is_not_carried_out_against_newer_input() {
    type Edit = fn(&mut Case);
    let edits: [Edit; 5] = [
        |case| case.cma["metadata"]["generation"] = 2.into(),
        |case| case.cma["metadata"]["deletionTimestamp"] = "now".into(),
        |case| case.cma["metadata"]["annotations"][LIFECYCLE_ANNOTATION] = "self".into(),
        |case| case.ledger.suspend(),
        |case| case.ledger.forget(),
    ];
    for edit in edits {
        let mut case = Case::new(vec![(one_by_one("t2"), on("abc"))], "ab");
        assert_eq!(case.pass(0), "a:t2 +c");
        edit(&mut case);
        assert_eq!(case.writes(0), "");
    }
}

#[test]
fn an_unanswered_admission_keeps_its_place() {
    let mut case = Case::new(vec![(one_by_one("t2"), on("b"))], "b");
    assert_eq!(case.pass(0), "b:t2");
    case.addons = Case::new(Vec::new(), "ab").addons;
    case.selections = vec![on("ab")];
    assert_eq!(case.pass(1), "b:t2");
}

#[test]
fn a_cluster_between_two_decisions_keeps_its_place() {
    let mut case = Case::new(vec![(one_by_one("t2"), on("bc"))], "bc");
    assert_eq!(case.pass(0), "b:t2");
    case.selections = vec![on("c")];
    assert_eq!(case.pass(1), "");
    case.ledger = Ledger::default();
    assert_eq!(case.pass(2), "");
    assert_eq!(case.pass(12), "-b c:t2");
}

#[test]
fn an_unreadable_addon_is_kept_and_in_nobodys_way() {
    let mut case = Case::new(vec![(one_by_one("t2"), on("b"))], "b");
    case.addons.push(Err(Unreadable {
        kind: kinds::MANAGED_CLUSTER_ADDON.into(),
        meta: parse(&json!({"namespace": "a"})),
        cause: "garbled".into(),
    }));
    case.pass(0);
    assert_eq!(case.pass(10), "b:t2");
}

#[test]
fn a_progression_counts_its_own_clusters_and_keeps_its_history() {
    let mut case = Case::new(vec![(all("t1"), on("abz")), (all("t2"), on("b"))], "ab");
    let message = |case: &Case, at| case.progression(at)["conditions"][0]["message"].clone();
    case.decide(0);
    assert_eq!(
        [message(&case, 0), message(&case, 1)],
        [
            "selected clusters 3. configured addons 1/1 completed with no errors, 0 failed 0 timeout.",
            "selected clusters 1. configured addons 1/1 progressing..., 0 failed 0 timeout.",
        ]
    );
    assert_eq!(case.decide(11).writes, []);

    for names in [["d1", "t1"], ["d1", "t3"]] {
        case.cma["spec"]["installStrategy"]["placements"][0]["configs"] = configs(&names);
        assert!(!case.decide(12).writes[0].interim);
        let references = &case.progression(0)["configReferences"];
        assert_eq!(references[0].get("lastKnownGoodConfig"), None);
        assert_eq!(references[1]["lastKnownGoodConfig"]["name"], "t1");
    }

    case.selections[1] = Doubt::Missing.into();
    assert!(case.decide(13).writes[0].interim);
    assert_eq!(
        case.progression(1)["conditions"][1]["reason"],
        "PlacementNotFound"
    );
}

#[test]
fn an_addon_that_is_not_handled_gets_only_its_defaults() {
    let mut case = Case::new(vec![(all("t2"), on("ac"))], "ab");
    case.decide(0);
    let progression = case.progression(0).clone();
    case.cma["spec"]["supportedConfigs"] = defaults(&["t3"]);
    for (manager, warnings) in [("self", 0), ("", 1)] {
        case.cma["metadata"]["annotations"][LIFECYCLE_ANNOTATION] = manager.into();
        assert_eq!(case.decide(20).events.len(), warnings);
        assert_eq!(case.pass(40), "");
    }
    let default = &case.cma["status"]["defaultconfigReferences"][0]["desiredConfig"];
    assert_eq!(*default, json!({"name": "t3", "specHash": "h"}));
    assert_eq!(*case.progression(0), progression);
}

#[test]
fn switching_to_manual_uninstalls_nothing() {
    let mut case = Case::new(vec![(all("t1"), on("a"))], "ab");
    case.decide(0);
    case.cma["spec"]["installStrategy"]["type"] = "Manual".into();
    case.selections.clear();
    assert_eq!(case.pass(20), "");
    assert_eq!(case.cma["status"].get("installProgressions"), None);
}
