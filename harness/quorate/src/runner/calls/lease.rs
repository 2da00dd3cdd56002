//! The `lease` step: a key on a lease, and a client that keeps the lease alive as a Cilium agent does.

use super::{CallError, CallResult, MemberClient, revision_of};
use anyhow::ensure;
use etcd_client::{Client, Error, PutOptions};
use parking_lot::Mutex;
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Recorder, View, wait};
use quorate_spec::Lease;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

const RENEW_EVERY: Duration = Duration::from_millis(50);
const RENEW_LIMIT: Duration = Duration::from_secs(1);
/// The timeout for replacing a lease that was lost.
const REGRANT_LIMIT: Duration = Duration::from_secs(5);

pub(in crate::runner) struct LeaseHolder {
    pub key: String,
    /// The name of the measure under which the longest `Gap` is recorded.
    measure: Option<String>,
    state: Arc<Mutex<State>>,
    keep_alive_task: JoinSet<()>,
}

struct State {
    /// The ID of the current lease. It changes if the lease is lost and replaced.
    lease_id: i64,
    ttl: Duration,
    /// The send time of the latest renewal that etcd accepted.
    renewed_at: Instant,
    /// When the key was last seen on the lease.
    key_seen_at: Instant,
    longest_gap: Gap,
    /// Describes the first time that the lease was lost.
    first_loss: Option<String>,
}

/// A period in which the client did not see its key. Gaps are ordered by their length.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Gap {
    length: Duration,
    end: Instant,
}

struct Granted {
    lease_id: i64,
    /// The revision at which the key was put.
    revision: Option<i64>,
}

impl State {
    fn note_renewal(&mut self, sent_at: Instant) {
        let now = Instant::now();
        self.longest_gap = self.longest_gap_until(now);
        self.renewed_at = sent_at;
        self.key_seen_at = now;
    }

    fn note_loss(&mut self) {
        let since_renewal = self.renewed_at.elapsed();
        let ttl = self.ttl;
        // A lease that ends before its TTL cannot have expired.
        let how = if since_renewal < ttl { "revoked" } else { "gone" };
        self.first_loss.get_or_insert(format!("it {how} {since_renewal:.1?} after it was renewed for {ttl:?}"));
    }

    /// Returns the longest gap, counting the time since the key was last seen as a gap too.
    fn longest_gap_until(&self, now: Instant) -> Gap {
        self.longest_gap.max(Gap { length: now - self.key_seen_at, end: now })
    }
}

impl LeaseHolder {
    /// Grants the lease and puts its key. Returns the holder and the revision of the put. With `failover`, the client
    /// moves to another of the members in `failover` after each failed renewal.
    pub(super) async fn grant(
        client: &MemberClient,
        lease: &Lease,
        failover: Option<View>,
    ) -> Result<(Self, Option<i64>), CallError> {
        let sent_at = Instant::now();
        let granted = client.call(|etcd| grant_and_put(etcd, lease.clone())).await?;
        let state = Arc::new(Mutex::new(State {
            lease_id: granted.lease_id,
            ttl: lease.ttl.0,
            renewed_at: sent_at,
            key_seen_at: Instant::now(),
            longest_gap: Gap { length: Duration::ZERO, end: sent_at },
            first_loss: None,
        }));
        let mut keep_alive_task = JoinSet::new();
        if lease.keep_alive {
            keep_alive_task.spawn(keep_alive(client.clone(), lease.clone(), state.clone(), failover));
        }
        let holder = Self { key: lease.key.clone(), measure: lease.measure.clone(), state, keep_alive_task };
        Ok((holder, granted.revision))
    }

    pub(super) async fn revoke(&self, client: &MemberClient) -> CallResult {
        let id = self.id();
        let reply = client.call(|mut etcd| async move { etcd.lease_revoke(id).await }).await?;
        Ok(revision_of(reply.header()))
    }

    pub fn id(&self) -> i64 {
        self.state.lock().lease_id
    }

    /// Notes that the key has been found missing, which the keep-alive client may not have noticed yet.
    pub fn note_loss(&self) {
        self.state.lock().note_loss();
    }

    /// Returns a description of the first time that the lease was lost, if it has been.
    pub fn first_loss(&self) -> Option<String> {
        self.state.lock().first_loss.clone()
    }

    /// Stops the keep-alive client, and records the longest gap under the step's `measure`. First waits for one more
    /// renewal. If that renewal does not find the key, the measure is recorded as open, which means a lower bound.
    pub async fn finish(mut self, recorder: &Recorder) {
        let Some(name) = self.measure.take() else { return };
        let steps_ended_at = Instant::now();
        let ensure_key_seen = || async {
            ensure!(self.state.lock().key_seen_at >= steps_ended_at, "the key has not been seen");
            Ok(())
        };
        let open = wait::within("a last renewal", 2 * RENEW_LIMIT, ensure_key_seen).await.is_err();
        self.keep_alive_task.abort_all();
        let now = Instant::now();
        let gap = self.state.lock().longest_gap_until(now);
        let gap_ended_at = recorder.now().saturating_sub((now - gap.end).as_micros() as Micros);
        recorder.record_at(gap_ended_at, Event::Measure { name, seconds: gap.length.as_secs_f64(), open });
    }
}

async fn grant_and_put(mut etcd: Client, lease: Lease) -> Result<Granted, Error> {
    let lease_id = etcd.lease_grant(lease.ttl.0.as_secs().cast_signed(), None).await?.id();
    let reply = etcd.put(lease.key, lease.name, Some(PutOptions::new().with_lease(lease_id))).await?;
    Ok(Granted { lease_id, revision: revision_of(reply.header()) })
}

/// Returns whether the lease is alive and still has its key.
async fn renew(mut etcd: Client, lease_id: i64, key: String) -> Result<bool, Error> {
    // The client library sends a keep-alive when it opens the stream.
    match etcd.lease_keep_alive(lease_id).await {
        Err(Error::LeaseKeepAliveError(message)) if message == "lease not found" => Ok(false),
        Err(error) => Err(error),
        Ok(_) => Ok(etcd.get(key, None).await?.kvs().iter().any(|kv| kv.lease() == lease_id)),
    }
}

/// Renews the lease until the task is aborted. If the lease is lost, grants a new one and puts the key again.
async fn keep_alive(client: MemberClient, lease: Lease, state: Arc<Mutex<State>>, failover: Option<View>) {
    let etcd = client.etcd.with_own_connections();
    let mut member = client.member;
    for attempt in 0_usize.. {
        tokio::time::sleep(RENEW_EVERY).await;
        let lease_id = state.lock().lease_id;
        let sent_at = Instant::now();
        let succeeded = match etcd.call(&member, RENEW_LIMIT, |client| renew(client, lease_id, lease.key.clone())).await
        {
            Ok(true) => {
                state.lock().note_renewal(sent_at);
                true
            }
            Ok(false) => {
                state.lock().note_loss();
                let granted = etcd.call(&member, REGRANT_LIMIT, |client| grant_and_put(client, lease.clone())).await;
                if let Ok(granted) = &granted {
                    state.lock().lease_id = granted.lease_id;
                }
                granted.is_ok()
            }
            Err(_) => false,
        };
        if !succeeded && let Some(view) = &failover {
            let members = view.members();
            if !members.is_empty() {
                member = members[attempt % members.len()].clone();
            }
        }
    }
}
