//! The check `api`, on a real history of etcd 3.5.30 and on every way of changing one field of one reply in it.

use crate::script::Script;
use quorate_judge::history::api::{Call, Contest, Filter, Op, Outcome, Put, Refusal, Reply, Request, Watch, WatchEnd};
use quorate_judge::history::{Event, History};
use quorate_judge::{Verdict, judge};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use std::path::Path;

pub fn recorded() -> History {
    History::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/api-session.jsonl")).unwrap()
}

pub fn verdict(history: &History) -> Option<Verdict> {
    judge(history).checks.into_iter().find(|check| check.name == "api").map(|check| check.verdict)
}

/// Returns each way of changing one value or dropping one item, with the names of the fields that lead to it.
fn mutants(value: &Value) -> Vec<(String, Value)> {
    let inside = |name: &str, inner: &Value, replace: &dyn Fn(&mut Value, Value)| {
        let with_mutant = |(path, mutant)| {
            let mut copy = value.clone();
            replace(&mut copy, mutant);
            (format!("{name}.{path}"), copy)
        };
        Vec::from_iter(mutants(inner).into_iter().map(with_mutant))
    };
    match value {
        Value::Bool(flag) => vec![(String::new(), json!(!flag))],
        Value::Number(number) => vec![(String::new(), json!(number.as_i64().unwrap() + 1))],
        Value::String(text) => vec![(String::new(), json!(format!("{text}x")))],
        Value::Array(items) if !items.is_empty() => {
            let changed =
                items.iter().enumerate().flat_map(|(index, item)| inside("", item, &|copy, new| copy[index] = new));
            changed.chain([("dropped".to_owned(), json!(items[1..]))]).collect()
        }
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, field)| inside(name, field, &|copy, new| copy[name] = new)).collect()
        }
        Value::Array(_) | Value::Null => Vec::new(),
    }
}

/// Returns the wrong outcomes to try in place of a right one, each with a name for its kind.
pub fn wrong_outcomes(request: &Request, outcome: &Outcome) -> Vec<(String, Outcome)> {
    match outcome {
        // A watch that ended early may lack events, and another program may have compacted at any revision.
        Outcome::Ok {
            reply: Reply::Events { end: WatchEnd::Lost | WatchEnd::Silent | WatchEnd::Compacted(_), .. },
            ..
        } => Vec::new(),
        Outcome::Ok { revision, reply } => {
            let with_reply = |(path, reply)| {
                Some((path, Outcome::Ok { revision: *revision, reply: serde_json::from_value(reply).ok()? }))
            };
            let mut wrong = Vec::from_iter(mutants(&json!(reply)).into_iter().filter_map(with_reply));
            wrong.push((format!("refused {:.8}", json!(request).to_string()), Outcome::Refused(Refusal::KeyNotFound)));
            wrong
        }
        Outcome::Refused(refusal) => {
            vec![(format!("accepted {refusal:?}"), Outcome::Ok { revision: 1 << 30, reply: Reply::Done })]
        }
        Outcome::Unknown { .. } => Vec::new(),
    }
}

#[test]
fn a_real_history_passes_and_no_reply_can_be_changed() {
    let real = recorded();
    assert_eq!(verdict(&real), Some(Verdict::Pass));
    let mut kinds = BTreeSet::new();
    for (index, record) in real.records.iter().enumerate() {
        let Event::Api(call) = &record.event else { continue };
        for (kind, outcome) in wrong_outcomes(&call.request, &call.outcome) {
            if kinds.insert(kind.clone()) {
                let mut mutant = History { header: real.header.clone(), records: real.records[..=index].to_vec() };
                let Event::Api(call) = &mut mutant.records[index].event else { unreachable!() };
                call.outcome = outcome;
                assert_eq!(verdict(&mutant), Some(Verdict::Fail), "{kind} in record {index}");
            }
        }
    }
    assert!(kinds.len() > 80, "{kinds:?}");
}

#[test]
fn a_reply_may_not_have_an_older_revision_than_an_earlier_one() {
    let mut history = recorded();
    let mut revisions = history.records.iter_mut().filter_map(|record| match &mut record.event {
        Event::Api(call) => match &mut call.outcome {
            Outcome::Ok { revision, reply: Reply::Put { .. } } => Some(revision),
            _ => None,
        },
        _ => None,
    });
    *revisions.nth(5).unwrap() = 1;
    assert_eq!(verdict(&history), Some(Verdict::Fail));
}

#[test]
fn clients_that_got_no_answers_do_not_pass() {
    let mut history = recorded();
    history.records.retain(|record| !matches!(record.event, Event::Api(_)));
    assert_eq!(verdict(&history), Some(Verdict::Inconclusive));
}

#[test]
fn a_kind_of_call_that_never_works_does_not_pass() {
    let error = || Outcome::Unknown { error: "election: no leader".to_owned() };
    let silence = || Outcome::Ok { revision: 0, reply: Reply::Events { events: Vec::new(), end: WatchEnd::Lost } };
    let watch = Request::Watch(Watch { from: 1, prev_kv: false, filter: None });
    for (request, outcome) in [(Request::Contend(Contest::Election), error()), (watch, silence())] {
        let mut history = recorded();
        let is_same_kind = |other: &Request| match request {
            Request::Watch(_) => matches!(other, Request::Watch(_)),
            _ => *other == request,
        };
        history.records.retain(|record| !matches!(&record.event, Event::Api(call) if is_same_kind(&call.request)));
        let index = history.records.iter().rposition(|record| matches!(record.event, Event::Api(_))).unwrap();
        let mut failed = history.records[index].clone();
        let Event::Api(call) = &mut failed.event else { unreachable!() };
        (call.request, call.outcome) = (request.clone(), outcome);
        for expected in [Verdict::Pass, Verdict::Pass, Verdict::Pass, Verdict::Pass, Verdict::Inconclusive] {
            history.records.insert(index + 1, failed.clone());
            assert_eq!(verdict(&history), Some(expected), "{request:?}");
        }
    }
}

