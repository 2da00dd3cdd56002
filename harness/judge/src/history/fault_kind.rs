//! The kinds of fault that a history can record.

use super::Text;
use serde::{Deserialize, Serialize};
use std::fmt;
use strum::{EnumDiscriminants, EnumIter, IntoEnumIterator};

/// What a fault did. A history spells it as the variant's name in kebab case, unless the variant says otherwise.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, EnumDiscriminants, EnumIter)]
#[serde(from = "String", into = "String")]
#[strum_discriminants(name(FaultKindName), derive(Hash, PartialOrd, Ord, EnumIter, strum::IntoStaticStr))]
#[strum_discriminants(strum(serialize_all = "kebab-case"))]
pub enum FaultKind {
    Kill,
    KillProcess,
    /// Killed the pods whose names start with this text. It is spelt `kill NAME`.
    KillPod(Text),
    /// Stopped the program or Deployment with this name. It is spelt `stop NAME`.
    Stop(Text),
    Pause,
    Restart,
    MoveLeader,
    Partition,
    PartitionClients,
    Loss,
    Delay,
    Bandwidth,
    Firewall,
    Corefile,
    DnsFault,
    DnsUnpublish,
    Certificate,
    Wipe,
    Corrupt,
    FillDisk,
    StallDisk,
    StopNode,
    RestartNode,
    PowerCut,
    CutNode,
    Drain,
    Taint,
    Withdraw,
    /// Destroyed a member's node and the volumes on it. Nothing heals this fault: the target must replace the member.
    LoseNode,
    /// Made the S3 store unavailable or slow, or made it refuse requests. This fault has no members.
    ObjectStore,
    /// Cut some of the members' links to their peers, or cut them for a part of the time.
    PartialPartition,
    ResetConnections,
    IgnoreSyncs,
    DiskErrors,
    ReadOnlyDisk,
    Truncate,
    TearWal,
    LimitCpu,
    LimitMemory,
    BlockLog,
    /// A fault that another version of Quorate recorded, as that version spelt it.
    Unknown(Text),
}

/// The part of the system that a fault acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultClass {
    Process,
    Network,
    Disk,
    /// A whole Kubernetes node, and so every member on that node.
    Node,
    Dns,
    Other,
}

/// How a fault ends the processes that it targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProcessEnd {
    /// The fault leaves the members' processes running.
    None,
    /// At once, so that a process logs nothing about its end.
    Killed,
    /// Some time after the injection. Until then, a member may still serve and lead.
    Graceful,
}

/// Which peers a fault certainly keeps its members from reaching while it is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// The members may still reach their peers.
    None,
    FromAllPeers,
    /// The fault's members still reach each other.
    FromOtherSide,
    /// Members on the same node still reach each other.
    FromOtherNodes,
}

/// What [`FaultKind::info`] returns.
#[derive(Clone, Copy, Debug)]
pub struct FaultInfo {
    pub class: FaultClass,
    pub process_end: ProcessEnd,
    pub isolation: Isolation,
}

