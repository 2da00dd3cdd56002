//! A cluster that lacks the StorageClass that a target needs.

use super::fake_api::FakeApi;
use super::fake_run::{FakeRun, assert_fails_with};
use anyhow::Result;
use serde_json::{Value, json};

const NO_CLASS: (&str, &str) =
    ("FailedBinding", "no persistent volumes available for this claim and no storage class is set");

/// Checks the lab's health while a pod uses `used_claim`, and the claim `data` has this spec and this event.
async fn check_health(used_claim: &str, spec: Value, (reason, message): (&str, &str)) -> Result<()> {
    let api = FakeApi::new();
    let run = FakeRun::start(&api).await.unwrap();
    let put = |path: &str, fields| api.put(&format!("/api/v1/namespaces/quorate-run/{path}"), fields);
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": used_claim}});
    put("pods/etcd-0", json!({"spec": {"containers": [{"name": "etcd"}], "volumes": [volume]}}));
    put("persistentvolumeclaims/data", json!({"metadata": {"uid": "claim"}, "spec": spec}));
    put("events/event", json!({"involvedObject": {"uid": "claim"}, "reason": reason, "message": message}));
    run.lab.check_health(&[]).await
}

#[tokio::test(start_paused = true)]
async fn a_missing_class_is_the_labs_problem() {
    assert_fails_with(check_health("data", json!({}), NO_CLASS).await, "the cluster has no default StorageClass");
    let not_found = ("ProvisioningFailed", r#"storageclass.storage.k8s.io "fast" not found"#);
    let named = check_health("data", json!({"storageClassName": "fast"}), not_found).await;
    assert_fails_with(named, "the cluster has no StorageClass fast");
}

#[tokio::test(start_paused = true)]
async fn any_other_claim_does_not_excuse_the_target() {
    check_health("data", json!({"volumeName": "prepared"}), NO_CLASS).await.unwrap();
    check_health("data", json!({"storageClassName": ""}), NO_CLASS).await.unwrap();
    check_health("other", json!({}), NO_CLASS).await.unwrap();
    check_health("data", json!({"storageClassName": "fast"}), ("WaitForFirstConsumer", "")).await.unwrap();
}
