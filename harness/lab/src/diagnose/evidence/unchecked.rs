//! Lists the checks that a diagnosis could not make, each with the reason.

use super::namespace::{LoadedCorefile, loaded_corefile, may_be_resolved};
use super::{endpoints, permissions, pods};
use crate::diagnose::observations::{
    EmptyNamespace, EndpointCluster, KubernetesCluster, MemberPod, MemberProbe, Namespace, ObservedCluster,
    ProbeFailure, SkippedChecks, Storage, check,
};
use quorate_judge::causes::{Evidence, Listener, LiveMember, Unchecked};
use quorate_spec::Version;
use std::collections::BTreeSet;

pub(super) fn list(cluster: &ObservedCluster, evidence: &Evidence) -> Vec<Unchecked> {
    let mut skipped = SkippedChecks::default();
    match cluster {
        ObservedCluster::Kubernetes(cluster) => add_kubernetes_cluster(&mut skipped, cluster, evidence),
        ObservedCluster::Endpoints(cluster) => add_endpoint_cluster(&mut skipped, cluster, evidence),
        ObservedCluster::NotFound(empty) => add_empty_namespace(&mut skipped, empty),
    }
    skipped.into_vec()
}

fn add_namespace(skipped: &mut SkippedChecks, namespace: &Namespace) {
    skipped.extend(&namespace.skipped_checks);
    for operator in &namespace.operators {
        for error in operator.forbidden_errors.iter().filter(|error| may_be_resolved(error)) {
            if let Some(why) = permissions::describe_denial(&operator.status.pod.name, &namespace.name, error) {
                skipped.blocked(check::OPERATOR_PERMISSIONS, why);
            }
        }
    }
    for pod in &namespace.coredns.pods {
        let loaded = pod.running_since.map(|started| loaded_corefile(&namespace.coredns, started, &pod.log));
        if let Some(LoadedCorefile::Unknown(why)) = loaded {
            skipped.not_applicable(check::LOADED_COREFILE, format!("for {}, {why}", pod.name));
        }
    }
}

fn add_empty_namespace(skipped: &mut SkippedChecks, empty: &EmptyNamespace) {
    add_namespace(skipped, &empty.namespace);
    let finding = match &empty.target {
        Some(target) => format!("none is a member of the target {target}"),
        None => "none of them runs etcd".to_owned(),
    };
    let flags: Vec<String> = empty.namespaces_with_members.iter().map(|name| format!("`-n {name}`")).collect();
    let advice = if flags.is_empty() {
        "choose another namespace with `-n`".to_owned()
    } else {
        format!("try {}", flags.join(" or "))
    };
    let why = format!("the namespace {} has {} pods, and {finding}; {advice}", empty.namespace.name, empty.pod_count);
    skipped.blocked("etcd", why);
}

fn add_kubernetes_cluster(skipped: &mut SkippedChecks, cluster: &KubernetesCluster, evidence: &Evidence) {
    add_namespace(skipped, &cluster.namespace);
    let peer_ca_error = cluster.members.iter().find_map(|pod| pod.peer_ca.as_ref().err());
    for (pod, member) in cluster.members.iter().zip(&evidence.live.members) {
        add_unverified_chain(skipped, "peer", member.peer.as_ref(), peer_ca_error);
        add_unverified_chain(skipped, "client", member.client.as_ref(), pod.client_ca.as_ref().err());
        if pod.settings.has_peer_client_certificate {
            let why = "no port serves the certificate in `--peer-client-cert-file`";
            skipped.not_applicable("the certificates with which members connect to their peers", why);
        }
        if pod.settings.storage == Storage::Unknown {
            skipped.not_applicable("the members' storage", "the pod's flags and variables do not show `--data-dir`");
        }
    }
    for pod in &cluster.members {
        add_peer_port(skipped, pod);
    }
    for entry in pods::entries_without_pod(cluster).filter(|entry| !pods::should_have_pod(cluster, entry)) {
        let what = format!("the member {} ({})", entry.peer.name, pods::peer_host_of(entry));
        skipped.blocked(what, "it is not a pod in this namespace");
    }
    let has_operator = cluster.members.iter().any(|pod| pod.settings.is_owned_by_custom_resource);
    if has_operator && cluster.namespace.operators.is_empty() {
        skipped.not_applicable(check::OPERATOR_PERMISSIONS, "no operator runs in this namespace");
    }
    for pod in &cluster.members {
        if !pod.settings.relies_on_cluster_dns {
            skipped.not_applicable(check::MEMBER_DNS, "the members do not rely on the cluster's DNS alone");
        } else if let Some(Err(why)) = &pod.dns {
            skipped.blocked(check::MEMBER_DNS, why);
        } else if pod.address().is_none() && pod.answered_as_itself() {
            skipped
                .blocked(check::MEMBER_DNS, format!("the kubelet has not yet reported the address of {}", pod.name()));
        }
    }
    for (pod, member) in cluster.members.iter().zip(&evidence.live.members) {
        add_member_state(skipped, member, &pod.probe, pods::failure(pod));
    }
    add_comparisons(skipped, cluster.members.iter().map(|pod| &pod.probe), evidence);
    for pod in &cluster.members {
        if let Some(Err(why)) = &pod.log {
            skipped.blocked("the members' logs", why);
        }
    }
}

