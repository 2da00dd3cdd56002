//! A watch that stays open while its session makes other calls.

use super::grpc::{Prefix, with_if};
use etcd_client::{Client, Error, WatchFilterType, WatchOptions, WatchStream};
use quorate_judge::history::api::{Event, Filter, Reply, Watch, WatchEnd};
use quorate_spec::CALL_LIMIT;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// The session puts and then deletes this key last, so the watch has an event for it under either filter.
pub(super) const LAST_KEY: &str = "last";
/// Above the 5 s of silence for which the judge fails a watch, as the judge may time it by statuses a second apart.
const SILENCE_LIMIT: Duration = Duration::from_secs(8);
const LOOK_EVERY: Duration = Duration::from_millis(100);

pub(super) async fn open(mut client: Client, prefix: &Prefix, watch: Watch) -> Result<WatchStream, Error> {
    let filter = watch.filter.map(|filter| match filter {
        Filter::NoPut => WatchFilterType::NoPut,
        Filter::NoDelete => WatchFilterType::NoDelete,
    });
    let options =
        WatchOptions::new().with_prefix().with_start_revision(watch.from).with_filters(Vec::from_iter(filter));
    client.watch(prefix.0.as_str(), Some(with_if(options, watch.prev_kv, WatchOptions::with_prev_key))).await
}

/// Returns the events up to the one at the revision `last`, or as many as came in time. It waits longer than for a call
/// only while `member_has_last`, because only then can the judge blame the watch.
pub(super) async fn read_until(
    mut stream: WatchStream,
    prefix: &Prefix,
    last: i64,
    member_has_last: impl Fn() -> bool,
) -> Reply {
    let mut events: Vec<Event> = Vec::new();
    let read = async {
        while events.last().is_none_or(|event| event.kv.mod_revision < last) {
            let Ok(Some(response)) = stream.message().await else { return WatchEnd::Lost };
            events.extend(response.events().iter().map(|event| prefix.event(event)));
            match response.compact_revision() {
                0 if response.canceled() => return WatchEnd::Cancelled(response.cancel_reason().to_owned()),
                0 => {}
                revision => return WatchEnd::Compacted(revision),
            }
        }
        WatchEnd::CaughtUp
    };
    let give_up = async {
        let deadline = Instant::now() + SILENCE_LIMIT;
        sleep(CALL_LIMIT).await;
        while member_has_last() && Instant::now() < deadline {
            sleep(LOOK_EVERY).await;
        }
    };
    let end = tokio::select! {
        biased;
        end = read => end,
        () = give_up => WatchEnd::Silent,
    };
    Reply::Events { events, end }
}
