//! Probes and metrics over HTTP.

use std::sync::Arc;

use axum::{Router, extract::State, http::StatusCode, response::IntoResponse, routing::get};
use parking_lot::Mutex;
use prometheus::{TEXT_FORMAT, TextEncoder};

use crate::{
    Timestamp,
    gate::Gate,
    metrics::{self, Gauge},
};

static LEADER: Gauge = Gauge::new(|| {
    metrics::gauge(
        "leader_election_master_status",
        "1 if this process leads, else 0.",
        &["name"],
    )
});

/// See [`Runtime::survey`](super::Runtime::survey).
pub(super) struct Survey {
    pub gauges: Vec<&'static Gauge>,
    pub fill: Box<dyn Fn(Timestamp) + Send>,
}

pub(super) type Surveys = Arc<Mutex<Vec<Survey>>>;

#[derive(Clone)]
pub(super) struct Admin {
    pub name: &'static str,
    pub gate: Arc<Gate>,
    pub surveys: Surveys,
}

impl Admin {
    pub fn router(self) -> Router {
        Router::new()
            .route("/healthz", get(|| async { "ok\n" }))
            .route("/readyz", get(readiness))
            .route("/metrics", get(scrape))
            .with_state(self)
    }
}

async fn readiness(State(admin): State<Admin>) -> (StatusCode, String) {
    let mut reasons = admin.gate.unready();
    if admin.gate.is_stopping() {
        reasons.push("stopping".to_owned());
    }
    if reasons.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, reasons.join("\n") + "\n")
    }
}

async fn scrape(State(admin): State<Admin>) -> impl IntoResponse {
    LEADER
        .with_label_values(&[admin.name])
        .set(admin.gate.is_leader().into());
    for Survey { gauges, fill } in admin.surveys.lock().iter() {
        gauges.iter().for_each(|gauge| gauge.reset());
        if admin.gate.is_open() {
            fill(Timestamp::now());
        }
    }
    TextEncoder::new()
        .encode_to_string(&prometheus::gather())
        .map(|text| ([(http::header::CONTENT_TYPE, TEXT_FORMAT)], text))
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
}
