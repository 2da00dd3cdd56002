//! Checks that etcd accepts only leases that a client asked for, and that it gives each lease the requested TTL or else
//! etcd's minimum TTL.

use crate::checks::Conclusion;
use crate::history::{DEFAULT_ELECTION_TIMEOUT, Micros, Op, Request};
use crate::index::{Call, Effect, HistoryIndex, SECOND};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::collections::HashMap;

/// A grant that was sent, whatever its outcome.
struct Grant {
    sent: Micros,
    ttl: u16,
}

/// Returns a conclusion for each reply that breaks one of the two rules at the top of this file.
pub(super) fn check(history: &HistoryIndex) -> Vec<Conclusion> {
    let election_timeout = history.recorded_election_timeout();
    let mut grants = HashMap::new();
    for (_, call) in history.uncommon_calls().filter(|(_, call)| call.effect != Effect::NotSent) {
        if let Request::Grant { lease, ttl } = call.request() {
            let ttl = u16::try_from(*ttl.max(&0)).unwrap_or(u16::MAX);
            grants.entry(*lease).or_insert(Grant { sent: call.invoked, ttl });
        }
    }
    let mut conclusions = Vec::new();
    for call in history.calls.iter().filter(|call| call.succeeded()) {
        let ttl = call.reply().and_then(|reply| reply.ttl);
        let requested_lease = match call.request() {
            Request::KeepAlive { .. } if ttl == Some(0) => continue,
            Request::Grant { lease, .. } | Request::KeepAlive { lease } | Request::Revoke { lease } => Some(*lease),
            _ => None,
        };
        for id in requested_lease.into_iter().chain(call.executed_ops().iter().filter_map(Op::lease)) {
            match grants.get(&id).filter(|grant| grant.sent <= call.returned) {
                Some(grant) => {
                    conclusions.extend(ttl.and_then(|ttl| check_ttl(call, id, grant.ttl, ttl, election_timeout)))
                }
                None => {
                    let summary = format!("lease {id} was used but never granted");
                    let words = vec![format!("{call} succeeded, although nobody had asked for that lease.")];
                    conclusions.push(Conclusion::Failed(
                        Violation::new(call.returned, FailureCode::LeaseNeverGranted, words).with_summary(summary),
                    ));
                }
            }
        }
    }
    conclusions
}

fn check_ttl(call: &Call, id: i64, asked: u16, given: u16, election_timeout: Option<Micros>) -> Option<Conclusion> {
    let violation = |code, comparison: &str, explanation: &str| {
        let words = format!("{call} was given {given} s. The grant asked for {asked} s{explanation}.");
        let summary = format!("lease {id} got a {comparison} TTL than was asked for");
        Violation::new(call.returned, code, vec![words]).with_summary(summary)
    };
    // etcd's minimum is one and a half election timeouts, rounded up to whole seconds.
    let minimum = (election_timeout.unwrap_or(DEFAULT_ELECTION_TIMEOUT).saturating_mul(3) / 2).div_ceil(SECOND);
    if given < asked {
        Some(Conclusion::Failed(violation(FailureCode::LeaseTtlTooShort, "shorter", "")))
    } else if given == asked || u64::from(given) <= minimum {
        None
    } else if election_timeout.is_some() {
        let explanation = format!(", and etcd's minimum is {minimum} s");
        Some(Conclusion::Failed(violation(FailureCode::LeaseTtlTooLong, "longer", &explanation)))
    } else {
        let explanation = ", and the history has no election timeout that would raise etcd's minimum so far";
        Some(Conclusion::Doubtful(violation(FailureCode::LeaseTtlTooLong, "longer", explanation)))
    }
}
