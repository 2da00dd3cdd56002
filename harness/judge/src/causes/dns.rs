//! Causes in DNS and the Corefile.

use super::exits::{all_exits, has_own_rule};
use super::tls::WRONG_NAME;
use super::{Evidence, Explanation, LiveMember, covers, explanation};
use crate::corefile::{Plugin, cluster_domain, is_variable, plugins};
use crate::history::{DnsProbe, FaultClass, PodState, Role};
use regex::Regex;
use std::collections::BTreeSet;

/// A negative answer that is cached for this many seconds can outlast etcd's attempts to find its peers.
const LONG_CACHE: u32 = 10;

fn uses_of_plugin<'a>(evidence: &'a Evidence, plugin: &str) -> Vec<Plugin<'a>> {
    plugins(evidence.corefile.as_deref().unwrap_or(""), plugin)
}

pub(super) fn probes<'a>(evidence: &'a Evidence, kind: &'a str) -> impl Iterator<Item = &'a DnsProbe> {
    evidence.dns.iter().filter(move |probe| probe.kind == kind)
}

/// Returns the look-ups of names in the pods' primary IP family. A name need not have a record in the other family.
fn address_probes(evidence: &Evidence) -> impl Iterator<Item = &DnsProbe> {
    let of_pods = evidence.pods.iter().map(|pod| &pod.address);
    let addresses = of_pods.chain(evidence.live.members.iter().map(|member| &member.address));
    probes(evidence, if addresses.flatten().any(|address| address.contains(':')) { "AAAA" } else { "A" })
}

/// Whether the DNS server failed or timed out, as opposed to answering that there is no such record.
pub(super) fn is_silent(probe: &DnsProbe) -> bool {
    probe.answers.is_empty() && !matches!(probe.code.as_str(), "NXDOMAIN" | "NOERROR")
}

/// A peer connection that etcd rejected, or will reject, because of the names in the peer's certificate.
struct Rejection<'a> {
    /// Who rejected whom, such as `etcd-0 rejected etcd-2 (10.0.0.5)`.
    sentence: String,
    address: &'a str,
    names: Vec<&'a str>,
    /// Whether etcd says that its own reverse look-up failed.
    lookup_failed: bool,
    probe: Option<&'a DnsProbe>,
}

fn rejections(evidence: &Evidence) -> impl Iterator<Item = Rejection<'_>> {
    let pattern = r#"([0-9a-fA-F.:]+)\\*"? does not match any of DNSNames \[([^\]]*)\]( \(lookup [^ ]*\.arpa| \(lookup (?:[0-9]|[0-9a-f]+:))?"#;
    // A peer tries again many times a second.
    let mut seen = BTreeSet::new();
    let distinct = evidence.matching(pattern).filter(move |matched| seen.insert(matched.groups.clone()));
    let logged = distinct.map(|matched| {
        let address = matched.groups[1];
        let probe = probes(evidence, "PTR").find(|probe| probe.name == address);
        let pod = evidence.pods.iter().find(|pod| pod.address.as_deref() == Some(address));
        let peer = probe.and_then(|probe| probe.member.as_ref()).or(pod.map(|pod| &pod.name));
        let peer = peer.map_or(address.to_owned(), |peer| format!("{peer} ({address})"));
        let names = matched.groups[2].split(['"', '\\', ' ', ',']).filter(|name| !name.is_empty()).collect();
        let sentence = format!("{} rejected {peer}", matched.line.source);
        Rejection { sentence, address, names, lookup_failed: !matched.groups[3].is_empty(), probe }
    });
    logged.chain(evidence.live.members.iter().filter_map(|member| predicted_rejection(evidence, member)))
}

/// Returns the rejection that a member of a live cluster will meet unless reverse DNS helps.
///
/// etcd accepts a peer if the peer's certificate has one of three things: the peer's address, a name that resolves to
/// that address, or the name in that address's PTR record. This function rules out the first two, and the callers check
/// the third.
fn predicted_rejection<'a>(evidence: &'a Evidence, member: &'a LiveMember) -> Option<Rejection<'a>> {
    let address = member.address.as_ref()?;
    let certificate = member.peer_client_certificate()?;
    let verifier =
        evidence.live.members.iter().find(|other| other.name != member.name && other.verifies_peer_addresses)?;
    // A member with no address record has no PTR record either. Other rules explain why.
    let has_no_address_record =
        address_probes(evidence).any(|probe| probe.member.as_ref() == Some(&member.name) && probe.answers.is_empty());
    if member.certificate_name_resolves
        || has_no_address_record
        || certificate.addresses.contains(address)
        || certificate.dns_names.is_empty()
    {
        return None;
    }
    let probe = probes(evidence, "PTR").find(|probe| probe.name == *address)?;
    let sentence = format!("At their next connection, {} will reject {} ({address})", verifier.name, member.name);
    let names = certificate.dns_names.iter().map(String::as_str);
    // No exact name in the certificate resolves to the member, so an exact name matters only if there is a PTR record.
    let names = names.filter(|name| name.starts_with("*.") || !probe.answers.is_empty()).collect();
    Some(Rejection { sentence, address, names, lookup_failed: false, probe: Some(probe) })
}

