//! Why requests that should be granted are not, for their add-ons' conditions.

use std::collections::BTreeMap;

use ocm_core::{ObjectKey, Text};
use parking_lot::Mutex;

/// By add-on and the request's name.
#[derive(Default)]
pub(crate) struct CsrFailures(Mutex<BTreeMap<(ObjectKey, Text), String>>);

impl CsrFailures {
    /// Returns whether this is news.
    pub fn set(&self, addon: &ObjectKey, request: &Text, failure: Option<String>) -> bool {
        let (mut failures, key) = (self.0.lock(), (addon.clone(), request.clone()));
        match failure {
            Some(failure) => failures.insert(key, failure.clone()) != Some(failure),
            None => failures.remove(&key).is_some(),
        }
    }

    pub fn first(&self, addon: &ObjectKey) -> Option<String> {
        let failures = self.0.lock();
        let ((of, _), failure) = failures.range((addon.clone(), Text::default())..).next()?;
        (of == addon).then(|| failure.clone())
    }
}
