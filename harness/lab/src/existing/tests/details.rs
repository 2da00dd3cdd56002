//! What Quorate learns about a cluster when it connects.

use super::fake_api::FakeApi;
use super::fake_run::{FakeRun, assert_fails_with, load_plan, loader, read_details};
use crate::existing::Access;
use crate::existing::permissions::Review;
use quorate_spec::Nodes;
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

#[tokio::test(start_paused = true)]
async fn a_schedulable_control_plane_is_a_worker_that_is_never_stopped() {
    let api = FakeApi::new();
    api.put("/api/v1/nodes/control-plane", json!({"spec": {"taints": []}}));
    let folder = tempfile::tempdir().unwrap();
    let mut plan = load_plan(folder.path(), "", "steps: [kill: leader]");
    plan.scenario.dns.domain = "example.test".to_owned();
    let mut config = plan.kind_config.clone().unwrap();
    config.name = "three".to_owned();
    config.workers = 3;
    assert_eq!(read_details(&api).await.unmet_needs(&plan, &config, "1.34.0"), [""; 0]);

    let mut run = FakeRun::start(&api).await.unwrap();
    run.drain("control-plane").await.unwrap();
    let nodes = run.lab.require_nodes().unwrap();
    let names = |which| Vec::from_iter(nodes.list(which).unwrap().into_iter().map(|node| node.name));
    assert_eq!(names(Nodes::Workers), ["worker-1", "worker-2", "control-plane"]);
    assert_eq!(names(Nodes::ControlPlane), ["control-plane"]);
    assert_fails_with(nodes.check_may_lose("control-plane"), "not a worker outside the control plane");
}

#[tokio::test]
async fn if_every_worker_is_a_control_plane_its_flags_still_apply() {
    let api = FakeApi::new();
    for (node, role) in [("worker-1", "master"), ("worker-2", "etcd")] {
        let labels = json!({format!("node-role.kubernetes.io/{role}"): "true"});
        api.put(&format!("/api/v1/nodes/{node}"), json!({"metadata": {"labels": labels}}));
    }
    let details = read_details(&api).await;
    let access = Access { kind_cluster: Some("kind".to_owned()), ..Access::default() };
    for (step, reason) in [
        ("exec: {command: [ls], node: workers}", "needs `--allow-programs`"),
        ("drain: leader", "needs `--allow-drains`"),
        ("stop-node: leader", "every worker is also a control-plane node"),
        ("cut-node: leader", "every worker is also a control-plane node"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let plan = load_plan(folder.path(), "", &format!("steps: [{step}]"));
        let skip = Review::of_plan(&plan, &loader(), &access, &details).skip();
        assert!(skip.as_ref().is_some_and(|skip| skip.contains(reason)), "{step}: {skip:?}");
    }
}

#[tokio::test]
async fn a_lone_control_plane_must_be_tainted_for_control_plane_only_but_not_for_one_node() {
    let api = FakeApi::new();
    api.remove("/api/v1/nodes/worker-1");
    api.remove("/api/v1/nodes/worker-2");
    let tainted = read_details(&api).await;
    api.put("/api/v1/nodes/control-plane", json!({"spec": {"taints": []}}));
    let untainted = read_details(&api).await;

    let folder = tempfile::tempdir().unwrap();
    let mut plan = load_plan(folder.path(), "", "steps: [kill: leader]");
    plan.scenario.dns.domain = "example.test".to_owned();
    let mut config = plan.kind_config.clone().unwrap();
    config.workers = 0;
    config.name = "control-plane-only".to_owned();
    assert_eq!(tainted.unmet_needs(&plan, &config, "1.34.0"), [""; 0]);
    assert_eq!(untainted.unmet_needs(&plan, &config, "1.34.0"), ["it needs 0 workers, and the cluster has 1"]);
    config.name = "one-node".to_owned();
    assert_eq!(untainted.unmet_needs(&plan, &config, "1.34.0"), [""; 0]);
}
