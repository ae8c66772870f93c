//! Asks the API server what it would store if a file were applied. Nothing is changed.

use anyhow::{Result, anyhow};
use ocm_core::{Action, ApiError, Client, Kind, ObjectKey, Timestamp, Write};
use ocm_documents::{V1BETA1, to_v1alpha1};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    input::{Input, Inputs},
    output::warn,
};

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub struct DryRun<'a> {
    /// Named as kubectl, whose fields a server-side apply may drop.
    client: Client,
    inputs: &'a Inputs,
    server_side: bool,
}

impl<'a> DryRun<'a> {
    pub fn new(config: kube::Config, inputs: &'a Inputs, server_side: bool) -> Result<Self> {
        let client = Client::new("kubectl", config)?;
        Ok(Self {
            client,
            inputs,
            server_side,
        })
    }

    /// In v1alpha1, if it is an add-on kind.
    pub async fn stored(&self, input: &Input) -> Result<Value> {
        let (mut kind, mut object) = (input.kind.clone(), input.object.clone());
        if input.is_v1beta1() {
            if self.serves_v1beta1(&kind).await? {
                kind.version = "v1beta1".into();
            } else {
                warn(format!(
                    "{input}: the hub does not serve v1beta1; read as v1alpha1"
                ));
                to_v1alpha1(&mut object)?;
            }
        }
        let mut answer = self
            .apply(kind.clone(), input.key.clone(), object.clone())
            .await;
        let is_its_namespace = |other: &Value| {
            other["kind"] == "Namespace" && other["metadata"]["name"] == *input.key.namespace
        };
        // A dry run cannot create the namespace first, so the object is tried in one that exists.
        if answer
            .as_ref()
            .is_err_and(|error| error.code() == Some(404))
            && self.inputs.others.iter().any(is_its_namespace)
        {
            let key = ObjectKey::new(
                "default",
                format!("dry-run-{}", Timestamp::now().as_nanosecond()),
            );
            json_patch::merge(&mut object, &json!({"metadata": key}));
            answer = self.apply(kind, key, object).await;
        }
        let mut stored = answer.map_err(|error| anyhow!(without_echo(&error.to_string())))?;
        to_v1alpha1(&mut stored)?;
        stored["metadata"]["name"] = json!(input.key.name);
        stored["metadata"]["namespace"] = json!(input.key.namespace);
        Ok(stored)
    }

    async fn apply(
        &self,
        kind: Kind,
        key: ObjectKey,
        mut object: Value,
    ) -> Result<Value, ApiError> {
        let live = self.client.get_of::<Value>(&kind, &key).await?;
        let action = match live {
            _ if self.server_side => Action::Apply(object),
            None => {
                json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": null}}));
                Action::Create(object)
            }
            Some(live) => {
                let last = live["metadata"]["annotations"][LAST_APPLIED].as_str();
                let last = serde_json::from_str(last.unwrap_or_default()).unwrap_or_default();
                mark_removed(&mut object, &last);
                Action::Patch {
                    subresource: None,
                    body: object,
                }
            }
        };
        self.client.dry_run(&Write::new(kind, key, action)).await
    }

    async fn serves_v1beta1(&self, kind: &Kind) -> Result<bool, ApiError> {
        #[derive(Deserialize)]
        struct Served {
            resources: Vec<Resource>,
        }
        #[derive(Deserialize)]
        struct Resource {
            name: String,
        }
        match self
            .client
            .read::<Served>(&format!("/apis/{V1BETA1}"))
            .await
        {
            Err(error) if error.code() == Some(404) => Ok(false),
            served => Ok(served?.resources.iter().any(|at| at.name == kind.resource)),
        }
    }
}

/// Makes `wanted` the merge patch that `kubectl apply` sends: what the last apply set and this one
/// does not is removed, and what others set stays.
fn mark_removed(wanted: &mut Value, last: &Value) {
    let (Some(wanted), Some(last)) = (wanted.as_object_mut(), last.as_object()) else {
        return;
    };
    for (name, last) in last {
        // kubectl always sends annotations, since it keeps its record in one.
        let absent = if name == "annotations" {
            json!({})
        } else {
            Value::Null
        };
        mark_removed(wanted.entry(name).or_insert(absent), last);
    }
}

/// The server's refusal of a patch quotes the whole object, Secrets included.
fn without_echo(message: &str) -> String {
    let echo = message.split_once("patch: Invalid value: ");
    let cause = echo.map(|(_, rest)| rest.rsplit_once("\": ").map_or("it is invalid", |at| at.1));
    cause.unwrap_or(message).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_last_apply_set_is_removed() {
        let last = json!({
            "metadata": {"annotations": {"ours": "1"}},
            "spec": {"kept": 1, "dropped": {"a": 1}, "list": [{"a": 1}]},
        });
        let mut live = last.clone();
        live["metadata"]["annotations"]["paused"] = "true".into();
        live["spec"]["theirs"] = 1.into();
        let mut patch = json!({"metadata": {}, "spec": {"kept": 2, "list": [{"b": 1}]}});
        mark_removed(&mut patch, &last);
        json_patch::merge(&mut live, &patch);
        let expected = json!({
            "metadata": {"annotations": {"paused": "true"}},
            "spec": {"kept": 2, "list": [{"b": 1}], "theirs": 1},
        });
        assert_eq!(live, expected);
    }
}
