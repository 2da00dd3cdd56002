//! A JSONPath, as a target file gives it.

use jsonpath_rust::JsonPath as _;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;
use std::{borrow::Cow, str::FromStr};

/// As kubectl takes it, such as `.status.conditions[?(@.type=="Available")].status`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct JsonPath(String);

impl JsonPath {
    pub(crate) const FORMAT: &str = "json-path";

    /// All that it matches. A list stands for its items.
    pub fn find<'a>(&self, object: &'a Value) -> Vec<&'a Value> {
        let items = |found: &'a Value| found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice);
        object.query(&self.0).into_iter().flatten().flat_map(items).filter(|found| !found.is_null()).collect()
    }
}

impl std::fmt::Display for JsonPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0[1..])
    }
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The parser recurses, and takes time that doubles with each level of brackets.
        const MOST_BRACKETS: usize = 8;
        let path = format!("${}", text.trim_start_matches(['{', '$']).trim_end_matches('}'));
        let sound =
            path.matches(['[', '(']).count() <= MOST_BRACKETS && jsonpath_rust::parser::parse_json_path(&path).is_ok();
        sound.then_some(Self(path)).ok_or(format!(
            "`{text}` is not a JSONPath with at most {MOST_BRACKETS} brackets; write it like `.status.readyReplicas`"
        ))
    }
}

impl TryFrom<String> for JsonPath {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl JsonSchema for JsonPath {
    fn schema_name() -> Cow<'static, str> {
        "JsonPath".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": Self::FORMAT, "examples": [".status.readyReplicas"]})
    }
}
