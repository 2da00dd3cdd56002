//! What the collectors saw of one etcd cluster, as serializable data.
//!
//! Serialized observations must not contain a private key, a password or any other secret. They therefore hold selected
//! fields of Kubernetes objects and never a whole object, and free text such as a log is redacted when it is serialized.
//! In memory the text is not redacted, so that redaction cannot affect a diagnosis. Any output that quotes the text
//! must therefore redact it.

mod certificates;
mod coredns;
mod endpoints;
mod member_pod;
mod namespace;
mod probe;
mod redaction;
mod skipped;
mod url;

pub(super) use certificates::{Certificates, Handshake};
pub(super) use coredns::{CoreDns, CoreDnsLog, CoreDnsPod, LogLine};
pub(super) use endpoints::{EndpointCluster, ProbedEndpoint};
pub(super) use member_pod::{
    CaFile, ClientService, DnsLookup, DnsLookups, MemberPod, PodConnection, PodSettings, PodStatus, PortSettings,
    Storage,
};
pub(super) use namespace::{
    DisruptionBudget, EmptyNamespace, ForbiddenError, KubernetesCluster, Namespace, OperatorPod, ZONE_LABEL,
};
pub(super) use probe::{ListedMember, MemberProbe, ProbeFailure, ReadResult, Reads};
pub(super) use skipped::{SkippedChecks, check};
pub(super) use url::Url;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observations {
    format: FormatVersion,
    /// Certificates' validity is calculated from this time.
    pub(super) collected_at: Timestamp,
    pub(super) cluster: ObservedCluster,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ObservedCluster {
    Kubernetes(KubernetesCluster),
    Endpoints(EndpointCluster),
    /// No etcd was found. An operator's pod or log may show why.
    NotFound(EmptyNamespace),
}

impl Observations {
    pub(super) fn new(collected_at: Timestamp, cluster: ObservedCluster) -> Self {
        Self { format: FormatVersion, collected_at, cluster }
    }

    /// Returns the cluster's name, or `None` if no etcd was found.
    pub fn cluster_name(&self) -> Option<&str> {
        match &self.cluster {
            ObservedCluster::Kubernetes(cluster) => Some(&cluster.name),
            ObservedCluster::Endpoints(_) => Some("etcd"),
            ObservedCluster::NotFound(_) => None,
        }
    }
}

/// Serializes as [`FORMAT_VERSION`], and refuses to deserialize from any other number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "u32", try_from = "u32")]
struct FormatVersion;

impl From<FormatVersion> for u32 {
    fn from(_: FormatVersion) -> Self {
        FORMAT_VERSION
    }
}

impl TryFrom<u32> for FormatVersion {
    type Error = String;

    fn try_from(version: u32) -> Result<Self, String> {
        if version == FORMAT_VERSION {
            Ok(Self)
        } else {
            Err(format!("the observations have format {version}, but this Quorate reads only format {FORMAT_VERSION}"))
        }
    }
}
