//! The end-to-end tests, in one binary so that only one is linked.

mod demo;
mod harness;
mod lifecycle;
mod requests;
mod runtime;
