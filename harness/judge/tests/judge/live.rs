//! Each rule of a diagnosis matches after one change to a healthy cluster, and not after a similar, harmless change.

use crate::rules::{pod, probe};
use quorate_judge::causes::*;
use quorate_judge::history::{Certificate, MemberStatus, Peer, PodState, Role};

const DAY: i64 = 86_400;

fn tls_listener(port: &str, host: &str) -> Listener {
    let certificate = Certificate {
        port: port.into(),
        dns_names: vec!["*.etcd.svc".into()],
        usages: vec!["server".into(), "client".into()],
        seconds_left: 60 * DAY,
        ..Default::default()
    };
    Listener {
        urls: vec![AdvertisedUrl { tls: true, host: host.into() }],
        certificate: Some(certificate),
        lifetime_seconds: 90 * DAY,
        trusted: Some(true),
        requires_client_certificate: true,
        ..Default::default()
    }
}

/// Returns a hash of the keys at revision 5.
pub fn hash(compact_revision: i64, hash: u32) -> Option<KeyHash> {
    Some(KeyHash { revision: 5, compact_revision, hash })
}

/// Returns the evidence of three members with mutual TLS, for which a diagnosis finds nothing.
pub fn healthy_cluster() -> Evidence {
    let mut evidence = Evidence { clusters: vec![1], ..Default::default() };
    for index in 0..3 {
        let name = format!("etcd-{index}");
        let address = format!("192.0.2.{index}");
        let host = format!("etcd-{index}.etcd.svc");
        let status = Some(MemberStatus { cluster: 1, id: index + 1, leader: 1, ..Default::default() });
        evidence.dns.push(probe("A", &host, Some(&name), "NOERROR", &[&address]));
        evidence.dns.push(probe("PTR", &address, Some(&name), "NOERROR", &[&host]));
        evidence.pods.push(pod(&name, "Ready"));
        evidence.members.push(Member { name: name.clone(), status: status.clone() });
        evidence.live.members.push(LiveMember {
            name,
            status,
            node: Some(index.to_string()),
            zone: Some(index.to_string()),
            address: Some(address),
            serves: Some(Ok(())),
            first_read_revision: Some(5),
            second_read_revision: Some(5),
            hash: hash(0, 7),
            database_bytes: Some(10),
            quota_bytes: Some(100),
            readiness_needs_quorum: Some(true),
            verifies_peer_addresses: true,
            peer_url_names_pod: true,
            client: Some(tls_listener("client", &host)),
            peer: Some(tls_listener("peer", &host)),
            ..Default::default()
        });
    }
    let budget = Budget { name: "etcd".into(), selected_members: 3, allowed_evictions: 1, error: None };
    evidence.live = Live { voters: 3, zones: 3, budgets: Some(vec![budget]), ..evidence.live };
    evidence
}

type Change = fn(&mut Evidence);

fn first_member(evidence: &mut Evidence) -> &mut LiveMember {
    &mut evidence.live.members[0]
}

// The following functions return parts of the first member's evidence.

fn peer_port(evidence: &mut Evidence) -> &mut Listener {
    first_member(evidence).peer.as_mut().unwrap()
}

fn client_port(evidence: &mut Evidence) -> &mut Listener {
    first_member(evidence).client.as_mut().unwrap()
}

fn peer_certificate(evidence: &mut Evidence) -> &mut Certificate {
    peer_port(evidence).certificate.as_mut().unwrap()
}

fn a_records(evidence: &mut Evidence) -> &mut Vec<String> {
    &mut evidence.dns[0].answers
}

fn ptr_records(evidence: &mut Evidence) -> &mut Vec<String> {
    &mut evidence.dns[1].answers
}

fn budget(evidence: &mut Evidence) -> &mut Budget {
    &mut evidence.live.budgets.as_mut().unwrap()[0]
}

/// Makes the first `failing` members fail, and the next `unchecked` members impossible to check.
fn fail(evidence: &mut Evidence, failing: usize, unchecked: usize) {
    for (index, member) in evidence.live.members.iter_mut().enumerate().take(failing + unchecked) {
        member.serves = (index < failing).then(|| Err("no".into()));
    }
}

fn raise_alarm(evidence: &mut Evidence, name: &str) {
    evidence.lines.push(Line { source: "etcd-0".into(), role: Role::Member, text: format!("memberID:1 alarm:{name}") });
}

fn add_member(evidence: &mut Evidence, learner: bool) {
    evidence.membership.push(Peer { id: 4, name: "etcd-3".into(), peer_urls: Vec::new(), learner });
}

fn add_peer_ca(evidence: &mut Evidence, seconds_left: i64) {
    peer_port(evidence).authorities.push(Validity { seconds_left, lifetime_seconds: DAY });
}

fn issue_for_address_only(evidence: &mut Evidence, address: &str) {
    peer_certificate(evidence).dns_names.clear();
    peer_certificate(evidence).addresses.push(address.into());
    peer_port(evidence).urls.clear();
}

