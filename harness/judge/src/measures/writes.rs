//! Which replies show that the cluster accepts writes.

use crate::history::{Micros, Op};
use crate::index::{Answer, HistoryIndex};
use std::ops::Range;

/// etcd's words when it refuses a put because of its quota.
const QUOTA_EXCEEDED: &str = "database space exceeded";

pub(crate) struct Writes {
    /// The periods from a put that etcd refused because of its quota until the next acknowledged put, in order of time.
    over_quota: Vec<Range<Micros>>,
}

impl Writes {
    pub fn of(history: &HistoryIndex) -> Writes {
        let calls = history.unknown_calls().map(|(_, call)| call);
        let refused = calls.filter(|call| call.error().is_some_and(|error| error.contains(QUOTA_EXCEEDED)));
        let mut refusals: Vec<Micros> = refused.map(|call| call.returned).collect();
        refusals.sort_unstable();
        let is_put =
            |answer: &&Answer| history.call_of(answer).executed_ops().iter().any(|op| matches!(op, Op::Put { .. }));
        let mut over_quota: Vec<Range<Micros>> = Vec::new();
        for refused_at in refusals {
            if over_quota.last().is_none_or(|last| last.end <= refused_at) {
                let later = &history.answers[history.answers.partition_point(|answer| answer.at <= refused_at)..];
                over_quota.push(refused_at..later.iter().find(is_put).map_or(Micros::MAX, |put| put.at));
            }
        }
        Writes { over_quota }
    }

    /// Whether the reply counts as an acknowledged write. A delete that found no key counts, because it is the only
    /// write that the workload makes during a snapshot. It does not count while the cluster is over its quota, because
    /// such a cluster refuses every put and still commits deletes.
    pub fn includes(&self, answer: &Answer) -> bool {
        answer.wrote | (answer.deleted_nothing && !self.is_over_quota(answer.at))
    }

    fn is_over_quota(&self, at: Micros) -> bool {
        let period = self.over_quota.get(self.over_quota.partition_point(|period| period.end <= at));
        period.is_some_and(|period| period.contains(&at))
    }
}
