//! A client that goes through the target's Service, as applications do. The judge measures `service-outage` by its calls.
//!
//! It keeps one connection for as long as that works, and then opens another. No call waits for an earlier call.

use super::client::Client;
use super::ops::get;
use super::ticks::on_each_tick;
use quorate_judge::history::{Request, Text};
use quorate_lab::{LiveService, Member};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::time::Instant;

const INTERVAL: Duration = Duration::from_millis(50);
const WRITES_PER_READ: usize = 4;
/// A connection is replaced if it has had no reply for this long.
const SILENCE_LIMIT: Duration = Duration::from_millis(500);
/// A connection is kept for at least this long, so that an outage does not cause a flood of handshakes.
const MIN_LIFETIME: Duration = Duration::from_millis(250);

/// A connection through the Service, and the record of its replies that decides when to replace it.
struct TrackedConnection {
    client: Client,
    member: Member,
    opened: Instant,
    /// When the connection last had a reply, or was opened.
    last_reply: parking_lot::Mutex<Instant>,
    has_failed: AtomicBool,
}

impl TrackedConnection {
    fn open(client: &Client, service: &LiveService) -> Arc<Self> {
        let connection = service.connect(&client.etcd);
        let mut client = client.clone();
        client.etcd = connection.etcd;
        let opened = Instant::now();
        Arc::new(Self {
            client,
            member: connection.member,
            opened,
            last_reply: opened.into(),
            has_failed: false.into(),
        })
    }

    fn note_outcome(&self, was_answered: bool) {
        if was_answered {
            *self.last_reply.lock() = Instant::now();
        } else {
            self.has_failed.store(true, Ordering::Relaxed);
        }
    }

    /// A connection that has never had a reply is given twice as long, because its first call includes the handshake.
    fn needs_replacing(&self) -> bool {
        let last_reply = *self.last_reply.lock();
        let limit = if last_reply == self.opened { 2 * SILENCE_LIMIT } else { SILENCE_LIMIT };
        let is_broken = self.has_failed.load(Ordering::Relaxed) || last_reply.elapsed() > limit;
        is_broken && self.opened.elapsed() >= MIN_LIFETIME
    }
}

fn key_of(tick: usize) -> Text {
    format!("/quorate/service/{tick:08}").into()
}

pub(super) async fn run(client: Client, service: LiveService) {
    let mut connection = TrackedConnection::open(&client, &service);
    on_each_tick(&client.shared.calls, INTERVAL, |tick, in_flight| {
        if client.shared.gate.is_closed() {
            return;
        }
        if connection.needs_replacing() {
            connection = TrackedConnection::open(&client, &service);
        }
        let writer = connection.clone();
        in_flight.spawn(async move {
            let reply = writer.client.write_without_waiting(&writer.member, key_of(tick)).await;
            writer.note_outcome(reply.is_some());
        });
        if tick % WRITES_PER_READ == 0 {
            let reader = connection.clone();
            let read = Request::Op(get(&key_of(tick.saturating_sub(2))));
            in_flight.spawn(async move { _ = reader.client.call_without_change(&reader.member, read).await });
        }
    })
    .await;
}
