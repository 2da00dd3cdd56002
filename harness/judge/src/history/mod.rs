//! A history: everything that was observed in one run of a scenario, timed on one monotonic clock.

pub mod api;
mod call;
mod fault_kind;
mod few;
mod file;
mod header;
mod lease_id;
mod observation;
mod phrases;
mod replacements;
mod rounds;
mod step_kind;
mod text;
mod timing;
mod token_errors;

pub use call::*;
pub use fault_kind::{FaultClass, FaultInfo, FaultKind, FaultKindName, Isolation, ProcessEnd};
pub use few::Few;
pub use file::{ReadError, Writer, stream};
pub use header::*;
pub use lease_id::LeaseId;
pub use observation::*;
pub use phrases::{EvictedPods, ObjectsLeft, ReadyWithoutServing};
pub use replacements::Replacements;
pub(crate) use rounds::{Round, rounds};
pub use step_kind::StepKind;
pub(crate) use step_kind::{may_delete_cluster, may_stop_operator};
pub use text::Text;
pub use timing::{DEFAULT_ELECTION_TIMEOUT, election_timeout_in_log};
pub use token_errors::{STALE_TOKEN_ERRORS, is_token_refusal};

use serde::{Deserialize, Serialize};
use std::path::Path;

/// Microseconds since the scenario began.
pub type Micros = u64;

/// Every key that a workload touches starts with this prefix. Other programs may write other keys, and so use up
/// revisions.
pub const WORKLOAD_PREFIX: &str = "/quorate/";

/// A call whose `member` is this prefix and a name went through the Kubernetes Service of that name. The member that
/// answered it is not known.
pub const SERVICE_PREFIX: &str = "service/";
/// The error of a watch that etcd cancelled starts with this, and goes on with etcd's reason.
pub const CANCELLED_PREFIX: &str = "cancelled: ";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    pub header: Header,
    /// In the order of writing. Logs and Kubernetes events are gathered last, and carry their own earlier times.
    pub records: Vec<Record>,
}

impl History {
    /// Reads a whole history file, with all the rounds of a soak. A file that a crash cut short is read as far as it
    /// goes; see [`History::is_complete`].
    pub fn read(path: &Path) -> Result<History, ReadError> {
        let (header, stream) = stream(path)?;
        let mut interner = text::Interner::default();
        let mut records = Vec::new();
        for record in stream {
            let mut record = record?;
            interner.intern_event(&mut record.event);
            records.push(record);
        }
        Ok(History { header, records })
    }

