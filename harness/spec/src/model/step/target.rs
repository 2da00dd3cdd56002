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
    /// Sends SIGKILL to the operator, and deletes its pod.
    Kill,
    /// Shuts the operator down, until `heal`.
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ClusterAction {
    /// Stops the workload and reads its data back, and then deletes the cluster.
    Delete,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// The name of the CA that signs the certificates. A CA is created the first time that it is named. The default is
    /// `lab`.
    pub issuer: Option<String>,
    /// The names of the CAs to trust. The default is only the issuer.
    #[serde(default)]
    pub trust: Vec<String>,
    /// Afterwards, runs the target's `certificates.reload` steps.
    #[serde(default)]
    pub reload: bool,
}
