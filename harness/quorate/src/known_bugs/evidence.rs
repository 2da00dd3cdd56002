//! What a bug's signature can ask about a failed check, and about the run up to that failure.

use quorate_judge::history::{Event, FaultKind, History, Micros, Request, api};
use quorate_judge::{Check, FailureCode};
use std::collections::BTreeMap;

pub(super) struct Evidence<'a> {
    pub check: &'a Check,
    history: &'a History,
    failed_at: Micros,
}

impl<'a> Evidence<'a> {
    pub fn of(history: &'a History, check: &'a Check) -> Self {
        Self { check, history, failed_at: check.at.map_or(Micros::MAX, |at| (at * 1e6).ceil() as Micros) }
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = &'a Event> {
        self.history.records.iter().filter(|record| record.at <= self.failed_at).map(|record| &record.event)
    }

    /// Whether a member has reported a version that `is_affected` accepts.
    pub fn ran(&self, is_affected: impl Fn(&str) -> bool) -> bool {
        self.events()
            .any(|event| matches!(event, Event::Status { status: Some(status), .. } if is_affected(&status.version)))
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

    pub fn had_fault(&self, wanted: &FaultKind) -> bool {
        self.events().any(|event| matches!(event, Event::FaultInjected { kind, .. } if kind == wanted))
    }

    pub fn had_compaction(&self) -> bool {
        self.events().any(|event| matches!(event, Event::Invoke { request: Request::Compact { .. }, .. }))
            || self.logged("compact tree index")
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

    /// Whether a voter is down, but the voters that follow a leader would still be a majority beside one more voter.
    pub fn could_grow_without_a_voter(&self) -> bool {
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
