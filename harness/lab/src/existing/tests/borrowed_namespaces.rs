//! The user's own objects in a namespace that `--allow-namespace` names.

use super::fake_api::{FakeApi, JOURNAL};
use super::fake_run::{FakeRun, assert_fails_with, clean, config_map};
use serde_json::{Value, json};

const NAMESPACE: &str = "/api/v1/namespaces/operator";
const APPS: &str = "/apis/apps/v1/namespaces/operator";

fn with_standing_namespace() -> FakeApi {
    let api = FakeApi::new();
    api.put(NAMESPACE, json!({"metadata": {"labels": {"quorate.test/lab": "standing"}}}));
    api
}

async fn borrow(api: &FakeApi) -> FakeRun {
    FakeRun::start_with_namespaces(api, &["operator"]).await.unwrap()
}

fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "operator"}})
}

fn owned_by(kind: &str, name: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name}]}})
}

#[tokio::test(start_paused = true)]
async fn an_object_named_default_is_protected_if_it_is_the_users_and_deleted_if_it_is_the_scenarios() {
    let api = with_standing_namespace();
    let users = format!("{NAMESPACE}/configmaps/default");
    api.put(&users, json!({}));
    let run = borrow(&api).await;
    for (kind, name) in [("ConfigMap", "default"), ("ConfigMap", "kube-root-ca.crt"), ("ServiceAccount", "default")] {
        assert_fails_with(run.apply(object("v1", kind, name)).await, &format!("already has {kind} {name}"));
    }
    run.apply(object("apps/v1", "ReplicaSet", "default")).await.unwrap();
    run.apply(config_map("kube-root-ca.crt")).await.unwrap();
    run.apply(json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}})).await.unwrap();
    run.finish().await.unwrap();
    assert!(api.get(&users).is_some());
    assert_eq!(api.get(&format!("{APPS}/replicasets/default")), None);
}

#[tokio::test(start_paused = true)]
async fn a_journal_that_does_not_record_objects_named_default_spares_them() {
    let api = with_standing_namespace();
    drop(borrow(&api).await);
    let entries = json!([{"namespace": {"name": "operator", "kept": []}}]);
    api.put(JOURNAL, json!({"data": {"undos": entries.to_string()}}));
    let [users, scenarios] = ["default", "new"].map(|name| format!("{NAMESPACE}/configmaps/{name}"));
    api.put(&users, json!({}));
    api.put(&scenarios, json!({}));
    clean(&api).await.unwrap();
    assert!(api.get(&users).is_some());
    assert_eq!(api.get(&scenarios), None);
}

#[tokio::test(start_paused = true)]
async fn no_object_of_a_group_that_was_down_at_the_start_is_changed() {
    let api = with_standing_namespace();
    api.set_unavailable(Some("/apis/aggregated.test/"));
    let run = borrow(&api).await;
    api.set_unavailable(None);
    assert_fails_with(run.apply(object("aggregated.test/v1", "Report", "weekly")).await, "did not answer");
}

#[tokio::test(start_paused = true)]
async fn a_drain_evicts_only_the_scenarios_pods() {
    let api = with_standing_namespace();
    api.put(&format!("{NAMESPACE}/pods/bare"), json!({}));
    api.put(&format!("{APPS}/deployments/web"), json!({}));
    let run = borrow(&api).await;
    api.put(&format!("{APPS}/replicasets/web-2"), owned_by("Deployment", "web"));
    api.put(&format!("{NAMESPACE}/pods/web-2-a"), owned_by("ReplicaSet", "web-2"));
    // The fake server ignores field selectors, so every pod is on every node.
    let nodes = run.lab.require_nodes().unwrap();
    assert!(!nodes.is_rolled("worker-1").await.unwrap());
    assert!(nodes.evict_pods("worker-1", Default::default()).await.is_ok_and(|evicted| evicted.is_empty()));

    api.put(&format!("{NAMESPACE}/pods/manager"), json!({}));
    assert!(nodes.is_rolled("worker-1").await.unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_pending_claim_of_the_users_matters_only_if_a_pod_of_the_scenario_waits_for_it() {
    let api = with_standing_namespace();
    let put = |path: &str, fields: Value| api.put(&format!("{NAMESPACE}/{path}"), fields);
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    let pod = json!({"spec": {"containers": [{"name": "main"}], "volumes": [volume]}});
    put("pods/users", pod.clone());
    put("persistentvolumeclaims/data", json!({"metadata": {"uid": "claim"}, "spec": {}}));
    let message = "no storage class is set";
    put("events/event", json!({"involvedObject": {"uid": "claim"}, "reason": "FailedBinding", "message": message}));
    let run = borrow(&api).await;
    run.lab.check_health(&[]).await.unwrap();

    put("pods/manager", pod);
    assert_fails_with(run.lab.check_health(&[]).await, "manager cannot get a volume");
}
