//! A correct etcd under concurrent clients, as a source of seeded histories.

mod clients;
mod store;

pub use store::covers;

use quorate_judge::history::*;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::collections::BTreeMap;
use store::Store;

/// The kinds of request that clients make. Each mix includes the mixes before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    SingleKeys,
    Transactions,
    Leases,
}

#[derive(Clone, Copy)]
pub struct Config {
    pub seed: u64,
    pub clients: usize,
    pub calls: u64,
    pub keys: usize,
    pub mix: Mix,
    /// The share of calls that time out. A third of those take effect at once, a third late, and a third never.
    pub unknown: f64,
    /// The chance, at each call, that another program uses up a revision.
    pub foreign: f64,
    /// The longest that a request or a reply travels.
    pub latency: Micros,
    pub watches: usize,
    /// Whether to take a snapshot after a third of the calls, and restore it after two thirds.
    pub restore: bool,
}

enum Action {
    Invoke {
        client: usize,
    },
    /// `client` is `None` if the call has timed out, so that nobody waits for the reply.
    Apply {
        call: u64,
        client: Option<usize>,
        request: Request,
    },
    Return {
        call: u64,
        client: usize,
        outcome: Outcome,
    },
}

#[derive(Clone, Copy)]
struct Watcher {
    id: u64,
    next: i64,
}

pub struct Simulation {
    config: Config,
    random: ChaCha8Rng,
    now: Micros,
    queue: BTreeMap<(Micros, u64), Action>,
    scheduled: u64,
    records: Vec<Record>,
    store: Store,
    /// A member that lags.
    replica: Store,
    calls: u64,
    values: u64,
    /// Each client's lease.
    client_leases: Vec<Option<i64>>,
    watchers: Vec<Option<Watcher>>,
}

const WATCHED: [(&str, &str); 3] =
    [("/quorate/kv/", "/quorate/kv/0002"), ("/quorate/lease/", "/quorate/lease0"), ("/quorate/", "/quorate0")];

pub fn simulate(config: Config) -> History {
    let events = (config.watches > 0).then(Vec::new);
    let store =
        Store { cluster: 0xc1, revision: 1, compacted: -1, keys: BTreeMap::new(), leases: BTreeMap::new(), events };
    let mut simulation = Simulation {
        config,
        random: ChaCha8Rng::seed_from_u64(config.seed),
        now: 0,
        queue: BTreeMap::new(),
        scheduled: 0,
        records: Vec::new(),
        replica: store.clone(),
        store,
        calls: 0,
        values: 0,
        client_leases: vec![None; config.clients],
        watchers: vec![None; config.watches],
    };
    simulation.record(Event::WorkloadStarted);
    if config.restore {
        simulation.work_until(config.calls / 3);
        let snapshot = simulation.store.clone();
        simulation.record(Event::Snapshot { name: "backup".to_owned(), revision: snapshot.revision });
        simulation.work_until(config.calls * 2 / 3);
        simulation.restore(snapshot);
    }
    simulation.work_until(config.calls);
    simulation.read_back();
    let header = Header { scenario: "simulated".to_owned(), seed: config.seed, workload: true, ..Header::default() };
    History { header, records: simulation.records }
}

impl Simulation {
    fn record(&mut self, event: Event) {
        self.records.push(Record { at: self.now, event });
    }

    fn schedule(&mut self, latencies: u64, action: Action) {
        self.scheduled += 1;
        let at = self.now + self.random.random_range(1..=latencies * self.config.latency);
        self.queue.insert((at, self.scheduled), action);
    }

    fn work_until(&mut self, calls: u64) {
        (0..self.config.clients).for_each(|client| self.schedule(1, Action::Invoke { client }));
        while let Some(((at, _), action)) = self.queue.pop_first() {
            self.now = at;
            match action {
                Action::Invoke { client } if self.calls < calls => self.invoke(client),
                Action::Invoke { .. } => {}
                Action::Apply { call, client, request } => {
                    let outcome = self.apply(&request);
                    client
                        .into_iter()
                        .for_each(|client| self.schedule(1, Action::Return { call, client, outcome: outcome.clone() }));
                }
                Action::Return { call, client, outcome } => {
                    self.record(Event::Return { call, outcome });
                    self.scheduled += 1;
                    self.queue.insert((self.now + 1, self.scheduled), Action::Invoke { client });
                    self.watch();
                }
            }
        }
    }

    fn invoke(&mut self, client: usize) {
        let request = self.request(client);
        let call = self.calls;
        self.calls += 1;
        let member = format!("etcd-{}", client % 3).into();
        self.record(Event::Invoke { call, client: client as u32, member, request: request.clone() });
        if !self.random.random_bool(self.config.unknown) {
            return self.schedule(1, Action::Apply { call, client: Some(client), request });
        }
        let mut outcome = Outcome::Unknown { error: "timed out".to_owned() };
        match self.random.random_range(0..3) {
            0 => self.schedule(1, Action::Apply { call, client: None, request }),
            1 => self.schedule(12, Action::Apply { call, client: None, request }),
            _ if self.config.mix != Mix::SingleKeys && self.random.random_bool(0.2) => {
                outcome = Outcome::NotSent { error: "connection refused".to_owned() };
            }
            _ => {}
        }
        self.schedule(3, Action::Return { call, client, outcome });
    }

