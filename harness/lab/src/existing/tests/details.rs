//! What Quorate learns about a cluster when it connects.

use super::fake_api::FakeApi;
use super::fake_run::{load_plan, read_details};
use serde_json::json;

#[tokio::test]
async fn the_relay_may_reach_kubeadms_pod_subnets_the_nodes_and_dns() {
    let api = FakeApi::new();
    let kubeadm = "networking:\n  podSubnet: \"10.244.0.0/16,10.250.0.0/16\"\n  serviceSubnet: 10.96.0.0/12\n";
    api.put(
        "/api/v1/namespaces/kube-system/configmaps/kubeadm-config",
        json!({"data": {"ClusterConfiguration": kubeadm}}),
    );
    api.put("/api/v1/namespaces/kube-system/services/kube-dns", json!({"spec": {"clusterIP": "10.96.0.10"}}));
    let ranges: Vec<String> = read_details(&api).await.ranges.iter().map(ToString::to_string).collect();
    assert_eq!(
        ranges,
        ["10.96.0.10/32", "10.244.0.0/16", "10.250.0.0/16", "192.0.2.1/32", "192.0.2.3/32", "192.0.2.5/32"]
    );
}

#[tokio::test]
async fn a_node_that_is_cordoned_or_not_ready_is_not_used() {
    let api = FakeApi::new();
    api.put("/api/v1/nodes/worker-1", json!({"spec": {"unschedulable": true}}));
    api.put("/api/v1/nodes/worker-2", json!({"status": {"conditions": []}}));
    let nodes = read_details(&api).await.usable_nodes().unwrap();
    assert_eq!(Vec::from_iter(nodes.iter().map(|node| (node.name.as_str(), node.worker))), [("control-plane", false)]);
}

#[tokio::test]
async fn a_scenario_that_needs_a_different_cluster_is_told_each_difference() {
    let folder = tempfile::tempdir().unwrap();
    let mut plan = load_plan(folder.path(), "", "steps: [kill: leader]");
    plan.scenario.kind.kubernetes = Some("1.33.2".to_owned());
    let mut config = plan.kind_config.clone().unwrap();
    config.workers = 3;
    let details = read_details(&FakeApi::new()).await;
    let unmet = details.unmet_needs(&plan, &config, "1.34.0");
    assert!(unmet[0].starts_with("it needs a cluster of the kind config"), "{unmet:?}");
    let others = [
        "it needs 3 workers, and the cluster has 2",
        "it needs Kubernetes 1.33.2, and the cluster has 1.34.0",
        "it needs the domain cluster.local, and the cluster has example.test",
    ];
    assert_eq!(unmet[1..], others);

    config.name = "two-workers".to_owned();
    config.workers = 2;
    plan.scenario.dns.domain = "example.test".to_owned();
    assert_eq!(details.unmet_needs(&plan, &config, "1.33.7"), [""; 0]);
}