/// `ca_error` is why a Secret with the callers' CA could not be read.
fn add_unverified_chain(
    skipped: &mut SkippedChecks,
    port: &str,
    listener: Option<&Listener>,
    ca_error: Option<&String>,
) {
    let Some(listener) = listener else { return };
    if listener.certificate.is_none() || listener.trusted.is_some() || listener.unverified {
        return;
    }
    let what = format!("the chain of the {port} certificates");
    match ca_error {
        Some(why) => skipped.blocked(what, why),
        None => skipped.not_applicable(what, "the CA that callers trust was not found in a Secret"),
    }
}

/// Records the member's peer port as unchecked, if its client port answered and its peer port did not.
fn add_peer_port(skipped: &mut SkippedChecks, pod: &MemberPod) {
    let Some(connection) = &pod.connection else { return };
    let Err(error) = &connection.peer_port else { return };
    if !pod.probe.port_answered() {
        return;
    }
    let what = format!("the peer port of {}", pod.name());
    let may_listen_elsewhere = connection.forwarded && !pod.settings.peer.listens_on_loopback;
    let why = if may_listen_elsewhere { pods::NOT_ON_LOOPBACK } else { error.as_str() };
    let has_peers = pod.probe.member_list.len() > 1;
    if has_peers { skipped.blocked(what, why) } else { skipped.not_applicable(what, why) }
}

fn add_endpoint_cluster(skipped: &mut SkippedChecks, cluster: &EndpointCluster, evidence: &Evidence) {
    let members = &evidence.live.members;
    let client_ports_use_tls = members.iter().flat_map(|member| &member.client).any(|port| port.certificate.is_some());
    let client_chain = "the chain of the client certificates";
    if client_ports_use_tls && cluster.skip_tls_verify {
        skipped.not_applicable(client_chain, "`--insecure-skip-tls-verify` turns this check off");
    } else if client_ports_use_tls && cluster.ca.is_none() {
        skipped.blocked(client_chain, "there is no `--cacert` to verify it with");
    }
    for (endpoint, member) in cluster.endpoints.iter().zip(members) {
        if let Some(Err(why)) = &endpoint.peer_port {
            skipped.not_applicable(format!("the peer port of {}", member.name), why);
        }
    }
    let hides_its_id = |probe: &MemberProbe| probe.login_failure.is_some() && probe.status.is_none();
    let all_ids_are_known = !cluster.endpoints.iter().any(|endpoint| hides_its_id(&endpoint.probe));
    for entry in cluster.member_list().iter().map(|entry| &entry.peer) {
        if all_ids_are_known && !cluster.endpoints.iter().any(|endpoint| endpoint.probe.has_member_id(entry.id)) {
            let what = format!("the member {} ({})", entry.name, entry.peer_urls.join(", "));
            skipped.blocked(what, "it answers at none of the `--endpoints`");
        }
    }
    skipped.not_applicable(
        "DNS as the members see it, the peers' CA, placement and storage",
        "these checks need the Kubernetes API",
    );
    for (endpoint, member) in cluster.endpoints.iter().zip(members) {
        add_member_state(skipped, member, &endpoint.probe, endpoints::failure(cluster, endpoint));
    }
    add_comparisons(skipped, cluster.endpoints.iter().map(|endpoint| &endpoint.probe), evidence);
}

fn add_member_state(
    skipped: &mut SkippedChecks,
    member: &LiveMember,
    probe: &MemberProbe,
    failure: Option<ProbeFailure>,
) {
    if let Some(ProbeFailure::Blocked(why)) = failure {
        skipped.blocked(format!("the state of {}", member.name), why);
    } else if let Some(why) = &probe.login_failure {
        skipped.blocked(format!("the data of {}", member.name), why);
    }
    if member.database_bytes.is_some() && member.quota_bytes.is_none() {
        let why = "neither the metrics nor the flags give the quota";
        skipped.not_applicable("the database's size against its quota", why);
    }
    let version = member.status.as_ref().and_then(|status| Version::parse(&status.version));
    if version.is_some_and(|version| version.minor_release() < Version::new_minor(3, 4)) {
        skipped.not_applicable("alarms", "before etcd 3.4, listing the alarms writes to the Raft log");
    }
}

/// Adds the checks that need answers from several members.
fn add_comparisons<'a>(
    skipped: &mut SkippedChecks,
    probes: impl Iterator<Item = &'a MemberProbe>,
    evidence: &Evidence,
) {
    let members = &evidence.live.members;
    let hashes = "the members' hashes";
    for probe in probes {
        if let Some(Err(why)) = &probe.reads.hash {
            skipped.blocked(hashes, why);
        }
    }
    let compact_revisions: BTreeSet<i64> =
        members.iter().filter_map(|member| Some(member.hash?.compact_revision)).collect();
    if compact_revisions.len() > 1 {
        skipped.blocked(hashes, "they were taken during a compaction");
    }
    let with_revision = members.iter().filter(|member| member.second_read_revision.is_some()).count();
    if members.len() > 1 && with_revision < 2 {
        skipped.blocked("the members' revisions and hashes", "fewer than two members returned a revision to compare");
    }
    if evidence.membership.is_empty() && members.iter().any(|member| member.status.is_some()) {
        skipped.blocked("the member list", "no member returned it");
    }
}
