//! Where to find each fact in the status that a target reports.

use crate::value::JsonPath;
use schemars::JsonSchema;
use serde::Deserialize;

/// The object that holds the target's status, and the JSONPath of each field that it reports.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Status {
    pub kind: String,
    pub name: String,
    /// Whether the cluster has a quorum.
    pub available: Option<Flag>,
    /// The number of etcd members.
    pub size: Option<JsonPath>,
    /// The number of members that serve.
    pub ready_count: Option<JsonPath>,
    /// The names of the members that serve.
    pub ready: Option<JsonPath>,
    /// The names of members that do not serve.
    pub unready: Option<JsonPath>,
    /// The release of etcd that the members run.
    pub version: Option<JsonPath>,
    /// The leader's name, or its ID in hexadecimal.
    pub leader: Option<JsonPath>,
    /// The cluster's ID in hexadecimal.
    pub cluster_id: Option<JsonPath>,
    pub members: Option<MemberClaims>,
}

impl Status {
    /// Whether the target gives a path for any field other than `unready`.
    pub fn has_claims(&self) -> bool {
        let Self { available, size, ready_count, ready, version, leader, cluster_id, members, .. } = self;
        members.is_some()
            || available.is_some()
            || [size, ready_count, ready, version, leader, cluster_id].iter().any(|path| path.is_some())
    }
}

/// A list in the status that has an entry for each member. `each` is the path of the list, and the other paths are
/// relative to one entry.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberClaims {
    pub each: JsonPath,
    pub name: JsonPath,
    /// The member's ID in hexadecimal.
    pub id: Option<JsonPath>,
    pub ready: Option<Flag>,
    pub leader: Option<Flag>,
    pub learner: Option<Flag>,
    pub version: Option<JsonPath>,
}

/// A field that says yes or no.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Flag {
    /// The path of a field that holds true or false.
    Boolean(JsonPath),
    Text(TextFlag),
}

/// A field that says yes by holding a certain text.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextFlag {
    pub path: JsonPath,
    pub equals: String,
}

impl Flag {
    pub fn path(&self) -> &JsonPath {
        let (Self::Boolean(path) | Self::Text(TextFlag { path, .. })) = self;
        path
    }

    /// Whether the field says yes if it holds `text`.
    pub fn is_set_by(&self, text: &str) -> bool {
        match self {
            Self::Boolean(_) => text.eq_ignore_ascii_case("true"),
            Self::Text(flag) => text == flag.equals,
        }
    }
}
