//! The evidence about an etcd cluster whose members are pods.

use super::listener::{ObservedPort, path_to_ca};
use super::{budgets, members, namespace};
use crate::diagnose::observations::{
    DnsLookup, DnsLookups, KubernetesCluster, ListedMember, MemberPod, ProbeFailure, Storage,
};
use jiff::Timestamp;
use quorate_judge::causes::{Evidence, Line, Listener, LiveMember};
use quorate_judge::history::{self, DnsProbe, PodState, Role};
use quorate_spec::Port;

pub(super) const NOT_ON_LOOPBACK: &str =
    "a forwarded port reaches only the pod's loopback address, where the member may not listen; try `--relay`";

pub(super) fn evidence(cluster: &KubernetesCluster, now: Timestamp) -> Evidence {
    let mut evidence = namespace::evidence(&cluster.namespace);
    for pod in &cluster.members {
        namespace::add_pod(&mut evidence, pod_record(pod));
        evidence.dns.extend(dns_probes(pod));
    }

    let mut live_members: Vec<LiveMember> = cluster.members.iter().map(|pod| live_member(cluster, pod, now)).collect();
    let missing: Vec<&ListedMember> =
        entries_without_pod(cluster).filter(|entry| should_have_pod(cluster, entry)).collect();
    live_members.extend(missing.iter().map(|entry| LiveMember {
        name: name_of(entry),
        serves: Some(Err("it is in the member list, but has no pod".to_owned())),
        ..LiveMember::default()
    }));
    members::add_to(&mut evidence, live_members, cluster.member_list());

    evidence.live.budgets = budgets::of(cluster, missing.len());
    let service = cluster.members.first().and_then(|pod| pod.settings.subdomain.clone());
    evidence.live.ready_only_service = service.filter(|name| cluster.namespace.ready_only_services.contains(name));
    evidence.lines.extend(cluster.members.iter().flat_map(log_lines));
    evidence
}

/// Returns the pod's record. A pod whose member answers has started, even if the kubelet has not reported that yet.
fn pod_record(pod: &MemberPod) -> history::Pod {
    let record = namespace::with_pending_reason(&pod.status);
    if record.state == PodState::Pending && !pod.is_reported_running() && pod.may_have_answered() {
        return history::Pod { state: PodState::Running, reason: None, ..record };
    }
    record
}

pub(super) fn entries_without_pod(cluster: &KubernetesCluster) -> impl Iterator<Item = &ListedMember> {
    cluster.member_list().iter().filter(|entry| !cluster.members.iter().any(|pod| pod.is_listed_as(entry)))
}

/// Returns true if the member has never started, or if its peer URL is under the same headless Service as the pods.
/// Any other member may be running outside the namespace.
pub(super) fn should_have_pod(cluster: &KubernetesCluster, entry: &ListedMember) -> bool {
    let host = peer_host_of(entry);
    let is_members_service =
        |service: &str| cluster.members.iter().any(|pod| pod.settings.subdomain.as_deref() == Some(service));
    entry.peer.name.is_empty() || host.split('.').nth(1).is_some_and(is_members_service)
}

pub(super) fn peer_host_of(entry: &ListedMember) -> String {
    entry.peer_urls().pop().map(|url| url.host).unwrap_or_default()
}

/// A member has no name until it has started, so the host of its peer URL is used instead.
fn name_of(entry: &ListedMember) -> String {
    if entry.peer.name.is_empty() { peer_host_of(entry) } else { entry.peer.name.clone() }
}

/// Returns why the member's status could not be read, or `None` if it was read. The state of the pod and of its node
/// decides whether the member is to blame for a failed probe.
pub(super) fn failure(pod: &MemberPod) -> Option<ProbeFailure> {
    let record = &pod.status.pod;
    if !pod.is_reported_running() && !pod.may_have_answered() {
        let reason = record.reason.as_ref().map_or(String::new(), |reason| format!(" ({reason})"));
        return Some(ProbeFailure::Down(format!("its pod is {}{reason}", record.state)));
    }
    let failure = pod.probe.failure.clone()?;
    let Some(connection) = &pod.connection else { return Some(failure) };
    if pod.probe.port_answered() {
        return Some(match (failure, &pod.key_error) {
            (ProbeFailure::Blocked(reason), Some(key_error)) => ProbeFailure::Blocked(format!("{reason}; {key_error}")),
            (failure, _) => failure,
        });
    }
    if pod.node_is_unready {
        let node = record.node.as_deref().unwrap_or_default();
        return Some(ProbeFailure::Down(format!("its node {node} is not ready")));
    }
    let may_listen_elsewhere = connection.forwarded && !pod.settings.client.listens_on_loopback;
    Some(match failure {
        ProbeFailure::Down(_) if may_listen_elsewhere => ProbeFailure::Blocked(NOT_ON_LOOPBACK.to_owned()),
        failure => failure,
    })
}

