//! Another etcd at a pod's address must not answer for that pod.

use super::collecting::{collect_pods, running_pod, waiting_pod};
use super::fake_etcd::{self, ETCD_0, Member};
use crate::diagnose::evidence;
use serde_json::{Value, json};
use std::io::ErrorKind;
use std::net::TcpListener;

/// Returns a crashing `etcd-0`, at whose address `answering` listens. `advertised_url` is the peer URL in its flags.
async fn crashing_pod(answering: Member, advertised_url: Option<&str>) -> Value {
    let mut pod = waiting_pod("etcd-0", fake_etcd::start(answering).await, "CrashLoopBackOff");
    if let Some(url) = advertised_url {
        pod["spec"]["containers"][0]["args"] = json!(["--name=etcd-0", "--initial-advertise-peer-urls", url]);
    }
    pod
}

async fn first_pod_serves(pods: &[Value]) -> bool {
    let member = evidence(&collect_pods(pods).await).live.members.remove(0);
    assert_eq!(member.status.is_none(), member.is_failing(), "{member:?}");
    !member.is_failing()
}

#[tokio::test]
async fn a_member_with_the_same_name_in_another_namespace_or_service_does_not_answer_for_a_pod() {
    for advertised_url in [Some(ETCD_0.peer_url), None] {
        assert!(first_pod_serves(&[crashing_pod(ETCD_0, advertised_url).await]).await);
        for peer_url in ["http://etcd-0.etcd.db2.svc:2380", "http://etcd-0.other.db.svc:2380"] {
            let pod = crashing_pod(Member { peer_url, ..ETCD_0 }, advertised_url).await;
            assert!(!first_pod_serves(&[pod]).await, "{peer_url}");
        }
    }
}

#[tokio::test]
async fn a_member_that_advertises_the_pods_address_needs_the_pods_member_name_too() {
    let peer_url = "http://127.0.0.1:2380";
    let own = Member { peer_url, ..ETCD_0 };
    assert!(first_pod_serves(&[crashing_pod(own, Some(peer_url)).await]).await);
    assert!(!first_pod_serves(&[crashing_pod(Member { name: "etcd-1", ..own }, Some(peer_url)).await]).await);
}

#[tokio::test]
async fn an_answer_is_discarded_if_it_has_a_running_siblings_member_id_or_another_cluster_id() {
    let serves_beside = async |sibling: Member| {
        let sibling = running_pod("etcd-1", fake_etcd::start(sibling).await);
        first_pod_serves(&[crashing_pod(ETCD_0, None).await, sibling]).await
    };
    let sibling = Member { name: "etcd-1", peer_url: "http://etcd-1.etcd.db.svc:2380", id: 8, ..ETCD_0 };
    assert!(serves_beside(sibling).await);
    assert!(!serves_beside(Member { id: ETCD_0.id, ..sibling }).await);
    assert!(!serves_beside(Member { cluster_id: 10, ..sibling }).await);
}

#[tokio::test]
async fn an_address_that_may_belong_to_another_pod_is_not_dialled() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();

    let mut on_host_network = waiting_pod("etcd-0", address, "ContainerCreating");
    on_host_network["spec"]["hostNetwork"] = json!(true);
    let mut terminating = waiting_pod("etcd-0", address, "CrashLoopBackOff");
    terminating["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    let mut ended = running_pod("etcd-0", address);
    ended["status"]["phase"] = json!("Failed");
    let mut ended_and_terminating = ended.clone();
    ended_and_terminating["metadata"] = terminating["metadata"].clone();

    for pod in [on_host_network, terminating, ended, ended_and_terminating] {
        assert!(!first_pod_serves(std::slice::from_ref(&pod)).await, "{pod}");
        assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock, "{pod}");
    }
}
