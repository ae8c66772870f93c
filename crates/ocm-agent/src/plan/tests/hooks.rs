use ocm_core::jiff::SignedDuration;

use super::*;

const KEY: &str = "addon.open-cluster-management.io/addon-pre-delete";
const HOOK_WORK: &str = "ManifestWork c/addon-a-pre-delete";
const CREATE: &str = "create c/addon-a-pre-delete";
const DELETE: &str = "delete c/addon-a-pre-delete";

fn hook(api_version: &str, kind: &str) -> Value {
    with(
        object(api_version, kind, "h"),
        json!({"metadata": {"annotations": {KEY: ""}}}),
    )
}

fn job(values: Value) -> Value {
    feedback("jobs.batch", "h", values)
}

fn pod(phase: &str) -> Value {
    feedback("pods", "h", json!({"PodPhase": phase}))
}

impl Scene {
    fn with_hook() -> Self {
        let mut scene = Self::installed();
        scene.render([deployment("d"), hook("batch/v1", "Job")]);
        assert_eq!(scene.settle(), ["finalizers"]);
        scene
    }

    fn deleted(mut self) -> Self {
        self.edit(ADDON, json!({"metadata": {"deletionTimestamp": self.now}}));
        self
    }

    fn finalizers(&self) -> &Value {
        &self.objects[ADDON]["metadata"]["finalizers"]
    }

    fn hook_says(&self, text: &str) -> bool {
        self.condition("HookManifestCompleted").contains(text)
    }
}

#[test]
fn a_marked_job_or_pod_is_a_hook_and_stays_out_of_the_install() {
    let labelled = |key: &str| {
        with(
            object("v1", "Pod", "h"),
            json!({"metadata": {"labels": {key: "x"}}}),
        )
    };
    for (manifest, is_hook) in [
        (hook("batch/v1", "Job"), true),
        (labelled(KEY), true),
        (
            labelled("open-cluster-management.io/addon-pre-delete"),
            true,
        ),
        (object("batch/v1", "Job", "h"), false),
        (hook("v1", "ConfigMap"), false),
    ] {
        let mut scene = Scene::new([manifest.clone()]);
        let wanted = if is_hook {
            "finalizers"
        } else {
            "create c/addon-a-deploy-0"
        };
        assert_eq!(scene.settle_objects(), [wanted], "{manifest}");
    }
}

#[test]
fn the_add_on_goes_once_every_hook_has_succeeded_and_the_status_says_so() {
    let mut scene = Scene::with_hook().deleted();
    scene.render([deployment("d"), hook("batch/v1", "Job"), hook("v1", "Pod")]);
    assert_eq!(scene.settle(), [CREATE, "status"]);
    let complete = job(json!({"JobComplete": "True"}));
    scene.answer(HOOK_WORK, "True", [complete.clone(), pod("Running")]);
    assert_eq!(scene.settle(), NOTHING);
    assert!(scene.hook_says("False HookManifestIsNotCompleted"));
    scene.answer(HOOK_WORK, "True", [complete, pod("Succeeded")]);
    assert_eq!(scene.settle(), ["status", "finalizers"]);
    assert!(scene.hook_says("True HookManifestIsCompleted"));
    assert_eq!(*scene.finalizers(), json!([]));
}

#[test]
fn the_finalizer_follows_the_template_only_while_that_is_known() {
    let mut scene = Scene::with_hook();
    let older = "cluster.open-cluster-management.io/hosting-manifests-cleanup";
    scene.edit(
        ADDON,
        json!({"metadata": {"finalizers": ["theirs", older, KEY]}}),
    );
    scene.render([deployment("d")]);
    scene.kind.ready = Err(Unready::Waiting("its turn".into()));
    assert_eq!(scene.settle(), NOTHING);
    scene.kind.ready = Ok(());
    assert_eq!(scene.settle(), ["finalizers"]);
    assert_eq!(*scene.finalizers(), json!(["theirs"]));

    // The API server would refuse a new finalizer.
    scene.render([deployment("d"), hook("v1", "Pod")]);
    assert_eq!(scene.deleted().settle(), NOTHING);
}

