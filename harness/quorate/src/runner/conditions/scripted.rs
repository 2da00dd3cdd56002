//! The conditions `watch` and `lease`, which are about a watch or a lease that an earlier step created.

use super::evaluator::{Evaluator, Finding};
use crate::runner::calls::{LeaseHolder, ScriptedWatch};
use crate::runner::cluster::{ANSWER_LIMIT, Cluster};
use anyhow::{Result, ensure};
use etcd_client::GetResponse;
use futures::future::select_ok;
use quorate_spec::{LeaseExpectation, LeaseState, WatchExpectation};

/// A failure shows at most this many events beyond the expected number.
const EXTRA_EVENTS_SHOWN: usize = 3;

/// With `must_stay_open`, a watch that has ended fails the condition. A step with `for` sets this, or an ended watch
/// would pass just because it delivers no further events.
pub(super) fn watch<'a>(watch: &'a ScriptedWatch, wanted: &'a WatchExpectation, must_stay_open: bool) -> Evaluator<'a> {
    let events = match &wanted.events {
        Some(events) => format!("[{}]", events.join(", ")),
        None => format!("{} events", wanted.count.unwrap_or(0)),
    };
    Evaluator::new(format!("{events} in order from the watch {}", wanted.name), move || async move {
        let delivered = watch.delivered();
        if let Some(out_of_order) = delivered.first_out_of_order {
            return Ok(Finding::Wrong(out_of_order));
        }
        let finding = compare_events(wanted, &delivered.events);
        let Some(reason) = delivered.end_reason else { return Ok(finding) };
        Ok(match finding {
            Finding::NotYet(saw) => Finding::Wrong(format!("{saw}, and then its end ({reason})")),
            Finding::True(_) if must_stay_open => Finding::Wrong(format!("its end ({reason})")),
            finding => finding,
        })
    })
}

/// A watch can deliver more events, but cannot take any back. So too few events are `NotYet`, but too many or different
/// ones are `Wrong`.
fn compare_events(wanted: &WatchExpectation, events: &[String]) -> Finding {
    let wanted_count = wanted.events.as_ref().map_or(wanted.count.unwrap_or(0), Vec::len);
    let is_right_so_far = match &wanted.events {
        Some(wanted_events) => wanted_events.starts_with(events),
        None => events.len() <= wanted_count,
    };
    let saw = if wanted.events.is_some() {
        let shown = events.len().min(wanted_count + EXTRA_EVENTS_SHOWN);
        format!("[{}]", events[..shown].join(", "))
    } else {
        events.len().to_string()
    };
    if !is_right_so_far {
        Finding::Wrong(saw)
    } else if events.len() < wanted_count {
        Finding::NotYet(saw)
    } else {
        Finding::true_now()
    }
}

pub(super) fn lease<'a>(cluster: &'a Cluster, holder: &'a LeaseHolder, wanted: &'a LeaseExpectation) -> Evaluator<'a> {
    Evaluator::new(format!("the lease {} to be {}", wanted.name, wanted.state), move || async move {
        let wants_gone = wanted.state == LeaseState::Gone;
        // For `gone`, the key counts even if it has outlived its lease. Otherwise it must be on the holder's lease.
        let counts = |kv: &etcd_client::KeyValue| wants_gone || kv.lease() == holder.id();
        let has_key = read_from_any_member(cluster, &holder.key).await.map(|reply| reply.kvs().iter().any(counts));
        if matches!(has_key, Ok(false)) {
            holder.note_loss();
        }
        // Check for a loss after the read, because the key that was read may be on a lease that replaced a lost one.
        if wanted.state == LeaseState::Kept
            && let Some(loss) = holder.first_loss()
        {
            return Ok(Finding::Wrong(loss));
        }
        Ok(match has_key {
            Err(error) => Finding::NotYet(error.to_string()),
            Ok(true) if wants_gone => Finding::NotYet(format!("the key {}", holder.key)),
            Ok(false) if !wants_gone => Finding::NotYet(format!("no {} on it", holder.key)),
            Ok(_) => Finding::true_now(),
        })
    })
}

async fn read_from_any_member(cluster: &Cluster<'_>, key: &str) -> Result<GetResponse> {
    let members = cluster.members();
    ensure!(!members.is_empty(), "no member");
    let read = |mut client: etcd_client::Client| async move { client.get(key, None).await };
    let reads = members.iter().map(|member| Box::pin(cluster.etcd.call(member, ANSWER_LIMIT, read)));
    let (reply, _) = select_ok(reads).await?;
    Ok(reply)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn finding(wanted: Value, events: &[&str]) -> &'static str {
        let events: Vec<String> = events.iter().map(|event| event.to_string()).collect();
        match compare_events(&serde_json::from_value(wanted).unwrap(), &events) {
            Finding::True(_) => "true",
            Finding::NotYet(_) => "not yet",
            Finding::Wrong(_) => "wrong",
            Finding::TrueByTimeouts(_) | Finding::Unknown(_) => unreachable!(),
        }
    }

    #[test]
    fn too_few_events_are_not_yet_true_and_other_events_are_wrong() {
        let deliveries: [&[&str]; 4] = [&["a"], &["a", "b"], &["b"], &["a", "b", "c"]];
        assert_eq!(
            deliveries.map(|events| finding(json!({"name": "w", "events": ["a", "b"]}), events)),
            ["not yet", "true", "wrong", "wrong"]
        );
        assert_eq!(
            deliveries.map(|events| finding(json!({"name": "w", "count": 2}), events)),
            ["not yet", "true", "not yet", "wrong"]
        );
    }
}