fn set_read_revisions(evidence: &mut Evidence, first: i64, second: i64) {
    first_member(evidence).first_read_revision = Some(first);
    first_member(evidence).second_read_revision = Some(second);
}

pub struct Case {
    pub cause: &'static str,
    /// A change after which a diagnosis finds this cause and no other.
    pub fault: Change,
    /// A similar change after which a diagnosis does not find this cause.
    near_miss: Change,
}

pub fn cases() -> Vec<Case> {
    vec![
        Case {
            cause: "peer-tls-no-reverse-dns",
            fault: |e| ptr_records(e).clear(),
            near_miss: |e| {
                ptr_records(e).clear();
                first_member(e).certificate_name_resolves = true
            },
        },
        Case {
            cause: "peer-tls-no-reverse-dns",
            fault: |e| {
                ptr_records(e).clear();
                peer_certificate(e).dns_names.push("localhost".into())
            },
            near_miss: |e| {
                ptr_records(e).clear();
                peer_certificate(e).addresses.push("192.0.2.0".into())
            },
        },
        Case {
            cause: "peer-tls-wrong-reverse-name",
            fault: |e| ptr_records(e)[0] += ".cluster.local",
            near_miss: |e| {
                ptr_records(e)[0] += ".x";
                e.live.members.iter_mut().for_each(|member| member.verifies_peer_addresses = false)
            },
        },
        Case { cause: "corefile-not-loaded", fault: |e| e.live.stale_dns.push("coredns-1".into()), near_miss: |_| () },
        Case {
            cause: "dns-unready-not-published",
            fault: |e| e.live.ready_only_service = Some("etcd".into()),
            near_miss: |e| {
                e.live.ready_only_service = Some("etcd".into());
                e.live.members.iter_mut().for_each(|member| member.readiness_needs_quorum = Some(false))
            },
        },
        Case {
            cause: "dns-member-unresolved",
            fault: |e| a_records(e)[0] += "0",
            near_miss: |e| {
                a_records(e)[0] += "0";
                first_member(e).peer_url_names_pod = false
            },
        },
        Case { cause: "certificate-expired", fault: |e| add_peer_ca(e, -1), near_miss: |e| add_peer_ca(e, DAY) },
        Case {
            cause: "certificate-expired",
            fault: |e| peer_certificate(e).seconds_left = 91 * DAY,
            near_miss: |e| peer_certificate(e).seconds_left = 90 * DAY,
        },
        Case {
            cause: "certificate-expires-soon",
            fault: |e| peer_certificate(e).seconds_left = 10 * DAY,
            near_miss: |e| {
                peer_certificate(e).seconds_left = DAY / 3;
                peer_port(e).lifetime_seconds = DAY
            },
        },
        Case {
            cause: "certificate-missing-usage",
            fault: |e| _ = peer_certificate(e).usages.pop(),
            near_miss: |e| {
                peer_certificate(e).usages.pop();
                first_member(e).has_peer_client_certificate = true
            },
        },
        Case {
            cause: "certificate-name-mismatch",
            fault: |e| peer_port(e).urls[0].host.insert_str(0, "a."),
            near_miss: |e| peer_port(e).urls[0].host.insert(0, 'A'),
        },
        Case {
            cause: "certificate-name-mismatch",
            fault: |e| issue_for_address_only(e, "192.0.2.9"),
            near_miss: |e| issue_for_address_only(e, "192.0.2.0"),
        },
        Case {
            cause: "untrusted-ca",
            fault: |e| peer_port(e).trusted = Some(false),
            near_miss: |e| peer_port(e).trusted = None,
        },
        Case {
            cause: "peer-url-scheme-mismatch",
            fault: |e| peer_port(e).urls[0].tls = false,
            near_miss: |e| {
                peer_port(e).urls[0].tls = false;
                peer_port(e).certificate = None
            },
        },
        Case {
            cause: "plaintext-to-tls-port",
            fault: |e| client_port(e).urls[0].tls = false,
            near_miss: |e| client_port(e).urls.push(AdvertisedUrl { tls: false, host: "localhost".into() }),
        },
        Case {
            cause: "tls-to-plaintext-port",
            fault: |e| client_port(e).certificate = None,
            near_miss: |e| first_member(e).client = None,
        },
        Case {
            cause: "corruption-alarm",
            fault: |e| raise_alarm(e, "CORRUPT"),
            near_miss: |e| raise_alarm(e, "NOSPACE"),
        },
        Case {
            cause: "members-diverge",
            fault: |e| first_member(e).hash = hash(0, 8),
            near_miss: |e| first_member(e).hash = hash(2, 8),
        },
        Case {
            cause: "members-diverge",
            fault: |e| set_read_revisions(e, 4, 4),
            near_miss: |e| set_read_revisions(e, 4, 6),
        },
        Case {
            cause: "members-diverge",
            fault: |e| first_member(e).status.as_mut().unwrap().cluster = 2,
            near_miss: |e| first_member(e).status = None,
        },
        Case {
            cause: "database-near-quota",
            fault: |e| first_member(e).database_bytes = Some(80),
            near_miss: |e| first_member(e).database_bytes = Some(79),
        },
        Case { cause: "learner-not-promoted", fault: |e| add_member(e, true), near_miss: |e| add_member(e, false) },
        Case {
            cause: "pod-pending",
            fault: |e| e.pods[0].state = PodState::Pending,
            near_miss: |e| e.pods[0].state = PodState::Running,
        },
        Case {
            cause: "pod-crashing",
            fault: |e| e.pods[0].state = PodState::Crashing,
            near_miss: |e| e.pods[0].restarts = 3,
        },
        Case {
            cause: "majority-on-one-node",
            fault: |e| first_member(e).node = Some("1".into()),
            near_miss: |e| {
                first_member(e).node = Some("1".into());
                e.live.voters = 5
            },
        },
        Case {
            cause: "majority-in-one-zone",
            fault: |e| first_member(e).zone = Some("1".into()),
            near_miss: |e| first_member(e).zone = None,
        },
        Case {
            cause: "no-disruption-budget",
            fault: |e| budget(e).selected_members = 0,
            near_miss: |e| e.live.budgets = None,
        },
        Case {
            cause: "useless-disruption-budget",
            fault: |e| budget(e).allowed_evictions = 2,
            near_miss: |e| {
                budget(e).allowed_evictions = 2;
                e.live.voters = 5
            },
        },
        Case {
            cause: "useless-disruption-budget",
            fault: |e| budget(e).allowed_evictions = 0,
            near_miss: |e| {
                budget(e).allowed_evictions = 0;
                e.live.voters = 1
            },
        },
        Case {
            cause: "useless-disruption-budget",
            fault: |e| budget(e).selected_members = 2,
            near_miss: |e| e.live.budgets.as_mut().unwrap().push(Budget::default()),
        },
        Case {
            cause: "data-on-emptydir",
            fault: |e| first_member(e).ephemeral_storage = Some("emptyDir".into()),
            near_miss: |_| (),
        },
        Case { cause: "too-few-members", fault: |e| e.live.voters = 2, near_miss: |e| e.live.voters = 4 },
        Case {
            cause: "clients-cut-off",
            fault: |e| first_member(e).answers_only_on_loopback = true,
            near_miss: |_| (),
        },
        Case { cause: "no-quorum", fault: |e| fail(e, 2, 1), near_miss: |e| fail(e, 1, 2) },
        Case { cause: "member-not-serving", fault: |e| fail(e, 1, 0), near_miss: |e| fail(e, 0, 1) },
    ]
}

