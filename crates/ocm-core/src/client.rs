//! Requests to the API server, each with a deadline. Nothing is retried here: that is for queues.

use std::time::{Duration, Instant};

use futures::{AsyncBufReadExt, Stream, TryStreamExt};
use http::{Method, Request, Response, header};
use http_body_util::BodyExt;
use kube::{client::Body, core::Status};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{json, value::RawValue};

use crate::{
    Action, Kind, ObjectKey, Record, Scope, Write,
    api::ResourceVersion,
    cache::parse_record,
    metrics::{self, Counter, Histogram, LATENCY_BUCKETS},
};

const DEADLINE: Duration = Duration::from_secs(30);
/// A page is buffered whole, and one ManifestWork can hold half a megabyte.
const FIRST_PAGE: u16 = 8;
const PAGE_BYTES: usize = 256 * 1024;
const JSON: &str = "application/json";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

static REQUESTS: Counter = Counter::new(|| {
    metrics::counter(
        "rest_client_requests_total",
        "API requests, by status code and method.",
        &["code", "method"],
    )
});
static LATENCY: Histogram = Histogram::new(|| {
    metrics::histogram(
        "rest_client_request_duration_seconds",
        "Time until the API server began to answer.",
        &["verb"],
        LATENCY_BUCKETS,
    )
});

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ApiError {
    #[error("{message}")]
    Refused {
        code: u16,
        message: String,
        retry_after: Option<Duration>,
    },
    /// A write may have landed all the same.
    #[error("no answer from the API server: {0}")]
    NoAnswer(String),
    #[error("unreadable answer from the API server: {0}")]
    Unreadable(String),
    /// Nothing was sent: this process is not the leader, stands by, or is catching up.
    #[error("this process may not write now")]
    Withheld,
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } => *retry_after,
            _ => None,
        }
    }

    /// Whether the same request may well succeed later with nothing mended, so that it is not
    /// worth a condition: a conflict, an overload or an outage.
    pub fn is_passing(&self) -> bool {
        !matches!(self.code(), Some(400 | 403 | 404 | 405 | 413 | 415 | 422))
    }

    pub(crate) fn from_status(status: Status, retry_after: Option<Duration>) -> Self {
        let in_body = status
            .details
            .map(|details| details.retry_after_seconds)
            .filter(|seconds| *seconds > 0);
        let retry_after =
            retry_after.or(in_body.map(|seconds| Duration::from_secs(seconds.into())));
        Self::Refused {
            code: status.code,
            message: status.message,
            retry_after,
        }
    }

    fn no_answer(error: impl Into<anyhow::Error>) -> Self {
        Self::NoAnswer(format!("{:#}", error.into()))
    }

    fn bad_request(message: String) -> Self {
        Self::Refused {
            code: 400,
            message,
            retry_after: None,
        }
    }
}

#[derive(Clone)]
pub struct Client {
    inner: kube::Client,
    name: &'static str,
}

impl Client {
    /// `name` becomes the user agent and the field manager.
    pub fn new(name: &'static str, mut config: kube::Config) -> anyhow::Result<Self> {
        // kube's own retries can outlast a lease.
        config.default_retry = false;
        Ok(Self {
            inner: config.try_into()?,
            name,
        })
    }

