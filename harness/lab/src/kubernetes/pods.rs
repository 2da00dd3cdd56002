//! Reading the state of pods and nodes.

use super::{DNS_SELECTOR, ignore_status};
use crate::record::Member;
use anyhow::Result;
use k8s_openapi::api::core::v1::{ContainerStatus, Node, Pod, Taint};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use quorate_judge::history::{self, OOM_KILLED, PodState, Role};
use quorate_spec::Members;
use serde_json::json;
use std::collections::BTreeMap;

pub(super) const REFRESH_ANNOTATION: &str = "quorate.test/refreshed";

pub(crate) fn is_member(pod: &Pod, members: &Members, namespace: &str) -> bool {
    pod.namespace().as_deref() == Some(namespace)
        && members.labels.iter().all(|(key, value)| pod.labels().get(key) == Some(value))
}

pub(crate) fn is_dns(pod: &Pod) -> bool {
    pod.labels().iter().any(|(key, value)| DNS_SELECTOR.split_once('=') == Some((key, value)))
}

/// Whether the pod has an owner of this kind. A static pod's owner is a `Node`.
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

pub(crate) fn node_is_cordoned(node: &Node) -> bool {
    node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true))
}

pub(crate) fn taints_of(node: &Node) -> impl Iterator<Item = &Taint> {
    node.spec.iter().flat_map(|spec| spec.taints.iter().flatten())
}

/// Returns each label as `key=value`.
pub(super) fn label_pairs(labels: &BTreeMap<String, String>) -> Vec<String> {
    labels.iter().map(|(key, value)| format!("{key}={value}")).collect()
}

/// Returns the status of each container, starting with the init containers.
pub(crate) fn container_statuses(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    lists.flatten().flatten()
}

/// Returns the ID of the container with this name, if the container is running.
pub(crate) fn running_container_id(pod: &Pod, container: &str) -> Option<String> {
    let status = container_statuses(pod).find(|status| status.name == container)?;
    status.state.as_ref()?.running.as_ref()?;
    // The status has the ID as `containerd://ID`.
    Some(status.container_id.as_ref()?.rsplit('/').next()?.to_owned())
}

/// Returns the pod as the history records it.
pub(crate) fn to_history(pod: &Pod, role: Role) -> history::Pod {
    let (state, reason) = state(pod);
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    history::Pod {
        name: pod.name_any(),
        role,
        node: node_of(pod).cloned(),
        address: pod.status.as_ref().and_then(|status| status.pod_ip.clone()),
        state,
        restarts: container_statuses(pod).map(|status| status.restart_count.cast_unsigned()).sum(),
        reason,
        persistent: volumes.any(|volume| volume.persistent_volume_claim.is_some()),
    }
}

/// If a container cannot get its image, returns the image's name and the reason.
pub(crate) fn missing_image(pod: &Pod) -> Option<(&String, String)> {
    container_statuses(pod).find_map(|status| {
        let waiting = status.state.as_ref()?.waiting.as_ref()?;
        let reason = waiting.reason.clone().filter(|reason| reason.contains("Image"))?;
        Some((&status.image, waiting.message.clone().unwrap_or(reason)))
    })
}

/// Why a container is not running.
struct ContainerProblem {
    has_crashed: bool,
    description: String,
}

/// Returns `None` if the container is running, or has ended successfully.
fn problem_of(container: &ContainerStatus) -> Option<ContainerProblem> {
    let state = container.state.as_ref()?;
    if let Some(end) = state.terminated.as_ref().filter(|end| end.exit_code != 0) {
        let description =
            out_of_memory(container).unwrap_or(format!("{}: exit status {}", container.name, end.exit_code));
        return Some(ContainerProblem { has_crashed: true, description });
    }
    let waiting = state.waiting.as_ref()?;
    let reason = waiting.reason.iter().chain(&waiting.message).cloned().collect::<Vec<_>>().join(": ");
    let has_crashed = reason.starts_with("CrashLoopBackOff");
    let description =
        out_of_memory(container).filter(|_| has_crashed).unwrap_or(format!("{}: {reason}", container.name));
    Some(ContainerProblem { has_crashed, description })
}

/// Describes the container's latest end, if the kernel killed it for lack of memory.
fn out_of_memory(container: &ContainerStatus) -> Option<String> {
    let end =
        [&container.state, &container.last_state].into_iter().find_map(|state| state.as_ref()?.terminated.as_ref())?;
    (end.reason.as_deref() == Some(OOM_KILLED))
        .then(|| format!("{}: {OOM_KILLED}, exit status {}", container.name, end.exit_code))
}

/// Returns the pod's state, and the reason if the pod is not running.
pub(crate) fn state(pod: &Pod) -> (PodState, Option<String>) {
    let Some(status) = &pod.status else { return (PodState::Pending, None) };
    let condition = |name: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == name);
    // A container that has crashed explains more than one that is waiting.
    let problem = container_statuses(pod).filter_map(problem_of).min_by_key(|problem| !problem.has_crashed);
    let state = match status.phase.as_deref() {
        _ if pod.metadata.deletion_timestamp.is_some() => PodState::Terminating,
        Some("Succeeded" | "Failed") => PodState::Exited,
        _ if problem.as_ref().is_some_and(|problem| problem.has_crashed) => PodState::Crashing,
        Some("Running") if condition("Ready").is_some_and(|ready| ready.status == "True") => PodState::Ready,
        Some("Running") if problem.is_none() => PodState::Running,
        _ => PodState::Pending,
    };
    let reason = problem.map(|problem| problem.description).or_else(|| condition("PodScheduled")?.message.clone());
    // The kubelet can restart a container so quickly that no status shows its end.
    let reason =
        reason.or_else(|| container_statuses(pod).filter(|_| state == PodState::Running).find_map(out_of_memory));
    (state, reason)
}

/// Annotates the pods. Any change to a pod makes its kubelet refresh its volumes at once, and not up to a minute later.
pub(super) async fn refresh_volumes(client: &Client, pods: &[Member]) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {REFRESH_ANNOTATION: jiff::Timestamp::now()}}}));
    for pod in pods {
        let api: Api<Pod> = Api::namespaced(client.clone(), &pod.namespace);
        ignore_status(404, api.patch(&pod.name, &PatchParams::default(), &patch).await)?;
    }
    Ok(())
}
