//! A history, indexed once for every check. It borrows the records.

mod call;
mod compact;
mod election;
mod host;
mod malformed;
mod open_calls;

pub(crate) use call::{Call, Effect, KeyRange};
pub(crate) use compact::{Answer, KeyId, Keys, SimpleCall, Value};
pub(crate) use malformed::AFTER_PREFIX;

use crate::history::{Event, FaultKind, Header, History, MemberStatus, Micros, Record, StepOutcome, WatchReply};
use crate::store::sort_nearly_sorted;
use open_calls::Open;

pub(crate) const SECOND: Micros = 1_000_000;

pub(crate) fn seconds(micros: Micros) -> f64 {
    micros as f64 / SECOND as f64
}

/// `1 write`, `2 writes`.
pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The life of a cluster between restores.
#[derive(Clone, Copy, Default)]
pub(crate) struct Epoch {
    pub began: Micros,
    /// The epoch and revision of the snapshot that it began from.
    pub origin: Option<(usize, i64)>,
}

pub(crate) struct Watch<'a> {
    pub id: u64,
    pub client: u32,
    pub member: &'a str,
    pub keys: KeyRange<'a>,
    pub from: i64,
    /// An index into `HistoryIndex::watches`.
    pub resumes: Option<usize>,
    pub opened: Micros,
    pub epoch: usize,
    pub replies: Vec<(Micros, &'a WatchReply)>,
}

pub(crate) struct Step<'a> {
    pub number: usize,
    pub text: &'a str,
    pub location: &'a str,
    pub started: Micros,
    pub ended: Option<(Micros, &'a StepOutcome)>,
}

pub(crate) struct Fault<'a> {
    pub id: u32,
    pub kind: &'a FaultKind,
    pub members: &'a [String],
    pub injected: Micros,
    pub healed: Option<Micros>,
    /// Whether it took effect, and the evidence. One proof that it did not outweighs any other.
    pub proof: Option<(bool, &'a str)>,
}

pub(crate) struct Poll<'a> {
    pub at: Micros,
    pub epoch: usize,
    pub member: &'a str,
    pub status: Option<&'a MemberStatus>,
}

pub(crate) struct HistoryIndex<'a> {
    pub header: &'a Header,
    /// In order of invocation.
    pub calls: Vec<Call<'a>>,
    /// In order of time, and then of invocation.
    pub answers: Vec<Answer>,
    /// Indexes into `calls`.
    uncommon_calls: Vec<u32>,
    /// Whether any call does.
    pub puts_on_lease: bool,
    /// The longest time that any call took to return.
    pub longest_call: Micros,
    pub keys: Keys<'a>,
    pub watches: Vec<Watch<'a>>,
    pub epochs: Vec<Epoch>,
    pub steps: Vec<Step<'a>>,
    /// In order of injection.
    pub faults: Vec<Fault<'a>>,
    /// In order of time.
    pub polls: Vec<Poll<'a>>,
    /// Every record that has no field of its own here, in order of time.
    pub observations: Vec<&'a Record>,
    /// From `WorkloadStarted` to `WorkloadStopped`, or to the last call where the history was cut short.
    pub workload: Option<(Micros, Micros)>,
    pub end: Micros,
    pub complete: bool,
    /// The first way in which the records contradict their own format.
    pub format_error: Option<String>,
}

impl<'a> HistoryIndex<'a> {
    pub fn new(history: &'a History) -> HistoryIndex<'a> {
        std::thread::scope(|scope| {
            let format_error = scope.spawn(|| malformed::first_format_error(&history.records));
            let mut index = HistoryIndex::of(history);
            index.format_error =
                format_error.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).or(index.format_error);
            index
        })
    }

