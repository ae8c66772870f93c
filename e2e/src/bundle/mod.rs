//! An add-on as its author ships it, and what a bare hub lacks to run it.

#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use ocm_documents::{implied_definition, to_v1alpha1};
use serde_json::{Value, json};

use crate::api::unless_status;
use crate::kind::{self, Kind, split_key};
use crate::{Api, Hub, OCM_NAMESPACE, items, key_of, parse_documents, pki, text};

const LIFECYCLE: &str = "addon.open-cluster-management.io/lifecycle";

/// The objects of one or more add-ons, ready to apply.
#[derive(Debug, PartialEq)]
pub struct Bundle {
    objects: Vec<Value>,
}

impl Bundle {
    /// Our example under any name. Each version has a template and an image of its own.
    pub fn example(name: &str, version: u32) -> Result<Self> {
        let yaml = include_str!("../../addons/greeter.yaml")
            .replace("greeter-v1", &format!("greeter-v{version}"))
            .replace("greeter:v1", &format!("greeter:v{version}"));
        Self::parse(&yaml.replace("greeter", name))
    }

    /// The add-on that `ocm-status-addon` serves.
    pub fn status_addon() -> Result<Self> {
        Ok(Self {
            objects: parse_documents(include_str!("../../addons/status.yaml"))?,
        })
    }

    /// Reads template add-ons. A template that no ClusterManagementAddOn mentions gets one.
    pub fn parse(yaml: &str) -> Result<Self> {
        Self::new(parse_documents(yaml)?)
    }

    /// As [`Bundle::parse`], for objects that are already read.
    pub fn new(objects: Vec<Value>) -> Result<Self> {
        let mut bundle = Self { objects };
        for object in &mut bundle.objects {
            ensure!(
                !name(object).is_empty(),
                "a {} has no metadata.name",
                text(&object["kind"])
            );
            forget_previous_hub(object);
            // The local hub has no conversion webhook.
            to_v1alpha1(object).with_context(|| describe(object))?;
        }
        let kinds: BTreeSet<_> = bundle
            .objects
            .iter()
            .map(|object| text(&object["kind"]))
            .collect();
        ensure!(
            kinds.contains(kind::TEMPLATE.name),
            "it holds no AddOnTemplate; its kinds are {kinds:?}"
        );
        bundle.add_missing_cmas()?;
        for cma in bundle.of(kind::CMA) {
            bundle.check(cma).with_context(|| describe(cma))?;
        }
        Ok(bundle)
    }

    /// With a progressive rollout on each add-on's first Placement.
    pub fn staged(mut self, max_concurrency: impl Into<Value>) -> Self {
        let progressive = json!({"maxConcurrency": max_concurrency.into()});
        let is_cma = |object: &&mut Value| object["kind"] == kind::CMA.name;
        for cma in self.objects.iter_mut().filter(is_cma) {
            cma["spec"]["installStrategy"]["placements"][0]["rolloutStrategy"] =
                json!({"type": "Progressive", "progressive": progressive});
        }
        self
    }

    pub fn objects(&self) -> &[Value] {
        &self.objects
    }

