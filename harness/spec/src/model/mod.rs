//! What scenario and target files can say, and the [`Plan`] that a loaded scenario becomes.

mod capability;
mod draft;
mod expect;
mod kind_config;
mod plan;
mod requirement;
mod scenario;
mod schema;
mod skip;
mod step;
mod target;
mod workload;

pub use capability::{Capability, LabKind};
pub use draft::Draft;
pub use expect::*;
pub use kind_config::KindConfig;
pub(crate) use plan::{Origin, Override, ScenarioYaml, TargetFile};
pub use plan::{Plan, PlannedStep, PlannedTarget};
pub use requirement::{CORE, Requirement};
pub use scenario::*;
pub use schema::{scenario_schema, target_schema};
pub use skip::Skip;
pub(crate) use skip::missing_target_key;
pub use step::*;
pub use target::*;
pub use workload::*;

/// The Kubernetes namespace of a scenario. The `containers` lab uses it in its members' names too.
pub const NAMESPACE: &str = "quorate";

/// A scenario's namespace in a user's cluster, where the namespace `quorate` may already be in use.
pub const GUEST_NAMESPACE: &str = "quorate-run";

/// The default cluster domain.
pub const DOMAIN: &str = "cluster.local";

/// How long a workload's client waits for a reply.
pub const CALL_LIMIT: std::time::Duration = std::time::Duration::from_secs(2);

/// The measure of the outages that a client of the target's Service sees.
pub(crate) const SERVICE_OUTAGE: &str = "service-outage";
