//! One question to one of the lab's DNS servers, with no cache, search list, hosts file or second attempt.

use crate::Dialer;
use anyhow::Result;
use hickory_resolver::Resolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig};
use hickory_resolver::net::runtime::{RuntimeProvider, TokioHandle, TokioTime, iocompat::AsyncIoTokioAsStd};
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::op::ResponseCode as Code;
use hickory_resolver::proto::rr::{Name, RData, RecordType};
use quorate_spec::{RecordKind, ResponseCode};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::time::Duration;
use tokio::net::{TcpStream, UdpSocket};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub code: ResponseCode,
    /// Sorted. Names have no final dot, and an SRV record is `host:port`.
    pub records: Vec<String>,
}

/// For PTR, `name` may be an address.
pub async fn ask(dialer: &Dialer, server: Ipv4Addr, kind: RecordKind, name: &str) -> Result<Answer> {
    let config = ResolverConfig::from_name_servers(vec![NameServerConfig::udp_and_tcp(server.into())]);
    let mut builder =
        Resolver::builder_with_config(config, InLab { dialer: dialer.clone(), handle: TokioHandle::default() });
    let options = builder.options_mut();
    (options.cache_size, options.attempts, options.timeout) = (0, 0, Duration::from_secs(1));
    options.use_hosts_file = ResolveHosts::Never;

    let mut name = name.parse::<IpAddr>().map(Name::from).or_else(|_| Name::from_ascii(name))?;
    name.set_fqdn(true);
    let kind: RecordType = kind.to_string().parse()?;
    let code = match builder.build()?.lookup(name, kind).await {
        Ok(found) => {
            let wanted = found.answers().iter().filter(|record| record.record_type() == kind);
            let mut records: Vec<String> = wanted.map(|record| show(&record.data)).collect();
            records.sort();
            return Ok(Answer { code: ResponseCode::NoError, records });
        }
        Err(NetError::Dns(DnsError::NoRecordsFound(none))) => none.response_code,
        Err(NetError::Dns(DnsError::ResponseCode(code))) => code,
        Err(NetError::Timeout | NetError::Io(_) | NetError::NoConnections) => {
            return Ok(Answer { code: ResponseCode::Timeout, records: Vec::new() });
        }
        Err(error) => return Err(error.into()),
    };
    let code = match code {
        Code::NoError => ResponseCode::NoError,
        Code::NXDomain => ResponseCode::NxDomain,
        Code::ServFail => ResponseCode::ServFail,
        Code::Refused => ResponseCode::Refused,
        other => anyhow::bail!("{server} answered {other}"),
    };
    Ok(Answer { code, records: Vec::new() })
}

fn show(data: &RData) -> String {
    let bare = |name: &Name| name.to_ascii().trim_end_matches('.').to_owned();
    match data {
        RData::PTR(name) => bare(name),
        RData::SRV(service) => format!("{}:{}", bare(&service.target), service.port),
        other => other.to_string(),
    }
}

/// Makes the resolver's sockets with the lab's dialer.
#[derive(Clone)]
struct InLab {
    dialer: Dialer,
    handle: TokioHandle,
}

type Opening<T> = Pin<Box<dyn Send + Future<Output = std::io::Result<T>>>>;

impl RuntimeProvider for InLab {
    type Handle = TokioHandle;
    type Timer = TokioTime;
    type Udp = UdpSocket;
    type Tcp = AsyncIoTokioAsStd<TcpStream>;

    fn create_handle(&self) -> TokioHandle {
        self.handle.clone()
    }

    fn connect_tcp(&self, server: SocketAddr, _: Option<SocketAddr>, _: Option<Duration>) -> Opening<Self::Tcp> {
        let dialer = self.dialer.clone();
        Box::pin(async move { dialer.connect(server).await.map(AsyncIoTokioAsStd) })
    }

    fn bind_udp(&self, local: SocketAddr, server: SocketAddr) -> Opening<UdpSocket> {
        let dialer = self.dialer.clone();
        Box::pin(async move { dialer.udp(local, server).await })
    }
}