    /// As a YAML file for kubectl.
    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(fs::write(
            path,
            serde_saphyr::to_string_multiple(&self.objects)?,
        )?)
    }

    pub fn addon_names(&self) -> impl Iterator<Item = &str> {
        self.of(kind::CMA).map(name)
    }

    fn of(&self, kind: Kind) -> impl Iterator<Item = &Value> {
        self.objects
            .iter()
            .filter(move |object| object["kind"] == kind.name)
    }

    fn add_missing_cmas(&mut self) -> Result<()> {
        let templates: Vec<_> = self.of(kind::TEMPLATE).cloned().collect();
        for template in templates {
            let addon = text(&template["spec"]["addonName"]);
            let serves = |cma: &Value| {
                name(cma) == addon
                    || configs(cma, placements(cma)).any(|(resource, key)| {
                        resource == kind::TEMPLATE.plural && key == name(&template)
                    })
            };
            if self.of(kind::CMA).any(serves) {
                continue;
            }
            ensure!(
                !addon.is_empty(),
                "{} has no spec.addonName",
                describe(&template)
            );
            self.objects
                .push(implied_definition(addon, name(&template)));
        }
        Ok(())
    }

    /// Refuses at once what could only end in a wait.
    fn check(&self, cma: &Value) -> Result<()> {
        let lifecycle = &cma["metadata"]["annotations"][LIFECYCLE];
        ensure!(
            lifecycle.is_null() || lifecycle == "addon-manager",
            "its annotation {LIFECYCLE} is {lifecycle}, which leaves it to a manager of its own; remove the annotation"
        );
        ensure!(
            is_manual(cma) || !placements(cma).is_empty(),
            "spec.installStrategy.placements is empty, so no cluster gets it"
        );

        let used: Vec<_> = configs(cma, placements(cma).first()).collect();
        for kind in [kind::TEMPLATE, kind::DEPLOYMENT_CONFIG] {
            let held = |object| match kind == kind::TEMPLATE {
                true => name(object).to_owned(),
                false => format!("{}/{}", namespace(object), name(object)),
            };
            // A Placement's config replaces the default.
            if let Some((_, key)) = used.iter().rfind(|(resource, _)| *resource == kind.plural) {
                ensure!(
                    self.of(kind).any(|object| held(object) == *key),
                    "it names {kind} {key}, which is not in the file"
                );
            }
        }
        ensure!(
            used.iter()
                .any(|(resource, _)| *resource == kind::TEMPLATE.plural),
            "it names no AddOnTemplate; give spec.supportedConfigs an entry for addontemplates with a defaultConfig"
        );
        Ok(())
    }

    /// Applies the objects, with the namespaces, signing CAs and chart values that they need.
    pub async fn apply(&self, hub: &Hub) -> Result<()> {
        hub.grant_for(&self.objects).await?;
        let registrations = self
            .of(kind::TEMPLATE)
            .flat_map(|template| items(&template["spec"]["registration"]));
        let mut namespaces: BTreeSet<_> = self.objects.iter().map(namespace).collect();
        let mut signing_cas = BTreeSet::new();
        for registration in registrations {
            let permissions = items(&registration["kubeClient"]["hubPermissions"]);
            namespaces.extend(
                permissions
                    .iter()
                    .filter_map(|permission| permission["singleNamespace"]["namespace"].as_str()),
            );
            let ca = &registration["customSigner"]["signingCA"];
            if let Some(name) = ca["name"].as_str() {
                signing_cas.insert(format!(
                    "{}/{name}",
                    ca["namespace"].as_str().unwrap_or(OCM_NAMESPACE)
                ));
            }
        }
        for namespace in namespaces {
            hub.ensure_namespace(namespace).await?;
        }
        for key in signing_cas {
            if !self.of(kind::SECRET).any(|secret| key_of(secret) == key) {
                hub.ensure_signing_ca(&key).await?;
            }
        }
        hub.install_crds(self.of(kind::CRD).cloned()).await?;
        for object in &self.objects {
            hub.apply(object.clone())
                .await
                .with_context(|| format!("applying {}", describe(object)))?;
        }
        Ok(())
    }

    /// Applies the objects and enables each add-on on the clusters. Its first Placement selects
    /// them all and any others select none; without Placements it is enabled as by hand.
    pub async fn install(&self, hub: &Hub, clusters: &[String]) -> Result<()> {
        self.apply(hub).await?;
        let selecting: BTreeSet<_> = self
            .of(kind::CMA)
            .filter_map(|cma| placements(cma).first())
            .map(reference_key)
            .collect();
        let listed: BTreeSet<_> = self
            .of(kind::CMA)
            .flat_map(placements)
            .map(reference_key)
            .collect();
        for key in listed {
            hub.place(
                &key,
                if selecting.contains(&key) {
                    clusters
                } else {
                    &[]
                },
            )
            .await?;
        }
        for cma in self.of(kind::CMA).filter(|cma| is_manual(cma)) {
            let enable = async |cluster| {
                let addon =
                    json!({"metadata": {"namespace": cluster, "name": name(cma)}, "spec": {}});
                unless_status(409, hub.create(kind::ADDON, addon).await).map(drop)
            };
            stream::iter(clusters)
                .map(Ok)
                .try_for_each_concurrent(8, enable)
                .await?;
        }
        Ok(())
    }
}

impl Api {
    /// Creates a TLS Secret `namespace/name` that holds a new CA, unless it exists.
    pub async fn ensure_signing_ca(&self, key: &str) -> Result<()> {
        let (namespace, name) = split_key(key);
        let ca = pki::new_ca(name)?;
        let secret = json!({
            "metadata": {"namespace": namespace, "name": name},
            "type": "kubernetes.io/tls",
            "stringData": {"tls.crt": ca.pem(), "tls.key": ca.key().serialize_pem()},
        });
        self.ensure_namespace(namespace).await?;
        unless_status(409, self.create(kind::SECRET, secret).await).map(drop)
    }
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn namespace(object: &Value) -> &str {
    object["metadata"]["namespace"]
        .as_str()
        .filter(|namespace| !namespace.is_empty())
        .unwrap_or("default")
}

fn describe(object: &Value) -> String {
    format!("{} {}", text(&object["kind"]), key_of(object))
}

fn reference_key(reference: &Value) -> String {
    key_of(&json!({"metadata": reference}))
}

fn is_manual(cma: &Value) -> bool {
    cma["spec"]["installStrategy"]["type"] != "Placements"
}

fn placements(cma: &Value) -> &[Value] {
    if is_manual(cma) {
        &[]
    } else {
        items(&cma["spec"]["installStrategy"]["placements"])
    }
}

/// The resource and key of each default config, then of each config of the given Placements.
fn configs<'a>(
    cma: &'a Value,
    placements: impl IntoIterator<Item = &'a Value>,
) -> impl Iterator<Item = (&'a str, String)> {
    let defaults = items(&cma["spec"]["supportedConfigs"])
        .iter()
        .map(|config| (config, &config["defaultConfig"]));
    let placed = placements
        .into_iter()
        .flat_map(|placement| items(&placement["configs"]))
        .map(|config| (config, config));
    defaults
        .chain(placed)
        .filter(|(_, reference)| !reference.is_null())
        .map(|(config, reference)| (text(&config["resource"]), reference_key(reference)))
}

/// Lets the output of `kubectl get -o yaml` be applied here.
fn forget_previous_hub(object: &mut Value) {
    let forgotten = json!({
        "metadata": {
            "uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null,
            "managedFields": null, "ownerReferences": null,
        },
        "status": null,
    });
    json_patch::merge(object, &forgotten);
}
