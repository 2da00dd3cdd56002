//! Scenario and target files: their types, strict parsing with line numbers, validation and schema.
//!
//! A file goes from text to a YAML tree, has its values filled in, and is then held against the JSON schema of its
//! Rust type. Unlike serde, that walk reports every mistake and not just the first.

mod ineffective;
mod load;
mod model;
mod problem;
pub mod secrets;
mod validate;
mod value;
mod yaml;

pub use ineffective::{EffectTracker, Ineffective, ineffective_heals};
pub use load::{ClusterFacts, Loader};
pub use model::*;
pub use problem::{Problem, suggest};
pub use validate::Names;
pub use value::{JsonPath, Selector, Size, Span, Version};
pub use yaml::{Bundle, Source, parse_yaml};
