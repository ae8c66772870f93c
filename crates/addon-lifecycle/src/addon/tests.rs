use ocm_core::{
    api::{addon::AddOnStatus, work::ADDON_NAMESPACE_LABEL},
    jiff::SignedDuration,
};

use super::*;
use crate::{
    fleet::Fleet,
    ledger::Ledger,
    rollout::Stage,
    strategy::Strategy,
    testing::{applied, at, configs, defaults, lookup, parse, reference, work},
};

/// A hand-made add-on on cluster `c`, whose manager has applied its manifests.
struct Case {
    cma: Value,
    addon: Value,
    works: Vec<Arc<Work>>,
}

impl Case {
    fn new(default_configs: &[&str], references: &[Value]) -> Self {
        let cma = json!({
            "metadata": {"name": "a", "uid": "u"},
            "spec": {"supportedConfigs": defaults(default_configs)},
        });
        let owner = OwnerReference::to_controller::<ClusterManagementAddOn>(&parse(&cma));
        let addon = json!({
            "metadata": {"namespace": "c", "name": "a", "ownerReferences": [owner]},
            "status": {
                "configReferences": references,
                "conditions": [{"type": "ManifestApplied", "status": "True"}],
            },
        });
        let mut case = Self {
            cma,
            addon,
            works: Vec::new(),
        };
        case.render(true);
        case
    }

    fn status(&self) -> AddOnStatus {
        parse(&self.addon["status"])
    }

    fn render(&mut self, ready: bool) {
        self.works = vec![work(&self.status().config_references, ready).into()];
    }

    fn plan(&self, second: i64) -> Option<Write> {
        let (cma, addon) = (parse(&self.cma), Arc::new(parse(&self.addon)));
        let mut ledger = Ledger::default();
        let fleet = Fleet {
            definitions: &|_| None,
            is_available: &|_| false,
            cma: &cma,
            selections: &[],
            addons: &[Ok(Arc::clone(&addon))],
            is_open: &|_| true,
            lookup: &lookup,
            grace: SignedDuration::ZERO,
        };
        ledger.decide(&fleet, at(second));
        let seen = Observed {
            cma: &cma,
            cluster_name: addon.cluster(),
            cluster: None,
            addon: Some(&addon),
            works: &self.works,
            lookup: &lookup,
        };
        ledger.plan(&seen, at(second)).writes.pop()
    }

    /// Carries out the one write that is needed.
    fn pass(&mut self, second: i64) -> Write {
        let write = self.plan(second).unwrap();
        json_patch::merge(&mut self.addon, write.body().unwrap());
        assert_eq!(self.plan(second), None);
        write
    }

    fn progressing(&self) -> Condition {
        self.status().conditions.get("Progressing").unwrap().clone()
    }

    /// With a deadline of 100 s and a success time of 50 s.
    fn stage(&self, second: i64) -> Stage {
        let strategy = Strategy {
            deadline: Some(SignedDuration::from_secs(100)),
            min_success_time: SignedDuration::from_secs(50),
            ..Strategy::default()
        };
        progress::stage(&self.status(), &strategy, at(second)).0
    }
}

fn edit_work(case: &mut Case, metadata: Value) {
    let mut work = Work::clone(&case.works[0]);
    let annotations = work.metadata.annotations;
    work.metadata = parse(&metadata);
    if work.metadata.annotations.is_empty() {
        work.metadata.annotations = annotations;
    }
    case.works = vec![work.into()];
}

fn host_on(case: &mut Case, host: &str) {
    let key = "addon.open-cluster-management.io/hosting-cluster-name";
    case.addon["metadata"]["annotations"][key] = host.into();
    case.addon["status"]["conditions"] =
        json!([{"type": "ManifestApplied"}, {"type": "HostingManifestApplied"}]);
    let labels = json!({ADDON_NAMESPACE_LABEL: "c"});
    edit_work(case, json!({"namespace": "host", "labels": labels}));
}

#[test]
fn progressing_says_what_is_awaited() {
    type Edit = fn(&mut Case);
    let cases: &[(Edit, &str)] = &[
        (|_| {}, "completed"),
        (|c| c.render(false), "not ready"),
        (|c| c.works.clear(), "no addon works"),
        (
            |c| edit_work(c, json!({"name": "addon-a-pre-delete"})),
            "no addon works",
        ),
        (|c| edit_work(c, json!({"generation": 2})), "not ready"),
        (|c| c.works.push(work(&[], true).into()), "mismatch"),
        (|c| host_on(c, "host"), "completed"),
        (|c| host_on(c, "elsewhere"), "no addon works"),
        (
            |c| {
                c.addon["spec"]["configs"] = configs(&["t1"]);
                c.addon["status"]["conditions"] = json!([]);
            },
            "ManifestApplied condition",
        ),
        (
            |c| c.addon["spec"]["configs"] = configs(&["t1"]),
            "addontemplates is not supported",
        ),
        (
            |c| c.addon["status"]["configReferences"][0]["desiredConfig"] = Value::Null,
            "completed",
        ),
    ];
    for (edit, words) in cases {
        let mut case = Case::new(&["t1"], &[reference("t1@h")]);
        edit(&mut case);
        assert!(!case.pass(0).interim, "{words}");
        let message = case.progressing().message.clone();
        assert!(message.contains(words), "{message} lacks {words}");
        let finished = !progress::is_unfinished(&case.status());
        assert_eq!(finished, *words == "completed", "{words}");
    }
}

