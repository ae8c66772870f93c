use serde_json::json;

use super::*;
use crate::testing::{clusters, parse, schedule};

type Edit = fn(&mut Placement, &mut Vec<PlacementDecision>);

/// Groups `canary` = a, b and unnamed = c, d, e, in decisions of two.
fn select(edit: Edit) -> Selection {
    let groups = [("canary", clusters("ab")), ("", clusters("cde"))];
    let (mut placement, mut decisions) = schedule(&groups, 2);
    edit(&mut placement, &mut decisions);
    Selection::new(Some(&placement), &Vec::from_iter(&decisions))
}

fn external(placement: &mut Placement) {
    placement.status = PlacementStatus::default();
    placement.metadata.annotations = parse(&json!({EXTERNAL_SCHEDULER_ANNOTATION: "true"}));
}

#[test]
fn only_a_placement_that_agrees_with_its_decisions_is_relied_on() {
    use Doubt::*;
    assert_eq!(Selection::new(None, &[]).doubt, Some(Missing));
    let cases: &[(&str, Edit, Option<Doubt>)] = &[
        ("scheduled", |_, _| {}, None),
        (
            "scheduled to nothing",
            |p, d| (*p, *d) = schedule(&[("", Vec::new())], 2),
            None,
        ),
        (
            "terminating",
            |p, _| p.metadata.deletion_timestamp = "now".into(),
            Some(Missing),
        ),
        (
            "no status yet",
            |p, _| p.status = PlacementStatus::default(),
            Some(Unscheduled),
        ),
        ("decisions deleted", |_, d| d.clear(), Some(Changing)),
        (
            "a cluster in neither decision",
            |_, d| d[1].clusters = clusters("c"),
            Some(Changing),
        ),
        (
            "a cluster in two decisions",
            |_, d| d[1].clusters = clusters("ce"),
            Some(Changing),
        ),
        (
            "moved between groups",
            |_, d| (d[0].clusters, d[2].clusters) = (clusters("a"), clusters("be")),
            Some(Changing),
        ),
        (
            "not yet relabelled",
            |_, d| d[2].metadata.labels = d[0].metadata.labels.clone(),
            Some(Changing),
        ),
        (
            "emptied for a mistake in the spec",
            |p, d| {
                (*p, *d) = schedule(&[("", Vec::new())], 2);
                p.status.conditions = parse(&json!([
                    {"type": "PlacementMisconfigured", "status": "True", "message": "why"},
                ]));
            },
            Some(Misconfigured("why".into())),
        ),
        ("another scheduler's", |p, _| external(p), None),
        (
            "another scheduler's, undecided",
            |p, d| {
                external(p);
                d.clear();
            },
            Some(Unscheduled),
        ),
    ];
    for (name, edit, doubt) in cases {
        let selection = select(*edit);
        assert_eq!(selection.doubt, *doubt, "{name}");
        assert_eq!(
            rule_out(&[selection], &"z".into()),
            doubt.is_none(),
            "{name}"
        );
    }
}

#[test]
fn a_bad_or_distant_group_index_loses_no_cluster() {
    let cases: &[(Edit, Option<u32>)] = &[
        (|_, d| d[2].metadata.labels = Default::default(), Some(1)),
        (
            |p, d| {
                external(p);
                d[2].metadata.labels = parse(&json!({GROUP_INDEX_LABEL: "7"}));
            },
            Some(7),
        ),
        (
            |p, d| {
                external(p);
                d[2].metadata.labels = parse(&json!({GROUP_INDEX_LABEL: "x"}));
            },
            None,
        ),
    ];
    for (edit, group) in cases {
        let selection = select(*edit);
        assert_eq!(selection.clusters.get("e"), Some(group));
        assert_eq!(selection.clusters.get("a"), Some(&Some(0)));
    }
}
