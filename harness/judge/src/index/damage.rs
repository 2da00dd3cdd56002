//! The periods in which a member lacks writes that it had synced. Raft assumes that this never happens.

use super::HistoryIndex;
use crate::history::{Event, Micros};
use std::ops::Range;

pub(crate) struct LostSyncedWrites<'a> {
    pub member: &'a str,
    pub keeps_log: bool,
    /// From the loss until the member follows a leader again, or until `Micros::MAX` if it never does.
    pub during: Range<Micros>,
}

impl<'a> HistoryIndex<'a> {
    /// Returns the losses, the earliest first.
    pub fn lost_synced_writes(&self) -> Vec<LostSyncedWrites<'a>> {
        let losses = self.observations.iter().filter_map(|record| {
            let Event::LostSyncedWrites { member, keeps_log } = &record.event else { return None };
            let mut later = self.statuses().filter(|(poll, _)| poll.at > record.at && poll.member == member);
            let back_at = later.find(|(_, status)| status.leader != 0).map_or(Micros::MAX, |(poll, _)| poll.at);
            Some(LostSyncedWrites { member, keeps_log: *keeps_log, during: record.at..back_at })
        });
        losses.collect()
    }
}