fn causes_after(change: Change) -> Vec<String> {
    let mut evidence = healthy_cluster();
    change(&mut evidence);
    diagnose(&evidence).into_iter().map(|finding| finding.cause.name).collect()
}

#[test]
fn each_fault_gives_exactly_its_cause_and_its_near_miss_does_not() {
    assert_eq!(causes_after(|_| ()), [""; 0]);
    for (index, Case { cause, fault, near_miss }) in cases().into_iter().enumerate() {
        assert_eq!(causes_after(fault), [cause], "case {index}");
        assert!(!causes_after(near_miss).iter().any(|found| found == cause), "case {index}");
    }
}

#[test]
fn members_that_could_not_be_checked_are_not_counted_as_down() {
    let found = causes_after(|evidence| {
        fail(evidence, 1, 1);
        evidence.members.remove(1);
        evidence.members[0].status = None;
    });
    assert_eq!(found, ["member-not-serving"]);
}

#[test]
fn a_learner_that_is_down_does_not_count_against_the_quorum() {
    let mut evidence = healthy_cluster();
    fail(&mut evidence, 1, 2);
    let learner = LiveMember { serves: Some(Err("no".into())), listed_as_learner: true, ..Default::default() };
    evidence.live.members.push(learner);
    assert_eq!(evidence.live.quorum(), None);
}

#[test]
fn a_certificate_of_another_member_is_not_blamed_on_dns() {
    let found = causes_after(|evidence| peer_certificate(evidence).dns_names = vec!["etcd-1.etcd.svc".into()]);
    assert_eq!(found, ["certificate-name-mismatch"]);
}

#[test]
fn a_crashing_member_is_quoted_and_its_cause_comes_first() {
    let mut evidence = healthy_cluster();
    fail(&mut evidence, 1, 0);
    evidence.pods[0].state = PodState::Crashing;
    let text = r#"{"level":"fatal","msg":"discovery failed","error":"walpb: crc mismatch"}"#.to_owned();
    evidence.lines.push(Line { source: "etcd-0".into(), role: Role::Member, text });
    evidence.members[0].status = None;
    // The Service does not publish the name of a pod that is not ready, but that is not why the member crashes.
    evidence.dns[0] = probe("A", &evidence.dns[0].name, Some("etcd-0"), "NXDOMAIN", &[]);
    let findings = diagnose(&evidence);
    let names: Vec<_> = findings.iter().map(|finding| finding.cause.name.as_str()).collect();
    assert_eq!(names, ["member-data-corrupt", "pod-crashing", "member-not-serving"]);
    assert!(findings[1].cause.evidence.contains("`discovery failed: walpb: crc mismatch`"));
}
