//! Reading pods and nodes.

use super::coredns;
use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod};
use kube::ResourceExt;
use quorate_spec::{Members, NAMESPACE, PodState};

pub(super) fn is_member(pod: &Pod, members: &Members) -> bool {
    pod.namespace().as_deref() == Some(NAMESPACE)
        && members.labels.iter().all(|(key, value)| pod.labels().get(key) == Some(value))
}

pub(super) fn is_dns(pod: &Pod) -> bool {
    pod.labels().get(coredns::LABEL.0).is_some_and(|value| value == coredns::LABEL.1)
}

pub(super) fn is_owned_by(pod: &Pod, kind: &str) -> bool {
    pod.owner_references().iter().any(|owner| owner.kind == kind)
}

pub(super) fn node_of(pod: &Pod) -> Option<&String> {
    pod.spec.as_ref()?.node_name.as_ref()
}

pub(super) fn node_is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Init containers first.
pub(super) fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses))
        .flatten()
}

/// The ID of a container, while it runs.
pub(super) fn running(pod: &Pod, container: &str) -> Option<String> {
    let status = containers(pod).find(|status| status.name == container)?;
    status.state.as_ref()?.running.as_ref()?;
    Some(status.container_id.as_ref()?.rsplit('/').next()?.to_owned())
}

/// With the reason, where it is not running.
pub(super) fn state(pod: &Pod) -> (PodState, Option<String>) {
    let Some(status) = &pod.status else { return (PodState::Pending, None) };
    let condition = |kind: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == kind);
    let trouble = containers(pod).filter_map(|container| {
        let state = container.state.as_ref()?;
        let died = state
            .terminated
            .as_ref()
            .filter(|end| end.exit_code != 0)
            .map(|end| format!("exit status {}", end.exit_code));
        let waits = state
            .waiting
            .as_ref()
            .map(|wait| wait.reason.iter().chain(&wait.message).cloned().collect::<Vec<_>>().join(": "));
        let crashed = died.is_some() || waits.as_ref().is_some_and(|reason| reason.starts_with("CrashLoopBackOff"));
        Some((crashed, format!("{}: {}", container.name, died.or(waits)?)))
    });
    let (crashed, reason) = trouble.min_by_key(|(crashed, _)| !crashed).unzip();
    let state = match status.phase.as_deref() {
        _ if pod.metadata.deletion_timestamp.is_some() => PodState::Terminating,
        Some("Succeeded" | "Failed") => PodState::Exited,
        _ if crashed == Some(true) => PodState::Crashing,
        Some("Running") if condition("Ready").is_some_and(|ready| ready.status == "True") => PodState::Ready,
        Some("Running") if reason.is_none() => PodState::Running,
        _ => PodState::Pending,
    };
    (state, reason.or_else(|| condition("PodScheduled")?.message.clone()))
}
