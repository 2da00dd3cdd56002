//! Clients that watch a prefix, in one watch after another.

use super::caller::{Caller, end_of, list};
use super::watch_stream::{Asks, CLOSED_BY_CLIENT, End, Position, Stream};
use quorate_judge::history::{Event, Request};
use quorate_lab::Member;
use rand::Rng;
use std::time::Duration;
use tokio::sync::watch::Receiver;

pub(super) struct Watcher {
    pub caller: Caller,
    pub prefix: &'static str,
    /// Where its next watch starts, if it knows.
    position: Option<Position>,
    /// Changes when the workload is held for a snapshot or a restore.
    holds: Receiver<u32>,
}

impl Watcher {
    pub fn new(caller: Caller, prefix: &'static str) -> Self {
        let holds = caller.shared.gate.holds();
        Self { caller, prefix, position: None, holds }
    }

    /// Lists and then watches, as an informer does: it resumes after a break, and lists again after a compaction.
    pub async fn inform(mut self, watch_for: Option<Duration>, asks: Asks) -> Self {
        while self.caller.next_turn().await {
            if self.position().is_some() {
                let random = &mut self.caller.random;
                let life = watch_for.unwrap_or_else(|| Duration::from_millis(random.random_range(1500..6000)));
                self.watch(life, asks).await;
            } else {
                self.holds.mark_unchanged();
                let listed = self.caller.call(Request::Op(list(self.prefix))).await;
                self.position = listed.map(|reply| Position::at(reply.revision + 1));
            }
        }
        self
    }

    /// Starts each watch as far back as etcd lets it, as does a client which has been away.
    pub async fn replay(mut self, asks: Asks) -> Self {
        let mut from = 1;
        while self.caller.next_turn().await {
            self.holds.mark_unchanged();
            self.position = Some(Position::at(from));
            let life = Duration::from_millis(self.caller.random.random_range(300..1500));
            from = match self.watch(life, asks).await {
                Some(End::Compacted(oldest)) => oldest,
                _ => 1,
            };
        }
        self
    }

    /// A position from before a hold is forgotten, as it means nothing after a restore.
    pub fn position(&self) -> Option<Position> {
        self.position.filter(|_| !self.holds.has_changed().unwrap_or(true))
    }

    /// A watch that has yet to be opened, and the record of its opening.
    pub fn prepare(&self, member: &Member, Position { from, resumes }: Position, asks: Asks) -> (Stream, Event) {
        let shared = &self.caller.shared;
        let id = shared.serial();
        let opened = Event::WatchOpened {
            watch: id,
            client: self.caller.id,
            member: member.name.as_str().into(),
            key: self.prefix.into(),
            end: Some(end_of(self.prefix)),
            from,
            resumes,
        };
        (Stream { id, next_revision: from, prefix: self.prefix, asks, recorder: shared.recorder.clone() }, opened)
    }

    /// One watch, which is also closed on purpose after `life` so that resuming is tested without a fault.
    async fn watch(&mut self, life: Duration, asks: Asks) -> Option<End> {
        let shared = self.caller.shared.clone();
        let member = self.caller.member()?;
        let _passing = shared.gate.pass().await;
        let (mut stream, opened) = self.prepare(&member, self.position()?, asks);
        if !shared.begin(opened) {
            return None;
        }
        let mut holds = self.holds.clone();
        let end = match stream.open(&self.caller.etcd, &member).await {
            Err(end) => end,
            Ok(mut replies) => {
                let follow = async {
                    loop {
                        if let Err(end) = stream.receive(&mut replies).await {
                            return end;
                        }
                    }
                };
                tokio::select! {
                    end = follow => end,
                    () = tokio::time::sleep(life) => End::Closed(CLOSED_BY_CLIENT.to_owned()),
                    _ = holds.changed() => End::Closed(CLOSED_BY_CLIENT.to_owned()),
                    () = shared.until_stopped() => End::Closed(CLOSED_BY_CLIENT.to_owned()),
                }
            }
        };
        let resumed = stream.finish(&end);
        self.position = matches!(end, End::Closed(_)).then_some(resumed);
        Some(end)
    }
}
