//! One client of the workload.

use super::call_recorder::{CallRecorder, Phase};
use super::ops::NO_LEASE;
use super::{Gate, Monitor, grpc};
use anyhow::{Result, ensure};
use futures::future::select_ok;
use quorate_judge::history::{Op, Reply, Request, Text, WORKLOAD_PREFIX};
use quorate_lab::{Etcd, Member};
use quorate_spec::CALL_LIMIT;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use tokio::time::Instant;

/// The pause after a failed call, so that a fast client does not spin on a refused connection.
pub(super) const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);
/// No client ever writes this key.
const ABSENT_KEY: &str = "/quorate/absent";

/// What all clients of the workload share.
pub(super) struct Shared {
    pub monitor: Monitor,
    pub calls: Arc<CallRecorder>,
    pub gate: Arc<Gate>,
    /// The longest TTL that etcd has granted to any client, in seconds.
    pub longest_ttl: AtomicU64,
    pub seed: u64,
    /// The average time between two calls of one client.
    pub call_interval: Duration,
}

#[derive(Clone)]
pub(super) struct Client {
    pub id: u32,
    pub random: ChaCha8Rng,
    pub etcd: Etcd,
    pub shared: Arc<Shared>,
    /// Which member the client calls: an index into the current members, which wraps around.
    member_index: u32,
    next_call_at: Instant,
}

impl Client {
    pub fn new(id: u32, member_index: u32, etcd: Etcd, shared: Arc<Shared>) -> Self {
        let mut random = ChaCha8Rng::seed_from_u64(shared.seed);
        random.set_stream(u64::from(id) + 1);
        Self { id, random, etcd, shared, member_index, next_call_at: Instant::now() }
    }

    /// Returns the member that this client calls, or `None` if the cluster has no members.
    pub fn assigned_member(&self) -> Option<Member> {
        let mut members = self.shared.monitor.members();
        let index = (self.member_index as usize).checked_rem(members.len())?;
        Some(members.swap_remove(index))
    }

    /// Waits until this client's next call is due. Returns false if the workload has stopped.
    pub async fn wait_for_next_call(&mut self) -> bool {
        let interval = self.shared.call_interval.mul_f64(self.random.random_range(0.5..1.5));
        self.next_call_at = (self.next_call_at + interval).max(Instant::now());
        if self.next_call_at > Instant::now() {
            tokio::select! {
                () = tokio::time::sleep_until(self.next_call_at) => {}
                () = self.shared.calls.until_stopped() => {}
            }
        }
        !self.shared.calls.is_stopped()
    }

    /// Returns a put whose value no other put has, so that the judge can tell which put a read saw.
    pub fn unique_put(&self, key: Text, lease: i64) -> Op {
        let value = format!("c{}-{}", self.id, self.shared.calls.unique_id());
        Op::Put { key, value: value.into(), lease }
    }

    /// Calls the assigned member. Returns `None`, after a short pause, if there was no successful reply.
    pub async fn call(&self, request: Request) -> Option<Reply> {
        let reply = match self.assigned_member() {
            Some(member) => self.call_member(&member, request).await,
            None => None,
        };
        if reply.is_none() {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
        }
        reply
    }

    /// Returns `None` if the call failed, or was not sent because the workload has stopped.
    pub async fn call_member(&self, member: &Member, request: Request) -> Option<Reply> {
        let _permit = self.shared.gate.enter().await;
        self.send(Phase::Workload, member, request).await
    }

    /// Puts a new value at `key`. While a snapshot holds changes back, deletes a key that does not exist instead. That
    /// goes through Raft as a put does, but makes no revision.
    pub async fn write_without_waiting(&self, member: &Member, key: Text) -> Option<Reply> {
        match self.shared.gate.try_enter() {
            Some(_permit) => self.send(Phase::Workload, member, Request::Op(self.unique_put(key, NO_LEASE))).await,
            None => {
                self.call_without_change(member, Request::Op(Op::Delete { key: ABSENT_KEY.into(), end: None })).await
            }
        }
    }

    /// Like [`Self::call_member`], for a request that changes nothing. During a restore the request is not sent.
    pub async fn call_without_change(&self, member: &Member, request: Request) -> Option<Reply> {
        let _permit = self.shared.gate.try_enter_without_change()?;
        self.send(Phase::Workload, member, request).await
    }

    /// Makes a call of the read-back, after the workload has stopped. Returns `None` if the call failed.
    pub async fn call_after_stop(&self, member: &Member, request: Request) -> Option<Reply> {
        self.send(Phase::ReadBack, member, request).await
    }

    async fn send(&self, phase: Phase, member: &Member, request: Request) -> Option<Reply> {
        let calls = &self.shared.calls;
        let call = calls.call_started(phase, self.id, &member.name, &request)?;
        let contradiction = OnceLock::new();
        let send = |client| grpc::send(client, request, &calls.key_versions, &contradiction);
        let result = self.etcd.call(member, CALL_LIMIT, send).await;
        if let Some(contradiction) = contradiction.into_inner() {
            calls.impossible_read(call, contradiction);
        }
        calls.call_ended(call, &result);
        result.ok()
    }
}

/// Fails unless the member answers a linearizable read. The read is not recorded.
pub(super) async fn ensure_serves(etcd: &Etcd, member: &Member) -> Result<()> {
    etcd.call(member, CALL_LIMIT, |mut client| async move { client.get(WORKLOAD_PREFIX, None).await }).await?;
    Ok(())
}

/// Returns the first member to answer a linearizable read.
pub(super) async fn first_serving_member(etcd: &Etcd, monitor: &Monitor) -> Result<Member> {
    let members = monitor.members();
    ensure!(!members.is_empty(), "there is no member");
    let reads =
        members.iter().map(|member| Box::pin(async move { ensure_serves(etcd, member).await.map(|()| member) }));
    let (member, _) = select_ok(reads).await?;
    Ok(member.clone())
}
