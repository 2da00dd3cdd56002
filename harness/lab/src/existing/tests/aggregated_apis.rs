//! Runs in a cluster where an aggregated API is down.

use super::fake_api::FakeApi;
use super::fake_run::{FakeRun, assert_fails_with, config_map, load_plan, namespace};
use crate::host::Progress;
use crate::kubernetes::{
    Inventory, KubeApi, Unrestricted, delete_all_except, finalize_if_held_by_discovery, is_invalid_request,
};
use parking_lot::Mutex;
use quorate_spec::ObjectExpectation;
use serde_json::json;
use std::sync::Arc;

const DISCOVERY: &str = "/apis/aggregated.test/";
/// With only this path down, the group is discovered, but its objects cannot be listed.
const LISTS: &str = "/apis/aggregated.test/v1/namespaces";
const REPORT: &str = "/apis/aggregated.test/v1/namespaces/quorate-run/reports/weekly";
const UNLISTED: &str = "cannot list the objects of aggregated.test";

fn with_standing_namespace() -> FakeApi {
    let api = FakeApi::new();
    api.put("/api/v1/namespaces/quorate-run", json!({"metadata": {"labels": {"quorate.test/lab": "standing"}}}));
    api
}

/// Starts a run, and installs a target that creates nothing.
async fn install(api: &FakeApi) -> FakeRun {
    api.put("/api/v1/namespaces/quorate-run/pods/etcd-0", json!({}));
    let run = FakeRun::start(api).await.unwrap();
    let folder = tempfile::tempdir().unwrap();
    let plan = load_plan(folder.path(), "delete: [wait: {kind: Pod, name: etcd-0}]", "steps: [cluster: delete]");
    run.lab.install(&plan).await.unwrap();
    run
}

#[tokio::test(start_paused = true)]
async fn a_run_works_and_removes_its_namespaces() {
    for path in [DISCOVERY, LISTS, "/apis/metrics.k8s.io/"] {
        let api = FakeApi::new();
        let before = api.snapshot();
        api.set_unavailable(Some(path));
        let run = FakeRun::start(&api).await.unwrap();
        run.apply(config_map("scenarios")).await.unwrap();
        run.apply(namespace("operator")).await.unwrap();
        run.finish().await.unwrap();
        assert_eq!(api.snapshot(), before, "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_of_the_api_server_itself_must_answer() {
    let api = FakeApi::new();
    api.set_unavailable(Some("/apis/apps/"));
    assert_fails_with(FakeRun::start(&api).await, "cannot list the kinds of apps/v1");

    for (path, error) in [
        ("/apis/coordination.k8s.io/", "cannot list the kinds of coordination.k8s.io/v1"),
        ("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", "cannot list clusterrolebindings"),
    ] {
        let api = FakeApi::new();
        api.set_unavailable(Some(path));
        assert_fails_with(Inventory::take(&KubeApi::new(api.client(), Arc::new(Unrestricted))).await, error);
    }
}

#[tokio::test(start_paused = true)]
async fn the_clean_up_names_the_objects_that_it_spares_because_their_group_was_down() {
    let api = FakeApi::new();
    let kube = KubeApi::new(api.client(), Arc::new(Unrestricted));
    api.set_unavailable(Some(DISCOVERY));
    let kept = Inventory::take(&kube).await.unwrap().ids();
    api.set_unavailable(None);
    api.put(REPORT, json!({}));
    let said = Arc::new(Mutex::new(String::new()));
    let writer = said.clone();
    let progress = Progress(Arc::new(move |line: &str| writer.lock().push_str(line)));
    delete_all_except(&kube, &kept, &progress).await.unwrap();
    let said = said.lock().clone();
    assert!(said.starts_with("warning: ") && said.ends_with("Report quorate-run/weekly"), "{said}");
}

#[tokio::test(start_paused = true)]
async fn objects_that_were_hidden_at_the_start_are_not_deleted() {
    for path in [DISCOVERY, LISTS] {
        let api = with_standing_namespace();
        api.put(REPORT, json!({}));
        api.set_unavailable(Some(path));
        let run = FakeRun::start(&api).await.unwrap();
        api.set_unavailable(None);
        run.finish().await.unwrap();
        assert!(api.get(REPORT).is_some(), "{path}");
    }
}

#[tokio::test(start_paused = true)]
async fn nothing_counts_as_absent_while_a_group_that_stores_objects_is_down() {
    let api = with_standing_namespace();
    let run = install(&api).await;
    let target = run.lab.require_target().unwrap();
    for path in [DISCOVERY, LISTS] {
        api.set_unavailable(Some(path));
        assert_fails_with(target.leftovers().await, UNLISTED);
    }
    api.set_unavailable(Some("/apis/metrics.k8s.io/"));
    assert_eq!(target.leftovers().await.unwrap(), [""; 0]);

    api.set_unavailable(Some(DISCOVERY));
    api.put("/api/v1/namespaces/quorate-run/configmaps/orphan", json!({}));
    assert_eq!(target.leftovers().await.unwrap(), ["ConfigMap orphan"]);

    let anything = ObjectExpectation { namespace: Some("empty".to_owned()), ..ObjectExpectation::default() };
    let error = run.lab.api().unwrap().find(&anything).await.unwrap_err();
    assert!(is_invalid_request(&error) && error.to_string().contains(UNLISTED), "{error}");
}

#[tokio::test(start_paused = true)]
async fn an_object_that_was_hidden_before_the_cluster_was_created_is_not_blamed_on_the_target() {
    let api = with_standing_namespace();
    api.put(REPORT, json!({}));
    api.set_unavailable(Some(DISCOVERY));
    let run = install(&api).await;
    api.set_unavailable(None);
    let target = run.lab.require_target().unwrap();
    assert_fails_with(target.leftovers().await, UNLISTED);
    api.remove(REPORT);
    assert_eq!(target.leftovers().await.unwrap(), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_is_finalized_only_if_it_is_empty_and_discovery_holds_it() {
    let api = FakeApi::new();
    let path = "/api/v1/namespaces/operator";
    let finalize = async || finalize_if_held_by_discovery(&api.client(), "operator").await.unwrap();
    api.put(path, json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    assert_eq!(finalize().await, None);

    let failure = json!({"type": "NamespaceDeletionDiscoveryFailure", "status": "True", "message": "metrics"});
    api.put(path, json!({"status": {"conditions": [failure]}}));
    api.put(&format!("{path}/pods/slow"), json!({}));
    assert_eq!(finalize().await, None);
    assert!(api.get(path).is_some());

    api.remove(&format!("{path}/pods/slow"));
    assert_eq!(finalize().await.unwrap(), "metrics");
    assert_eq!(api.get(path), None);
}
