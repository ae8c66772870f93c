//! An object's uid. No two are equal, so unlike other texts it gains nothing from being shared.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};
use uuid::Uuid;

use crate::Text;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "Option<String>")]
pub enum Uid {
    /// As the API server makes them.
    Usual(Uuid),
    /// An owner reference can hold any text, which must be sent back as it came.
    Other(Text),
}

impl Uid {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Default for Uid {
    fn default() -> Self {
        Self::Other(Text::default())
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        match Uuid::try_parse(text) {
            Ok(id) if id.hyphenated().encode_lower(&mut Uuid::encode_buffer()) == text => {
                Self::Usual(id)
            }
            _ => Self::Other(text.into()),
        }
    }
}

impl From<Option<String>> for Uid {
    fn from(text: Option<String>) -> Self {
        text.as_deref().unwrap_or_default().into()
    }
}

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Usual(id) => id.fmt(f),
            Self::Other(text) => text.fmt(f),
        }
    }
}

impl Serialize for Uid {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn any_uid_comes_back_as_it_was_spelt() {
        let usual = "0b1e5c3a-7d2f-4e89-9a46-c1d2e3f40516";
        assert!(matches!(Uid::from(usual), Uid::Usual(_)));
        for text in [
            usual,
            &usual.to_uppercase(),
            &usual.replace('-', ""),
            "u",
            "",
        ] {
            assert_eq!(json!(Uid::deserialize(json!(text)).unwrap()), text);
        }
    }
}
