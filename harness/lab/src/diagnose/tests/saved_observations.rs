//! Observations that are built by hand, and the causes that they give.

use super::causes;
use crate::diagnose::observations::*;
use crate::diagnose::{Capture, CaptureOptions, ClusterReport};
use crate::net::pki::Authority;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use quorate_judge::causes::{KeyHash, Unchecked};
use quorate_judge::history::{self, MemberStatus, Peer, PodState, Role};

const MEMBERS: u64 = 3;

fn host(index: u64) -> String {
    format!("etcd-{index}.etcd.db.svc.cluster.local")
}

fn listed_member(index: u64) -> ListedMember {
    let peer_urls = vec![format!("https://{}:2380", host(index))];
    ListedMember {
        peer: Peer { id: index + 1, name: format!("etcd-{index}"), peer_urls, learner: false },
        client_urls: vec![Url { tls: true, host: host(index), port: 2379 }],
    }
}

fn serving_probe(index: u64, handshake: Handshake) -> MemberProbe {
    let read = Some(ReadResult::Confirmed { revision: Some(5) });
    let hash = KeyHash { revision: 5, compact_revision: 0, hash: 7 };
    MemberProbe {
        handshake: Some(handshake),
        failure: None,
        status: Some(MemberStatus {
            cluster: 9,
            id: index + 1,
            leader: 1,
            version: "3.5.16".into(),
            ..Default::default()
        }),
        member_list: (0..MEMBERS).map(listed_member).collect(),
        database_bytes: Some(10),
        quota_bytes: Some(100),
        has_leader: Some(true),
        login_failure: None,
        reads: Reads { first: read.clone(), second: read, hash: Some(Ok(hash)) },
    }
}

fn healthy_member(index: u64, ca: &Authority) -> MemberPod {
    let name = format!("etcd-{index}");
    let address = format!("192.0.2.{index}");
    let issued = ca.issue(&name, vec!["*.etcd.db.svc.cluster.local".to_owned()], &Default::default()).unwrap();
    let handshake = Handshake { chain: Certificates::from_pem(&issued.certificate), requires_client_certificate: true };
    let ca_file = Ok(Some(Certificates::from_pem(&ca.credentials().certificate)));
    let lookup = |name: &str, record: &str| DnsLookup {
        name: name.into(),
        code: "NOERROR".into(),
        records: vec![record.into()],
    };
    let lookups = DnsLookups {
        peer_host: Some(lookup(&host(index), &address)),
        reverse: lookup(&address, &host(index)),
        certificate_names: Vec::new(),
    };
    let pod = history::Pod {
        name: name.clone(),
        role: Role::Member,
        node: Some(format!("worker-{index}")),
        address: Some(address),
        state: PodState::Ready,
        restarts: 0,
        reason: None,
        persistent: true,
    };
    MemberPod {
        status: PodStatus { pod, latest_warning: None },
        container_is_running: true,
        node_is_unready: false,
        zone: None,
        settings: PodSettings {
            hostname: name,
            subdomain: Some("etcd".into()),
            has_owner: true,
            relies_on_cluster_dns: true,
            readiness_needs_quorum: Some(true),
            storage: Storage::Persistent,
            ..Default::default()
        },
        client_ca: ca_file.clone(),
        peer_ca: ca_file,
        key_error: None,
        probe: serving_probe(index, handshake.clone()),
        connection: Some(PodConnection { forwarded: true, answers_only_on_loopback: false, peer_port: Ok(handshake) }),
        dns: Some(Ok(lookups)),
        log: None,
    }
}

/// Returns the observations of three healthy members with mutual TLS, after `change` has been applied to them.
fn observe(change: impl FnOnce(&mut KubernetesCluster)) -> Observations {
    let ca = Authority::new("ca").unwrap();
    let members: Vec<MemberPod> = (0..MEMBERS).map(|index| healthy_member(index, &ca)).collect();
    let budget = DisruptionBudget {
        name: "etcd".into(),
        selected_pods: members.iter().map(|member| member.name().to_owned()).collect(),
        min_available: Some(IntOrString::Int(2)),
        ..Default::default()
    };
    let namespace = Namespace { name: "db".into(), budgets: Some(vec![budget]), ..Default::default() };
    let mut cluster = KubernetesCluster { name: "etcd".into(), namespace, members };
    change(&mut cluster);
    Observations::new(Timestamp::now(), ObservedCluster::Kubernetes(cluster))
}

