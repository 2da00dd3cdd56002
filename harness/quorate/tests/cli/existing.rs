//! Scenarios on a cluster that is reached only through its API.

use crate::cluster::Cluster;
use crate::desk::{Desk, finish, owned_by};
use std::collections::BTreeMap;

/// All that a run may touch.
const STATE: &str = "kubectl get namespaces,crds,pv -o name; kubectl get jobs -A -o name; kubectl -n kube-system get configmap coredns -o jsonpath={.data}
    kubectl -n kube-system get deployment coredns -o jsonpath={.spec.replicas}; kubectl get nodes -o jsonpath={..spec}";

/// Without Docker from here on. Returns the flags that name the cluster to the holder of a kubeconfig.
fn through_api(cluster: &mut Cluster, kubeconfig: &str) -> String {
    cluster.desk.environment.push(("DOCKER_HOST", "unix:///no.sock".to_owned()));
    format!("--kubeconfig {kubeconfig} --relay {} --image etcd=localhost/quorate/etcd:v{{version}}", cluster.image)
}

fn verdicts(desk: &Desk) -> BTreeMap<String, String> {
    let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
    desk.rows().iter().map(|row| (text(&row["name"]).replace("conformance/core/", ""), text(&row["verdict"]))).collect()
}

#[test]
#[ignore = "slow"]
fn core_gives_the_same_verdicts_through_the_relay_as_directly() {
    let mut cluster = Cluster::up(Desk::with_docker(), "three-workers");
    cluster.admit("quorate-run", &["run", "allow-dns", "allow-drains"]);
    let qualify = "qualify --target reference --fresh --set defects=[orphans]";
    let flags = through_api(&mut cluster, "quorate-run");
    let before = cluster.sh(STATE);
    let ran = cluster.desk.run(&format!("{qualify} --profile core {flags} --allow-dns --allow-drains"));
    ran.ends(
        1,
        &["9 passed, 1 failed, 4 skipped", "needs `--kind-cluster`", "--allow-dns", "drained, and not restarted"],
    );
    assert_eq!(cluster.sh(STATE), before);
    let mut relayed = verdicts(&cluster.desk);
    relayed.retain(|_, verdict| verdict != "skipped");
    assert!(["leader-loss", "rolling-drain", "dns-outage"].iter().all(|name| relayed[*name] == "pass"));

    let two = format!("qualify --target reference --fresh --requirement core/bootstrap,core/dns-outage {flags}");
    cluster
        .desk
        .run(&two)
        .ends(3, &["1 passed, 0 failed, 1 skipped", "scales CoreDNS to 0, which needs `--allow-dns`"]);

    cluster.desk.environment.pop();
    let same: Vec<String> = relayed.keys().map(|name| format!("core/{name}")).collect();
    cluster.desk.run(&format!("{qualify} --requirement {}", same.join(","))).ends(1, &[]);
    assert_eq!(verdicts(&cluster.desk), relayed);
}

#[test]
#[ignore = "slow"]
fn a_cluster_is_left_as_it_was_found_however_the_run_ends() {
    let mut cluster = Cluster::up(Desk::with_docker(), "three-workers");
    let flags = through_api(&mut cluster, "admin");
    let (desk, before) = (&cluster.desk, cluster.sh(STATE));
    let faults = "corefile: {remove: ip6.arpa}, corefile: {remove: errors}, drain: follower, taint: {nodes: all, key: full}, stop: coredns";
    desk.write("long.yaml", format!("name: long\nlab: existing\nsteps: [{faults}, wait: 2m]"));
    let long = format!("run long.yaml {flags} --allow-dns --allow-drains");
    desk.run("run long.yaml --kubeconfig admin").ends(2, &["--relay IMAGE"]);
    desk.run(&format!("{long} --dry-run"))
        .ends(0, &["changes the Corefile", "cordons", "taints nodes with full", "etcdclusters"]);
    desk.run(&format!("run long.yaml {flags} --allow-dns")).ends(3, &["SKIP", "needs `--allow-drains`"]);
    desk.write(
        "theirs.yaml",
        "name: theirs\nlab: existing\nsteps: [delete: {kind: Namespace, metadata: {name: quorate}}]",
    );
    desk.run(&format!("run theirs.yaml {flags}")).ends(3, &["outside Quorate's namespaces"]);
    assert_eq!(cluster.sh(STATE), before);

    let mut child = desk.start_until(&long, "wait: 2m");
    desk.run("clean --kubeconfig admin").ends(3, &["another run is using this cluster"]);
    assert_ne!(cluster.sh(STATE), before);
    child.kill().unwrap();
    finish(child);
    cluster.sh("kubectl -n quorate-lab wait --for=delete jobs --all --timeout=30s");
    desk.run("clean --kubeconfig admin")
        .ends(0, &["put the Corefile back", "uncordon", "scale coredns to 1", "take the taint full"]);
    assert_eq!(cluster.sh(STATE), before);

    desk.write("held.yaml", "name: held\nlab: existing\ntarget: statefulset\nbudgets: {write-outage: 1s}\nsteps: [expect: {quorum: true, for: 2m}]");
    let child = desk.start_until(&format!("run held.yaml {flags}"), "for: 2m");
    cluster.sh("kubectl -n quorate-lab delete pods --all --wait=false");
    finish(child).ends(3, &["INCONCLUSIVE", "the relay was lost"]);
    assert_eq!(cluster.sh(STATE), before);

    cluster.desk.environment.pop();
    let (desk, adopted) = (&cluster.desk, format!("--kind-cluster {}", cluster.name));
    desk.run("clean --kind-cluster no-such").ends(2, &[&cluster.name]);
    desk.write(
        "off.yaml",
        "name: off\nlab: kind\ntarget: statefulset\nsteps: [cut-node: follower, stop-node: leader, wait: 2m]",
    );
    let mut child = desk.start_until(&format!("run off.yaml {adopted}"), "wait: 2m");
    child.kill().unwrap();
    let killed = finish(child);
    desk.run(&format!("clean {adopted}")).ends(0, &["start quorate-", "take the packet filters off"]);
    cluster.sh("kubectl wait --for=condition=Ready nodes --all --timeout=60s");
    let ran = desk
        .run(&format!("qualify --target statefulset --requirement core/node-loss,core/partition {adopted}"))
        .ends(0, &["2 passed"]);
    assert_eq!((cluster.sh(STATE), owned_by(killed.pid), owned_by(ran.pid)), (before, [0; 3], [0; 3]));
}