#[test]
fn time_runs_from_admission_and_from_the_first_success() {
    let mut case = Case::new(&["t1"], &[reference("t1@h")]);
    case.render(false);
    case.pass(0);
    assert_eq!(
        (case.stage(100), case.stage(101)),
        (Stage::InFlight, Stage::TimedOut)
    );

    // A new admission is not judged by the old one's clock, nor does a new message extend it.
    case.cma["spec"]["supportedConfigs"] = defaults(&["t2"]);
    assert!(!case.pass(1000).interim);
    case.render(false);
    assert!(case.pass(1050).interim);
    assert_eq!(
        (case.stage(1100), case.stage(1101)),
        (Stage::InFlight, Stage::TimedOut)
    );

    // Ill health neither undoes the success nor starts its time again.
    for (second, ready) in [(2000, true), (2010, false), (2020, true)] {
        case.render(ready);
        assert_eq!(case.pass(second).interim, !ready);
        assert_eq!(
            (case.stage(2050), case.stage(2051)),
            (Stage::InFlight, Stage::Done)
        );
    }
}

#[test]
fn a_hash_that_the_addons_manager_changes_starts_the_clock() {
    for ready in [true, false] {
        let mut case = Case::new(&[], &[applied("m1@old")]);
        case.addon["spec"]["configs"] = configs(&["m1"]);
        case.addon["status"]["supportedConfigs"] = configs(&["m1"]);
        case.render(ready);
        case.pass(0);
        case.addon["status"]["configReferences"][0]["desiredConfig"]["specHash"] = "new".into();
        let write = case.pass(1000);
        assert_eq!(
            write.body().unwrap()["status"].get("configReferences"),
            None
        );
        assert_eq!((write.interim, case.stage(1100)), (false, Stage::InFlight));
    }
}

#[test]
fn taking_a_config_away_is_in_flight_until_the_works_follow() {
    for remaining in [&["t1"][..], &[]] {
        let mut case = Case::new(remaining, &[applied("d1@h"), applied("t1@h")]);
        case.pass(0);
        assert_eq!(case.stage(101), Stage::TimedOut, "{remaining:?}");
        case.render(false);
        if case.plan(1).is_some() {
            case.pass(1);
        }
        assert_eq!(case.stage(101), Stage::TimedOut, "{remaining:?}");
        case.render(true);
        case.pass(2);
        assert_eq!(case.stage(101), Stage::Done, "{remaining:?}");
    }
}

#[test]
fn a_mistyped_config_is_named_and_changes_no_reference() {
    let mut case = Case::new(&["t-missing"], &[applied("t1@h")]);
    case.pass(0);
    assert_eq!(
        case.addon["status"]["configReferences"],
        json!([applied("t1@h")])
    );
    let configured = case.status().conditions.get(CONFIGURED).unwrap().clone();
    assert_eq!(configured.status, Status::False);
    assert!(configured.message.contains("t-missing does not exist"));
}

#[test]
fn the_owner_is_repaired_beside_others() {
    let ours = |version: &str, uid: &str, controller: bool| {
        json!({
            "apiVersion": format!("addon.open-cluster-management.io/{version}"),
            "kind": "ClusterManagementAddOn", "name": "a", "uid": uid,
            "controller": controller, "blockOwnerDeletion": true,
        })
    };
    let theirs = json!({"apiVersion": "v1", "kind": "Other", "controller": true});
    for (before, after) in [
        (json!([]), json!([ours("v1alpha1", "u", true)])),
        (
            json!([ours("v1beta1", "u", true)]),
            json!([ours("v1beta1", "u", true)]),
        ),
        (
            json!([ours("v1beta1", "old", true)]),
            json!([ours("v1alpha1", "u", true)]),
        ),
        (
            json!([theirs]),
            json!([theirs, ours("v1alpha1", "u", false)]),
        ),
    ] {
        let mut case = Case::new(&[], &[]);
        case.pass(0);
        case.addon["metadata"]["ownerReferences"] = before.clone();
        if before != after {
            case.pass(0);
        }
        assert_eq!(case.plan(0), None);
        let owners: Vec<OwnerReference> = parse(&case.addon["metadata"]["ownerReferences"]);
        assert_eq!(owners, parse::<Vec<_>>(&after));
    }
}

#[test]
fn terminating_and_unhandled_addons_are_left_alone() {
    let terminating = json!({"metadata": {"deletionTimestamp": "now"}});
    let managed_by =
        |by| json!({"metadata": {"annotations": {definition::LIFECYCLE_ANNOTATION: by}}});
    for (cma, addon, written) in [
        (managed_by("addon-manager"), json!({}), true),
        (managed_by("self"), json!({}), false),
        (managed_by(""), json!({}), false),
        (terminating.clone(), json!({}), false),
        (json!({}), terminating, false),
    ] {
        let mut case = Case::new(&["t1"], &[]);
        json_patch::merge(&mut case.cma, &cma);
        json_patch::merge(&mut case.addon, &addon);
        assert_eq!(case.plan(0).is_some(), written, "{cma} {addon}");
    }
}
