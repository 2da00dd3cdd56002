//! YAML files as trees with line numbers: reading them, substituting `$(name)`, and checking them against a schema.

mod assign;
mod node;
mod reader;
mod schema_check;
mod schema_form;
mod source;
mod values;

pub(crate) use assign::assign;
pub(crate) use node::{Content, Entry, Node};
pub use reader::parse_yaml;
pub(crate) use reader::{parse_document, parse_documents, parse_flag_value, single_document};
pub(crate) use schema_check::{decode, schema_of};
pub(crate) use source::missing_file_message;
pub use source::{Bundle, Source};
pub(crate) use values::Values;
