//! What the system did: members' roles, pods, nodes, DNS and TLS.

use super::lane::{Item, Lane, LaneGroup, Style};
use super::{micros, seconds};
use crate::text::{counted, duration};
use quorate_judge::SlowHost;
use quorate_judge::history::{
    Certificate, DnsProbe, Event, History, MemberStatus, Micros, Pod, PodState, Record, TlsProbe,
};
use std::collections::BTreeMap;

/// A timer that fires this late is shown as a stall, because the delay exceeds the stated accuracy of the measures.
const STALL: Micros = 50_000;

/// A status is recorded every second. After this long without a status, the member's role counts as unknown.
const STALE: Micros = 2_000_000;

const DAY: i64 = 86_400;
const TWO_DAYS: i64 = 2 * DAY;

/// Returns a lane for each member, with the role and term that the member reports, and a lane for the membership.
pub(super) fn member_lanes(history: &History, end: Micros) -> Vec<Lane> {
    let records = in_order(history, |event| matches!(event, Event::Status { .. } | Event::Membership { .. }));
    let mut names = BTreeMap::new();
    let mut known_until = BTreeMap::new();
    for record in &records {
        if let Event::Status { member, .. } = &record.event {
            known_until.insert(member, record.at.saturating_add(STALE).min(end));
        }
        if let Event::Status { member, status: Some(status) } = &record.event {
            names.insert(status.id, member.as_str());
        }
    }
    let mut roles = LaneGroup::default();
    let mut membership = LaneGroup::default();
    for record in records {
        match &record.event {
            Event::Status { member, status: Some(status) } => {
                roles.enter(member, role(record.at, status, &names), known_until[member])
            }
            Event::Status { member, status: None } => {
                roles.enter(member, Item::new(record.at, Style::Absent, "no answer"), known_until[member])
            }
            Event::Membership { members } => {
                let peers = members.iter().map(|peer| {
                    let name =
                        if peer.name.is_empty() { format!("{:x} (not started)", peer.id) } else { peer.name.clone() };
                    if peer.learner { name + " (learner)" } else { name }
                });
                let item = Item::new(record.at, Style::Plain, &counted(members.len(), "member"));
                membership.enter("membership", item.details([peers.collect::<Vec<_>>().join(", ")]), end);
            }
            _ => {}
        }
    }
    [roles, membership].into_iter().flat_map(|group| group.lanes("Members")).collect()
}

fn role(at: Micros, status: &MemberStatus, names: &BTreeMap<u64, &str>) -> Item {
    let (style, role) = match status.leader {
        0 => (Style::Warning, "no leader"),
        leader if leader == status.id => (Style::Leader, "leader"),
        _ if status.learner => (Style::Follower, "learner"),
        _ => (Style::Follower, "follower"),
    };
    let follows = (style == Style::Follower).then(|| match names.get(&status.leader) {
        Some(name) => format!("follows {name}"),
        None => format!("follows member {:x}", status.leader),
    });
    let identity = format!("etcd {}, member {:x}, cluster {:x}", status.version, status.id, status.cluster);
    Item::new(at, style, &format!("{role} · term {}", status.term))
        .details(follows)
        .details([identity])
        .details(&status.errors)
}