/// Returns the reverse zone of an IP address.
fn zone_of(address: &str) -> &'static str {
    if address.contains(':') || address.contains("ip6.arpa") { "ip6.arpa" } else { "in-addr.arpa" }
}

/// Whether the Corefile has the `kubernetes` plugin, and no use of that plugin covers this reverse zone.
pub(super) fn is_unlisted(evidence: &Evidence, zone: &str) -> bool {
    let kubernetes = uses_of_plugin(evidence, "kubernetes");
    let is_range_in_zone = |listed: &str| listed.split_once('/').is_some_and(|(address, _)| zone_of(address) == zone);
    let has_zone =
        |listed: &&str| listed.is_empty() || listed.ends_with(zone) || is_range_in_zone(listed) || is_variable(listed);
    !kubernetes.is_empty() && !kubernetes.iter().any(|plugin| plugin.zones().iter().any(has_zone))
}

/// Returns the Corefile line that adds both reverse zones.
fn with_reverse_zones(evidence: &Evidence) -> String {
    let domain = evidence.corefile.as_deref().and_then(cluster_domain);
    format!("kubernetes {} in-addr.arpa ip6.arpa {{ ... }}", domain.unwrap_or("cluster.local"))
}

/// Whether this address lacks its PTR record only because its pod was deleted: no remaining pod is known to lack one.
/// Peers then reject the pod while it shuts down, which is an effect of the deletion and causes nothing.
fn lost_ptr_with_pod(evidence: &Evidence, address: &str) -> bool {
    let (deleted, remaining): (Vec<_>, Vec<_>) =
        evidence.pods.iter().partition(|pod| matches!(pod.state, PodState::Terminating | PodState::Gone));
    let lacks_ptr = |name: &String| {
        probes(evidence, "PTR").any(|probe| probe.member.as_ref() == Some(name) && probe.answers.is_empty())
    };
    deleted.iter().any(|pod| pod.address.as_deref() == Some(address))
        && !remaining.iter().any(|pod| pod.address.as_deref() == Some(address) || lacks_ptr(&pod.name))
}

pub(super) fn no_reverse_dns(evidence: &Evidence) -> Option<Explanation> {
    let is_unlisted = |zone: &str| is_unlisted(evidence, zone);
    let rejection = rejections(evidence).find(|rejection| {
        // The address of a replaced member is no longer probed. The other members' probes stand in for it.
        let no_address_has_ptr = || probes(evidence, "PTR").all(|probe| probe.answers.is_empty());
        let lacks_ptr_without_probe =
            || is_unlisted(zone_of(rejection.address)) || (rejection.lookup_failed && no_address_has_ptr());
        let is_cause = is_unlisted(zone_of(rejection.address)) || !lost_ptr_with_pod(evidence, rejection.address);
        is_cause
            && rejection.names.iter().all(|name| name.starts_with("*."))
            && rejection.probe.map_or_else(lacks_ptr_without_probe, |probe| probe.answers.is_empty())
    })?;
    let zone = zone_of(rejection.address);
    let names = if rejection.names.is_empty() { "no name that resolves to it" } else { "only wildcard names" };
    let seen = format!("{}: its certificate has {names}, and that address has no PTR record.", rejection.sentence);
    if !is_unlisted(zone) {
        return explanation(
            seen,
            "Serve a PTR record for every member's address, or put each member's own name in its certificate.",
        );
    }
    explanation(
        format!("{seen} The Corefile's `kubernetes` block does not list `{zone}`."),
        with_reverse_zones(evidence),
    )
}

pub(super) fn no_reverse_zone(evidence: &Evidence) -> Option<Explanation> {
    let probe = probes(evidence, "PTR")
        .find(|probe| probe.answers.is_empty() && is_unlisted(evidence, zone_of(&probe.name)))?;
    if no_reverse_dns(evidence).is_some() {
        return None;
    }
    explanation(
        format!(
            "{} has no PTR record, as the Corefile's `kubernetes` block does not list `{}`. A peer that connects from \
             such an address with a wildcard certificate will be rejected.",
            probe.name,
            zone_of(&probe.name)
        ),
        with_reverse_zones(evidence),
    )
}

