//! Recorded cases, and putting them on a hub.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::{env, fs};

use ocm_e2e::prelude::*;
use ocm_e2e::{ADDON_LABEL, Kind};
use serde::Deserialize;

/// Owners come before what they own.
const INPUT_KINDS: [Kind; 5] = [CLUSTER, TEMPLATE, DEPLOYMENT_CONFIG, PLACEMENT, DECISION];
const RESULT_KINDS: [Kind; 4] = [CMA, ADDON, WORK, ROLE_BINDING];

/// Objects by the plural of their kind.
type Lists = BTreeMap<String, Vec<Value>>;

#[derive(Deserialize)]
pub struct Case {
    #[serde(skip)]
    pub name: String,
    pub addon: String,
    pub cluster: String,
    problem: Option<String>,
    inputs: Lists,
    results: Lists,
}

impl Case {
    pub fn read_all() -> Result<Vec<Self>> {
        let reference = env::var_os("OCM_REFERENCE_DIR")
            .context("OCM_REFERENCE_DIR is not set; run `just parity DIR`")?;
        let folder = PathBuf::from(reference).join("fixtures/recorded");
        let mut cases = Vec::new();
        for entry in
            fs::read_dir(&folder).with_context(|| format!("reading {}", folder.display()))?
        {
            let path = entry?.path();
            if path
                .extension()
                .is_some_and(|extension| extension == "json")
            {
                cases.push(
                    Self::read(&path).with_context(|| format!("reading {}", path.display()))?,
                );
            }
        }
        ensure!(!cases.is_empty(), "{} holds no recording", folder.display());
        cases.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(cases)
    }

    fn read(path: &Path) -> Result<Self> {
        let case: Self = serde_json::from_slice(&fs::read(path)?)?;
        ensure!(
            case.problem.is_none(),
            "upstream did not converge: {:?}",
            case.problem
        );
        Ok(Self {
            name: path.file_stem().unwrap_or_default().display().to_string(),
            ..case
        })
    }

    fn objects(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        [&self.inputs, &self.results]
            .into_iter()
            .filter_map(move |lists| lists.get(kind.plural))
            .flatten()
    }

    /// What upstream made.
    pub fn recorded(&self) -> impl Iterator<Item = (Kind, &Value)> {
        RESULT_KINDS
            .into_iter()
            .flat_map(|kind| self.objects(kind).map(move |object| (kind, object)))
    }

    /// Whether a value occurs anywhere in the inputs.
    pub fn has_input(&self, value: &Value) -> bool {
        self.inputs
            .values()
            .flatten()
            .any(|object| contains(object, value))
    }

    /// Whether a value occurs anywhere in upstream's results.
    pub fn has_result(&self, value: &Value) -> bool {
        self.recorded().any(|(_, object)| contains(object, value))
    }

    pub fn deployment_configs(&self) -> impl Iterator<Item = &Value> {
        self.objects(DEPLOYMENT_CONFIG)
            .map(|config| &config["spec"])
    }

    pub fn is_install_namespace(&self, namespace: &Value) -> bool {
        self.objects(ADDON)
            .any(|addon| addon["status"]["namespace"] == *namespace)
    }

    /// What is on the hub in place of [`Case::recorded`].
    pub async fn observe(&self, hub: &Hub) -> Result<Vec<(Kind, Value)>> {
        let mut found = vec![(CMA, hub.get(CMA, &self.addon).await?)];
        found.push((
            ADDON,
            hub.get(ADDON, &format!("{}/{}", self.cluster, self.addon))
                .await?,
        ));
        for kind in [WORK, ROLE_BINDING] {
            let labelled = hub
                .list_labelled(kind, &format!("{ADDON_LABEL}={}", self.addon))
                .await?;
            found.extend(labelled.into_iter().map(|object| (kind, object)));
        }
        Ok(found)
    }

    fn inputs(&self) -> impl Iterator<Item = (Kind, Value)> {
        INPUT_KINDS
            .into_iter()
            .flat_map(|kind| self.objects(kind).map(move |object| (kind, as_new(object))))
    }

    fn clashes_with(&self, other: &Self) -> bool {
        let theirs: HashMap<_, _> = other
            .inputs()
            .map(|(kind, object)| ((kind.plural, key_of(&object)), object))
            .collect();
        self.addon == other.addon
            || self.inputs().any(|(kind, object)| {
                theirs
                    .get(&(kind.plural, key_of(&object)))
                    .is_some_and(|their| *their != object)
            })
    }
}