#[test]
fn hooks_run_for_a_cluster_that_waits_its_turn_and_under_the_older_finalizer() {
    let mut scene = Scene::with_hook().deleted();
    scene.kind.ready = Err(Unready::Waiting("its turn".into()));
    let older = "cluster.open-cluster-management.io/addon-pre-delete";
    scene.edit(ADDON, json!({"metadata": {"finalizers": [older]}}));
    assert_eq!(scene.settle_objects(), [CREATE]);
    scene.answer(HOOK_WORK, "True", [job(json!({"JobComplete": "True"}))]);
    scene.settle();
    assert_eq!(*scene.finalizers(), json!([]));
}

#[test]
fn a_failed_hook_is_reported_and_run_again_after_ever_longer_pauses() {
    let failed_job = job(json!({"JobFailed": "True", "JobFailureReason": "DeadlineExceeded"}));
    for (manifest, status, reported, says) in [
        (
            hook("batch/v1", "Job"),
            "True",
            failed_job,
            "Job n/h failed (DeadlineExceeded)",
        ),
        (hook("v1", "Pod"), "True", pod("Failed"), "Pod n/h failed"),
        (hook("v1", "Pod"), "False", json!({}), "failed: said so"),
    ] {
        let mut scene = Scene::with_hook().deleted();
        scene.render([deployment("d"), manifest]);
        scene.settle();
        for pause in [5, 5, 10, 20] {
            scene.answer(HOOK_WORK, status, [reported.clone()]);
            scene.now += SignedDuration::from_secs(pause - 1);
            assert_eq!(scene.settle_objects(), NOTHING);
            scene.now += SignedDuration::from_secs(1);
            assert_eq!(scene.settle(), [DELETE, CREATE]);
            assert!(scene.hook_says(says), "{says}");
        }
        assert!(scene.events.contains(&"HookFailed"));
    }
}

#[test]
fn a_template_that_is_gone_blocks_with_a_reason_unless_its_hook_has_started() {
    let mut scene = Scene::with_hook().deleted();
    let agent = std::mem::replace(&mut scene.kind.agent, Err("no template".into()));
    assert_eq!(scene.settle_objects(), NOTHING);
    assert!(scene.hook_says("no template. To delete the add-on without it, remove finalizer"));

    let gone = std::mem::replace(&mut scene.kind.agent, agent);
    assert_eq!(scene.settle_objects(), [CREATE]);
    assert!(!scene.hook_says("no template"));
    scene.kind.agent = gone;
    scene.answer(HOOK_WORK, "True", [job(json!({"JobComplete": "True"}))]);
    assert_eq!(scene.settle_objects(), ["finalizers"]);
}

#[test]
fn a_hook_that_was_edited_out_is_skipped_with_a_warning() {
    let mut scene = Scene::with_hook().deleted();
    scene.render([deployment("d")]);
    assert_eq!(scene.settle(), ["finalizers"]);
    assert_eq!(scene.events, ["HookSkipped"]);
}

#[test]
fn an_earlier_add_ons_hook_work_does_not_count() {
    let mut scene = Scene::with_hook().deleted();
    scene.settle();
    scene.answer(HOOK_WORK, "True", [job(json!({"JobComplete": "True"}))]);
    scene.edit(ADDON, json!({"metadata": {"uid": "reinstalled"}}));
    assert_eq!(scene.settle_objects(), [DELETE, CREATE]);
    scene.edit(
        ADDON,
        json!({"metadata": {"uid": "u", "deletionTimestamp": null}}),
    );
    assert_eq!(scene.settle_objects(), [DELETE]);
}

#[test]
fn nothing_is_created_for_the_garbage_collector_to_delete() {
    let mut scene = Scene::with_hook().deleted();
    scene.edit(
        ADDON,
        json!({"metadata": {"finalizers": [KEY, "foregroundDeletion"]}}),
    );
    scene.objects.remove(WORK);
    assert_eq!(scene.settle_objects(), NOTHING);
    scene.edit(ADDON, json!({"metadata": {"finalizers": [KEY]}}));
    assert_eq!(
        scene.settle_objects(),
        [CREATE, "create c/addon-a-deploy-0"]
    );
}
