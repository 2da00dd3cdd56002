//! The states that a run was seen to pass through. They are coarse, so that a new one means something.

use quorate_judge::history::{Event, History, MemberStatus};
use std::collections::{BTreeMap, BTreeSet};

pub(super) fn of(history: &History) -> BTreeSet<String> {
    let mut statuses: BTreeMap<&str, Option<&MemberStatus>> = BTreeMap::new();
    let (mut faults, mut membership, mut states) = (BTreeMap::new(), (0, 0), BTreeSet::new());
    for record in history.records.iter().skip_while(|record| record.event != Event::WorkloadStarted) {
        match &record.event {
            Event::Status { member, status } => _ = statuses.insert(member, status.as_deref()),
            Event::FaultInjected { fault, kind, .. } => _ = faults.insert(fault, kind.to_string()),
            Event::FaultHealed { fault } => _ = faults.remove(fault),
            Event::Membership { members } => {
                membership = (members.len(), members.iter().filter(|one| one.learner).count())
            }
            _ => continue,
        }
        let up = Vec::from_iter(statuses.values().flatten());
        let distinct =
            |part: fn(&MemberStatus) -> String| BTreeSet::from_iter(up.iter().map(|status| part(status))).len();
        let marks = [
            (up.len() < statuses.len(), "some silent"),
            (up.len() <= statuses.len() / 2, "majority silent"),
            (up.iter().any(|status| status.leader == 0), "leaderless"),
            (up.iter().filter(|status| status.leader == status.id).count() > 1, "two leaders"),
            (distinct(|status| status.term.to_string()) > 1, "mixed terms"),
            (distinct(|status| status.version.clone()) > 1, "mixed releases"),
            (up.iter().flat_map(|status| &status.errors).any(|error| error.contains("alarm")), "alarm"),
            (membership.1 > 0, "learner"),
            (membership.0 > 0 && membership.0 % 2 == 0, "even size"),
        ];
        let marks = marks.into_iter().filter(|(holds, _)| *holds).map(|(_, mark)| mark);
        states.insert(
            Vec::from_iter(BTreeSet::from_iter(faults.values().map(String::as_str)).into_iter().chain(marks))
                .join(", "),
        );
    }
    states.remove("");
    states
}
