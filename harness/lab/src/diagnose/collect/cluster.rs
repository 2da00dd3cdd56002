//! Groups probed pods into etcd clusters, and collects what depends on knowing a pod's cluster.

use super::etcd_pod::EtcdPod;
use super::pod_probe::{NamespaceContext, ProbedPod};
use super::{logs, reads};
use crate::diagnose::evidence::evidence;
use crate::diagnose::observations::{
    DnsLookups, KubernetesCluster, ListedMember, MemberPod, MemberProbe, Namespace, Observations, ObservedCluster,
};
use futures::future::join_all;
use jiff::Timestamp;
use quorate_judge::causes::LiveMember;
use quorate_judge::history::PodState;
use std::collections::BTreeMap;

/// Discards a pod's probe result if another etcd answered at the pod's address. This applies only to pods that are not
/// reported as running, and is detected by comparing member and cluster IDs with those of the running pods.
pub(super) fn discard_answers_of_other_members(pods: &mut [ProbedPod]) {
    let (running, others): (Vec<_>, Vec<_>) = pods.iter_mut().partition(|pod| pod.observed.is_reported_running());
    for probed in others.into_iter().filter(|probed| !probed.observed.was_forwarded()) {
        let Some(answer) = &probed.observed.probe.status else { continue };
        let mut is_running_member = false;
        let mut sibling_cluster_ids = Vec::new();
        for other in &running {
            let Some(status) = &other.observed.probe.status else { continue };
            is_running_member |= status.id == answer.id;
            if other.pod.cluster_name() == probed.pod.cluster_name() {
                sibling_cluster_ids.push(status.cluster);
            }
        }
        let is_other_cluster = !sibling_cluster_ids.is_empty() && !sibling_cluster_ids.contains(&answer.cluster);
        if is_running_member || is_other_cluster {
            probed.discard_answer();
        }
    }
}

/// Returns the pods of each cluster, by the cluster's name.
///
/// Pods are first grouped by the name that their metadata suggests. Two groups are then merged if etcd says that they
/// belong to the same cluster.
pub(super) fn group(pods: Vec<ProbedPod>) -> BTreeMap<String, Vec<ProbedPod>> {
    let mut groups: BTreeMap<String, Vec<ProbedPod>> = BTreeMap::new();
    for probed in pods {
        groups.entry(probed.pod.cluster_name()).or_default().push(probed);
    }
    let mut clusters: BTreeMap<String, Vec<ProbedPod>> = BTreeMap::new();
    for (name, group) in groups {
        let has_peer_in_group =
            |member: &ProbedPod| group.iter().any(|other| are_peers(&member.observed, &other.observed));
        let same_cluster = clusters.iter().find(|(_, members)| members.iter().any(has_peer_in_group));
        let name = same_cluster.map_or(name, |(earlier_name, _)| earlier_name.clone());
        clusters.entry(name).or_default().extend(group);
    }
    clusters
}

fn are_peers(one: &MemberPod, other: &MemberPod) -> bool {
    let lists =
        |member: &MemberPod, peer: &MemberPod| member.probe.member_list.iter().any(|entry| peer.is_listed_as(entry));
    match (&one.probe.status, &other.probe.status) {
        // Separate single-member clusters with default settings have the same cluster ID, and the same member ID.
        (Some(one), Some(other)) => one.cluster == other.cluster && one.id != other.id,
        _ => lists(one, other) || lists(other, one),
    }
}

/// Makes the reads and DNS lookups for one cluster. If a member does not serve, also reads the members' logs.
pub(super) async fn observe(
    context: &NamespaceContext,
    name: String,
    namespace: Namespace,
    probed: Vec<ProbedPod>,
) -> Observations {
    let collected_at = Timestamp::now();
    let member_list = MemberProbe::newest_member_list(probed.iter().map(|pod| &pod.observed.probe)).to_vec();
    // A member that has a leader, but refuses the member list, leaves it unknown whether an exited pod is a member.
    let hides_member_list = |probe: &MemberProbe| probe.login_failure.is_some() && probe.has_leader != Some(false);
    let list_is_hidden = member_list.is_empty() && probed.iter().any(|pod| hides_member_list(&pod.observed.probe));
    let mut cluster = KubernetesCluster { name, namespace, members: Vec::new() };
    let mut pods = Vec::new();
    let mut voters = Vec::new();
    for ProbedPod { pod, observed, voter } in probed {
        let may_be_replaced = list_is_hidden && observed.status.pod.state == PodState::Exited;
        if !may_be_replaced && !was_replaced(&observed, &member_list) {
            cluster.members.push(observed);
            pods.push(pod);
            voters.push(voter);
        }
    }

    let (all_lookups, all_reads) = tokio::join!(
        join_all(cluster.members.iter().map(|member| look_up(context, member, &member_list))),
        reads::collect(&voters, context.deadline)
    );
    for (member, lookups) in cluster.members.iter_mut().zip(all_lookups) {
        member.dns = lookups;
    }
    for (member, reads) in cluster.members.iter_mut().zip(all_reads) {
        member.probe.reads = reads;
    }

    let without_logs = Observations::new(collected_at, ObservedCluster::Kubernetes(cluster.clone()));
    if evidence(&without_logs).live.members.iter().any(LiveMember::is_failing) {
        add_logs(context, &mut cluster.members, &pods).await;
    }
    Observations::new(collected_at, ObservedCluster::Kubernetes(cluster))
}

/// Returns true for a pod that has exited and is not in the member list. Some operators leave such pods behind.
fn was_replaced(pod: &MemberPod, member_list: &[ListedMember]) -> bool {
    let is_known_to_be_unlisted = !member_list.is_empty() && !member_list.iter().any(|entry| pod.is_listed_as(entry));
    pod.status.pod.state == PodState::Exited && is_known_to_be_unlisted
}

async fn look_up(
    context: &NamespaceContext,
    member: &MemberPod,
    member_list: &[ListedMember],
) -> Option<Result<DnsLookups, String>> {
    if !member.settings.relies_on_cluster_dns {
        return None;
    }
    let Some(resolver) = &context.resolver else { return Some(Err("no DNS pod was found in kube-system".to_owned())) };
    Some(context.deadline.run(resolver.look_up(member, member.address()?, member_list)).await)
}

async fn add_logs(context: &NamespaceContext, members: &mut [MemberPod], pods: &[EtcdPod]) {
    let logs = join_all(pods.iter().map(|pod| logs::of_member(&context.pod_api, pod, context.deadline))).await;
    for (member, log) in members.iter_mut().zip(logs) {
        member.log = log;
    }
}
