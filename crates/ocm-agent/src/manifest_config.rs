//! An entry of a ManifestWork's `manifestConfigs`.
//!
//! The CRD's defaults are settled on reading, so an entry equals itself as the API server serves it.

use ocm_core::{
    Text,
    api::{is_default, list},
};
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManifestConfig {
    pub resource_identifier: ResourceIdentifier,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub feedback_rules: Vec<FeedbackRule>,
    #[serde(skip_serializing_if = "is_default")]
    pub update_strategy: Option<UpdateStrategy>,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub condition_rules: Vec<ConditionRule>,
    /// Empty for the default, `Poll`, since older hubs do not know the field.
    #[serde(deserialize_with = "unless_poll", skip_serializing_if = "is_default")]
    pub feedback_scrape_type: Text,
}

fn unless_poll<'de, D: Deserializer<'de>>(from: D) -> Result<Text, D::Error> {
    let text = Text::deserialize(from)?;
    Ok(if text == "Poll" {
        Text::default()
    } else {
        text
    })
}

/// Also the shape of an orphaning rule.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ResourceIdentifier {
    pub group: Text,
    pub resource: Text,
    pub namespace: Text,
    pub name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct FeedbackRule {
    /// `WellKnownStatus` or `JSONPaths`.
    pub r#type: Text,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub json_paths: Vec<JsonPath>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct JsonPath {
    pub name: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub version: Text,
    pub path: Text,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct UpdateStrategy {
    pub r#type: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub server_side_apply: Option<ServerSideApply>,
}

impl Default for UpdateStrategy {
    fn default() -> Self {
        Self {
            r#type: "Update".into(),
            server_side_apply: None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ServerSideApply {
    pub force: bool,
    pub field_manager: Text,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub ignore_fields: Vec<IgnoreField>,
}

impl Default for ServerSideApply {
    fn default() -> Self {
        Self {
            force: false,
            field_manager: "work-agent".into(),
            ignore_fields: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IgnoreField {
    pub condition: Text,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub json_paths: Vec<Text>,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub json_pointers: Vec<Text>,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub jq_path_expressions: Vec<Text>,
}

impl Default for IgnoreField {
    fn default() -> Self {
        Self {
            condition: "OnSpokePresent".into(),
            json_paths: Vec::new(),
            json_pointers: Vec::new(),
            jq_path_expressions: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConditionRule {
    pub condition: Text,
    /// `WellKnownConditions` or `CEL`.
    pub r#type: Text,
    #[serde(deserialize_with = "list", skip_serializing_if = "is_default")]
    pub cel_expressions: Vec<Text>,
    #[serde(skip_serializing_if = "is_default")]
    pub message: Text,
    #[serde(skip_serializing_if = "is_default")]
    pub message_expression: Text,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn an_entry_equals_itself_with_the_servers_defaults() {
        let written = json!({
            "resourceIdentifier": {"resource": "secrets", "name": "a"},
            "updateStrategy": {"serverSideApply": {"ignoreFields": [{"jsonPaths": [".data"]}]}},
            "conditionRules": [{"condition": "Complete", "type": "WellKnownConditions"}],
        });
        let served = json!({
            "resourceIdentifier": {"group": "", "resource": "secrets", "namespace": "", "name": "a"},
            "updateStrategy": {"type": "Update", "serverSideApply": {
                "force": false, "fieldManager": "work-agent",
                "ignoreFields": [{"condition": "OnSpokePresent", "jsonPaths": [".data"]}],
            }},
            "conditionRules": [{
                "condition": "Complete", "type": "WellKnownConditions",
                "celExpressions": null, "message": "", "messageExpression": "",
            }],
            "feedbackScrapeType": "Poll",
        });
        assert_eq!(
            from_value::<ManifestConfig>(written).unwrap(),
            from_value(served).unwrap()
        );
    }
}
