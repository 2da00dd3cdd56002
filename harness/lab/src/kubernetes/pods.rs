//! Reading pods and nodes.

use super::coredns;
use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod};
use kube::ResourceExt;
use quorate_judge::history::{self, PodState, Role};
use quorate_spec::Members;

pub(crate) fn is_member(pod: &Pod, members: &Members, namespace: &str) -> bool {
    pod.namespace().as_deref() == Some(namespace)
        && members.labels.iter().all(|(key, value)| pod.labels().get(key) == Some(value))
}

pub(crate) fn is_dns(pod: &Pod) -> bool {
    pod.labels().iter().any(|(key, value)| coredns::DNS_SELECTOR.split_once('=') == Some((key, value)))
}

pub(crate) fn is_owned_by(pod: &Pod, kind: &str) -> bool {
    pod.owner_references().iter().any(|owner| owner.kind == kind)
}

pub(crate) fn node_of(pod: &Pod) -> Option<&String> {
    pod.spec.as_ref()?.node_name.as_ref()
}

pub(crate) fn node_is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

/// Init containers first.
pub(crate) fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.status
        .iter()
        .flat_map(|status| status.init_container_statuses.iter().chain(&status.container_statuses))
        .flatten()
}

/// The ID of a container, while it runs.
pub(crate) fn running(pod: &Pod, container: &str) -> Option<String> {
    let status = containers(pod).find(|status| status.name == container)?;
    status.state.as_ref()?.running.as_ref()?;
    Some(status.container_id.as_ref()?.rsplit('/').next()?.to_owned())
}

pub(crate) fn record(pod: &Pod, role: Role) -> history::Pod {
    let (state, reason) = state(pod);
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    history::Pod {
        name: pod.name_any(),
        role,
        node: node_of(pod).cloned(),
        address: pod.status.as_ref().and_then(|status| status.pod_ip.clone()),
        state,
        restarts: containers(pod).map(|status| status.restart_count.cast_unsigned()).sum(),
        reason,
        persistent: volumes.any(|volume| volume.persistent_volume_claim.is_some()),
    }
}

/// The image that a container cannot get, and why.
pub(crate) fn lacks_image(pod: &Pod) -> Option<(&String, String)> {
    containers(pod).find_map(|status| {
        let waiting = status.state.as_ref()?.waiting.as_ref()?;
        let reason = waiting.reason.clone().filter(|reason| reason.contains("Image"))?;
        Some((&status.image, waiting.message.clone().unwrap_or(reason)))
    })
}

/// With the reason, where it is not running.
pub(crate) fn state(pod: &Pod) -> (PodState, Option<String>) {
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
