//! The members at one moment, and the clusters that they formed over the run.

use crate::causes::evidence::is_entry_of;
use crate::causes::{Evidence, Member};
use crate::history::{Micros, Peer};
use crate::index::{HistoryIndex, SECOND};
use std::collections::BTreeMap;

/// A status is recorded once a second, so one this old is from a member that is no longer polled.
const STALE: Micros = 3 * SECOND;

/// Whether the cluster `old` still had a leader well after `new` appeared. If so, `new` is beside it, and did not
/// replace it.
fn serves_beside(history: &HistoryIndex, old: u64, new: u64) -> bool {
    let appeared = history.statuses().find(|(_, status)| status.cluster == new);
    let last_served = history.statuses().rfind(|(_, status)| status.cluster == old && status.leader == status.id);
    appeared.zip(last_served).is_some_and(|((appeared, _), (served, _))| served.at > appeared.at.saturating_add(STALE))
}

impl Evidence {
    /// Returns the members that there should be at this moment, whether they answer or not.
    pub(super) fn members_at(&self, history: &HistoryIndex, at: Micros) -> Vec<Member> {
        let polls = history.polls.iter().take_while(|poll| poll.at <= at);
        let latest: BTreeMap<_, _> = polls.map(|poll| (poll.member, poll)).collect();
        let ids: BTreeMap<_, _> = history.statuses().map(|(poll, status)| (poll.member, status.id)).collect();
        let is_entry = |peer: &Peer, name: &str| is_entry_of(peer, name) || Some(&peer.id) == ids.get(name);
        let mut members = Vec::new();
        for (name, poll) in latest {
            let listed = self.membership.iter().any(|peer| is_entry(peer, name));
            let status = poll.status.filter(|_| poll.at.saturating_add(STALE) > at);
            if listed || status.is_some() || self.membership.is_empty() {
                members.push(Member { name: name.to_owned(), status: status.cloned() });
            }
        }
        // A voter that was added and never started counts towards the quorum.
        let unstarted = self.membership.iter().filter(|peer| !peer.learner && peer.name.is_empty());
        let unpolled: Vec<_> =
            unstarted.filter(|peer| !members.iter().any(|member| is_entry(peer, &member.name))).collect();
        members.extend(unpolled.iter().map(|peer| Member { name: peer.peer_urls.join(", "), status: None }));
        members
    }

    pub(super) fn add_clusters(&mut self, history: &HistoryIndex) {
        let epoch = history.epochs.len() - 1;
        let polled = history.statuses().map(|(poll, status)| (poll.epoch, status.cluster));
        for (_, id) in
            polled.chain(history.calls.iter().map(|call| (call.epoch(), call.cluster()))).filter(|seen| seen.0 == epoch)
        {
            if id != 0 && !self.clusters.contains(&id) {
                self.clusters.push(id);
            }
        }
        let mut beside = self.clusters.split_off(self.clusters.len().min(1));
        if let Some(&first) = self.clusters.first() {
            self.clusters.extend(beside.extract_if(.., |later| !serves_beside(history, first, *later)));
        }
        // Only a leader is sure to be up to date, so a member that is catching up does not count as a fall. Nor does
        // one that goes on leading a term which has ended without its knowledge.
        let (mut highest, mut reigns) = ((0, 0, 0), BTreeMap::new());
        for (poll, status) in history.statuses().filter(|(_, status)| !beside.contains(&status.cluster)) {
            let leads = status.leader == status.id && status.revision > 0;
            let before = reigns.insert(poll.member, leads.then_some((poll.epoch, status.term, status.revision)));
            let goes_on =
                |(epoch, term, revision)| (epoch, term) == (poll.epoch, status.term) && revision <= status.revision;
            if !leads || (status.term < highest.2 && before.flatten().is_some_and(goes_on)) {
                continue;
            }
            let began_again = poll.epoch != highest.1 || status.term < highest.2 || status.revision == 1;
            if status.revision < highest.0 && began_again {
                // A restore that came after the failure explains nothing.
                if poll.epoch == highest.1 || self.restored {
                    self.revision_fell = Some((highest.0, status.revision));
                }
                highest = (0, poll.epoch, 0);
            }
            highest = (highest.0.max(status.revision), poll.epoch, status.term);
        }
    }
}
