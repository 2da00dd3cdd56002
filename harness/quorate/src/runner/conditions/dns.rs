//! The condition `dns`: how the lab's DNS servers answer a query.

use super::evaluator::{Evaluator, Finding};
use super::subjects::Subjects;
use crate::runner::cluster::{Cluster, probe_dns};
use anyhow::Result;
use quorate_judge::history::Role;
use quorate_lab::Member;
use quorate_lab::dns::Answer;
use quorate_spec::{DnsExpectation, RecordKind, ResponseCode};
use std::net::IpAddr;
use tokio::time::Instant;

struct Query<'a> {
    name: String,
    /// The member that the query is about, if there is one.
    member: Option<&'a Member>,
    /// The record that a correct answer contains: the member's address for an A query, and otherwise its DNS name.
    member_record: Option<String>,
}

pub(super) fn dns<'a>(cluster: &'a Cluster, wanted: &'a DnsExpectation, subjects: &'a Subjects) -> Evaluator<'a> {
    let answer = if let Some(answers) = &wanted.answers {
        format!("[{}]", answers.join(", "))
    } else if let Some(code) = wanted.code {
        code.to_string()
    } else if wanted.member.is_some() {
        "the right answer".to_owned()
    } else {
        "an answer".to_owned()
    };
    let about = wanted.name.clone().unwrap_or_else(|| subjects.describe("every member"));
    Evaluator::new(format!("{answer} for {} of {about}", wanted.kind), move || async move {
        Ok(match find_mismatch(cluster, wanted, subjects).await? {
            Some(saw) => Finding::NotYet(saw),
            None if wanted.code == Some(ResponseCode::Timeout) => Finding::TrueByTimeouts(Instant::now()),
            None => Finding::true_now(),
        })
    })
}

/// Sends each query to each server, and describes the first answer that is not as wanted.
async fn find_mismatch(cluster: &Cluster<'_>, wanted: &DnsExpectation, subjects: &Subjects) -> Result<Option<String>> {
    let servers = server_addresses(cluster, wanted);
    if servers.is_empty() {
        // A stopped CoreDNS satisfies `code: TIMEOUT`. A `server` that matches no pod does not, because the name may be
        // misspelt.
        let counts_as_timeout = wanted.code == Some(ResponseCode::Timeout) && wanted.server.is_none();
        return Ok((!counts_as_timeout).then(|| "no CoreDNS with an address".to_owned()));
    }
    if wanted.member.is_none() {
        let Some(name) = wanted.name.clone() else { return Ok(Some("no name to query".to_owned())) };
        return query_each_server(cluster, wanted, &servers, &Query { name, member: None, member_record: None }).await;
    }
    let members = match subjects.current_members(cluster) {
        Ok(members) => members,
        Err(saw) => return Ok(Some(saw)),
    };
    for member in &members {
        let Some(query) = query_about(member, wanted) else {
            return Ok(Some(format!("no address for {}", member.name)));
        };
        if let Some(saw) = query_each_server(cluster, wanted, &servers, &query).await? {
            return Ok(Some(saw));
        }
    }
    Ok(None)
}

fn server_addresses(cluster: &Cluster, wanted: &DnsExpectation) -> Vec<IpAddr> {
    let mut servers = cluster.lab.view.with_role(Role::Dns);
    if let Some(prefix) = &wanted.server {
        servers.extend(cluster.lab.view.with_role(Role::Other));
        servers.retain(|server| server.name.starts_with(prefix));
    }
    servers.into_iter().filter_map(|server| server.address).collect()
}

/// Returns `None` if the query needs the member's address, and the member has none.
fn query_about<'a>(member: &'a Member, wanted: &DnsExpectation) -> Option<Query<'a>> {
    let address = || member.address.map(|address| address.to_string());
    let name = match &wanted.name {
        Some(name) => name.clone(),
        None if wanted.kind == RecordKind::Ptr => address()?,
        None => member.dns_name.clone(),
    };
    let member_record = if wanted.kind == RecordKind::A { address()? } else { member.dns_name.clone() };
    Some(Query { name, member: Some(member), member_record: Some(member_record) })
}

/// Describes the first answer that is not as wanted.
async fn query_each_server(
    cluster: &Cluster<'_>,
    wanted: &DnsExpectation,
    servers: &[IpAddr],
    query: &Query<'_>,
) -> Result<Option<String>> {
    for server in servers {
        let answer = probe_dns(cluster, *server, wanted.kind, &query.name, query.member).await?;
        if !is_as_wanted(wanted, query.member_record.as_deref(), &answer) {
            return Ok(Some(format!("{} [{}] for {}", answer.code, answer.records.join(", "), query.name)));
        }
    }
    Ok(None)
}

fn is_as_wanted(wanted: &DnsExpectation, member_record: Option<&str>, answer: &Answer) -> bool {
    let wanted_code = wanted.code.unwrap_or(ResponseCode::NoError);
    if answer.code != wanted_code {
        return false;
    }
    if let Some(wanted_records) = &wanted.answers {
        // An answer's records are sorted, and have no final dot.
        let mut wanted_records: Vec<&str> = wanted_records.iter().map(|record| record.trim_end_matches('.')).collect();
        wanted_records.sort_unstable();
        return wanted_records == answer.records;
    }
    if wanted_code != ResponseCode::NoError {
        return true;
    }
    match member_record {
        Some(address) if wanted.kind == RecordKind::A => answer.records == [address],
        // An SRV record is `host:port`.
        Some(host) => answer.records.iter().any(|record| record.split(':').next() == Some(host)),
        None => !answer.records.is_empty(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ResponseCode::{NoError, NxDomain, ServFail};
    use serde_json::{Value, json};

    fn accepts(wanted: Value, member_record: Option<&str>, code: ResponseCode, records: &[&str]) -> bool {
        let answer = Answer { code, records: records.iter().map(|record| record.to_string()).collect() };
        is_as_wanted(&serde_json::from_value(wanted).unwrap(), member_record, &answer)
    }

    #[test]
    fn an_empty_wrong_or_failed_answer_is_rejected() {
        assert!(accepts(json!({"type": "A"}), None, NoError, &["10.0.0.1"]));
        assert!(!accepts(json!({"type": "A"}), None, NoError, &[]));
        assert!(!accepts(json!({"type": "A", "code": "NOERROR"}), None, NoError, &[]));
        assert!(!accepts(json!({"type": "A"}), Some("10.0.0.1"), NoError, &["10.0.0.1", "10.0.0.2"]));
        assert!(accepts(json!({"type": "SRV"}), Some("a.svc"), NoError, &["a.svc:2379", "b.svc:2379"]));
        assert!(!accepts(json!({"type": "PTR"}), Some("a.svc"), NoError, &["b.svc"]));
        assert!(accepts(json!({"type": "PTR", "answers": ["b.", "a"]}), None, NoError, &["a", "b"]));
        assert!(!accepts(json!({"type": "AAAA", "answers": []}), None, NxDomain, &[]));
        assert!(!accepts(json!({"type": "A", "code": "NXDOMAIN"}), None, ServFail, &[]));
    }
}
