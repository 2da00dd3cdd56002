//! Durations as people type them.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use std::{borrow::Cow, fmt, str::FromStr, time::Duration};

/// A length of time of at most a day, such as `500ms`, `90s` or `1m30s`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl Span {
    /// Marks a duration in the JSON schema.
    pub(crate) const FORMAT: &str = "time-span";
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let duration = text.trim().parse::<jiff::SignedDuration>().ok().and_then(|span| Duration::try_from(span).ok());
        match duration {
            Some(duration) if duration <= Duration::from_hours(24) => Ok(Self(duration)),
            Some(_) => Err(format!("`{text}` is longer than the limit of 24h")),
            None if text.parse::<u32>().is_ok() => Err(format!("`{text}` has no unit; did you mean `{text}s`?")),
            None => Err(format!("`{text}` is not a duration; write it like `500ms`, `90s` or `1m30s`")),
        }
    }
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.0)
    }
}

impl JsonSchema for Span {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "format": Self::FORMAT, "examples": ["500ms", "90s", "1m30s"]})
    }
}
