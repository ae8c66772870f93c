use ocm_core::jiff::SignedDuration;
use serde_json::{Value, json};

use super::*;
use crate::{selection::Selection, testing::parse};

/// Groups 1 and 3 are both named `canary`, and the Placement has three clusters per group.
fn strategy(r#type: &str, settings: &Value) -> Result<Strategy, String> {
    let selection = Selection {
        group_names: parse(&json!({"0": "", "1": "canary", "2": "", "3": "canary"})),
        clusters_per_group: parse(&json!(3)),
        ..Selection::default()
    };
    let spec = json!({
        "type": r#type, "all": settings, "progressive": settings, "progressivePerGroup": settings,
    });
    Strategy::parse(&parse(&spec), &selection).map_err(|invalid| invalid.to_string())
}

/// Spaces separate groups. A cluster is `w`aiting, `s`tarted, `b`locked, `B`locked and started,
/// in `f`light, `t`imed out or `d`one. Those admitted become `+`, and a breach is `halt`.
fn step(strategy: &Strategy, fleet: &str) -> String {
    let waiting = |ready, started| Stage::Waiting { ready, started };
    let mut members = Vec::new();
    for (group, clusters) in (0..).zip(fleet.split(' ')) {
        members.extend(clusters.chars().map(|cluster| Member {
            group: Some(group),
            stage: match cluster {
                'w' | 's' => waiting(true, cluster == 's'),
                'b' | 'B' => waiting(false, cluster == 'B'),
                'f' => Stage::InFlight,
                't' => Stage::TimedOut,
                _ => Stage::Done,
            },
        }));
    }
    let Ok(admitted) = admit(strategy, &members) else {
        return "halt".into();
    };
    let mut after: Vec<_> = fleet.chars().collect();
    let clusters = after.iter_mut().filter(|cluster| **cluster != ' ');
    (clusters.enumerate().filter(|(at, _)| admitted.contains(at))).for_each(|(_, c)| *c = '+');
    after.into_iter().collect()
}

fn check(r#type: &str, settings: Value, cases: &[(&str, &str)]) {
    let strategy = strategy(r#type, &settings).unwrap();
    for (before, after) in cases {
        assert_eq!(step(&strategy, before), *after, "{settings}: {before}");
    }
}

#[test]
fn all_admits_whatever_has_failed() {
    check("All", json!({}), &[("wtf tbw", "+tf tb+")]);
}

#[test]
fn progressive_counts_every_cluster_before_it_admits() {
    let cases = [
        ("w ww", "+ +w"),
        ("ww ff", "ww ff"),
        ("dww f", "d+w f"),
        ("www t", "++w t"),
        ("www tt", "halt"),
        ("wws", "+w+"),
        ("sss f", "+ss f"),
        ("bww", "b++"),
        ("wwB", "+wB"),
    ];
    check(
        "Progressive",
        json!({"maxConcurrency": 2, "maxFailures": 1}),
        &cases,
    );
    for (settings, before, after) in [
        (json!({}), "wwwww", "+++ww"),
        (json!({"maxConcurrency": 0}), "wwwww", "+++ww"),
        (json!({"maxConcurrency": "0%"}), "wwwww", "+++++"),
        (json!({"maxConcurrency": "21%"}), "wwwww", "++www"),
        (json!({"maxConcurrency": "9"}), "wwwww", "+++++"),
        (json!({}), "wt", "halt"),
        (json!({"maxFailures": 99}), "wtt", "+tt"),
        (json!({"maxFailures": "26%"}), "wwtt", "++tt"),
        (json!({"maxFailures": "25%"}), "wwtt", "halt"),
    ] {
        check("Progressive", settings, &[(before, after)]);
    }
}

#[test]
fn mandatory_groups_go_first_and_are_judged_alone() {
    let settings = json!({
        "maxConcurrency": "50%", "maxFailures": 1,
        "mandatoryDecisionGroups": [{"groupName": "canary", "groupIndex": 2}, {"groupName": "none"}],
    });
    let cases = [
        ("ww www ww w", "ww +++ ww w"),
        ("ww dfd ww w", "ww dfd ww w"),
        ("ww ddd ww w", "ww ddd ww +"),
        ("ww ddd ww d", "++ ddd ww d"),
        ("ww dtd ww w", "halt"),
        ("tf ddd ww d", "tf ddd +w d"),
    ];
    check("Progressive", settings, &cases);
    let by_index = json!({"mandatoryDecisionGroups": [{"groupIndex": 2}]});
    check("ProgressivePerGroup", by_index, &[("w w ww", "w w ++")]);
}

#[test]
fn a_group_opens_when_only_failures_remain_before_it() {
    let cases = [
        ("wwww ww", "++++ ww"),
        ("dtfd ww", "dtfd ww"),
        ("dtbd ww", "dtbd ww"),
        ("dtdd ww", "dtdd ++"),
        ("dtdd td ww", "dtdd td ++"),
        ("dtdd  ww", "dtdd  ++"),
        ("dttd ww", "halt"),
        ("dddw tt", "halt"),
    ];
    check("ProgressivePerGroup", json!({"maxFailures": "25%"}), &cases);
}

#[test]
fn a_bad_strategy_names_its_field() {
    let times = json!({"progressDeadline": "1h30m", "minSuccessTime": "1.5s"});
    let parsed = strategy("Progressive", &times).unwrap();
    assert_eq!(parsed.deadline, Some(SignedDuration::from_mins(90)));
    assert_eq!(parsed.min_success_time, SignedDuration::from_millis(1500));
    assert_eq!(
        strategy("All", &times).unwrap().min_success_time,
        SignedDuration::ZERO
    );

    for (field, value) in [
        ("maxConcurrency", json!(-1)),
        ("maxFailures", json!("some")),
        ("progressDeadline", json!("5|")),
        ("progressDeadline", json!("99999999999999999999h")),
        ("minSuccessTime", json!("-1s")),
    ] {
        let error = strategy("Progressive", &json!({field: value})).unwrap_err();
        assert!(error.starts_with(field), "{error}");
    }
    assert!(
        strategy("Sideways", &json!({}))
            .unwrap_err()
            .starts_with("type")
    );
}
