//! The evidence about an etcd cluster outside Kubernetes.

use super::listener::ObservedPort;
use super::members;
use crate::diagnose::observations::{EndpointCluster, ListedMember, ProbeFailure, ProbedEndpoint};
use jiff::Timestamp;
use quorate_judge::causes::{Evidence, LiveMember};
use quorate_spec::Port;

pub(super) fn evidence(cluster: &EndpointCluster, now: Timestamp) -> Evidence {
    let live_members = cluster.endpoints.iter().map(|endpoint| live_member(cluster, endpoint, now)).collect();
    let mut evidence = Evidence::default();
    members::add_to(&mut evidence, live_members, cluster.member_list());
    evidence.live.voters_guessed_from_endpoints = cluster.member_list().is_empty();
    evidence
}

/// Returns why the endpoint's status could not be read, or `None` if it was read.
pub(super) fn failure(cluster: &EndpointCluster, endpoint: &ProbedEndpoint) -> Option<ProbeFailure> {
    let any_answered = cluster.endpoints.iter().any(|endpoint| endpoint.probe.port_answered());
    match endpoint.probe.failure.clone()? {
        // If no endpoint answers, the URLs are as likely to be wrong as etcd is to be down.
        ProbeFailure::Down(reason) if !any_answered => Some(ProbeFailure::Blocked(reason)),
        failure => Some(failure),
    }
}

fn live_member(cluster: &EndpointCluster, endpoint: &ProbedEndpoint, now: Timestamp) -> LiveMember {
    let entry = cluster.entry_of(endpoint);
    let name = match entry {
        Some(entry) => format!("{} ({})", entry.peer.name, endpoint.url.host_and_port()),
        None => endpoint.url.host_and_port(),
    };
    let client = endpoint.probe.handshake.as_ref().map(|handshake| ObservedPort {
        member: &name,
        port: Port::Client,
        handshake,
        urls: std::slice::from_ref(&endpoint.url),
        caller_cas: if cluster.skip_tls_verify { Vec::new() } else { cluster.ca.iter().collect() },
        unverified: cluster.skip_tls_verify && handshake.uses_tls(),
    });
    let peer_urls = entry.map(ListedMember::peer_urls).unwrap_or_default();
    let peer_handshake = endpoint.peer_port.as_ref().and_then(|result| result.as_ref().ok());
    let peer = peer_handshake.map(|handshake| ObservedPort {
        member: &name,
        port: Port::Peer,
        handshake,
        urls: &peer_urls,
        caller_cas: Vec::new(),
        // The flags are not known. A peer port that accepts anonymous callers probably runs with `--peer-auto-tls`.
        unverified: !handshake.requires_client_certificate,
    });
    LiveMember {
        client: client.map(|port| port.listener(now)),
        peer: peer.map(|port| port.listener(now)),
        ..members::from_probe(&name, &endpoint.probe, failure(cluster, endpoint))
    }
}
