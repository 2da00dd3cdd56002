//! The condition `dns`: how the lab's DNS servers answer a query.

use super::evaluator::{Evaluator, Finding};
use super::subjects::Subjects;
use crate::runner::cluster::{Cluster, probe_dns, published_addresses};
use anyhow::Result;
use quorate_judge::history::Role;
use quorate_lab::Member;
use quorate_lab::dns::{Answer, as_answered};
use quorate_spec::{DnsExpectation, RecordKind, ResponseCode};
use std::net::IpAddr;
use tokio::time::Instant;

struct Query<'a> {
    kind: RecordKind,
    name: String,
    /// The member that the query is about, if there is one.
    member: Option<&'a Member>,
}

impl Query<'_> {
    /// Whether `records` are right for the member: its address for an A or AAAA query, and otherwise its DNS name. If
    /// the query is about no member, any record is right.
    fn is_answered_by(&self, records: &[String]) -> bool {
        let Some(member) = self.member else { return !records.is_empty() };
        if matches!(self.kind, RecordKind::A | RecordKind::Aaaa) {
            let address = member.addresses().find(|address| RecordKind::of_address(*address) == self.kind);
            return address.is_some_and(|address| records == [address.to_string()]);
        }
        // An SRV record is `host:port`.
        records.iter().any(|record| record.split(':').next() == Some(&member.dns_name))
    }
}

fn kind_of(cluster: &Cluster, wanted: &DnsExpectation) -> RecordKind {
    wanted.kind.unwrap_or(RecordKind::of_family(cluster.plan.scenario.ip_family))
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
    Evaluator::new(format!("{answer} for {} of {about}", kind_of(cluster, wanted)), move || async move {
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
    let kind = kind_of(cluster, wanted);
    if wanted.member.is_none() {
        let Some(name) = wanted.name.clone() else { return Ok(Some("no name to query".to_owned())) };
        return query_each_server(cluster, wanted, &servers, &Query { kind, name, member: None }).await;
    }
    let members = match subjects.current_members(cluster) {
        Ok(members) => members,
        Err(saw) => return Ok(Some(saw)),
    };
    for member in &members {
        if member.address.is_none() && matches!(kind, RecordKind::A | RecordKind::Aaaa | RecordKind::Ptr) {
            return Ok(Some(format!("no address for {}", member.name)));
        }
        let names = match &wanted.name {
            Some(name) => vec![name.clone()],
            None if kind == RecordKind::Ptr => {
                published_addresses(cluster, servers[0], member).await?.iter().map(IpAddr::to_string).collect()
            }
            None => vec![member.dns_name.clone()],
        };
        for name in names {
            let query = Query { kind, name, member: Some(member) };
            if let Some(saw) = query_each_server(cluster, wanted, &servers, &query).await? {
                return Ok(Some(saw));
            }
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

/// Describes the first answer that is not as wanted.
async fn query_each_server(
    cluster: &Cluster<'_>,
    wanted: &DnsExpectation,
    servers: &[IpAddr],
    query: &Query<'_>,
) -> Result<Option<String>> {
    for server in servers {
        let answer = probe_dns(cluster, *server, query.kind, &query.name, query.member).await?;
        if !is_as_wanted(wanted, query, &answer) {
            return Ok(Some(format!("{} [{}] for {}", answer.code, answer.records.join(", "), query.name)));
        }
    }
    Ok(None)
}

fn is_as_wanted(wanted: &DnsExpectation, query: &Query, answer: &Answer) -> bool {
    let wanted_code = wanted.code.unwrap_or(ResponseCode::NoError);
    if answer.code != wanted_code {
        return false;
    }
    match &wanted.answers {
        Some(wanted_records) => as_answered(wanted_records) == answer.records,
        None => wanted_code != ResponseCode::NoError || query.is_answered_by(&answer.records),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ResponseCode::{NoError, NxDomain, ServFail};
    use serde_json::{Value, json};

    /// `member_record` is both the DNS name and the address of the member that the query is about.
    fn accepts(wanted: Value, member_record: Option<&str>, code: ResponseCode, records: &[&str]) -> bool {
        let answer = Answer { code, records: records.iter().map(|record| record.to_string()).collect() };
        let member = member_record.map(|record| Member {
            dns_name: record.to_owned(),
            address: record.parse().ok(),
            ..Member::default()
        });
        let wanted: DnsExpectation = serde_json::from_value(wanted).unwrap();
        let query = Query { kind: wanted.kind.unwrap(), name: String::new(), member: member.as_ref() };
        is_as_wanted(&wanted, &query, &answer)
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

    #[test]
    fn an_aaaa_answer_must_be_the_members_ipv6_address() {
        assert!(accepts(json!({"type": "AAAA"}), Some("fd12::a"), NoError, &["fd12::a"]));
        assert!(!accepts(json!({"type": "AAAA"}), Some("fd12::a"), NoError, &["fd12::b"]));
        assert!(!accepts(json!({"type": "AAAA"}), Some("10.0.0.1"), NoError, &[]));
        assert!(accepts(json!({"type": "AAAA", "answers": ["FD12:0::A"]}), None, NoError, &["fd12::a"]));
    }
}