    /// Whether the run reached its end. A run that was cut short can fail a safety check, but cannot pass.
    pub fn is_complete(&self) -> bool {
        self.records.iter().rev().any(|record| matches!(record.event, Event::End))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub at: Micros,
    pub event: Event,
}

// Every record is as large as the largest event, and a history can have millions. Box any event that would break this
// limit.
const _: () = assert!(size_of::<Record>() <= 72);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Event {
    /// Recorded before the request is sent. If no `Return` follows, the call's outcome is unknown.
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
    /// A call of an `api` client has ended.
    Api(Box<api::Call>),
    /// A read's reply was impossible in a field that the history does not keep, such as a key's version.
    ImpossibleRead {
        call: u64,
        returned: String,
    },
    /// The same for an event that a watch delivered.
    ImpossibleEvent {
        watch: u64,
        delivered: String,
    },
    /// A client is about to request a watch on `key..end`. `from` is the first revision, or 0 for "from now on". A
    /// watch that `resumes` an earlier watch starts just after that watch's last event or progress notification.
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
    /// A soak's second or later round begins. The round before has ended as a run does, and then the workload's keys were
    /// deleted from every member.
    RoundStarted {
        round: u32,
    },
    WorkloadStarted,
    /// After this, the only calls are those of the final read-back, which lists all of `WORKLOAD_PREFIX` in pages.
    WorkloadStopped,
    /// From `since` until this record, Quorate held back all of the workload's calls to take a snapshot. Only stored
    /// histories have this event.
    WorkloadPaused {
        since: Micros,
    },
    /// Quorate holds back the workload's writes until the next `WritesReleased`, for a backup or a restore. That time is
    /// left out of the write rate, but excuses no outage.
    WritesHeld,
    WritesReleased,
    /// A snapshot was saved. It holds the store as it was at this revision.
    Snapshot {
        name: String,
        revision: i64,
    },
    /// The cluster was deliberately replaced by a snapshot. No member runs at this moment.
    Restore {
        snapshot: String,
    },
    /// The latest restore was a cluster's creation over its old volumes, and the cluster has come back with no data. The
    /// scenario allows that, so the store is expected to have been empty at that restore.
    StartedEmpty,
    /// This member is about to be started with `--force-new-cluster`, and every other member is gone for good. No member
    /// runs at this moment.
    ForcedNewCluster {
        member: String,
    },
    /// The revision at which the latest forced cluster began to serve. The writes after that revision were dropped.
    KeptRevision {
        revision: i64,
    },

    /// The cluster did not come back, and the scenario allows that. There is no read-back.
    StayedDown,
    /// The running step's expectation has held.
    ExpectationHeld {
        /// The members whose pods it expects not to run.
        stopped: Vec<String>,
        /// The members that it expects not to serve, for whatever reason.
        not_serving: Vec<String>,
    },
    /// The lab tested less than the scenario describes. For example, it could inject only a weaker form of a fault.
    /// The run can pass only with `Header::allows_partial`, and then cannot support a go.
    #[serde(rename = "milder")]
    TestedLess {
        how: String,
    },
    /// A note for the result of a pass.
    Caveat {
        how: String,
    },
    /// A fault has taken writes from a member that the member had synced. The member does not run at this moment.
    LostSyncedWrites {
        member: String,
        /// True if its write-ahead log is whole, so that it still votes as it should.
        keeps_log: bool,
    },
    /// A member that had answered now refuses connections.
    StoppedListening {
        member: String,
    },
    /// A `heal: last` undid nothing, and an older fault that it may have been meant for stayed active. A pass shows
    /// `how` as a caveat, and a missed budget is inconclusive.
    MissedHeal {
        how: String,
    },
    /// A set-up or a recovery ended on an etcd that was later stopped inside its container. The run cannot pass.
    TemporaryEtcd {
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
    /// The running step is about to fail because of a single evaluation of its condition, which began at `since`. A
    /// slow host excuses the failure only if the host was slow during that evaluation.
    FailedLook {
        since: Micros,
    },
    /// The condition `check` held only because the calls made from `since` on timed out. A starved host also makes
    /// calls time out.
    HeldByTimeouts {
        check: Text,
        since: Micros,
    },
    /// The record's time is when the fault was applied. `members` are the members that it was aimed at.
    FaultInjected {
        fault: u32,
        step: usize,
        kind: FaultKind,
        members: Vec<String>,
    },
    /// The evidence that the fault took effect, or that it did not.
    FaultProof {
        fault: u32,
        effective: bool,
        evidence: String,
    },
    /// The record's time is when the fault was undone, or when a fault that ends by itself was over.
    FaultHealed {
        fault: u32,
    },
    /// The duration that a step with `measure` measured. It ended at the record's time.
    Measure {
        name: String,
        seconds: f64,
        /// True if the measured event had not ended, so that `seconds` is only a lower bound.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        open: bool,
    },

    /// A member's status, which is polled every 40 ms. It is recorded once a second, and whenever anything but the
    /// revision changes. `None` means that the member did not answer.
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
    /// A member's hash of its keys up to `revision`. Two hashes can be compared only if they have the same `revision`
    /// and the same `compact_revision`.
    Hash {
        member: String,
        revision: i64,
        compact_revision: i64,
        hash: u32,
    },
    /// Which members served at the end, with every fault healed and after waiting a limited time for the members.
    FinalMembers(Box<FinalMembers>),
    /// A member's revision after the last step. `target` is a revision that the cluster had acknowledged. `in_quorum`
    /// says that the member serves linearizable reads; such a member was given time to reach `target`.
    Settled {
        member: String,
        revision: i64,
        target: i64,
        in_quorum: bool,
    },
    /// The causes that a diagnosis found, the most specific first. Only the last of these events counts.
    Diagnosis {
        causes: Vec<Cause>,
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
    /// The pods that the target's client Service lists as ready endpoints, at the start and whenever they change.
    ServiceEndpoints {
        service: String,
        ready: Vec<String>,
    },
    /// The Kubernetes objects that explain a failure, as the JSON of a `List`.
    Objects {
        json: String,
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
    /// One line of output. `source` is the member's, pod's or program's name, and `file` is the path of its log in the
    /// evidence folder.
    Log {
        source: Text,
        role: Role,
        file: Text,
        line: String,
    },
    /// From now on, some or all of the lines that `source` wrote were not saved.
    LogCutShort {
        source: Text,
        role: Role,
        reason: String,
    },
    /// The host's load in the last half second. `late` is how late the harness's timer woke. `slowdown` is the
    /// wall-clock time of a short computation, divided by its CPU time.
    Host {
        late: Micros,
        slowdown: f64,
    },
    /// How long a member waited for the host's CPUs and disk, recorded about twice a second. This event is not recorded
    /// if the harness cannot see the member's processes.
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
    /// The system did not do as expected. `timed` means that a slow host could explain the failure. `check` is the name
    /// by which `must-fail` refers to the failure, such as `quorum` or `set-up`.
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
