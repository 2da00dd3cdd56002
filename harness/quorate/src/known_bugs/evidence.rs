//! What a bug's signature can ask about a failed check, and about the run up to that failure.

use quorate_judge::history::{Event, FaultKind, History, Micros, Request, api};
use quorate_judge::{Check, FailureCode};
use std::collections::BTreeMap;

/// A member that wakes from a pause does its harm at once. This is how long a client may take to notice.
const NOTICED_WITHIN: Micros = 5_000_000;
/// A heal is recorded up to this long after the member woke.
const HEAL_LAG: Micros = 1_000_000;
/// A member that has interrupted a compaction in order to stop has closed its database within this time.
const CLOSED_WITHIN: Micros = 1_000_000;

pub(super) struct Evidence<'a> {
    pub check: &'a Check,
    /// Whether the members had different data at the end of the run.
    pub members_differ: bool,
    history: &'a History,
    failed_at: Micros,
}

impl<'a> Evidence<'a> {
    pub fn of(history: &'a History, check: &'a Check, members_differ: bool) -> Self {
        Self {
            check,
            members_differ,
            history,
            failed_at: check.at.map_or(Micros::MAX, |at| (at * 1e6).ceil() as Micros),
        }
    }

    fn events(&self) -> impl Iterator<Item = &'a Event> {
        self.history.records.iter().filter(|record| record.at <= self.failed_at).map(|record| &record.event)
    }

    /// Whether `is_affected` accepts the latest version of every member. With mixed releases, the failure may be that of any.
    pub fn all_ran(&self, is_affected: impl Fn(&str) -> bool) -> bool {
        let versions = BTreeMap::from_iter(self.events().filter_map(|event| match event {
            Event::Status { member, status: Some(status) } => Some((member, status.version.as_str())),
            _ => None,
        }));
        !versions.is_empty() && versions.into_values().all(is_affected)
    }

    pub fn has_code(&self, codes: &[FailureCode]) -> bool {
        self.check.code.is_some_and(|code| codes.contains(&code))
    }

    pub fn says(&self, text: &str) -> bool {
        self.check.counterexample.iter().chain([&self.check.summary]).any(|sentence| sentence.contains(text))
    }

    /// Whether the check is the failure of a step with this key.
    pub fn is_step(&self, key: &str) -> bool {
        let is_the_step = |event: &Event| {
            matches!(event, Event::StepStarted { step, text, .. }
                if Some(*step) == self.check.step && text.split(':').next() == Some(key))
        };
        self.has_code(&[FailureCode::StepFailed]) && self.events().any(is_the_step)
    }

    /// Whether a member that was paused as the leader woke just before the failure.
    pub fn follows_pause_of_leader(&self) -> bool {
        let mut leads = BTreeMap::new();
        let mut pauses = Vec::new();
        let mut wakings = Vec::new();
        for record in &self.history.records {
            match &record.event {
                Event::Status { member, status: Some(status) } => _ = leads.insert(member, status.leader == status.id),
                Event::FaultInjected { fault, kind: FaultKind::Pause, members, .. }
                    if members.iter().any(|member| leads.get(member) == Some(&true)) =>
                {
                    pauses.push(*fault)
                }
                Event::FaultHealed { fault } if pauses.contains(fault) => wakings.push(record.at),
                _ => {}
            }
        }
        wakings
            .iter()
            .any(|at| (at.saturating_sub(HEAL_LAG)..at.saturating_add(NOTICED_WITHIN)).contains(&self.failed_at))
    }

    pub fn had_compaction(&self) -> bool {
        self.events().any(|event| matches!(event, Event::Invoke { request: Request::Compact { .. }, .. }))
            || self.logged("compact tree index")
    }

    /// Whether the member that the failure names had just interrupted a compaction, because it was stopping.
    pub fn follows_interrupted_compaction(&self) -> bool {
        let just_before = self.failed_at.saturating_sub(CLOSED_WITHIN)..=self.failed_at;
        self.history.records.iter().filter(|record| just_before.contains(&record.at)).any(|record| {
            matches!(&record.event, Event::Log { source, line, .. }
                if line.contains("interrupted due to stop signal") && self.says(&format!("{source} ")))
        })
    }

    /// Whether a member fell so far behind that it loaded the leader's snapshot.
    pub fn had_snapshot_transfer(&self) -> bool {
        self.logged("applying snapshot")
    }

    fn logged(&self, text: &str) -> bool {
        self.events().any(|event| matches!(event, Event::Log { line, .. } if line.contains(text)))
    }

    pub fn had_forced_cluster(&self) -> bool {
        self.events().any(|event| matches!(event, Event::ForcedNewCluster { .. }))
    }

    /// Whether etcd has refused a transaction because of the revision of one of its reads.
    pub fn had_txn_refused_for_revision(&self) -> bool {
        use api::{Op, Outcome, Refusal};
        self.events().any(|event| {
            matches!(event, Event::Api(call) if matches!(call.request, api::Request::Op(Op::Txn(_)))
                && matches!(call.outcome, Outcome::Refused(Refusal::Compacted | Refusal::FutureRevision)))
        })
    }

    /// Whether a voter is down, but the others would still be a majority if the cluster had one more voter.
    pub fn could_grow_with_a_voter_down(&self) -> bool {
        let mut follows = BTreeMap::new();
        let mut voters = 0;
        for event in self.events() {
            match event {
                Event::Status { member, status } => {
                    follows.insert(member, status.as_ref().is_some_and(|status| status.leader != 0 && !status.learner));
                }
                Event::Membership { members } => voters = members.iter().filter(|peer| !peer.learner).count(),
                _ => {}
            }
        }
        let following = follows.into_values().filter(|follows| *follows).count();
        following < voters && 2 * following > voters + 1
    }
}
