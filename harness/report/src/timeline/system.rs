//! What the system did: members' roles, pods, nodes, DNS and TLS.

use super::lane::{Group, Item, Lane, Look};
use super::{micros, seconds};
use crate::text::{counted, duration};
use quorate_judge::SlowHost;
use quorate_judge::history::{
    Certificate, DnsProbe, Event, History, MemberStatus, Micros, Pod, PodState, Record, TlsProbe,
};
use std::collections::BTreeMap;

/// A timer this late is outside the accuracy that measures claim.
const STALL: Micros = 50_000;

/// A status is recorded every second. A member that goes this long without one is no longer being asked.
const STALE: Micros = 2_000_000;

/// A lane for each member, with its role and term by its own account.
pub(super) fn members(history: &History, end: Micros) -> Vec<Lane> {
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
    let (mut roles, mut membership) = (Group::default(), Group::default());
    for record in records {
        match &record.event {
            Event::Status { member, status: Some(status) } => {
                roles.enter(member, role(record.at, status, &names), known_until[member])
            }
            Event::Status { member, status: None } => {
                roles.enter(member, Item::new(record.at, Look::Absent, "no answer"), known_until[member])
            }
            Event::Membership { members } => {
                let peers = members.iter().map(|peer| {
                    let name =
                        if peer.name.is_empty() { format!("{:x} (not started)", peer.id) } else { peer.name.clone() };
                    if peer.learner { name + " (learner)" } else { name }
                });
                let item = Item::new(record.at, Look::Plain, &counted(members.len(), "member"));
                membership.enter("membership", item.details([peers.collect::<Vec<_>>().join(", ")]), end);
            }
            _ => {}
        }
    }
    [roles, membership].into_iter().flat_map(|group| group.lanes("Members")).collect()
}

fn role(at: Micros, status: &MemberStatus, names: &BTreeMap<u64, &str>) -> Item {
    let (look, role) = match status.leader {
        0 => (Look::Unsettled, "no leader"),
        leader if leader == status.id => (Look::Leader, "leader"),
        _ if status.learner => (Look::Follower, "learner"),
        _ => (Look::Follower, "follower"),
    };
    let follows = (look == Look::Follower).then(|| match names.get(&status.leader) {
        Some(name) => format!("follows {name}"),
        None => format!("follows member {:x}", status.leader),
    });
    let identity = format!("etcd {}, member {:x}, cluster {:x}", status.version, status.id, status.cluster);
    Item::new(at, look, &format!("{role} · term {}", status.term))
        .details(follows)
        .details([identity])
        .details(&status.errors)
}

/// Lanes for all that lies around etcd, under a heading for each kind of which the history has any.
pub(super) fn surroundings(history: &History, slow_host: &[SlowHost], end: Micros) -> Vec<Lane> {
    let [mut pods, mut nodes, mut events, mut dns, mut tls, mut host] = std::array::from_fn(|_| Group::default());
    for period in slow_host {
        let item = Item::new(micros(period.from), Look::Unsettled, "slow host").until(micros(period.to));
        host.add("slow", item.details([&period.evidence]));
    }
    let of_clients =
        |event: &Event| matches!(event, Event::Invoke { .. } | Event::Return { .. } | Event::WatchReply { .. });
    for &Record { at, ref event } in in_order(history, |event| !of_clients(event)) {
        match event {
            Event::Pod(pod) => pods.enter(&pod.name, pod_state(at, pod), end),
            Event::Node { name, ready, cordoned } => {
                let (look, state) = match (ready, cordoned) {
                    (true, false) => (Look::Good, "ready"),
                    (true, true) => (Look::Unsettled, "ready, cordoned"),
                    (false, false) => (Look::Bad, "not ready"),
                    (false, true) => (Look::Bad, "not ready, cordoned"),
                };
                nodes.enter(name, Item::new(at, look, state), end);
            }
            Event::KubeEvent { object, reason, message } => {
                events.add("events", Item::new(at, Look::Plain, reason).details([object.as_str(), message]))
            }
            Event::Dns(probe) => {
                dns.add(&format!("{} {}", probe.kind, probe.member.as_ref().unwrap_or(&probe.name)), lookup(at, probe))
            }
            Event::Corefile { text, loaded } => {
                let (look, state) =
                    if *loaded { (Look::Plain, "loaded") } else { (Look::Unsettled, "stored, not loaded") };
                dns.enter(
                    "Corefile",
                    Item::new(at, look, state).details([text.split_whitespace().collect::<Vec<_>>().join(" ")]),
                    end,
                );
            }
            Event::Tls(probe) => tls.add(&format!("{} {}", probe.member, probe.port), handshake(at, probe)),
            Event::Certificate(served) => {
                tls.add(&format!("{} {}", served.member, served.port), certificate(at, served))
            }
            Event::Host { late, slowdown } if *late >= STALL => {
                let item =
                    Item::new(at.saturating_sub(*late), Look::Unsettled, &format!("{} late", duration(seconds(*late))))
                        .until(at);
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
    let look = match pod.state {
        PodState::Ready => Look::Good,
        PodState::Running => Look::Plain,
        PodState::Crashing => Look::Bad,
        PodState::Exited | PodState::Gone => Look::Absent,
        _ => Look::Unsettled,
    };
    Item::new(at, look, &pod.state.to_string())
        .details(&pod.reason)
        .details(pod.node.iter().map(|node| format!("on {node}")))
        .details(&pod.address)
        .details((pod.restarts > 0).then(|| counted(pod.restarts as usize, "restart")))
}

fn lookup(at: Micros, probe: &DnsProbe) -> Item {
    let (look, label) = match probe.code.as_str() {
        "NOERROR" if probe.answers.is_empty() => (Look::Unsettled, "NOERROR, no answers"),
        "NOERROR" => (Look::Good, "NOERROR"),
        code => (Look::Bad, code),
    };
    Item::new(at, look, label).details([format!("{} {}", probe.kind, probe.name), probe.answers.join(", ")])
}

/// A refusal is often what a scenario wants, so it is drawn as something to look at and not as a failure.
fn handshake(at: Micros, probe: &TlsProbe) -> Item {
    let (look, outcome) = if probe.refusal.is_some() { (Look::Unsettled, "refused") } else { (Look::Good, "accepted") };
    Item::new(at, look, &format!("{outcome} {}", probe.identity)).details(&probe.refusal)
}

fn certificate(at: Micros, served: &Certificate) -> Item {
    let (look, label, validity) = match served.seconds_left {
        ..0 => (Look::Bad, "expired certificate", format!("expired {} s earlier", served.seconds_left.unsigned_abs())),
        left @ 0..172_800 => (Look::Plain, "certificate", format!("valid for another {left} s")),
        left => (Look::Plain, "certificate", format!("valid for another {} days", left / 86_400)),
    };
    let names = [served.dns_names.as_slice(), &served.addresses].concat().join(", ");
    Item::new(at, look, label).details([
        names,
        format!("issued by {}", served.issuer),
        validity,
        served.fingerprint.clone(),
    ])
}
