//! A reply that the model would not have given: what could mend it, and how to say it.

use super::Violation;
use super::replay::Replay;
use super::unseen::Writer;
use crate::history::{Compare, KeyValue, Op, WatchEvent, WatchReply};
use crate::index::{Effect, KeyRange, count};
use crate::judgement::FailureCode;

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
    /// A read said that there were more keys.
    NoMore(KeyRange<'a>),
    /// A read broke its own order, range or limit.
    Malformed,
    Deleted {
        range: KeyRange<'a>,
        reported: i64,
        present: usize,
    },
    /// A transaction went ahead although this comparison is false in the model.
    Held(&'a Compare),
    /// A transaction did not go ahead although all of these are true in the model.
    Failed(&'a [Compare]),
    LeaseOver {
        lease: i64,
        ended: i64,
    },
    /// A watch delivered a change that the model did not make.
    Invented(&'a WatchEvent),
    /// A watch did not deliver a change that the model made.
    Skipped {
        key: &'a str,
        deletion: bool,
        writer: Writer,
    },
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
    /// No further write can help, but a guess about this key may have done the harm.
    Undo,
}

pub(super) struct Need<'a> {
    pub key: &'a str,
    pub change: Change,
    /// The one revision at which the change would help.
    pub at: Option<i64>,
}

impl<'a> Mismatch<'a> {
    /// Whether more was explained before it. A read is compared in the order of its keys.
    pub fn is_beyond(&self, other: &Self) -> bool {
        match (self.problem, other.problem) {
            (Problem::Missing(key), Problem::Missing(other_key)) if self.observer == other.observer => key > other_key,
            _ => self.revision > other.revision,
        }
    }

    /// Any explanation that keeps the present guesses meets at least one of these.
    pub fn needs(&self, replay: &Replay<'_, 'a>) -> Vec<Need<'a>> {
        let need = |key: &'a str, change| Need { key, change, at: None };
        let another_key = |range: KeyRange<'a>| {
            let unseen = replay.unseen.puts.range::<str, _>(range.bounds()).map(|(key, _)| *key);
            let absent = unseen.filter(|key| replay.state.get(key).is_none()).map(|key| need(key, Change::Put));
            absent.chain(replay.state.deleted_keys(range).map(|key| need(key, Change::Undo))).collect()
        };
        match self.problem {
            Problem::Missing(key) | Problem::Skipped { key, deletion: true, .. } => vec![need(key, Change::Removal)],
            Problem::Returned(kv) => vec![need(&kv.key, Change::Undo)],
            Problem::NoMore(range) => another_key(range),
            Problem::Deleted { range, reported, present } if reported > present as i64 => another_key(range),
            Problem::Deleted { range, .. } => replay
                .state
                .range(range)
                .map(|version| need(replay.history.keys.name(version.key), Change::Removal))
                .collect(),
            Problem::Held(Compare { key, mod_revision: 0 }) => vec![need(key, Change::Removal)],
            Problem::Held(Compare { key, mod_revision }) => {
                vec![Need { key, change: Change::Put, at: Some(*mod_revision) }]
            }
            Problem::Failed(compares) => {
                let present = compares.iter().filter(|compare| compare.mod_revision != 0);
                let removals = present.map(|compare| need(&compare.key, Change::Removal));
                compares.iter().map(|compare| need(&compare.key, Change::Put)).chain(removals).collect()
            }
            Problem::Invented(WatchEvent { key, value: None, revision, .. }) => {
                vec![Need { key, change: Change::Removal, at: Some(*revision) }, need(key, Change::Put)]
            }
            Problem::Malformed | Problem::LeaseOver { .. } | Problem::Invented(_) | Problem::Skipped { .. } => {
                Vec::new()
            }
        }
    }

    pub fn in_words(&self, replay: &Replay<'_, 'a>) -> Violation {
        let (revision, history) = (self.revision, replay.history);
        let (code, saw, key) = self.describe(replay);
        let (at, who) = match self.observer {
            Observer::Call(index) => {
                let call = &history.calls[index];
                (if call.succeeded() { call.returned } else { call.invoked }, call.to_string())
            }
            Observer::Watch(index) => {
                let watch = &history.watches[index];
                let reached = watch.replies.partition_point(|(_, reply)| match reply {
                    WatchReply::Created { .. } => true,
                    WatchReply::Events(events) => events.iter().all(|event| event.revision < revision),
                    WatchReply::Progress { revision: progress } => *progress < revision,
                    WatchReply::Compacted { .. } | WatchReply::Closed { .. } => false,
                });
                let who = format!("watch {} (of {} through {})", watch.id, watch.keys, watch.member);
                (watch.replies.get(reached).map_or(watch.opened, |(at, _)| *at), who)
            }
        };
        let latest = key.and_then(|key| replay.state.past(key).next());
        let mut words = Vec::new();
        match (latest, key) {
            (Some(version), Some(key)) => {
                let did = version.value.map_or("deleted".to_owned(), |value| format!("set to {value:?}"));
                let lease = if version.lease == 0 { String::new() } else { format!(" on lease {}", version.lease) };
                let by = name(version.writer, replay);
                words.push(format!("{key} was {did}{lease} at revision {} by {by}.", version.revision));
            }
            (None, Some(key)) => words.push(format!("{key} had not been written by then.")),
            (_, None) => {}
        }
        words.push(format!("At revision {revision}, {who} {saw}."));
        let lease = latest.map(|version| version.lease).filter(|lease| *lease != 0);
        Violation { lease, ..Violation::new(at, code, words) }
    }

    /// A summary, what the witness saw, and the key concerned.
    fn describe(&self, replay: &Replay<'_, 'a>) -> (FailureCode, String, Option<&'a str>) {
        match self.problem {
            Problem::Missing(key) => (FailureCode::ReadMissedKey, format!("did not return {key}"), Some(key)),
            Problem::Returned(kv) => (
                FailureCode::ReadWrongValue,
                format!("returned {} = {:?} from revision {}", kv.key, kv.value, kv.mod_revision),
                Some(&kv.key),
            ),
            Problem::NoMore(range) => (FailureCode::ReadPromisedMore, format!("said that {range} had more keys"), None),
            Problem::Malformed => {
                (FailureCode::ReadIgnoredRequest, "returned keys against its order, range or limit".to_owned(), None)
            }
            Problem::Deleted { range, reported, present } => (
                FailureCode::DeleteMiscounted,
                format!("deleted {reported}, but {range} held {}", count(present, "key")),
                range.end.is_none().then_some(range.key),
            ),
            Problem::Held(Compare { key, mod_revision }) => (
                FailureCode::TxnWronglySucceeded,
                match mod_revision {
                    0 => format!("found {key} absent"),
                    _ => format!("found {key} last changed at revision {mod_revision}"),
                },
                Some(key),
            ),
            Problem::Failed(compares) => (
                FailureCode::TxnWronglyFailed,
                "failed its comparisons, although all of them held".to_owned(),
                compares.first().map(|compare| compare.key.as_str()),
            ),
            Problem::LeaseOver { lease, ended } => {
                (FailureCode::PutOnEndedLease, format!("used lease {lease}, whose keys went at revision {ended}"), None)
            }
            Problem::Invented(WatchEvent { key, value, .. }) => (
                FailureCode::WatchInventedEvent,
                match value {
                    Some(value) => format!("delivered {key} = {value:?}"),
                    None => format!("delivered the deletion of {key}"),
                },
                Some(key),
            ),
            Problem::Skipped { key, deletion, writer } => {
                let change = if deletion { "deletion" } else { "put" };
                let saw = format!("went past the {change} of {key} by {} without delivering it", name(writer, replay));
                (FailureCode::WatchSkippedEvent, saw, None)
            }
        }
    }

    /// The end of the counterexample, once the search has failed. It may read the whole history.
    pub fn closing_words(&self, replay: &Replay) -> impl Iterator<Item = String> {
        let tried = "No placement was found for the unknown writes and lease expiries that accounts for this.";
        self.origin_of_value(replay).into_iter().chain((!replay.unseen.writes.is_empty()).then(|| tried.to_owned()))
    }

    fn origin_of_value(&self, replay: &Replay) -> Option<String> {
        let Problem::Returned(kv) = self.problem else { return None };
        let wrote = |op: &Op| matches!(op, Op::Put { value, .. } if *value == kv.value);
        Some(match replay.history.calls.iter().find(|call| call.ops(true).iter().chain(call.ops(false)).any(wrote)) {
            None => "No call wrote that value.".to_owned(),
            Some(call) if call.effect == Effect::NotSent => {
                format!("That value is from call {}, which was never sent.", call.id())
            }
            Some(call) if call.succeeded() => format!("That value is from {call}, at revision {}.", call.revision),
            Some(call) => format!("That value is from {call}."),
        })
    }
}

fn name(writer: Writer, replay: &Replay) -> String {
    match writer {
        Writer::Call(index) => replay.history.calls[index as usize].to_string(),
        Writer::LeaseEnd(lease) => format!("the end of lease {lease}"),
    }
}
