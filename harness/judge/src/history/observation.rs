//! What the harness saw of members, DNS, certificates and pods.

use super::Micros;
use serde::{Deserialize, Serialize};

/// A member's reply to a status request. etcd reads these fields one after another, so during an election `leader` and
/// `term` may not belong together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemberStatus {
    pub cluster: u64,
    pub id: u64,
    /// The leader's ID, or 0 if the member knows of no leader.
    pub leader: u64,
    pub term: u64,
    pub revision: i64,
    pub learner: bool,
    pub version: String,
    /// The alarms and other errors that etcd reports in its status.
    pub errors: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    pub id: u64,
    /// Empty until the member has started.
    pub name: String,
    pub peer_urls: Vec<String>,
    pub learner: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DnsProbe {
    /// The name that was looked up. For PTR, this is the address.
    pub name: String,
    /// `A`, `AAAA`, `PTR`, `SRV` or `TXT`.
    pub kind: String,
    /// The member whose name or address was asked about.
    pub member: Option<String>,
    /// `NOERROR`, `NXDOMAIN`, `SERVFAIL`, `REFUSED` or `TIMEOUT`.
    pub code: String,
    pub answers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TlsProbe {
    pub member: String,
    /// `client` or `peer`.
    pub port: String,
    /// The certificate that was presented, such as `client`, `none` or `stranger`.
    pub identity: String,
    /// Why the connection was refused, or `None` if it was accepted.
    pub refusal: Option<String>,
}

impl TlsProbe {
    /// Whether the probe presented a certificate that the port should accept. Other probes are meant to be refused.
    pub fn has_valid_identity(&self) -> bool {
        self.identity == "client" || self.identity == self.port
    }
}

/// The public facts of a certificate that a member served.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Certificate {
    pub member: String,
    /// `client` or `peer`.
    pub port: String,
    pub fingerprint: String,
    pub issuer: String,
    pub dns_names: Vec<String>,
    pub addresses: Vec<String>,
    /// The extended key usages: `server`, `client` or both.
    pub usages: Vec<String>,
    /// Negative if the certificate has expired.
    pub seconds_left: i64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pod {
    pub name: String,
    pub role: Role,
    pub node: Option<String>,
    pub address: Option<String>,
    pub state: PodState,
    pub restarts: u32,
    /// Why the pod is not running, in Kubernetes' words.
    pub reason: Option<String>,
    /// Whether the pod mounts a persistent volume.
    pub persistent: bool,
}

/// Kubernetes' word for a container that the kernel has killed for lack of memory.
pub const OOM_KILLED: &str = "OOMKilled";

impl Pod {
    /// Whether the latest container that ended was killed for lack of memory.
    pub fn ran_out_of_memory(&self) -> bool {
        self.reason.as_ref().is_some_and(|reason| reason.contains(OOM_KILLED))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
pub enum PodState {
    Pending,
    /// Its containers run, but it is not ready. A member in the `containers` lab never goes on to `Ready`.
    Running,
    Ready,
    /// A container has exited, and the kubelet will start it again.
    Crashing,
    Terminating,
    Exited,
    /// The pod has been deleted.
    Gone,
}

impl PodState {
    /// Whether the pod's containers run, whether or not the pod is ready.
    pub fn is_running(self) -> bool {
        matches!(self, Self::Running | Self::Ready)
    }

    /// Whether a container has exited, whether or not it will be started again.
    pub fn has_exited(self) -> bool {
        matches!(self, Self::Exited | Self::Crashing)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Member,
    Dns,
    /// An operator, an API server, a command: anything else in the lab.
    Other,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FinalMembers {
    /// When the wait for the members began.
    pub since: Micros,
    pub serving: Vec<String>,
    /// Members that did not serve, as the scenario expects.
    pub expected_down: Vec<String>,
    /// Members that should have served, and did not.
    pub down: Vec<DownMember>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct DownMember {
    pub name: String,
    /// What was seen instead of a reply. For a member that exited, this text quotes the last error in the member's log.
    pub saw: String,
    /// True if the process had exited and nothing would restart it, which a slow host cannot explain.
    pub exited: bool,
}

/// What the kernel's scheduler counted for one member during the `period` that ends at the record's time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MemberWaits {
    pub member: String,
    pub period: Micros,
    /// CPU time, summed over its threads.
    pub ran: Micros,
    /// The time for which threads were ready to run and had no CPU, summed over its threads.
    pub for_cpu: Micros,
    /// The time for which a thread was blocked on the disk, counting only waits of 100 ms or more.
    pub for_disk: Micros,
    /// Whether a thread had to read one of its pages from the disk, as it does after a memory limit has evicted the page.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub had_major_faults: bool,
}

/// A named explanation of a failure.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cause {
    pub name: String,
    pub evidence: String,
    pub fix: String,
    /// The names of the failed checks that it explains. It is empty in a diagnosis, and in a report that does not say.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pod_state_is_read_and_written_as_saved_histories_spell_it() {
        for name in ["Pending", "Running", "Ready", "Crashing", "Terminating", "Exited", "Gone"] {
            let state: PodState = serde_json::from_value(name.into()).unwrap();
            assert_eq!(serde_json::to_value(state).unwrap(), name);
            assert_eq!(state.to_string(), name);
            assert_eq!(name.parse(), Ok(state));
        }
    }
}
