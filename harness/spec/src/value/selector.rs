//! Which members a step is aimed at.

use crate::problem::suggest;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use std::{borrow::Cow, fmt, str::FromStr};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub enum Selector {
    Leader,
    /// One follower, chosen by the seed.
    Follower,
    Followers,
    /// The fewest members that make a majority, the leader among them.
    Majority,
    /// As many followers as the cluster can spare.
    Minority,
    All,
    /// Those on the node that has the most.
    Crowded,
    /// Those that the latest fault was aimed at.
    Last,
    /// One that answers and that the latest fault spared, chosen by the seed. It needs no leader.
    Survivor,
    /// `etcd-N`: counted from 0, in the order of the members' names.
    Member(usize),
}

const WORDS: [(&str, Selector); 9] = [
    ("leader", Selector::Leader),
    ("follower", Selector::Follower),
    ("followers", Selector::Followers),
    ("majority", Selector::Majority),
    ("minority", Selector::Minority),
    ("all", Selector::All),
    ("crowded", Selector::Crowded),
    ("last", Selector::Last),
    ("survivor", Selector::Survivor),
];

impl Selector {
    pub(crate) const FORMAT: &str = "member-selector";

    fn examples() -> Vec<&'static str> {
        WORDS.iter().map(|(word, _)| *word).chain(["etcd-0"]).collect()
    }
}

impl FromStr for Selector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = WORDS.iter().find(|(word, _)| *word == text).map(|(_, selector)| *selector);
        word.or_else(|| text.strip_prefix("etcd-").unwrap_or(text).parse().ok().map(Self::Member))
            .ok_or_else(|| format!("`{text}` names no member; {}", suggest(text, Self::examples())))
    }
}

impl TryFrom<String> for Selector {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Member(index) => write!(f, "etcd-{index}"),
            _ => WORDS.iter().filter(|(_, selector)| selector == self).try_for_each(|(word, _)| f.write_str(word)),
        }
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
