//! Every release in the image catalogue can be built and run. CoreDNS has one release, which every lab runs.

use crate::test_dir::TestDir;
use quorate_lab::images::Component;

/// Runs `scenario` once for each release of `component`, which the setting `key` selects.
fn assert_passes_on_every_release(scenario: &str, key: &str, component: Component) {
    let versions = component.versions();
    let finished = TestDir::with_docker().run(&format!("run {scenario} --matrix {key}={}", versions.join(",")));
    finished.assert_exit(0, &[&format!("{} passed, 0 failed", versions.len())]);
}

#[test]
#[ignore = "slow: builds every etcd image"]
fn every_etcd_release_survives_the_loss_of_its_leader() {
    // This workload has no watches, in which old releases have known bugs.
    assert_passes_on_every_release("quorum/leader-kill --set workload=kv", "etcd.version", Component::Etcd);
}

#[test]
#[ignore = "slow: builds every node image, and creates a kind cluster from each"]
fn every_kubernetes_release_replaces_a_killed_pod() {
    assert_passes_on_every_release("quorum/leader-pod-kill", "kind.kubernetes", Component::Node);
}
