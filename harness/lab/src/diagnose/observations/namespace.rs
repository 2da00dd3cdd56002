//! An etcd cluster on Kubernetes, and the objects around it.

use super::{Certificates, CoreDns, ListedMember, MemberPod, MemberProbe, PodStatus, SkippedChecks, redaction};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Serialize};

pub(crate) const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct KubernetesCluster {
    pub name: String,
    pub namespace: Namespace,
    pub members: Vec<MemberPod>,
}

/// A namespace in which no pod runs etcd.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct EmptyNamespace {
    pub namespace: Namespace,
    pub pod_count: usize,
    /// The name of the `--target` that described the members to look for.
    pub target: Option<String>,
    /// The other namespaces that do have members, as far as the user may see them.
    pub namespaces_with_members: Vec<String>,
}

/// What all etcd clusters of one namespace share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Namespace {
    pub name: String,
    /// The number of zones that the Kubernetes nodes are in.
    pub zones: usize,
    /// The names of the Services that lack `publishNotReadyAddresses`.
    pub ready_only_services: Vec<String>,
    /// `None` if the budgets could not be listed.
    pub budgets: Option<Vec<DisruptionBudget>>,
    pub operators: Vec<OperatorPod>,
    pub coredns: CoreDns,
    /// The CA with which clients verify the members, from `--cacert` or from the target's Secret.
    pub client_ca: Option<Certificates>,
    /// The checks whose input could not be read from the Kubernetes API.
    pub skipped_checks: SkippedChecks,
}

/// A PodDisruptionBudget.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct DisruptionBudget {
    pub name: String,
    /// The names of the pods that the budget selects, apart from pods that have exited.
    pub selected_pods: Vec<String>,
    pub min_available: Option<IntOrString>,
    pub max_unavailable: Option<IntOrString>,
    /// The message of the budget's `SyncFailed` condition.
    #[serde(serialize_with = "redaction::optional_text")]
    pub sync_error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct OperatorPod {
    pub status: PodStatus,
    /// At most one error for each container.
    pub forbidden_errors: Vec<ForbiddenError>,
}

/// The last `is forbidden` error in the log of an operator's container.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ForbiddenError {
    #[serde(serialize_with = "redaction::text")]
    pub text: String,
    pub logged_at: Timestamp,
    /// The time of the log's last line.
    pub log_ends_at: Timestamp,
    pub log_read_at: Timestamp,
    pub container_is_running: bool,
}

impl KubernetesCluster {
    pub fn member_list(&self) -> &[ListedMember] {
        MemberProbe::newest_member_list(self.members.iter().map(|member| &member.probe))
    }
}
