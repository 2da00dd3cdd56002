//! What a running scenario is kept from doing to the user's cluster, whichever flags it has.

use super::fake_api::{CLUSTER_ROLES, CRDS, FakeApi};
use super::fake_run::{FakeRun, assert_fails_with, config_map, rbac_object, widget_crd};
use crate::faults::stop::Stop;
use crate::faults::taint::TaintNodes;
use quorate_spec::{Nodes, Patch, Taint, TaintEffect};
use serde_json::json;

fn patch_of(kind: &str, namespace: Option<&str>, name: &str) -> Patch {
    Patch {
        kind: kind.to_owned(),
        name: name.to_owned(),
        namespace: namespace.map(str::to_owned),
        merge: Default::default(),
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_outside_the_namespace_cannot_be_applied_patched_or_deleted() {
    let api = FakeApi::new();
    api.put("/api/v1/namespaces/shop/configmaps/prices", json!({}));
    let run = FakeRun::start(&api).await.unwrap();
    let before = api.snapshot();
    let objects = run.lab.api().unwrap();
    let refusal = "is outside the namespace quorate-run";

    let mut in_other_namespace = config_map("prices");
    in_other_namespace["metadata"]["namespace"] = json!("shop");
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker-1"}});
    let own_namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "quorate-run"}});
    for object in [in_other_namespace, node, own_namespace] {
        assert_fails_with(run.apply(object.clone()).await, refusal);
        assert_fails_with(objects.delete(&[object]).await, refusal);
    }
    let change = json!({"data": {"a": "b"}});
    assert_fails_with(objects.patch(&patch_of("ConfigMap", Some("shop"), "prices"), change.clone()).await, refusal);
    assert_fails_with(objects.patch(&patch_of("ConfigMap", Some("quorate-lab"), "journal"), change).await, refusal);
    assert_eq!(api.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_role_can_be_changed_only_if_the_run_has_created_it() {
    let api = FakeApi::new();
    api.put(&format!("{CLUSTER_ROLES}/users"), json!({}));
    let before = api.snapshot();
    let run = FakeRun::start(&api).await.unwrap();
    let objects = run.lab.api().unwrap();

    let refusal = "the cluster already has ClusterRole users";
    assert_fails_with(run.apply(rbac_object("ClusterRole", "users")).await, refusal);
    assert_fails_with(objects.delete(&[rbac_object("ClusterRole", "users")]).await, refusal);

    run.apply(rbac_object("ClusterRole", "targets")).await.unwrap();
    let own_role = patch_of("ClusterRole.rbac.authorization.k8s.io", None, "targets");
    objects.patch(&own_role, json!({"rules": []})).await.unwrap();
    run.finish().await.unwrap();
    assert_eq!(api.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_crd_that_the_cluster_has_is_used_unchanged_and_kept() {
    let api = FakeApi::new();
    api.put(&format!("{CRDS}/widgets.example.test"), json!({"spec": {"group": "the user's version"}}));
    let before = api.snapshot();
    let run = FakeRun::start(&api).await.unwrap();
    let objects = run.lab.api().unwrap();

    run.apply(widget_crd()).await.unwrap();
    objects.delete(&[widget_crd()]).await.unwrap();
    let patch = patch_of("CustomResourceDefinition", None, "widgets.example.test");
    assert_fails_with(objects.patch(&patch, json!({"spec": null})).await, "Quorate did not create");
    run.finish().await.unwrap();
    assert_eq!(api.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn a_target_cannot_have_both_the_users_crd_and_a_cluster_role_binding() {
    let binding = rbac_object("ClusterRoleBinding", "operator");
    for (first, second) in [(widget_crd(), binding.clone()), (binding, widget_crd())] {
        let api = FakeApi::new();
        api.put(&format!("{CRDS}/widgets.example.test"), json!({}));
        let run = FakeRun::start(&api).await.unwrap();
        run.apply(first).await.unwrap();
        let before = api.snapshot();
        assert_fails_with(run.apply(second).await, "would let the target act on your own objects");
        assert_eq!(api.snapshot(), before);
    }
}

#[tokio::test(start_paused = true)]
async fn a_new_crd_is_kept_if_someone_else_has_begun_to_use_it() {
    let api = FakeApi::new();
    let run = FakeRun::start(&api).await.unwrap();
    run.apply(widget_crd()).await.unwrap();
    api.put("/apis/example.test/v1/namespaces/shop/widgets/users", json!({}));
    run.finish().await.unwrap();
    assert!(api.get(&format!("{CRDS}/widgets.example.test")).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_node_that_someone_else_has_cordoned_is_not_drained_and_stays_cordoned() {
    let api = FakeApi::new();
    let mut run = FakeRun::start(&api).await.unwrap();
    api.put("/api/v1/nodes/worker-1", json!({"spec": {"unschedulable": true}}));
    assert_fails_with(run.drain("worker-1").await, "someone else has already cordoned worker-1");
    run.lab.require_nodes().unwrap().set_cordoned("worker-1", false).await.unwrap();
    run.finish().await.unwrap();
    assert_eq!(api.get("/api/v1/nodes/worker-1").unwrap()["spec"]["unschedulable"], true);
}

#[tokio::test(start_paused = true)]
async fn a_drain_evicts_no_pod_of_the_users_and_can_be_repeated() {
    let api = FakeApi::new();
    let users_pod = "/api/v1/namespaces/shop/pods/web";
    api.put(users_pod, json!({"spec": {"nodeName": "worker-1", "containers": []}}));
    let mut run = FakeRun::start(&api).await.unwrap();
    run.drain("worker-1").await.unwrap();
    run.drain("worker-1").await.unwrap();
    let nodes = run.lab.require_nodes().unwrap();
    assert_eq!(nodes.evict_pods("worker-1", Default::default()).await.unwrap(), [""; 0]);
    assert!(!nodes.is_rolled("worker-1").await.unwrap());
    assert!(api.get(users_pod).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_node_keeps_a_taint_that_it_had_before_the_run() {
    let api = FakeApi::new();
    api.put("/api/v1/nodes/worker-1", json!({"spec": {"taints": [{"key": "full", "effect": "NoSchedule"}]}}));
    let before = api.snapshot();
    let mut run = FakeRun::start(&api).await.unwrap();
    let taint = Taint { nodes: Nodes::All, key: "full".to_owned(), effect: TaintEffect::NoSchedule };
    run.inject(TaintNodes::new(&taint)).await.unwrap();
    run.finish().await.unwrap();
    assert_eq!(api.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn only_a_worker_may_be_stopped_or_cut_off() {
    let run = FakeRun::start(&FakeApi::new()).await.unwrap();
    let nodes = run.lab.require_nodes().unwrap();
    nodes.check_may_lose("worker-1").unwrap();
    assert_fails_with(nodes.check_may_lose("control-plane"), "control-plane is not a worker");
    assert_fails_with(nodes.check_may_lose("unknown"), "unknown is not a worker");
}

#[tokio::test(start_paused = true)]
async fn a_deployment_of_the_users_cannot_be_stopped() {
    let api = FakeApi::new();
    api.put("/apis/apps/v1/namespaces/shop/deployments/web", json!({}));
    let mut run = FakeRun::start(&api).await.unwrap();
    assert_fails_with(run.inject(Stop::new("web")).await, "there is no Deployment `web`");
}

#[tokio::test(start_paused = true)]
async fn a_namespace_without_quorates_label_is_not_used() {
    let api = FakeApi::new();
    api.put("/api/v1/namespaces/quorate-lab", json!({}));
    let before = api.snapshot();
    assert_fails_with(FakeRun::start(&api).await, "the namespace quorate-lab is not Quorate's");
    assert_eq!(api.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn namespaces_that_the_user_has_prepared_keep_their_earlier_objects() {
    let api = FakeApi::new();
    for namespace in ["quorate-lab", "quorate-run"] {
        api.put(
            &format!("/api/v1/namespaces/{namespace}"),
            json!({"metadata": {"labels": {"quorate.test/lab": "kept"}}}),
        );
    }
    api.put("/api/v1/namespaces/quorate-run/configmaps/users", json!({}));
    api.put("/api/v1/namespaces/quorate-run/endpoints/users", json!({}));
    let leases = "/apis/coordination.k8s.io/v1/namespaces/quorate-run/leases";
    api.put(&format!("{leases}/users"), json!({}));
    let before = api.snapshot();
    let run = FakeRun::start(&api).await.unwrap();
    api.put(&format!("{leases}/operator-lock"), json!({}));
    run.apply(config_map("scenarios")).await.unwrap();
    run.finish().await.unwrap();
    assert_eq!(api.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn the_check_for_leftovers_is_whole_only_if_the_target_cannot_reach_beyond_its_namespaces() {
    let reason_after = async |api: &FakeApi, objects: &[serde_json::Value]| {
        let run = FakeRun::start(api).await.unwrap();
        run.lab.api().unwrap().apply(objects).await.unwrap();
        let reason = run.lab.require_target().unwrap().why_leftovers_may_be_unseen().await.unwrap();
        run.finish().await.unwrap();
        reason.unwrap_or_default()
    };
    let widget = json!({"apiVersion": "example.test/v1", "kind": "Widget", "metadata": {"name": "etcd"}});
    let api = FakeApi::new();
    assert_eq!(reason_after(&api, &[widget_crd(), widget.clone()]).await, "");
    assert!(reason_after(&api, &[rbac_object("ClusterRoleBinding", "operator")]).await.contains("ClusterRoleBinding"));
    api.put(&format!("{CRDS}/widgets.example.test"), json!({}));
    assert!(reason_after(&api, &[widget_crd(), widget.clone()]).await.contains("an operator of yours"));
    assert!(reason_after(&api, &[widget]).await.contains("an operator of yours"));
    api.put("/api/v1/namespaces/quorate-run", json!({"metadata": {"labels": {"quorate.test/lab": "standing"}}}));
    assert!(reason_after(&api, &[config_map("own")]).await.contains("prepared namespace"));
}

#[test]
fn a_drain_waits_for_as_long_as_the_scenario_lets_a_member_take() {
    let folder = tempfile::tempdir().unwrap();
    let seconds = |keys: &str, give_up_after: Option<u64>| {
        let plan = super::fake_run::load_plan(folder.path(), "", keys);
        crate::backend::EvictionLimits::for_plan(&plan, give_up_after.map(std::time::Duration::from_secs))
            .fail_after
            .as_secs()
    };
    assert_eq!(seconds("steps: [expect: {quorum: true, within: 90s}]", None), 180);
    assert_eq!(seconds("steps: [expect: {quorum: true, within: 7m}]", None), 420);
    assert_eq!(seconds("etcd: {ready-within: 5m}\nsteps: [kill: leader]", None), 300);
    assert_eq!(seconds("steps: [kill: leader]", Some(200)), 380);
}
