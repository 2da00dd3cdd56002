//! One watch on one member. Every reply is recorded.

use super::call_recorder::CallRecorder;
use super::grpc::to_text;
use super::key_versions::ReportedKey;
use super::ops::range_end;
use etcd_client::{EventType, WatchOptions, WatchResponse, WatchStream};
use quorate_judge::history::{CANCELLED_PREFIX, WatchEvent, WatchReply};
use quorate_lab::{Etcd, Member, describe};
use quorate_spec::CALL_LIMIT;
use std::sync::Arc;
use std::time::Duration;

/// A watch that has had no reply for this long sends its first progress request.
const IDLE_AFTER: Duration = Duration::from_millis(200);
/// The time between further progress requests, while there is still no reply.
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// When a watch requests a progress notification.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ProgressRequests {
    Never,
    WhenIdle,
    AtOpenAndWhenIdle,
}

/// Where a watch starts.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub revision: i64,
    /// The ID of the earlier watch that ended at this position.
    pub resumes: Option<u64>,
}

impl Position {
    pub fn at(revision: i64) -> Self {
        Self { revision, resumes: None }
    }
}

/// Why a watch has ended.
pub(super) enum WatchEnd {
    /// The stream was closed, for this reason.
    Closed(String),
    /// etcd has compacted every revision before the given revision.
    Compacted(i64),
}

impl WatchEnd {
    pub fn closed_by_client() -> Self {
        Self::Closed("closed by the client".to_owned())
    }
}

pub(super) struct Watch {
    pub id: u64,
    /// The first revision that the watch has not delivered yet.
    pub next_revision: i64,
    pub prefix: &'static str,
    pub progress: ProgressRequests,
    pub calls: Arc<CallRecorder>,
}

impl Watch {
    pub async fn open(&self, etcd: &Etcd, member: &Member) -> Result<WatchStream, WatchEnd> {
        let prefix = self.prefix;
        let mut options =
            WatchOptions::new().with_range(&*range_end(prefix)).with_start_revision(self.next_revision).with_prev_key();
        if self.progress != ProgressRequests::Never {
            // etcd sends these by itself, by default every ten minutes.
            options = options.with_progress_notify();
        }
        let opening =
            etcd.call(member, CALL_LIMIT, |mut client| async move { client.watch(prefix, Some(options)).await });
        let mut stream = opening.await.map_err(|error| WatchEnd::Closed(error.to_string()))?;
        if self.progress == ProgressRequests::AtOpenAndWhenIdle {
            stream.request_progress().await.map_err(|error| WatchEnd::Closed(describe(&error)))?;
        }
        Ok(stream)
    }

    /// Waits for one reply, and records it. Fails if the watch has ended.
    pub async fn receive(&mut self, stream: &mut WatchStream) -> Result<(), WatchEnd> {
        let response =
            next_response(stream, self.progress).await.map_err(|error| WatchEnd::Closed(describe(&error)))?;
        let response = response.ok_or_else(|| WatchEnd::Closed("the stream ended".to_owned()))?;
        let reply = to_reply(&response)?;
        match &reply {
            WatchReply::Events(events) => {
                self.next_revision = events.last().map_or(self.next_revision, |event| event.revision + 1);
            }
            WatchReply::Progress { revision } => self.next_revision = self.next_revision.max(revision + 1),
            WatchReply::Created { .. } | WatchReply::Compacted { .. } | WatchReply::Closed { .. } => {}
        }
        self.calls.watch_replied(self.id, reply);
        if let Some(contradiction) = response.events().iter().find_map(|event| self.contradiction_in(event)) {
            self.calls.impossible_event(self.id, contradiction);
        }
        Ok(())
    }

    fn contradiction_in(&self, event: &etcd_client::Event) -> Option<String> {
        let put = event.kv().filter(|_| event.event_type() == EventType::Put).map(ReportedKey::from);
        let previous = event.prev_kv().map(ReportedKey::from);
        self.calls.key_versions.contradiction_in_event(put.as_ref(), previous.as_ref())
    }

    pub async fn receive_until_end(&mut self, stream: &mut WatchStream) -> WatchEnd {
        loop {
            if let Err(end) = self.receive(stream).await {
                return end;
            }
        }
    }

    /// Records the end of the watch, and returns where another watch would resume it.
    pub fn finish(self, end: &WatchEnd) -> Position {
        let reply = match end {
            WatchEnd::Closed(error) => WatchReply::Closed { error: error.clone() },
            WatchEnd::Compacted(revision) => WatchReply::Compacted { revision: *revision },
        };
        self.calls.watch_replied(self.id, reply);
        Position { revision: self.next_revision, resumes: Some(self.id) }
    }
}

/// Waits for the stream's next message, and requests progress while none comes. Returns `None` if the stream has ended.
async fn next_response(
    stream: &mut WatchStream,
    progress: ProgressRequests,
) -> Result<Option<WatchResponse>, etcd_client::Error> {
    if progress == ProgressRequests::Never {
        return stream.message().await;
    }
    let mut timeout = IDLE_AFTER;
    loop {
        match tokio::time::timeout(timeout, stream.message()).await {
            Ok(message) => return message,
            Err(_) => stream.request_progress().await?,
        }
        timeout = PROGRESS_EVERY;
    }
}

/// Converts a response to the history's form. Fails if the response ends the watch.
fn to_reply(response: &WatchResponse) -> Result<WatchReply, WatchEnd> {
    let revision = response.header().map_or(0, |header| header.revision());
    if response.compact_revision() > 0 {
        Err(WatchEnd::Compacted(response.compact_revision()))
    } else if response.canceled() {
        Err(WatchEnd::Closed(format!("{CANCELLED_PREFIX}{}", response.cancel_reason())))
    } else if response.created() {
        Ok(WatchReply::Created { revision })
    } else if response.events().is_empty() {
        Ok(WatchReply::Progress { revision })
    } else {
        Ok(WatchReply::Events(response.events().iter().filter_map(to_event).collect()))
    }
}

fn to_event(event: &etcd_client::Event) -> Option<WatchEvent> {
    let kv = event.kv()?;
    let is_put = event.event_type() == EventType::Put;
    Some(WatchEvent {
        key: to_text(kv.key()),
        value: is_put.then(|| to_text(kv.value())),
        revision: kv.mod_revision(),
        created: Some(kv.create_revision() == kv.mod_revision()),
        previous: event.prev_kv().map(|previous| to_text(previous.value())),
        lease: is_put.then(|| kv.lease().into()),
    })
}
