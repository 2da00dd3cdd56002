//! Where a target's status makes each of its claims.

use jsonpath_rust::JsonPath as _;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use serde_json::Value;
use std::{borrow::Cow, str::FromStr};

/// The object that has the status, and a path in it for each claim that it makes.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Status {
    pub kind: String,
    pub name: String,
    /// Whether the cluster has a quorum.
    pub available: Option<JsonPath>,
    /// How many members etcd has.
    pub size: Option<JsonPath>,
    /// How many of them serve.
    pub ready_count: Option<JsonPath>,
    /// The names of those that serve.
    pub ready: Option<JsonPath>,
    /// Names of members that do not.
    pub unready: Option<JsonPath>,
    /// The release of etcd that they run.
    pub version: Option<JsonPath>,
    /// The leader's name, or its ID in hexadecimal.
    pub leader: Option<JsonPath>,
    /// In hexadecimal.
    pub cluster_id: Option<JsonPath>,
    pub members: Option<MemberClaims>,
}

impl Status {
    pub fn has_claims(&self) -> bool {
        let Self { available, size, ready_count, ready, version, leader, cluster_id, members, .. } = self;
        members.is_some()
            || [available, size, ready_count, ready, version, leader, cluster_id].iter().any(|path| path.is_some())
    }
}

/// A list with an entry for each member. All paths but `each` start at an entry.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberClaims {
    pub each: JsonPath,
    pub name: JsonPath,
    /// In hexadecimal.
    pub id: Option<JsonPath>,
    pub ready: Option<JsonPath>,
    pub leader: Option<JsonPath>,
    pub learner: Option<JsonPath>,
    pub version: Option<JsonPath>,
}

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
