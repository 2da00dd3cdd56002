//! An operator in a namespace of its own.

use super::fake_api::FakeApi;
use super::fake_run::{FakeRun, assert_fails_with, clean, config_map, load_plan, loader, namespace};
use crate::existing::Access;
use crate::existing::details::ClusterDetails;
use crate::existing::permissions::Review;
use crate::faults::stop::Stop;
use serde_json::{Value, json};
use std::time::Duration;

const NAMESPACE: &str = "/api/v1/namespaces/operator";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/operator/deployments/manager";

fn in_operator_namespace(mut object: Value) -> Value {
    object["metadata"]["namespace"] = json!("operator");
    object
}

async fn install_operator(run: &FakeRun) -> anyhow::Result<()> {
    run.apply(namespace("operator")).await?;
    let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": "manager"}}, "template": {}});
    let deployment =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "manager"}, "spec": spec});
    run.apply(in_operator_namespace(deployment)).await
}

fn with_standing_namespace() -> FakeApi {
    let api = FakeApi::new();
    api.put(NAMESPACE, json!({"metadata": {"labels": {"quorate.test/lab": "standing"}}}));
    api
}

#[tokio::test(start_paused = true)]
async fn the_operator_is_watched_stopped_and_removed_with_its_namespace_even_after_a_crash() {
    let api = FakeApi::new();
    let before = api.snapshot();
    let mut run = FakeRun::start(&api).await.unwrap();
    // The fake server's watches report nothing, so the pod must be in the first list.
    let pod = format!("{NAMESPACE}/pods/manager-1");
    api.put(&pod, json!({"spec": {"containers": [{"name": "manager"}]}}));
    let is_seen = |run: &FakeRun| run.lab.view().pods().iter().any(|pod| pod.name == "manager-1");
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(!is_seen(&run));
    install_operator(&run).await.unwrap();
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(is_seen(&run));

    api.remove(&pod);
    run.inject(Stop::new("manager")).await.unwrap();
    assert_eq!(api.get(DEPLOYMENT).unwrap()["spec"]["replicas"], 0);
    drop(run);
    let done = clean(&api).await.unwrap();
    assert_eq!(done[..3], ["scale manager to 1", "delete the scenario's objects", "delete the namespace operator"]);
    assert_eq!(api.snapshot(), before);
}

#[tokio::test(start_paused = true)]
async fn an_existing_namespace_needs_both_the_flag_and_the_label() {
    let api = with_standing_namespace();
    let before = api.snapshot();
    let run = FakeRun::start(&api).await.unwrap();
    assert_fails_with(install_operator(&run).await, "only with `--allow-namespace operator`");
    assert_fails_with(run.apply(in_operator_namespace(config_map("a"))).await, "is outside the namespace");
    run.finish().await.unwrap();
    assert_eq!(api.snapshot(), before);

    let api = FakeApi::new();
    api.put(NAMESPACE, json!({}));
    assert_fails_with(FakeRun::start_with_namespaces(&api, &["operator"]).await, "lacks the label");
}

#[tokio::test(start_paused = true)]
async fn a_borrowed_namespace_keeps_its_objects_and_their_new_pods() {
    let api = with_standing_namespace();
    api.put(&format!("{NAMESPACE}/configmaps/users"), json!({}));
    api.put("/apis/apps/v1/namespaces/operator/replicasets/users", json!({}));
    let run = FakeRun::start_with_namespaces(&api, &["operator"]).await.unwrap();
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "users", "uid": "1"});
    let pod = json!({"metadata": {"ownerReferences": [owner]}, "spec": {"containers": [{"name": "web"}]}});
    api.put(&format!("{NAMESPACE}/pods/replacement"), pod);
    let mut expected = api.snapshot();
    expected.retain(|path, _| !path.contains("/quorate-"));

    install_operator(&run).await.unwrap();
    api.put("/apis/coordination.k8s.io/v1/namespaces/operator/leases/lock", json!({}));
    assert_fails_with(run.apply(in_operator_namespace(config_map("users"))).await, "already has ConfigMap users");
    run.finish().await.unwrap();
    assert_eq!(api.snapshot(), expected);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_someone_has_created_under_the_same_name_since_a_crash_is_left_alone() {
    for labels in [json!({}), json!({"quorate.test/lab": "standing"})] {
        let api = FakeApi::new();
        install_operator(&FakeRun::start(&api).await.unwrap()).await.unwrap();
        api.remove(NAMESPACE);
        api.put(NAMESPACE, json!({"metadata": {"labels": labels}}));
        clean(&api).await.unwrap();
        assert!(api.get(NAMESPACE).is_some() && api.get(DEPLOYMENT).is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn the_operator_stays_while_a_custom_resource_needs_it() {
    let api = FakeApi::new();
    let run = FakeRun::start(&api).await.unwrap();
    install_operator(&run).await.unwrap();
    let widget = "/apis/example.test/v1/namespaces/quorate-run/widgets/etcd";
    api.put(widget, json!({"metadata": {"finalizers": ["example.test/in-use"]}}));
    assert_fails_with(run.finish().await, "Widget quorate-run/etcd");
    assert!(api.get(DEPLOYMENT).is_some());
}

#[test]
fn a_scenario_is_skipped_unless_its_target_creates_the_namespace_or_the_flag_names_it() {
    let is_skipped = |install: &str, allowed: &[&str]| {
        let folder = tempfile::tempdir().unwrap();
        let plan = load_plan(folder.path(), &format!("install: [{install}]"), "steps: [kill: leader]");
        let access =
            Access { allowed_namespaces: allowed.iter().map(ToString::to_string).collect(), ..Access::default() };
        Review::of_plan(&plan, &loader(), &access, &ClusterDetails::default()).skip().is_some()
    };
    let object = format!("apply: {}", in_operator_namespace(config_map("a")));
    assert!(is_skipped(&object, &[]));
    assert!(is_skipped(&object, &["other"]));
    assert!(!is_skipped(&object, &["operator"]));
    assert!(!is_skipped(&format!("apply: {}, {object}", namespace("operator")), &[]));
    assert!(is_skipped(&format!("apply: {}", namespace("kube-system")), &[]));
}
