//! A client that sends one write and one read every 20 ms. The judge measures outages by these calls.
//!
//! No call waits for an earlier call. A client that waited would be stuck until its timeout on a request that went to a
//! dead leader, and the outage would seem to last that long.

use super::Monitor;
use super::client::Client;
use super::ops::get;
use super::ticks::on_each_tick;
use quorate_judge::history::{Request, Text};
use quorate_lab::Member;
use std::sync::Arc;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_millis(20);

/// Each write has a key of its own, so the read-back shows whether each write survived.
fn key_of(tick: usize) -> Text {
    format!("/quorate/pulse/{tick:08}").into()
}

pub(super) async fn run(client: Client) {
    let client = Arc::new(client);
    on_each_tick(&client.shared.calls, INTERVAL, |tick, in_flight| {
        let members = members_to_call(&client.shared.monitor);
        if members.is_empty() {
            return;
        }
        let (writer, member) = (client.clone(), members[tick % members.len()].clone());
        in_flight.spawn(async move { writer.write_without_waiting(&member, key_of(tick)).await });
        // Read a recent key, through the next member.
        let (reader, member) = (client.clone(), members[(tick + 1) % members.len()].clone());
        let read = Request::Op(get(&key_of(tick.saturating_sub(2))));
        in_flight.spawn(async move { reader.call_without_change(&member, read).await });
    })
    .await;
}

/// Returns the voters that answer, or every member if none does. Calls to a member that is down would leave gaps
/// between the successful calls, and make the measured outage less precise.
fn members_to_call(monitor: &Monitor) -> Vec<Member> {
    let answering = monitor.answering().into_iter();
    let voters: Vec<Member> = answering.filter(|polled| !polled.status.learner).map(|polled| polled.member).collect();
    if voters.is_empty() { monitor.members() } else { voters }
}
