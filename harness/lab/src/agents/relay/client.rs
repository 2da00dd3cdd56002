//! Quorate's end of the connection to the relay.

use crate::host::wait::scaled;
use crate::kubernetes::ServiceRelays;
use crate::net::{Dialer, Stream, Transport, TransportError};
use crate::record::Recorder;
use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use quorate_judge::history::{Event, Micros};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

/// A relay that does not answer for this long counts as lost. Shorter stalls are recorded by [`record_stalls`].
const KEEP_ALIVE_TIMEOUT: Duration = Duration::from_secs(8);
const PING_INTERVAL: Duration = Duration::from_millis(250);
const SHORTEST_RECORDED_STALL: Micros = 100_000;
pub(super) const LOST: &str = "the relay was lost";

#[derive(Clone)]
pub(crate) struct Relay {
    sender: SendRequest<Full<Bytes>>,
    token: String,
}

/// Returns a new random token. A relay serves only the client that presents its token.
pub(super) fn new_token() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}

impl Relay {
    /// Starts HTTP/2 on `stream`, which leads to a relay, and checks that the relay accepts `token`.
    pub(super) async fn handshake(stream: Stream, token: String) -> Result<Self> {
        let mut builder = Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_while_idle(true);
        builder.keep_alive_interval(Duration::from_secs(1)).keep_alive_timeout(scaled(KEEP_ALIVE_TIMEOUT));
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let relay = Self { sender, token };
        relay.check().await?;
        Ok(relay)
    }

    pub fn dialer(&self) -> Dialer {
        Dialer::new(Arc::new(self.clone()))
    }

    async fn send(&self, method: Method, uri: String, body: &[u8]) -> Result<Response<Incoming>, TransportError> {
        let request = Request::builder()
            .method(method)
            .uri(uri)
            .header(header::AUTHORIZATION, &self.token)
            .body(Bytes::copy_from_slice(body).into())
            .map_err(|error| TransportError::local(error.into()))?;
        let response = self.sender.clone().send_request(request).await;
        let response = response.map_err(|_| TransportError::local(anyhow!(LOST)))?;
        let reason = response.headers().get(header::WARNING).and_then(|value| value.to_str().ok()).unwrap_or_default();
        match response.status() {
            StatusCode::OK => Ok(response),
            StatusCode::BAD_GATEWAY => Err(TransportError::Remote(remote_error(reason))),
            _ => Err(TransportError::local(anyhow!("the relay refused: {reason}"))),
        }
    }
}

/// Rebuilds the error that the relay got from its operating system. The relay sends only that error's text.
fn remote_error(text: &str) -> io::Error {
    let was_refused = text.contains("Connection refused");
    io::Error::new(if was_refused { io::ErrorKind::ConnectionRefused } else { io::ErrorKind::Other }, text)
}

#[async_trait]
impl ServiceRelays for Relay {
    async fn open(&self, address: IpAddr) -> Result<Arc<dyn Transport>> {
        match self.send(Method::PUT, format!("http://{}/", SocketAddr::new(address, 1)), &[]).await {
            Ok(_) => Ok(Arc::new(self.clone())),
            Err(TransportError::Local(error) | TransportError::Remote(error)) => Err(error.into()),
        }
    }
}

#[async_trait]
impl Transport for Relay {
    async fn connect(&self, address: SocketAddr) -> Result<Stream, TransportError> {
        let response = self.send(Method::CONNECT, address.to_string(), &[]).await?;
        let stream = hyper::upgrade::on(response).await.context(LOST).map_err(TransportError::local)?;
        Ok(Box::new(TokioIo::new(stream)))
    }

    async fn exchange(&self, server: SocketAddr, message: &[u8]) -> Result<Vec<u8>, TransportError> {
        let response = self.send(Method::POST, format!("http://{server}/"), message).await?;
        let body = response.into_body().collect().await.context(LOST).map_err(TransportError::local)?;
        Ok(body.to_bytes().into())
    }

    async fn check(&self) -> Result<()> {
        match self.send(Method::GET, "http://relay/".to_owned(), &[]).await {
            Ok(_) => Ok(()),
            Err(TransportError::Local(error) | TransportError::Remote(error)) => Err(error.into()),
        }
    }

    fn is_relay(&self) -> bool {
        true
    }
}

/// Pings the relay that `dialer` uses, until the relay is lost. The loss is recorded as a broken lab.
///
/// A slow ping is recorded in the same way as a stall of this machine, because both make the system under test look slow.
pub(crate) async fn record_stalls(dialer: Dialer, recorder: Recorder) {
    loop {
        let sent_at = recorder.now();
        let ping = dialer.check_transport().await;
        let round_trip = recorder.now() - sent_at;
        if round_trip >= SHORTEST_RECORDED_STALL {
            recorder.record(Event::Host { late: round_trip, slowdown: 1.0 });
        }
        if let Err(error) = ping {
            recorder.record_at(sent_at, Event::LabBroke { error: error.to_string() });
            return;
        }
        tokio::time::sleep(PING_INTERVAL).await;
    }
}