/// Cases that can share a hub, since they give no name two meanings.
pub struct Wave {
    pub cases: Vec<Case>,
}

impl Wave {
    pub fn plan(cases: Vec<Case>) -> Vec<Self> {
        let mut waves: Vec<Self> = Vec::new();
        for case in cases {
            match waves
                .iter_mut()
                .find(|wave| !wave.cases.iter().any(|other| case.clashes_with(other)))
            {
                Some(wave) => wave.cases.push(case),
                None => waves.push(Self { cases: vec![case] }),
            }
        }
        waves
    }

    /// Creates what people and other controllers had written.
    pub async fn load_inputs(&self, hub: &Hub) -> Result<()> {
        for case in &self.cases {
            // Namespaces are not recorded.
            hub.ensure_namespace(&case.cluster).await?;
            let all = INPUT_KINDS
                .into_iter()
                .chain(RESULT_KINDS)
                .flat_map(|kind| case.objects(kind));
            for namespace in all.filter_map(|object| object["metadata"]["namespace"].as_str()) {
                hub.ensure_namespace(namespace).await?;
            }
            for (kind, object) in case.inputs() {
                if hub.get_opt(kind, &key_of(&object)).await?.is_none() {
                    hub.create(kind, object).await?;
                }
            }
            for cma in case.objects(CMA) {
                hub.create(CMA, spec_only(cma)).await?;
                let is_manual = cma["spec"]["installStrategy"]["type"] == "Manual";
                for addon in case
                    .objects(ADDON)
                    .filter(|addon| is_manual || !addon["spec"]["configs"].is_null())
                {
                    hub.create(ADDON, spec_only(addon)).await?;
                }
            }
        }
        Ok(())
    }

    /// After [`Wave::load_inputs`], adds what upstream had written.
    pub async fn load_results(&self, hub: &Hub) -> Result<()> {
        let mut new_uids = HashMap::new();
        for (kind, recorded) in self.cases.iter().flat_map(Case::recorded) {
            let mut object = as_new(recorded);
            if let Some(Value::Array(owners)) = object["metadata"].get_mut("ownerReferences") {
                for owner in owners {
                    owner["uid"] = new_uids
                        .get(&owner["uid"])
                        .cloned()
                        .context("an owner is not recorded")?;
                }
            }
            let key = key_of(&object);
            let loaded = match hub.get_opt(kind, &key).await? {
                None => hub.create(kind, object).await?,
                Some(_) => {
                    hub.patch(kind, &key, json!({"metadata": object["metadata"]}))
                        .await?;
                    hub.patch_status(kind, &key, object["status"].take())
                        .await?
                }
            };
            new_uids.insert(
                recorded["metadata"]["uid"].clone(),
                loaded["metadata"]["uid"].clone(),
            );
        }
        Ok(())
    }

    /// Removes every case from a hub on which no controller runs.
    pub async fn clear(hub: &Hub) -> Result<()> {
        for kind in RESULT_KINDS.into_iter().chain(INPUT_KINDS) {
            let objects = match kind {
                ROLE_BINDING => hub.list_labelled(kind, ADDON_LABEL).await?,
                _ => hub.list(kind).await?,
            };
            for object in objects {
                if !object["metadata"]["finalizers"].is_null() {
                    hub.patch(
                        kind,
                        &key_of(&object),
                        json!({"metadata": {"finalizers": null}}),
                    )
                    .await?;
                }
                hub.delete(kind, &key_of(&object)).await?;
            }
        }
        Ok(())
    }
}

/// Without what the API server fills in.
fn as_new(object: &Value) -> Value {
    let mut object = object.clone();
    let filled_in = json!({"metadata": {"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null}});
    json_patch::merge(&mut object, &filled_in);
    object
}

fn spec_only(object: &Value) -> Value {
    let mut object = as_new(object);
    json_patch::merge(
        &mut object,
        &json!({"metadata": {"ownerReferences": null, "finalizers": null}, "status": null}),
    );
    object
}

fn contains(tree: &Value, value: &Value) -> bool {
    match tree {
        _ if tree == value => true,
        Value::Array(items) => items.iter().any(|item| contains(item, value)),
        Value::Object(fields) => fields.values().any(|field| contains(field, value)),
        _ => false,
    }
}
