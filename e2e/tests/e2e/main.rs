//! The end-to-end tests, in one binary so that only one is linked.

mod harness;
