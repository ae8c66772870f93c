use std::sync::Arc;

use ocm_core::{Kind, ObjectKey};
use serde::Deserialize;

use super::*;

const OURS: Option<&str> = Some("team/db");

/// `owner` is absent for no object, and empty for an unmarked one.
fn place(kind: &'static str, namespace: &str, owner: Option<&str>) -> Place {
    let found = owner.map(|owner| {
        let mut object = marked(&addon(json!({})), manifest());
        object["metadata"]["namespace"] = namespace.into();
        object["metadata"]["annotations"][OWNER] = owner.into();
        if owner.is_empty() {
            object["metadata"] = json!({"namespace": namespace});
        }
        Arc::new(Instance::deserialize(object).unwrap())
    });
    Place {
        kind: Kind::new("a.io", "v1", kind, "things"),
        key: ObjectKey::new(namespace, "db"),
        found,
    }
}

fn manifest() -> Manifest {
    Manifest::from_iter([("spec".to_owned(), json!({"size": 1}))])
}

fn addon(mut metadata: Value) -> Addon {
    json_patch::merge(&mut metadata, &json!({"namespace": "team", "name": "db"}));
    Addon::deserialize(json!({"metadata": metadata})).unwrap()
}

fn noting(places: &[(&'static str, &str)]) -> Addon {
    let references: Vec<_> = places
        .iter()
        .map(|(kind, namespace)| place(kind, namespace, None).reference())
        .collect();
    addon(
        json!({"finalizers": [FINALIZER], "annotations": {INSTANCES: json!(references).to_string()}}),
    )
}

fn summary(plan: Result<Plan, Problem>) -> String {
    let describe = |write: &Write| {
        format!(
            "{} {} {}",
            write.action.verb(),
            write.kind.kind,
            write.key.namespace
        )
    };
    match plan {
        Ok(plan) => plan
            .writes
            .iter()
            .map(describe)
            .collect::<Vec<_>>()
            .join(", "),
        Err(problem) => problem.reason().unwrap().to_owned(),
    }
}

#[test]
fn only_an_addons_own_instances_are_written_and_in_a_safe_order() {
    let (fresh, upstreams) = (addon(json!({})), addon(json!({"finalizers": [FINALIZER]})));
    let (installed, adopted) = (noting(&[("Db", "team")]), noting(&[("Db", "default")]));
    let (old_kind, both) = (
        noting(&[("Old", "team")]),
        noting(&[("Db", "team"), ("Old", "team")]),
    );
    let (create, release) = ("patch Addon team, create Db team", "patch Addon team");
    // What is in its own namespace, in `default`, and of the old kind; then the two plans.
    for (addon, [own, default, old], installs, deletes) in [
        (&fresh, [None, Some(""), None], create, ""),
        (&fresh, [Some(""), None, None], "Conflict", ""),
        (&installed, [OURS, None, None], "", "delete Db team, "),
        (&installed, [None, None, None], "create Db team", ""),
        (&installed, [Some("other/db"), None, None], "Conflict", ""),
        (
            &upstreams,
            [None, Some(""), None],
            "patch Db default, patch Addon team",
            "delete Db default, ",
        ),
        (
            &upstreams,
            [None, OURS, None],
            release,
            "delete Db default, ",
        ),
        (&upstreams, [None, Some("other/db"), None], create, ""),
        (&upstreams, [Some(""), None, None], "Conflict", ""),
        (&adopted, [None, OURS, None], "", "delete Db default, "),
        (&adopted, [None, Some(""), None], create, ""),
        (&adopted, [None, None, None], create, ""),
        (&old_kind, [None, None, OURS], create, "delete Old team, "),
        (
            &old_kind,
            [Some(""), None, OURS],
            "Conflict",
            "delete Old team, ",
        ),
        (
            &both,
            [OURS, None, OURS],
            "delete Old team, patch Addon team",
            "delete Db team, delete Old team, ",
        ),
        (&both, [OURS, None, Some("")], release, "delete Db team, "),
    ] {
        let homes = addon.homes().into_iter().zip([own, default]);
        let homes: Vec<_> = homes
            .map(|(key, owner)| place("Db", &key.namespace, owner))
            .collect();
        let earlier = &[place("Old", "team", old)];
        let seen = Observed {
            addon,
            may_adopt: addon.is_from_upstream(),
            homes: &homes,
            earlier,
        };
        assert_eq!(summary(install(&seen, manifest())), installs, "{homes:?}");
        assert_eq!(
            summary(Ok(uninstall(&seen))),
            format!("{deletes}{release}"),
            "{homes:?}"
        );
    }
}

#[test]
fn drift_is_held_back_but_a_new_rendering_is_not() {
    let mut home = place("Db", "team", OURS);
    let plan = |home: &Place, manifest| {
        let addon = &noting(&[("Db", "team")]);
        let seen = Observed {
            addon,
            may_adopt: false,
            homes: std::slice::from_ref(home),
            earlier: &[],
        };
        let plan = install(&seen, manifest).unwrap();
        (
            plan.writes.iter().map(|write| write.interim).collect(),
            plan.events.len(),
        )
    };
    assert_eq!(plan(&home, Manifest::new()), (vec![false], 1));
    Arc::get_mut(home.found.as_mut().unwrap())
        .unwrap()
        .content
        .clear();
    assert_eq!(plan(&home, manifest()), (vec![true], 0));
    Arc::get_mut(home.found.as_mut().unwrap())
        .unwrap()
        .metadata
        .deletion_timestamp = "now".into();
    assert_eq!(plan(&home, manifest()), (vec![], 0));
}

#[test]
fn a_garbled_or_forged_note_leads_nowhere() {
    let escape = r#"[{"apiVersion":"../../api/v1","kind":"Secret","name":"a"}]"#;
    for note in ["", "{", "[1]", escape] {
        let addon = addon(json!({"finalizers": [FINALIZER], "annotations": {INSTANCES: note}}));
        assert_eq!(
            (addon.references(), addon.is_from_upstream()),
            (vec![], false)
        );
    }
    assert_eq!(
        noting(&[("Db", "kube-system")]).homes(),
        [ObjectKey::new("team", "db")]
    );
}
