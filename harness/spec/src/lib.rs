//! Scenario and target files: their types, strict parsing with line numbers, validation and schema.
//!
//! [`Loader`] parses a file into a YAML tree, applies overrides, substitutes `$(name)`, and checks the tree against the
//! JSON schema of its Rust type. It then validates the result, and returns a [`Plan`] for each case. Unlike serde, it
//! reports every mistake, and not only the first.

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
pub use value::{Cpu, JsonPath, Selector, Size, Span, Version};
pub use yaml::{Bundle, Source, parse_yaml};
