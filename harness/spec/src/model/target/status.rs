//! Where a target's status makes each of its claims.

use crate::value::JsonPath;
use schemars::JsonSchema;
use serde::Deserialize;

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
