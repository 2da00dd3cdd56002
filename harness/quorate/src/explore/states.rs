//! The states that a cluster passed through during a run, such as `pause, leaderless`. They are coarse, so that
//! reaching a new state is a sign of new behaviour.

use quorate_judge::history::{Event, History, MemberStatus};
use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
struct Cluster<'a> {
    /// Each member's latest status. `None` if the member did not answer.
    statuses: BTreeMap<&'a str, Option<&'a MemberStatus>>,
    /// The kind of each open fault, by the fault's number.
    open_faults: BTreeMap<u32, String>,
    members: usize,
    has_learner: bool,
}

pub(super) fn seen_in(history: &History) -> BTreeSet<String> {
    let mut cluster = Cluster::default();
    let mut states = BTreeSet::new();
    for record in history.records.iter().skip_while(|record| record.event != Event::WorkloadStarted) {
        match &record.event {
            Event::Status { member, status } => _ = cluster.statuses.insert(member, status.as_deref()),
            Event::FaultInjected { fault, kind, .. } => _ = cluster.open_faults.insert(*fault, kind.to_string()),
            Event::FaultHealed { fault } => _ = cluster.open_faults.remove(fault),
            Event::Membership { members } => {
                cluster.members = members.len();
                cluster.has_learner = members.iter().any(|member| member.learner);
            }
            _ => continue,
        }
        states.insert(cluster.state());
    }
    states.remove("");
    states
}

impl Cluster<'_> {
    /// Returns the kinds of the open faults, followed by what is unusual about the cluster. Empty if all is normal.
    fn state(&self) -> String {
        let answers = Vec::from_iter(self.statuses.values().flatten());
        let terms = BTreeSet::from_iter(answers.iter().map(|status| status.term));
        let versions = BTreeSet::from_iter(answers.iter().map(|status| &status.version));
        let conditions = [
            ("some silent", answers.len() < self.statuses.len()),
            ("majority silent", answers.len() <= self.statuses.len() / 2),
            ("leaderless", answers.iter().any(|status| status.leader == 0)),
            ("two leaders", answers.iter().filter(|status| status.leader == status.id).count() > 1),
            ("mixed terms", terms.len() > 1),
            ("mixed releases", versions.len() > 1),
            ("alarm", answers.iter().flat_map(|status| &status.errors).any(|error| error.contains("alarm"))),
            ("learner", self.has_learner),
            ("even size", self.members > 0 && self.members.is_multiple_of(2)),
        ];
        let fault_kinds = BTreeSet::from_iter(self.open_faults.values().map(String::as_str));
        let holding = conditions.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| name);
        Vec::from_iter(fault_kinds.into_iter().chain(holding)).join(", ")
    }
}
