//! List, then watch, as an informer does: resume after a break, and list again after a compaction.

use super::caller::{CALL_LIMIT, Caller, end_of, list};
use super::wire::text;
use etcd_client::{EventType, WatchOptions, WatchResponse, WatchStream};
use quorate_judge::history::{Event, Request, WatchEvent, WatchReply};
use rand::Rng;
use std::time::Duration;
use tokio::sync::watch::Receiver;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// When a watch asks how far it has got.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Asks {
    Never,
    WhenQuiet,
    /// And when it is quiet.
    AtOnce,
}

/// Where the next watch starts, and which one it resumes.
struct Position {
    from: i64,
    resumes: Option<u64>,
    asks: Asks,
}

/// How a watch ended.
enum End {
    /// Another can go on from here.
    Closed(Position),
    /// Nothing is left from before this revision.
    Compacted(i64),
}

pub(super) async fn run(mut caller: Caller, prefix: &'static str, watch_for: Option<Duration>, asks: Asks) {
    let (mut position, mut holds) = (None, caller.shared.gate.holds());
    while caller.next_turn().await {
        position = match position {
            None => {
                holds.mark_unchanged();
                caller.call(Request::Op(list(prefix))).await.map(|reply| Position {
                    from: reply.revision + 1,
                    resumes: None,
                    asks,
                })
            }
            Some(position) => {
                let life = watch_for.unwrap_or_else(|| Duration::from_millis(caller.random.random_range(1500..6000)));
                match watch(&mut caller, prefix, position, life, holds.clone()).await {
                    Some(End::Closed(position)) => Some(position),
                    _ => None,
                }
            }
        };
    }
}

/// Each watch starts as far back as etcd lets it, as does that of a client which has been away.
pub(super) async fn replay(mut caller: Caller, prefix: &'static str, asks: Asks) {
    let (mut from, mut holds) = (1, caller.shared.gate.holds());
    while caller.next_turn().await {
        holds.mark_unchanged();
        let life = Duration::from_millis(caller.random.random_range(300..1500));
        from = match watch(&mut caller, prefix, Position { from, resumes: None, asks }, life, holds.clone()).await {
            Some(End::Compacted(oldest)) => oldest,
            _ => 1,
        };
    }
}

/// One watch, which is also closed on purpose after `life` so that resuming is tested without a fault.
async fn watch(
    caller: &mut Caller,
    prefix: &str,
    Position { mut from, resumes, asks }: Position,
    life: Duration,
    mut holds: Receiver<u32>,
) -> Option<End> {
    let (shared, member, watch) = (&caller.shared, caller.member()?, caller.shared.serial());
    let _passing = shared.gate.pass().await;
    // After a restore, a position from before it means nothing.
    if holds.has_changed().unwrap_or(true) {
        return None;
    }
    let (key, end) = (prefix.into(), Some(end_of(prefix)));
    if !shared.begin(Event::WatchOpened {
        watch,
        client: caller.id,
        member: member.name.as_str().into(),
        key,
        end,
        from,
        resumes,
    }) {
        return None;
    }
    let options = WatchOptions::new().with_range(&*end_of(prefix)).with_start_revision(from);
    let opened = caller
        .etcd
        .call(&member, CALL_LIMIT, |mut client| async move { client.watch(prefix, Some(options)).await })
        .await;
    let follow = async {
        let mut stream = opened.map_err(|error| error.to_string())?;
        if asks == Asks::AtOnce {
            stream.request_progress().await.map_err(|error| quorate_lab::describe(&error))?;
        }
        loop {
            let reply = convert(
                &next(&mut stream, asks)
                    .await
                    .map_err(|error| quorate_lab::describe(&error))?
                    .ok_or("the stream ended")?,
            )?;
            let compacted = if let WatchReply::Compacted { revision } = reply { Some(revision) } else { None };
            match &reply {
                WatchReply::Events(events) => from = events.last().map_or(from, |event| event.revision + 1),
                WatchReply::Progress { revision } => from = from.max(revision + 1),
                _ => {}
            }
            shared.recorder.record(Event::WatchReply { watch, reply });
            if let Some(oldest) = compacted {
                return Ok::<i64, String>(oldest);
            }
        }
    };
    let error = tokio::select! {
        ended = follow => match ended {
            Ok(oldest) => return Some(End::Compacted(oldest)),
            Err(error) => error,
        },
        () = tokio::time::sleep(life) => "closed by the client".to_owned(),
        _ = holds.changed() => "closed by the client".to_owned(),
        () = shared.until_stopped() => "closed by the client".to_owned(),
    };
    shared.recorder.record(Event::WatchReply { watch, reply: WatchReply::Closed { error } });
    Some(End::Closed(Position { from, resumes: Some(watch), asks }))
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