    pub fn name(&self) -> &'static str {
        self.name
    }

    pub async fn get<R: Record>(&self, key: &ObjectKey) -> Result<Option<R>, ApiError> {
        self.get_of(&R::KIND, key).await
    }

    /// As [`Client::get`], for kinds known only at run time.
    pub async fn get_of<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        key: &ObjectKey,
    ) -> Result<Option<T>, ApiError> {
        match self.read(&object_path(kind, key)?).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Reads any path, such as one of discovery.
    pub async fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T, ApiError> {
        parse(&self.call(Method::GET, path, JSON, JSON, Vec::new()).await?)
    }

    /// A consistent list. One unreadable object fails it, so that none is taken for absent.
    pub async fn list<R: Record>(&self, scope: &Scope) -> Result<Vec<R>, ApiError> {
        let mut records: Vec<R> = Vec::new();
        self.list_each(&R::KIND, scope, |record| records.push(record))
            .await?;
        match records
            .iter()
            .find_map(|record| Some((record.key(), record.meta().unreadable.as_ref()?)))
        {
            Some((key, cause)) => Err(ApiError::Unreadable(format!(
                "{} {key}: {cause}",
                R::KIND.kind
            ))),
            None => Ok(records),
        }
    }

    /// Holds one page at a time. An unreadable object is passed on, marked so.
    pub async fn list_each<R: Record>(
        &self,
        kind: &Kind,
        scope: &Scope,
        mut each: impl FnMut(R),
    ) -> Result<ResourceVersion, ApiError> {
        #[derive(Deserialize)]
        struct Page<'a> {
            metadata: PageMeta,
            #[serde(borrow)]
            items: Option<Vec<&'a RawValue>>,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct PageMeta {
            resource_version: ResourceVersion,
            #[serde(default)]
            r#continue: String,
        }

        let accept = scope.accept("PartialObjectMetadataList");
        let (mut limit, mut token) = (FIRST_PAGE.min(scope.page_size()), String::new());
        loop {
            let url = collection_url(
                kind,
                scope,
                &[("limit", &limit.to_string()), ("continue", &token)],
            )?;
            let body = self
                .call(Method::GET, &url, &accept, JSON, Vec::new())
                .await?;
            let page: Page = parse(&body)?;
            for item in page.items.unwrap_or_default() {
                let record: R = parse_record(item.get().as_bytes())?;
                if scope.contains(record.meta()) {
                    each(record);
                }
            }
            limit = next_page_size(limit, body.len()).min(scope.page_size());
            token = page.metadata.r#continue;
            if token.is_empty() {
                return Ok(page.metadata.resource_version);
            }
        }
    }

    /// The lines of a watch, one event each.
    pub(crate) async fn watch(
        &self,
        kind: &Kind,
        scope: &Scope,
        query: &[(&str, &str)],
    ) -> Result<impl Stream<Item = Result<String, ApiError>> + use<>, ApiError> {
        let query = [&[("watch", "true"), ("allowWatchBookmarks", "true")], query].concat();
        let url = collection_url(kind, scope, &query)?;
        let accept = scope.accept("PartialObjectMetadata");
        let response = by_deadline(self.send(Method::GET, &url, &accept, JSON, Vec::new())).await?;
        let chunks = response
            .into_body()
            .into_data_stream()
            .map_err(std::io::Error::other);
        Ok(chunks
            .into_async_read()
            .lines()
            .map_err(ApiError::no_answer))
    }

    /// Sends `write` with no regard to leadership, and returns the answer's body.
    pub async fn write(&self, write: &Write) -> Result<Vec<u8>, ApiError> {
        // We read no warnings, and looking for them has the server parse a patch once more.
        self.write_with(write, "fieldValidation=Ignore").await
    }

    /// The object as the server would store it. As for kubectl, an unknown field is refused.
    pub async fn dry_run<T: DeserializeOwned>(&self, write: &Write) -> Result<T, ApiError> {
        let query = "dryRun=All&fieldValidation=Strict";
        parse(&self.write_with(write, query).await?)
    }

    async fn write_with(&self, write: &Write, query: &str) -> Result<Vec<u8>, ApiError> {
        let Write {
            kind, key, action, ..
        } = write;
        let (method, mut url, content_type, body) = match action {
            Action::Create(object) => (
                Method::POST,
                collection_path(kind, &key.namespace)?,
                JSON,
                object,
            ),
            Action::Patch { subresource, body } => {
                let mut url = object_path(kind, key)?;
                url.extend(subresource.iter().flat_map(|name| ["/", name]));
                (Method::PATCH, url, "application/merge-patch+json", body)
            }
            Action::Apply(object) => {
                let url = format!(
                    "{}?force=true&fieldManager={}",
                    object_path(kind, key)?,
                    self.name
                );
                (Method::PATCH, url, "application/apply-patch+yaml", object)
            }
            Action::Delete { uid, version } => {
                let preconditions = json!({"uid": uid, "resourceVersion": version});
                (
                    Method::DELETE,
                    object_path(kind, key)?,
                    JSON,
                    &json!({"preconditions": preconditions, "propagationPolicy": "Background"}),
                )
            }
        };
        url.extend([if url.contains('?') { "&" } else { "?" }, query]);
        let body =
            serde_json::to_vec(body).map_err(|error| ApiError::bad_request(error.to_string()))?;
        self.call(method, &url, JSON, content_type, body).await
    }

    async fn call(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Vec<u8>, ApiError> {
        by_deadline(async {
            collect(self.send(method, url, accept, content_type, body).await?).await
        })
        .await
    }

    async fn send(
        &self,
        method: Method,
        url: &str,
        accept: &str,
        content_type: &str,
        body: Vec<u8>,
    ) -> Result<Response<Body>, ApiError> {
        let request = Request::builder()
            .method(&method)
            .uri(url)
            .header(header::ACCEPT, accept)
            .header(header::CONTENT_TYPE, content_type)
            .header(
                header::USER_AGENT,
                format!("{}/{}", self.name, env!("CARGO_PKG_VERSION")),
            )
            .body(Body::from(body))
            .map_err(|error| ApiError::bad_request(error.to_string()))?;
        let start = Instant::now();
        let response = self.inner.send(request).await;
        let code = response.as_ref().map(Response::status);
        let code = code.as_ref().map_or("<error>", |code| code.as_str());
        REQUESTS.with_label_values(&[code, method.as_str()]).inc();
        LATENCY
            .with_label_values(&[method.as_str()])
            .observe(start.elapsed().as_secs_f64());

        let response = response.map_err(ApiError::no_answer)?;
        if response.status().is_success() {
            Ok(response)
        } else {
            Err(refusal(response).await)
        }
    }
}

