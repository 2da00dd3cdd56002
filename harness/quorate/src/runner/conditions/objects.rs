//! The conditions `apiserver` and `object`, which ask a Kubernetes API server.

use super::evaluator::{Evaluator, Finding};
use crate::runner::cluster::Cluster;
use anyhow::{Result, anyhow};
use quorate_judge::history::{ObjectsLeft, Pod, PodState};
use quorate_lab::{Lab, ObjectControl, wait};
use quorate_spec::{ObjectExpectation, Readiness};
use serde_json::Value;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};

/// The timeout of one request. It is longer than the lab's wait for an unknown resource kind to appear, so a misspelt
/// kind is reported as unknown, and not as a timeout.
const REQUEST_LIMIT: Duration = Duration::from_secs(12);
/// The name of the container that an `apiserver` step starts.
const API_SERVER: &str = "apiserver";
/// How long an API server that has not been seen ready counts as starting.
const START_LIMIT: Duration = Duration::from_mins(1);
/// The pause between two probes of a starting API server.
const START_PAUSE: Duration = Duration::from_millis(100);

pub(super) fn api_server<'a>(cluster: &'a Cluster<'a>, wanted: Readiness) -> Result<Evaluator<'a>> {
    let objects = cluster.lab.objects()?;
    let expected = format!("the API server to be {wanted}");
    Ok(Evaluator::new(expected, move || {
        let objects = objects.clone();
        async move {
            let probe = || probe_api_server(cluster.lab, objects.clone());
            Ok(evaluate_api_server(wanted, &cluster.api_server_starts, wait::scaled(START_LIMIT), probe).await)
        }
    }))
}

/// Returns the API server's container, unless the server is a Kubernetes cluster's own, and the result of `/readyz`.
async fn probe_api_server(lab: &Lab, objects: Arc<dyn ObjectControl>) -> (Option<Pod>, Result<()>) {
    let readyz = timeout(REQUEST_LIMIT, objects.readiness()).await.unwrap_or_else(|_| Err(anyhow!("no answer")));
    (lab.view.pods().into_iter().find(|pod| pod.name == API_SERVER), readyz)
}

/// Every API server fails `/readyz` while it starts. So for `unready`, this probes a starting server until it is ready,
/// exits or outlives `start_limit`. `finished_starts` is [`Cluster::api_server_starts`].
async fn evaluate_api_server<F: Future<Output = (Option<Pod>, Result<()>)>>(
    wanted: Readiness,
    finished_starts: &AtomicU32,
    start_limit: Duration,
    probe: impl Fn() -> F,
) -> Finding {
    let mut first_answer = None;
    loop {
        let (pod, readyz) = probe().await;
        let since = *first_answer.get_or_insert_with(Instant::now);
        let starts = pod.as_ref().filter(|pod| pod.state.is_running()).map_or(0, |pod| pod.restarts + 1);
        if readyz.is_ok() || since.elapsed() >= start_limit {
            finished_starts.fetch_max(starts, Ordering::Relaxed);
        }
        let is_starting = starts > finished_starts.load(Ordering::Relaxed);
        match (wanted, readyz) {
            (Readiness::Unready, Err(_)) if is_starting => sleep(START_PAUSE).await,
            (Readiness::Ready, Ok(())) | (Readiness::Unready, Err(_)) => return Finding::True(since),
            (Readiness::Unready, Ok(())) => return Finding::NotYet("it ready".to_owned()),
            (Readiness::Ready, Err(error)) => {
                return match pod.filter(|pod| pod.state == PodState::Exited) {
                    Some(pod) => Finding::Wrong(format!("it end with {}", pod.reason.unwrap_or_default())),
                    None => Finding::NotYet(error.to_string()),
                };
            }
        }
    }
}

pub(super) fn object<'a>(lab: &Lab, wanted: &'a ObjectExpectation) -> Result<Evaluator<'a>> {
    let objects = lab.objects()?;
    let article = if wanted.absent { "no" } else { "a" };
    let kind = wanted.kind.as_deref().unwrap_or("object");
    let labels: Vec<String> = wanted.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let name = wanted.name.clone().unwrap_or(format!("with {}", labels.join(",")));
    let fields = if wanted.has.is_some() { " with the fields given" } else { "" };
    Ok(Evaluator::new(format!("{article} {kind} {name}{fields}"), move || evaluate_object(objects.clone(), wanted)))
}

