//! A single-member etcd on loopback, without TLS, that answers the calls of a diagnosis.

use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Body, Bytes, Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicUsize, Ordering};
use tokio::net::{TcpListener, TcpStream};

pub(super) const QUOTA_BYTES: i64 = 2_147_483_648;
const TOKEN: &str = "abc.1";
const AUTHENTICATE: &str = "/etcdserverpb.Auth/Authenticate";

#[derive(Clone, Copy)]
pub(super) struct Member {
    pub name: &'static str,
    pub peer_url: &'static str,
    pub id: u8,
    pub cluster_id: u8,
    /// Without a leader, logins and linearizable reads are never answered.
    pub has_leader: bool,
    pub auth: Option<&'static Auth>,
}

#[derive(Default)]
pub(super) struct Auth {
    pub is_enabled: bool,
    pub password: &'static str,
    /// Whether the status and the member list need a login, as they do in recent releases.
    pub guards_status: bool,
    /// How many passwords the member has been sent.
    pub logins: AtomicUsize,
}

pub(super) const ETCD_0: Member = Member {
    name: "etcd-0",
    peer_url: "http://etcd-0.etcd.db.svc:2380",
    id: 7,
    cluster_id: 9,
    has_leader: true,
    auth: None,
};

/// Starts the member, and returns its address. It runs until the test's runtime ends.
pub(super) async fn start(member: Member) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream, member));
        }
    });
    address
}

async fn serve(stream: TcpStream, member: Member) {
    let mut first_byte = [0];
    let _ = stream.peek(&mut first_byte).await;
    let stream = TokioIo::new(stream);
    let metrics = service_fn(move |_| async move { Ok::<_, Infallible>(Response::new(metrics_text(member))) });
    let grpc = service_fn(move |request| answer_grpc(request, member));
    // HTTP/1 begins with `GET`, and HTTP/2 with `PRI`. Like etcd, the member hangs up on a TLS handshake.
    let _ = match first_byte[0] {
        b'G' => http1::Builder::new().serve_connection(stream, metrics).await,
        b'P' => http2::Builder::new(TokioExecutor::new()).serve_connection(stream, grpc).await,
        _ => Ok(()),
    };
}

fn metrics_text(member: Member) -> String {
    let quota = "# TYPE etcd_server_quota_backend_bytes gauge\netcd_server_quota_backend_bytes 2.147483648e+09";
    format!("etcd_server_has_leader {}\n{quota}\n", u8::from(member.has_leader))
}

async fn answer_grpc(
    request: Request<Incoming>,
    member: Member,
) -> hyper::Result<Response<impl Body<Data = Bytes, Error = Infallible> + Send>> {
    let (request, body) = request.into_parts();
    let body = body.collect().await?.to_bytes();
    let method = request.uri.path();
    if !member.has_leader && [AUTHENTICATE, "/etcdserverpb.KV/Range"].contains(&method) {
        std::future::pending::<()>().await;
    }
    let has_token = request.headers.get("token").is_some_and(|token| token == TOKEN);
    let mut frames = Vec::new();
    let mut trailers = HeaderMap::new();
    if let Some(error) = member.auth.and_then(|auth| refusal(auth, method, &body, has_token)) {
        trailers.insert("grpc-status", HeaderValue::from_static("3"));
        trailers.insert("grpc-message", HeaderValue::from_static(error));
    } else {
        let message = reply(method, member);
        let uncompressed = [0];
        let length = (message.len() as u32).to_be_bytes();
        frames.push(Frame::data(Bytes::from([&uncompressed[..], &length, &message].concat())));
        trailers.insert("grpc-status", HeaderValue::from_static("0"));
    }
    frames.push(Frame::trailers(trailers));
    let frames = futures::stream::iter(frames.into_iter().map(Ok::<_, Infallible>));
    Ok(Response::builder().header("content-type", "application/grpc").body(StreamBody::new(frames)).unwrap())
}

fn refusal(auth: &Auth, method: &str, request: &[u8], has_token: bool) -> Option<&'static str> {
    if method == AUTHENTICATE {
        auth.logins.fetch_add(1, Ordering::Relaxed);
        let is_right = request.ends_with(&[bytes_field(1, b"root"), bytes_field(2, auth.password.as_bytes())].concat());
        return (!is_right).then_some("etcdserver: authentication failed, invalid user ID or password");
    }
    let is_open = !auth.guards_status && (method.ends_with("/Status") || method.ends_with("/MemberList"));
    (auth.is_enabled && !has_token && !is_open).then_some("etcdserver: user name is empty")
}

/// Returns the reply in protobuf, with the field numbers of etcd's `rpc.proto`.
fn reply(method: &str, member: Member) -> Vec<u8> {
    let cluster_id = number_field(1, member.cluster_id);
    let member_id = number_field(2, member.id);
    let revision = number_field(3, 5);
    let header = bytes_field(1, &[cluster_id, member_id, revision].concat());
    match method {
        "/etcdserverpb.Maintenance/Status" => {
            let version = bytes_field(2, b"3.5.16");
            let leader = number_field(4, member.id);
            [header, version, leader].concat()
        }
        "/etcdserverpb.Cluster/MemberList" => {
            let name = bytes_field(2, member.name.as_bytes());
            let peer_url = bytes_field(3, member.peer_url.as_bytes());
            let entry = [number_field(1, member.id), name, peer_url].concat();
            [header, bytes_field(2, &entry)].concat()
        }
        AUTHENTICATE => [header, bytes_field(2, TOKEN.as_bytes())].concat(),
        "/etcdserverpb.KV/Range" => header,
        "/etcdserverpb.Maintenance/HashKV" => header,
        other => panic!("a diagnosis must not call {other}"),
    }
}

/// `value` must be below 128.
fn number_field(number: u8, value: u8) -> Vec<u8> {
    vec![number << 3, value]
}

/// `value` must be shorter than 128 bytes.
fn bytes_field(number: u8, value: &[u8]) -> Vec<u8> {
    [&[(number << 3) | 2, value.len() as u8], value].concat()
}
