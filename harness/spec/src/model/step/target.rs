//! Steps that go through the target.

use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Release {
    #[default]
    Current,
    Previous,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum OperatorFault {
    /// SIGKILL, and its pod is deleted.
    Kill,
    /// Shuts it down, until `heal`.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClusterAction {
    /// The workload stops first, and its data is read back.
    Delete,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// The CA that signs them, which is made when it is first named. The default is `lab`.
    pub issuer: Option<String>,
    /// The CAs that the secrets trust. The default is the issuer alone.
    #[serde(default)]
    pub trust: Vec<String>,
    /// Then runs the target's `certificates.reload`.
    #[serde(default)]
    pub reload: bool,
}
