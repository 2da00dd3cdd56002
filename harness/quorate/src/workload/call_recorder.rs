//! The only way by which a client's calls and watches reach the history.

use super::key_versions::KeyVersions;
use anyhow::Result;
use quorate_judge::history::{Event, Micros, Outcome, Reply, Request, Text, WatchReply, api};
use quorate_lab::Recorder;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::sync::watch;

pub(super) struct CallRecorder {
    pub key_versions: KeyVersions,
    recorder: Recorder,
    next_id: Arc<AtomicU64>,
    answered_calls: AtomicU64,
    stopped: watch::Sender<bool>,
}

/// The part of the run that a call or watch belongs to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// While the steps run. No call or watch of this phase may start once the workload has stopped.
    Workload,
    /// The final reads and watches, after the workload has stopped.
    ReadBack,
}

/// The details of a watch that is about to be opened.
pub(super) struct NewWatch<'a> {
    pub client: u32,
    pub member: &'a str,
    pub key: Text,
    pub range_end: Text,
    pub start_revision: i64,
    /// The ID of the earlier watch that this watch continues.
    pub resumes: Option<u64>,
}

impl CallRecorder {
    /// Records that the workload has started.
    pub fn start(recorder: &Recorder, next_id: Arc<AtomicU64>) -> Self {
        recorder.record(Event::WorkloadStarted);
        Self {
            key_versions: KeyVersions::default(),
            recorder: recorder.clone(),
            next_id,
            answered_calls: AtomicU64::new(0),
            stopped: watch::Sender::new(false),
        }
    }

    /// Records that the workload has stopped.
    pub fn stop(&self) {
        self.stopped.send_modify(|stopped| {
            *stopped = true;
            self.recorder.record(Event::WorkloadStopped);
        });
    }

    pub fn is_stopped(&self) -> bool {
        *self.stopped.borrow()
    }

    pub async fn until_stopped(&self) {
        let _ = self.stopped.subscribe().wait_for(|stopped| *stopped).await;
    }

    /// Returns a number that no other call, watch, lease or value of this run has.
    pub fn unique_id(&self) -> u64 {
        self.next_id.fetch_add(1, Ordering::Relaxed)
    }

    /// Returns how many calls have had a successful reply.
    pub fn answered_calls(&self) -> u64 {
        self.answered_calls.load(Ordering::Relaxed)
    }

    /// Records the start of a call, and returns the call's ID. Returns `None` if the call must not be sent, because
    /// its phase is over.
    pub fn call_started(&self, phase: Phase, client: u32, member: &str, request: &Request) -> Option<u64> {
        let call = self.unique_id();
        let event = Event::Invoke { call, client, member: member.into(), request: request.clone() };
        self.record_start(phase, event).then_some(call)
    }

    pub fn now(&self) -> Micros {
        self.recorder.now()
    }

    pub fn api_call(&self, call: api::Call) {
        self.recorder.record(Event::Api(call.into()));
    }

    /// Records that a call's reply contradicts itself or an earlier reply.
    pub fn impossible_read(&self, call: u64, contradiction: String) {
        self.recorder.record(Event::ImpossibleRead { call, returned: contradiction });
    }

    /// Records the end of a call. A failed call has an unknown outcome, unless it was certainly never sent.
    pub fn call_ended(&self, call: u64, result: &Result<Reply>) {
        let outcome = match result {
            Ok(reply) => Outcome::Ok(reply.clone()),
            Err(error) if quorate_lab::never_sent(error) => Outcome::NotSent { error: error.to_string() },
            Err(error) => Outcome::Unknown { error: error.to_string() },
        };
        self.recorder.record(Event::Return { call, outcome });
        if result.is_ok() {
            self.answered_calls.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Records the start of a watch, and returns the watch's ID. Returns `None` if the watch must not be opened,
    /// because its phase is over.
    pub fn watch_started(&self, phase: Phase, watch: NewWatch) -> Option<u64> {
        let id = self.unique_id();
        let event = Event::WatchOpened {
            watch: id,
            client: watch.client,
            member: watch.member.into(),
            key: watch.key,
            end: Some(watch.range_end),
            from: watch.start_revision,
            resumes: watch.resumes,
        };
        self.record_start(phase, event).then_some(id)
    }

    /// Records that a watch's event contradicts itself or an earlier reply.
    pub fn impossible_event(&self, watch: u64, contradiction: String) {
        self.recorder.record(Event::ImpossibleEvent { watch, delivered: contradiction });
    }

    pub fn watch_replied(&self, watch: u64, reply: WatchReply) {
        self.recorder.record(Event::WatchReply { watch, reply });
    }

    /// Returns whether the event was recorded.
    fn record_start(&self, phase: Phase, event: Event) -> bool {
        // This borrow blocks `stop`, so no call of the workload is recorded after `WorkloadStopped`.
        let stopped = self.stopped.borrow();
        let may_start = phase == Phase::ReadBack || !*stopped;
        if may_start {
            self.recorder.record(event);
        }
        may_start
    }
}