/// Whether the rejected certificate also lacks the name that peers use to reach the rejected member, as when the
/// certificate was issued for another member. DNS is then right, and `certificate-name-mismatch` is the cause.
fn lacks_own_name(evidence: &Evidence, rejection: &Rejection) -> bool {
    let has_wildcard = rejection.names.iter().any(|name| name.starts_with("*."));
    let refused_when_dialled = evidence.matching(WRONG_NAME).any(|matched| {
        matched.line.role == Role::Member && matched.groups[1].split(", ").all(|name| rejection.names.contains(&name))
    });
    let member = evidence.live.members.iter().find(|member| member.address.as_deref() == Some(rejection.address));
    let misses_own_urls = member.and_then(|member| member.peer.as_ref()).is_some_and(|peer| {
        let is_covered = |host: &str| peer.certificate.as_ref().is_some_and(|served| covers(served, host));
        !peer.unverified && !peer.urls.is_empty() && peer.urls.iter().all(|url| url.tls && !is_covered(&url.host))
    });
    !has_wildcard && (refused_when_dialled || misses_own_urls)
}

pub(super) fn wrong_reverse_name(evidence: &Evidence) -> Option<Explanation> {
    rejections(evidence).find_map(|rejection| {
        let answers = &rejection.probe?.answers;
        let matches = |answer: &String| {
            let answer = answer.trim_end_matches('.');
            rejection.names.iter().any(|name| match name.strip_prefix('*') {
                Some(domain) => answer.ends_with(domain),
                None => answer == *name,
            })
        };
        if answers.is_empty() || answers.iter().any(matches) || lacks_own_name(evidence, &rejection) {
            return None;
        }
        let sentence = &rejection.sentence;
        let answers = answers.join(", ");
        let names = rejection.names.join(", ");
        explanation(
            format!("{sentence}: that address resolves back to {answers}, and its certificate has only {names}."),
            "Put the PTR name, with the cluster domain, in the peer certificate. Where two headless Services select the \
             pods, give the client Service a cluster IP, or use CoreDNS 1.6.8 or later.",
        )
    })
}

/// A pod that has an address but is not ready, and whose DNS name does not exist.
pub(super) struct UnpublishedPod<'a> {
    name: &'a str,
    address: &'a str,
    dns_name: &'a str,
}

pub(super) fn unpublished_pods<'a>(evidence: &'a Evidence) -> Vec<UnpublishedPod<'a>> {
    let unready = |probe: &'a DnsProbe| {
        let pod = evidence.pod(probe.member.as_ref()?)?;
        // Requiring a node leaves out the members of the `containers` lab, whose state stays `Running` even when they
        // serve.
        let waiting =
            pod.node.is_some() && matches!(pod.state, PodState::Pending | PodState::Running | PodState::Crashing);
        let address = pod.address.as_ref()?;
        (waiting && probe.code == "NXDOMAIN").then_some(UnpublishedPod {
            name: &pod.name,
            address,
            dns_name: &probe.name,
        })
    };
    let published = |probe: &DnsProbe| {
        !probe.answers.is_empty()
            && probe.member.as_ref().and_then(|name| evidence.pod(name)).is_some_and(|pod| pod.state != PodState::Ready)
    };
    if address_probes(evidence).any(published) || evidence.is_healthy() {
        return Vec::new();
    }
    address_probes(evidence).filter_map(unready).collect()
}

pub(super) fn unready_not_published(evidence: &Evidence) -> Option<Explanation> {
    // A member that exits for another known reason, such as lost data, would not be ready with its name either.
    let has_other_cause =
        |pod: &UnpublishedPod| all_exits(evidence).any(|exit| exit.member == pod.name && has_own_rule(&exit));
    let UnpublishedPod { name, address, dns_name } =
        unpublished_pods(evidence).into_iter().find(|pod| !has_other_cause(pod))?;
    explanation(
        format!(
            "{name} has the address {address} but is not ready, and {dns_name} is NXDOMAIN. It cannot become ready \
             without that name."
        ),
        "Set `publishNotReadyAddresses: true` on the headless Service.",
    )
}

