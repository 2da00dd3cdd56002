//! The `existing` lab: scenarios on a user's cluster, which Quorate reaches only through the Kubernetes API.

use crate::cluster::Cluster;
use crate::docker::owned_by;
use crate::test_dir::{TestDir, finish};
use std::collections::BTreeMap;

/// A script that prints every part of the cluster that a run may change.
const PRINT_STATE: &str = "kubectl get namespaces,crds,pv -o name; kubectl get jobs -A -o name; kubectl -n kube-system get configmap coredns -o jsonpath={.data}
    kubectl -n kube-system get deployment coredns -o jsonpath={.spec.replicas}; kubectl get nodes -o jsonpath={..spec}";

/// Disables Docker for the program, and returns the flags that select the cluster by a kubeconfig.
fn use_api_only(cluster: &mut Cluster, kubeconfig: &str) -> String {
    cluster.dir.disable_docker();
    let relay = &cluster.relay_image;
    format!("--kubeconfig {kubeconfig} --relay {relay} --image etcd=localhost/quorate/etcd:v{{version}}")
}

/// Returns the verdict on each `core` requirement, by a name such as `leader-loss`.
fn verdicts(dir: &TestDir) -> BTreeMap<String, String> {
    let mut verdicts = BTreeMap::new();
    for row in dir.report_rows() {
        let name = row["name"].as_str().unwrap().replace("conformance/core/", "");
        verdicts.insert(name, row["verdict"].as_str().unwrap().to_owned());
    }
    verdicts
}

#[test]
#[ignore = "slow: qualifies a target twice on kind"]
fn core_gives_the_same_verdicts_through_the_relay_as_directly() {
    let mut cluster = Cluster::up(TestDir::with_exclusive_docker(), "three-workers");
    cluster.add_user("quorate-run", &["run", "allow-dns", "allow-drains"]);
    let qualify = "qualify --target reference --fresh --set defects=[orphans]";
    let flags = use_api_only(&mut cluster, "quorate-run");
    let before = cluster.sh(PRINT_STATE);
    let finished = cluster.dir.run(&format!("{qualify} --profile core {flags} --allow-dns --allow-drains"));
    finished.assert_exit(
        1,
        &["9 passed, 1 failed, 4 skipped", "needs `--kind-cluster`", "--allow-dns", "drained, and not restarted"],
    );
    assert_eq!(cluster.sh(PRINT_STATE), before);
    let mut relayed = verdicts(&cluster.dir);
    relayed.retain(|_, verdict| verdict != "skipped");
    assert!(["leader-loss", "rolling-drain", "dns-outage"].iter().all(|name| relayed[*name] == "pass"));

    let without_allow_dns =
        format!("qualify --target reference --fresh --requirement core/bootstrap,core/dns-outage {flags}");
    cluster
        .dir
        .run(&without_allow_dns)
        .assert_exit(3, &["1 passed, 0 failed, 1 skipped", "scales CoreDNS to 0, which needs `--allow-dns`"]);

    cluster.dir.enable_docker();
    let not_skipped: Vec<String> = relayed.keys().map(|name| format!("core/{name}")).collect();
    cluster.dir.run(&format!("{qualify} --requirement {}", not_skipped.join(","))).assert_exit(1, &[]);
    assert_eq!(verdicts(&cluster.dir), relayed);
}

#[test]
#[ignore = "slow: runs several scenarios on kind"]
fn a_cluster_is_restored_after_a_refused_killed_or_broken_run() {
    let mut cluster = Cluster::up(TestDir::with_exclusive_docker(), "three-workers");
    let flags = use_api_only(&mut cluster, "admin");
    let dir = &cluster.dir;
    let before = cluster.sh(PRINT_STATE);

    // A dry run and a refused run change nothing.
    let faults = "corefile: {remove: ip6.arpa}, corefile: {remove: errors}, drain: follower, taint: {nodes: all, key: full}, stop: coredns";
    dir.write("long.yaml", format!("name: long\nlab: existing\nsteps: [{faults}, wait: 2m]"));
    let run_long = format!("run long.yaml {flags} --allow-dns --allow-drains");
    dir.run("run long.yaml --kubeconfig admin").assert_exit(2, &["--relay IMAGE"]);
    dir.run(&format!("{run_long} --dry-run"))
        .assert_exit(0, &["changes the Corefile", "cordons", "taints nodes with full", "etcdclusters"]);
    dir.run(&format!("run long.yaml {flags} --allow-dns")).assert_exit(3, &["SKIP", "needs `--allow-drains`"]);
    dir.write(
        "theirs.yaml",
        "name: theirs\nlab: existing\nsteps: [delete: {kind: Namespace, metadata: {name: quorate}}]",
    );
    dir.run(&format!("run theirs.yaml {flags}")).assert_exit(3, &["outside Quorate's namespaces"]);
    assert_eq!(cluster.sh(PRINT_STATE), before);

    // `clean` undoes the faults of a run that was killed, but not those of a live run.
    let mut child = dir.start_until(&run_long, "wait: 2m");
    dir.run("clean --kubeconfig admin").assert_exit(3, &["another run is using this cluster"]);
    assert_ne!(cluster.sh(PRINT_STATE), before);
    child.kill().unwrap();
    finish(child);
    cluster.sh("kubectl -n quorate-lab wait --for=delete jobs --all --timeout=30s");
    dir.run("clean --kubeconfig admin")
        .assert_exit(0, &["put the Corefile back", "uncordon", "scale coredns to 1", "take the taint full"]);
    assert_eq!(cluster.sh(PRINT_STATE), before);

    // A run that loses its relay is inconclusive, and still cleans up.
    dir.write("held.yaml", "name: held\nlab: existing\ntarget: statefulset\nbudgets: {write-outage: 1s}\nsteps: [expect: {quorum: true, for: 2m}]");
    let child = dir.start_until(&format!("run held.yaml {flags}"), "for: 2m");
    cluster.sh("kubectl -n quorate-lab delete pods --all --wait=false");
    finish(child).assert_exit(3, &["INCONCLUSIVE", "the relay was lost"]);
    assert_eq!(cluster.sh(PRINT_STATE), before);

    // With `--kind-cluster`, `clean` also undoes faults on the nodes.
    cluster.dir.enable_docker();
    let dir = &cluster.dir;
    let kind_flag = format!("--kind-cluster {}", cluster.name);
    dir.run("clean --kind-cluster no-such").assert_exit(2, &[&cluster.name]);
    dir.write(
        "off.yaml",
        "name: off\nlab: kind\ntarget: statefulset\nsteps: [cut-node: follower, stop-node: leader, wait: 2m]",
    );
    let mut child = dir.start_until(&format!("run off.yaml {kind_flag}"), "wait: 2m");
    child.kill().unwrap();
    let killed = finish(child);
    dir.run(&format!("clean {kind_flag}")).assert_exit(0, &["start quorate-", "take the packet filters off"]);
    cluster.sh("kubectl wait --for=condition=Ready nodes --all --timeout=60s");
    let finished = dir
        .run(&format!("qualify --target statefulset --requirement core/node-loss,core/partition {kind_flag}"))
        .assert_exit(0, &["2 passed"]);
    assert_eq!(cluster.sh(PRINT_STATE), before);
    assert_eq!(owned_by(killed.pid), [0, 0, 0]);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}
