//! The program that runs in the relay's pod or container.

use crate::host::wait::scaled;
use crate::net::{Dialer, Stream};
use anyhow::{Context, Result, bail};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use ipnet::IpNet;
use parking_lot::Mutex;
use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::net::{TcpListener, unix::pipe};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};

pub(super) const PORT: u16 = 7979;
/// With this first argument, the relay serves its standard input and output instead of [`PORT`].
pub(super) const STDIO_MODE: &str = "attached";
/// The relay exits if Quorate has not connected within this time.
const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
/// The relay closes a connection whose client does not answer a ping within this time.
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_DNS_MESSAGE_BYTES: usize = 4096;

pub(super) struct AccessRules {
    /// The relay is given only the token's hash, because anyone who can read its pod can see its arguments.
    pub token_hash: String,
    /// The address ranges that the relay may connect to.
    pub ranges: Mutex<Vec<IpNet>>,
}

/// An error response. The reason is sent in the `Warning` header.
struct Rejection {
    status: StatusCode,
    reason: String,
}

pub(super) fn hash_token(token: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, token.as_bytes()))
}

/// Usage: `quorate-relay [attached] TOKEN_HASH RANGE...`
///
/// The relay listens only on loopback, so nothing outside its pod can reach it except through a port-forward.
pub async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).peekable();
    let uses_stdio = arguments.next_if_eq(STDIO_MODE).is_some();
    let token_hash = arguments.next().context("only Quorate starts this program")?;
    let ranges = arguments.map(|range| range.parse()).collect::<Result<_, _>>()?;
    let rules = AccessRules { token_hash, ranges: Mutex::new(ranges) };
    if !uses_stdio {
        return serve(TcpListener::bind((Ipv4Addr::LOCALHOST, PORT)).await?, rules).await;
    }
    let input = pipe::Receiver::from_owned_fd(io::stdin().as_fd().try_clone_to_owned()?)?;
    let output = pipe::Sender::from_owned_fd(io::stdout().as_fd().try_clone_to_owned()?)?;
    serve_connection(Box::new(tokio::io::join(input, output)), Arc::new(rules), Arc::default()).await;
    Ok(())
}

/// Accepts connections, and returns as soon as a connection that presented the token has closed.
pub(super) async fn serve(listener: TcpListener, rules: AccessRules) -> Result<()> {
    let rules = Arc::new(rules);
    let any_authenticated = Arc::new(AtomicBool::new(false));
    let deadline = Instant::now() + FIRST_CONNECTION_TIMEOUT;
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (stream, _) = accepted?;
                let _ = stream.set_nodelay(true);
                connections.spawn(serve_connection(Box::new(stream), rules.clone(), any_authenticated.clone()));
            }
            Some(was_authenticated) = connections.join_next() => {
                if was_authenticated? {
                    return Ok(());
                }
            }
            () = sleep_until(deadline), if Instant::now() < deadline => {
                if !any_authenticated.load(Ordering::Relaxed) {
                    bail!("Quorate did not connect within {FIRST_CONNECTION_TIMEOUT:?}");
                }
            }
        }
    }
}

/// Serves one connection until it closes. Returns true if the client presented the token, and sets `any_authenticated`
/// as soon as the client does so.
async fn serve_connection(stream: Stream, rules: Arc<AccessRules>, any_authenticated: Arc<AtomicBool>) -> bool {
    let authenticated = AtomicBool::new(false);
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        let token = request.headers().get(header::AUTHORIZATION).and_then(|token| token.to_str().ok());
        let has_token = token.is_some_and(|token| hash_token(token) == rules.token_hash);
        if has_token {
            authenticated.store(true, Ordering::Relaxed);
            any_authenticated.store(true, Ordering::Relaxed);
        }
        let rules = rules.clone();
        async move {
            let outcome = if has_token {
                handle(request, &rules).await
            } else {
                Err(Rejection { status: StatusCode::UNAUTHORIZED, reason: "the token is wrong".to_owned() })
            };
            match outcome {
                Ok(body) => Ok(Response::new(Full::new(body))),
                Err(Rejection { status, reason }) => {
                    Response::builder().status(status).header(header::WARNING, reason).body(Full::default())
                }
            }
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder.timer(TokioTimer::new());
    builder.keep_alive_interval(Duration::from_secs(1)).keep_alive_timeout(scaled(KEEP_ALIVE_TIMEOUT));
    // When a member dies, Quorate cancels many calls at once. hyper's default limits would then close the connection.
    builder
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .max_local_error_reset_streams(None);
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
    authenticated.load(Ordering::Relaxed)
}

/// Carries out one authenticated request, and returns the body of the response.
async fn handle(request: Request<Incoming>, rules: &AccessRules) -> Result<Bytes, Rejection> {
    if request.method() == Method::GET {
        return Ok(Bytes::new());
    }
    if request.method() == Method::PUT {
        rules.ranges.lock().extend(destination(&request).parse().map(|address: SocketAddr| IpNet::from(address.ip())));
        return Ok(Bytes::new());
    }
    let address = allowed_destination(&request, rules)?;
    let dialer = Dialer::direct(address.ip());
    let outcome = if request.method() == Method::CONNECT {
        forward_stream(request, &dialer, address).await.map(|()| Bytes::new())
    } else {
        forward_dns_message(request, &dialer, address).await
    };
    outcome.map_err(|error| {
        // BAD_GATEWAY is the only status that Quorate blames on the system under test.
        let is_local = dialer.local_failure().is_some();
        let status = if is_local { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::BAD_GATEWAY };
        Rejection { status, reason: error.to_string() }
    })
}

fn destination(request: &Request<Incoming>) -> &str {
    request.uri().authority().map_or("", |authority| authority.as_str())
}

fn allowed_destination(request: &Request<Incoming>, rules: &AccessRules) -> Result<SocketAddr, Rejection> {
    let destination = destination(request);
    match destination.parse::<SocketAddr>() {
        Ok(address) if rules.ranges.lock().iter().any(|range| range.contains(&address.ip())) => Ok(address),
        _ => Err(Rejection {
            status: StatusCode::FORBIDDEN,
            reason: format!("{destination} is in none of the cluster's known ranges; `--pod-range` adds one"),
        }),
    }
}

/// Connects to `address`, and then copies data in both directions in the background.
async fn forward_stream(request: Request<Incoming>, dialer: &Dialer, address: SocketAddr) -> io::Result<()> {
    let mut destination = dialer.connect(address).await?;
    tokio::spawn(async move {
        let mut client = TokioIo::new(hyper::upgrade::on(request).await?);
        anyhow::Ok(tokio::io::copy_bidirectional(&mut client, &mut destination).await?)
    });
    Ok(())
}

async fn forward_dns_message(request: Request<Incoming>, dialer: &Dialer, server: SocketAddr) -> io::Result<Bytes> {
    let body = Limited::new(request.into_body(), MAX_DNS_MESSAGE_BYTES).collect().await.map_err(io::Error::other)?;
    let reply = dialer.exchange(server, &body.to_bytes()).await?;
    Ok(reply.into())
}
