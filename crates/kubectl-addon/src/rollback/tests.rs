use ocm_addon_lifecycle::{configs, definition};

use super::*;
use crate::testing::{self, GROUP, template_id};

/// A Placement's own configs, and the resources and names that were last good for it.
type Placement<'a> = (Vec<Value>, &'a [(&'a str, &'a str)]);

const T: &str = "addontemplates";
const C: &str = "addondeploymentconfigs";

/// The configs that each Placement ends with, when the default template is `v3`.
fn after(placements: &[Placement], to: Option<&str>) -> Result<Value> {
    let named = placements
        .iter()
        .enumerate()
        .map(|(at, placement)| (format!("p{at}"), placement));
    let specs = named
        .clone()
        .map(|(name, (own, _))| testing::placement(&name, own));
    let mut object = testing::definition("v3", &Vec::from_iter(specs));
    let progressions = named.map(|(name, (_, good))| {
        let references = good.iter().map(|(resource, name)| {
            json!({"group": GROUP, "resource": resource, "lastKnownGoodConfig": {"name": name, "specHash": "h"}})
        });
        json!({"namespace": "default", "name": name, "configReferences": Value::from_iter(references)})
    });
    object["status"]["installProgressions"] = progressions.collect();
    let cma = parse(&object)?;
    let rollback = to.map_or_else(
        || plan::to_last_known_good(&cma),
        |to| plan::to_template(&cma, to),
    )?;
    ensure!(!rollback.is_empty(), "nothing to do");
    object["spec"] = rollback.edit(object["spec"].take());
    let cma = parse(&object)?;
    let names = definition::placements(&cma).iter().map(|placement| {
        let ids = configs::overlay(configs::defaults(&cma), &placement.configs);
        Vec::from_iter(ids.iter().map(|id| id.name.as_str())).join(" ")
    });
    Ok(names.collect())
}

#[test]
fn the_level_that_gives_a_config_is_pointed_back() {
    let config = json!({"group": GROUP, "resource": C, "name": "added"});
    let cases: [(&[Placement], _, _); 7] = [
        (&[(vec![], &[(T, "v2")])], None, json!(["v2"])),
        // The canary has completed, and goes back with the default that it shares.
        (
            &[(vec![], &[(T, "v3")]), (vec![], &[(T, "v2")])],
            None,
            json!(["v2", "v2"]),
        ),
        (
            &[
                (vec![], &[(T, "v3")]),
                (vec![template_id("v4")], &[(T, "v2")]),
            ],
            None,
            json!(["v3", "v2"]),
        ),
        (&[(vec![config], &[(T, "v3")])], None, json!(["v3"])),
        (
            &[(vec![], &[(C, "old"), (T, "v3")])],
            None,
            json!(["old v3"]),
        ),
        (
            &[(vec![], &[]), (vec![], &[(T, "v2")])],
            None,
            json!(["v2", "v2"]),
        ),
        (
            &[(vec![], &[]), (vec![template_id("v4")], &[])],
            Some("v1"),
            json!(["v1", "v1"]),
        ),
    ];
    for (placements, to, expected) in cases {
        assert_eq!(after(placements, to).unwrap(), expected, "{placements:?}");
    }
}

#[test]
fn a_refusal_says_why() {
    let cases: [(&[Placement], _); 4] = [
        (&[], "only for Placements"),
        (&[(vec![], &[])], "no rollout of it has completed"),
        (&[(vec![], &[(T, "v3")])], "nothing to do"),
        (
            &[(vec![], &[(T, "v1")]), (vec![], &[(T, "v2")])],
            "last good at different ones",
        ),
    ];
    for (placements, why) in cases {
        let error = after(placements, None).unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}
