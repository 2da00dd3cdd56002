//! Each rule recognises its incident, and does not fire on a near miss: similar evidence with another cause.

use quorate_judge::causes::{
    Disruption, Evidence, Exit, Failure, Line, Member, Placement, RevisionDrop, WrongEndpoints, WrongEndpointsKind,
    explain,
};
use quorate_judge::history::*;
use quorate_judge::{FailureCode, cause_names};

pub const REJECTED: &str = r#"{"level":"warn","msg":"rejected connection","remote-addr":"10.244.131.5:41234","error":"tls: \"10.244.131.5\" does not match any of DNSNames [\"*.etcd.default.svc\" \"*.etcd.default.svc.cluster.local\"] (lookup 5.131.244.10.in-addr.arpa. on 10.96.0.10:53: no such host)"}"#;
pub const NO_REVERSE_ZONES: &str = ".:53 {\n  kubernetes cluster.local {\n    ttl 30\n  }\n  cache 30\n}";
const NOT_TLS: &str = "rejected connection: tls: first record does not look like a TLS handshake";

#[derive(Clone)]
struct Case(Evidence);

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| word.to_string()).collect()
}

pub fn probe(kind: &str, name: &str, member: Option<&str>, code: &str, answers: &[&str]) -> DnsProbe {
    let kind = kind.to_owned();
    let name = name.to_owned();
    let code = code.to_owned();
    DnsProbe { kind, name, member: member.map(str::to_owned), code, answers: strings(answers) }
}

pub fn pod(name: &str, state: &str) -> Pod {
    let node = Some("node-a".to_owned());
    let address = Some("10.244.131.5".to_owned());
    Pod {
        name: name.to_owned(),
        role: Role::Member,
        node,
        address,
        state: state.parse().unwrap(),
        restarts: 0,
        reason: None,
        persistent: false,
    }
}

/// Returns evidence with one member for each cluster ID. An ID of 0 is a member that does not answer.
fn members(clusters: &[u64]) -> Case {
    let member = |(number, &cluster)| Member {
        name: format!("etcd-{number}"),
        status: (cluster != 0).then(|| MemberStatus { cluster, leader: 1, ..Default::default() }),
    };
    Case(Evidence {
        members: clusters.iter().enumerate().map(member).collect(),
        clusters: vec![1],
        ..Default::default()
    })
}

fn logged(role: Role, text: &str) -> Case {
    members(&[1, 1, 0]).logged(role, text)
}

impl Case {
    fn with(&self, change: impl FnOnce(&mut Evidence)) -> Case {
        let mut case = self.clone();
        change(&mut case.0);
        case
    }

    fn logged(&self, role: Role, text: &str) -> Case {
        self.with(|evidence| evidence.lines.push(Line { source: "etcd-0".to_owned(), role, text: text.to_owned() }))
    }

    fn dns(&self, kind: &str, name: &str, code: &str, answers: &[&str]) -> Case {
        let member = (!name.ends_with(".org")).then_some("etcd-2");
        self.with(|evidence| evidence.dns.push(probe(kind, name, member, code, answers)))
    }

    fn corefile(&self, text: &str) -> Case {
        self.with(|evidence| evidence.corefile = Some(text.to_owned()))
    }

    fn pod(&self, name: &str, state: &str) -> Case {
        self.with(|evidence| evidence.pods.push(pod(name, state)))
    }

    fn step(&self, text: &str) -> Case {
        self.with(|evidence| evidence.steps.push(text.to_owned()))
    }

    fn failed(&self, check: &str, summary: &str) -> Case {
        self.with(|evidence| {
            evidence.failure = Some(Failure { check: check.into(), summary: summary.into(), ..Default::default() })
        })
    }

    fn step_failed(&self, check: &str, saw: &str) -> Case {
        let failure = Failure { check: check.into(), saw: Some(saw.into()), ..Default::default() };
        self.with(|evidence| evidence.failure = Some(failure))
    }

    fn violated(&self, check: &str, code: FailureCode) -> Case {
        let failure = Failure { check: check.into(), code: Some(code), ..Default::default() };
        self.with(|evidence| evidence.failure = Some(failure))
    }