impl FaultKind {
    /// Describes each kind of fault for the checks, measures, causes and conditions.
    #[deny(clippy::wildcard_enum_match_arm)]
    pub fn info(&self) -> FaultInfo {
        use FaultClass::{Disk, Dns, Network, Node, Other, Process};
        use FaultKind::*;
        use Isolation::{FromAllPeers, FromOtherNodes, FromOtherSide};
        use ProcessEnd::{Graceful, Killed};
        let of = |class: FaultClass| FaultInfo { class, process_end: ProcessEnd::None, isolation: Isolation::None };
        match self {
            // A killed member is not isolated, because Kubernetes may start it again while the fault is open.
            Kill | KillProcess | KillPod(_) => FaultInfo { process_end: Killed, ..of(Process) },
            Restart => FaultInfo { process_end: Graceful, ..of(Process) },
            Pause => FaultInfo { isolation: FromAllPeers, ..of(Process) },
            Stop(_) | LimitCpu | LimitMemory | BlockLog => of(Process),
            Partition => FaultInfo { isolation: FromOtherSide, ..of(Network) },
            PartitionClients | PartialPartition | ResetConnections | Loss | Delay | Bandwidth | Firewall => of(Network),
            Wipe | Corrupt | Truncate | TearWal => FaultInfo { process_end: Killed, ..of(Disk) },
            FillDisk | StallDisk | IgnoreSyncs | DiskErrors | ReadOnlyDisk => of(Disk),
            StopNode | PowerCut => FaultInfo { process_end: Killed, isolation: FromAllPeers, class: Node },
            // The member is not isolated, because its replacement may have the same name.
            LoseNode => FaultInfo { process_end: Killed, ..of(Node) },
            RestartNode => FaultInfo { process_end: Graceful, isolation: FromAllPeers, class: Node },
            Drain => FaultInfo { process_end: Graceful, ..of(Node) },
            CutNode => FaultInfo { isolation: FromOtherNodes, ..of(Node) },
            Corefile | DnsFault | DnsUnpublish => of(Dns),
            MoveLeader | Certificate | Taint | Withdraw | ObjectStore | Unknown(_) => of(Other),
        }
    }
}

impl FaultKindName {
    /// Every kind of fault that this version of Quorate can inject.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter().filter(|name| *name != Self::Unknown)
    }
}

impl From<&str> for FaultKind {
    fn from(text: &str) -> Self {
        if let Some(name) = text.strip_prefix("kill ") {
            return Self::KillPod(name.into());
        }
        if let Some(name) = text.strip_prefix("stop ") {
            return Self::Stop(name.into());
        }
        // `iter` gives each variant once, with an empty payload if it has one.
        Self::iter().find(|kind| kind.to_string() == text).unwrap_or_else(|| Self::Unknown(text.into()))
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KillPod(name) => write!(f, "kill {name}"),
            Self::Stop(name) => write!(f, "stop {name}"),
            Self::Unknown(text) => f.write_str(text),
            without_payload => f.write_str(FaultKindName::from(without_payload).into()),
        }
    }
}

impl From<String> for FaultKind {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<FaultKind> for String {
    fn from(kind: FaultKind) -> Self {
        kind.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// In the order of the variants. Saved histories have these strings, so none of them may change.
    const SPELLINGS: &str = "kill,kill-process,kill coredns,stop apiserver,pause,restart,move-leader,partition,\
        partition-clients,loss,delay,bandwidth,firewall,corefile,dns-fault,dns-unpublish,certificate,wipe,corrupt,\
        fill-disk,stall-disk,stop-node,restart-node,power-cut,cut-node,drain,taint,withdraw,lose-node,object-store,\
        partial-partition,reset-connections,ignore-syncs,disk-errors,read-only-disk,truncate,tear-wal,limit-cpu,\
        limit-memory,block-log";

    #[test]
    fn every_kind_is_read_and_written_as_saved_histories_spell_it() {
        let mut names = Vec::new();
        for spelling in SPELLINGS.split(',') {
            let json = format!("{spelling:?}");
            let kind: FaultKind = serde_json::from_str(&json).unwrap();
            assert_eq!(serde_json::to_string(&kind).unwrap(), json);
            names.push(FaultKindName::from(&kind));
        }
        assert_eq!(names, Vec::from_iter(FaultKindName::all()));
    }

    #[test]
    fn an_unknown_kind_keeps_its_text_and_is_not_mistaken_for_a_similar_one() {
        for text in ["clock", "kill-pod", "stop", "node-pressure", ""] {
            let kind = FaultKind::from(text);
            assert_eq!(kind, FaultKind::Unknown(text.into()));
            assert_eq!(kind.to_string(), text);
            assert_eq!(kind.info().class, FaultClass::Other);
        }
    }
}
