//! How a step or a condition chooses members.

use crate::problem::suggest;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use std::{borrow::Cow, str::FromStr};
use strum::IntoEnumIterator;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, strum::Display, strum::EnumIter)]
#[serde(try_from = "String")]
#[strum(serialize_all = "kebab-case")]
pub enum Selector {
    Leader,
    /// One follower, chosen at random.
    Follower,
    Followers,
    /// The leader, and just enough followers to make a majority.
    Majority,
    /// As many followers as the cluster can lose and still have a quorum.
    Minority,
    All,
    /// The members on the node that has the most members.
    Crowded,
    /// The members that the latest fault or change acted on.
    Last,
    /// One member that responds and is not in `last`, chosen at random. This works without a leader.
    Survivor,
    /// `etcd-N`. Members are numbered from 0, in the order of their names.
    #[strum(to_string = "etcd-{0}")]
    Member(usize),
}

impl Selector {
    /// Marks a selector in the JSON schema.
    pub(crate) const FORMAT: &str = "member-selector";

    /// Returns every selector's name. `etcd-0` stands for all numbered members.
    fn examples() -> Vec<String> {
        Self::iter().map(|selector| selector.to_string()).collect()
    }

    /// Returns the size of the smallest cluster in which the selector chooses a member.
    pub(crate) fn min_cluster_size(self) -> usize {
        match self {
            Self::Leader | Self::Majority | Self::All | Self::Crowded | Self::Last | Self::Survivor => 1,
            Self::Follower | Self::Followers => 2,
            Self::Minority => 3,
            Self::Member(index) => index.saturating_add(1),
        }
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if let Ok(index) = text.strip_prefix("etcd-").unwrap_or(text).parse() {
            return Ok(Self::Member(index));
        }
        Self::iter()
            .find(|selector| selector.to_string() == text)
            .ok_or_else(|| format!("`{text}` names no member; {}", suggest(text, Self::examples())))
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl JsonSchema for Selector {
    fn schema_name() -> Cow<'static, str> {
        "Members".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "format": Self::FORMAT, "examples": Self::examples()})
    }
}
