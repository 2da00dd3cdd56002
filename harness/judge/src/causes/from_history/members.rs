//! The members at one moment of a history.

use crate::causes::Member;
use crate::causes::evidence::is_entry_of;
use crate::history::{Micros, Peer};
use crate::index::{HistoryIndex, SECOND};
use std::collections::BTreeMap;

/// A status is recorded once a second, so a status this old is from a member that is no longer polled.
pub(super) const STALE_STATUS: Micros = 3 * SECOND;

/// Returns the members that there should be at this time, whether they answer or not.
pub(super) fn at(history: &HistoryIndex, membership: &[Peer], at: Micros) -> Vec<Member> {
    let last_polls: BTreeMap<_, _> = history.polls_until(at).iter().map(|poll| (poll.member, poll)).collect();
    let ids: BTreeMap<_, _> = history.statuses().map(|(poll, status)| (poll.member, status.id)).collect();
    let is_same_member = |peer: &Peer, name: &str| is_entry_of(peer, name) || Some(&peer.id) == ids.get(name);
    let mut members = Vec::new();
    for (name, poll) in last_polls {
        let is_listed = membership.iter().any(|peer| is_same_member(peer, name));
        let status = poll.status.filter(|_| poll.at.saturating_add(STALE_STATUS) > at);
        if is_listed || status.is_some() || membership.is_empty() {
            members.push(Member { name: name.to_owned(), status: status.cloned() });
        }
    }
    // A voter that was added and never started counts towards the quorum. Such a voter has no name, so its peer URLs
    // are used as its name.
    let unstarted = membership.iter().filter(|peer| !peer.learner && peer.name.is_empty());
    let unpolled: Vec<_> =
        unstarted.filter(|peer| !members.iter().any(|member| is_same_member(peer, &member.name))).collect();
    members.extend(unpolled.iter().map(|peer| Member { name: peer.peer_urls.join(", "), status: None }));
    members
}
