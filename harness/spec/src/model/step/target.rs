//! Steps that go through the target.

use crate::value::Span;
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
    /// Deletes every member's pod at once, gracefully.
    Restart,
    /// Scales the cluster to zero members, and waits until their pods are gone.
    Stop,
    /// Scales a stopped cluster back to its size.
    Start,
    /// Deletes the cluster, and creates it again over the volumes that are left. It must come back with all of its
    /// data, or with none.
    Recreate,
    /// Deletes the cluster and every volume. Only the S3 store is left.
    Destroy,
    /// Creates a destroyed cluster again, from its backup in the S3 store.
    Restore,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StoreFault {
    /// The store is shut down, and refuses connections.
    Down,
    /// The store answers every upload with an error. It still serves downloads.
    Full,
    /// The store accepts connections, and never answers.
    Hung,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct S3Backup {
    /// The target must report the backup's outcome within this time.
    pub within: Span,
    /// The target must report that the backup has failed.
    #[serde(default)]
    pub fails: bool,
    /// `cluster: restore` must bring back the data of this backup. The workload changes nothing from now until the
    /// cluster is destroyed, so that a target that backs up continuously restores the same data.
    #[serde(default)]
    pub restore_point: bool,
    /// For this long, a backup that the target reports as failed is followed by a request for another.
    pub retry_for: Option<Span>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct KillJoiner {
    /// The new member's pod must be on a node within this time.
    pub within: Span,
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
