//! The collector, against a Kubernetes API in memory and an etcd on loopback.

use super::causes;
use super::fake_etcd::{self, ETCD_0};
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

pub(super) const PODS_PATH: &str = "/api/v1/namespaces/db/pods";
pub(super) const LOG_PATH: &str = "/api/v1/namespaces/db/pods/etcd-0/log";

/// Collects the only cluster in the namespace `db`. `bodies` has the API's response for each path that exists.
pub(super) async fn collect(bodies: HashMap<&'static str, String>) -> Observations {
    let api = tower::service_fn(move |request: Request<Body>| {
        let not_found = json!({"status": "Failure", "reason": "NotFound", "code": 404, "message": "not found"});
        let response = match bodies.get(request.uri().path()) {
            Some(body) => Response::builder().body(Body::from(requested_part(body, &request).into_bytes())),
            None => Response::builder().status(404).body(Body::from(not_found.to_string().into_bytes())),
        };
        std::future::ready(Ok::<_, Infallible>(response.unwrap()))
    });
    let dialer = Dialer::direct(Ipv4Addr::LOCALHOST.into());
    let collector = ClusterCollector::with_dialer(kube::Client::new(api, "db"), "db", None, dialer);
    let [observations] = collector.collect().await.unwrap().try_into().unwrap();
    observations
}

/// Returns the last lines of `body` if the request has `tailLines`, and otherwise all of it.
fn requested_part(body: &str, request: &Request<Body>) -> String {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    let Some(count) = parameters.find_map(|parameter| parameter.strip_prefix("tailLines=")) else {
        return body.to_owned();
    };
    let lines: Vec<&str> = body.lines().collect();
    lines[lines.len().saturating_sub(count.parse().unwrap())..].join("\n")
}

pub(super) fn pod_list(pods: &[Value]) -> String {
    json!({"apiVersion": "v1", "kind": "PodList", "metadata": {}, "items": pods}).to_string()
}

pub(super) fn with_timestamps(log: &str) -> String {
    log.lines().map(|line| format!("2026-01-01T00:00:00Z {line}\n")).collect()
}

/// Returns a running pod under the Service `etcd` that has both of its ports at `address`.
pub(super) fn running_pod(name: &str, address: SocketAddr) -> Value {
    let command =
        ["etcd".to_owned(), format!("--listen-client-urls={address}"), format!("--listen-peer-urls={address}")];
    json!({
        "metadata": {"name": name, "namespace": "db"},
        "spec": {"nodeName": "worker", "subdomain": "etcd", "containers": [{"name": "etcd", "command": command}]},
        "status": {
            "phase": "Running",
            "podIP": address.ip(),
            "containerStatuses": [{"name": "etcd", "containerID": "containerd://1", "state": {"running": {}}}],
        },
    })
}

/// Like [`running_pod`], but the kubelet reports that the container waits for this reason.
pub(super) fn waiting_pod(name: &str, address: SocketAddr, reason: &str) -> Value {
    let mut pod = running_pod(name, address);
    pod["status"]["containerStatuses"][0]["state"] = json!({"waiting": {"reason": reason}});
    pod
}

pub(super) async fn collect_pods(pods: &[Value]) -> Observations {
    collect(HashMap::from([(PODS_PATH, pod_list(pods))])).await
}

#[tokio::test]
async fn a_running_member_gives_its_revision_and_the_quota_in_its_metrics() {
    let observations = collect_pods(&[running_pod("etcd-0", fake_etcd::start(ETCD_0).await)]).await;
    let member = &evidence(&observations).live.members[0];
    assert_eq!(member.serves, Some(Ok(())));
    assert_eq!(member.second_read_revision, Some(5));
    assert_eq!(member.quota_bytes, Some(fake_etcd::QUOTA_BYTES));
    assert_eq!(causes(&observations), ["data-on-emptydir", "too-few-members"]);
}

#[tokio::test]
async fn a_member_that_answers_serves_although_the_kubelet_has_not_reported_it() {
    let mut pod = waiting_pod("etcd-0", fake_etcd::start(ETCD_0).await, "ContainerCreating");
    pod["status"]["phase"] = json!("Pending");
    let observations = collect_pods(&[pod]).await;
    assert_eq!(evidence(&observations).live.quorum(), Some(true));
    assert_eq!(causes(&observations), ["data-on-emptydir", "too-few-members"]);
}

#[tokio::test]
async fn the_reason_for_a_crash_is_found_above_a_long_stack_trace() {
    let mut pod = waiting_pod("etcd-0", fake_etcd::start(ETCD_0).await, "CrashLoopBackOff");
    pod["status"]["podIP"] = Value::Null;
    let stack_trace = "main.main()\n\t/etcd/main.go:31 +0x28\n".repeat(1000);
    let log = format!("an old line\npanic: freepages: failed to get all reachable pages\n{stack_trace}");
    let observations = collect(HashMap::from([(PODS_PATH, pod_list(&[pod])), (LOG_PATH, with_timestamps(&log))])).await;
    assert_eq!(causes(&observations)[0], "member-data-corrupt");
    assert!(evidence(&observations).lines.iter().all(|line| line.text != "an old line"));
}

/// Returns a crashing member whose pod object has passwords in five places.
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
    let crashing = json!({"waiting": {"reason": "CrashLoopBackOff", "message": "bad --password=Canary-in-reason"}});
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
        "password": BASE64_STANDARD.encode("Canary-under-password-key"),
        "login": BASE64_STANDARD.encode("Canary-in-secret"),
    }});
    let corefile = ".:53 {\n  etcd {\n    credentials root Canary-in-corefile\n  }\n}\n";
    let config_map = json!({"metadata": {"name": "coredns"}, "data": {"Corefile": corefile}});
    let quoted = "tried Canary-in-variable, Canary-in-flag, Canary-in-url and Canary-under-password-key";
    let variable = r#"{"variable-name":"ETCD_DISCOVERY_PASSWORD","variable-value":"Canary-from-unread-secret"}"#;
    let log = format!("starting with --password=Canary-in-log\n{quoted}\n{variable}\n{key}exiting");
    let observations = collect(HashMap::from([
        (PODS_PATH, pod_list(&[pod_with_passwords()])),
        (LOG_PATH, with_timestamps(&log)),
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
