//! Builds a `HistoryIndex` in one pass over the records.

use super::open_calls::OpenCalls;
use super::{
    Answer, Call, Effect, Epoch, Fault, HistoryIndex, KeyRange, Keys, Poll, Proof, Snapshot, Step, Watch,
    WorkloadPeriod, sort_nearly_sorted,
};
use crate::history::{Event, FaultKind, History, Micros, Record};
use std::collections::HashMap;
use std::sync::OnceLock;

/// The index so far, and what later records can refer back to.
struct Builder<'a> {
    index: HistoryIndex<'a>,
    open_calls: OpenCalls,
    /// Maps a watch's ID to its index in `HistoryIndex::watches`.
    watch_indexes: HashMap<u64, usize>,
    snapshots: HashMap<&'a str, Snapshot>,
    workload_started: Option<Micros>,
    workload_stopped: Option<Micros>,
    invoked_out_of_order: bool,
}

pub(super) fn build(history: &History) -> HistoryIndex<'_> {
    let mut builder = Builder::new(history);
    for record in &history.records {
        if let Err(error) = builder.add(record) {
            builder.index.format_error.get_or_insert(error);
        }
    }
    builder.finish()
}

impl<'a> Builder<'a> {
    fn new(history: &'a History) -> Self {
        let index = HistoryIndex {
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
            log_ends: HashMap::new(),
            election_timeout: OnceLock::new(),
            workload: None,
            start: history.start(),
            end: 0,
            complete: false,
            format_error: None,
        };
        Builder {
            index,
            open_calls: OpenCalls::default(),
            watch_indexes: HashMap::new(),
            snapshots: HashMap::new(),
            workload_started: None,
            workload_stopped: None,
            invoked_out_of_order: false,
        }
    }

    /// Returns an error if the record refers to something that no earlier record introduced.
    fn add(&mut self, record: &'a Record) -> Result<(), String> {
        let index = &mut self.index;
        let at = record.at;
        let epoch = index.last_epoch();
        index.end = index.end.max(at);
        match &record.event {
            Event::Invoke { call, request, .. } => {
                let epoch = u16::try_from(epoch).map_err(|_| format!("there are more than {} restores", u16::MAX))?;
                let is_read_back = self.workload_stopped.is_some();
                self.invoked_out_of_order |= index.calls.last().is_some_and(|last| at < last.invoked);
                self.open_calls.insert(*call, index.calls.len());
                index.calls.push(Call::invoked(&record.event, request, at, epoch, is_read_back));
            }
            Event::Return { call, outcome } => {
                let position =
                    self.open_calls.remove(*call).ok_or_else(|| format!("call {call} returned but was not open"))?;
                index.calls[position].finish(at, outcome, &mut index.keys)?;
                index.answers.extend(Answer::of(position, &index.calls[position]));
            }
            Event::WatchOpened { watch, client, member, key, end, from, resumes } => {
                let resumes = resumes.and_then(|id| self.watch_indexes.get(&id).copied());
                self.watch_indexes.insert(*watch, index.watches.len());
                index.watches.push(Watch {
                    id: *watch,
                    client: *client,
                    member,
                    keys: KeyRange::new(key, end),
                    from: *from,
                    resumes,
                    opened: at,
                    epoch,
                    replies: Vec::new(),
                });
            }
            Event::WatchReply { watch, reply } => {
                let position =
                    self.watch_indexes.get(watch).ok_or_else(|| format!("watch {watch} was never opened"))?;
                index.watches[*position].replies.push((at, reply));
            }
            Event::WorkloadStarted => self.workload_started = self.workload_started.or(Some(at)),
            Event::WorkloadStopped => self.workload_stopped = Some(at),
            Event::Snapshot { name, revision } => {
                self.snapshots.insert(name, Snapshot { epoch, revision: *revision });
            }
            Event::Restore { snapshot } => {
                let origin = self.snapshots.get(snapshot.as_str()).copied();
                index.epochs.push(Epoch { began: at, origin });
                if origin.is_none() {
                    return Err(format!("snapshot `{snapshot}` was restored but never saved"));
                }
            }
            Event::ForcedNewCluster { member } => {
                let revision = index.revision_to_keep(member);
                index.epochs.push(Epoch { began: at, origin: Some(Snapshot { epoch, revision }) });
                index.observations.push(record);
            }
            Event::KeptRevision { revision } => {
                let origin =
                    index.epochs[epoch].origin.as_mut().ok_or("a revision was kept, but no cluster was forced")?;
                origin.revision = origin.revision.max(*revision);
                index.observations.push(record);
            }
            Event::StartedEmpty => {
                index.epochs[epoch].origin.take().ok_or("a cluster started empty, but none had been replaced")?;
                index.observations.push(record);
            }
            Event::StepStarted { step, text, location } => {
                index.steps.push(Step { number: *step, text, location, started: at, ended: None });
            }
            Event::StepEnded { step, outcome } => {
                let ended = Some((at, outcome));
                match index.steps.iter_mut().rfind(|known| known.number == *step && known.ended.is_none()) {
                    Some(known) => known.ended = ended,
                    None => index.steps.push(Step { number: *step, text: "", location: "", started: at, ended }),
                }
            }
            Event::FaultInjected { fault, kind, members, .. } => {
                index.faults.push(Fault {
                    id: *fault,
                    kind,
                    members,
                    replacement_pods: Vec::new(),
                    injected: at,
                    healed: None,
                    proof: None,
                });
            }
            Event::FaultProof { fault, effective, evidence } => {
                let fault = self.fault(*fault)?;
                if fault.proof.is_none_or(|earlier| earlier.effective) {
                    fault.proof = Some(Proof { at, effective: *effective, evidence });
                }
            }
            Event::FaultHealed { fault } => {
                let fault = self.fault(*fault)?;
                // The runner closes every fault at the end of a run, but that does not bring a lost node back.
                if *fault.kind != FaultKind::LoseNode {
                    fault.healed.get_or_insert(at);
                }
            }
            Event::Status { member, status } => index.polls.push(Poll { at, epoch, member, status: status.as_deref() }),
            Event::RoundStarted { round } if !index.calls.is_empty() || !index.steps.is_empty() => {
                return Err(format!("round {round} must be judged by itself"));
            }
            Event::End => index.complete = true,
            Event::LogCutShort { source, .. } => {
                index.log_ends.insert(source, record.at);
                index.observations.push(record);
            }
            _ => index.observations.push(record),
        }
        Ok(())
    }

