//! What scenario and target files can say, and the [`Plan`] that a loaded scenario becomes.

mod capability;
mod draft;
mod expect;
mod kind_config;
mod plan;
mod requirement;
mod scenario;
mod schema;
mod step;
mod target;

pub use capability::{Capability, LabKind};
pub use draft::Draft;
pub use expect::*;
pub use kind_config::KindConfig;
pub(crate) use plan::{Origin, Override, TargetFile, Written};
pub use plan::{Plan, PlannedStep};
pub use requirement::{CORE, Requirement, Skip};
pub(crate) use requirement::{ids, inherit, lacking, profile, set_rejoin_deadline};
pub use scenario::*;
pub use schema::{scenario_schema, target_schema};
pub use step::*;
pub use target::*;

/// The Kubernetes namespace of a scenario. The `containers` lab uses it in its members' names too.
pub const NAMESPACE: &str = "quorate";

/// The same in a user's cluster, which may have a `quorate` of its own.
pub const GUEST_NAMESPACE: &str = "quorate-run";

/// The cluster domain, unless a scenario has another.
pub const DOMAIN: &str = "cluster.local";

/// How long a workload's client waits for a reply.
pub const CALL_LIMIT: std::time::Duration = std::time::Duration::from_secs(2);
