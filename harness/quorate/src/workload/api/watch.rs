//! A watch that stays open while its session makes other calls.

use super::grpc::{Prefix, with_if};
use etcd_client::{Client, Error, WatchFilterType, WatchOptions, WatchStream};
use quorate_judge::history::api::{Event, Filter, Reply, Watch, WatchEnd};
use quorate_spec::CALL_LIMIT;

/// The session puts and then deletes this key last, so the watch has an event for it under either filter.
pub(super) const LAST_KEY: &str = "last";

pub(super) async fn open(mut client: Client, prefix: &Prefix, watch: Watch) -> Result<WatchStream, Error> {
    let filter = watch.filter.map(|filter| match filter {
        Filter::NoPut => WatchFilterType::NoPut,
        Filter::NoDelete => WatchFilterType::NoDelete,
    });
    let options =
        WatchOptions::new().with_prefix().with_start_revision(watch.from).with_filters(Vec::from_iter(filter));
    client.watch(prefix.0.as_str(), Some(with_if(options, watch.prev_kv, WatchOptions::with_prev_key))).await
}

/// Returns the events up to the one at the revision `last`, or as many as came in time.
pub(super) async fn read_until(mut stream: WatchStream, prefix: &Prefix, last: i64) -> Reply {
    let mut events: Vec<Event> = Vec::new();
    let read = async {
        while events.last().is_none_or(|event| event.kv.mod_revision < last) {
            let Ok(Some(response)) = stream.message().await else { return WatchEnd::Lost };
            events.extend(response.events().iter().map(|event| prefix.event(event)));
            match response.compact_revision() {
                0 if response.canceled() => return WatchEnd::Lost,
                0 => {}
                revision => return WatchEnd::Compacted(revision),
            }
        }
        WatchEnd::CaughtUp
    };
    let end = tokio::time::timeout(CALL_LIMIT, read).await.unwrap_or(WatchEnd::Lost);
    Reply::Events { events, end }
}