async fn evaluate_object(objects: Arc<dyn ObjectControl>, wanted: &ObjectExpectation) -> Result<Finding> {
    let found = match timeout(REQUEST_LIMIT, objects.find(wanted)).await {
        Ok(Ok(found)) => found,
        Ok(Err(error)) if quorate_lab::is_invalid_request(&error) => return Err(error),
        Ok(Err(error)) => return Ok(Finding::NotYet(format!("{error:#}"))),
        Err(_) => return Ok(Finding::NotYet(format!("no answer within {REQUEST_LIMIT:?}"))),
    };
    let mismatch = if wanted.absent {
        let names: Vec<&str> = found.iter().map(|(name, _)| name.as_str()).collect();
        (!names.is_empty()).then(|| ObjectsLeft(names.join(", ")).to_string())
    } else if found.is_empty() {
        Some("none".to_owned())
    } else {
        let wanted_fields = Value::Object(wanted.has.clone().unwrap_or_default());
        found.iter().find_map(|(name, object)| {
            let path = first_difference(&wanted_fields, object)?;
            Some(format!("{name} with {path} changed"))
        })
    };
    Ok(Finding::from_mismatch(mismatch))
}

/// Returns the path, such as `.spec.size`, of the first field of `wanted` that is missing or different in `found`. The
/// values are not returned, because they may be secret.
fn first_difference(wanted: &Value, found: &Value) -> Option<String> {
    let Value::Object(fields) = wanted else { return (wanted != found).then(String::new) };
    fields.iter().find_map(|(key, value)| {
        let rest_of_path = first_difference(value, &found[key])?;
        Some(format!(".{key}{rest_of_path}"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use quorate_judge::history::Role;
    use serde_json::json;
    use std::cell::Cell;
    use std::future::ready;

    const STARTING: (PodState, bool) = (PodState::Running, false);
    const READY: (PodState, bool) = (PodState::Running, true);

    /// Returns whether `unready` is true, and after how many probes. The last of `answers` repeats.
    async fn unready(
        starts: &AtomicU32,
        restarts: u32,
        limit: Duration,
        answers: &[(PodState, bool)],
    ) -> (bool, usize) {
        let probes = Cell::new(0_usize);
        let probe = || {
            let (state, is_ready) = answers[probes.replace(probes.get() + 1).min(answers.len() - 1)];
            let pod = Pod {
                name: API_SERVER.to_owned(),
                role: Role::Other,
                node: None,
                address: None,
                state,
                restarts,
                reason: None,
                persistent: true,
            };
            ready((Some(pod), if is_ready { Ok(()) } else { Err(anyhow!("refused")) }))
        };
        let finding = evaluate_api_server(Readiness::Unready, starts, limit, probe).await;
        (matches!(finding, Finding::True(_)), probes.get())
    }

    #[tokio::test]
    async fn an_api_server_is_unready_only_if_it_has_been_ready_since_its_latest_start() {
        let starts = AtomicU32::new(0);
        assert_eq!(unready(&starts, 0, START_LIMIT, &[STARTING, STARTING, READY]).await, (false, 3));
        assert_eq!(unready(&starts, 0, START_LIMIT, &[STARTING]).await, (true, 1));
        assert_eq!(unready(&starts, 1, START_LIMIT, &[STARTING, READY]).await, (false, 2));
    }

    #[tokio::test]
    async fn an_api_server_that_exits_or_never_finishes_starting_is_unready() {
        let starts = AtomicU32::new(0);
        assert_eq!(unready(&starts, 0, START_LIMIT, &[STARTING, (PodState::Exited, false)]).await, (true, 2));
        let began = Instant::now();
        assert!(unready(&starts, 1, 2 * START_PAUSE, &[STARTING]).await.0);
        assert!(began.elapsed() >= 2 * START_PAUSE);
        assert_eq!(unready(&starts, 1, START_LIMIT, &[STARTING]).await, (true, 1));
    }

    #[test]
    fn only_the_fields_given_are_compared() {
        let found = json!({"data": {"a": "1", "b": "2"}});
        assert_eq!(first_difference(&json!({"data": {"a": "1"}}), &found), None);
        assert_eq!(first_difference(&json!({"data": {"b": "1"}}), &found).unwrap(), ".data.b");
        assert_eq!(first_difference(&json!({"spec": {"size": 3}}), &found).unwrap(), ".spec.size");
    }
}
