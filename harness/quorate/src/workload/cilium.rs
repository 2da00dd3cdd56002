//! Clients that behave like a Cilium agent: they put keys and locks on a lease, and keep the lease alive.

use super::client::Client;
use super::ops::{get, list};
use quorate_judge::history::{CILIUM_PREFIX, Compare, Op, Request, Text};
use rand::Rng;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// Short, so that leases expire during a run. With an election timeout above 2 s, etcd grants its minimum TTL instead.
const TTL_SECONDS: i64 = 3;
const RENEW_EVERY: Duration = Duration::from_millis(700);

/// A lock that an agent holds.
struct Lock {
    key: Text,
    acquired_at_revision: i64,
}

/// Simulates one agent after another, each with a lease of its own.
pub(super) async fn run(mut client: Client) {
    while client.wait_for_next_call().await {
        let lease = client.shared.calls.unique_id().cast_signed();
        let Some(granted) = client.call(Request::Grant { lease, ttl: TTL_SECONDS }).await else { continue };
        client.shared.longest_ttl.fetch_max(granted.ttl.map_or(0, u64::from), Ordering::Relaxed);
        let lifetime = Duration::from_millis(client.random.random_range(1000..8000));
        run_agent(&mut client, lease, lifetime).await;
        // An agent either shuts down cleanly and revokes its lease, or crashes and leaves the lease to expire.
        if client.random.random_bool(0.4) {
            client.call(Request::Revoke { lease }).await;
        }
    }
}

/// Returns after `lifetime`, or as soon as the lease has expired.
async fn run_agent(client: &mut Client, lease: i64, lifetime: Duration) {
    let started = Instant::now();
    let mut renewed = started;
    let mut held_lock = None;
    while started.elapsed() < lifetime && client.wait_for_next_call().await {
        if renewed.elapsed() >= RENEW_EVERY {
            let reply = client.call(Request::KeepAlive { lease }).await;
            match reply.and_then(|reply| reply.ttl) {
                Some(0) => return,
                Some(_) => renewed = Instant::now(),
                None => {}
            }
            continue;
        }
        let choice = client.random.random_range(0..3);
        if choice == 0 {
            match held_lock.take() {
                None => held_lock = try_lock(client, lease).await,
                Some(lock) => unlock(client, lock).await,
            }
        } else {
            let key = format!("{CILIUM_PREFIX}state/{lease}/{}", client.random.random_range(0..2));
            let op = if choice == 1 { client.unique_put(key.into(), lease) } else { list(CILIUM_PREFIX) };
            client.call(Request::Op(op)).await;
        }
    }
}

/// Tries to take one of two locks, by creating its key.
async fn try_lock(client: &mut Client, lease: i64) -> Option<Lock> {
    let key = Text::from(format!("{CILIUM_PREFIX}locks/{}", client.random.random_range(0..2)));
    let is_absent = Compare { key: key.clone(), mod_revision: 0 };
    let create = client.unique_put(key.clone(), lease);
    let reply = client.call(Request::txn(vec![is_absent], vec![create], vec![get(&key)])).await?;
    reply.succeeded.then_some(Lock { key, acquired_at_revision: reply.revision })
}

async fn unlock(client: &Client, lock: Lock) {
    let is_still_held = Compare { key: lock.key.clone(), mod_revision: lock.acquired_at_revision };
    let delete = Op::Delete { key: lock.key, end: None };
    client.call(Request::txn(vec![is_still_held], vec![delete], Vec::new())).await;
}
