//! Controllers get the RBAC that the chart renders and no more, and a 403 fails the test.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{CONTROLLER_NAMESPACE, Hub, Mark, Request, chart, eventually, items, kind, text};

#[derive(Default)]
pub(crate) struct Rights {
    granted: tokio::sync::Mutex<Granted>,
    refusals: Mutex<Refusals>,
}

#[derive(Default)]
struct Granted {
    /// The lists under `templateAddon` or another key of the values, by key and list.
    lists: BTreeMap<String, BTreeMap<String, Vec<Value>>>,
    controllers: BTreeSet<String>,
    applied: Vec<Value>,
}

#[derive(Default)]
struct Refusals {
    expected: Vec<fn(&Request) -> bool>,
    /// The audit log has been judged up to here.
    checked: Mark,
}

impl Hub {
    /// Adds to a list in the chart's values, such as `templateAddon.signers`.
    pub async fn grant(&self, list: &str, entries: impl IntoIterator<Item = Value>) -> Result<()> {
        let mut granted = self.rights.granted.lock().await;
        granted.extend(list, entries);
        self.apply_rights(&mut granted).await
    }

    /// Grants the roles, signers and CAs that the AddOnTemplates among `objects` name.
    pub async fn grant_for(&self, objects: &[Value]) -> Result<()> {
        let mut granted = self.rights.granted.lock().await;
        for registration in objects
            .iter()
            .flat_map(|object| items(&object["spec"]["registration"]))
        {
            let roles = items(&registration["kubeClient"]["hubPermissions"]);
            granted.extend("templateAddon.bindableRoles", roles.iter().filter_map(role));
            if let Some(signer) = registration.get("customSigner") {
                granted.extend("templateAddon.signers", [signer["signerName"].clone()]);
                granted.extend("templateAddon.signingCAs", [signer["signingCA"].clone()]);
            }
        }
        self.apply_rights(&mut granted).await
    }

    /// Lets the 403s that pass `expected` go by.
    pub fn expect_forbidden(&self, expected: fn(&Request) -> bool) {
        self.rights.refusals.lock().expected.push(expected);
    }

    /// Fails if a controller got an unexpected 403 since the last call.
    pub fn ensure_nothing_forbidden(&self) -> Result<()> {
        let mut refusals = self.rights.refusals.lock();
        let since = std::mem::replace(&mut refusals.checked, self.mark()?);
        let refused = self.requests_since(since)?.forbidden().filter(|request| {
            request.controller.starts_with("ocm-")
                && !refusals.expected.iter().any(|expected| expected(request))
        });
        ensure!(
            refused.is_empty(),
            "the chart's RBAC refused these; see Hub::grant and Hub::expect_forbidden:\n{refused}"
        );
        Ok(())
    }

    /// An API server that is starting refuses everyone until it has read the roles.
    pub(crate) fn excuse_forbidden(&self) -> Result<()> {
        self.rights.refusals.lock().checked = self.mark()?;
        Ok(())
    }

    pub(crate) async fn grant_controller_rights(&self, name: &str) -> Result<()> {
        let mut granted = self.rights.granted.lock().await;
        granted.controllers.insert(name.to_owned());
        self.apply_rights(&mut granted).await
    }

    async fn apply_rights(&self, granted: &mut Granted) -> Result<()> {
        if granted.controllers.is_empty() {
            return Ok(());
        }
        let mut changed = chart::render(&chart::values(&json!(granted.lists))).await?;
        changed.retain(|object| {
            let name = text(&object["metadata"]["name"]);
            object["apiVersion"] == kind::ROLE.api_version
                && granted.controllers.contains(name)
                && !granted.applied.contains(object)
        });
        for object in &changed {
            if let Some(namespace) = object["metadata"]["namespace"].as_str() {
                self.ensure_namespace(namespace).await?;
            }
            self.apply(object.clone()).await?;
        }
        for role in &changed {
            self.wait_in_force(role).await?;
        }
        granted.applied.extend(changed);
        Ok(())
    }

    /// The authorizer learns of a role a moment after it is stored.
    async fn wait_in_force(&self, role: &Value) -> Result<()> {
        let account = text(&role["metadata"]["name"]);
        for rule in items(&role["rules"]) {
            let (resource, subresource) = text(&rule["resources"][0])
                .split_once('/')
                .unwrap_or((text(&rule["resources"][0]), ""));
            let review = json!({"spec": {
                "user": format!("system:serviceaccount:{CONTROLLER_NAMESPACE}:{account}"),
                "resourceAttributes": {
                    "verb": rule["verbs"][0], "group": rule["apiGroups"][0],
                    "resource": resource, "subresource": subresource,
                    "namespace": role["metadata"]["namespace"], "name": items(&rule["resourceNames"]).last(),
                },
            }});
            eventually(&format!("{account} may use {rule}"), async || {
                ensure!(self.review_access(&review).await?);
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        if let Err(error) = self.ensure_nothing_forbidden() {
            eprintln!("{error:#}");
            assert!(thread::panicking(), "a controller got a 403");
        }
    }
}

impl Granted {
    fn extend(&mut self, list: &str, entries: impl IntoIterator<Item = Value>) {
        let (controller, list) = list.split_once('.').unwrap_or((list, ""));
        for entry in entries {
            let lists = self.lists.entry(controller.to_owned()).or_default();
            let held = lists.entry(list.to_owned()).or_default();
            if !held.contains(&entry) {
                held.push(entry);
            }
        }
    }
}

/// A hub permission's entry in `templateAddon.bindableRoles`.
fn role(permission: &Value) -> Option<Value> {
    let single = &permission["singleNamespace"];
    let entry = match single["roleRef"]["kind"].as_str() {
        Some("Role") => {
            json!({"namespace": single["namespace"], "name": single["roleRef"]["name"]})
        }
        Some(_) => single["roleRef"]["name"].clone(),
        None => permission["currentCluster"]["clusterRoleName"].clone(),
    };
    (!entry.is_null()).then_some(entry)
}