#[test]
fn a_wrong_watch_does_not_hide_a_later_wrong_read() {
    let mut history = recorded();
    let mut replies = history.records.iter_mut().filter_map(|record| match &mut record.event {
        Event::Api(call) => match &mut call.outcome {
            Outcome::Ok { reply, .. } => Some(reply),
            _ => None,
        },
        _ => None,
    });
    let Some(Reply::Events { events, .. }) =
        replies.find(|reply| matches!(reply, Reply::Events { end: WatchEnd::CaughtUp, .. }))
    else {
        panic!("no watch caught up")
    };
    events.clear();
    let Some(Reply::Range { count, .. }) = replies.find(|reply| matches!(reply, Reply::Range { .. })) else {
        panic!("no read follows")
    };
    *count += 1;
    let code = judge(&history).checks.into_iter().find(|check| check.name == "api").unwrap().code;
    assert_eq!(code, Some(quorate_judge::FailureCode::WrongReply));
}

fn verdict_of_silent_watch(meanwhile: impl FnOnce(&mut Script)) -> Option<Verdict> {
    verdict_of_watch(WatchEnd::Silent, 9000, meanwhile)
}

/// A session watches through etcd-0 from the start, and puts ten times up to revision 11. The watch delivers nothing.
fn verdict_of_watch(end: WatchEnd, ends_at: u64, meanwhile: impl FnOnce(&mut Script)) -> Option<Verdict> {
    let call = |request, outcome| {
        Event::Api(Box::new(Call { session: 1, member: "etcd-0".to_owned(), invoked: 0, request, outcome }))
    };
    let mut script = Script::new();
    for revision in 2..=11 {
        let put = Request::Op(Op::Put(Put { key: "a".to_owned(), ..Put::default() }));
        script.event(call(put, Outcome::Ok { revision, reply: Reply::Put { previous: None } }));
    }
    meanwhile(&mut script);
    let watch = Request::Watch(Watch { from: 5, prev_kv: false, filter: Some(Filter::NoPut) });
    let reply = Reply::Events { events: Vec::new(), end };
    verdict(&script.at(ends_at).event(call(watch, Outcome::Ok { revision: 0, reply })).history())
}

fn report_revision(script: &mut Script, revision: i64, last_second: u64) {
    (1..=last_second).for_each(|second| _ = script.at(second * 1000).status(0, 1, 2, revision));
}

#[test]
fn a_watch_may_not_stay_silent_while_its_member_has_the_last_write() {
    assert_eq!(verdict_of_silent_watch(|script| report_revision(script, 11, 8)), Some(Verdict::Fail));
    assert_eq!(verdict_of_silent_watch(|script| report_revision(script, 11, 4)), Some(Verdict::Inconclusive));
}

#[test]
fn a_watch_may_stay_silent_if_its_member_lags_has_a_fault_or_has_been_away() {
    assert_eq!(verdict_of_silent_watch(|script| report_revision(script, 10, 8)), Some(Verdict::Pass));
    let with_fault = |script: &mut Script| report_revision(script.inject(1, "partition", &["etcd-0"]), 11, 8);
    assert_eq!(verdict_of_silent_watch(with_fault), Some(Verdict::Pass));
    assert_eq!(verdict_of_silent_watch(|script| report_revision(script.at(500).silent(0), 11, 8)), Some(Verdict::Pass));
}

#[test]
fn silence_fails_although_the_watch_catches_up_unless_the_host_was_starved() {
    let late =
        |second| verdict_of_watch(WatchEnd::CaughtUp, second * 1000, |script| report_revision(script, 11, second));
    assert_eq!([late(4), late(7)], [Some(Verdict::Pass), Some(Verdict::Fail)]);
    let starved = |script: &mut Script| {
        report_revision(script, 11, 8);
        script.event(Event::Host { late: 2_000_000, slowdown: 9.0 });
    };
    assert_eq!(verdict_of_silent_watch(starved), Some(Verdict::Inconclusive));
}

#[test]
fn silence_fails_however_the_watch_ends() {
    for end in
        [WatchEnd::Compacted(11), WatchEnd::Lost, WatchEnd::Cancelled("etcdserver: invalid auth token".to_owned())]
    {
        let after = |second| verdict_of_watch(end.clone(), second * 1000, |script| report_revision(script, 11, second));
        assert_eq!([after(1), after(7)], [Some(Verdict::Pass), Some(Verdict::Fail)], "{end:?}");
    }
}

#[test]
fn a_watch_that_etcd_cancels_is_inconclusive_and_one_whose_connection_breaks_is_not() {
    let ended_by = |end| verdict_of_watch(end, 100, |_| {}).unwrap();
    assert_eq!(
        [WatchEnd::Cancelled(String::new()), WatchEnd::Lost].map(ended_by),
        [Verdict::Inconclusive, Verdict::Pass]
    );
}