    fn fault(&mut self, id: u32) -> Result<&mut Fault<'a>, String> {
        let fault = self.index.faults.iter_mut().rfind(|fault| fault.id == id);
        fault.ok_or_else(|| format!("fault {id} was never injected"))
    }

    fn finish(self) -> HistoryIndex<'a> {
        let mut index = self.index;
        if self.invoked_out_of_order {
            // Sorting moves the calls, so `answers`, which holds indexes into `calls`, is built again.
            index.calls.sort_by_key(|call| call.invoked);
            let calls = index.calls.iter().enumerate();
            index.answers = calls.filter_map(|(position, call)| Answer::of(position, call)).collect();
        }
        sort_nearly_sorted(&mut index.answers, |answer| (answer.at, answer.call));
        summarise_calls(&mut index);
        index.faults.sort_by_key(|fault| fault.injected);
        index.polls.sort_by_key(|poll| poll.at);
        index.observations.sort_by_key(|record| record.at);
        index.extend_faults_to_replacement_pods();
        if let Some(started) = self.workload_started {
            let last_call = index.calls.last().map(|call| call.invoked);
            let stopped = self.workload_stopped.or(last_call).unwrap_or(started);
            index.workload = Some(WorkloadPeriod { started, stopped: stopped.max(started) });
        }
        index
    }
}

/// Fills in the fields that depend on the final outcome of every call.
fn summarise_calls(index: &mut HistoryIndex) {
    for (position, call) in (0..).zip(&index.calls) {
        index.puts_on_lease |= call.puts_on_lease;
        if call.outcome.is_some() {
            index.longest_call = index.longest_call.max(call.returned - call.invoked);
        }
        if call.read_back || !call.shows_keys() {
            index.uncommon_calls.push(position);
        }
        if call.effect == Effect::Unknown {
            index.keys.add_puts(call.ops(true));
            index.keys.add_puts(call.ops(false));
        }
    }
}
