//! `quorate diagnose` on broken clusters, as a user who has only the roles in `rbac/`.
//!
//! The scenarios in `diagnose/` break a cluster in one way after another. After each, they run the script
//! `save-diagnosis NAME`, which saves a diagnosis as `NAME.json` and its exit status as `NAME.status`.

use crate::cluster::Cluster;
use crate::diagnosis::causes;
use crate::test_dir::TestDir;
use serde_json::Value;
use std::collections::BTreeSet;

/// The name of each saved diagnosis, and exactly the causes that it must report.
const EXPECTED_CAUSES: &[(&str, &[&str])] = &[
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

/// Makes the API server log every request of the user who diagnoses.
const AUDIT_POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nomitStages: [RequestReceived]\n\
                      rules: [{level: Metadata, users: [quorate-diagnose]}]";

/// Runs the scenarios, which leave their diagnoses and captures in the test's folder.
fn run_scenarios() -> Cluster {
    let dir = TestDir::with_docker();
    dir.write("audit.yaml", AUDIT_POLICY);
    dir.write(
        "kind.yaml",
        include_str!("diagnose/kind.yaml").replace("{policy}", dir.path("audit.yaml").to_str().unwrap()),
    );
    dir.write("reference.yaml", include_str!("diagnose/reference.yaml"));
    dir.write("statefulset.yaml", include_str!("diagnose/statefulset.yaml"));
    dir.write("crowded.yaml", include_str!("diagnose/crowded.yaml"));
    let quorate = format!("DOCKER_HOST=unix:///no.sock KUBECONFIG=quorate-diagnose {}", env!("CARGO_BIN_EXE_quorate"));
    dir.write(
        "save-diagnosis",
        format!("name=$1; shift; {quorate} diagnose -n quorate --json \"$@\" >$name.json 2>&1; echo $? >$name.status"),
    );
    dir.write("capture", format!("{quorate} init --from-cluster -n quorate captured/$1.yaml"));
    let cluster = Cluster::up(dir, "kind.yaml");
    cluster.add_user("quorate-diagnose", &["diagnose"]);
    cluster.sh("for role in quorate-diagnose quorate-relay; do kubectl create rolebinding $role --clusterrole $role --group quorate-diagnose -n quorate; done");
    cluster.dir.run("run reference.yaml statefulset.yaml crowded.yaml").assert_exit(0, &["3 passed"]);
    cluster
}

/// This is one test because all of its parts need the same long run.
#[test]
#[ignore = "slow: breaks a kind cluster in over twenty ways"]
fn diagnose_names_each_cause_without_changing_the_cluster_and_a_capture_reproduces_it() {
    let cluster = run_scenarios();
    assert_expected_causes(&cluster.dir);
    assert_member_details(&cluster.dir);
    assert_only_relay_jobs_were_written(&cluster);
    assert_errors_without_etcd_or_access(&cluster.dir);
    assert_kubeadm_etcd_is_diagnosed(&cluster);
    assert_captures_reproduce_their_causes(&cluster.dir);
}

fn assert_expected_causes(dir: &TestDir) {
    let mut mismatches = Vec::new();
    for (name, expected) in EXPECTED_CAUSES {
        let json = dir.read(&format!("{name}.json"));
        let status = dir.read(&format!("{name}.status"));
        let expected_status = if expected.is_empty() { "0" } else { "1" };
        if causes(&json) != *expected || status.trim() != expected_status {
            mismatches.push(format!("{name} has status {status} and {:?}: {json}", causes(&json)));
        }
        assert!(!json.contains("PRIVATE KEY"));
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}

fn assert_member_details(dir: &TestDir) {
    let first_cluster = |name: &str| {
        let diagnosis: Value = serde_json::from_str(&dir.read(&format!("{name}.json"))).unwrap();
        diagnosis["clusters"][0].clone()
    };
    assert_eq!(first_cluster("reference")["unchecked"], serde_json::json!([]));
    assert_eq!(first_cluster("no-reverse-zone")["quorum"], true);
    assert_eq!(first_cluster("partitioned")["quorum"], false);
    let revision = |name: &str| first_cluster(name)["members"][0]["revision"].as_i64().unwrap();
    assert_eq!(revision("statefulset"), revision("one-zone"), "something was written to etcd");
}

/// Two of the diagnoses use a relay, and each creates and deletes its Job. All other requests must be reads.
fn assert_only_relay_jobs_were_written(cluster: &Cluster) {
    let audit_log =
        cluster.sh("cat /var/log/pods/kube-system_kube-apiserver*/*/*.log | grep -o '{\"kind\":\"Event\".*'");
    let requests: Vec<Value> = audit_log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let writes: Vec<String> = requests
        .iter()
        .filter(|request| !["get", "list"].contains(&request["verb"].as_str().unwrap()))
        .map(|request| format!("{} {}", request["verb"], request["objectRef"]["resource"]).replace('"', ""))
        .collect();
    assert!(requests.len() > 10 * EXPECTED_CAUSES.len());
    assert_eq!(writes, ["create jobs", "delete jobs"].repeat(2));
    assert!(requests.iter().all(|request| request["responseStatus"]["code"] != 403));
}

fn assert_errors_without_etcd_or_access(dir: &TestDir) {
    dir.run("diagnose --kubeconfig quorate-diagnose -n quorate").assert_exit(3, &["none of them runs etcd"]);
    dir.run("diagnose --kubeconfig quorate-diagnose").assert_exit(3, &["cannot list resource \"pods\""]);
    dir.run("diagnose --kubeconfig admin").assert_exit(3, &["-n kube-system"]);
}

/// kubeadm keeps etcd's client key on the node and not in a Secret, so the user has to supply it.
fn assert_kubeadm_etcd_is_diagnosed(cluster: &Cluster) {
    let dir = &cluster.dir;
    dir.run("diagnose --kubeconfig admin -n kube-system").assert_exit(3, &["demands a client certificate"]);
    for (on_node, local) in
        [("ca.crt", "ca.crt"), ("healthcheck-client.crt", "my.crt"), ("healthcheck-client.key", "my.key")]
    {
        dir.write(local, cluster.sh(&format!("cat /etc/kubernetes/pki/etcd/{on_node}")));
    }
    let kubeadm = "diagnose --kubeconfig admin -n kube-system --cacert ca.crt --cert my.crt --key my.key";
    dir.run(kubeadm).assert_exit(0, &["it has a quorum", "too-few-members"]);
}

/// A capture is the scenario that `init --from-cluster` wrote. Running it must show the causes of its diagnosis.
fn assert_captures_reproduce_their_causes(dir: &TestDir) {
    assert!(!dir.read("captured/short-wildcard.target.yaml").contains("BEGIN"));
    dir.run("run captured --set kind.config=../kind.yaml").assert_exit(1, &["1 passed, 3 failed"]);
    for row in dir.report_rows() {
        let name = row["name"].as_str().unwrap().trim_start_matches("captured/");
        let reported: BTreeSet<&str> =
            row["causes"].as_array().unwrap().iter().map(|cause| cause["name"].as_str().unwrap()).collect();
        let diagnosed =
            EXPECTED_CAUSES.iter().filter(|(diagnosis, _)| *diagnosis == name).flat_map(|(_, causes)| *causes);
        for cause in diagnosed {
            let (cause_name, _when) = cause.split_once(' ').unwrap();
            assert!(reported.contains(cause_name), "{name}: {reported:?}");
        }
    }
}