/// Returns the lanes for pods, nodes, Kubernetes events, DNS, TLS and the host. A heading with no events is left out.
pub(super) fn environment_lanes(history: &History, slow_host: &[SlowHost], end: Micros) -> Vec<Lane> {
    let [mut pods, mut nodes, mut events, mut dns, mut tls, mut host] = std::array::from_fn(|_| LaneGroup::default());
    for period in slow_host {
        let item = Item::new(micros(period.from), Style::Warning, "slow host").until(micros(period.to));
        host.add("slow", item.details([&period.evidence]));
    }
    let is_client_event =
        |event: &Event| matches!(event, Event::Invoke { .. } | Event::Return { .. } | Event::WatchReply { .. });
    for &Record { at, ref event } in in_order(history, |event| !is_client_event(event)) {
        match event {
            Event::Pod(pod) => pods.enter(&pod.name, pod_state(at, pod), end),
            Event::Node { name, ready, cordoned } => {
                let (style, state) = match (ready, cordoned) {
                    (true, false) => (Style::Good, "ready"),
                    (true, true) => (Style::Warning, "ready, cordoned"),
                    (false, false) => (Style::Bad, "not ready"),
                    (false, true) => (Style::Bad, "not ready, cordoned"),
                };
                nodes.enter(name, Item::new(at, style, state), end);
            }
            Event::KubeEvent { object, reason, message } => {
                events.add("events", Item::new(at, Style::Plain, reason).details([object.as_str(), message]))
            }
            Event::Dns(probe) => {
                let lane = format!("{} {}", probe.kind, probe.member.as_ref().unwrap_or(&probe.name));
                dns.add(&lane, lookup(at, probe));
            }
            Event::Corefile { text, loaded } => {
                let (style, state) =
                    if *loaded { (Style::Plain, "loaded") } else { (Style::Warning, "stored, not loaded") };
                let on_one_line = text.split_whitespace().collect::<Vec<_>>().join(" ");
                dns.enter("Corefile", Item::new(at, style, state).details([on_one_line]), end);
            }
            Event::Tls(probe) => tls.add(&format!("{} {}", probe.member, probe.port), handshake(at, probe)),
            Event::Certificate(served) => {
                tls.add(&format!("{} {}", served.member, served.port), certificate(at, served))
            }
            Event::Host { late, slowdown } if *late >= STALL => {
                let label = format!("{} late", duration(seconds(*late)));
                let item = Item::new(at.saturating_sub(*late), Style::Warning, &label).until(at);
                host.add("stalls", item.details([format!("the harness's work took {slowdown:.1} times its CPU time")]));
            }
            _ => {}
        }
    }
    let groups = [(pods, "Pods"), (nodes, "Nodes"), (events, "Kubernetes"), (dns, "DNS"), (tls, "TLS"), (host, "Host")];
    groups.into_iter().flat_map(|(group, heading)| group.lanes(heading)).collect()
}

fn in_order(history: &History, wanted: impl Fn(&Event) -> bool) -> Vec<&Record> {
    let mut records: Vec<&Record> = history.records.iter().filter(|record| wanted(&record.event)).collect();
    records.sort_by_key(|record| record.at);
    records
}

fn pod_state(at: Micros, pod: &Pod) -> Item {
    let style = match pod.state {
        PodState::Ready => Style::Good,
        PodState::Running => Style::Plain,
        PodState::Crashing => Style::Bad,
        PodState::Exited | PodState::Gone => Style::Absent,
        PodState::Pending | PodState::Terminating => Style::Warning,
    };
    Item::new(at, style, &pod.state.to_string())
        .details(&pod.reason)
        .details(pod.node.iter().map(|node| format!("on {node}")))
        .details(&pod.address)
        .details((pod.restarts > 0).then(|| counted(pod.restarts as usize, "restart")))
}

fn lookup(at: Micros, probe: &DnsProbe) -> Item {
    let (style, label) = match probe.code.as_str() {
        "NOERROR" if probe.answers.is_empty() => (Style::Warning, "NOERROR, no answers"),
        "NOERROR" => (Style::Good, "NOERROR"),
        code => (Style::Bad, code),
    };
    Item::new(at, style, label).details([format!("{} {}", probe.kind, probe.name), probe.answers.join(", ")])
}

/// Scenarios often expect a refusal, so a refusal is drawn as a warning and not as a failure.
fn handshake(at: Micros, probe: &TlsProbe) -> Item {
    let (style, outcome) =
        if probe.refusal.is_some() { (Style::Warning, "refused") } else { (Style::Good, "accepted") };
    Item::new(at, style, &format!("{outcome} {}", probe.identity)).details(&probe.refusal)
}

fn certificate(at: Micros, served: &Certificate) -> Item {
    let (style, label, validity) = match served.seconds_left {
        ..0 => (Style::Bad, "expired certificate", format!("expired {} s earlier", served.seconds_left.unsigned_abs())),
        left @ 0..TWO_DAYS => (Style::Plain, "certificate", format!("valid for another {left} s")),
        left => (Style::Plain, "certificate", format!("valid for another {} days", left / DAY)),
    };
    let names = [served.dns_names.as_slice(), &served.addresses].concat().join(", ");
    Item::new(at, style, label).details([
        names,
        format!("issued by {}", served.issuer),
        validity,
        served.fingerprint.clone(),
    ])
}
