//! That verdicts can be bad ones on Kubernetes, and that a cluster is shared only while it is clean.

use crate::docker::owned_by;
use crate::test_dir::TestDir;

/// One member as a plain StatefulSet, installed with `kubectl`, whose data goes with its pod.
const TARGET: &str = "
name: forgetful
install: [run: [kubectl, create, service, clusterip, etcd, --clusterip=None, --namespace, $(namespace)]]
create:
  - apply:
      apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: etcd}
      spec:
        selector: {matchLabels: {app: etcd}}
        template:
          metadata: {labels: {app: etcd}}
          spec:
            containers:
              - name: etcd
                image: $(image.etcd)
                args: [etcd, --listen-client-urls=http://0.0.0.0:2379, --advertise-client-urls=http://etcd:2379, --initial-cluster-token=$(UID)]
                env: [{name: UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}]
members: {labels: {app: etcd}, service: etcd}
";
const HEAD: &str = "lab: kind\nkind: {config: one-node}\ntarget: ../target.yaml\netcd: {members: 1}\n";

#[test]
fn a_false_expectation_fails_with_status_1_and_so_does_a_cluster_that_comes_back_empty() {
    let dir = TestDir::with_exclusive_docker();
    dir.write("target.yaml", TARGET);
    dir.write("s/a.yaml", format!("name: a\n{HEAD}workload: none\nsteps:\n  - expect: {{nodes: 3}}\n"));
    dir.write("s/b.yaml", format!("name: b\n{HEAD}steps: [kill: leader, expect: {{healthy-members: 1, within: 60s}}]"));
    dir.write("s/c.yaml", format!("name: c\n{HEAD}workload: none\nsteps: [kill: leader, expect: {{quorum: true, within: 60s}}, expect: {{same-data: true}}]"));
    let wanted = [
        "a.yaml:8",
        "expected members on 3 nodes; saw 1",
        "cluster-rebuilt-empty",
        "saw 0 of the 20 keys",
        "0 passed, 3 failed",
    ];
    let finished = dir.run("run s").assert_exit(1, &wanted);

    let checks = dir.report_rows()[1]["checks"].as_array().unwrap().clone();
    let failed: Vec<_> =
        checks.iter().filter(|check| check["verdict"] == "fail").map(|check| check["name"].as_str().unwrap()).collect();
    assert!(failed.contains(&"durability") && failed.contains(&"cluster-id"), "{failed:?}");
    assert!(finished.output.matches("creating a kind cluster").count() <= 1, "{}", finished.output);
    assert_eq!(owned_by(finished.pid), [0, 0, 0]);
}

#[test]
#[ignore = "slow"]
fn a_warm_lab_is_used_until_a_scenario_leaves_it_changed() {
    let mut dir = TestDir::with_exclusive_docker();
    dir.use_own_cache();
    dir.write("target.yaml", TARGET);
    let added = "run: [kubectl, create, clusterrole, added, --verb=get, --resource=pods]";
    dir.write("s/a.yaml", format!("name: a\n{HEAD}workload: none\nsteps: [{added}]"));
    dir.write(
        "s/b.yaml",
        format!("name: b\n{HEAD}workload: none\nsteps: [{added}, run: [kubectl, label, nodes, --all, dirty=yes]]"),
    );

    let up = dir.run("lab up --config one-node");
    let (status, first, second) = (dir.run("lab status"), dir.run("run s"), dir.run("run s/a.yaml"));
    dir.run("lab down").assert_exit(0, &["removed the warm lab"]);
    up.assert_exit(0, &["is ready"]);
    status.assert_exit(0, &["export KUBECONFIG="]);
    assert!(!first.assert_exit(0, &["2 passed", "was changed"]).output.contains("creating a kind cluster"));
    second.assert_exit(0, &["rebuilding the warm lab"]);
    dir.run("lab status").assert_exit(0, &["there is no warm lab"]);
}
