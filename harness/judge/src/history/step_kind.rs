//! What the judge can tell from the recorded text of a step, such as `pause: leader`.

use super::Text;
use std::fmt;

const DELETE_CLUSTER: &str = "cluster: delete";
const STOP_CLUSTER: &str = "cluster: stop";
const START_CLUSTER: &str = "cluster: start";
const DESTROY_CLUSTER: &str = "cluster: destroy";
const RESTORE_CLUSTER: &str = "cluster: restore";
const RECREATE_CLUSTER: &str = "cluster: recreate";

/// The steps that the judge tells apart. Each displays as the start of its step's text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StepKind {
    /// Installs the cluster, and waits for its members.
    SetUp,
    Pause,
    StallDisk,
    Upgrade,
    Scale,
    RemoveMember,
    Snapshot,
    Restore,
    /// Deletes the objects of a manifest.
    Delete,
    /// Deletes the etcd cluster, so that no member is expected to run afterwards.
    DeleteCluster,
    /// Leaves the cluster with no members until a later step. `cluster: destroy` is also of this kind.
    StopCluster,
    /// Brings a stopped cluster back. `cluster: restore` is also of this kind.
    StartCluster,
    /// Deletes the cluster, and creates it again over its old volumes.
    RecreateCluster,
    /// Any other step, with its YAML key.
    Other(Text),
}

impl StepKind {
    pub fn of(step_text: &str) -> StepKind {
        let key = step_text.split_once(':').map_or(step_text, |(key, _)| key);
        match key {
            "set up" => Self::SetUp,
            "pause" => Self::Pause,
            "stall-disk" => Self::StallDisk,
            "upgrade" => Self::Upgrade,
            "scale" => Self::Scale,
            "remove-member" => Self::RemoveMember,
            "snapshot" => Self::Snapshot,
            "restore" => Self::Restore,
            "delete" => Self::Delete,
            "cluster" if step_text == DELETE_CLUSTER => Self::DeleteCluster,
            "cluster" if [STOP_CLUSTER, DESTROY_CLUSTER].contains(&step_text) => Self::StopCluster,
            "cluster" if [START_CLUSTER, RESTORE_CLUSTER].contains(&step_text) => Self::StartCluster,
            "cluster" if step_text == RECREATE_CLUSTER => Self::RecreateCluster,
            other => Self::Other(other.into()),
        }
    }

    pub(crate) fn may_stop_members(&self) -> bool {
        !matches!(self, Self::Other(key) if ["expect", "wait", "put", "get", "del", "txn", "watch"].contains(&&**key))
    }

    /// Whether the step takes members out of service, or brings them back, without a fault.
    pub(crate) fn is_planned_change(&self) -> bool {
        self.stops_every_member()
            || matches!(self, Self::RemoveMember | Self::Scale | Self::Upgrade | Self::StartCluster)
    }

    /// Whether the step asks the target to stop every member.
    pub(crate) fn stops_every_member(&self) -> bool {
        matches!(self, Self::DeleteCluster | Self::StopCluster | Self::RecreateCluster)
    }
}

impl fmt::Display for StepKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SetUp => "set up",
            Self::Pause => "pause",
            Self::StallDisk => "stall-disk",
            Self::Upgrade => "upgrade",
            Self::Scale => "scale",
            Self::RemoveMember => "remove-member",
            Self::Snapshot => "snapshot",
            Self::Restore => "restore",
            Self::Delete => "delete",
            Self::DeleteCluster => DELETE_CLUSTER,
            Self::StopCluster => STOP_CLUSTER,
            Self::StartCluster => START_CLUSTER,
            Self::RecreateCluster => RECREATE_CLUSTER,
            Self::Other(key) => key,
        })
    }
}

/// Guesses whether a step stopped an operator. `StepKind` is not enough for this, because a user's manifest or command
/// can also stop an operator, as in `run: [kubectl, delete, deployment, etcd-operator]`.
pub(crate) fn may_stop_operator(step_text: &str) -> bool {
    step_text.contains("operator") && ["stop", "kill", "delete"].iter().any(|verb| step_text.contains(verb))
}

/// Guesses whether a step deleted the etcd cluster, as `delete: {kind: EtcdCluster}` does.
pub(crate) fn may_delete_cluster(step_text: &str) -> bool {
    step_text.contains("delete") && step_text.to_lowercase().contains("cluster")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_kind_is_read_from_a_step_and_from_its_own_display() {
        for (text, kind) in [
            ("pause: leader", StepKind::Pause),
            ("stall-disk: {members: leader}", StepKind::StallDisk),
            ("upgrade: 3.6.0", StepKind::Upgrade),
            ("scale: 5", StepKind::Scale),
            ("remove-member: last", StepKind::RemoveMember),
            ("delete: {kind: EtcdCluster}", StepKind::Delete),
            ("cluster: delete", StepKind::DeleteCluster),
            ("cluster: stop", StepKind::StopCluster),
            ("cluster: start", StepKind::StartCluster),
            ("cluster: recreate", StepKind::RecreateCluster),
            ("set up: {members: 3}", StepKind::SetUp),
            ("snapshot: backup", StepKind::Snapshot),
            ("restore: backup", StepKind::Restore),
            ("del: /a", StepKind::Other("del".into())),
            ("ensure pause: over", StepKind::Other("ensure pause".into())),
        ] {
            assert_eq!(StepKind::of(text), kind);
            assert_eq!(StepKind::of(&kind.to_string()), kind);
        }
    }
}
