//! Clients that keep their state as a Cilium agent does: keys and locks on a lease that they keep alive.

use super::caller::{Caller, get, list};
use quorate_judge::history::{CILIUM_PREFIX as PREFIX, Compare, Op, Request, Text};
use rand::Rng;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

/// Short enough to see expire. With an election timeout above 2 s, etcd grants its own minimum instead.
const TTL_SECONDS: i64 = 3;
const RENEW_EVERY: Duration = Duration::from_millis(700);

pub(super) async fn run(mut caller: Caller) {
    while caller.next_turn().await {
        let lease = caller.shared.serial().cast_signed();
        let Some(granted) = caller.call(Request::Grant { lease, ttl: TTL_SECONDS }).await else { continue };
        caller.shared.longest_ttl.fetch_max(granted.ttl.map_or(0, u64::from), Ordering::Relaxed);
        let life = Duration::from_millis(caller.random.random_range(1000..8000));
        live(&mut caller, lease, life).await;
        // An agent either shuts down in good order, or dies and leaves its lease to expire.
        if caller.random.random_bool(0.4) {
            caller.call(Request::Revoke { lease }).await;
        }
    }
}

/// Returns early if the lease is gone.
async fn live(caller: &mut Caller, lease: i64, life: Duration) {
    let (born, mut renewed) = (Instant::now(), Instant::now());
    // The lock that this agent holds, and the revision at which it took it.
    let mut held: Option<Compare> = None;
    while born.elapsed() < life && caller.next_turn().await {
        if renewed.elapsed() >= RENEW_EVERY {
            match caller.call(Request::KeepAlive { lease }).await.and_then(|reply| reply.ttl) {
                Some(0) => return,
                Some(_) => renewed = Instant::now(),
                None => {}
            }
            continue;
        }
        match (caller.random.random_range(0..3), held.take()) {
            (0, None) => {
                let lock = Text::from(format!("{PREFIX}locks/{}", caller.random.random_range(0..2)));
                let when = vec![Compare { key: lock.clone(), mod_revision: 0 }];
                let reply =
                    caller.call(Request::txn(when, vec![caller.put(lock.clone(), lease)], vec![get(&lock)])).await;
                held = reply
                    .filter(|reply| reply.succeeded)
                    .map(|reply| Compare { key: lock, mod_revision: reply.revision });
            }
            (0, Some(lock)) => {
                let then = vec![Op::Delete { key: lock.key.clone(), end: None }];
                caller.call(Request::txn(vec![lock], then, Vec::new())).await;
            }
            (choice, still) => {
                held = still;
                let key = format!("{PREFIX}state/{lease}/{}", caller.random.random_range(0..2));
                caller.call(Request::Op(if choice == 1 { caller.put(key.into(), lease) } else { list(PREFIX) })).await;
            }
        }
    }
}
