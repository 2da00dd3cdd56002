//! Conditions on the watches and leases that earlier steps have named.

use super::{Condition, Found};
use crate::runner::Stage;
use crate::runner::probes::PATIENCE;
use anyhow::{Context, Result};
use futures::future::select_ok;
use quorate_spec::{LeaseExpectation, LeaseState, WatchExpectation};

/// Events are only ever added, so once those that came are not the start of those wanted, waiting cannot help.
fn compare(wanted: &WatchExpectation, events: &[String]) -> Found {
    let (count, fits) = match &wanted.events {
        Some(wanted) => (wanted.len(), wanted.starts_with(events)),
        None => (wanted.count.unwrap_or(0), Some(events.len()) <= wanted.count),
    };
    let saw = || {
        if wanted.events.is_some() {
            format!("[{}]", events[..events.len().min(count + 3)].join(", "))
        } else {
            events.len().to_string()
        }
    };
    if fits { Found::unless((events.len() < count).then(saw)) } else { Found::Wrong(saw()) }
}

/// A watch that has ended can stay as it is, but that is not what `holds` asks for.
pub(super) fn watch<'a>(stage: &'a Stage, wanted: &'a WatchExpectation, holds: bool) -> Result<Condition<'a>> {
    let watcher =
        stage.named.watches.get(&wanted.name).with_context(|| format!("no step opened the watch {}", wanted.name))?;
    let what = wanted
        .events
        .as_ref()
        .map_or(format!("{} events", wanted.count.unwrap_or(0)), |all| format!("[{}]", all.join(", ")));
    Ok(Condition::new("watch", format!("{what} in order from the watch {}", wanted.name), move || async move {
        let delivered = watcher.delivered();
        Ok(match (delivered.disorder, compare(wanted, &delivered.events), delivered.closed) {
            (Some(disorder), ..) => Found::Wrong(disorder),
            (None, Found::NotYet(saw), Some(why)) => Found::Wrong(format!("{saw}, and then its end ({why})")),
            (None, Found::True(_), Some(why)) if holds => Found::Wrong(format!("its end ({why})")),
            (None, found, _) => found,
        })
    }))
}

pub(super) fn lease<'a>(stage: &'a Stage, wanted: &'a LeaseExpectation) -> Result<Condition<'a>> {
    let holder = stage.named.lease(&wanted.name)?;
    Ok(Condition::new("lease", format!("the lease {} to be {}", wanted.name, wanted.state), move || async move {
        let members = stage.lab.view.members();
        let read = |mut client: etcd_client::Client| async move { client.get(holder.key.as_str(), None).await };
        let reads = members.iter().map(|member| Box::pin(stage.etcd.call(member, PATIENCE, read)));
        let reply = if members.is_empty() { Err(anyhow::anyhow!("no member")) } else { select_ok(reads).await };
        // A key that outlives its lease is not gone.
        let counts = |kv: &etcd_client::KeyValue| wanted.state == LeaseState::Gone || kv.lease() == holder.id();
        let there = reply.map(|(reply, _)| reply.kvs().iter().any(counts));
        // The loss is asked for last, as the key may be there again by way of one.
        let lost = holder.lost(matches!(there, Ok(false)));
        Ok(match (wanted.state, there, lost) {
            (LeaseState::Kept, _, Some(lost)) => Found::Wrong(lost),
            (_, Err(error), _) => Found::NotYet(error.to_string()),
            (LeaseState::Gone, Ok(there), _) => Found::unless(there.then(|| format!("the key {}", holder.key))),
            (_, Ok(there), _) => Found::unless((!there).then(|| format!("no {} on it", holder.key))),
        })
    }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn too_few_events_may_yet_do_and_others_never_will() {
        let found = |wanted, events: &[&str]| {
            let events: Vec<String> = events.iter().map(|event| event.to_string()).collect();
            match compare(&serde_json::from_value(wanted).unwrap(), &events) {
                Found::True(_) => "true",
                Found::NotYet(_) => "not yet",
                Found::Wrong(_) => "wrong",
                Found::TrueByTimeouts(_) | Found::Unknown(_) => unreachable!(),
            }
        };
        let seen: [&[&str]; 4] = [&["a"], &["a", "b"], &["b"], &["a", "b", "c"]];
        assert_eq!(
            seen.map(|seen| found(json!({"name": "w", "events": ["a", "b"]}), seen)),
            ["not yet", "true", "wrong", "wrong"]
        );
        assert_eq!(
            seen.map(|seen| found(json!({"name": "w", "count": 2}), seen)),
            ["not yet", "true", "not yet", "wrong"]
        );
    }
}
