//! A write and a read at a steady beat, which outages are measured by.
//!
//! No call waits for an earlier one. A client that did would sit out its time limit on a request that went to a dead
//! leader, and report that as the outage.

use super::caller::{Caller, get};
use quorate_judge::history::{Request, Text};
use quorate_lab::Member;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

const BEAT: Duration = Duration::from_millis(20);

fn key(beat: usize) -> Text {
    format!("/quorate/pulse/{beat:08}").into()
}

pub(super) async fn run(caller: Caller) {
    let (caller, mut calls) = (Arc::new(caller), JoinSet::new());
    let mut ticks = tokio::time::interval(BEAT);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for beat in 0.. {
        tokio::select! { biased; () = caller.shared.until_stopped() => break, _ = ticks.tick() => {} }
        while calls.try_join_next().is_some() {}
        let members = candidates(&caller);
        // Each write has a key of its own, so the read-back accounts for every one of them.
        for (turn, op) in [(beat, caller.put(key(beat), 0)), (beat + 1, get(&key(beat.saturating_sub(2))))] {
            if let Some(member) = turn.checked_rem(members.len()).map(|index| members[index].clone()) {
                let caller = caller.clone();
                calls.spawn(async move { caller.call_at(&member, Request::Op(op)).await });
            }
        }
    }
    calls.join_all().await;
}

/// Members that are down would only thin the beat out. If none answers, all are tried.
fn candidates(caller: &Caller) -> Vec<Member> {
    let voters = caller.shared.monitor.answering().into_iter().filter(|(_, status)| !status.learner);
    let voters: Vec<Member> = voters.map(|(member, _)| member).collect();
    if voters.is_empty() { caller.shared.monitor.members() } else { voters }
}
