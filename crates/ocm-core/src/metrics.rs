//! Prometheus metrics. Keep each in a `LazyLock`, and never put a cluster's name in a label.

#![expect(
    clippy::expect_used,
    reason = "names are constants, so only a typo can fail"
)]

use std::sync::LazyLock;

pub use prometheus::IntGaugeVec;
use prometheus::{
    HistogramVec, IntCounterVec, register_histogram_vec, register_int_counter_vec,
    register_int_gauge_vec,
};

pub type Counter = LazyLock<IntCounterVec>;
pub type Gauge = LazyLock<IntGaugeVec>;
pub type Histogram = LazyLock<HistogramVec>;

pub fn counter(name: &str, help: &str, labels: &[&str]) -> IntCounterVec {
    register_int_counter_vec!(name, help, labels).expect("a valid, unique metric")
}

pub fn gauge(name: &str, help: &str, labels: &[&str]) -> IntGaugeVec {
    register_int_gauge_vec!(name, help, labels).expect("a valid, unique metric")
}

pub fn histogram(name: &str, help: &str, labels: &[&str], buckets: &[f64]) -> HistogramVec {
    register_histogram_vec!(name, help, labels, buckets.to_vec()).expect("a valid, unique metric")
}

pub(crate) const LATENCY_BUCKETS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 30.0, 120.0];
