//! Scenario and target files: their types, strict parsing with line numbers, validation and schema.
//!
//! A file goes from text to a [`node`] tree, has its values filled in, and is then held against the JSON schema of its
//! Rust type. Unlike serde, that walk reports every mistake and not just the first.

mod capability;
mod conform;
mod draft;
mod expect;
mod ineffective;
mod kind_config;
mod load;
mod load_target;
mod manifest;
mod memo;
mod node;
mod plan;
mod problem;
mod requirement;
mod scenario;
mod schema;
pub mod secrets;
mod selector;
mod shown;
mod size;
mod source;
mod span;
mod step;
mod target;
mod validate;
mod values;
mod variants;
mod version;

pub use capability::{Capability, LabKind};
pub use draft::Draft;
pub use expect::*;
pub use ineffective::{EffectTracker, Ineffective, ineffective_heals};
pub use kind_config::KindConfig;
pub use load::{ClusterFacts, Loader, Names};
pub use node::parse_yaml;
pub use plan::{Plan, PlannedStep};
pub use problem::{Problem, suggest};
pub use requirement::{CORE, Requirement, Skip};
pub use scenario::*;
pub use schema::{scenario_schema, target_schema};
pub use selector::Selector;
pub use size::Size;
pub use source::{Bundle, Source};
pub use span::Span;
pub use step::*;
pub use target::*;
pub use version::Version;

/// The Kubernetes namespace of a scenario. The `containers` lab uses it in its members' names too.
pub const NAMESPACE: &str = "quorate";

/// The same in a user's cluster, which may have a `quorate` of its own.
pub const GUEST_NAMESPACE: &str = "quorate-run";

/// The cluster domain, unless a scenario has another.
pub const DOMAIN: &str = "cluster.local";

/// How long a workload's client waits for a reply.
pub const CALL_LIMIT: std::time::Duration = std::time::Duration::from_secs(2);
