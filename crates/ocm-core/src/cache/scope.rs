//! Which objects of a kind to list or watch. The server does the selecting.

use crate::{Meta, Text};

const LARGEST_PAGE: u16 = 500;

#[derive(Clone, Debug, Default)]
pub struct Scope {
    namespace: Text,
    name: Option<Text>,
    label: Option<(Text, Option<Text>)>,
    metadata_only: bool,
    page_size: Option<u16>,
}

impl Scope {
    pub fn all() -> Self {
        Self::default()
    }

    pub fn in_namespace(self, namespace: impl Into<Text>) -> Self {
        Self {
            namespace: namespace.into(),
            ..self
        }
    }

    pub fn named(self, name: impl Into<Text>) -> Self {
        Self {
            name: Some(name.into()),
            ..self
        }
    }

    /// Objects that have this label, with any value.
    pub fn with_label(self, key: &str) -> Self {
        Self {
            label: Some((key.into(), None)),
            ..self
        }
    }

    pub fn with_label_value(self, key: &str, value: impl Into<Text>) -> Self {
        Self {
            label: Some((key.into(), Some(value.into()))),
            ..self
        }
    }

    /// The server sends nothing but metadata.
    pub fn metadata_only(self) -> Self {
        Self {
            metadata_only: true,
            ..self
        }
    }

    /// For objects that are large as a rule. It matters where the server cannot stream a list.
    pub fn in_pages_of(self, objects: u16) -> Self {
        Self {
            page_size: Some(objects),
            ..self
        }
    }

    pub(crate) fn page_size(&self) -> u16 {
        self.page_size.unwrap_or(LARGEST_PAGE)
    }

    pub(crate) fn namespace(&self) -> &str {
        &self.namespace
    }

    pub(crate) fn label_selector(&self) -> String {
        match &self.label {
            None => String::new(),
            Some((key, None)) => key.to_string(),
            Some((key, Some(value))) => format!("{key}={value}"),
        }
    }

    pub(crate) fn field_selector(&self) -> String {
        self.name
            .as_ref()
            .map(|name| format!("metadata.name={name}"))
            .unwrap_or_default()
    }

    pub(crate) fn accept(&self, partial_kind: &str) -> String {
        if self.metadata_only {
            format!("application/json;as={partial_kind};g=meta.k8s.io;v=v1")
        } else {
            "application/json".to_owned()
        }
    }

    pub(crate) fn contains(&self, meta: &Meta) -> bool {
        (self.namespace.is_empty() || self.namespace == meta.namespace)
            && self.name.as_ref().is_none_or(|name| *name == meta.name)
            && self.label.as_ref().is_none_or(|(key, wanted)| {
                meta.labels
                    .get(key)
                    .is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
            })
    }
}
