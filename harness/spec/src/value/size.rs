//! Amounts of data as people type them.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;
use std::{borrow::Cow, str::FromStr};

const MAX_BYTES: u64 = 4 << 30;

/// A number of bytes from 1 to 4 GiB, such as `512`, `64KiB`, `64Ki` or `2MB`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl Size {
    /// Marks a size in the JSON schema.
    pub(crate) const FORMAT: &str = "byte-size";
}

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim().parse::<bytesize::ByteSize>().map(|size| size.as_u64()) {
            Ok(bytes @ 1..=MAX_BYTES) => Ok(Self(bytes)),
            Ok(_) => Err(format!("`{text}` is not between 1 byte and {} GiB", MAX_BYTES >> 30)),
            Err(_) => Err(format!("`{text}` is not a number of bytes; write it like `512`, `64KiB` or `2MB`")),
        }
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl JsonSchema for Size {
    fn schema_name() -> Cow<'static, str> {
        "Size".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["string", "integer"], "format": Self::FORMAT, "examples": ["64KiB", "2MB"]})
    }
}
