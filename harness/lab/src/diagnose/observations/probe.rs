//! What one member answered on its client port.

use super::{Handshake, Url};
use quorate_judge::causes::KeyHash;
use quorate_judge::history::{MemberStatus, Peer};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemberProbe {
    /// `None` if the port did not answer.
    pub handshake: Option<Handshake>,
    /// Why the member's status could not be read.
    pub failure: Option<ProbeFailure>,
    pub status: Option<MemberStatus>,
    /// Empty if the member did not return the list.
    pub member_list: Vec<ListedMember>,
    pub database_bytes: Option<i64>,
    /// From the member's metrics.
    pub quota_bytes: Option<i64>,
    /// From the member's metrics.
    pub has_leader: Option<bool>,
    /// Why the probe is not logged in, if the member refused a call for that reason.
    pub login_failure: Option<String>,
    pub reads: Reads,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ProbeFailure {
    /// The member is at fault.
    Down(String),
    /// Something prevented the probe, such as a missing permission. The member's state is unknown.
    Blocked(String),
}

/// An entry of etcd's member list.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedMember {
    pub peer: Peer,
    pub client_urls: Vec<Url>,
}

/// Two linearizable reads and a hash of the keys. Only members that answer, and may be voters, are asked for these.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reads {
    pub first: Option<ReadResult>,
    /// This read began after the first read of every member had ended.
    pub second: Option<ReadResult>,
    /// `None` unless this member and at least one other returned a revision in their second read.
    pub hash: Option<Result<KeyHash, String>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReadResult {
    /// A quorum confirmed the read. There is no revision if etcd's authentication then refused the caller.
    Confirmed {
        revision: Option<i64>,
    },
    Failed(String),
}

impl ReadResult {
    pub fn revision(&self) -> Option<i64> {
        match self {
            Self::Confirmed { revision } => *revision,
            Self::Failed(_) => None,
        }
    }
}

impl ListedMember {
    pub fn peer_urls(&self) -> Vec<Url> {
        Url::parse_all(&self.peer.peer_urls)
    }
}

impl MemberProbe {
    pub fn failed(failure: ProbeFailure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }

    pub fn port_answered(&self) -> bool {
        self.handshake.is_some()
    }

    pub fn has_member_id(&self, id: u64) -> bool {
        self.status.as_ref().is_some_and(|status| status.id == id)
    }

    /// Returns the member list that is most likely to be current, or an empty list if no member returned one.
    pub fn newest_member_list<'a>(probes: impl Iterator<Item = &'a Self>) -> &'a [ListedMember] {
        let rank = |status: &MemberStatus| {
            let has_leader = status.leader != 0;
            let is_leader = status.leader == status.id;
            (has_leader, status.term, is_leader)
        };
        let with_list = probes.filter(|probe| !probe.member_list.is_empty());
        let newest = with_list.max_by_key(|probe| probe.status.as_ref().map(rank));
        newest.map_or(&[], |probe| &probe.member_list)
    }
}
