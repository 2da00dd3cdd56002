//! Checks every field of every reply to the `api` clients, against a model of their keys and leases.

mod difference;
mod session;
mod store;

use super::Conclusion;
use super::watches::silence::{self, Connection};
use super::watches::untested;
use crate::history::api::{self, Call, Contest, Op, Outcome, Reply, WatchEnd};
use crate::history::{Event, Micros, Request};
use crate::index::{HistoryIndex, count, seconds};
use crate::judgement::FailureCode;
use crate::store::Violation;
use difference::to_json;
use session::Session;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

/// Fewer answers than this cover too few kinds of request to pass.
const FEWEST_ANSWERS: usize = 10;
/// Faults can spoil a few calls of a rare kind by chance. If this many all fail, that kind may not work at all.
const FEWEST_TRIES_WITHOUT_SUCCESS: usize = 5;

/// A session's latest request to write, and when it ended.
type LastWrite<'a> = (Micros, &'a Call);

/// The calls of one kind that etcd did not refuse.
#[derive(Default)]
struct Tries<'a> {
    succeeded: usize,
    failed: Vec<&'a Call>,
}

pub(super) fn check(history: &HistoryIndex) -> Option<Conclusion> {
    let (failure, evidence) = failure_and_evidence(history);
    failure.or(evidence)
}

/// Whether the check would be inconclusive if it had not failed.
pub(crate) fn lacks_evidence(history: &HistoryIndex) -> bool {
    matches!(failure_and_evidence(history), (_, Some(Conclusion::TooLittleEvidence(..) | Conclusion::Doubtful(_))))
}

/// Returns the failure, and what the other calls show. The second is `None` if the failure ended the check.
fn failure_and_evidence(history: &HistoryIndex) -> (Option<Conclusion>, Option<Conclusion>) {
    let compactions = acknowledged_compactions(history);
    let mut sessions: HashMap<u64, (Session, Option<LastWrite>)> = HashMap::new();
    let mut tries: BTreeMap<&str, Tries> = BTreeMap::new();
    let mut refused = 0;
    let (mut wrong_watch, mut doubt) = (None, None);
    for record in &history.observations {
        let Event::Api(call) = &record.event else { continue };
        let (session, last_write) = sessions.entry(call.session).or_default();
        let before_call = &compactions[..compactions.partition_point(|(at, _)| *at < call.invoked)];
        if let Some((at, revision)) = before_call.last()
            && history.epoch_at(*at) == history.epoch_at(call.invoked)
        {
            session.compacted = session.compacted.max(*revision);
        }
        if let Err((code, right)) = session.add(&call.request, &call.outcome) {
            let earlier = last_write.map(|(_, call)| format!("Its latest request to write: {}", describe(call)));
            let words = [describe(call), right].into_iter().chain(earlier).collect();
            let failure = Conclusion::Failed(Violation::new(record.at, code, words));
            // These two may match a known bug of etcd, which must not hide a later violation. They leave the model as it is.
            if !matches!(code, FailureCode::WatchSkippedEvent | FailureCode::WatchBeganEarly) {
                return (Some(failure), None);
            }
            wrong_watch.get_or_insert(failure);
        }
        let wait = last_write.map_or(call.invoked, |(at, _)| at)..record.at;
        match check_end_of_watch(history, call, wait, session.revision) {
            Some(Conclusion::Failed(mut violation)) => {
                violation.counterexample.insert(0, describe(call));
                return (Some(Conclusion::Failed(violation)), None);
            }
            doubtful => doubt = doubt.or(doubtful),
        }
        if matches!(
            call.request,
            api::Request::Op(Op::Put(_) | Op::Delete { .. } | Op::Txn(_)) | api::Request::Revoke { .. }
        ) {
            *last_write = Some((record.at, call));
        }
        let of_kind = tries.entry(kind_of(&call.request)).or_default();
        match call.outcome {
            Outcome::Refused(_) => refused += 1,
            Outcome::Unknown { .. }
            | Outcome::Ok {
                reply: Reply::Events { end: WatchEnd::Lost | WatchEnd::Silent | WatchEnd::Cancelled(_), .. },
                ..
            } => of_kind.failed.push(call),
            Outcome::Ok { .. } => of_kind.succeeded += 1,
        }
    }
    (wrong_watch, doubt.or_else(|| conclude(history, &tries, refused)))
}