    fn apply(&mut self, request: &Request) -> Outcome {
        self.store.revision += i64::from(self.random.random_bool(self.config.foreign));
        // etcd revokes on a tick, so leases end in bursts.
        let tick = self.now - self.now % 500_000;
        let expired: Vec<_> = self.store.leases.iter().filter(|(_, end)| **end < tick).map(|(id, _)| *id).collect();
        expired.into_iter().for_each(|lease| self.store.end_lease(lease));
        if self.config.mix != Mix::SingleKeys && self.random.random_bool(0.1) {
            let keys = self.store.keys.range(Text::from("/quorate/kv/")..Text::from("/quorate/kv0"));
            self.replica.keys = keys.map(|(key, kv)| (key.clone(), kv.clone())).collect();
            self.replica.cluster = self.store.cluster;
            self.replica.revision = self.store.revision;
        }
        let stale = matches!(request, Request::Op(Op::Range { serializable: true, .. }));
        if stale { &mut self.replica } else { &mut self.store }.apply(request, self.now)
    }

    /// Advances one random watcher: it opens, delivers some revisions, reports progress, or breaks and resumes.
    fn watch(&mut self) {
        if self.watchers.is_empty() {
            return;
        }
        let slot = self.random.random_range(0..self.watchers.len());
        let (key, end) = WATCHED[slot % 3];
        let key = key.into();
        let end = Some(end.into());
        let before = self.watchers[slot];
        let revision = self.store.revision;
        let Some(Watcher { id: watch, next }) = before.filter(|_| self.random.random_bool(0.95)) else {
            if let Some(Watcher { id: watch, .. }) = before {
                self.record(Event::WatchReply { watch, reply: WatchReply::Closed { error: "broken pipe".to_owned() } });
            }
            let watch = self.records.len() as u64;
            let resumed = before.filter(|_| self.random.random_bool(0.7));
            let next = resumed.map_or(revision + 1, |resumed| resumed.next);
            let from = if resumed.is_none() && self.random.random_bool(0.5) { 0 } else { next };
            let member = "etcd-0".into();
            let resumes = resumed.map(|resumed| resumed.id);
            self.record(Event::WatchOpened { watch, client: 99, member, key, end, from, resumes });
            self.record(Event::WatchReply { watch, reply: WatchReply::Created { revision } });
            self.watchers[slot] = Some(Watcher { id: watch, next });
            return;
        };
        let log = self.store.events.as_deref().unwrap_or(&[]);
        let until = revision - self.random.random_range(0..3);
        let due = log[log.partition_point(|event| event.revision < next)..].iter();
        let due = due.filter(|event| event.revision <= until && covers(&key, &end, &event.key));
        let events: Vec<_> = due.cloned().collect();
        let (last, reply) = match events.last() {
            Some(last) => (last.revision, WatchReply::Events(events.into())),
            None if until >= next && self.random.random_bool(0.3) => (until, WatchReply::Progress { revision: until }),
            None => return,
        };
        self.watchers[slot] = Some(Watcher { id: watch, next: last + 1 });
        self.record(Event::WatchReply { watch, reply });
    }

    fn restore(&mut self, snapshot: Store) {
        self.now += 1_000_000;
        self.record(Event::Restore { snapshot: "backup".to_owned() });
        self.store = Store { cluster: 0xc2, ..snapshot };
        self.store.revision += if self.random.random_bool(0.5) { 1_000_000_000 } else { 0 };
        self.store.leases.values_mut().for_each(|end| *end = self.now + 2_000_000);
        self.replica = self.store.clone();
        self.watchers.fill(None);
    }

    fn read_back(&mut self) {
        self.now += 1;
        self.record(Event::WorkloadStopped);
        let mut next = Some(WORKLOAD_PREFIX.into());
        let limit = (self.store.keys.len() as i64 / 3).clamp(3, 1000);
        while let Some(key) = next.take() {
            let request = Request::Op(Op::Range { key, end: Some("/quorate0".into()), limit, serializable: false });
            let call = self.calls;
            let outcome = self.apply(&request);
            if let Outcome::Ok(Reply { results, .. }) = &outcome
                && let [OpResult::Range { kvs, more: true }] = &results[..]
            {
                next = kvs.last().map(|kv| format!("{}\0", kv.key).into());
            }
            self.calls += 1;
            self.now += 1;
            self.record(Event::Invoke { call, client: 0, member: "etcd-0".into(), request });
            self.now += self.config.latency;
            self.record(Event::Return { call, outcome });
        }
        self.record(Event::End);
    }
}
