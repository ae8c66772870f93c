//! Image mirrors, from an AddOnDeploymentConfig or a cluster's annotation.

use ocm_core::api::list;
use serde::Deserialize;

/// On a ManagedCluster: `{"registries":[{"source":…,"mirror":…}]}`.
pub const IMAGE_REGISTRIES_ANNOTATION: &str = "open-cluster-management.io/image-registries";

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct Mirrors(#[serde(deserialize_with = "list")] Vec<Mirror>);

// Go reads the annotation's keys in any case, so capitalised ones are in use.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Mirror {
    #[serde(alias = "Source")]
    source: String,
    #[serde(alias = "Mirror")]
    mirror: String,
}

impl Mirrors {
    pub fn from_annotation(annotation: &str) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        struct Annotation {
            #[serde(default, alias = "Registries")]
            registries: Mirrors,
        }
        if annotation.is_empty() {
            return Ok(Self::default());
        }
        let annotation: Option<Annotation> = serde_json::from_str(annotation)?;
        Ok(annotation.unwrap_or_default().registries)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The image as the last mirror that changes it would have it, if any does.
    pub fn rewrite(&self, image: &str) -> Option<String> {
        self.0
            .iter()
            .rev()
            .filter_map(|mirror| mirror.rewrite(image))
            .find(|rewritten| rewritten != image)
    }
}

impl Mirror {
    fn rewrite(&self, image: &str) -> Option<String> {
        const SEPARATORS: [char; 3] = ['/', ':', '@'];
        let [source, mirror] =
            [&self.source, &self.mirror].map(|name| name.strip_suffix('/').unwrap_or(name));
        if source.is_empty() {
            let slash = if mirror.is_empty() { "" } else { "/" };
            return Some(format!("{mirror}{slash}{}", image.rsplit('/').next()?));
        }
        // Upstream's `OverrideImage` also matches half a name: `quay.io/a` in `quay.io/ab`.
        let rest = image.strip_prefix(source)?;
        (rest.is_empty() || rest.starts_with(SEPARATORS) || source.ends_with(SEPARATORS))
            .then(|| format!("{mirror}{rest}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewrite(pairs: &[(&str, &str)], image: &str) -> Option<String> {
        let mirrors = pairs.iter().map(|&(source, mirror)| Mirror {
            source: source.into(),
            mirror: mirror.into(),
        });
        Mirrors(mirrors.collect()).rewrite(image)
    }

    #[test]
    fn a_source_matches_whole_names_only() {
        for (source, mirror, image, wanted) in [
            ("quay.io/a/", "m/", "quay.io/a/x:1", Some("m/x:1")),
            ("quay.io/a", "m", "quay.io/a:1", Some("m:1")),
            ("quay.io/a", "m", "quay.io/a@sha256:0", Some("m@sha256:0")),
            ("quay.io/a:", "m:", "quay.io/a:1", Some("m:1")),
            ("quay.io/a", "m", "quay.io/a", Some("m")),
            ("quay.io/a", "m", "quay.io/ab/x", None),
            ("docker.io", "m", "nginx", None),
            ("", "m", "quay.io/a/x:1", Some("m/x:1")),
            ("", "", "quay.io/a/x:1", Some("x:1")),
        ] {
            let rewritten = rewrite(&[(source, mirror)], image);
            assert_eq!(rewritten.as_deref(), wanted, "{source} {image}");
        }
    }

    #[test]
    fn the_last_mirror_to_change_the_original_wins() {
        let mirrors = [("a", "b"), ("a", "c"), ("c", "d"), ("a", "a")];
        assert_eq!(rewrite(&mirrors, "a/x").unwrap(), "c/x");
    }

    #[test]
    fn reads_the_annotation_as_go_does() {
        for annotation in ["", "null", "{}", r#"{"registries":null}"#] {
            assert!(Mirrors::from_annotation(annotation).unwrap().is_empty());
        }
        let mirrors = Mirrors::from_annotation(r#"{"Registries":[{"Mirror":"m"}]}"#).unwrap();
        assert_eq!(mirrors.rewrite("a/x").unwrap(), "m/x");
        assert!(Mirrors::from_annotation("quay.io=m").is_err());
    }
}
