//! Turns a YAML tree into a Rust value.

use crate::problem::Problems;
use crate::secrets;
use crate::yaml::{self, Node};
use serde::de::DeserializeOwned;
use serde_json::Value;

/// Like [`yaml::decode`], but first remembers the secrets in `node`, because a message about a mistake may quote one.
pub(super) fn decode<T: DeserializeOwned>(
    schema: &Value,
    name: &str,
    node: &Node,
    problems: &mut Problems,
) -> Option<T> {
    secrets::remember_in_node(node);
    yaml::decode(schema, name, node, problems)
}