#[test]
fn a_healthy_cluster_has_no_cause_and_no_skipped_check() {
    let observations = observe(|_| ());
    assert_eq!(causes(&observations), [""; 0]);
    let report = ClusterReport::new(&observations);
    assert_eq!(report.unchecked, []);
    assert_eq!(report.evidence.live.quorum(), Some(true));
}

#[test]
fn members_that_answer_no_read_have_lost_the_quorum() {
    let observations = observe(|cluster| {
        for member in &mut cluster.members {
            let failed = Some(ReadResult::Failed("it does not answer a linearizable read".into()));
            member.probe.reads = Reads { first: failed.clone(), second: failed, hash: None };
            member.probe.status.as_mut().unwrap().leader = 0;
        }
    });
    assert_eq!(causes(&observations), ["no-quorum"]);
}

#[test]
fn a_crashed_member_is_explained_by_its_log() {
    let observations = observe(|cluster| {
        let member = &mut cluster.members[0];
        member.status.pod.state = PodState::Crashing;
        member.container_is_running = false;
        member.probe = MemberProbe::default();
        member.connection = None;
        let fatal = r#"{"level":"fatal","msg":"discovery failed","error":"walpb: crc mismatch"}"#;
        member.log = Some(Ok(vec![fatal.to_owned()]));
    });
    assert_eq!(causes(&observations), ["member-data-corrupt", "pod-crashing", "member-not-serving"]);
}

const DENIAL_LINE: &str = r#"{"error":"pods is forbidden: User \"system:serviceaccount:db:operator\" cannot create resource \"pods\" in API group \"\" in the namespace \"db\""}"#;

/// Returns a healthy cluster whose operator logged `text` at second 0. The other times are in seconds too.
fn with_operator_error(text: &str, log_ends_at: i64, log_read_at: i64, container_is_running: bool) -> Observations {
    let at = |second: i64| Timestamp::from_second(second).unwrap();
    observe(|cluster| {
        let mut status = cluster.members[0].status.clone();
        status.pod.name = "etcd-operator".into();
        status.pod.role = Role::Other;
        let error = ForbiddenError {
            text: text.to_owned(),
            logged_at: at(0),
            log_ends_at: at(log_ends_at),
            log_read_at: at(log_read_at),
            container_is_running,
        };
        cluster.namespace.operators.push(OperatorPod { status, forbidden_errors: vec![error] });
    })
}

#[test]
fn a_denial_is_a_fault_if_it_is_at_most_a_minute_old_or_the_operator_has_exited() {
    for (age, is_running) in [(60, true), (300, false)] {
        let observations = with_operator_error(DENIAL_LINE, 30, age, is_running);
        assert_eq!(causes(&observations), ["missing-rbac"]);
        assert_eq!(ClusterReport::new(&observations).unchecked, []);
    }
}

#[test]
fn an_older_denial_blocks_the_check_whatever_the_operator_logged_afterwards() {
    let why = concat!(
        r#"etcd-operator logged `pods is forbidden: User "system:serviceaccount:db:operator" cannot create resource "#,
        r#""pods" in API group "" in the namespace "db"` at 1970-01-01T00:00:00Z, and may be waiting to retry; "#,
        "to see whether it has the permission now, run ",
        "`kubectl auth can-i --as=system:serviceaccount:db:operator create pods -n db`",
    );
    let expected = [Unchecked { what: check::OPERATOR_PERMISSIONS.into(), why: why.into(), blocked: true }];
    for (log_ends_at, age) in [(0, 61), (0, 300), (30, 120)] {
        let observations = with_operator_error(DENIAL_LINE, log_ends_at, age, true);
        assert_eq!(causes(&observations), [""; 0]);
        assert_eq!(ClusterReport::new(&observations).unchecked, expected);
    }
}

