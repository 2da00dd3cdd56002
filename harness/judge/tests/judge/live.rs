//! Each rule of a diagnosis fires on one change to a sound cluster, and not on the nearest change that is no fault.

use crate::rules::{pod, probe};
use quorate_judge::causes::*;
use quorate_judge::history::{Certificate, MemberStatus, Peer, PodState, Role};

const DAY: i64 = 86_400;

pub fn sound() -> Evidence {
    let mut evidence = Evidence { clusters: vec![1], ..Default::default() };
    for index in 0..3 {
        let (name, address, host) =
            (format!("etcd-{index}"), format!("192.0.2.{index}"), format!("etcd-{index}.etcd.svc"));
        let listener = |port: &str| {
            let (dns_names, usages) = (vec!["*.etcd.svc".into()], vec!["server".into(), "client".into()]);
            let certificate =
                Certificate { port: port.into(), dns_names, usages, seconds_left: 60 * DAY, ..Default::default() };
            let urls = vec![(true, host.clone())];
            Some(Listener {
                urls,
                certificate: Some(certificate),
                lifetime: 90 * DAY,
                trusted: Some(true),
                demands: true,
                ..Default::default()
            })
        };
        let status = Some(MemberStatus { cluster: 1, id: index + 1, leader: 1, ..Default::default() });
        evidence.dns.push(probe("A", &host, Some(&name), "NOERROR", &[&address]));
        evidence.dns.push(probe("PTR", &address, Some(&name), "NOERROR", &[&host]));
        evidence.pods.push(pod(&name, "Ready"));
        evidence.members.push(Member { name: name.clone(), status: status.clone() });
        let (client, peer, place) = (listener("client"), listener("peer"), Some(index.to_string()));
        evidence.live.seats.push(Seat {
            node: place.clone(),
            zone: place,
            address: Some(address),
            serves: Some(Ok(())),
            revisions: [Some(5), Some(5)],
            hash: Some((5, 0, 7)),
            size: Some(10),
            quota: Some(100),
            probe_needs_quorum: Some(true),
            checks_peers: true,
            has_own_name: true,
            name,
            status,
            client,
            peer,
            ..Default::default()
        });
    }
    let budget = Budget { name: "etcd".into(), covers: 3, allows: 1, error: None };
    evidence.live = Live { voters: 3, zones: 3, budgets: Some(vec![budget]), ..evidence.live };
    evidence
}

type Change = fn(&mut Evidence);

fn first(evidence: &mut Evidence) -> &mut Seat {
    &mut evidence.live.seats[0]
}

fn peer(evidence: &mut Evidence) -> &mut Listener {
    first(evidence).peer.as_mut().unwrap()
}

fn client(evidence: &mut Evidence) -> &mut Listener {
    first(evidence).client.as_mut().unwrap()
}

fn served(evidence: &mut Evidence) -> &mut Certificate {
    peer(evidence).certificate.as_mut().unwrap()
}

fn budget(evidence: &mut Evidence) -> &mut Budget {
    &mut evidence.live.budgets.as_mut().unwrap()[0]
}

fn fail(evidence: &mut Evidence, failed: usize, unknown: usize) {
    for (index, seat) in evidence.live.seats.iter_mut().enumerate().take(failed + unknown) {
        seat.serves = (index < failed).then(|| Err("no".into()));
    }
}

fn alarm(evidence: &mut Evidence, name: &str) {
    evidence.lines.push(Line { source: "etcd-0".into(), role: Role::Member, text: format!("memberID:1 alarm:{name}") });
}

fn member(evidence: &mut Evidence, learner: bool) {
    evidence.membership.push(Peer { id: 4, name: "etcd-3".into(), peer_urls: Vec::new(), learner });
}

