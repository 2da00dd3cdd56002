//! Conditions on TLS and DNS. Every probe is recorded.

use super::{Condition, Found, Subjects};
use crate::runner::Stage;
use anyhow::Result;
use futures::future::try_join_all;
use quorate_judge::history::{DnsProbe, Event, Role, TlsProbe};
use quorate_lab::dns::{self, Answer};
use quorate_lab::{Etcd, Lab, Member, Recorder};
use quorate_spec::{DnsExpectation, Handshake, Identity, Port, RecordKind, ResponseCode, TlsExpectation};
use std::net::Ipv4Addr;

/// The inner error is an outcome that has no name, such as a refused connection.
pub(crate) async fn probe_tls(
    etcd: &Etcd,
    recorder: &Recorder,
    member: &Member,
    port: Port,
    identity: Identity,
) -> Result<Result<Handshake, String>> {
    let probe = etcd.probe_tls(member, port, identity).await?;
    let result = probe.result.map_err(|error| error.to_string());
    let refusal = (result != Ok(Handshake::Accepted))
        .then(|| result.clone().map_or_else(|error| error, |refusal| refusal.to_string()));
    recorder.record(Event::Tls(TlsProbe {
        member: member.name.clone(),
        port: port.to_string(),
        identity: identity.to_string(),
        refusal,
    }));
    if let Some(certificate) = probe.served {
        recorder.record(Event::Certificate(certificate));
    }
    Ok(result)
}

pub(crate) async fn probe_dns(
    lab: &Lab,
    recorder: &Recorder,
    server: Ipv4Addr,
    kind: RecordKind,
    name: &str,
    about: Option<&Member>,
) -> Result<Answer> {
    let answer = dns::ask(&lab.dialer, server, kind, name).await?;
    let (member, code, answers) =
        (about.map(|member| member.name.clone()), answer.code.to_string(), answer.records.clone());
    recorder.record(Event::Dns(DnsProbe { name: name.to_owned(), kind: kind.to_string(), member, code, answers }));
    Ok(answer)
}

pub(super) fn tls<'a>(stage: &'a Stage, wanted: &'a TlsExpectation, subjects: &'a Subjects) -> Condition<'a> {
    let TlsExpectation { port, identity, result, .. } = *wanted;
    let expected = format!("`{result}` as `{identity}` from the {port} port of {}", subjects.describe("every member"));
    Condition::new("tls", expected, move || async move {
        let members = match subjects.present(stage) {
            Ok(members) => members,
            Err(saw) => return Ok(Found::NotYet(saw)),
        };
        let found =
            try_join_all(members.iter().map(|member| probe_tls(&stage.etcd, &stage.recorder, member, port, identity)))
                .await?;
        let other = members.iter().zip(found).find(|(_, found)| *found != Ok(result));
        Ok(match other {
            None => Found::unless(None),
            Some((member, Ok(found))) => Found::Wrong(format!("`{found}` from {}", member.name)),
            Some((member, Err(error))) => Found::NotYet(format!("{error} from {}", member.name)),
        })
    })
}

pub(super) fn dns<'a>(stage: &'a Stage, wanted: &'a DnsExpectation, subjects: &'a Subjects) -> Condition<'a> {
    let outcome = match (wanted.code, &wanted.answers) {
        (Some(code), None) => code.to_string(),
        (_, Some(answers)) => format!("[{}]", answers.join(", ")),
        (None, None) if wanted.member.is_some() => "the right answer".to_owned(),
        (None, None) => "an answer".to_owned(),
    };
    let about = wanted.name.clone().unwrap_or_else(|| subjects.describe("every member"));
    Condition::new("dns", format!("{outcome} for {} of {about}", wanted.kind), move || async move {
        look_up(stage, wanted, subjects).await.map(Found::unless)
    })
}

