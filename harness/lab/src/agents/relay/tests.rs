use super::client::{LOST, Relay};
use super::server::{self, AccessRules};
use crate::kubernetes::ServiceRelays;
use anyhow::Result;
use std::net::SocketAddr;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::task::JoinHandle;

const TOKEN: &str = "secret";

async fn start_server(allowed_range: &str) -> (SocketAddr, JoinHandle<Result<()>>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let rules =
        AccessRules { token_hash: server::hash_token(TOKEN), ranges: vec![allowed_range.parse().unwrap()].into() };
    (listener.local_addr().unwrap(), tokio::spawn(server::serve(listener, rules)))
}

async fn connect(address: SocketAddr, token: &str) -> Result<Relay> {
    Relay::handshake(Box::new(TcpStream::connect(address).await?), token.to_owned()).await
}

#[tokio::test]
async fn the_relay_carries_tcp_and_udp_and_exits_only_when_its_authenticated_client_disconnects() {
    let (address, server) = start_server("127.0.0.1/32").await;
    assert!(connect(address, "wrong").await.err().unwrap().to_string().contains("token"));
    let dialer = connect(address, TOKEN).await.unwrap().dialer();

    let tcp = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut stream = dialer.connect(tcp.local_addr().unwrap()).await.unwrap();
    let (mut accepted, _) = tcp.accept().await.unwrap();
    accepted.write_u8(7).await.unwrap();
    drop(accepted);
    assert_eq!(stream.read_u8().await.unwrap(), 7);

    let udp = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let respond = async {
        let (_, sender) = udp.recv_from(&mut [0; 8]).await.unwrap();
        udp.send_to(b"answer", sender).await.unwrap();
    };
    let (reply, ()) = tokio::join!(dialer.exchange(udp.local_addr().unwrap(), b"?"), respond);
    assert_eq!(reply.unwrap(), b"answer");

    let closed_port = tcp.local_addr().unwrap();
    drop(tcp);
    assert!(dialer.connect(closed_port).await.is_err());
    dialer.check().await.unwrap();

    assert!(!server.is_finished());
    drop(stream);
    drop(dialer);
    server.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_forbidden_address_and_a_lost_relay_are_local_failures() {
    let (address, server) = start_server("127.9.0.0/24").await;
    let relay = connect(address, TOKEN).await.unwrap();
    let dialer = relay.dialer();
    assert!(dialer.connect(address).await.is_err());
    assert!(dialer.check().await.unwrap_err().to_string().contains("--pod-range"));
    relay.open(address.ip()).await.unwrap();
    assert!(relay.dialer().connect(address).await.is_ok());

    server.abort();
    assert!(server.await.is_err());
    let dialer = relay.dialer();
    assert!(dialer.connect(address).await.is_err());
    assert_eq!(dialer.check().await.unwrap_err().to_string(), LOST);
}
