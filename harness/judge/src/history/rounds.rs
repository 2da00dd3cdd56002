//! Reads a history one round at a time. A soak has many rounds, and any other run has one.
//!
//! A round begins with none of the workload's keys, and ends as a run does. So it can be judged by itself, given the state
//! of the lab at its start and the writes that may still take effect.

use super::text::Interner;
use super::{
    Event, Header, History, Micros, Op, Outcome, PodState, ReadError, Record, Request, Role, election_timeout_in_log,
    stream,
};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// A write of unknown outcome may take effect in a later round, if that starts within this time. It is longer than Linux
/// goes on sending the data of a closed connection.
const LONGEST_DELAY: Micros = 300_000_000;

pub(crate) struct Round {
    pub history: History,
    pub is_last: bool,
}

/// Returns the rounds. There is at least one, and an error ends them.
pub(crate) fn rounds(path: &Path) -> Result<impl Iterator<Item = Result<Round, ReadError>> + use<>, ReadError> {
    let (header, mut stream) = stream(path)?;
    let mut set_up_measures = None;
    let mut first_records = Some(Vec::new());
    Ok(std::iter::from_fn(move || {
        let mut records: Vec<Record> = first_records.take()?;
        let mut interner = Interner::default();
        for record in &mut stream {
            let mut record = match record {
                Ok(record) => record,
                Err(error) => return Some(Err(error)),
            };
            if matches!(record.event, Event::RoundStarted { .. }) {
                let at = record.at;
                first_records = Some([vec![record], lab_state(&records, at), pending_writes(&records, at)].concat());
                records.push(Record { at, event: Event::End });
                break;
            }
            interner.intern_event(&mut record.event);
            records.push(record);
        }
        let set_up_measures = set_up_measures.get_or_insert_with(|| {
            let set_up = records.iter().take_while(|record| !matches!(record.event, Event::StepEnded { step: 0, .. }));
            measure_names(set_up)
        });
        let header = without_budgets_of_set_up(&header, set_up_measures, &records);
        Some(Ok(Round { history: History { header, records }, is_last: first_records.is_none() }))
    }))
}

impl History {
    /// Returns when the round began. That is 0, except in the later rounds of a soak.
    pub fn start(&self) -> Micros {
        self.records
            .first()
            .filter(|first| matches!(first.event, Event::RoundStarted { .. }))
            .map_or(0, |first| first.at)
    }
}

fn measure_names<'a>(records: impl Iterator<Item = &'a Record>) -> BTreeSet<String> {
    let names = records.filter_map(|record| match &record.event {
        Event::Measure { name, .. } => Some(name.clone()),
        _ => None,
    });
    names.collect()
}

/// Leaves out the budgets on the set-up's measures, unless the round has those measures, as the first round does.
fn without_budgets_of_set_up(header: &Header, set_up_measures: &BTreeSet<String>, round: &[Record]) -> Header {
    let measured = measure_names(round.iter());
    let mut header = header.clone();
    header.budgets.retain(|name, _| measured.contains(name) || !set_up_measures.contains(name));
    header
}

/// Something whose state is recorded only when it changes, or seldom.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Subject<'a> {
    Pod(&'a str),
    Status(&'a str),
    Node(&'a str),
    Service(&'a str),
    Log(&'a str),
    Membership,
    Corefile,
}

/// Returns the latest record of each subject that still exists, with the time `at`.
fn lab_state(round: &[Record], at: Micros) -> Vec<Record> {
    let mut latest = BTreeMap::new();
    let mut election_timeout = None;
    for Record { event, .. } in round {
        let subject = match event {
            Event::Pod(pod) if pod.state == PodState::Gone => {
                latest.remove(&Subject::Pod(&pod.name));
                continue;
            }
            Event::Status { member, status: None } => {
                latest.remove(&Subject::Status(member));
                continue;
            }
            Event::ElectionTimeout { member, timeout } => {
                election_timeout = election_timeout.max(Some((*timeout, member.as_str())));
                continue;
            }
            Event::Log { source, role: Role::Member, line, .. } => {
                election_timeout = election_timeout.max(election_timeout_in_log(line).zip(Some(source.as_str())));
                continue;
            }
            Event::Pod(pod) => Subject::Pod(&pod.name),
            Event::Status { member, .. } => Subject::Status(member),
            Event::Node { name, .. } => Subject::Node(name),
            Event::ServiceEndpoints { service, .. } => Subject::Service(service),
            Event::LogCutShort { source, role: Role::Member, .. } => Subject::Log(source),
            Event::Membership { .. } => Subject::Membership,
            Event::Corefile { .. } => Subject::Corefile,
            _ => continue,
        };
        latest.insert(subject, event);
    }
    let timeout =
        election_timeout.map(|(timeout, member)| Event::ElectionTimeout { member: member.to_owned(), timeout });
    latest.into_values().cloned().chain(timeout).map(|event| Record { at, event }).collect()
}

/// Returns the records of the recent writes whose outcome is unknown.
fn pending_writes(round: &[Record], at: Micros) -> Vec<Record> {
    let is_write = |op: &Op| !matches!(op, Op::Range { .. });
    let may_write = |request: &Request| match request {
        Request::Op(op) => is_write(op),
        Request::Txn(txn) => txn.then.iter().chain(txn.otherwise.iter()).any(is_write),
        _ => false,
    };
    let mut open = foldhash::HashMap::default();
    let mut pending = Vec::new();
    for record in round.iter().filter(|record| record.at.saturating_add(LONGEST_DELAY) >= at) {
        match &record.event {
            Event::Invoke { call, request, .. } if may_write(request) => _ = open.insert(*call, record),
            Event::Return { call, outcome } => {
                if let (Some(invocation), Outcome::Unknown { .. }) = (open.remove(call), outcome) {
                    pending.extend([invocation.clone(), record.clone()]);
                }
            }
            _ => {}
        }
    }
    pending.extend(open.into_values().cloned());
    pending.sort_by_key(|record| record.at);
    pending
}