#[test]
fn an_older_error_about_a_resource_quota_blocks_no_check() {
    let observations = with_operator_error(r#"pods "etcd-3" is forbidden: exceeded quota"#, 0, 300, true);
    assert_eq!(ClusterReport::new(&observations).unchecked, []);
}

#[test]
fn certificates_are_judged_at_the_time_of_collection() {
    let mut observations = observe(|_| ());
    // The test's certificates are valid for 30 days.
    observations.collected_at += SignedDuration::from_hours(28 * 24);
    assert_eq!(causes(&observations), ["certificate-expires-soon"]);
    observations.collected_at += SignedDuration::from_hours(3 * 24);
    assert_eq!(causes(&observations), ["certificate-expired"]);
}

#[test]
fn wildcard_certificates_without_a_reverse_zone_predict_rejected_peers() {
    let observations = observe(|cluster| {
        cluster.namespace.coredns.corefile = Some(".:53 {\n  kubernetes cluster.local\n}\n".into());
        for member in &mut cluster.members {
            let reverse = &mut member.dns.as_mut().unwrap().as_mut().unwrap().reverse;
            reverse.code = "NXDOMAIN".into();
            reverse.records.clear();
        }
    });
    assert_eq!(causes(&observations), ["peer-tls-no-reverse-dns"]);
}

#[test]
fn a_silent_forwarded_port_is_a_fault_only_if_the_member_listens_on_loopback() {
    let silent = |listens_on_loopback: bool| {
        observe(|cluster| {
            cluster.members[0].settings.client.listens_on_loopback = listens_on_loopback;
            cluster.members[0].probe = MemberProbe::failed(ProbeFailure::Down("its port 2379 is closed".into()));
        })
    };
    assert_eq!(causes(&silent(true)), ["member-not-serving"]);
    assert_eq!(causes(&silent(false)), [""; 0]);
    let unchecked = ClusterReport::new(&silent(false)).unchecked;
    assert!(unchecked.iter().any(|check| check.what == "the state of etcd-0" && check.blocked), "{unchecked:?}");
}

#[test]
fn observations_in_an_unknown_format_are_refused() {
    let mut json = serde_json::to_value(observe(|_| ())).unwrap();
    assert_eq!(json["format"], 1);
    json["format"] = 2.into();
    let error = serde_json::from_value::<Observations>(json).unwrap_err();
    assert!(error.to_string().contains("format 2"), "{error}");
}

#[test]
fn a_capture_moves_the_members_names_into_the_labs_namespace() {
    let options =
        CaptureOptions { scenario_name: "copy", kubernetes_version: "1.33.1", target_path: "t", kind_config_path: "k" };
    let capture = Capture::new(&observe(|_| ()), &options).unwrap();
    assert!(capture.scenario.contains("*.etcd.$(namespace).svc.cluster.local"), "{}", capture.scenario);
    let peer_url = "--initial-advertise-peer-urls=https://member-c-0.etcd.$(namespace).svc.cluster.local:2380";
    assert!(capture.target.contains(peer_url), "{}", capture.target);
    assert_eq!(capture.kind_config, None);
}

#[test]
fn a_capture_keeps_the_ports_their_tls_and_the_client_service() {
    let observations = observe(|cluster| {
        for member in &mut cluster.members {
            member.settings.client.number = Some(2381);
            member.settings.peer.number = Some(7001);
            member.probe.handshake = Some(Handshake::default());
            member.settings.client_service =
                Some(ClientService { name: "store".into(), port: 80, publishes_unready_pods: false });
        }
    });
    let options =
        CaptureOptions { scenario_name: "copy", kubernetes_version: "1.33.1", target_path: "t", kind_config_path: "k" };
    let text = Capture::new(&observations, &options).unwrap().target;
    let target: serde_json::Value = serde_saphyr::from_str(&text).unwrap();
    assert_eq!(target["members"]["ports"], serde_json::json!({"client": 2381, "peer": 7001}));
    assert_eq!(target["members"]["tls-ports"], serde_json::json!(["peer"]));
    let service = serde_json::json!({"name": "store", "port": 80, "host": "store.$(namespace).svc"});
    assert_eq!(target["client-service"], service);
    assert!(text.contains("--listen-peer-urls=https://0.0.0.0:7001"), "{text}");
    assert!(text.contains("--listen-metrics-urls=http://0.0.0.0:2382"), "{text}");
}

#[test]
fn the_forward_lookup_of_an_ipv6_member_is_aaaa_and_is_judged() {
    let observations = observe(|cluster| {
        for (index, member) in cluster.members.iter_mut().enumerate() {
            member.status.pod.address = Some(format!("2001:db8::{}", index + 1));
            let lookups = member.dns.as_mut().unwrap().as_mut().unwrap();
            lookups.peer_host.as_mut().unwrap().records = vec!["2001:db8::1".into()];
        }
    });
    assert_eq!(ClusterReport::new(&observations).evidence.dns[0].kind, "AAAA");
    assert!(causes(&observations).contains(&"dns-member-unresolved".to_owned()));
}
