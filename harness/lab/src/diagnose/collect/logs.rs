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
use quorate_spec::secrets::redact;

const OPERATOR_LINES: i64 = 500;
/// controller-runtime retries a failed request at least every 1,000 s, so an error that persists appears in this period.
const OPERATOR_SECONDS: i64 = 1020;
/// Members retry their peers many times a second, so an older error is about a fault that has ended.
const RUNNING_MEMBER: LogTail = LogTail { lines: 300, seconds: Some(3) };
const EXITED_MEMBER: LogTail = LogTail { lines: 20, seconds: None };

/// How much of the end of a log to read.
pub(super) struct LogTail {
    pub lines: i64,
    /// If set, older lines are left out.
    pub seconds: Option<i64>,
}

/// Returns the end of a container's log, the oldest line first. The lines are not redacted.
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
    let last_error = async |container: &str| {
        let container_is_running = pods::running_container_id(pod, container).is_some();
        let tail = LogTail { lines: OPERATOR_LINES, seconds: container_is_running.then_some(OPERATOR_SECONDS) };
        let log = requests.send(check::OPERATOR_PERMISSIONS, read(api, pod, container, tail)).await?;
        let error = log.iter().rfind(|line| line.text.contains("is forbidden"))?;
        Some(ForbiddenError {
            text: redact(&error.text).into_owned(),
            logged_at: error.time,
            log_ends_at: log.last()?.time,
            log_read_at: Timestamp::now(),
            container_is_running,
        })
    };
    let errors = join_all(started_containers(pod).map(&last_error)).await;
    errors.into_iter().flatten().collect()
}

/// Returns the end of a member's log, redacted. Returns `None` if the etcd container has never started.
pub(super) async fn of_member(
    api: &Api<Pod>,
    pod: &EtcdPod,
    deadline: Deadline,
) -> Option<Result<Vec<String>, String>> {
    let container = started_containers(&pod.pod).find(|name| *name == pod.container.name)?;
    let tail = if pod.is_running() { RUNNING_MEMBER } else { EXITED_MEMBER };
    let log = deadline.run(api_call(read(api, &pod.pod, container, tail))).await;
    Some(log.map(redact_lines))
}

/// Redacts the lines as one text, because a private key spans several lines.
fn redact_lines(log: Vec<LogLine>) -> Vec<String> {
    let lines: Vec<String> = log.into_iter().map(|line| line.text).collect();
    redact(&lines.join("\n")).lines().map(str::to_owned).collect()
}
