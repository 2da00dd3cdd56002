//! Members that need a login, and who is sent the password.

use super::causes;
use super::collecting::{PODS_PATH, collect, collect_pods, pod_list, running_pod, waiting_pod};
use super::fake_etcd::{self, Auth, ETCD_0, Member};
use crate::diagnose::{ClusterReport, Endpoints, KnownLogin, Observations, evidence};
use crate::net::pki::{Authority, Credentials};
use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;
use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

const PASSWORD: &str = "Canary-root-login";

fn with(auth: Auth) -> Member {
    let auth: &'static Auth = Box::leak(Box::new(auth));
    Member { auth: Some(auth), ..ETCD_0 }
}

fn with_auth(guards_status: bool) -> Member {
    with(Auth { is_enabled: true, password: PASSWORD, guards_status, ..Auth::default() })
}

fn passwords_sent_to(member: Member) -> usize {
    member.auth.unwrap().logins.load(Ordering::Relaxed)
}

fn flags(url: String, password: Option<&str>) -> Endpoints {
    let login = password.map(|password| KnownLogin::new("root", password, "`--user`"));
    Endpoints { urls: vec![url], login, ..Endpoints::default() }
}

/// Starts a member whose peer URL has another address than its endpoint, so that its peer port is not dialled.
async fn start_endpoint(member: Member) -> SocketAddr {
    fake_etcd::start(Member { peer_url: "http://192.0.2.1:2380", ..member }).await
}

async fn diagnose(member: Member, password: Option<&str>) -> Observations {
    flags(format!("http://{}", start_endpoint(member).await), password).collect().await.unwrap()
}

/// Returns the reasons for all blocked checks.
fn blocked(observations: &Observations) -> String {
    let checks = ClusterReport::new(observations).unchecked.into_iter();
    checks.filter(|check| check.blocked).map(|check| check.why).collect::<Vec<_>>().join("\n")
}

fn revision(observations: &Observations) -> Option<i64> {
    evidence(observations).live.members[0].second_read_revision
}