pub(super) fn negative_cache(evidence: &Evidence) -> Option<Explanation> {
    let number = |word: Option<&&str>| word.and_then(|word| word.parse::<u32>().ok());
    // The `kubernetes` plugin's answers last 5 s unless it is told otherwise.
    let ttl_of = |plugin: &Plugin| number(plugin.option("ttl").and_then(<[_]>::first)).unwrap_or(5);
    let record_ttl = uses_of_plugin(evidence, "kubernetes").first().map(ttl_of);
    let denial_ttl = |cache: &Plugin| {
        if cache.option("disable").is_some_and(|what| what.first() == Some(&"denial")) {
            return 0;
        }
        // The syntax is `cache [TTL] { denial CAPACITY [TTL] }`. CoreDNS's default for denials is 1800 s.
        let cap = number(cache.option("denial").and_then(|words| words.get(1))).or(number(cache.arguments.first()));
        cap.unwrap_or(1800).min(record_ttl.unwrap_or(u32::MAX))
    };
    let seconds =
        uses_of_plugin(evidence, "cache").iter().map(denial_ttl).max().filter(|seconds| *seconds >= LONG_CACHE)?;
    if !unpublished_pods(evidence).is_empty() {
        return None;
    }
    let matched = evidence.matching(r"lookup ([^ :]+)[^\n]{0,60}no such host").find(|matched| {
        let host = matched.groups[1].trim_end_matches('.');
        let is_for_host = |probe: &&DnsProbe| {
            probe.name.strip_prefix(host).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        address_probes(evidence).filter(is_for_host).any(|probe| {
            // A member that a fault took down is expected to have no DNS record.
            let Some(member) = &probe.member else { return false };
            let was_taken_down = evidence
                .disruptions
                .iter()
                .any(|fault| fault.members.contains(member) && fault.kind.info().class != FaultClass::Dns);
            let exists = !probe.answers.is_empty() || evidence.pod(member).is_some_and(|pod| pod.address.is_some());
            exists && !was_taken_down && !is_silent(probe)
        })
    })?;
    explanation(
        format!("{matched} for a member that exists, and the Corefile caches such an answer for up to {seconds} s."),
        "Set `cache { denial 9984 1 }` in the Corefile, and publish the names before the members start.",
    )
}

pub(super) fn forwarding_loop(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence.first_match(r#"plugin/loop: Loop \([^)]*\) detected for zone \\?"[^"]*""#)?;
    explanation(
        format!("CoreDNS forwards queries to itself, and exits: {matched}."),
        "Forward to a real upstream server, or give the kubelet the real file with `--resolv-conf`.",
    )
}

pub(super) fn removed_directive(evidence: &Evidence) -> Option<Explanation> {
    let matched = evidence.matching(r"(?:Unknown directive|unknown property) '([^']+)'").find(|matched| {
        evidence
            .corefile
            .as_ref()
            .is_none_or(|corefile| corefile.split_whitespace().any(|word| word == matched.groups[1]))
    })?;
    let fix = match matched.groups[1] {
        "proxy" | "upstream" => "In the Corefile, change `proxy` to `forward`, and take `upstream` out.".to_owned(),
        word => format!("Take `{word}` out of the Corefile, or use a CoreDNS that has it."),
    };
    explanation(format!("CoreDNS cannot load its Corefile: {matched}."), fix)
}

pub(super) fn etcd_prefix_mismatch(evidence: &Evidence) -> Option<Explanation> {
    let plugin = uses_of_plugin(evidence, "etcd").into_iter().next()?;
    let path = plugin.option("path").and_then(<[_]>::first).map_or("skydns", |path| path.trim_matches('/'));
    let missing_name = evidence.dns.iter().find(|probe| probe.member.is_none() && probe.code == "NXDOMAIN");
    let asked = missing_name.map(|probe| probe.name.trim_end_matches('.'));
    if asked.is_none() {
        evidence.first_match_from(Role::Other, "NXDOMAIN")?;
    }
    // A record's key is the prefix and then its name's labels in reverse.
    let top_level_domain = asked.and_then(|name| name.rsplit('.').next()).map_or("[a-z]+".to_owned(), regex::escape);
    let key = Regex::new(&format!(r"(?:^|[^A-Za-z0-9_/.:-])/([A-Za-z0-9_/-]+?)/{top_level_domain}/")).ok()?;
    let prefixes: Vec<_> =
        evidence.steps.iter().filter_map(|step| Some(key.captures(step)?.get(1)?.as_str())).collect();
    let written = prefixes.first().copied().unwrap_or("skydns");
    if written == path || prefixes.contains(&path) {
        return None;
    }
    let writer = if prefixes.is_empty() { "external-dns writes by default" } else { "the records were written" };
    explanation(
        format!(
            "{} is NXDOMAIN. CoreDNS's `etcd` plugin reads /{path}, but {writer} under /{written}.",
            asked.unwrap_or("The name")
        ),
        format!("Set `etcd {{ path /{written} }}` in the Corefile, or give external-dns `--coredns-prefix=/{path}/`."),
    )
}

pub(super) fn unavailable(evidence: &Evidence) -> Option<Explanation> {
    let mut of_members = address_probes(evidence).filter(|probe| probe.member.is_some()).peekable();
    let probe = *of_members.peek()?;
    if !of_members.all(is_silent) {
        return None;
    }
    explanation(
        format!("No member's name resolves: {} gives {}.", probe.name, probe.code),
        "Bring CoreDNS back. Members that are addressed by name cannot reconnect without it.",
    )
}
