//! A client for untyped objects. A key is `name`, or `namespace/name`.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use http::Method;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIResource, APIResourceList};
use k8s_openapi::jiff::Timestamp;
use kube::api::ListParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::kind::{self, Kind, collection_path, split_key, version_path};
use crate::parse_documents;

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";

/// A connection to the hub as one user.
#[derive(Clone)]
pub struct Api {
    client: kube::Client,
    impersonation: Vec<(&'static str, String)>,
    discovered: Arc<Mutex<HashMap<(String, String), APIResource>>>,
}

impl Api {
    pub fn new(client: kube::Client) -> Self {
        Self {
            client,
            impersonation: Vec::new(),
            discovered: Arc::default(),
        }
    }

    pub async fn connect(kubeconfig: Kubeconfig) -> Result<Self> {
        let mut config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await?;
        // A proxy named in the environment cannot reach our loopback.
        config.proxy_url = None;
        Ok(Self::new(config.try_into()?))
    }

    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// The same connection, impersonating a user.
    pub fn as_user(&self, user: &str, groups: &[impl AsRef<str>]) -> Self {
        let mut impersonation = vec![("Impersonate-User", user.to_owned())];
        impersonation.extend(
            groups
                .iter()
                .map(|group| ("Impersonate-Group", group.as_ref().to_owned())),
        );
        Self {
            impersonation,
            ..self.clone()
        }
    }

