use serde_json::json;

use super::*;
use crate::testing::{self, configs, lookup, parse, reference};

type Names<'a> = &'a [&'a str];

/// The defaults are t1, d1 and the ConfigMap m1, which the add-on's manager has hashed.
fn choose(placement: Names, own: Names, held: Names) -> (Configs, ManagedClusterAddOn) {
    let cma = parse(&json!({
        "spec": {"supportedConfigs": testing::defaults(&["t1", "d1", "m1"])},
        "status": {"defaultconfigReferences": [reference("m1@theirs"), reference("d1@stale")]},
    }));
    let held = Vec::from_iter(held.iter().map(|version| reference(version)));
    let addon = json!({"spec": {"configs": configs(own)}, "status": {"configReferences": held}});
    let (placement, addon) = (
        parse(&json!({"configs": configs(placement)})),
        parse(&addon),
    );
    let inherited = of_placement(&cma, Some(&placement), &lookup);
    (of_addon(&inherited, &addon, &lookup), addon)
}

#[test]
fn the_highest_level_that_names_a_kind_wins() {
    let cases: &[(Names, Names, Names, &str)] = &[
        (&[], &[], &[], "m1@theirs d1@h t1@h"),
        (&["t2"], &[], &[], "m1@theirs d1@h t2@h"),
        (&["t2", "d2"], &["t3"], &[], "m1@theirs d2@h t3@h"),
        // Written order, whatever the status had, and no duplicates.
        (
            &["d3", "t2", "d2", "d3"],
            &[],
            &["d2@h", "d3@h"],
            "m1@theirs d3@h d2@h t2@h",
        ),
        // The add-on's own manager hashes its own ConfigMap in its own status.
        (&[], &["m2"], &[], "m2@ d1@h t1@h"),
        (&[], &["m1"], &["m1@own"], "m1@own d1@h t1@h"),
        (&[], &["d2"], &["d2@old"], "m1@theirs d2@h t1@h"),
        // A known hash never gives way to an unknown one.
        (
            &["m2", "t-missing"],
            &[],
            &["m2@a", "t-missing@b"],
            "m2@a d1@h t-missing@b",
        ),
    ];
    for (placement, own, held, expected) in cases {
        let (chosen, _) = choose(placement, own, held);
        let versions = (chosen.iter()).map(|one| format!("{}@{}", one.id.name, one.revision.hash));
        assert_eq!(Vec::from_iter(versions).join(" "), *expected);
    }
}

#[test]
fn a_running_addon_is_not_switched_to_an_unknown_config() {
    let cases: &[(Names, Names, Names, Option<&str>)] = &[
        (&["t-missing"], &[], &["t1@h"], Some("t-missing")),
        (&[], &["d-missing"], &["t1@h"], Some("d-missing")),
        (&["m2"], &[], &["t1@h"], Some("m2")),
        (&[], &["m2"], &["t1@h"], None),
        (&["m2"], &[], &["m2@"], None),
        (&["t-missing"], &[], &[], None),
    ];
    for (placement, own, held, expected) in cases {
        let (chosen, addon) = choose(placement, own, held);
        let unknown = first_unknown(&chosen, &addon).map(|id| id.name.as_str());
        assert_eq!(unknown, *expected, "{placement:?} {own:?} {held:?}");
    }
}

#[test]
fn a_generation_that_the_addons_manager_wrote_is_not_fought_over() {
    // The config is at generation 3, unless it is the ConfigMap.
    for (version, held, expected) in [
        ("d1@h", 2, 3),
        ("d1@h", 4, 4),
        ("d1@of-a-deleted-namesake", 9, 3),
        ("m1@old", 9, 9),
    ] {
        let (chosen, mut addon) = choose(&[], &[], &[version]);
        (addon.status.config_references).edit(|all| all[0].last_observed_generation = held);
        let name = addon.status.config_references[0].name.clone();
        let written = references(&chosen, &addon);
        let written = written.iter().find(|one| one.name == name).unwrap();
        assert_eq!(written.last_observed_generation, expected, "{version}");
    }
}
