//! Rules about the DNS records that members need when they next connect to each other.

use super::{Evidence, Found, LiveMember, When, found};
use crate::causes::dns::{self, is_silent, is_unlisted};

pub(super) fn corefile_not_loaded(evidence: &Evidence) -> Found {
    if evidence.live.stale_dns.is_empty() {
        return None;
    }
    let pods = evidence.live.stale_dns.join("; ");
    let zone = if evidence.dns.iter().any(|probe| probe.kind == "AAAA") { "ip6.arpa" } else { "in-addr.arpa" };
    let missing_zone = if is_unlisted(evidence, zone) {
        format!(" The stored Corefile does not list `{zone}`.")
    } else {
        String::new()
    };
    found(
        When::Later,
        format!(
            "CoreDNS is not running the stored Corefile, and will load it at its next restart: {pods}.{missing_zone}"
        ),
        "Check the stored Corefile. Then restart one CoreDNS pod to confirm that the Corefile loads.",
    )
}

pub(super) fn unready_not_published(evidence: &Evidence) -> Found {
    let live = &evidence.live;
    let service = live.ready_only_service.as_ref()?;
    let needs_quorum_to_resolve =
        |member: &LiveMember| member.peer_url_names_pod && member.readiness_needs_quorum == Some(true);
    if live.voters <= 1 || !live.members.iter().any(needs_quorum_to_resolve) {
        return None;
    }
    found(
        live.urgency(),
        format!(
            "The Service {service} publishes DNS names only for ready members, but a member becomes ready only after it \
             has reached its peers by name. If a majority restarts, no member will become ready."
        ),
        "Set `publishNotReadyAddresses: true` on the headless Service.",
    )
}

pub(super) fn member_unresolved(evidence: &Evidence) -> Found {
    let forward_lookups = || evidence.dns.iter().filter(|probe| matches!(probe.kind.as_str(), "A" | "AAAA"));
    // Other rules explain a pod that has no name because it is not ready, and a DNS server that never answers.
    if !dns::unpublished_pods(evidence).is_empty() || forward_lookups().all(is_silent) {
        return None;
    }
    let seen = forward_lookups().find_map(|probe| {
        let member = evidence.live.members.iter().find(|member| Some(&member.name) == probe.member.as_ref())?;
        let address = member.address.as_ref()?;
        let answer = if probe.answers.is_empty() {
            probe.code.clone()
        } else if member.peer_url_names_pod && !probe.answers.contains(address) {
            probe.answers.join(", ")
        } else {
            return None;
        };
        Some(format!(
            "{} has the address {address}. Its peers connect to {}, for which DNS returns {answer}.",
            member.name, probe.name
        ))
    })?;
    found(
        evidence.live.urgency(),
        seen,
        "Create a headless Service that selects the members' pods. Its name must equal the pods' `subdomain`.",
    )
}
