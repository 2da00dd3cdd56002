//! Sends one query to one DNS server, with no cache, search list, hosts file or retry.

use super::Dialer;
use anyhow::{Result, bail, ensure};
use hickory_proto::op::{Message, Query, ResponseCode as WireCode};
use hickory_proto::rr::{Name, RData, RecordType};
use quorate_spec::{RecordKind, ResponseCode};
use std::net::{IpAddr, SocketAddr};

pub(crate) const PORT: u16 = 53;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Answer {
    pub code: ResponseCode,
    /// The records of the requested type, sorted. Names have no final dot, and an SRV record is `host:port`.
    pub records: Vec<String>,
}

/// Returns `name` in lower case and fully qualified. For an IP address, returns the address's name in the reverse zone.
pub(crate) fn full_name(name: &str) -> Result<Name> {
    let parsed = match name.parse::<IpAddr>() {
        Ok(address) => Name::from(address),
        Err(_) => Name::from_ascii(name)?,
    };
    let mut full_name = parsed.to_lowercase();
    full_name.set_fqdn(true);
    Ok(full_name)
}

/// Returns `records` as an [`Answer`] would have them: sorted, with no final dot, and each address in its shortest form.
pub fn as_answered(records: &[String]) -> Vec<String> {
    let as_answered = |record: &String| match record.parse::<IpAddr>() {
        Ok(address) => address.to_string(),
        Err(_) => record.trim_end_matches('.').to_owned(),
    };
    let mut records: Vec<String> = records.iter().map(as_answered).collect();
    records.sort();
    records
}

/// Returns the server's answer, whose code is `Timeout` if the server did not reply. For a PTR query, `name` may be an
/// IP address.
pub async fn query(dialer: &Dialer, server: impl Into<IpAddr>, kind: RecordKind, name: &str) -> Result<Answer> {
    let server = SocketAddr::new(server.into(), PORT);
    let record_type: RecordType = kind.to_string().parse()?;
    let mut query = Message::query();
    query.metadata.recursion_desired = true;
    query.add_query(Query::query(full_name(name)?, record_type));

    let reply = match send(dialer, server, &query.to_vec()?).await {
        Ok(bytes) => Message::from_vec(&bytes)?,
        Err(error) if dialer.local_failure().is_some() => return Err(error.into()),
        Err(_) => return Ok(Answer { code: ResponseCode::Timeout, records: Vec::new() }),
    };
    ensure!(reply.metadata.id == query.metadata.id, "{server} answered another question");
    let code = match reply.metadata.response_code {
        WireCode::NoError => ResponseCode::NoError,
        WireCode::NXDomain => ResponseCode::NxDomain,
        WireCode::ServFail => ResponseCode::ServFail,
        WireCode::Refused => ResponseCode::Refused,
        other => bail!("{server} answered {other}"),
    };
    let requested = reply.answers.iter().filter(|record| record.record_type() == record_type);
    let mut records: Vec<String> = requested.map(|record| format_record(&record.data)).collect();
    records.sort();
    Ok(Answer { code, records })
}

/// Returns the server's reply. If the first reply is truncated, the query is sent again over TCP.
async fn send(dialer: &Dialer, server: SocketAddr, query: &[u8]) -> std::io::Result<Vec<u8>> {
    let reply = dialer.exchange(server, query).await?;
    let is_truncated = Message::from_vec(&reply).is_ok_and(|message| message.metadata.truncation);
    if is_truncated { dialer.exchange_over_tcp(server, query).await } else { Ok(reply) }
}

fn format_record(data: &RData) -> String {
    let without_final_dot = |name: &Name| name.to_ascii().trim_end_matches('.').to_owned();
    match data {
        RData::PTR(name) => without_final_dot(name),
        RData::SRV(service) => format!("{}:{}", without_final_dot(&service.target), service.port),
        other => other.to_string(),
    }
}
