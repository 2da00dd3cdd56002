//! A watch that a step has opened. It is never resumed, so it shows what one stream delivered.

use super::{Line, Miss, revision_of};
use etcd_client::{EventType, WatchOptions, WatchResponse, WatchStream};
use quorate_spec::Watch;
use std::sync::{Arc, Mutex};
use tokio::task::JoinSet;

#[derive(Clone, Default)]
pub(in crate::runner) struct Delivered {
    /// Each as `PUT key=value` or `DELETE key`.
    pub events: Vec<String>,
    /// The first way in which the stream went back in time.
    pub disorder: Option<String>,
    /// Why it has ended.
    pub closed: Option<String>,
    /// The highest revision so far, and what told of it.
    reached: (i64, &'static str),
}

pub(in crate::runner) struct Watcher {
    delivered: Arc<Mutex<Delivered>>,
    _reading: JoinSet<()>,
}

impl Delivered {
    /// The events of one revision come in one message, so each message must be wholly after the one before.
    fn message(&mut self, events: Vec<(i64, String)>) {
        let before = self.reached;
        for (revision, text) in events {
            let (latest, by) = if revision <= before.0 { before } else { self.reached };
            if revision <= before.0 || revision < latest {
                self.disorder.get_or_insert(format!("an event of revision {revision} after {by} of revision {latest}"));
            }
            self.reached = self.reached.max((revision, "an event"));
            self.events.push(text);
        }
    }

    fn progress(&mut self, revision: i64) {
        let (latest, by) = self.reached;
        if revision > latest {
            self.reached = (revision, "a progress notification");
        } else if revision < latest {
            let said = format!("a progress notification of revision {revision} after {by} of revision {latest}");
            self.disorder.get_or_insert(said);
        }
    }

    fn add(&mut self, response: &WatchResponse) {
        let events = response.events().iter().filter_map(|event| {
            let kv = event.kv()?;
            let [key, value] = [kv.key(), kv.value()].map(String::from_utf8_lossy);
            let text = if event.event_type() == EventType::Put {
                format!("PUT {key}={value:.200}")
            } else {
                format!("DELETE {key}")
            };
            Some((kv.mod_revision(), text))
        });
        match response.events() {
            [] => self.progress(revision_of(response.header()).unwrap_or(0)),
            _ => self.message(events.collect()),
        }
    }
}

/// An error is why the watch has ended.
async fn next(stream: &mut WatchStream) -> Result<WatchResponse, String> {
    match stream.message().await.map_err(|error| quorate_lab::describe(&error))?.ok_or("the stream ended")? {
        response if response.compact_revision() > 0 => {
            Err(format!("compacted at revision {}", response.compact_revision()))
        }
        response if response.canceled() => Err(format!("cancelled: {}", response.cancel_reason())),
        response => Ok(response),
    }
}

impl Watcher {
    /// Returns once etcd has created it. One that is `doomed` is followed until it is cancelled, or delivers.
    pub(super) async fn open(
        line: &Line,
        watch: &Watch,
        from: Option<i64>,
        doomed: bool,
    ) -> Result<(Self, Option<i64>), Miss> {
        let options = WatchOptions::new().with_start_revision(from.unwrap_or(0));
        let options = if watch.keys.prefix { options.with_prefix() } else { options };
        let opening = line.call(|mut client| async move {
            let mut stream = client.watch(watch.keys.key.as_str(), Some(options)).await?;
            if watch.progress {
                stream.request_progress().await?;
            }
            Ok(stream)
        });
        let mut stream = opening.await?;
        let created = tokio::time::timeout(line.limit, next(&mut stream)).await;
        let created = created.unwrap_or(Err(format!("no answer within {:?}", line.limit))).map_err(Miss::Error)?;
        if doomed && let Ok(Err(why)) = tokio::time::timeout(line.limit, next(&mut stream)).await {
            return Err(Miss::Error(why));
        }
        let (delivered, mut reading) = (Arc::<Mutex<Delivered>>::default(), JoinSet::new());
        let shared = delivered.clone();
        reading.spawn(async move {
            loop {
                match next(&mut stream).await {
                    Ok(response) => shared.lock().expect("no reader panics").add(&response),
                    Err(why) => return shared.lock().expect("no reader panics").closed = Some(why),
                }
            }
        });
        Ok((Self { delivered, _reading: reading }, revision_of(created.header())))
    }

    pub fn delivered(&self) -> Delivered {
        self.delivered.lock().expect("no reader panics").clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An empty message is a progress notification for revision 5.
    fn disorder(messages: &[&[i64]]) -> Option<String> {
        let mut delivered = Delivered::default();
        for revisions in messages {
            match revisions {
                [] => delivered.progress(5),
                _ => delivered.message(revisions.iter().map(|revision| (*revision, String::new())).collect()),
            }
        }
        delivered.disorder
    }

    #[test]
    fn a_stream_may_not_repeat_reorder_or_undercut_its_progress() {
        assert_eq!(disorder(&[&[2, 2, 3], &[], &[6]]), None);
        assert_eq!(disorder(&[&[2, 3], &[3]]).unwrap(), "an event of revision 3 after an event of revision 3");
        assert_eq!(
            disorder(&[&[6], &[]]).unwrap(),
            "a progress notification of revision 5 after an event of revision 6"
        );
        assert_eq!(disorder(&[&[3, 2]]).unwrap(), "an event of revision 2 after an event of revision 3");
        assert_eq!(
            disorder(&[&[], &[4]]).unwrap(),
            "an event of revision 4 after a progress notification of revision 5"
        );
    }
}