    fn of(history: &'a History) -> HistoryIndex<'a> {
        let mut index = HistoryIndex {
            header: &history.header,
            calls: Vec::with_capacity(history.records.len() / 2),
            answers: Vec::with_capacity(history.records.len() / 2),
            uncommon_calls: Vec::new(),
            puts_on_lease: false,
            longest_call: 0,
            keys: Keys::default(),
            watches: Vec::new(),
            epochs: vec![Epoch::default()],
            steps: Vec::new(),
            faults: Vec::new(),
            polls: Vec::new(),
            observations: Vec::new(),
            workload: None,
            end: 0,
            complete: false,
            format_error: None,
        };
        let mut open = Open::default();
        for record in &history.records {
            if let Err(format_error) = index.add(record, &mut open) {
                index.format_error.get_or_insert(format_error);
            }
        }
        index.arrange_calls(&open);
        index.faults.sort_by_key(|fault| fault.injected);
        index.polls.sort_by_key(|poll| poll.at);
        index.observations.sort_by_key(|record| record.at);
        let last_call = index.calls.last().map(|call| call.invoked);
        index.workload = open.started.map(|from| (from, open.stopped.or(last_call).unwrap_or(from).max(from)));
        index
    }

    fn arrange_calls(&mut self, open: &Open) {
        if open.invoked_out_of_order {
            self.calls.sort_by_key(|call| call.invoked);
            self.answers = self.calls.iter().enumerate().filter_map(|(index, call)| Answer::of(index, call)).collect();
        }
        sort_nearly_sorted(&mut self.answers, |answer| (answer.at, answer.call));
        for (index, call) in (0..).zip(&self.calls) {
            self.puts_on_lease |= call.puts_on_lease;
            if call.outcome.is_some() {
                self.longest_call = self.longest_call.max(call.returned - call.invoked);
            }
            if call.read_back || !call.shows_keys() {
                self.uncommon_calls.push(index);
            }
            if call.effect == Effect::Unknown {
                self.keys.add_puts(call.ops(true));
                self.keys.add_puts(call.ops(false));
            }
        }
    }

    pub fn stayed_down(&self) -> bool {
        self.observations.iter().any(|record| record.event == Event::StayedDown)
    }

    fn add(&mut self, record: &'a Record, open: &mut Open<'a>) -> Result<(), String> {
        let (at, epoch) = (record.at, self.epochs.len() - 1);
        self.end = self.end.max(at);
        match &record.event {
            Event::Invoke { call, request, .. } => {
                let epoch = u16::try_from(epoch).map_err(|_| format!("there are more than {} restores", u16::MAX))?;
                open.invoked_out_of_order |= self.calls.last().is_some_and(|last| at < last.invoked);
                self.calls.push(Call::invoked(&record.event, request, at, epoch, open.stopped.is_some()));
                open.calls.insert(*call, self.calls.len() - 1);
            }
            Event::Return { call, outcome } => {
                let index = open.calls.remove(*call).ok_or_else(|| format!("call {call} returned but was not open"))?;
                self.calls[index].finish(at, outcome, &mut self.keys)?;
                self.answers.extend(Answer::of(index, &self.calls[index]));
            }
            Event::WatchOpened { watch, client, member, key, end, from, resumes } => {
                let resumes = resumes.and_then(|id| open.watches.get(&id).copied());
                open.watches.insert(*watch, self.watches.len());
                let (id, keys, from) = (*watch, KeyRange::new(key, end), *from);
                self.watches.push(Watch {
                    id,
                    client: *client,
                    member,
                    keys,
                    from,
                    resumes,
                    opened: at,
                    epoch,
                    replies: Vec::new(),
                });
            }
            Event::WatchReply { watch, reply } => {
                let index = open.watches.get(watch).ok_or_else(|| format!("watch {watch} was never opened"))?;
                self.watches[*index].replies.push((at, reply));
            }
            Event::WorkloadStarted => open.started = open.started.or(Some(at)),
            Event::WorkloadStopped => open.stopped = Some(at),
            Event::Snapshot { name, revision } => {
                open.snapshots.insert(name, (epoch, *revision));
            }
            Event::Restore { snapshot } => {
                let origin = open.snapshots.get(snapshot.as_str()).copied();
                self.epochs.push(Epoch { began: at, origin });
                origin.ok_or_else(|| format!("snapshot `{snapshot}` was restored but never saved"))?;
            }
            Event::StepStarted { step, text, location } => {
                self.steps.push(Step { number: *step, text, location, started: at, ended: None });
            }
            Event::StepEnded { step, outcome } => {
                let ended = Some((at, outcome));
                match self.steps.iter_mut().rfind(|known| known.number == *step && known.ended.is_none()) {
                    Some(known) => known.ended = ended,
                    None => self.steps.push(Step { number: *step, text: "", location: "", started: at, ended }),
                }
            }
            Event::FaultInjected { fault, kind, members, .. } => {
                self.faults.push(Fault { id: *fault, kind, members, injected: at, healed: None, proof: None });
            }
            Event::FaultProof { fault, effective, evidence } => {
                let fault = self.fault(*fault)?;
                if fault.proof.is_none_or(|(effective, _)| effective) {
                    fault.proof = Some((*effective, evidence));
                }
            }
            Event::FaultHealed { fault } => {
                self.fault(*fault)?.healed.get_or_insert(at);
            }
            Event::Status { member, status } => self.polls.push(Poll { at, epoch, member, status: status.as_deref() }),
            Event::End => self.complete = true,
            _ => self.observations.push(record),
        }
        Ok(())
    }

    fn fault(&mut self, id: u32) -> Result<&mut Fault<'a>, String> {
        self.faults.iter_mut().rfind(|fault| fault.id == id).ok_or_else(|| format!("fault {id} was never injected"))
    }

    /// The few calls that did not see the store or are of the read-back, with their indexes, in order of invocation.
    pub fn uncommon_calls(&self) -> impl Iterator<Item = (usize, &Call<'a>)> {
        self.uncommon_calls.iter().map(|&index| (index as usize, &self.calls[index as usize]))
    }

    /// The calls of unknown outcome, with their indexes, in order of invocation.
    pub fn unknown_calls(&self) -> impl Iterator<Item = (usize, &Call<'a>)> {
        self.uncommon_calls().filter(|(_, call)| call.effect == Effect::Unknown)
    }

    pub fn epoch_at(&self, at: Micros) -> usize {
        self.epochs.iter().rposition(|epoch| epoch.began <= at).unwrap_or(0)
    }

    /// The step that was running at this moment.
    pub fn step_at(&self, at: Micros) -> Option<&Step<'a>> {
        self.steps.iter().rfind(|step| step.started <= at && step.ended.is_none_or(|(ended, _)| at <= ended))
    }

    /// The polls that were answered.
    pub fn statuses(&self) -> impl DoubleEndedIterator<Item = (&Poll<'a>, &'a MemberStatus)> {
        self.polls.iter().filter_map(|poll| Some((poll, poll.status?)))
    }
}
