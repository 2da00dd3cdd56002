//! The collector, against a Kubernetes API in memory and an etcd on loopback.

use super::{causes, fake_etcd};
use crate::diagnose::observations::{Certificates, ObservedCluster};
use crate::diagnose::{ClusterCollector, Observations, evidence};
use crate::net::Dialer;
use crate::net::pki::Authority;
use base64::prelude::{BASE64_STANDARD, Engine};
use http::{Request, Response};
use kube::client::Body;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};

const PODS_PATH: &str = "/api/v1/namespaces/db/pods";

/// Collects the only cluster in the namespace `db`. `bodies` has the API's response for each path that exists.
async fn collect(bodies: HashMap<&'static str, String>) -> Observations {
    let api = tower::service_fn(move |request: Request<Body>| {
        let not_found = json!({"status": "Failure", "reason": "NotFound", "code": 404, "message": "not found"});
        let response = match bodies.get(request.uri().path()) {
            Some(body) => Response::builder().body(Body::from(body.clone().into_bytes())),
            None => Response::builder().status(404).body(Body::from(not_found.to_string().into_bytes())),
        };
        std::future::ready(Ok::<_, Infallible>(response.unwrap()))
    });
    let dialer = Dialer::direct(Ipv4Addr::LOCALHOST.into());
    let collector = ClusterCollector::with_dialer(kube::Client::new(api, "db"), "db", None, dialer);
    let [observations] = collector.collect().await.unwrap().try_into().unwrap();
    observations
}

fn pod_list(pod: Value) -> String {
    json!({"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": [pod]}).to_string()
}

/// Collects a pod named `etcd-0` that has both of its ports at `address`.
async fn collect_pod_at(address: SocketAddr, phase: &str, container_state: Value) -> Observations {
    let command =
        ["etcd".to_owned(), format!("--listen-client-urls={address}"), format!("--listen-peer-urls={address}")];
    let pod = json!({
        "metadata": {"name": "etcd-0", "namespace": "db"},
        "spec": {"nodeName": "worker", "containers": [{"name": "etcd", "command": command}]},
        "status": {
            "phase": phase,
            "podIP": address.ip(),
            "containerStatuses": [{"name": "etcd", "containerID": "containerd://1", "state": container_state}],
        },
    });
    collect(HashMap::from([(PODS_PATH, pod_list(pod))])).await
}

#[tokio::test]
async fn a_running_member_gives_its_revision_and_the_quota_in_its_metrics() {
    let observations = collect_pod_at(fake_etcd::start("etcd-0").await, "Running", json!({"running": {}})).await;
    let member = &evidence(&observations).live.members[0];
    assert_eq!(member.serves, Some(Ok(())));
    assert_eq!(member.second_read_revision, Some(5));
    assert_eq!(member.quota_bytes, Some(fake_etcd::QUOTA_BYTES));
    assert_eq!(causes(&observations), ["data-on-emptydir", "too-few-members"]);
}

#[tokio::test]
async fn a_member_that_answers_serves_although_the_kubelet_has_not_reported_it() {
    let creating = json!({"waiting": {"reason": "ContainerCreating"}});
    let observations = collect_pod_at(fake_etcd::start("etcd-0").await, "Pending", creating).await;
    assert_eq!(evidence(&observations).live.quorum(), Some(true));
    assert_eq!(causes(&observations), ["data-on-emptydir", "too-few-members"]);
}

#[tokio::test]
async fn another_member_at_the_old_address_of_a_pod_does_not_answer_for_that_pod() {
    let crashing = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    let observations = collect_pod_at(fake_etcd::start("etcd-1").await, "Running", crashing).await;
    let member = &evidence(&observations).live.members[0];
    assert!(member.is_failing(), "{member:?}");
    assert_eq!(member.status, None);
}

/// Returns a crashing member whose pod object has passwords in four places.
fn pod_with_passwords() -> Value {
    let container = json!({
        "name": "etcd",
        "command": [
            "etcd",
            "--advertise-client-urls=https://root:Canary-in-url@etcd-0.etcd:2379",
            "--discovery-password=Canary-in-flag",
            "--cert-file=/tls/tls.crt",
            "--key-file=/tls/tls.key",
            "--trusted-ca-file=/tls/ca.pem",
        ],
        "env": [{"name": "ETCD_ROOT_PASSWORD", "value": "Canary-in-variable"}],
        "volumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    });
    let crashing = json!({"waiting": {"reason": "CrashLoopBackOff"}});
    json!({
        "metadata": {"name": "etcd-0", "namespace": "db", "annotations": {"note": "Canary-in-annotation"}},
        "spec": {"containers": [container], "volumes": [{"name": "tls", "secret": {"secretName": "tls"}}]},
        "status": {"containerStatuses": [{"name": "etcd", "containerID": "containerd://1", "state": crashing}]},
    })
}

#[tokio::test]
async fn observations_contain_no_private_key_and_no_password() {
    let ca = Authority::new("ca").unwrap().credentials().certificate;
    // Unlike an `Authority`'s key, this key is not already known to the redaction.
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    let secret = json!({"metadata": {"name": "tls"}, "data": {
        "tls.crt": BASE64_STANDARD.encode(&ca),
        "tls.key": BASE64_STANDARD.encode(&key),
        "ca.pem": BASE64_STANDARD.encode(format!("{ca}{key}")),
        "login": BASE64_STANDARD.encode("Canary-in-secret"),
    }});
    let corefile = ".:53 {\n  etcd {\n    credentials root Canary-in-corefile\n  }\n}\n";
    let config_map = json!({"metadata": {"name": "coredns"}, "data": {"Corefile": corefile}});
    let log = format!("starting with --password=Canary-in-log\n{key}exiting");
    let log_with_times: String = log.lines().map(|line| format!("2026-01-01T00:00:00Z {line}\n")).collect();
    let observations = collect(HashMap::from([
        (PODS_PATH, pod_list(pod_with_passwords())),
        ("/api/v1/namespaces/db/pods/etcd-0/log", log_with_times),
        ("/api/v1/namespaces/db/secrets/tls", secret.to_string()),
        ("/api/v1/namespaces/kube-system/configmaps/coredns", config_map.to_string()),
    ]))
    .await;

    let saved = serde_json::to_string(&observations).unwrap();
    assert!(!saved.contains("Canary"), "{saved}");
    assert!(!saved.contains(&BASE64_STANDARD.encode("Canary-in-secret")), "{saved}");
    for line in key.lines().filter(|line| !line.starts_with("-----")) {
        assert!(!saved.contains(line), "{saved}");
    }

    // The places that held the secrets were in fact collected.
    let ObservedCluster::Kubernetes(cluster) = &observations.cluster else { panic!("{saved}") };
    let member = &cluster.members[0];
    assert_eq!(member.client_ca, Ok(Some(Certificates::from_pem(&ca))));
    assert_eq!(member.settings.client.advertised_urls[0].host, "etcd-0.etcd");
    assert!(saved.contains("exiting") && saved.contains("credentials"), "{saved}");
}
