//! The `watch` step. The watch is never resumed, so it shows exactly what one stream delivered.

use super::{CallError, MemberClient, revision_of};
use etcd_client::{EventType, WatchFilterType, WatchOptions, WatchResponse, WatchStream};
use parking_lot::Mutex;
use quorate_spec::{Watch, WatchFilter};
use std::fmt;
use std::sync::Arc;
use tokio::task::JoinSet;
use tokio::time::timeout;

pub(in crate::runner) struct ScriptedWatch {
    delivered: Arc<Mutex<Delivered>>,
    _reader_task: JoinSet<()>,
}

/// What a watch has delivered so far.
#[derive(Clone, Default)]
pub(in crate::runner) struct Delivered {
    /// Each is `PUT key=value` or `DELETE key`.
    pub events: Vec<String>,
    /// Describes the first event or progress notification that came out of order.
    pub first_out_of_order: Option<String>,
    /// Why the watch has ended, if it has.
    pub end_reason: Option<String>,
    highest: Notification,
}

/// A revision that the stream has reported. Notifications are ordered by their revision.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Notification {
    revision: i64,
    /// True for a progress notification, and false for an event.
    is_progress: bool,
}

impl fmt::Display for Notification {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_progress { "a progress notification" } else { "an event" };
        write!(f, "{what} of revision {}", self.revision)
    }
}

impl Delivered {
    fn add_response(&mut self, response: &WatchResponse) {
        if response.events().is_empty() {
            self.add_progress(revision_of(response.header()).unwrap_or(0));
        } else {
            self.add_events(response.events().iter().filter_map(revision_and_text).collect());
        }
    }

    /// Adds the events of one response, each as its revision and its text. etcd sends all events of a revision in one
    /// response, so a revision may repeat within a response but not across responses.
    fn add_events(&mut self, events: Vec<(i64, String)>) {
        let highest_before = self.highest;
        for (revision, text) in events {
            let event = Notification { revision, is_progress: false };
            if revision <= highest_before.revision {
                self.note_out_of_order(event, highest_before);
            } else if revision < self.highest.revision {
                self.note_out_of_order(event, self.highest);
            }
            self.highest = self.highest.max(event);
            self.events.push(text);
        }
    }

    fn add_progress(&mut self, revision: i64) {
        let progress = Notification { revision, is_progress: true };
        if revision > self.highest.revision {
            self.highest = progress;
        } else if revision < self.highest.revision {
            self.note_out_of_order(progress, self.highest);
        }
    }

    fn note_out_of_order(&mut self, late: Notification, earlier: Notification) {
        self.first_out_of_order.get_or_insert(format!("{late} after {earlier}"));
    }
}

fn revision_and_text(event: &etcd_client::Event) -> Option<(i64, String)> {
    let kv = event.kv()?;
    let key = String::from_utf8_lossy(kv.key());
    let text = match event.event_type() {
        EventType::Put => format!("PUT {key}={:.200}", String::from_utf8_lossy(kv.value())),
        EventType::Delete => format!("DELETE {key}"),
    };
    let previous = event.prev_kv().map(|previous| format!(" (was {:.200})", String::from_utf8_lossy(previous.value())));
    Some((kv.mod_revision(), text + &previous.unwrap_or_default()))
}

/// Waits for the stream's next response. If the watch has ended, the error says why.
async fn next_response(stream: &mut WatchStream) -> Result<WatchResponse, String> {
    let message = stream.message().await.map_err(|error| quorate_lab::describe(&error))?;
    let response = message.ok_or("the stream ended")?;
    if response.compact_revision() > 0 {
        Err(format!("compacted at revision {}", response.compact_revision()))
    } else if response.canceled() {
        Err(format!("cancelled: {}", response.cancel_reason()))
    } else {
        Ok(response)
    }
}

impl ScriptedWatch {
    /// Returns the watch and the revision at which etcd created it.
    ///
    /// With `expects_error`, this also waits for one more response. If the start revision has been compacted, etcd
    /// first reports the watch as created, and only then cancels it.
    pub(super) async fn open(
        client: &MemberClient,
        watch: &Watch,
        start_revision: Option<i64>,
        expects_error: bool,
    ) -> Result<(Self, Option<i64>), CallError> {
        let mut options = WatchOptions::new().with_start_revision(start_revision.unwrap_or(0));
        if watch.keys.prefix {
            options = options.with_prefix();
        }
        if watch.previous {
            options = options.with_prev_key();
        }
        options = options.with_filters(Vec::from_iter(watch.filter.map(|filter| match filter {
            WatchFilter::NoPut => WatchFilterType::NoPut,
            WatchFilter::NoDelete => WatchFilterType::NoDelete,
        })));
        let opening = client.call(|mut etcd| async move {
            let mut stream = etcd.watch(watch.keys.key.as_str(), Some(options)).await?;
            if watch.progress {
                stream.request_progress().await?;
            }
            Ok(stream)
        });
        let mut stream = opening.await?;
        let created = match timeout(client.timeout, next_response(&mut stream)).await {
            Ok(response) => response.map_err(CallError::Etcd)?,
            Err(_) => return Err(CallError::Etcd(format!("no answer within {:?}", client.timeout))),
        };
        if expects_error && let Ok(Err(reason)) = timeout(client.timeout, next_response(&mut stream)).await {
            return Err(CallError::Etcd(reason));
        }
        let delivered = Arc::<Mutex<Delivered>>::default();
        let reader_task = JoinSet::from_iter([read_until_end(stream, delivered.clone())]);
        Ok((Self { delivered, _reader_task: reader_task }, revision_of(created.header())))
    }

    pub fn delivered(&self) -> Delivered {
        self.delivered.lock().clone()
    }
}

async fn read_until_end(mut stream: WatchStream, delivered: Arc<Mutex<Delivered>>) {
    let end_reason = loop {
        match next_response(&mut stream).await {
            Ok(response) => delivered.lock().add_response(&response),
            Err(reason) => break reason,
        }
    };
    delivered.lock().end_reason = Some(end_reason);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A response without events stands for a progress notification of revision 5.
    const PROGRESS_AT_5: &[i64] = &[];

    /// Each response is given as the revisions of its events.
    fn out_of_order(responses: &[&[i64]]) -> Option<String> {
        let mut delivered = Delivered::default();
        for revisions in responses {
            match revisions {
                [] => delivered.add_progress(5),
                _ => delivered.add_events(revisions.iter().map(|revision| (*revision, String::new())).collect()),
            }
        }
        delivered.first_out_of_order
    }

    #[test]
    fn a_revision_may_not_repeat_across_responses_or_go_backwards() {
        assert_eq!(out_of_order(&[&[2, 2, 3], PROGRESS_AT_5, &[6]]), None);
        assert_eq!(out_of_order(&[&[2, 3], &[3]]).unwrap(), "an event of revision 3 after an event of revision 3");
        assert_eq!(
            out_of_order(&[&[6], PROGRESS_AT_5]).unwrap(),
            "a progress notification of revision 5 after an event of revision 6"
        );
        assert_eq!(out_of_order(&[&[3, 2]]).unwrap(), "an event of revision 2 after an event of revision 3");
        assert_eq!(
            out_of_order(&[PROGRESS_AT_5, &[4]]).unwrap(),
            "an event of revision 4 after a progress notification of revision 5"
        );
    }
}