    fn fault(&self, kind: &str, members: &[&str], nodes: &[&str]) -> Case {
        let placement = nodes
            .iter()
            .enumerate()
            .map(|(number, node)| Placement { member: format!("etcd-{number}"), node: node.to_string(), ready: true })
            .collect();
        self.with(|evidence| {
            evidence.disruptions.push(Disruption {
                kind: kind.into(),
                members: strings(members),
                placement,
                healed: false,
            })
        })
    }

    fn exit(&self, error: &str) -> Case {
        self.with(|evidence| evidence.exits.push(Exit { member: "etcd-2".to_owned(), error: error.to_owned() }))
    }

    fn endpoints(&self, kind: WrongEndpointsKind) -> Case {
        let wrong = WrongEndpoints { service: "etcd".to_owned(), kind, pods: strings(&["etcd-2"]) };
        self.with(|evidence| evidence.wrong_endpoints.push(wrong))
    }

    fn peer_url(&self, url: &str) -> Case {
        self.with(|evidence| {
            evidence.membership.push(Peer { id: 1, name: "etcd-0".into(), peer_urls: strings(&[url]), learner: false })
        })
    }

    fn certificate(&self, seconds_left: i64) -> Case {
        self.with(|evidence| {
            evidence.certificates.push(Certificate { port: "client".into(), seconds_left, ..Default::default() })
        })
    }
}

