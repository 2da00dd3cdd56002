//! Every release in the image catalogue can be built and run. CoreDNS has one release, which every lab runs.

use crate::test_dir::TestDir;
use quorate_lab::images::Component;

/// The workload has no watches, in which old releases have known bugs. Up to 3.3.13, reads stall for 7 s after a leader is lost.
const LEADER_KILL: &str = "
name: leader-kill
lab: containers
etcd: {tls: mutual}
workload: kv
steps:
  - kill: leader
  - expect: {quorum: true, healthy-members: 2, within: 15s}
  - heal: all
  - expect: {healthy-members: 3, same-cluster: true, same-data: true, within: 15s}
";

/// Runs `scenario` once for each release of `component`, which the setting `key` selects.
fn assert_passes_on_every_release(dir: &TestDir, scenario: &str, key: &str, component: Component) {
    let versions = component.versions();
    let finished = dir.run(&format!("run {scenario} --matrix {key}={}", versions.join(",")));
    finished.assert_exit(0, &[&format!("{} passed, 0 failed", versions.len())]);
}

#[test]
#[ignore = "slow: builds every etcd image"]
fn every_etcd_release_survives_the_loss_of_its_leader() {
    let dir = TestDir::with_docker();
    dir.write("a.yaml", LEADER_KILL);
    assert_passes_on_every_release(&dir, "a.yaml", "etcd.version", Component::Etcd);
}

#[test]
#[ignore = "slow: builds every node image, and creates a kind cluster from each"]
fn every_kubernetes_release_replaces_a_killed_pod() {
    let dir = TestDir::with_docker();
    assert_passes_on_every_release(&dir, "quorum/leader-pod-kill", "kind.kubernetes", Component::Node);
}