async fn look_up(stage: &Stage<'_>, wanted: &DnsExpectation, subjects: &Subjects) -> Result<Option<String>> {
    let servers: Vec<Ipv4Addr> =
        stage.lab.view.with_role(Role::Dns).into_iter().filter_map(|server| server.address).collect();
    if servers.is_empty() {
        return Ok((wanted.code != Some(ResponseCode::Timeout)).then(|| "no CoreDNS with an address".to_owned()));
    }
    let members: Vec<Option<Member>> = match wanted.member.map(|_| subjects.present(stage)) {
        None => vec![None],
        Some(Ok(members)) => members.into_iter().map(Some).collect(),
        Some(Err(saw)) => return Ok(Some(saw)),
    };
    for member in members.iter().map(Option::as_ref) {
        let address = member.and_then(|member| member.address).map(|address| address.to_string());
        let own_name = member.map(|member| member.dns_name.clone());
        let (name, own) = if wanted.kind == RecordKind::Ptr {
            (address, own_name)
        } else {
            (own_name.clone(), if wanted.kind == RecordKind::A { address } else { own_name })
        };
        let Some(name) = wanted.name.clone().or(name).filter(|_| member.is_none() || own.is_some()) else {
            return Ok(Some(format!("no address for {}", member.map_or("", |member| &member.name))));
        };
        for server in &servers {
            let answer = probe_dns(stage.lab, &stage.recorder, *server, wanted.kind, &name, member).await?;
            if !fits(wanted, own.as_deref(), &answer) {
                return Ok(Some(format!("{} [{}] for {name}", answer.code, answer.records.join(", "))));
            }
        }
    }
    Ok(None)
}

/// `own` is what the answer should hold for the member that was asked about.
fn fits(wanted: &DnsExpectation, own: Option<&str>, answer: &Answer) -> bool {
    let records = match (&wanted.answers, wanted.code, own) {
        (Some(exactly), ..) => {
            let mut exactly: Vec<&str> = exactly.iter().map(|record| record.trim_end_matches('.')).collect();
            exactly.sort_unstable();
            exactly == answer.records
        }
        (None, Some(code), _) if code != ResponseCode::NoError => true,
        (None, _, Some(own)) if wanted.kind == RecordKind::A => answer.records == [own],
        (None, _, Some(own)) => answer.records.iter().any(|record| record.split(':').next() == Some(own)),
        (None, _, None) => !answer.records.is_empty(),
    };
    records && answer.code == wanted.code.unwrap_or(ResponseCode::NoError)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(wanted: serde_json::Value, own: Option<&str>, code: ResponseCode, records: &[&str]) -> bool {
        let answer = Answer { code, records: records.iter().map(|record| record.to_string()).collect() };
        fits(&serde_json::from_value(wanted).unwrap(), own, &answer)
    }

    #[test]
    fn an_empty_wrong_or_failed_answer_does_not_fit() {
        use {ResponseCode::*, serde_json::json};
        assert!(judge(json!({"type": "A"}), None, NoError, &["10.0.0.1"]));
        assert!(!judge(json!({"type": "A"}), None, NoError, &[]));
        assert!(!judge(json!({"type": "A", "code": "NOERROR"}), None, NoError, &[]));
        assert!(!judge(json!({"type": "A"}), Some("10.0.0.1"), NoError, &["10.0.0.1", "10.0.0.2"]));
        assert!(judge(json!({"type": "SRV"}), Some("a.svc"), NoError, &["a.svc:2379", "b.svc:2379"]));
        assert!(!judge(json!({"type": "PTR"}), Some("a.svc"), NoError, &["b.svc"]));
        assert!(judge(json!({"type": "PTR", "answers": ["b.", "a"]}), None, NoError, &["a", "b"]));
        assert!(!judge(json!({"type": "AAAA", "answers": []}), None, NxDomain, &[]));
        assert!(!judge(json!({"type": "A", "code": "NXDOMAIN"}), None, ServFail, &[]));
    }
}
