//! Deleting an operator and its objects, in a user's cluster and in Quorate's own.

use super::fake_api::FakeApi;
use super::fake_run::{FakeRun, assert_fails_with, no_docker};
use crate::kubernetes::{Inventory, KubeApi, Unrestricted, delete_all_except};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

const API_SERVICES: &str = "/apis/apiregistration.k8s.io/v1/apiservices";
const OPERATOR: &str = "/apis/apps/v1/namespaces/quorate-run/deployments/operator";
const WIDGET: &str = "/apis/example.test/v1/namespaces/quorate-run/widgets/backup";
const CONFIG_MAP: &str = "/api/v1/namespaces/quorate-run/configmaps/settings";

fn owned_with_finalizer() -> Value {
    let owner = json!({"apiVersion": "example.test/v1", "kind": "Widget", "name": "gone", "uid": "gone"});
    json!({"metadata": {"finalizers": ["example.test/in-use"], "ownerReferences": [owner]}})
}

async fn own_cluster(api: &FakeApi) -> (KubeApi, Inventory) {
    let kube = KubeApi::new(api.client(), Arc::new(Unrestricted));
    let initial = Inventory::take(&kube).await.unwrap();
    (kube, initial)
}

#[tokio::test(start_paused = true)]
async fn an_api_service_that_the_server_manages_is_neither_deleted_nor_missed() {
    let api = FakeApi::new();
    let automanaged = json!({"metadata": {"labels": {"kube-aggregator.kubernetes.io/automanaged": "true"}}});
    let [earlier, registered, targets] =
        ["earlier", "registered", "targets"].map(|name| format!("{API_SERVICES}/{name}"));
    api.put(&earlier, automanaged.clone());
    let (kube, initial) = own_cluster(&api).await;
    api.remove(&earlier);
    api.put(&registered, automanaged);
    api.put(&targets, json!({}));

    delete_all_except(&kube, &initial.ids(), &no_docker().progress).await.unwrap();
    initial.check_unchanged_in(&Inventory::take(&kube).await.unwrap()).unwrap();
    assert!(api.get(&registered).is_some());
    assert_eq!(api.get(&targets), None);
}

#[tokio::test(start_paused = true)]
async fn the_operator_stays_until_it_has_removed_its_finalizer_from_any_object() {
    for path in [WIDGET, CONFIG_MAP] {
        let api = FakeApi::new();
        let run = FakeRun::start(&api).await.unwrap();
        api.put(OPERATOR, json!({}));
        api.put(path, owned_with_finalizer());
        let (finished, ()) = tokio::join!(run.finish(), async {
            tokio::time::sleep(Duration::from_secs(40)).await;
            assert!(api.get(OPERATOR).is_some(), "{path}");
            api.remove(path);
        });
        finished.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_finalizer_that_nobody_removes_is_dropped_in_quorates_own_cluster() {
    let api = FakeApi::new();
    let before = api.snapshot();
    let (kube, initial) = own_cluster(&api).await;
    api.put(OPERATOR, json!({}));
    api.put(WIDGET, owned_with_finalizer());
    delete_all_except(&kube, &initial.ids(), &no_docker().progress).await.unwrap();
    assert_eq!(api.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn in_a_users_cluster_that_finalizer_is_named_and_keeps_its_operator() {
    let api = FakeApi::new();
    let run = FakeRun::start(&api).await.unwrap();
    api.put(OPERATOR, json!({}));
    api.put(WIDGET, owned_with_finalizer());
    assert_fails_with(run.finish().await, "Widget quorate-run/backup (finalizers: example.test/in-use)");
    assert!(api.get(OPERATOR).is_some() && api.get(WIDGET).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_pod_or_a_claim_that_waits_for_one_does_not_keep_the_pods_owner_for_ever() {
    let claim_finalizers = json!(["example.test/in-use", "kubernetes.io/pvc-protection"]);
    for (path, finalizers) in
        [("pods/etcd-0", json!(["example.test/in-use"])), ("persistentvolumeclaims/data", claim_finalizers)]
    {
        let api = FakeApi::new();
        let run = FakeRun::start(&api).await.unwrap();
        let path = format!("/api/v1/namespaces/quorate-run/{path}");
        api.put(OPERATOR, json!({}));
        api.put(&path, json!({"metadata": {"finalizers": finalizers}}));
        let (finished, ()) = tokio::join!(run.finish(), async {
            tokio::time::sleep(Duration::from_secs(40)).await;
            assert_eq!(api.get(OPERATOR), None, "{path}");
            api.remove(&path);
        });
        finished.unwrap();
    }
}
