//! Conformance requirements.

use crate::value::Span;
use schemars::JsonSchema;
use serde::Deserialize;

/// The profile that every target must meet.
pub const CORE: &str = "core";

/// Makes a scenario a conformance requirement. The scenario's `description` states what is required.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    /// A profile and a name, such as `core/leader-loss`.
    pub id: String,
    /// The value of `$(deadline)`, unless the target sets its own deadline for this requirement.
    pub deadline: Span,
    /// The usual running time, which is used to balance shards.
    pub takes: Span,
}

impl Requirement {
    pub fn profile(&self) -> &str {
        Self::profile_of(&self.id)
    }

    /// Returns `core` for `core/leader-loss`.
    pub(crate) fn profile_of(id: &str) -> &str {
        id.split('/').next().unwrap_or(id)
    }
}
