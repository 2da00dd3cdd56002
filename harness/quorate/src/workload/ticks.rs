//! The loop of a client that starts calls at a fixed interval, and never waits for an earlier call.

use super::call_recorder::CallRecorder;
use std::time::Duration;
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

/// Runs `start_calls` once every `interval`, with the tick's number and the set in which to spawn calls. Returns when
/// the workload has stopped and every spawned call has ended.
pub(super) async fn on_each_tick<T: 'static>(
    calls: &CallRecorder,
    interval: Duration,
    mut start_calls: impl FnMut(usize, &mut JoinSet<T>),
) {
    let mut in_flight = JoinSet::<T>::new();
    let mut ticks = tokio::time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for tick in 0_usize.. {
        tokio::select! {
            biased;
            () = calls.until_stopped() => break,
            _ = ticks.tick() => {}
        }
        // Drop the calls that have finished.
        while in_flight.try_join_next().is_some() {}
        start_calls(tick, &mut in_flight);
    }
    in_flight.join_all().await;
}
