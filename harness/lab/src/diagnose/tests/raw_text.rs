//! Redaction must not change the text that a diagnosis judges, even if that text looks like a password.

use super::collecting::{
    LOG_PATH, PODS_PATH, collect, collect_pods, pod_list, running_pod, waiting_pod, with_timestamps,
};
use super::fake_etcd::{self, ETCD_0, Member};
use crate::diagnose::evidence;
use serde_json::{Value, json};
use std::collections::HashMap;

#[tokio::test]
async fn a_peer_url_loses_its_login_and_nothing_else() {
    let peer_url = "http://root:Canary-in-peer-url@etcd-0.known-word.auth-token:2380";
    let mut pod = running_pod("etcd-0", fake_etcd::start(Member { peer_url, ..ETCD_0 }).await);
    pod["spec"]["containers"][0]["env"] = json!([{"name": "ROOT_PASSWORD", "value": "known-word"}]);
    let evidence = evidence(&collect_pods(&[pod]).await);
    assert_eq!(evidence.membership[0].peer_urls, ["http://etcd-0.known-word.auth-token:2380"]);
    assert_eq!(evidence.live.members[0].peer.as_ref().unwrap().urls[0].host, "etcd-0.known-word.auth-token");
}

#[tokio::test]
async fn logs_reasons_and_the_corefile_are_redacted_only_when_they_are_serialized() {
    let error = r#"failed to get token: leases.coordination.k8s.io "x" is forbidden"#;
    let corefile = ".:53 {\n  etcd {\n    credentials root Canary-in-raw-corefile\n  }\n}\n";
    let mut member = waiting_pod("etcd-0", fake_etcd::start(ETCD_0).await, "CrashLoopBackOff");
    member["status"]["podIP"] = Value::Null;
    let operator = json!({
        "metadata": {"name": "etcd-operator", "namespace": "db"},
        "spec": {"containers": [{"name": "manager"}]},
        "status": {
            "conditions": [{"type": "PodScheduled", "status": "False", "message": error}],
            "containerStatuses": [{"name": "manager", "containerID": "containerd://2"}],
        },
    });
    let config_map = json!({"metadata": {"name": "coredns"}, "data": {"Corefile": corefile}});
    let observations = collect(HashMap::from([
        (PODS_PATH, pod_list(&[member, operator])),
        (LOG_PATH, with_timestamps(error)),
        ("/api/v1/namespaces/db/pods/etcd-operator/log", with_timestamps(error)),
        ("/api/v1/namespaces/kube-system/configmaps/coredns", config_map.to_string()),
    ]))
    .await;

    let evidence = evidence(&observations);
    let intact_lines = evidence.lines.iter().filter(|line| line.text == error);
    let sources: Vec<&str> = intact_lines.map(|line| line.source.as_str()).collect();
    assert_eq!(sources, ["etcd-operator", "etcd-operator", "etcd-0"]);
    assert_eq!(evidence.corefile.as_deref(), Some(corefile));
    let saved = serde_json::to_string(&observations).unwrap();
    assert!(!saved.contains("leases.coordination") && !saved.contains("Canary"), "{saved}");
}
