//! Converts etcd's replies to the types that the history records.

use quorate_judge::history::{MemberStatus, Peer};

/// Returns `None` if the reply has no header.
pub fn member_status(reply: &etcd_client::StatusResponse) -> Option<MemberStatus> {
    let header = reply.header()?;
    Some(MemberStatus {
        cluster: header.cluster_id(),
        id: header.member_id(),
        leader: reply.leader(),
        term: reply.raft_term(),
        revision: header.revision(),
        learner: reply.is_learner(),
        version: reply.version().to_owned(),
        errors: reply.errors().to_vec(),
    })
}

/// Converts one entry of etcd's member list.
pub fn peer(member: &etcd_client::Member) -> Peer {
    Peer {
        id: member.id(),
        name: member.name().to_owned(),
        peer_urls: member.peer_urls().to_vec(),
        learner: member.is_learner(),
    }
}
