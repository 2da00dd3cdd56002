//! A key on a lease, and the client that keeps it there as a Cilium agent does.

use super::{Line, Miss, Outcome, revision_of};
use anyhow::Context;
use etcd_client::{Client, Error, PutOptions};
use quorate_judge::history::{Event, Micros};
use quorate_lab::{Recorder, View, wait};
use quorate_spec::Lease;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::task::JoinSet;

const RENEW_EVERY: Duration = Duration::from_millis(50);
const RENEW_LIMIT: Duration = Duration::from_secs(1);

pub(in crate::runner) struct Holder {
    pub key: String,
    measure: Option<String>,
    state: Arc<Mutex<State>>,
    keeping: JoinSet<()>,
}

struct State {
    id: i64,
    /// When the latest renewal that etcd accepted was sent.
    renewed: Instant,
    /// When the key was last seen on the lease; and the longest time between two such moments, with its end.
    seen: Instant,
    longest_gap: (Duration, Instant),
    /// How it was first lost.
    lost: Option<String>,
    ttl: Duration,
}

impl State {
    fn lose(&mut self) {
        let (since, ttl) = (self.renewed.elapsed(), self.ttl);
        let how = if since < ttl { "revoked" } else { "gone" };
        self.lost.get_or_insert(format!("it {how} {since:.1?} after it was renewed for {ttl:?}"));
    }
}

/// Returns the lease, and the revision of the put.
async fn take(mut client: Client, lease: Lease) -> Result<(i64, Option<i64>), Error> {
    let id = client.lease_grant(lease.ttl.0.as_secs().cast_signed(), None).await?.id();
    Ok((id, revision_of(client.put(lease.key, lease.name, Some(PutOptions::new().with_lease(id))).await?.header())))
}

/// Returns whether the lease is alive and has its key.
async fn renew(mut client: Client, id: i64, key: String) -> Result<bool, Error> {
    // Opening the stream is itself a renewal.
    match client.lease_keep_alive(id).await {
        Err(Error::LeaseKeepAliveError(why)) if why == "lease not found" => Ok(false),
        Err(error) => Err(error),
        Ok(_) => Ok(client.get(key, None).await?.kvs().iter().any(|kv| kv.lease() == id)),
    }
}

/// With `roams`, the client moves to another member after each error.
async fn keep(Line { etcd, mut member, .. }: Line, lease: Lease, state: Arc<Mutex<State>>, roams: Option<View>) {
    let (etcd, lock) = (etcd.separate(), || state.lock().expect("no holder panics"));
    for turn in 0.. {
        tokio::time::sleep(RENEW_EVERY).await;
        let (id, sent) = (lock().id, Instant::now());
        let answered = match etcd.call(&member, RENEW_LIMIT, |client| renew(client, id, lease.key.clone())).await {
            Ok(true) => {
                let mut state = lock();
                let now = Instant::now();
                state.longest_gap = state.longest_gap.max((now - state.seen, now));
                (state.renewed, state.seen) = (sent, now);
                true
            }
            Ok(false) => {
                lock().lose();
                let taken = etcd.call(&member, 5 * RENEW_LIMIT, |client| take(client, lease.clone())).await;
                taken.map(|(id, _)| lock().id = id).is_ok()
            }
            Err(_) => false,
        };
        let members = roams.iter().filter(|_| !answered).flat_map(View::members).collect::<Vec<_>>();
        if let Some(next) = usize::checked_rem(turn, members.len()) {
            member = members[next].clone();
        }
    }
}

impl Holder {
    pub(super) async fn grant(line: &Line, lease: &Lease, roams: Option<View>) -> Result<(Self, Option<i64>), Miss> {
        let renewed = Instant::now();
        let (id, revision) = line.call(|client| take(client, lease.clone())).await?;
        let state = Arc::new(Mutex::new(State {
            id,
            renewed,
            seen: Instant::now(),
            longest_gap: (Duration::ZERO, renewed),
            lost: None,
            ttl: lease.ttl.0,
        }));
        let mut keeping = JoinSet::new();
        if lease.keep_alive {
            keeping.spawn(keep(line.clone(), lease.clone(), state.clone(), roams));
        }
        Ok((Self { key: lease.key.clone(), measure: lease.measure.clone(), state, keeping }, revision))
    }

    pub(super) async fn revoke(&self, line: &Line) -> Outcome {
        let id = self.id();
        Ok(revision_of(line.call(|mut client| async move { client.lease_revoke(id).await }).await?.header()))
    }

    pub fn id(&self) -> i64 {
        self.state.lock().expect("no holder panics").id
    }

    /// How it was first lost. `absent` says that its key has just been found missing, perhaps before its client knows.
    pub fn lost(&self, absent: bool) -> Option<String> {
        let mut state = self.state.lock().expect("no holder panics");
        if absent {
            state.lose();
        }
        state.lost.clone()
    }

    /// Stops the client, and records its measure. A gap that does not close within one more renewal is left open.
    pub async fn finish(mut self, recorder: &Recorder) {
        let (Some(name), ended) = (self.measure.take(), Instant::now()) else { return };
        let lock = || self.state.lock().expect("no holder panics");
        let closed = || async { (lock().seen >= ended).then_some(()).context("the key is not seen") };
        let open = wait::within("a last renewal", 2 * RENEW_LIMIT, closed).await.is_err();
        self.keeping.abort_all();
        let (state, now) = (lock(), Instant::now());
        let (gap, end) = state.longest_gap.max((now - state.seen, now));
        let at = recorder.now().saturating_sub((now - end).as_micros() as Micros);
        recorder.record_at(at, Event::Measure { name, seconds: gap.as_secs_f64(), open });
    }
}
