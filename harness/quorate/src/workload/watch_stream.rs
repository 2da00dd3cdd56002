//! One watch on one member, and the recording of its replies.

use super::caller::{CALL_LIMIT, end_of};
use super::wire::text;
use etcd_client::{EventType, WatchOptions, WatchResponse, WatchStream};
use quorate_judge::history::{Event, WatchEvent, WatchReply};
use quorate_lab::{Etcd, Member, Recorder, describe};
use std::time::Duration;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);
pub(super) const CLOSED_BY_CLIENT: &str = "closed by the client";

/// When a watch asks how far it has got.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asks {
    Never,
    WhenQuiet,
    /// And when it is quiet.
    AtOnce,
}

/// Where a watch starts, and which one it resumes.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub from: i64,
    pub resumes: Option<u64>,
}

/// Why a watch gives no more replies.
pub(super) enum End {
    Closed(String),
    /// Nothing is left from before this revision.
    Compacted(i64),
}

pub(super) struct Stream {
    pub id: u64,
    /// The first revision that it has not reached.
    pub next_revision: i64,
    pub prefix: &'static str,
    pub asks: Asks,
    pub recorder: Recorder,
}

impl Position {
    pub fn at(from: i64) -> Self {
        Self { from, resumes: None }
    }
}

impl Stream {
    pub async fn open(&self, etcd: &Etcd, member: &Member) -> Result<WatchStream, End> {
        let prefix = self.prefix;
        let options = WatchOptions::new().with_range(&*end_of(prefix));
        let options = options.with_start_revision(self.next_revision).with_prev_key();
        let opening =
            etcd.call(member, CALL_LIMIT, |mut client| async move { client.watch(prefix, Some(options)).await });
        let mut replies = opening.await.map_err(|error| End::Closed(error.to_string()))?;
        if self.asks == Asks::AtOnce {
            replies.request_progress().await.map_err(|error| End::Closed(describe(&error)))?;
        }
        Ok(replies)
    }

    /// Waits for one reply, and records it.
    pub async fn receive(&mut self, replies: &mut WatchStream) -> Result<(), End> {
        let response = next(replies, self.asks).await.map_err(|error| End::Closed(describe(&error)))?;
        let response = response.ok_or_else(|| End::Closed("the stream ended".to_owned()))?;
        let reply = convert(&response).map_err(End::Closed)?;
        match &reply {
            WatchReply::Compacted { revision } => return Err(End::Compacted(*revision)),
            WatchReply::Events(events) => {
                self.next_revision = events.last().map_or(self.next_revision, |event| event.revision + 1);
            }
            WatchReply::Progress { revision } => self.next_revision = self.next_revision.max(revision + 1),
            WatchReply::Created { .. } | WatchReply::Closed { .. } => {}
        }
        self.recorder.record(Event::WatchReply { watch: self.id, reply });
        Ok(())
    }

    /// Records the end of the watch, and returns where another would resume it.
    pub fn finish(self, end: &End) -> Position {
        let reply = match end {
            End::Closed(error) => WatchReply::Closed { error: error.clone() },
            End::Compacted(revision) => WatchReply::Compacted { revision: *revision },
        };
        self.recorder.record(Event::WatchReply { watch: self.id, reply });
        Position { from: self.next_revision, resumes: Some(self.id) }
    }
}

async fn next(stream: &mut WatchStream, asks: Asks) -> Result<Option<WatchResponse>, etcd_client::Error> {
    if asks == Asks::Never {
        return stream.message().await;
    }
    let mut patience = PROGRESS_EVERY / 5;
    loop {
        match tokio::time::timeout(patience, stream.message()).await {
            Ok(message) => return message,
            Err(_) => stream.request_progress().await?,
        }
        patience = PROGRESS_EVERY;
    }
}

fn convert(response: &WatchResponse) -> Result<WatchReply, String> {
    let revision = response.header().map_or(0, |header| header.revision());
    let events = response.events().iter().filter_map(|event| {
        let kv = event.kv()?;
        Some(WatchEvent {
            key: text(kv.key()),
            value: (event.event_type() == EventType::Put).then(|| text(kv.value())),
            revision: kv.mod_revision(),
            created: Some(kv.create_revision() == kv.mod_revision()),
            previous: event.prev_kv().map(|previous| text(previous.value())),
        })
    });
    Ok(match response {
        _ if response.compact_revision() > 0 => WatchReply::Compacted { revision: response.compact_revision() },
        _ if response.canceled() => return Err(format!("cancelled: {}", response.cancel_reason())),
        _ if response.created() => WatchReply::Created { revision },
        _ if response.events().is_empty() => WatchReply::Progress { revision },
        _ => WatchReply::Events(events.collect()),
    })
}