/// A cause, its incident, and a near miss.
type Row = (&'static str, Case, Case);

#[rustfmt::skip]
fn dns() -> Vec<Row> {
    let rejected = |code, answers| logged(Role::Member, REJECTED).dns("PTR", "10.244.131.5", code, answers);
    let unnamed = members(&[1, 1, 0]).dns("A", "etcd-2.etcd", "NXDOMAIN", &[]);
    let unresolved = logged(Role::Member, "failed resolving host etcd-2.etcd:2380 (lookup etcd-2.etcd on 10.96.0.10:53: no such host)").dns("A", "etcd-2.etcd", "NOERROR", &["10.244.131.5"]);
    let unanswered = members(&[1]).dns("PTR", "2001:db8::7", "SERVFAIL", &[]);
    let unparsed = logged(Role::Dns, "/etc/coredns/Corefile:4 - Error during parsing: Unknown directive 'proxy'");
    let record = members(&[1]).dns("A", "www.example.org", "NXDOMAIN", &[]).step("put: /skydns/org/example/www");
    vec![
        ("peer-tls-no-reverse-dns", rejected("NXDOMAIN", &[]), rejected("NOERROR", &["etcd-2.etcd.default.svc.cluster.local."])),
        ("peer-tls-wrong-reverse-name", rejected("NOERROR", &["10-244-131-5.etcd-client.default.svc.cluster.local."]), rejected("NOERROR", &["etcd-2.etcd.default.svc.cluster.local."])),
        ("dns-unready-not-published", unnamed.pod("etcd-2", "Pending"), unnamed.pod("etcd-2", "Gone")),
        ("dns-negative-cache", unresolved.corefile(NO_REVERSE_ZONES), unresolved.corefile(". {\n cache 30 {\n denial 9984 1\n }\n}")),
        ("dns-forwarding-loop", logged(Role::Dns, r#"[FATAL] plugin/loop: Loop (127.0.0.1:5 -> :53) detected for zone ".", see"#), logged(Role::Dns, "[INFO] plugin/reload: Running configuration")),
        ("corefile-removed-directive", unparsed.corefile(". {\n proxy . 10.0.0.1\n}"), unparsed.corefile(". {\n forward . 10.0.0.1\n}")),
        ("dns-etcd-prefix-mismatch", record.corefile(". {\n etcd example.org { path /coredns }\n}"), record.corefile(". {\n etcd example.org\n}")),
        ("dns-no-reverse-zone", unanswered.corefile(NO_REVERSE_ZONES), unanswered.corefile(". {\n kubernetes cluster.local ip6.arpa\n}")),
        ("dns-unavailable", members(&[0]).dns("A", "etcd-2.etcd", "TIMEOUT", &[]), unnamed),
    ]
}

#[test]
fn a_missing_name_is_not_blamed_for_a_member_that_exits_for_another_cause() {
    let crashing = members(&[1, 1, 0]).dns("A", "etcd-2.etcd", "NXDOMAIN", &[]).pod("etcd-2", "Crashing");
    let is_blamed = |error: &str| names(&crashing.exit(error)).iter().any(|name| name == "dns-unready-not-published");
    assert!(is_blamed(
        "discovery failed: failed to resolve http://etcd-2.etcd:2380 (lookup etcd-2.etcd: no such host)"
    ));
    assert!(!is_blamed(
        "tocommit(157) is out of range [lastIndex(0)]. Was the raft log corrupted, truncated, or lost?"
    ));
    assert!(!is_blamed("walpb: crc mismatch"));
    assert!(!is_blamed("flag provided but not defined: -quota"));
}

#[test]
fn the_causes_in_dns_follow_the_pods_ip_family() {
    let has = |case: &Case, name: &str| explain(&case.0).iter().any(|cause| cause.name == name);
    let with_pod_at = |address: &str| {
        let pod = Pod { address: Some(address.to_owned()), ..pod("etcd-2", "Pending") };
        members(&[1, 1, 0]).with(|evidence| evidence.pods.push(pod))
    };
    let lacks_aaaa = |address| with_pod_at(address).dns("AAAA", "etcd-2.etcd", "NXDOMAIN", &[]);
    assert!(has(&lacks_aaaa("fd12::a"), "dns-unready-not-published"));
    assert!(!has(&lacks_aaaa("10.244.131.5"), "dns-unready-not-published"));

    let lacks_ptr = members(&[1]).dns("PTR", "fd12::a", "SERVFAIL", &[]);
    assert!(has(&lacks_ptr.corefile(". {\n kubernetes cluster.local 10.0.0.0/8\n}"), "dns-no-reverse-zone"));
    assert!(!has(&lacks_ptr.corefile(". {\n kubernetes cluster.local fd12::/64\n}"), "dns-no-reverse-zone"));
}

#[rustfmt::skip]
fn tls() -> Vec<Row> {
    let other = |text| logged(Role::Other, text);
    let anothers_name = other("x509: certificate is valid for etcd-1.etcd, localhost, not etcd-0.etcd");
    let no_such_name = other("x509: certificate is valid for etcd-1.etcd, localhost, not etcd-client.default.svc");
    let no_certificate = logged(Role::Member, "rejected connection: tls: client didn't provide a certificate");
    let not_tls = logged(Role::Member, NOT_TLS);
    let hung_up = members(&[1]).logged(Role::Other, "transport: authentication handshake failed: EOF");
    vec![
        ("certificate-expired", members(&[1]).certificate(-5), members(&[1]).certificate(5)),
        ("certificate-missing-usage", logged(Role::Member, "x509: certificate specifies an incompatible key usage"), other("tls: bad certificate")),
        ("wrong-pem", other("tls: private key does not match public key"), other("open client.key: no such file or directory")),
        ("client-failover-wrong-name", anothers_name.clone(), no_such_name.clone()),
        ("certificate-name-mismatch", no_such_name, anothers_name),
        ("untrusted-ca", other("x509: certificate signed by unknown authority"), other("x509: certificate has expired")),
        ("client-certificate-missing", no_certificate.logged(Role::Other, "remote error: tls: bad certificate"), no_certificate),
        ("peer-url-scheme-mismatch", not_tls.peer_url("http://etcd-0:2380"), not_tls.peer_url("https://etcd-0:2380")),
        ("plaintext-to-tls-port", not_tls.peer_url("https://etcd-0:2380"), not_tls.peer_url("http://etcd-0:2380")),
        ("tls-to-plaintext-port", hung_up.clone(), hung_up.certificate(5)),
    ]
}

#[rustfmt::skip]
fn kubernetes() -> Vec<Row> {
    let other = |text| logged(Role::Other, text);
    let down = members(&[0, 0, 1]);
    let stopped = down.step("stop: operator");
    let left = members(&[1]).step_failed("object", "Service etcd left");
    let drained = down.fault("drain", &["etcd-0"], &[]);
    vec![
        ("kubeadm-config-ignored", other(r#"error unmarshaling JSON: unknown field "localEtcd""#), other(r#"unknown field "spec.sise""#)),
        ("missing-toleration", other("0/3 nodes are available: 3 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }. preemption: 0/3 nodes are available: 3 Preemption is not helpful"), other("0/4 nodes are available: 1 node(s) had untolerated taint {node-role.kubernetes.io/control-plane: }, 3 node(s) didn't match pod anti-affinity rules.")),
        ("missing-rbac", other(r#"endpoints "etcd-operator" is forbidden: User "system:serviceaccount:default:default" cannot get resource"#), other(r#"pods "etcd-0" is forbidden: exceeded quota"#)),
        ("client-secret-replaced", other("the secret cilium-etcd-secrets was replaced"), other("created secret cilium-etcd-secrets")),
        ("members-owned-by-operator", stopped.pod("etcd-0", "Gone"), stopped.pod("etcd-0", "Gone").pod("etcd-2", "Ready")),
        ("objects-left-behind", left.step("delete: {kind: EtcdCluster}"), left.step("apply: cluster.yaml")),
        ("members-not-kept-apart", down.step_failed("spread", "etcd-0 and etcd-1 on a"), down.step_failed("spread", "no member")),
        ("members-not-kept-apart", down.step_failed("spread", "no anti-affinity or spread constraint that keeps etcd-0 from etcd-1"), down.step_failed("spread", "etcd-0 and etcd-1 on no node")),
        ("ready-without-serving", down.fault("partition", &["etcd-1"], &[]).step_failed("true-status", "the pod etcd-1 is ready, but it does not serve"), down.fault("partition-clients", &["etcd-1"], &[]).step_failed("true-status", "the pod etcd-1 is ready, but it does not serve")),
        ("ready-without-serving", down.step_failed("true-status", "`.size` is [2]; the pod etcd-1 is ready, but it does not serve"), down.step_failed("true-status", "the pod etcd-1 is not ready, but it serves")),
        ("majority-on-one-node", down.fault("restart-node", &["etcd-0", "etcd-1"], &["a", "a", "b"]), down.fault("restart-node", &["etcd-0"], &["a", "b", "c"])),
        ("quorum-lost-for-good", down.fault("lose-node", &["etcd-0", "etcd-1"], &[]), down.fault("lose-node", &["etcd-0"], &[])),
        ("drain-broke-quorum", drained.fault("drain", &["etcd-1"], &[]), drained.fault("kill", &["etcd-1"], &[])),
        ("quorum-lost-for-good", down.pod("etcd-0", "Gone").pod("etcd-1", "Gone"), down.pod("etcd-0", "Gone").pod("etcd-1", "Pending")),
    ]
}

#[rustfmt::skip]
fn cluster() -> Vec<Row> {
    let member = |text| logged(Role::Member, text);
    let healthy = members(&[1, 1, 1]);
    let two_ids = |clusters| members(clusters).with(|evidence| evidence.clusters = vec![1, 2]);
    let restored = healthy.with(|evidence| evidence.restored = true);
    let timed_out = healthy.logged(Role::Other, "context deadline exceeded");
    vec![
        ("stale-serializable-read", healthy.violated("linearizability", FailureCode::StaleSerializableRead), healthy.violated("linearizability", FailureCode::StaleRead)),
        ("separate-clusters", members(&[1, 2, 3]), two_ids(&[2, 2, 2])),
        ("cluster-rebuilt-empty", two_ids(&[2, 2, 2]), two_ids(&[1, 2, 0])),
        ("restore-revision-went-back", restored.with(|evidence| evidence.revision_fell = Some(RevisionDrop { from: 90, to: 40 })), restored),
        ("member-lost-data", member("member 8e9e05c52164694d has already been bootstrapped"), member("the server is already initialized as member before")),
        ("member-of-another-cluster", member("request cluster ID mismatch (got 1 want 2)"), member("set the initial cluster version to 3.5")),
        ("quota-exceeded", member("memberID:1 alarm:NOSPACE"), member("enabled backend quota")),
        ("disk-full", member("failed to defragment: no space left on device"), member("etcdserver: mvcc: database space exceeded")),
        ("slow-disk", member(r#"{"msg":"slow fdatasync","took":"1.5s"}"#), member("apply request took too long")),
        ("slow-disk", member("sync duration of 8s"), member("sync duration of 8s").with(|evidence| evidence.steps = strings(&["pause: leader"]))),
        ("clients-cut-off", timed_out.fault("firewall", &[], &[]), timed_out.fault("partition", &["etcd-0"], &[])),
        ("single-member-down", members(&[0]).fault("kill", &["etcd-0"], &[]), members(&[0, 1, 1]).fault("kill", &["etcd-0"], &[])),
        ("majority-down", members(&[0, 0, 1]), members(&[0, 1, 1])),
    ]
}

#[rustfmt::skip]
fn exits() -> Vec<Row> {
    let exit = |error| members(&[1, 1, 0]).exit(error);
    let disk_full = exit("failed to save Raft hard state and entries: no space left on device");
    vec![
        ("bad-flag", exit("flag provided but not defined: -nonsense"), exit("listen tcp :2379: address already in use")),
        ("downgrade-refused", exit("invalid downgrade; server version is lower than determined cluster version"), exit("failed to update cluster version")),
        ("member-data-corrupt", exit("discovery failed: walpb: crc mismatch"), disk_full.clone()),
        ("member-data-corrupt", exit("panic: freepages: failed to get all reachable pages"), exit("failed to read WAL: permission denied")),
        ("out-of-memory", exit("OOMKilled, exit status 137"), exit("exit status 137")),
        ("disk-error", exit("failed to save Raft hard state and entries: input/output error"), disk_full.clone()),
        ("disk-error", exit("cannot access data directory: read-only file system"), exit("permission denied")),
        ("member-exited", exit("listen tcp :2379: address already in use"), disk_full),
    ]
}

fn service() -> Vec<Row> {
    use WrongEndpointsKind::*;
    let case = |kind| members(&[1, 1, 1]).endpoints(kind);
    let empty = [OmitsReadyMember, NoMemberIsReady];
    let kept = [ListsOtherPod, ListsMemberOnUnreachableNode, ListsUnreadyMember, ListsFalselyReadyMember];
    let empty_rows = empty.map(|kind| ("service-has-no-endpoints", case(kind), case(ListsUnreadyMember)));
    let kept_rows = kept.map(|kind| ("service-keeps-unhealthy-member", case(kind), case(NoMemberIsReady)));
    empty_rows.into_iter().chain(kept_rows).collect()
}

fn rows() -> Vec<Row> {
    [dns(), tls(), kubernetes(), service(), cluster(), exits()].concat()
}

/// The evidence of each rule's incident.
pub fn incidents() -> Vec<Evidence> {
    rows().into_iter().map(|(_, incident, _)| incident.0).collect()
}

fn names(case: &Case) -> Vec<String> {
    explain(&case.0).into_iter().map(|cause| cause.name).collect()
}

#[test]
fn each_incident_has_its_own_cause_first() {
    let wrong = rows().into_iter().map(|(name, incident, _)| (name, names(&incident)));
    let wrong: Vec<_> = wrong.filter(|(name, found)| found.first().is_none_or(|first| first != name)).collect();
    assert!(wrong.is_empty(), "{wrong:?}");
}

#[test]
fn no_rule_fires_on_its_near_miss() {
    let wrong = rows().into_iter().filter(|(name, _, near_miss)| names(near_miss).iter().any(|found| found == name));
    assert_eq!(wrong.map(|(name, ..)| name).collect::<Vec<_>>(), [""; 0]);
    assert!(explain(&Evidence::default()).is_empty());
}

#[test]
fn every_rule_has_a_row() {
    let mut tested = rows().into_iter().map(|(name, ..)| name).collect::<Vec<_>>();
    let mut all = cause_names();
    tested.extend(crate::live::cases().into_iter().map(|case| case.cause));
    tested.sort_unstable();
    tested.dedup();
    all.sort_unstable();
    assert_eq!(tested, all);
}

#[test]
fn a_cause_must_be_relevant_to_the_failure() {
    let names = |case: &Case, name: &str| explain(&case.0).iter().any(|cause| cause.name == name);
    let leaderless = members(&[1, 1, 0]).with(|evidence| {
        evidence.members.iter_mut().flat_map(|member| &mut member.status).for_each(|status| status.leader = 0)
    });
    assert!(names(
        &leaderless.fault("partition", &["etcd-0"], &[]).fault("drain", &["etcd-2"], &[]),
        "drain-broke-quorum"
    ));
    assert!(!names(
        &leaderless.fault("drain", &["etcd-2"], &[]).fault("partition", &["etcd-0"], &[]),
        "drain-broke-quorum"
    ));

    let gone = members(&[0, 0, 0]);
    assert!(names(&gone, "majority-down"));
    assert!(!names(&gone.with(|evidence| evidence.steps.push("cluster: delete".into())), "majority-down"));
    let stopped = gone.step("cluster: stop");
    assert!(!names(&stopped, "majority-down"));
    assert!(names(&stopped.step("cluster: start"), "majority-down"));
    assert!(names(&gone.step("cluster: recreate"), "majority-down"));

    let refused = |from: &str| {
        let case = gone.logged(Role::Member, &format!("{from}: certificate specifies an incompatible key usage"));
        case.with(|evidence| evidence.failure = Some(Failure { check: "quorum".into(), ..Default::default() }))
    };
    assert!(names(&refused("10.0.0.2:4000"), "certificate-missing-usage"));
    assert!(!names(&refused("127.0.0.1:4000"), "certificate-missing-usage"));
}

#[test]
fn an_outage_is_not_blamed_for_wrong_data() {
    let down = members(&[0, 0, 1]).logged(Role::Member, "slow fdatasync");
    assert_eq!(names(&down.failed("quorum", "")), ["slow-disk", "majority-down"]);
    assert_eq!(names(&down.failed("linearizability", "")), [""; 0]);
    assert_eq!(names(&down.failed("api", "")), [""; 0]);
}

#[test]
fn only_a_cause_that_can_change_data_is_blamed_for_wrong_data() {
    let ailing = members(&[1, 1, 1])
        .logged(Role::Member, "x509: certificate has expired or is not yet valid")
        .logged(Role::Member, "slow fdatasync");
    for check in
        ["api", "cluster-id", "durability", "linearizability", "members-agree", "no-panic", "one-leader", "watches"]
    {
        assert_eq!(names(&ailing.failed(check, "")), [""; 0], "{check}");
    }
    let both = ["certificate-expired", "slow-disk"];
    assert_eq!(names(&ailing.failed("quorum", "")), both);
    assert_eq!(names(&ailing.violated("leases", FailureCode::LeaseNotExpired)), both);
    assert_eq!(names(&ailing.violated("leases", FailureCode::LeaseEndedEarly)), ["slow-disk"]);
    assert_eq!(names(&ailing.violated("leases", FailureCode::LeaseLeftKey)), [""; 0]);
}

#[test]
fn a_majority_that_the_scenario_holds_down_is_not_the_targets_fault() {
    let killed = members(&[0, 0, 1]).fault("kill", &["etcd-0", "etcd-1"], &[]);
    let blames_the_scenario = |case: &Case| explain(&case.0)[0].evidence.contains("The scenario's own faults");
    assert!(blames_the_scenario(&killed));
    assert!(!blames_the_scenario(&killed.with(|evidence| evidence.disruptions[0].healed = true)));
}

#[test]
fn each_failed_check_is_explained_from_its_own_time_and_only_by_what_can_cause_it() {
    let causes = |expired_at| {
        let mut script = crate::script::Script::new();
        script.at(10_000).log("etcd-0", Role::Member, "panic: oh");
        script.at(expired_at).log("etcd-1", Role::Member, "x509: certificate has expired or is not yet valid");
        let judgement = script.at(59_000).fail(60_000, "no write commit").judge();
        Vec::from_iter(judgement.causes.into_iter().map(|cause| (cause.name, cause.checks)))
    };
    assert_eq!(causes(9000), []);
    assert_eq!(causes(58_000), [("certificate-expired".to_owned(), strings(&["quorum"]))]);
}

#[test]
fn an_open_fault_is_blamed_for_a_single_member_before_a_later_one_that_has_ended() {
    let case = members(&[0]).fault("stall-disk", &["etcd-0"], &[]).fault("restart", &["etcd-0"], &[]);
    let causes = explain(&case.with(|evidence| evidence.disruptions[1].healed = true).0);
    assert!(causes[0].evidence.contains("so `stall-disk` took"), "{causes:?}");
}