    /// Any request. [`Api::status_code`] tells why one was refused.
    pub async fn request(
        &self,
        method: Method,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Value> {
        let mut request = http::Request::builder()
            .method(&method)
            .uri(path)
            .header("Content-Type", content_type);
        for (header, value) in &self.impersonation {
            request = request.header(*header, value);
        }
        let request = request.body(
            body.map(serde_json::to_vec)
                .transpose()?
                .unwrap_or_default(),
        )?;
        let mut response: Value = self
            .client
            .request(request)
            .await
            .map_err(|error| match error {
                kube::Error::Api(status) => anyhow!(*status),
                other => anyhow!(other),
            })
            .with_context(|| format!("{method} {path}"))?;
        strip_managed_fields(&mut response);
        Ok(response)
    }

    /// The HTTP status with which the API server refused a request.
    pub fn status_code(error: &anyhow::Error) -> Option<u16> {
        error
            .downcast_ref::<kube::core::Status>()
            .map(|status| status.code)
    }

    async fn read(&self, path: &str) -> Result<Value> {
        self.request(Method::GET, path, JSON, None).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.request(Method::POST, path, JSON, Some(body)).await
    }

    pub async fn get(&self, kind: Kind, key: &str) -> Result<Value> {
        self.read(&kind.path(key)).await
    }

    pub async fn get_opt(&self, kind: Kind, key: &str) -> Result<Option<Value>> {
        unless_status(404, self.get(kind, key).await)
    }

    /// Every object of a kind.
    pub async fn list(&self, kind: Kind) -> Result<Vec<Value>> {
        self.list_with(kind, "", &ListParams::default()).await
    }

    pub async fn list_in(&self, kind: Kind, namespace: &str) -> Result<Vec<Value>> {
        self.list_with(kind, namespace, &ListParams::default())
            .await
    }

    pub async fn list_labelled(&self, kind: Kind, selector: &str) -> Result<Vec<Value>> {
        self.list_with(kind, "", &ListParams::default().labels(selector))
            .await
    }

    async fn list_with(
        &self,
        kind: Kind,
        namespace: &str,
        params: &ListParams,
    ) -> Result<Vec<Value>> {
        let request = kube::core::Request::new(kind.collection(namespace)).list(params)?;
        let mut list = self.read(&request.uri().to_string()).await?;
        let Value::Array(mut objects) = list["items"].take() else {
            return Ok(Vec::new());
        };
        objects.iter_mut().for_each(strip_managed_fields);
        Ok(objects)
    }

    /// Creates an object, whose `apiVersion` and `kind` may be left out, then writes its `status`
    /// if it has one.
    pub async fn create(&self, kind: Kind, mut object: Value) -> Result<Value> {
        object["apiVersion"] = kind.api_version.into();
        object["kind"] = kind.name.into();
        let collection = kind.collection(text(&object["metadata"]["namespace"]));
        let created = self.post(&collection, &object).await?;
        self.carry_status(&collection, &object, created).await
    }

    /// Server-side apply: creates the object, or replaces what was applied before. Then writes its
    /// `status` if it has one.
    pub async fn apply(&self, object: Value) -> Result<Value> {
        let api_version = text(&object["apiVersion"]);
        let resource = self.discover(api_version, text(&object["kind"])).await?;
        let namespace = match (resource.namespaced, text(&object["metadata"]["namespace"])) {
            (false, _) => "",
            (true, "") => "default",
            (true, namespace) => namespace,
        };
        let collection = collection_path(api_version, &resource.name, namespace);
        let path = format!(
            "{collection}/{}?fieldManager=e2e&force=true",
            text(&object["metadata"]["name"])
        );
        let applied = self
            .request(
                Method::PATCH,
                &path,
                "application/apply-patch+yaml",
                Some(&object),
            )
            .await?;
        self.carry_status(&collection, &object, applied).await
    }

    /// Applies each object in YAML or JSON text.
    pub async fn apply_yaml(&self, text: &str) -> Result<()> {
        for object in parse_documents(text)? {
            self.apply(object).await?;
        }
        Ok(())
    }

    async fn carry_status(&self, collection: &str, wanted: &Value, served: Value) -> Result<Value> {
        if wanted["status"].is_null() || wanted["status"] == served["status"] {
            return Ok(served);
        }
        let path = format!("{collection}/{}/status", text(&served["metadata"]["name"]));
        self.merge(&path, &json!({"status": wanted["status"]}))
            .await
    }

    async fn discover(&self, api_version: &str, kind: &str) -> Result<APIResource> {
        let key = (api_version.to_owned(), kind.to_owned());
        if let Some(resource) = self.discovered.lock().get(&key) {
            return Ok(resource.clone());
        }
        let unserved = || format!("the hub does not serve {kind} in {api_version}");
        let list = self
            .read(&version_path(api_version))
            .await
            .with_context(unserved)?;
        let resource = serde_json::from_value::<APIResourceList>(list)?
            .resources
            .into_iter()
            .find(|resource| resource.kind == kind && !resource.name.contains('/'))
            .with_context(unserved)?;
        self.discovered.lock().insert(key, resource.clone());
        Ok(resource)
    }

    pub(crate) async fn ensure_served(&self, api_version: &str, kind: &str) -> Result<()> {
        let resource = self.discover(api_version, kind).await?;
        self.read(&format!(
            "{}?limit=1",
            collection_path(api_version, &resource.name, "")
        ))
        .await?;
        Ok(())
    }

    /// A JSON merge patch of any path.
    pub async fn merge(&self, path: &str, patch: &Value) -> Result<Value> {
        self.request(Method::PATCH, path, MERGE_PATCH, Some(patch))
            .await
    }

    /// A JSON merge patch: `null` removes a field, and a list replaces the whole list.
    pub async fn patch(&self, kind: Kind, key: &str, patch: Value) -> Result<Value> {
        self.merge(&kind.path(key), &patch).await
    }

    /// Merges `status`, given without that key around it, into the object's status.
    pub async fn patch_status(&self, kind: Kind, key: &str, status: Value) -> Result<Value> {
        self.merge(
            &format!("{}/status", kind.path(key)),
            &json!({"status": status}),
        )
        .await
    }

    /// Sets one condition, keeping those that others write meanwhile.
    pub async fn set_condition(
        &self,
        kind: Kind,
        key: &str,
        type_: &str,
        status: &str,
        reason: &str,
    ) -> Result<Value> {
        loop {
            let object = self.get(kind, key).await?;
            let mut conditions = items(&object["status"]["conditions"]).to_vec();
            conditions.retain(|condition| condition["type"] != type_);
            conditions.push(new_condition(type_, status, reason, reason));
            let patch = json!({
                "metadata": {"resourceVersion": object["metadata"]["resourceVersion"]},
                "status": {"conditions": conditions},
            });
            if let Some(patched) = unless_status(
                409,
                self.merge(&format!("{}/status", kind.path(key)), &patch)
                    .await,
            )? {
                return Ok(patched);
            }
        }
    }

    /// Asks for deletion, without waiting for finalizers.
    pub async fn delete(&self, kind: Kind, key: &str) -> Result<()> {
        self.request(Method::DELETE, &kind.path(key), JSON, None)
            .await?;
        Ok(())
    }

    /// Creates a namespace unless it exists.
    pub async fn ensure_namespace(&self, name: &str) -> Result<()> {
        unless_status(
            409,
            self.create(kind::NAMESPACE, json!({"metadata": {"name": name}}))
                .await,
        )?;
        Ok(())
    }

    /// The Events about an object, in their `v1` form.
    pub async fn events(&self, kind: Kind, key: &str) -> Result<Vec<Value>> {
        let (namespace, name) = split_key(key);
        let fields = format!(
            "involvedObject.kind={kind},involvedObject.namespace={namespace},involvedObject.name={name}"
        );
        self.list_with(kind::EVENT, "", &ListParams::default().fields(&fields))
            .await
    }

    /// Asks the API server, with a SubjectAccessReview, what a user may do in a namespace.
    pub async fn can(
        &self,
        user: &str,
        groups: &[impl AsRef<str>],
        verb: &str,
        kind: Kind,
        namespace: &str,
    ) -> Result<bool> {
        let (group, _) = kind::split_api_version(kind.api_version);
        let (resource, subresource) = kind.plural.split_once('/').unwrap_or((kind.plural, ""));
        let review = json!({"spec": {
            "user": user,
            "groups": groups.iter().map(AsRef::as_ref).collect::<Vec<_>>(),
            "resourceAttributes": {
                "verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace,
            },
        }});
        self.review_access(&review).await
    }

    pub(crate) async fn review_access(&self, review: &Value) -> Result<bool> {
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        Ok(self.post(path, review).await?["status"]["allowed"] == true)
    }
}

/// Turns one expected refusal into `None`.
pub(crate) fn unless_status<T>(code: u16, result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error) if Api::status_code(&error) == Some(code) => Ok(None),
        other => other.map(Some),
    }
}

/// They would bury what matters in a failure message.
fn strip_managed_fields(object: &mut Value) {
    if let Some(Value::Object(metadata)) = object.get_mut("metadata") {
        metadata.remove("managedFields");
    }
}

/// The elements of a JSON array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The text of a JSON string; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// An object's condition of a type, or `null`.
pub fn condition<'a>(object: &'a Value, type_: &str) -> &'a Value {
    items(&object["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == type_)
        .unwrap_or(&Value::Null)
}

/// An object's `name` or `namespace/name`.
pub fn key_of(object: &Value) -> String {
    match (
        text(&object["metadata"]["namespace"]),
        text(&object["metadata"]["name"]),
    ) {
        ("", name) => name.to_owned(),
        (namespace, name) => format!("{namespace}/{name}"),
    }
}

pub(crate) fn new_condition(type_: &str, status: &str, reason: &str, message: &str) -> Value {
    let now = format!("{:.0}", Timestamp::now());
    json!({"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": now})
}
