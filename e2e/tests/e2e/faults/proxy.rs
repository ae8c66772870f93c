//! A loopback proxy before the API server, which misbehaves on request.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use http::{HeaderValue, StatusCode, header};
use http_body_util::BodyExt;
use kube::config::Kubeconfig;
use ocm_e2e::{Api, Hub};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio::sync::watch;

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Honest,
    /// Cuts every watch and refuses everything.
    Down,
    /// No watch can be resumed until its caller has listed anew.
    Forgetful,
    /// Of the writes, one is never answered, and some get a 429, or a 500 before or after they land.
    Flaky,
}

pub struct Proxy {
    pub url: String,
    mode: watch::Sender<Mode>,
    hub: kube::Client,
    flaky_writes: AtomicUsize,
    /// Callers and paths, while forgetful.
    relisted: Mutex<HashSet<(Option<HeaderValue>, String)>>,
}

impl Proxy {
    /// Passes each caller's own credentials on. It stops with the test's runtime.
    pub async fn start(hub: &Hub) -> Result<Arc<Self>> {
        let mut anonymous = Kubeconfig::read_from(hub.kubeconfig())?;
        anonymous
            .auth_infos
            .iter_mut()
            .for_each(|user| user.auth_info = Some(Default::default()));
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let proxy = Arc::new(Self {
            url: format!("http://{}", listener.local_addr()?),
            mode: watch::Sender::new(Mode::Honest),
            hub: Api::connect(anonymous).await?.client(),
            flaky_writes: AtomicUsize::new(0),
            relisted: Mutex::default(),
        });
        let router = axum::Router::new()
            .fallback(answer)
            .with_state(proxy.clone());
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(proxy)
    }

    pub fn set(&self, mode: Mode) {
        self.mode.send_replace(mode);
    }

    pub fn flaky_writes(&self) -> usize {
        self.flaky_writes.load(Ordering::Relaxed)
    }

    fn has_forgotten(&self, request: &Request) -> bool {
        let (query, mut relisted) = (
            request.uri().query().unwrap_or_default(),
            self.relisted.lock(),
        );
        let watcher = (
            request.headers().get(header::USER_AGENT).cloned(),
            request.uri().path().to_owned(),
        );
        if query.contains("limit=") || query.contains("sendInitialEvents=") {
            relisted.insert(watcher.clone());
        }
        query.contains("resourceVersion=") && !relisted.contains(&watcher)
    }

    async fn forward(&self, request: Request) -> Result<Response> {
        let (mut head, body) = request.into_parts();
        head.headers.remove(header::HOST);
        let body = body.collect().await?.to_bytes();
        let response = self
            .hub
            .send(Request::from_parts(head, body.into()))
            .await?;
        let mut mode = self.mode.subscribe();
        let down = async move { mode.wait_for(|mode| *mode == Mode::Down).await.is_ok() };
        Ok(response.map(|body| Body::from_stream(body.into_data_stream().take_until(down))))
    }
}

async fn answer(State(proxy): State<Arc<Proxy>>, request: Request) -> Response {
    let (mode, uri) = (*proxy.mode.borrow(), request.uri().to_string());
    let is_write = request.method() != http::Method::GET && !uri.contains("/leases");
    let turn = (mode == Mode::Flaky && is_write)
        .then(|| proxy.flaky_writes.fetch_add(1, Ordering::Relaxed));
    match (mode, turn, turn.map(|turn| turn % 11)) {
        (Mode::Down, ..) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        (Mode::Forgetful, ..) if proxy.has_forgotten(&request) => StatusCode::GONE.into_response(),
        (_, Some(3), _) => std::future::pending().await,
        (.., Some(0)) => {
            (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, "1")]).into_response()
        }
        (.., Some(4)) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        (.., Some(2 | 7)) => {
            drop(proxy.forward(request).await);
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        }
        _ => proxy
            .forward(request)
            .await
            .unwrap_or_else(|_| StatusCode::BAD_GATEWAY.into_response()),
    }
}
