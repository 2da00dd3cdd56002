//! The program in the relay's pod or container.

use crate::net::dialer::{Dialer, Route, Stream};
use anyhow::{Context, Result, bail};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http2::Builder;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use ipnet::IpNet;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tokio::net::{TcpListener, unix::pipe};
use tokio::task::JoinSet;

pub(super) const PORT: u16 = 7979;
/// The first argument of a relay that serves its standard input and output.
pub(super) const ATTACHED: &str = "attached";
/// How long it waits for Quorate to come, and to answer once it has.
const OWNER_LIMITS: (Duration, Duration) = (Duration::from_secs(30), Duration::from_secs(15));

pub(super) struct Rules {
    /// Of the token. Anyone who may read the pod sees it.
    pub digest: String,
    pub ranges: Vec<IpNet>,
}

pub(super) fn digest(token: &str) -> String {
    hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, token.as_bytes()))
}

/// Its arguments are the digest and the ranges. It listens on loopback, where only a forwarded port arrives.
pub async fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1).peekable();
    let is_attached = arguments.next_if_eq(ATTACHED).is_some();
    let digest = arguments.next().context("only Quorate starts this program")?;
    let ranges = arguments.map(|range| range.parse()).collect::<Result<_, _>>()?;
    let rules = Rules { digest, ranges };
    if !is_attached {
        return serve(TcpListener::bind((Ipv4Addr::LOCALHOST, PORT)).await?, rules).await;
    }
    let input = pipe::Receiver::from_owned_fd(std::io::stdin().as_fd().try_clone_to_owned()?)?;
    let output = pipe::Sender::from_owned_fd(std::io::stdout().as_fd().try_clone_to_owned()?)?;
    attend(Box::new(tokio::io::join(input, output)), rules.into(), Arc::default()).await;
    Ok(())
}

/// Ends with the first connection that has shown the token.
pub(super) async fn serve(listener: TcpListener, rules: Rules) -> Result<()> {
    let (rules, mut connections) = (Arc::new(rules), JoinSet::new());
    let (came, due) = (Arc::new(AtomicBool::new(false)), tokio::time::Instant::now() + OWNER_LIMITS.0);
    loop {
        tokio::select! {
            accepted = listener.accept() => {
                let (stream, _) = accepted?;
                let _ = stream.set_nodelay(true);
                connections.spawn(attend(Box::new(stream), rules.clone(), came.clone()));
            }
            Some(ended) = connections.join_next() => if ended? { return Ok(()) },
            () = tokio::time::sleep_until(due), if tokio::time::Instant::now() < due => {
                if !came.load(Ordering::Relaxed) { bail!("Quorate did not come") }
            }
        }
    }
}

/// Returns whether it was Quorate's.
async fn attend(stream: Stream, rules: Arc<Rules>, came: Arc<AtomicBool>) -> bool {
    let known = Arc::new(AtomicBool::new(false));
    let service = hyper::service::service_fn(|request: Request<Incoming>| {
        let token = request.headers().get(header::AUTHORIZATION).and_then(|token| token.to_str().ok());
        let is_owner = token.is_some_and(|token| digest(token) == rules.digest);
        [&known, &came].into_iter().for_each(|flag| _ = flag.fetch_or(is_owner, Ordering::Relaxed));
        let rules = rules.clone();
        async move {
            let refusal = (StatusCode::UNAUTHORIZED, "that is not its token".to_owned());
            match if is_owner { answer(request, &rules).await } else { Err(refusal) } {
                Ok(body) => Ok(Response::new(Full::new(body))),
                Err((status, why)) => {
                    Response::builder().status(status).header(header::WARNING, why).body(Full::default())
                }
            }
        }
    });
    let mut builder = Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .keep_alive_interval(Duration::from_secs(1))
        .keep_alive_timeout(crate::host::wait::scaled(OWNER_LIMITS.1));
    // Clients give up on many calls at once when a member dies.
    builder
        .max_concurrent_streams(None)
        .max_pending_accept_reset_streams(usize::MAX)
        .max_local_error_reset_streams(None);
    let _ = builder.serve_connection(TokioIo::new(stream), service).await;
    known.load(Ordering::Relaxed)
}

async fn answer(request: Request<Incoming>, rules: &Rules) -> Result<Bytes, (StatusCode, String)> {
    if request.method() == Method::GET {
        return Ok(Bytes::new());
    }
    let wanted = request.uri().authority().map_or("", |authority| authority.as_str());
    let within = |address: &SocketAddr| rules.ranges.iter().any(|range| range.contains(&address.ip()));
    let Some(address) = wanted.parse().ok().filter(within) else {
        let why = format!("{wanted} is in none of the cluster's known ranges; `--pod-range` adds one");
        return Err((StatusCode::FORBIDDEN, why));
    };
    let dialer = Dialer::from(Route::Only(address.ip()));
    let failed = |error: std::io::Error| {
        let is_own = dialer.obstacle().is_some();
        (if is_own { StatusCode::INTERNAL_SERVER_ERROR } else { StatusCode::BAD_GATEWAY }, error.to_string())
    };
    if request.method() != Method::CONNECT {
        let message = Limited::new(request.into_body(), 4096).collect().await.map_err(std::io::Error::other);
        return Ok(dialer.exchange(address, &message.map_err(failed)?.to_bytes()).await.map_err(failed)?.into());
    }
    let mut far = dialer.connect(address).await.map_err(failed)?;
    tokio::spawn(async move {
        let mut near = TokioIo::new(hyper::upgrade::on(request).await?);
        anyhow::Ok(tokio::io::copy_bidirectional(&mut near, &mut far).await?)
    });
    Ok(Bytes::new())
}