/// Returns the address of a TLS proxy that serves `credentials` in front of `backend`.
async fn start_tls_proxy(backend: SocketAddr, credentials: &Credentials) -> SocketAddr {
    let certificate = CertificateDer::from_pem_slice(credentials.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(credentials.key.as_bytes()).unwrap();
    let builder = ServerConfig::builder_with_provider(default_provider().into()).with_safe_default_protocol_versions();
    let config = builder.unwrap().with_no_client_auth().with_single_cert(vec![certificate], key).unwrap();
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let accept = acceptor.accept(stream);
            tokio::spawn(async move {
                let mut client = accept.await?;
                let mut server = TcpStream::connect(backend).await?;
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    address
}

#[tokio::test]
async fn the_right_login_leaves_no_check_blocked() {
    for guards_status in [true, false] {
        let observations = diagnose(with_auth(guards_status), Some(PASSWORD)).await;
        assert_eq!(blocked(&observations), "");
        assert_eq!(revision(&observations), Some(5));
    }
}

#[tokio::test]
async fn a_missing_or_wrong_login_blocks_a_check_and_is_no_fault() {
    for guards_status in [true, false] {
        for (password, reason) in [(None, "needs a login"), (Some("Canary-wrong"), "rejected the user name")] {
            let observations = diagnose(with_auth(guards_status), password).await;
            let why = blocked(&observations);
            assert!(why.contains(reason) && why.contains("`--user`"), "{why}");
            assert!(causes(&observations).iter().all(|cause| cause == "too-few-members"));
            assert!(!serde_json::to_string(&observations).unwrap().contains("Canary"));
        }
    }
}

#[tokio::test]
async fn a_member_that_refuses_nothing_is_sent_no_password() {
    let member = with(Auth::default());
    assert_eq!(blocked(&diagnose(member, Some(PASSWORD)).await), "");
    assert_eq!(passwords_sent_to(member), 0);
}

#[tokio::test]
async fn a_leaderless_endpoint_that_hides_the_member_list_does_not_prove_a_lost_quorum() {
    let member = Member { has_leader: false, ..with_auth(true) };
    let (without_login, with_login) = tokio::join!(diagnose(member, None), diagnose(member, Some(PASSWORD)));
    for observations in [without_login, with_login] {
        assert_eq!(causes(&observations), ["member-not-serving"]);
        assert_eq!(evidence(&observations).live.quorum(), None);
    }
}

#[tokio::test]
async fn a_lost_quorum_is_found_without_a_login_if_the_member_list_or_the_pods_give_the_size() {
    let lists_members = Member { has_leader: false, ..with_auth(false) };
    let hides_members = Member { has_leader: false, ..with_auth(true) };
    let pods = [running_pod("etcd-0", fake_etcd::start(hides_members).await)];
    let (by_endpoint, by_pod) = tokio::join!(diagnose(lists_members, None), collect_pods(&pods));
    for observations in [by_endpoint, by_pod] {
        assert_eq!(evidence(&observations).live.quorum(), Some(false));
        assert!(causes(&observations).contains(&"no-quorum".to_owned()));
    }
}

#[tokio::test]
async fn the_password_is_not_sent_in_plain_text_to_an_https_endpoint() {
    let member = with_auth(true);
    let endpoints = flags(format!("https://{}", start_endpoint(member).await), Some(PASSWORD));
    let why = blocked(&Endpoints { unverified: true, ..endpoints }.collect().await.unwrap());
    assert!(why.contains("the password was not sent"), "{why}");
    assert_eq!(passwords_sent_to(member), 0);
}

#[tokio::test]
async fn over_tls_the_password_is_sent_only_if_the_certificate_is_verified_or_the_user_waives_that() {
    let issuer = Authority::new("ca").unwrap();
    let stranger = Authority::new("ca").unwrap();
    let cases = [
        (Some(&issuer), "127.0.0.1", false, 1),
        (None, "127.0.0.1", true, 1),
        (None, "127.0.0.1", false, 0),
        (Some(&stranger), "127.0.0.1", false, 0),
        (Some(&issuer), "other.test", false, 0),
    ];
    for (index, (ca, name, unverified, expected)) in cases.into_iter().enumerate() {
        let member = with_auth(true);
        let credentials = issuer.issue("etcd-0", vec![name.to_owned()], &Default::default()).unwrap();
        let address = start_tls_proxy(start_endpoint(member).await, &credentials).await;
        let ca_file = tempfile::NamedTempFile::new().unwrap();
        let ca = ca.map(|ca| {
            std::fs::write(ca_file.path(), ca.credentials().certificate).unwrap();
            ca_file.path().to_owned()
        });
        let endpoints = Endpoints { ca, unverified, ..flags(format!("https://{address}"), Some(PASSWORD)) };
        let why = blocked(&endpoints.collect().await.unwrap());
        assert_eq!(passwords_sent_to(member), expected, "case {index}: {why}");
        assert_eq!(why.contains("the password was not sent"), expected == 0, "case {index}: {why}");
    }
}

#[tokio::test]
async fn the_root_password_is_found_through_a_pods_variable_or_mounted_file() {
    let variable =
        json!({"name": "ETCD_ROOT_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "auth", "key": "root"}}});
    let file = json!({"name": "ETCD_ROOT_PASSWORD_FILE", "value": "/secrets/root"});
    let secret =
        json!({"metadata": {"name": "auth"}, "data": {"root": BASE64_STANDARD.encode(format!("{PASSWORD}\n"))}});
    for source in [variable, file] {
        let mut pod = running_pod("etcd-0", fake_etcd::start(with_auth(true)).await);
        pod["spec"]["containers"][0]["env"] = json!([source]);
        pod["spec"]["containers"][0]["volumeMounts"] = json!([{"name": "auth", "mountPath": "/secrets"}]);
        pod["spec"]["volumes"] = json!([{"name": "auth", "secret": {"secretName": "auth"}}]);
        let mut bodies = HashMap::from([(PODS_PATH, pod_list(&[pod]))]);
        let why = blocked(&collect(bodies.clone()).await);
        assert!(why.contains("the Secret auth cannot be read"), "{why}");

        bodies.insert("/api/v1/namespaces/db/secrets/auth", secret.to_string());
        let observations = collect(bodies).await;
        assert_eq!(revision(&observations), Some(5));
        assert!(!serde_json::to_string(&observations).unwrap().contains("Canary"));
    }
}

#[tokio::test]
async fn a_member_that_needs_a_login_is_not_down_although_the_kubelet_has_not_reported_it() {
    let mut pod = waiting_pod("etcd-0", fake_etcd::start(with_auth(true)).await, "ContainerCreating");
    pod["status"]["phase"] = json!("Pending");
    let observations = collect_pods(&[pod]).await;
    assert_eq!(evidence(&observations).live.members[0].serves, None);
    assert_eq!(causes(&observations), ["data-on-emptydir", "too-few-members"]);
    assert!(blocked(&observations).contains("needs a login"));
}
