//! Reads the recent logs of members and operators.

use super::etcd_pod::EtcdPod;
use super::time_limits::{Deadline, OptionalRequests, api_call};
use crate::diagnose::observations::{ForbiddenError, LogLine, check};
use crate::kubernetes::pods;
use futures::AsyncReadExt;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::LogParams;
use kube::{Api, ResourceExt};
use quorate_judge::causes::last_error;

const OPERATOR_LINES: i64 = 500;
/// controller-runtime retries a failed request at least every 1,000 s, so an error that persists appears in this period.
const OPERATOR_SECONDS: i64 = 1020;
/// How much of a running member's log is read. Members retry their peers many times a second, so an error from before
/// these few seconds is about a fault that has ended.
const RUNNING_MEMBER: LogTail = LogTail { lines: 300, seconds: Some(3) };
/// How much of an exited member's log is read. The limit is high because Go prints the stack of every goroutine after a
/// fatal error.
const EXITED_MEMBER: LogTail = LogTail { lines: 10_000, seconds: None };
const KEPT_LINES_OF_EXITED_MEMBER: usize = 20;

/// How much of the end of a log to read.
pub(super) struct LogTail {
    pub lines: i64,
    /// If set, older lines are left out.
    pub seconds: Option<i64>,
}

/// Returns the end of a container's log, the oldest line first.
pub(super) async fn read(api: &Api<Pod>, pod: &Pod, container: &str, tail: LogTail) -> kube::Result<Vec<LogLine>> {
    let options = LogParams {
        container: Some(container.to_owned()),
        tail_lines: Some(tail.lines),
        since_seconds: tail.seconds,
        timestamps: true,
        ..LogParams::default()
    };
    let mut stream = std::pin::pin!(api.log_stream(&pod.name_any(), &options).await?);
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await.map_err(kube::Error::ReadEvents)?;
    let parse = |line: &str| {
        let (time, text) = line.split_once(' ')?;
        Some(LogLine { time: time.parse().ok()?, text: text.trim_end().to_owned() })
    };
    Ok(String::from_utf8_lossy(&bytes).lines().filter_map(parse).collect())
}

/// Returns the names of the pod's containers that have been started, and therefore have a log.
pub(super) fn started_containers(pod: &Pod) -> impl Iterator<Item = &str> {
    pods::container_statuses(pod).filter(|status| status.container_id.is_some()).map(|status| status.name.as_str())
}

/// Returns the last `is forbidden` error of each container of an operator's pod.
pub(super) async fn forbidden_errors(api: &Api<Pod>, pod: &Pod, requests: &OptionalRequests) -> Vec<ForbiddenError> {
    let last_forbidden = async |container: &str| {
        let container_is_running = pods::running_container_id(pod, container).is_some();
        let tail = LogTail { lines: OPERATOR_LINES, seconds: container_is_running.then_some(OPERATOR_SECONDS) };
        let log = requests.send(check::OPERATOR_PERMISSIONS, read(api, pod, container, tail)).await?;
        let error = log.iter().rfind(|line| line.text.contains("is forbidden"))?;
        Some(ForbiddenError {
            text: error.text.clone(),
            logged_at: error.time,
            log_ends_at: log.last()?.time,
            log_read_at: Timestamp::now(),
            container_is_running,
        })
    };
    let errors = join_all(started_containers(pod).map(&last_forbidden)).await;
    errors.into_iter().flatten().collect()
}

/// Returns the end of a member's log. Returns `None` if the etcd container has never started.
pub(super) async fn of_member(
    api: &Api<Pod>,
    pod: &EtcdPod,
    deadline: Deadline,
) -> Option<Result<Vec<String>, String>> {
    let container = started_containers(&pod.pod).find(|name| *name == pod.container.name)?;
    let tail = if pod.is_running() { RUNNING_MEMBER } else { EXITED_MEMBER };
    let log = deadline.run(api_call(read(api, &pod.pod, container, tail))).await;
    Some(log.map(|log| {
        let lines: Vec<String> = log.into_iter().map(|line| line.text).collect();
        if pod.is_running() { lines } else { last_lines_and_exit_reason(&lines) }
    }))
}

/// Returns the last lines of an exited member's log. If a stack trace or a usage text has pushed the reason for the
/// exit out of those lines, the line with the reason is added at the start. Other earlier lines are left out, because
/// they may be about faults that have ended.
fn last_lines_and_exit_reason(log: &[String]) -> Vec<String> {
    let lines: Vec<&str> = log.iter().map(String::as_str).collect();
    let (earlier, last) = lines.split_at(lines.len().saturating_sub(KEPT_LINES_OF_EXITED_MEMBER));
    let mut kept = last.to_vec();
    let reason = last_error(&lines);
    if reason.is_some()
        && reason != last_error(last)
        && let Some(line) = earlier.iter().copied().rfind(|line| last_error(&[*line]) == reason)
    {
        kept.insert(0, line);
    }
    kept.into_iter().map(str::to_owned).collect()
}
