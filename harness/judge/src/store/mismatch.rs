//! A reply that the model would not have given: the changes that could repair this mismatch, and how to report it. A
//! *guess* is the search's assumption that a write which nobody saw happened at a certain revision.

use super::Violation;
use super::replay::Replay;
use super::unseen::Writer;
use crate::history::{Compare, KeyValue, Micros, Op, WatchEvent, WatchReply};
use crate::index::{Effect, HistoryIndex, KeyRange, count};
use crate::judgement::FailureCode;

/// Whose reply disagrees with the model, as an index into the history's calls or watches.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Observer {
    Call(usize),
    Watch(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Problem<'a> {
    /// A read left out a key that the model has.
    Missing(&'a str),
    /// A read returned a version that is not the model's.
    Returned(&'a KeyValue),
    /// A read said that there were more keys, and the model has none.
    NoMore(KeyRange<'a>),
    /// A read returned keys out of order, outside its range, or beyond its limit.
    Malformed,
    /// A delete reported another number of keys than the model has.
    Deleted { range: KeyRange<'a>, reported: i64, present: usize },
    /// A transaction went ahead although this comparison is false in the model.
    ComparisonFalse(&'a Compare),
    /// A transaction did not go ahead although all of these are true in the model.
    ComparisonsTrue(&'a [Compare]),
    /// A put succeeded on a lease that the search assumes to have ended at the revision `ended`.
    LeaseOver { lease: i64, ended: i64 },
    /// A watch delivered a change that the model did not make.
    Invented(&'a WatchEvent),
    /// A watch did not deliver a change that the model made.
    Skipped { key: &'a str, deletion: bool, writer: Writer },
}

#[derive(Clone, Copy)]
pub(super) struct Mismatch<'a> {
    pub revision: i64,
    pub observer: Observer,
    pub problem: Problem<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Change {
    Put,
    Removal,
    /// No further write can help, but undoing an earlier guess about this key might.
    Undo,
}

/// A change to one key that could remove a mismatch.
pub(super) struct Repair<'a> {
    pub key: &'a str,
    pub change: Change,
    /// If set, the change helps only at this revision.
    pub at: Option<i64>,
}

struct Description<'a> {
    code: FailureCode,
    /// What the observer saw, as the end of a sentence.
    saw: String,
    /// The key whose last write the counterexample should show.
    key: Option<&'a str>,
}

impl<'a> Mismatch<'a> {
    /// Whether this mismatch comes later in the replay than `other`. If one read missed both keys, the greater key is
    /// the later, because a read's keys are compared in order.
    pub fn is_later_than(&self, other: &Self) -> bool {
        match (self.problem, other.problem) {
            (Problem::Missing(key), Problem::Missing(other_key)) if self.observer == other.observer => key > other_key,
            _ => self.revision > other.revision,
        }
    }

    /// Returns the possible repairs. Any explanation that keeps the current guesses must include at least one of them.
    pub fn repairs(&self, replay: &Replay<'_, 'a>) -> Vec<Repair<'a>> {
        let repair = |key: &'a str, change| Repair { key, change, at: None };
        let another_key = |range: KeyRange<'a>| {
            let unseen = replay.unseen.puts.range::<str, _>(range.bounds()).map(|(key, _)| *key);
            let absent = unseen.filter(|key| replay.state.get(key).is_none()).map(|key| repair(key, Change::Put));
            absent.chain(replay.state.deleted_keys(range).map(|key| repair(key, Change::Undo))).collect()
        };
        match self.problem {
            Problem::Missing(key) | Problem::Skipped { key, deletion: true, .. } => vec![repair(key, Change::Removal)],
            Problem::Returned(kv) => vec![repair(&kv.key, Change::Undo)],
            Problem::NoMore(range) => another_key(range),
            Problem::Deleted { range, reported, present } if reported > present as i64 => another_key(range),
            Problem::Deleted { range, .. } => replay
                .state
                .range(range)
                .map(|version| repair(replay.history.keys.name(version.key), Change::Removal))
                .collect(),
            Problem::ComparisonFalse(Compare { key, mod_revision: 0 }) => vec![repair(key, Change::Removal)],
            Problem::ComparisonFalse(Compare { key, mod_revision }) => {
                vec![Repair { key, change: Change::Put, at: Some(*mod_revision) }]
            }
            Problem::ComparisonsTrue(compares) => {
                let present = compares.iter().filter(|compare| compare.mod_revision != 0);
                let removals = present.map(|compare| repair(&compare.key, Change::Removal));
                compares.iter().map(|compare| repair(&compare.key, Change::Put)).chain(removals).collect()
            }
            Problem::Invented(WatchEvent { key, value: None, revision, .. }) => {
                vec![Repair { key, change: Change::Removal, at: Some(*revision) }, repair(key, Change::Put)]
            }
            Problem::Malformed | Problem::LeaseOver { .. } | Problem::Invented(_) | Problem::Skipped { .. } => {
                Vec::new()
            }
        }
    }

    /// Returns the observer's name, and the time of its reply.
    fn observer_and_time(&self, history: &HistoryIndex) -> (String, Micros) {
        match self.observer {
            Observer::Call(index) => {
                let call = &history.calls[index];
                (call.to_string(), call.reported_at())
            }
            Observer::Watch(index) => {
                let watch = &history.watches[index];
                let earlier_replies = watch.replies.partition_point(|(_, reply)| match reply {
                    WatchReply::Created { .. } => true,
                    WatchReply::Events(events) => events.iter().all(|event| event.revision < self.revision),
                    WatchReply::Progress { revision } => *revision < self.revision,
                    WatchReply::Compacted { .. } | WatchReply::Closed { .. } => false,
                });
                let at = watch.replies.get(earlier_replies).map_or(watch.opened, |(at, _)| *at);
                (watch.to_string(), at)
            }
        }
    }

    pub fn to_violation(self, replay: &Replay<'_, 'a>) -> Violation {
        let Description { code, saw, key } = self.describe(replay);
        let (observer, at) = self.observer_and_time(replay.history);
        let latest = key.and_then(|key| replay.state.versions_of(key).next());
        let mut words = Vec::new();
        match (latest, key) {
            (Some(version), Some(key)) => {
                let did = version.value.map_or("deleted".to_owned(), |value| format!("set to {value:?}"));
                let lease = if version.lease == 0 { String::new() } else { format!(" on lease {}", version.lease) };
                let by = writer_name(version.writer, replay);
                words.push(format!("{key} was {did}{lease} at revision {} by {by}.", version.revision));
            }
            (None, Some(key)) => words.push(format!("{key} had not been written by then.")),
            (_, None) => {}
        }
        words.push(format!("At revision {}, {observer} {saw}.", self.revision));
        let lease = latest.map(|version| version.lease).filter(|lease| *lease != 0);
        Violation { lease, ..Violation::new(at, code, words) }
    }

    fn describe(&self, replay: &Replay<'_, 'a>) -> Description<'a> {
        match self.problem {
            Problem::Missing(key) => {
                Description { code: FailureCode::ReadMissedKey, saw: format!("did not return {key}"), key: Some(key) }
            }
            Problem::Returned(kv) => Description {
                code: FailureCode::ReadWrongValue,
                saw: format!("returned {} = {:?} from revision {}", kv.key, kv.value, kv.mod_revision),
                key: Some(&kv.key),
            },
            Problem::NoMore(range) => Description {
                code: FailureCode::ReadPromisedMore,
                saw: format!("said that {range} had more keys"),
                key: None,
            },
            Problem::Malformed => Description {
                code: FailureCode::ReadIgnoredRequest,
                saw: "returned keys against its order, range or limit".to_owned(),
                key: None,
            },
            Problem::Deleted { range, reported, present } => Description {
                code: FailureCode::DeleteMiscounted,
                saw: format!("deleted {reported}, but {range} held {}", count(present, "key")),
                key: range.end.is_none().then_some(range.key),
            },
            Problem::ComparisonFalse(Compare { key, mod_revision }) => {
                let saw = match mod_revision {
                    0 => format!("found {key} absent"),
                    _ => format!("found {key} last changed at revision {mod_revision}"),
                };
                Description { code: FailureCode::TxnWronglySucceeded, saw, key: Some(key) }
            }
            Problem::ComparisonsTrue(compares) => Description {
                code: FailureCode::TxnWronglyFailed,
                saw: "failed its comparisons, although all of them held".to_owned(),
                key: compares.first().map(|compare| compare.key.as_str()),
            },
            Problem::LeaseOver { lease, ended } => Description {
                code: FailureCode::PutOnEndedLease,
                saw: format!("used lease {lease}, whose keys went at revision {ended}"),
                key: None,
            },
            Problem::Invented(WatchEvent { key, value, .. }) => {
                let saw = match value {
                    Some(value) => format!("delivered {key} = {value:?}"),
                    None => format!("delivered the deletion of {key}"),
                };
                Description { code: FailureCode::WatchInventedEvent, saw, key: Some(key) }
            }
            Problem::Skipped { key, deletion, writer } => {
                let change = if deletion { "deletion" } else { "put" };
                let writer = writer_name(writer, replay);
                let saw = format!("went past the {change} of {key} by {writer} without delivering it");
                Description { code: FailureCode::WatchSkippedEvent, saw, key: None }
            }
        }
    }

    /// Returns the last sentences of the counterexample. This method may scan the whole history, so call it only once
    /// the search has failed.
    pub fn final_remarks(&self, replay: &Replay) -> impl Iterator<Item = String> {
        let tried = "No placement was found for the unknown writes and lease expiries that accounts for this.";
        self.origin_of_value(replay).into_iter().chain((!replay.unseen.writes.is_empty()).then(|| tried.to_owned()))
    }

    fn origin_of_value(&self, replay: &Replay) -> Option<String> {
        let Problem::Returned(kv) = self.problem else { return None };
        let wrote = |op: &Op| matches!(op, Op::Put { value, .. } if *value == kv.value);
        Some(match replay.history.calls.iter().find(|call| call.all_ops().any(wrote)) {
            None => "No call wrote that value.".to_owned(),
            Some(call) if call.effect == Effect::NotSent => {
                format!("That value is from call {}, which was never sent.", call.id())
            }
            Some(call) if call.succeeded() => format!("That value is from {call}, at revision {}.", call.revision),
            Some(call) => format!("That value is from {call}."),
        })
    }
}

fn writer_name(writer: Writer, replay: &Replay) -> String {
    match writer {
        Writer::Call(index) => replay.history.calls[index as usize].to_string(),
        Writer::LeaseEnd(lease) => format!("the end of lease {lease}"),
    }
}
