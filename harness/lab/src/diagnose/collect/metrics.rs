//! Reads a member's `/metrics`, which needs neither a login nor a quorum.

use super::client_port::ClientPort;
use super::handshake::unverified_connector;
use crate::net::pki::Credentials;
use crate::net::tls;
use anyhow::Result;
use futures::TryStreamExt;
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;

const MAX_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub(super) struct Metrics {
    /// The status does not include the quota before etcd 3.6.
    pub quota_bytes: Option<i64>,
    pub has_leader: Option<bool>,
}

pub(super) async fn read(port: &ClientPort<'_>, uses_tls: bool, identity: Option<&Credentials>) -> Result<Metrics> {
    let mut stream = port.dialer.connect(port.address).await?;
    if uses_tls {
        let connector = unverified_connector(identity, b"http/1.1")?;
        stream = Box::new(tls::handshake(&connector, port.host, stream).await?);
    }
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // The task ends once the sender and the response have been dropped.
    tokio::spawn(connection);
    let request = http::Request::get("/metrics").header(http::header::HOST, port.address.to_string());
    let response = sender.send_request(request.body(String::new())?).await?;
    let body = StreamReader::new(response.into_body().into_data_stream().map_err(std::io::Error::other));
    let mut lines = body.take(MAX_BYTES).lines();
    let mut metrics = Metrics::default();
    while metrics.quota_bytes.is_none() || metrics.has_leader.is_none() {
        let Some(line) = lines.next_line().await? else { break };
        // Prometheus prints every value as a float, such as `2.147483648e+09`.
        match line.split_once(' ') {
            Some(("etcd_server_quota_backend_bytes", value)) => {
                metrics.quota_bytes = Some(value.parse::<f64>()? as i64)
            }
            Some(("etcd_server_has_leader", value)) => metrics.has_leader = Some(value.parse::<f64>()? > 0.0),
            _ => {}
        }
    }
    Ok(metrics)
}
