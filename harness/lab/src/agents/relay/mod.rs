//! The relay: a pod or a container that makes connections and asks DNS for Quorate, where a cluster is reached only
//! through its API, or a lab only through Docker's.
//!
//! One stream carries HTTP/2. `CONNECT` opens a stream to an address, `POST` sends it a DNS message, and `GET`
//! shows that the relay is there. A connection that is lost is never made again, so its loss cannot go unnoticed.

mod container;
mod job;
mod server;

pub(crate) use job::{Posting, dismiss, is_relay};
pub use server::main;

use crate::net::dialer::{Dialer, Route, Stream};
use crate::record::Recorder;
use anyhow::{Context, Result, bail};
use http::{Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http2::{Builder, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use quorate_judge::history::Event;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;

/// A stall that is shorter counts as a slow host's does.
const STALL_LIMIT: Duration = Duration::from_secs(8);
const LOST: &str = "the relay was lost";

#[derive(Clone)]
pub(crate) struct Relay {
    sender: SendRequest<Full<Bytes>>,
    token: String,
}

/// In each result, the outer error is the relay's and the inner one the address's.
impl Relay {
    async fn over(stream: Stream, token: String) -> Result<Self> {
        let mut builder = Builder::new(TokioExecutor::new());
        builder.timer(TokioTimer::new()).keep_alive_while_idle(true);
        builder.keep_alive_interval(Duration::from_secs(1)).keep_alive_timeout(crate::host::wait::scaled(STALL_LIMIT));
        let (sender, connection) = builder.handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let relay = Self { sender, token };
        relay.ping().await.map(|()| relay)
    }

    pub fn dialer(&self) -> Dialer {
        Route::Relay(self.clone()).into()
    }

    async fn send(&self, method: Method, uri: String, body: &[u8]) -> Result<io::Result<Response<Incoming>>> {
        let request = Request::builder().method(method).uri(uri).header(header::AUTHORIZATION, &self.token);
        let request = request.body(Bytes::copy_from_slice(body).into())?;
        let response = self.sender.clone().send_request(request).await.ok().context(LOST)?;
        let why = response.headers().get(header::WARNING).and_then(|why| why.to_str().ok()).unwrap_or_default();
        match response.status() {
            StatusCode::OK => Ok(Ok(response)),
            StatusCode::BAD_GATEWAY => Ok(Err(io::Error::other(why))),
            _ => bail!("the relay refused: {why}"),
        }
    }

    pub async fn ping(&self) -> Result<()> {
        Ok(self.send(Method::GET, "http://relay/".to_owned(), &[]).await?.map(drop)?)
    }

    /// A stall makes the system look slow, so it is recorded as a slow host is.
    pub async fn record_stalls(self, recorder: Recorder) {
        loop {
            let asked = recorder.now();
            let answered = self.ping().await;
            if let late @ 100_000.. = recorder.now() - asked {
                recorder.record(Event::Host { late, slowdown: 1.0 });
            }
            if let Err(error) = answered {
                recorder.record_at(asked, Event::LabBroke { error: error.to_string() });
                return;
            }
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }

    pub async fn connect(&self, address: SocketAddr) -> Result<io::Result<Stream>> {
        Ok(match self.send(Method::CONNECT, address.to_string(), &[]).await? {
            Ok(response) => Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.context(LOST)?))),
            Err(error) => Err(error),
        })
    }

    pub async fn exchange(&self, server: SocketAddr, message: &[u8]) -> Result<io::Result<Vec<u8>>> {
        Ok(match self.send(Method::POST, format!("http://{server}/"), message).await? {
            Ok(response) => Ok(response.into_body().collect().await.context(LOST)?.to_bytes().into()),
            Err(error) => Err(error),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::{server::Rules, *};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::{TcpListener, TcpStream, UdpSocket};
    use tokio::task::JoinHandle;

    async fn serve(range: &str) -> (SocketAddr, JoinHandle<Result<()>>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let rules = Rules { digest: server::digest("secret"), ranges: vec![range.parse().unwrap()] };
        (listener.local_addr().unwrap(), tokio::spawn(server::serve(listener, rules)))
    }

    async fn join(address: SocketAddr, token: &str) -> Result<Relay> {
        Relay::over(Box::new(TcpStream::connect(address).await?), token.to_owned()).await
    }

    #[tokio::test]
    async fn it_carries_streams_and_datagrams_and_ends_with_its_owner_alone() {
        let (address, server) = serve("127.0.0.1/32").await;
        assert!(join(address, "guess").await.err().unwrap().to_string().contains("token"));
        let dialer = join(address, "secret").await.unwrap().dialer();

        let (tcp, udp) =
            (TcpListener::bind("127.0.0.1:0").await.unwrap(), UdpSocket::bind("127.0.0.1:0").await.unwrap());
        let mut stream = dialer.connect(tcp.local_addr().unwrap()).await.unwrap();
        tcp.accept().await.unwrap().0.write_u8(7).await.unwrap();
        assert_eq!(stream.read_u8().await.unwrap(), 7);
        let answer = async { udp.send_to(b"answer", udp.recv_from(&mut [0; 8]).await.unwrap().1).await };
        assert_eq!(tokio::join!(dialer.exchange(udp.local_addr().unwrap(), b"?"), answer).0.unwrap(), b"answer");

        let closed = tcp.local_addr().unwrap();
        drop(tcp);
        assert!(dialer.connect(closed).await.is_err());
        dialer.check().await.unwrap();
        assert!(!server.is_finished());
        drop((stream, dialer));
        server.await.unwrap().unwrap();
    }

    #[tokio::test]
    async fn a_refusal_or_a_lost_relay_is_not_the_systems_silence() {
        let (address, server) = serve("127.9.0.0/24").await;
        let relay = join(address, "secret").await.unwrap();
        let dialer = relay.dialer();
        assert!(dialer.connect(address).await.is_err());
        assert!(dialer.check().await.unwrap_err().to_string().contains("--pod-range"));

        server.abort();
        assert!(server.await.is_err());
        let dialer = relay.dialer();
        assert!(dialer.connect(address).await.is_err());
        assert_eq!(dialer.check().await.unwrap_err().to_string(), LOST);
    }
}
