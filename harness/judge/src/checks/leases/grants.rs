//! etcd knows only the leases that were asked for, and gives each the TTL that was asked for or else its minimum.

use super::leases_of;
use crate::checks::Conclusion;
use crate::history::{DEFAULT_ELECTION_TIMEOUT, Micros, Request};
use crate::index::{Call, Effect, HistoryIndex, SECOND};
use crate::judgement::FailureCode;
use crate::store::Violation;
use std::collections::HashMap;

/// A grant that was sent, whatever became of it.
struct Asked {
    sent: Micros,
    ttl: u16,
}

/// Every reply that breaks one of these rules.
pub(super) fn check(history: &HistoryIndex) -> Vec<Conclusion> {
    let election_timeout = history.recorded_election_timeout();
    let mut asked = HashMap::new();
    for (_, call) in history.uncommon_calls().filter(|(_, call)| call.effect != Effect::NotSent) {
        if let Request::Grant { lease, ttl } = call.request() {
            let ttl = u16::try_from(*ttl.max(&0)).unwrap_or(u16::MAX);
            asked.entry(*lease).or_insert(Asked { sent: call.invoked, ttl });
        }
    }
    let mut found = Vec::new();
    for call in history.calls.iter().filter(|call| call.succeeded()) {
        let ttl = call.reply().and_then(|reply| reply.ttl);
        let named = match call.request() {
            Request::KeepAlive { .. } if ttl == Some(0) => continue,
            Request::Grant { lease, .. } | Request::KeepAlive { lease } | Request::Revoke { lease } => Some(*lease),
            _ => None,
        };
        for id in named.into_iter().chain(leases_of(call.ops(call.compares_held))) {
            match asked.get(&id).filter(|asked| asked.sent <= call.returned) {
                Some(asked) => found.extend(ttl.and_then(|ttl| check_ttl(call, id, asked.ttl, ttl, election_timeout))),
                None => {
                    let summary = format!("lease {id} was used but never granted");
                    let words = vec![format!("{call} succeeded, although nobody had asked for that lease.")];
                    found.push(Conclusion::Broken(
                        Violation::new(call.returned, FailureCode::LeaseNeverGranted, words).with_summary(summary),
                    ));
                }
            }
        }
    }
    found
}

fn check_ttl(call: &Call, id: i64, asked: u16, given: u16, election_timeout: Option<Micros>) -> Option<Conclusion> {
    let violation = |code, length: &str, explanation: String| {
        let words = format!("{call} was given {given} s. The grant asked for {asked} s{explanation}.");
        Violation::new(call.returned, code, vec![words])
            .with_summary(format!("lease {id} got a {length} TTL than was asked for"))
    };
    // etcd's minimum is one and a half election timeouts, rounded up to whole seconds.
    let minimum = (election_timeout.unwrap_or(DEFAULT_ELECTION_TIMEOUT).saturating_mul(3) / 2).div_ceil(SECOND);
    if given < asked {
        Some(Conclusion::Broken(violation(FailureCode::LeaseTtlTooShort, "shorter", String::new())))
    } else if given == asked || u64::from(given) <= minimum {
        None
    } else if election_timeout.is_some() {
        Some(Conclusion::Broken(violation(
            FailureCode::LeaseTtlTooLong,
            "longer",
            format!(", and etcd's minimum is {minimum} s"),
        )))
    } else {
        let explanation = ", and the history has no election timeout that would raise etcd's minimum so far";
        Some(Conclusion::Suspect(violation(FailureCode::LeaseTtlTooLong, "longer", explanation.to_owned())))
    }
}
