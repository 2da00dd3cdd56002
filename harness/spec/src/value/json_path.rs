//! A JSONPath, as a target file gives it.

use jsonpath_rust::JsonPath as _;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;
use std::{borrow::Cow, str::FromStr};

/// A JSONPath in kubectl's syntax, such as `.status.conditions[?(@.type=="Available")].status`.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct JsonPath(String);

impl JsonPath {
    /// Marks a JSONPath in the JSON schema.
    pub(crate) const FORMAT: &str = "json-path";

    /// Returns the values in `object` that the path matches, other than nulls. A matched list is replaced by its items.
    pub fn find<'a>(&self, object: &'a Value) -> Vec<&'a Value> {
        let items = |found: &'a Value| found.as_array().map_or(std::slice::from_ref(found), Vec::as_slice);
        let matches = object.query(&self.0).unwrap_or_default();
        matches.into_iter().flat_map(items).filter(|found| !found.is_null()).collect()
    }
}

impl std::fmt::Display for JsonPath {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The leading `$` is left out, as in kubectl.
        f.write_str(&self.0[1..])
    }
}

impl FromStr for JsonPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // The parser recurses, and takes time that doubles with each level of brackets.
        const MAX_BRACKETS: usize = 8;
        let path = format!("${}", text.trim_start_matches(['{', '$']).trim_end_matches('}'));
        let brackets = path.matches(['[', '(']).count();
        if brackets > MAX_BRACKETS || jsonpath_rust::parser::parse_json_path(&path).is_err() {
            let advice = "write it like `.status.readyReplicas`";
            return Err(format!("`{text}` is not a JSONPath with at most {MAX_BRACKETS} brackets; {advice}"));
        }
        Ok(Self(path))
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
