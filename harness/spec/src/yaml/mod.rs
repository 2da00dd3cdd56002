//! YAML files as trees with line numbers: reading them, substituting `$(name)`, and checking them against a schema.

mod node;
mod schema_check;
mod source;
mod values;

pub use node::parse_yaml;
pub(crate) use node::{Entry, MOST_DEPTH, Node, Shape, document, documents, of_flag, only};
pub(crate) use schema_check::{decode, schema_of};
pub(crate) use source::missing;
pub use source::{Bundle, Source};
pub(crate) use values::{Values, assign};
