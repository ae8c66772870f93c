//! Objects for tests.

use serde::de::DeserializeOwned;
use serde_json::Value;

pub fn parse<T: DeserializeOwned>(object: &Value) -> T {
    T::deserialize(object).unwrap()
}
