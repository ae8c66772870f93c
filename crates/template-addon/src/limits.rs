//! How large a template, and what it renders to, may be.

use ocm_agent::manifest::MAX_WORK_SIZE;
use serde_json::Value;

/// For all of a template's manifests together, before and after rendering.
const MAX_TOTAL_SIZE: usize = 4 * 1024 * 1024;
/// A work must stay readable inside a watch event, and serde_json stops at 128 levels.
const MAX_DEPTH: usize = 100;

pub fn check_depth(manifest: &Value) -> Result<(), String> {
    if is_deeper(manifest, MAX_DEPTH) {
        return Err(format!(
            "it nests more than {MAX_DEPTH} levels deep; flatten it"
        ));
    }
    Ok(())
}

fn is_deeper(value: &Value, levels: usize) -> bool {
    let child_is_deeper = |child| is_deeper(child, levels - 1);
    match value {
        Value::Array(items) => levels == 0 || items.iter().any(child_is_deeper),
        Value::Object(fields) => levels == 0 || fields.values().any(child_is_deeper),
        _ => false,
    }
}

/// The bytes of one manifest, counted as they are added, so that a large value used many times is
/// refused before it fills memory.
#[derive(Default)]
pub struct Growth(usize);

impl Growth {
    pub fn bytes(&self) -> usize {
        self.0
    }

    pub fn add(&mut self, bytes: usize) -> Result<(), String> {
        self.0 = self.0.saturating_add(bytes);
        if self.0 > MAX_WORK_SIZE {
            return Err(format!(
                "it comes to more than the {MAX_WORK_SIZE} bytes that a ManifestWork holds; split it, or shorten the values in it"
            ));
        }
        Ok(())
    }
}

/// The size of a list of manifests so far.
#[derive(Default)]
pub struct Total(usize);

impl Total {
    pub fn add_manifest(&mut self, bytes: usize) -> Result<(), String> {
        Growth::default().add(bytes)?;
        self.0 += bytes;
        if self.0 > MAX_TOTAL_SIZE {
            return Err(format!(
                "with it, the manifests come to more than {MAX_TOTAL_SIZE} bytes; split the add-on"
            ));
        }
        Ok(())
    }
}
