//! Everything that one run saw, on one monotonic clock.

mod call;
mod fault_kind;
mod few;
mod file;
mod header;
mod observation;
mod phrases;
mod step_kind;
mod text;
mod timing;

pub use call::*;
pub use fault_kind::{FaultClass, FaultKind, FaultKindName};
pub use few::Few;
pub use file::{ReadError, Writer, stream};
pub use header::*;
pub use observation::*;
pub use phrases::{EvictedPods, ObjectsLeft};
pub use step_kind::StepKind;
pub(crate) use step_kind::{may_delete_cluster, may_stop_operator};
pub use text::Text;
pub use timing::{DEFAULT_ELECTION_TIMEOUT, election_timeout_in_log};

use serde::{Deserialize, Serialize};

/// Microseconds since the scenario began.
pub type Micros = u64;

/// Every key that a workload touches starts with this. Other programs may write elsewhere, and so use up revisions.
pub const WORKLOAD_PREFIX: &str = "/quorate/";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub header: Header,
    /// In the order of writing. Logs and Kubernetes events are gathered last, and carry their own earlier times.
    pub records: Vec<Record>,
}

impl History {
    /// Whether the run reached its end. One that was cut short can fail a safety check, but cannot pass.
    pub fn is_complete(&self) -> bool {
        self.records.iter().rev().any(|record| matches!(record.event, Event::End))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Micros,
    pub event: Event,
}

// A long history is mostly records, each as large as the largest event. Box what would make them larger.
const _: () = assert!(size_of::<Record>() <= 72);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// Recorded before the request is sent. With no `Return`, its outcome is unknown.
    Invoke {
        call: u64,
        client: u32,
        member: Text,
        request: Request,
    },
    /// Recorded after the reply, the error or the time-out.
    Return {
        call: u64,
        outcome: Outcome,
    },
    /// A read's reply contradicted itself in a field that the history does not keep, such as a key's version.
    ImpossibleRead {
        call: u64,
        returned: String,
    },
    /// A watch on `key..end` is about to be asked for. `from` is its first revision, or 0 for "from now on".
    /// A watch that `resumes` another starts just after the last event or progress notification of that one.
    WatchOpened {
        watch: u64,
        client: u32,
        member: Text,
        key: Text,
        end: Option<Text>,
        from: i64,
        resumes: Option<u64>,
    },
    WatchReply {
        watch: u64,
        reply: WatchReply,
    },
    WorkloadStarted,
    /// No call starts after this but those of the final read-back, which lists all of `WORKLOAD_PREFIX` in pages.
    WorkloadStopped,
    /// A snapshot was saved. It holds the store as it was at this revision.
    Snapshot {
        name: String,
        revision: i64,
    },
    /// The cluster was deliberately replaced by a snapshot. No member runs at this moment.
    Restore {
        snapshot: String,
    },

    /// The cluster did not come back, and the scenario allows that. There is no read-back.
    StayedDown,
    /// This lab could make a fault only in a milder form, which a pass must mention.
    Milder {
        how: String,
    },

    StepStarted {
        step: usize,
        text: String,
        location: String,
    },
    StepEnded {
        step: usize,
        outcome: StepOutcome,
    },
    /// The running step is about to fail on one look at its condition, which began at `since`. Only the host's state
    /// during that look can explain the failure.
    FailedLook {
        since: Micros,
    },
    /// The condition `check` held only because calls made from `since` on timed out. A starved host has that effect too.
    HeldByTimeouts {
        check: Text,
        since: Micros,
    },
    /// `at` is the moment at which the fault was applied. `members` are those that it was aimed at.
    FaultInjected {
        fault: u32,
        step: usize,
        kind: FaultKind,
        members: Vec<String>,
    },
    /// What showed that the fault took effect, or that it did not.
    FaultProof {
        fault: u32,
        effective: bool,
        evidence: String,
    },
    /// `at` is the moment at which the undo was applied, or at which a fault that ends by itself was over.
    FaultHealed {
        fault: u32,
    },
    /// A time that a step with `measure` took, which ended at `at`.
    Measure {
        name: String,
        seconds: f64,
        /// It had not ended, so it is only a lower bound.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        open: bool,
    },

    /// A member's own account of itself, polled every 40 ms. Recorded when anything but the revision changes, and once
    /// a second. `None` means that it did not answer.
    Status {
        member: String,
        status: Option<Box<MemberStatus>>,
    },
    /// The cluster's members according to etcd, recorded when they change.
    Membership {
        members: Vec<Peer>,
    },
    /// The election timeout that a member was started with, where its flags or its environment set one.
    ElectionTimeout {
        member: String,
        timeout: Micros,
    },
    /// A member's hash of its keys up to `revision`. Hashes compare only where both revisions are equal.
    Hash {
        member: String,
        revision: i64,
        compact_revision: i64,
        hash: u32,
    },
    /// Which members served at the end, with every fault healed and after a bounded wait for them.
    FinalMembers(Box<FinalMembers>),
    /// Once the steps have ended: each answering member's revision, after a bounded wait for those that serve
    /// linearizable reads (`in_quorum`) to apply `target`, a revision that the cluster had acknowledged.
    Settled {
        member: String,
        revision: i64,
        target: i64,
        in_quorum: bool,
    },
    /// The faults that a diagnosis found, most specific first. Only the latest counts.
    Diagnosis {
        causes: Vec<crate::Cause>,
    },
    Dns(Box<DnsProbe>),
    Tls(Box<TlsProbe>),
    Certificate(Box<Certificate>),
    /// The stored Corefile, at the start and whenever it changes. `loaded` says whether CoreDNS runs it.
    Corefile {
        text: String,
        loaded: bool,
    },
    /// A pod, or a member's container, whenever its state changes.
    Pod(Box<Pod>),
    Node {
        name: String,
        ready: bool,
        cordoned: bool,
    },
    /// The PodDisruptionBudgets that select a member, recorded before a drain.
    DisruptionBudgets {
        names: Vec<String>,
    },
    KubeEvent {
        object: Text,
        reason: Text,
        message: String,
    },
    /// One line of output. `source` is the member's, pod's or program's name, and `file` its log in the evidence folder.
    Log {
        source: Text,
        role: Role,
        file: Text,
        line: String,
    },
    /// How the host treated the harness in the half second up to `at`: how late its timer woke, and how many times
    /// longer than its CPU time a short burst of work took.
    Host {
        late: Micros,
        slowdown: f64,
    },
    /// How the host treated a member's processes, about twice a second. There is none where the harness cannot see them.
    MemberWaits(Box<MemberWaits>),

    /// The lab did not start, or stopped working. Nothing can be said about the system's liveness.
    LabBroke {
        error: String,
    },
    Skipped {
        reason: String,
    },
    /// The scenario was not run, because a part of it can never do or test anything.
    Ineffective {
        reason: String,
    },
    /// The last record of a run that was not cut short.
    End,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepOutcome {
    Done,
    /// The system did not do as expected. `timed` means that a slow host could explain it. `check` is the name by which
    /// `must-fail` refers to it, such as `quorum` or `set-up`.
    Failed {
        check: Text,
        expected: Text,
        saw: String,
        timed: bool,
    },
    /// The lab could not carry the step out.
    Broke {
        error: String,
    },
}