/// Aims at [`PAGE_BYTES`], so that memory does not follow the size of objects. It grows only by
/// steps, since later objects may be larger.
fn next_page_size(objects: u16, bytes: usize) -> u16 {
    let fitting = usize::from(objects) * PAGE_BYTES / bytes.max(1);
    u16::try_from(fitting)
        .unwrap_or(u16::MAX)
        .clamp(1, objects.saturating_mul(4).max(1))
}

async fn by_deadline<T>(request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
    tokio::time::timeout(DEADLINE, request)
        .await
        .map_err(ApiError::no_answer)?
}

async fn collect(response: Response<Body>) -> Result<Vec<u8>, ApiError> {
    let chunks = response.into_body().into_data_stream();
    (chunks.map_ok(Vec::from).try_concat().await).map_err(ApiError::no_answer)
}

async fn refusal(response: Response<Body>) -> ApiError {
    let code = response.status();
    let retry_after = response.headers().get(header::RETRY_AFTER);
    let retry_after = retry_after.and_then(|seconds| seconds.to_str().ok()?.parse().ok());
    // Proxies, and the API server for an unknown path, answer in plain text.
    let mut status: Status = collect(response)
        .await
        .and_then(|body| parse(&body))
        .unwrap_or_default();
    status.code = code.as_u16();
    if status.message.is_empty() {
        status.message = code.to_string();
    }
    ApiError::from_status(status, retry_after.map(Duration::from_secs))
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, ApiError> {
    serde_json::from_slice(body).map_err(|error| ApiError::Unreadable(error.to_string()))
}

/// Names come from users' objects, and must not lead to another path.
fn segment(name: &str) -> Result<String, ApiError> {
    if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        return Err(ApiError::bad_request(format!(
            "{name:?} is not a valid name"
        )));
    }
    Ok(utf8_percent_encode(name, RESERVED).to_string())
}

fn collection_path(kind: &Kind, namespace: &str) -> Result<String, ApiError> {
    let mut path = match &*kind.group {
        "" => format!("/api/{}", segment(&kind.version)?),
        group => format!("/apis/{}/{}", segment(group)?, segment(&kind.version)?),
    };
    if !namespace.is_empty() {
        path = format!("{path}/namespaces/{}", segment(namespace)?);
    }
    Ok(format!("{path}/{}", segment(&kind.resource)?))
}

fn object_path(kind: &Kind, key: &ObjectKey) -> Result<String, ApiError> {
    Ok(format!(
        "{}/{}",
        collection_path(kind, &key.namespace)?,
        segment(&key.name)?
    ))
}

fn collection_url(kind: &Kind, scope: &Scope, query: &[(&str, &str)]) -> Result<String, ApiError> {
    let (labels, fields) = (scope.label_selector(), scope.field_selector());
    let query: Vec<String> = [
        ("labelSelector", labels.as_str()),
        ("fieldSelector", fields.as_str()),
    ]
    .iter()
    .chain(query)
    .filter(|(_, value)| !value.is_empty())
    .map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, RESERVED)))
    .collect();
    Ok(format!(
        "{}?{}",
        collection_path(kind, scope.namespace())?,
        query.join("&")
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::kinds;

    #[test]
    fn a_name_stays_one_path_segment() {
        let path = |name: &str| object_path(&kinds::SECRET, &ObjectKey::new("n", name)).ok();
        assert_eq!(
            path("a:b?c").unwrap(),
            "/api/v1/namespaces/n/secrets/a%3Ab%3Fc"
        );
        for name in ["", "..", "../../other/secrets/x", "a%2Fb"] {
            assert_eq!(path(name), None, "{name}");
        }
    }

    #[test]
    fn pages_follow_the_size_of_their_objects() {
        for (objects, each, next) in [
            (8, 0, 32),
            (8, 1024, 32),
            (128, 2048, 128),
            (8, 100_000, 2),
            (8, 1 << 20, 1),
        ] {
            assert_eq!(next_page_size(objects, usize::from(objects) * each), next);
        }
    }

    #[test]
    fn selectors_stay_in_their_parameter() {
        let scope = Scope::all().with_label_value("k", "a&limit=1").named("b");
        assert_eq!(
            collection_url(&kinds::CLUSTER_ROLE, &scope, &[("continue", "")]).unwrap(),
            "/apis/rbac.authorization.k8s.io/v1/clusterroles\
             ?labelSelector=k%3Da%26limit%3D1&fieldSelector=metadata.name%3Db"
        );
    }
}
