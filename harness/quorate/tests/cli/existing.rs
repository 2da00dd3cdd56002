//! Scenarios on a cluster that is reached only through its API.

use crate::cluster::Cluster;
use crate::docker::owned_by;
use crate::test_dir::{TestDir, finish};
use std::collections::BTreeMap;

/// All that a run may touch.
const STATE: &str = "kubectl get namespaces,crds,pv -o name; kubectl get jobs -A -o name; kubectl -n kube-system get configmap coredns -o jsonpath={.data}
    kubectl -n kube-system get deployment coredns -o jsonpath={.spec.replicas}; kubectl get nodes -o jsonpath={..spec}";

/// Without Docker from here on. Returns the flags that name the cluster to the holder of a kubeconfig.
fn through_api(cluster: &mut Cluster, kubeconfig: &str) -> String {
    cluster.dir.environment.push(("DOCKER_HOST", "unix:///no.sock".to_owned()));
    format!("--kubeconfig {kubeconfig} --relay {} --image etcd=localhost/quorate/etcd:v{{version}}", cluster.image)
}

fn verdicts(dir: &TestDir) -> BTreeMap<String, String> {
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    dir.report_rows()
        .iter()
        .map(|row| (text(&row["name"]).replace("conformance/core/", ""), text(&row["verdict"])))
        .collect()
}

#[test]
#[ignore = "slow"]
fn core_gives_the_same_verdicts_through_the_relay_as_directly() {
    let mut cluster = Cluster::up(TestDir::with_exclusive_docker(), "three-workers");
    cluster.admit("quorate-run", &["run", "allow-dns", "allow-drains"]);
    let qualify = "qualify --target reference --fresh --set defects=[orphans]";
    let flags = through_api(&mut cluster, "quorate-run");
    let before = cluster.sh(STATE);
    let finished = cluster.dir.run(&format!("{qualify} --profile core {flags} --allow-dns --allow-drains"));
    finished.assert_exit(
        1,
        &["9 passed, 1 failed, 4 skipped", "needs `--kind-cluster`", "--allow-dns", "drained, and not restarted"],
    );
    assert_eq!(cluster.sh(STATE), before);
    let mut relayed = verdicts(&cluster.dir);
    relayed.retain(|_, verdict| verdict != "skipped");
    assert!(["leader-loss", "rolling-drain", "dns-outage"].iter().all(|name| relayed[*name] == "pass"));

    let two = format!("qualify --target reference --fresh --requirement core/bootstrap,core/dns-outage {flags}");
    cluster
        .dir
        .run(&two)
        .assert_exit(3, &["1 passed, 0 failed, 1 skipped", "scales CoreDNS to 0, which needs `--allow-dns`"]);

    cluster.dir.environment.pop();
    let same: Vec<String> = relayed.keys().map(|name| format!("core/{name}")).collect();
    cluster.dir.run(&format!("{qualify} --requirement {}", same.join(","))).assert_exit(1, &[]);
    assert_eq!(verdicts(&cluster.dir), relayed);
}

#[test]
#[ignore = "slow"]
fn a_cluster_is_left_as_it_was_found_however_the_run_ends() {
    let mut cluster = Cluster::up(TestDir::with_exclusive_docker(), "three-workers");
    let flags = through_api(&mut cluster, "admin");
    let (dir, before) = (&cluster.dir, cluster.sh(STATE));
    let faults = "corefile: {remove: ip6.arpa}, corefile: {remove: errors}, drain: follower, taint: {nodes: all, key: full}, stop: coredns";
    dir.write("long.yaml", format!("name: long\nlab: existing\nsteps: [{faults}, wait: 2m]"));
    let long = format!("run long.yaml {flags} --allow-dns --allow-drains");
    dir.run("run long.yaml --kubeconfig admin").assert_exit(2, &["--relay IMAGE"]);
    dir.run(&format!("{long} --dry-run"))
        .assert_exit(0, &["changes the Corefile", "cordons", "taints nodes with full", "etcdclusters"]);
    dir.run(&format!("run long.yaml {flags} --allow-dns")).assert_exit(3, &["SKIP", "needs `--allow-drains`"]);
    dir.write(
        "theirs.yaml",
        "name: theirs\nlab: existing\nsteps: [delete: {kind: Namespace, metadata: {name: quorate}}]",
    );
    dir.run(&format!("run theirs.yaml {flags}")).assert_exit(3, &["outside Quorate's namespaces"]);
    assert_eq!(cluster.sh(STATE), before);

    let mut child = dir.start_until(&long, "wait: 2m");
    dir.run("clean --kubeconfig admin").assert_exit(3, &["another run is using this cluster"]);
    assert_ne!(cluster.sh(STATE), before);
    child.kill().unwrap();
    finish(child);
    cluster.sh("kubectl -n quorate-lab wait --for=delete jobs --all --timeout=30s");
    dir.run("clean --kubeconfig admin")
        .assert_exit(0, &["put the Corefile back", "uncordon", "scale coredns to 1", "take the taint full"]);
    assert_eq!(cluster.sh(STATE), before);

    dir.write("held.yaml", "name: held\nlab: existing\ntarget: statefulset\nbudgets: {write-outage: 1s}\nsteps: [expect: {quorum: true, for: 2m}]");
    let child = dir.start_until(&format!("run held.yaml {flags}"), "for: 2m");
    cluster.sh("kubectl -n quorate-lab delete pods --all --wait=false");
    finish(child).assert_exit(3, &["INCONCLUSIVE", "the relay was lost"]);
    assert_eq!(cluster.sh(STATE), before);

    cluster.dir.environment.pop();
    let (dir, adopted) = (&cluster.dir, format!("--kind-cluster {}", cluster.name));
    dir.run("clean --kind-cluster no-such").assert_exit(2, &[&cluster.name]);
    dir.write(
        "off.yaml",
        "name: off\nlab: kind\ntarget: statefulset\nsteps: [cut-node: follower, stop-node: leader, wait: 2m]",
    );
    let mut child = dir.start_until(&format!("run off.yaml {adopted}"), "wait: 2m");
    child.kill().unwrap();
    let killed = finish(child);
    dir.run(&format!("clean {adopted}")).assert_exit(0, &["start quorate-", "take the packet filters off"]);
    cluster.sh("kubectl wait --for=condition=Ready nodes --all --timeout=60s");
    let finished = dir
        .run(&format!("qualify --target statefulset --requirement core/node-loss,core/partition {adopted}"))
        .assert_exit(0, &["2 passed"]);
    assert_eq!((cluster.sh(STATE), owned_by(killed.pid), owned_by(finished.pid)), (before, [0; 3], [0; 3]));
}
