//! One question to one DNS server, with no cache, search list, hosts file or second attempt.

use super::Dialer;
use anyhow::Result;
use hickory_proto::op::{Message, Query, ResponseCode as Code};
use hickory_proto::rr::{Name, RData, RecordType};
use quorate_spec::{RecordKind, ResponseCode};
use std::net::{IpAddr, SocketAddr};

pub(crate) const PORT: u16 = 53;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub code: ResponseCode,
    /// Sorted. Names have no final dot, and an SRV record is `host:port`.
    pub records: Vec<String>,
}

/// An address stands for its name in a reverse zone.
pub(crate) fn full_name(name: &str) -> Result<Name> {
    let mut name = name.parse::<IpAddr>().map(Name::from).or_else(|_| Name::from_ascii(name))?.to_lowercase();
    name.set_fqdn(true);
    Ok(name)
}

/// For PTR, `name` may be an address.
pub async fn ask(dialer: &Dialer, server: impl Into<IpAddr>, kind: RecordKind, name: &str) -> Result<Answer> {
    let (server, kind) = (SocketAddr::new(server.into(), PORT), kind.to_string().parse::<RecordType>()?);
    let mut question = Message::query();
    question.metadata.recursion_desired = true;
    let sent = question.add_query(Query::query(full_name(name)?, kind)).to_vec()?;
    let parse = |reply: Vec<u8>| Message::from_vec(&reply);
    let mut reply = dialer.exchange(server, &sent).await.map(parse);
    if matches!(&reply, Ok(Ok(reply)) if reply.metadata.truncation) {
        reply = dialer.exchange_over_tcp(server, &sent).await.map(parse);
    }
    let reply = match (reply, dialer.obstacle()) {
        (Ok(reply), _) => reply?,
        (Err(_), None) => return Ok(Answer { code: ResponseCode::Timeout, records: Vec::new() }),
        (Err(error), Some(_)) => return Err(error.into()),
    };
    anyhow::ensure!(reply.metadata.id == question.metadata.id, "{server} answered another question");
    let code = match reply.metadata.response_code {
        Code::NoError => ResponseCode::NoError,
        Code::NXDomain => ResponseCode::NxDomain,
        Code::ServFail => ResponseCode::ServFail,
        Code::Refused => ResponseCode::Refused,
        other => anyhow::bail!("{server} answered {other}"),
    };
    let wanted = reply.answers.iter().filter(|record| record.record_type() == kind);
    let mut records: Vec<String> = wanted.map(|record| show(&record.data)).collect();
    records.sort();
    Ok(Answer { code, records })
}

fn show(data: &RData) -> String {
    let bare = |name: &Name| name.to_ascii().trim_end_matches('.').to_owned();
    match data {
        RData::PTR(name) => bare(name),
        RData::SRV(service) => format!("{}:{}", bare(&service.target), service.port),
        other => other.to_string(),
    }
}