/// A cause, a change that brings it about, and a near miss.
#[rustfmt::skip]
pub fn rows() -> Vec<(&'static str, Change, Change)> {
    vec![
        ("peer-tls-no-reverse-dns", |e| e.dns[1].answers.clear(), |e| { e.dns[1].answers.clear(); first(e).vouched_for = true }),
        ("peer-tls-no-reverse-dns", |e| { e.dns[1].answers.clear(); served(e).dns_names.push("localhost".into()) }, |e| { e.dns[1].answers.clear(); served(e).addresses.push("192.0.2.0".into()) }),
        ("peer-tls-wrong-reverse-name", |e| e.dns[1].answers[0] += ".cluster.local", |e| { e.dns[1].answers[0] += ".x"; e.live.seats.iter_mut().for_each(|seat| seat.checks_peers = false) }),
        ("corefile-not-loaded", |e| e.live.stale_dns.push("coredns-1".into()), |_| ()),
        ("dns-unready-not-published", |e| e.live.ready_only_service = Some("etcd".into()), |e| { e.live.ready_only_service = Some("etcd".into()); e.live.seats.iter_mut().for_each(|seat| seat.probe_needs_quorum = Some(false)) }),
        ("dns-member-unresolved", |e| e.dns[0].answers[0] += "0", |e| { e.dns[0].answers[0] += "0"; first(e).has_own_name = false }),
        ("certificate-expired", |e| peer(e).authorities.push((-1, DAY)), |e| peer(e).authorities.push((DAY, DAY))),
        ("certificate-expired", |e| served(e).seconds_left = 91 * DAY, |e| served(e).seconds_left = 90 * DAY),
        ("certificate-expires-soon", |e| served(e).seconds_left = 10 * DAY, |e| (served(e).seconds_left, peer(e).lifetime) = (DAY / 3, DAY)),
        ("certificate-missing-usage", |e| _ = served(e).usages.pop(), |e| { served(e).usages.pop(); first(e).dials_apart = true }),
        ("certificate-name-mismatch", |e| peer(e).urls[0].1.insert_str(0, "a."), |e| peer(e).urls[0].1.insert(0, 'A')),
        ("certificate-name-mismatch", |e| { served(e).dns_names.clear(); served(e).addresses.push("192.0.2.9".into()); peer(e).urls.clear() }, |e| { served(e).dns_names.clear(); served(e).addresses.push("192.0.2.0".into()); peer(e).urls.clear() }),
        ("untrusted-ca", |e| peer(e).trusted = Some(false), |e| peer(e).trusted = None),
        ("peer-url-scheme-mismatch", |e| peer(e).urls[0].0 = false, |e| (peer(e).urls[0].0, peer(e).certificate) = (false, None)),
        ("plaintext-to-tls-port", |e| client(e).urls[0].0 = false, |e| client(e).urls.push((false, "localhost".into()))),
        ("tls-to-plaintext-port", |e| client(e).certificate = None, |e| first(e).client = None),
        ("corruption-alarm", |e| alarm(e, "CORRUPT"), |e| alarm(e, "NOSPACE")),
        ("members-diverge", |e| first(e).hash = Some((5, 0, 8)), |e| first(e).hash = Some((5, 2, 8))),
        ("members-diverge", |e| first(e).revisions = [Some(4), Some(4)], |e| first(e).revisions = [Some(4), Some(6)]),
        ("members-diverge", |e| first(e).status.as_mut().unwrap().cluster = 2, |e| first(e).status = None),
        ("database-near-quota", |e| first(e).size = Some(80), |e| first(e).size = Some(79)),
        ("learner-not-promoted", |e| member(e, true), |e| member(e, false)),
        ("pod-pending", |e| e.pods[0].state = PodState::Pending, |e| e.pods[0].state = PodState::Running),
        ("pod-crashing", |e| e.pods[0].state = PodState::Crashing, |e| e.pods[0].restarts = 3),
        ("majority-on-one-node", |e| first(e).node = Some("1".into()), |e| (first(e).node, e.live.voters) = (Some("1".into()), 5)),
        ("majority-in-one-zone", |e| first(e).zone = Some("1".into()), |e| first(e).zone = None),
        ("no-disruption-budget", |e| budget(e).covers = 0, |e| e.live.budgets = None),
        ("useless-disruption-budget", |e| budget(e).allows = 2, |e| (budget(e).allows, e.live.voters) = (2, 5)),
        ("useless-disruption-budget", |e| budget(e).allows = 0, |e| (budget(e).allows, e.live.voters) = (0, 1)),
        ("useless-disruption-budget", |e| budget(e).covers = 2, |e| e.live.budgets.as_mut().unwrap().push(Budget::default())),
        ("data-on-emptydir", |e| first(e).fleeting = Some("emptyDir".into()), |_| ()),
        ("too-few-members", |e| e.live.voters = 2, |e| e.live.voters = 4),
        ("clients-cut-off", |e| first(e).cut_off = true, |_| ()),
        ("no-quorum", |e| fail(e, 2, 1), |e| fail(e, 1, 2)),
        ("member-not-serving", |e| fail(e, 1, 0), |e| fail(e, 0, 1)),
    ]
}

fn names(change: Change) -> Vec<String> {
    let mut evidence = sound();
    change(&mut evidence);
    diagnose(&evidence).into_iter().map(|finding| finding.cause.name).collect()
}

#[test]
fn each_change_has_its_one_cause_and_its_near_miss_does_not() {
    assert_eq!(names(|_| ()), [""; 0]);
    for (index, (name, change, near_miss)) in rows().into_iter().enumerate() {
        assert_eq!(names(change), [name], "row {index}");
        assert!(!names(near_miss).iter().any(|found| found == name), "row {index}");
    }
}

#[test]
fn members_that_could_not_be_asked_are_not_counted_as_down() {
    let found = names(|evidence| {
        fail(evidence, 1, 1);
        evidence.members.remove(1);
        evidence.members[0].status = None;
    });
    assert_eq!(found, ["member-not-serving"]);
}

#[test]
fn a_learner_that_is_down_is_no_lost_voter() {
    let mut evidence = sound();
    fail(&mut evidence, 1, 2);
    let learner = Seat { serves: Some(Err("no".into())), listed_as_learner: true, ..Default::default() };
    evidence.live.seats.push(learner);
    assert_eq!(evidence.live.quorum(), None);
}

#[test]
fn a_certificate_of_another_member_is_not_blamed_on_dns() {
    let found = names(|evidence| served(evidence).dns_names = vec!["etcd-1.etcd.svc".into()]);
    assert_eq!(found, ["certificate-name-mismatch"]);
}

#[test]
fn a_crashing_member_is_quoted_and_its_cause_comes_first() {
    let mut evidence = sound();
    fail(&mut evidence, 1, 0);
    evidence.pods[0].state = PodState::Crashing;
    let text = r#"{"level":"fatal","msg":"discovery failed","error":"walpb: crc mismatch"}"#.to_owned();
    evidence.lines.push(Line { source: "etcd-0".into(), role: Role::Member, text });
    let findings = diagnose(&evidence);
    let names: Vec<_> = findings.iter().map(|finding| finding.cause.name.as_str()).collect();
    assert_eq!(names, ["member-data-corrupt", "pod-crashing", "member-not-serving"]);
    assert!(findings[1].cause.evidence.contains("`discovery failed: walpb: crc mismatch`"));
}
