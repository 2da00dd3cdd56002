//! One client of the workload, and the recording of its calls.

use super::{Gate, wire};
use crate::runner::Monitor;
use quorate_judge::history::{Event, KeyValue, Op, OpResult, Outcome, Reply, Request, Text};
use quorate_lab::{Etcd, Member, Recorder};
pub(super) use quorate_spec::CALL_LIMIT;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::Instant;

/// After a call fails, so that a fast client does not spin on a refused connection.
pub(super) const AFTER_ERROR: Duration = Duration::from_millis(50);

pub(super) struct Shared {
    pub monitor: Monitor,
    pub recorder: Recorder,
    pub gate: Arc<Gate>,
    pub answered: AtomicU64,
    /// The longest TTL that etcd has granted, in seconds.
    pub longest_ttl: AtomicU64,
    serial: AtomicU64,
    stopped: watch::Sender<bool>,
}

impl Shared {
    pub fn new(monitor: Monitor, gate: Arc<Gate>, recorder: Recorder) -> Self {
        Self {
            monitor,
            recorder,
            gate,
            answered: AtomicU64::new(0),
            longest_ttl: AtomicU64::new(0),
            serial: AtomicU64::new(1),
            stopped: watch::Sender::new(false),
        }
    }

    /// A number that no other call, watch, lease or value has.
    pub fn serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    pub fn stop(&self) {
        self.stopped.send_modify(|stopped| {
            *stopped = true;
            self.recorder.record(Event::WorkloadStopped);
        });
    }

    /// Records the start of something, unless the workload has stopped. The two never cross in the history.
    pub fn begin(&self, event: Event) -> bool {
        let stopped = self.stopped.borrow();
        if !*stopped {
            self.recorder.record(event);
        }
        !*stopped
    }

    pub async fn until_stopped(&self) {
        let _ = self.stopped.subscribe().wait_for(|stopped| *stopped).await;
    }
}

#[derive(Clone)]
pub(super) struct Caller {
    pub id: u32,
    pub random: ChaCha8Rng,
    pub etcd: Etcd,
    pub shared: Arc<Shared>,
    slot: u32,
    pace: Duration,
    due: Instant,
}

impl Caller {
    pub fn new(id: u32, slot: u32, seed: u64, pace: Duration, etcd: Etcd, shared: Arc<Shared>) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        random.set_stream(u64::from(id) + 1);
        Self { id, random, etcd, shared, slot, pace, due: Instant::now() }
    }

    /// The member in this client's place among the current ones.
    pub fn member(&self) -> Option<Member> {
        let mut members = self.shared.monitor.members();
        (!members.is_empty()).then(|| members.swap_remove(self.slot as usize % members.len()))
    }

    /// Waits for this client's next turn. False once the workload has stopped.
    pub async fn next_turn(&mut self) -> bool {
        self.due = (self.due + self.pace.mul_f64(self.random.random_range(0.5..1.5))).max(Instant::now());
        if self.due > Instant::now() {
            tokio::select! { () = tokio::time::sleep_until(self.due) => {}, () = self.shared.until_stopped() => {} }
        }
        !*self.shared.stopped.borrow()
    }

    /// A put of a value that no other put has.
    pub fn put(&self, key: Text, lease: i64) -> Op {
        Op::Put { key, value: format!("c{}-{}", self.id, self.shared.serial()).into(), lease }
    }

    /// Calls this client's own member. `None` if there was no reply.
    pub async fn call(&self, request: Request) -> Option<Reply> {
        let reply = match self.member() {
            Some(member) => self.call_at(&member, request).await,
            None => None,
        };
        if reply.is_none() {
            tokio::time::sleep(AFTER_ERROR).await;
        }
        reply
    }

    pub async fn call_at(&self, member: &Member, request: Request) -> Option<Reply> {
        let _passing = self.shared.gate.pass().await;
        let (call, invoke) = self.invoke(member, &request);
        if self.shared.begin(invoke) { self.complete(call, member, request).await } else { None }
    }

    /// The same, once the workload has stopped.
    pub async fn call_afterwards(&self, member: &Member, request: Request) -> Option<Reply> {
        let (call, invoke) = self.invoke(member, &request);
        self.shared.recorder.record(invoke);
        self.complete(call, member, request).await
    }

    fn invoke(&self, member: &Member, request: &Request) -> (u64, Event) {
        let call = self.shared.serial();
        (call, Event::Invoke { call, client: self.id, member: member.name.as_str().into(), request: request.clone() })
    }

    async fn complete(&self, call: u64, member: &Member, request: Request) -> Option<Reply> {
        let impossible = OnceLock::new();
        let reply = self.etcd.call(member, CALL_LIMIT, |client| wire::send(client, request, &impossible)).await;
        if let Some(returned) = impossible.into_inner() {
            self.shared.recorder.record(Event::ImpossibleRead { call, returned });
        }
        let outcome = match &reply {
            Ok(reply) => Outcome::Ok(reply.clone()),
            Err(error) if quorate_lab::never_sent(error) => Outcome::NotSent { error: error.to_string() },
            Err(error) => Outcome::Unknown { error: error.to_string() },
        };
        self.shared.recorder.record(Event::Return { call, outcome });
        self.shared.answered.fetch_add(u64::from(reply.is_ok()), Ordering::Relaxed);
        reply.ok()
    }
}

pub(super) fn get(key: &str) -> Op {
    Op::Range { key: key.into(), end: None, limit: 0, serializable: false }
}

/// The first key after all that start with `prefix`, which ends in a slash.
pub(super) fn end_of(prefix: &str) -> Text {
    format!("{}0", prefix.trim_end_matches('/')).into()
}

pub(super) fn list(prefix: &str) -> Op {
    Op::Range { key: prefix.into(), end: Some(end_of(prefix)), limit: 0, serializable: false }
}

/// The keys that a reply's reads returned.
pub(super) fn keys_read(reply: &Reply) -> impl Iterator<Item = &KeyValue> {
    reply.results.iter().flat_map(|result| if let OpResult::Range { kvs, .. } = result { &kvs[..] } else { &[] })
}
