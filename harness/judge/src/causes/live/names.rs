//! DNS that the members will need.

use super::{Evidence, Found, When, found};
use crate::causes::dns::{is_silent, is_unlisted, probes, unready_not_published as has_struck};

pub(super) fn corefile_not_loaded(evidence: &Evidence) -> Found {
    let stale = Some(evidence.live.stale_dns.join("; ")).filter(|stale| !stale.is_empty())?;
    let zone = if is_unlisted(evidence, "in-addr.arpa") { " The stored one does not list `in-addr.arpa`." } else { "" };
    found(
        When::Later,
        format!("CoreDNS runs another Corefile than the stored one, which it gets at its next restart: {stale}.{zone}"),
        "Check the stored Corefile, and then restart one CoreDNS pod to see that it loads.",
    )
}

pub(super) fn unready_not_published(evidence: &Evidence) -> Found {
    let (live, service) = (&evidence.live, evidence.live.ready_only_service.as_ref()?);
    (live.voters > 1 && live.seats.iter().any(|seat| seat.has_own_name && seat.probe_needs_quorum == Some(true)))
        .then_some(())?;
    found(
        live.urgency(),
        format!(
            "The Service {service} names only members that are ready, and a member is ready only once it has found its \
             peers. If a majority restarts, none will."
        ),
        "Set `publishNotReadyAddresses: true` on the headless Service.",
    )
}

pub(super) fn member_unresolved(evidence: &Evidence) -> Found {
    (has_struck(evidence).is_none() && !probes(evidence, "A").all(is_silent)).then_some(())?;
    let seen = probes(evidence, "A").find_map(|probe| {
        let seat = evidence.live.seats.iter().find(|seat| Some(&seat.name) == probe.member.as_ref())?;
        let address = seat.address.as_ref()?;
        let is_wrong = probe.answers.is_empty() || (seat.has_own_name && !probe.answers.contains(address));
        let answer = if probe.answers.is_empty() { probe.code.clone() } else { probe.answers.join(", ") };
        is_wrong.then(|| {
            format!("{} has the address {address}, but its peers dial {}, which gives {answer}.", seat.name, probe.name)
        })
    })?;
    found(
        evidence.live.urgency(),
        seen,
        "Give the pods a headless Service that selects them, named as their `subdomain`.",
    )
}
