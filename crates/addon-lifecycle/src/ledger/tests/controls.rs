//! Pause, dependencies and the uninstall limit. Add-on `base` is available on cluster b only.

use super::*;
use crate::controls::{DEPENDS_ON, MAX_UNINSTALLS, PAUSED};

impl Case {
    fn annotate(&mut self, key: &str, value: Option<&str>) {
        json_patch::merge(
            &mut self.cma,
            &json!({"metadata": {"annotations": {key: value}}}),
        );
    }

    fn held(&self) -> &str {
        let mut conditions = self.progression(0)["conditions"].as_array().unwrap().iter();
        conditions
            .find(|condition| condition["type"] == "Held")
            .map_or("", |held| held["reason"].as_str().unwrap())
    }
}

#[test]
fn a_pause_stops_installs_uninstalls_and_admissions_at_once() {
    let mut case = Case::new(vec![(all("t2"), on("bc"))], "ab");
    case.pass(0);
    assert_eq!(case.pass(10), "-a b:t2 +c");
    case.annotate(PAUSED, Some("true"));
    assert_eq!(case.writes(10), "", "an earlier decision was carried out");
    assert_eq!((case.pass(11).as_str(), case.held()), ("", "Paused"));
    case.annotate(PAUSED, None);
    assert_eq!((case.pass(12).as_str(), case.held()), ("-a b:t2 +c", ""));
}

#[test]
fn a_pause_holds_a_manual_add_on_too() {
    let mut case = Case::new(vec![], "a");
    case.cma["spec"] = json!({"supportedConfigs": defaults(&["t2"])});
    assert_eq!(case.pass(0), "a:t2");
    case.annotate(PAUSED, Some("true"));
    assert_eq!(case.pass(0), "");
}

#[test]
fn only_a_first_install_waits_for_a_dependency() {
    let mut case = Case::new(vec![(all("t2"), on("abc"))], "a");
    case.annotate(DEPENDS_ON, Some("base"));
    assert_eq!(
        (case.pass(0).as_str(), case.held()),
        ("a:t2 +b", "WaitingForDependencies")
    );

    // Made by hand, and never configured.
    let mut bare = ManagedClusterAddOn::clone(case.addons[0].as_ref().unwrap());
    (bare.metadata.namespace, bare.status) = ("c".into(), Default::default());
    case.addons.push(Ok(Arc::new(bare)));
    assert_eq!(case.pass(0), "a:t2 +b");

    case.annotate(DEPENDS_ON, Some("base,typo"));
    assert_eq!(case.decide(0).events[0].reason, "UnknownDependency");
    assert_eq!(case.held(), "UnknownDependency");
}

#[test]
fn a_large_deselection_waits_for_an_allowance_that_is_good_once() {
    let mut case = Case::new(vec![(all("t1"), on("bc"))], "abc");
    case.annotate(MAX_UNINSTALLS, Some("1"));
    case.pass(0);
    assert_eq!(case.pass(10), "-a");

    // The rest of the deselection is still in its grace period, and counts all the same.
    case.selections = vec![on("c")];
    assert_eq!(
        (case.pass(11).as_str(), case.held()),
        ("", "TooManyUninstalls")
    );
    assert_eq!(case.pass(30), "");

    case.annotate(ALLOW_UNINSTALLS, Some("2"));
    assert_eq!((case.pass(30).as_str(), case.held()), ("-a -b", ""));
    case.addons.drain(..1);
    assert_eq!(case.pass(30), "-b");
    case.addons.drain(..1);
    case.pass(30);
    assert_eq!(
        case.cma["metadata"]["annotations"],
        json!({MAX_UNINSTALLS: "1"})
    );
}
