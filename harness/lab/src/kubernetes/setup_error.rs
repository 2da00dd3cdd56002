//! Noticing that a target's file does not match the pods that the target has created, or the cluster.

use super::{KubeApi, KubernetesBackend, SYSTEM_NAMESPACE, pods, storage};
use crate::net::Dialer;
use crate::record::Ports;
use anyhow::{Result, anyhow, bail, ensure};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use quorate_spec::{Members, suggest};
use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// `members.labels` is assumed to be wrong once this many polls in a row have found a running etcd, but no member.
const POLLS_WITH_UNMATCHED_ETCD: u32 = 10;

/// See [`crate::backend::TargetControl::wait_for_setup_error`].
pub(super) async fn wait_for_setup_error(lab: &KubernetesBackend, members: &Members) -> anyhow::Error {
    let view = &lab.context.view;
    let dialer = &lab.context.dialer;
    let namespace = lab.cluster.api.policy.namespace();
    let earlier_pods: HashSet<String> = view.pods().into_iter().map(|pod| pod.name).collect();
    let mut unmatched_polls = 0;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        if let Some(local_failure) = dialer.local_failure() {
            return anyhow!(local_failure.to_string());
        }
        let Ok(mut new_pods) = scenario_pods(&lab.cluster.api).await else { continue };
        new_pods.retain(|pod| !earlier_pods.contains(&pod.name_any()));
        if let Err(error) =
            lab.pod_images.check_none_has_failed().and_then(|()| check_etcd_container(&new_pods, members, namespace))
        {
            return error;
        }
        if let Ok(Some(problem)) = storage::missing_class(&lab.cluster.api).await {
            return anyhow!(problem);
        }
        if view.members().is_empty() && any_listens_on_client_port(dialer, &new_pods).await {
            unmatched_polls += 1;
        } else {
            unmatched_polls = 0;
        }
        if unmatched_polls == POLLS_WITH_UNMATCHED_ETCD {
            return anyhow!("etcd runs, but {}", describe_unmatched(&new_pods, members, namespace));
        }
    }
}

/// Returns the pods in the allowed namespaces, except for Kubernetes' own.
pub(super) async fn scenario_pods(kube: &KubeApi) -> Result<Vec<Pod>> {
    let outside_system = ListParams::default().fields(&format!("metadata.namespace!={SYSTEM_NAMESPACE}"));
    kube.list_allowed(&outside_system).await
}

async fn any_listens_on_client_port(dialer: &Dialer, pods: &[Pod]) -> bool {
    // A pod on the host's network has its node's address, where the control plane's own etcd may be listening.
    let pods = pods.iter().filter(|pod| pod.spec.iter().all(|spec| spec.host_network != Some(true)));
    let addresses = pods.filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse::<IpAddr>().ok());
    let connections = addresses.map(|address| dialer.connect((address, Ports::DEFAULT.client).into()));
    join_all(connections).await.iter().any(Result::is_ok)
}

fn container_names(pod: &Pod) -> Vec<&str> {
    pod.spec.iter().flat_map(|spec| &spec.containers).map(|container| container.name.as_str()).collect()
}

/// Fails if a pod that `members.labels` selects lacks the container that `members.container` names.
fn check_etcd_container(all_pods: &[Pod], members: &Members, namespace: &str) -> Result<()> {
    let wanted = members.container();
    let selected = all_pods.iter().filter(|pod| pods::is_member(pod, members, namespace));
    let (with_container, without_container): (Vec<&Pod>, Vec<&Pod>) =
        selected.partition(|pod| container_names(pod).contains(&wanted));
    let Some(pod) = without_container.first() else { return Ok(()) };
    let name = pod.name_any();
    ensure!(with_container.is_empty(), "`members.labels` also matches {name}, which has no container `{wanted}`");
    bail!(
        "`members.container` is `{wanted}`, and {name} has no such container; {}",
        suggest(wanted, container_names(pod))
    )
}

/// Says that no pod is a member, and lists the labels and the other namespaces that `all_pods` have.
pub(super) fn describe_unmatched(all_pods: &[Pod], members: &Members, namespace: &str) -> String {
    let (in_namespace, elsewhere): (Vec<&Pod>, Vec<&Pod>) =
        all_pods.iter().partition(|pod| pod.namespace().as_deref() == Some(namespace));
    let labels: BTreeSet<String> = in_namespace.iter().flat_map(|pod| pods::label_pairs(pod.labels())).collect();
    let mut description = format!(
        "the selector in `members.labels` ({}) matched 0 pods in the namespace {namespace}; these labels exist: [{}]",
        pods::label_pairs(&members.labels).join(", "),
        Vec::from_iter(labels).join(", ")
    );
    if !elsewhere.is_empty() {
        let full_name = |pod: &&Pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
        let names: Vec<String> = elsewhere.iter().map(full_name).collect();
        description += &format!("; other namespaces have {}", names.join(", "));
    }
    description
}
