//! `quorate diagnose` on broken clusters, through a kubeconfig with no more than the roles that are shipped.

use crate::cluster::Cluster;
use crate::diagnosis::causes;
use crate::test_dir::TestDir;
use serde_json::Value;
use std::collections::BTreeSet;

/// Each look that the scenarios take, and all that it must find.
const FINDINGS: &[(&str, &[&str])] = &[
    ("reference", &[]),
    ("reference-relayed", &[]),
    ("statefulset", &[]),
    ("statefulset-by-target", &[]),
    ("no-reverse-zone", &["peer-tls-no-reverse-dns later"]),
    ("no-reverse-zone-relayed", &["peer-tls-no-reverse-dns later"]),
    ("removed-directive", &["corefile-removed-directive later", "corefile-not-loaded later"]),
    ("no-dns", &["dns-unavailable now"]),
    ("no-role", &["missing-rbac now", "member-not-serving now"]),
    ("no-budget", &["no-disruption-budget later"]),
    ("loose-budget", &["useless-disruption-budget later"]),
    ("ready-only", &["dns-unready-not-published later"]),
    ("unselected", &["dns-member-unresolved later"]),
    ("one-zone", &["majority-in-one-zone later"]),
    ("short-wildcard", &["peer-tls-wrong-reverse-name later"]),
    ("long-wildcard", &["certificate-name-mismatch later"]),
    ("server-only", &["certificate-missing-usage later"]),
    ("expiring", &["certificate-expires-soon later"]),
    ("expired", &["certificate-expired now"]),
    ("other-ca", &["untrusted-ca later"]),
    ("paused", &["member-not-serving now"]),
    ("pending", &["missing-toleration now", "pod-pending now", "member-not-serving now"]),
    ("partitioned", &["missing-toleration now", "pod-pending now", "no-quorum now"]),
    ("crowded", &["majority-on-one-node later", "data-on-emptydir later"]),
    (
        "not-loaded",
        &[
            "corefile-not-loaded later",
            "majority-on-one-node later",
            "data-on-emptydir later",
            "dns-no-reverse-zone note",
        ],
    ),
];

const POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\n\
                      rules: [{level: Metadata, users: [quorate-diagnose]}]";

fn broken_clusters() -> Cluster {
    let dir = TestDir::with_exclusive_docker();
    dir.write("audit.yaml", POLICY);
    dir.write(
        "kind.yaml",
        include_str!("diagnose/kind.yaml").replace("{policy}", dir.path("audit.yaml").to_str().unwrap()),
    );
    dir.write("reference.yaml", include_str!("diagnose/reference.yaml"));
    dir.write("statefulset.yaml", include_str!("diagnose/statefulset.yaml"));
    dir.write("crowded.yaml", include_str!("diagnose/crowded.yaml"));
    let quorate = format!("DOCKER_HOST=unix:///no.sock KUBECONFIG=quorate-diagnose {}", env!("CARGO_BIN_EXE_quorate"));
    dir.write(
        "look",
        format!("name=$1; shift; {quorate} diagnose -n quorate --json \"$@\" >$name.json 2>&1; echo $? >$name.status"),
    );
    dir.write("capture", format!("{quorate} init --from-cluster -n quorate captured/$1.yaml"));
    let cluster = Cluster::up(dir, "kind.yaml");
    cluster.admit("quorate-diagnose", &["diagnose"]);
    cluster.sh("for role in quorate-diagnose quorate-relay; do kubectl create rolebinding $role --clusterrole $role --group quorate-diagnose -n quorate; done");
    cluster.dir.run("run reference.yaml statefulset.yaml crowded.yaml").assert_exit(0, &["3 passed"]);
    cluster
}

#[test]
#[ignore = "slow"]
fn each_cause_is_named_nothing_is_changed_and_a_capture_shows_the_same_cause() {
    let cluster = broken_clusters();
    let (dir, mut wrong) = (&cluster.dir, Vec::new());
    for (name, wanted) in FINDINGS {
        let (json, status) = (dir.read(&format!("{name}.json")), dir.read(&format!("{name}.status")));
        if causes(&json) != *wanted || status.trim() != if wanted.is_empty() { "0" } else { "1" } {
            wrong.push(format!("{name} has status {status} and {:?}: {json}", causes(&json)));
        }
        assert!(!json.contains("PRIVATE KEY"));
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    let cluster_of =
        |name: &str| serde_json::from_str::<Value>(&dir.read(&format!("{name}.json"))).unwrap()["clusters"][0].clone();
    assert_eq!(cluster_of("reference")["unchecked"], serde_json::json!([]));
    assert_eq!([&cluster_of("no-reverse-zone")["quorum"], &cluster_of("partitioned")["quorum"]], [true, false]);
    let revision = |name: &str| cluster_of(name)["members"][0]["revision"].as_i64().unwrap();
    assert_eq!(revision("statefulset"), revision("one-zone"), "something was written to etcd");

    let log = cluster.sh("cat /var/log/pods/kube-system_kube-apiserver*/*/*.log | grep -o '{\"kind\":\"Event\".*'");
    let events: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let changes = events.iter().filter(|event| !["get", "list"].contains(&event["verb"].as_str().unwrap()));
    let changes: Vec<String> =
        changes.map(|event| format!("{} {}", event["verb"], event["objectRef"]["resource"]).replace('"', "")).collect();
    assert!(events.len() > 10 * FINDINGS.len());
    assert_eq!(changes, ["create jobs", "delete jobs"].repeat(2));
    assert!(events.iter().all(|event| event["responseStatus"]["code"] != 403));

    dir.run("diagnose --kubeconfig quorate-diagnose -n quorate").assert_exit(3, &["none of them runs etcd"]);
    dir.run("diagnose --kubeconfig quorate-diagnose").assert_exit(3, &["cannot list resource \"pods\""]);
    dir.run("diagnose --kubeconfig admin").assert_exit(3, &["-n kube-system"]);
    // Its key is in no Secret.
    dir.run("diagnose --kubeconfig admin -n kube-system").assert_exit(3, &["demands a client certificate"]);
    for (file, name) in
        [("ca.crt", "ca.crt"), ("healthcheck-client.crt", "my.crt"), ("healthcheck-client.key", "my.key")]
    {
        dir.write(name, cluster.sh(&format!("cat /etc/kubernetes/pki/etcd/{file}")));
    }
    let kubeadm = "diagnose --kubeconfig admin -n kube-system --cacert ca.crt --cert my.crt --key my.key";
    dir.run(kubeadm).assert_exit(0, &["it has a quorum", "too-few-members"]);
    assert!(!dir.read("captured/short-wildcard.target.yaml").contains("BEGIN"));
    dir.run("run captured --set kind.config=../kind.yaml").assert_exit(1, &["1 passed, 3 failed"]);
    let found = |row: &Value| {
        row["causes"]
            .as_array()
            .unwrap()
            .iter()
            .map(|cause| cause["name"].as_str().unwrap().to_owned())
            .collect::<BTreeSet<_>>()
    };
    for row in dir.report_rows() {
        let name = row["name"].as_str().unwrap().trim_start_matches("captured/");
        let wanted = FINDINGS.iter().filter(|(look, _)| *look == name).flat_map(|(_, wanted)| *wanted);
        assert!(
            wanted.into_iter().all(|cause| found(&row).contains(cause.split(' ').next().unwrap())),
            "{name}: {:?}",
            found(&row)
        );
    }
}