fn live_member(cluster: &KubernetesCluster, pod: &MemberPod, now: Timestamp) -> LiveMember {
    let settings = &pod.settings;
    let requires_peer_certificate = pod.peer_handshake().is_some_and(|peer| peer.requires_client_certificate);
    LiveMember {
        address: pod.address().map(|address| address.to_string()),
        node: pod.status.pod.node.clone(),
        zone: pod.zone.clone(),
        quota_bytes: pod.probe.quota_bytes.or(settings.quota_bytes),
        ephemeral_storage: describe_if_ephemeral(&settings.storage).map(str::to_owned),
        readiness_needs_quorum: settings.readiness_needs_quorum,
        client: client_listener(cluster, pod, now),
        peer: peer_listener(cluster, pod, now),
        verifies_peer_addresses: requires_peer_certificate && !settings.skips_peer_address_check,
        has_peer_client_certificate: settings.has_peer_client_certificate,
        certificate_name_resolves: certificate_name_resolves(pod),
        peer_url_names_pod: peer_url_names_pod(cluster, pod),
        answers_only_on_loopback: pod.connection.as_ref().is_some_and(|connection| connection.answers_only_on_loopback),
        ..members::from_probe(pod.name(), &pod.probe, failure(pod))
    }
}

fn describe_if_ephemeral(storage: &Storage) -> Option<&'static str> {
    match storage {
        Storage::EmptyDir => Some("emptyDir"),
        Storage::OtherEphemeralVolume => Some("an ephemeral volume"),
        Storage::ContainerFilesystem => Some("the container's own filesystem"),
        Storage::NoPersistentVolume => Some("no persistent volume"),
        Storage::Persistent | Storage::Unknown => None,
    }
}

fn client_listener(cluster: &KubernetesCluster, pod: &MemberPod, now: Timestamp) -> Option<Listener> {
    let handshake = pod.probe.handshake.as_ref()?;
    // `--trusted-ca-file` is what a member verifies its clients with, and a different CA may have signed the member's
    // own certificate. So the file is used only if it verifies that certificate. A mismatch proves nothing.
    let members_ca = pod.client_ca.iter().flatten().find(|ca| path_to_ca(&handshake.chain, ca, now).is_some());
    let port = ObservedPort {
        member: pod.name(),
        port: Port::Client,
        handshake,
        urls: &pod.client_urls(cluster.member_list()),
        caller_cas: Vec::from_iter(cluster.namespace.client_ca.as_ref().or(members_ca)),
        unverified: pod.settings.client.uses_auto_tls,
    };
    Some(port.listener(now))
}

fn peer_listener(cluster: &KubernetesCluster, pod: &MemberPod, now: Timestamp) -> Option<Listener> {
    let port = ObservedPort {
        member: pod.name(),
        port: Port::Peer,
        handshake: pod.peer_handshake()?,
        urls: &pod.peer_urls(cluster.member_list()),
        caller_cas: cluster.members.iter().filter_map(|caller| caller.peer_ca.as_ref().ok()?.as_ref()).collect(),
        unverified: pod.settings.peer.uses_auto_tls,
    };
    Some(port.listener(now))
}

fn peer_url_names_pod(cluster: &KubernetesCluster, pod: &MemberPod) -> bool {
    let Some(service) = &pod.settings.subdomain else { return false };
    let pods_name = format!("{}.{service}", pod.settings.hostname);
    pod.peer_urls(cluster.member_list()).first().is_some_and(|url| url.host.starts_with(&pods_name))
}

fn dns_lookups(pod: &MemberPod) -> Option<&DnsLookups> {
    pod.dns.as_ref()?.as_ref().ok()
}

fn certificate_name_resolves(pod: &MemberPod) -> bool {
    let Some(address) = pod.address() else { return false };
    let mut lookups = dns_lookups(pod).into_iter().flat_map(|lookups| &lookups.certificate_names);
    lookups.any(|lookup| lookup.records.contains(&address.to_string()))
}

fn dns_probes(pod: &MemberPod) -> Vec<DnsProbe> {
    let Some(lookups) = dns_lookups(pod) else { return Vec::new() };
    let probe = |kind: &str, lookup: &DnsLookup| DnsProbe {
        name: lookup.name.clone(),
        kind: kind.to_owned(),
        member: Some(pod.name().to_owned()),
        code: lookup.code.clone(),
        answers: lookup.records.clone(),
    };
    let forward_kind = if pod.address().is_some_and(|address| address.is_ipv6()) { "AAAA" } else { "A" };
    let forward = lookups.peer_host.iter().map(|lookup| probe(forward_kind, lookup));
    forward.chain([probe("PTR", &lookups.reverse)]).collect()
}

/// Returns the member's log, the latest line first.
fn log_lines(pod: &MemberPod) -> Vec<Line> {
    let Some(Ok(log)) = &pod.log else { return Vec::new() };
    // A connection from loopback is a diagnosis's own probe, or comes from the member itself.
    let is_about_loopback =
        |text: &str| text.contains("rejected connection") && (text.contains("127.0.0.1") || text.contains("[::1]"));
    let relevant = log.iter().rev().filter(|text| !is_about_loopback(text));
    relevant.map(|text| Line { source: pod.name().to_owned(), role: Role::Member, text: text.clone() }).collect()
}
