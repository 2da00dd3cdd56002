//! What a cluster must keep and may drop when one of its members is started with `--force-new-cluster`.
//!
//! That member discards the log entries which it does not know to be committed. It owes the store as it was at one revision,
//! which is no older than what its database held.

use super::{FIRST_REVISION, HistoryIndex, SECOND};
use crate::history::{Event, Micros};

/// A member that is killed may lose what it has applied in this time. etcd commits its database every 100 ms.
const DATABASE_LAG: Micros = SECOND;

impl<'a> HistoryIndex<'a> {
    /// Returns the revision that `member` had reported at least [`DATABASE_LAG`] before its last answer in the last epoch.
    pub(super) fn revision_to_keep(&self, member: &str) -> i64 {
        let epoch = self.last_epoch();
        let mut answers = self.statuses().rev().filter(|(poll, _)| poll.epoch == epoch && poll.member == member);
        let last_answer = answers.next().map_or(0, |(poll, _)| poll.at);
        let settled = answers.find(|(poll, _)| poll.at.saturating_add(DATABASE_LAG) <= last_answer);
        let inherited = self.epochs[epoch].origin.map_or(FIRST_REVISION, |origin| origin.revision);
        settled.map_or(inherited, |(_, status)| status.revision.max(inherited))
    }

    /// Returns each member from which a new cluster was forced, with the number of acknowledged writes that it dropped.
    pub fn forced_clusters(&self) -> impl Iterator<Item = (&'a str, usize)> {
        self.observations.iter().copied().filter_map(|record| {
            let Event::ForcedNewCluster { member } = &record.event else { return None };
            let origin = self.epochs[self.epoch_at(record.at)].origin?;
            let later = self.answers.iter().filter(|answer| answer.wrote && answer.revision > origin.revision);
            Some((member.as_str(), later.filter(|answer| self.call_of(answer).epoch() == origin.epoch).count()))
        })
    }
}