/// If the call is a watch, judges how it ended. Its client spent `wait` reading up to its last write, at `revision`.
fn check_end_of_watch(history: &HistoryIndex, call: &Call, wait: Range<Micros>, revision: i64) -> Option<Conclusion> {
    let Outcome::Ok { reply: Reply::Events { end, .. }, .. } = &call.outcome else { return None };
    let connection = Connection { member: &call.member, opened: call.invoked };
    let has_delivered = matches!(end, WatchEnd::CaughtUp | WatchEnd::Compacted(_));
    silence::check_wait(history, connection, wait, revision, has_delivered).or_else(|| {
        let WatchEnd::Cancelled(reason) = end else { return None };
        untested::cancellation(reason, || describe(call))
    })
}

/// Says whether the calls that had the right answer are enough for a pass.
fn conclude(history: &HistoryIndex, tries: &BTreeMap<&str, Tries>, refused: usize) -> Option<Conclusion> {
    let answered = refused + tries.values().map(|tries| tries.succeeded).sum::<usize>();
    if answered < FEWEST_ANSWERS {
        let summary = format!("only {} of the `api` clients had an answer", count(answered, "call"));
        return history.header.has_api_clients.then(|| Conclusion::TooLittleEvidence(summary, Vec::new()));
    }
    let never_worked = |tries: &Tries| tries.succeeded == 0 && tries.failed.len() >= FEWEST_TRIES_WITHOUT_SUCCESS;
    if let Some((kind, Tries { failed, .. })) = tries.iter().find(|(_, tries)| never_worked(tries)) {
        let summary = format!("none of the {} {kind} of the `api` clients succeeded", failed.len());
        return Some(Conclusion::TooLittleEvidence(summary, Vec::from_iter(failed.last().copied().map(describe))));
    }
    Some(Conclusion::Passed(format!(
        "{} had the right answer, of which {refused} were refusals",
        count(answered, "call")
    )))
}

fn kind_of(request: &api::Request) -> &'static str {
    match request {
        api::Request::Op(Op::Put(_)) => "puts",
        api::Request::Op(Op::Range(_)) => "reads",
        api::Request::Op(Op::Delete { .. }) => "deletes",
        api::Request::Op(Op::Txn(_)) => "transactions",
        api::Request::Grant { .. } => "lease grants",
        api::Request::Revoke { .. } => "lease revocations",
        api::Request::Watch(_) => "watches",
        api::Request::Contend(Contest::Lock) => "locks",
        api::Request::Contend(Contest::Election) => "elections",
    }
}

/// Returns when each compaction was acknowledged, and its revision, the earliest first.
fn acknowledged_compactions(history: &HistoryIndex) -> Vec<(Micros, i64)> {
    let compactions = history.uncommon_calls().filter_map(|(_, call)| match call.request() {
        Request::Compact { revision } if call.succeeded() => Some((call.returned, *revision)),
        _ => None,
    });
    let mut compactions = Vec::from_iter(compactions);
    compactions.sort_unstable();
    compactions
}

fn describe(Call { session, member, invoked, request, outcome }: &Call) -> String {
    let outcome = match outcome {
        Outcome::Ok { reply: Reply::Events { end: WatchEnd::Lost, .. }, .. } => "a watch that ended early".to_owned(),
        Outcome::Ok { reply: Reply::Events { end: WatchEnd::Silent, .. }, .. } => "a watch that fell silent".to_owned(),
        Outcome::Ok { reply: Reply::Events { end: WatchEnd::Cancelled(reason), .. }, .. } => {
            format!("a cancellation with the reason `{reason}`")
        }
        Outcome::Ok { revision: 0, .. } => "a reply".to_owned(),
        Outcome::Ok { revision, .. } => format!("a reply at revision {revision}"),
        Outcome::Refused(refusal) => format!("`{}`", refusal.message()),
        Outcome::Unknown { error } => format!("`{error}`"),
    };
    format!("At {:.3} s, session {session} sent {member} {}, and got {outcome}.", seconds(*invoked), to_json(request))
}
