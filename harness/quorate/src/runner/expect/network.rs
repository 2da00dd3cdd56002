//! Conditions on TLS and DNS. Every probe is recorded.

use super::{Condition, Found, Subjects};
use crate::runner::Stage;
use anyhow::Result;
use futures::future::try_join_all;
use quorate_judge::history::{Certificate, DnsProbe, Event, Role, TlsProbe};
use quorate_lab::dns::{self, Answer};
use quorate_lab::{Etcd, Lab, Member, Recorder};
use quorate_spec::{
    DnsExpectation, Handshake, Identity, Port, RecordKind, ResponseCode, ServedExpectation, TlsExpectation,
};
use std::net::IpAddr;
use tokio::time::Instant;

/// The inner error is an outcome that has no name, such as a refused connection. With it comes what was served.
pub(crate) async fn probe_tls(
    etcd: &Etcd,
    recorder: &Recorder,
    member: &Member,
    port: Port,
    identity: Identity,
) -> Result<(Result<Handshake, String>, Option<Certificate>)> {
    let probe = etcd.probe_tls(member, port, identity).await?;
    let result = probe.result.map_err(|error| error.to_string());
    let refusal = (result != Ok(Handshake::Accepted))
        .then(|| result.clone().map_or_else(|error| error, |refusal| refusal.to_string()));
    recorder.record(Event::Tls(Box::new(TlsProbe {
        member: member.name.clone(),
        port: port.to_string(),
        identity: identity.to_string(),
        refusal,
    })));
    probe.served.iter().for_each(|served| _ = recorder.record(Event::Certificate(served.clone().into())));
    Ok((result, probe.served))
}

pub(crate) async fn probe_dns(
    lab: &Lab,
    recorder: &Recorder,
    server: IpAddr,
    kind: RecordKind,
    name: &str,
    about: Option<&Member>,
) -> Result<Answer> {
    let answer = dns::ask(&lab.dialer, server, kind, name).await?;
    let (member, code, answers) =
        (about.map(|member| member.name.clone()), answer.code.to_string(), answer.records.clone());
    recorder.record(Event::Dns(Box::new(DnsProbe {
        name: name.to_owned(),
        kind: kind.to_string(),
        member,
        code,
        answers,
    })));
    Ok(answer)
}

pub(super) fn tls<'a>(stage: &'a Stage, wanted: &'a TlsExpectation, subjects: &'a Subjects) -> Result<Condition<'a>> {
    let TlsExpectation { port, identity, result, .. } = *wanted;
    let etcd = wanted.certificate.as_ref().map_or(Ok(stage.etcd.clone()), |name| stage.lab.etcd_as(name))?;
    let who = wanted.certificate.clone().unwrap_or(identity.to_string());
    let expected = format!("`{result}` as `{who}` from the {port} port of {}", subjects.describe("every member"));
    Ok(Condition::new("tls", expected, move || {
        each_probe(stage, etcd.clone(), subjects, (port, identity), move |_, found, _| match found {
            Ok(found) if result.includes(found) => Found::unless(None),
            Ok(found) => Found::Wrong(format!("`{found}`")),
            Err(error) => Found::NotYet(error),
        })
    }))
}

/// Probes each member, and gives the first finding of `weigh` that is not true.
async fn each_probe(
    stage: &Stage<'_>,
    etcd: Etcd,
    subjects: &Subjects,
    (port, identity): (Port, Identity),
    weigh: impl Fn(&Member, Result<Handshake, String>, Option<Certificate>) -> Found,
) -> Result<Found> {
    let members = match subjects.present(stage) {
        Ok(members) => members,
        Err(saw) => return Ok(Found::NotYet(saw)),
    };
    let probes =
        try_join_all(members.iter().map(|member| probe_tls(&etcd, &stage.recorder, member, port, identity))).await?;
    let other = members.iter().zip(probes).find_map(|(member, (result, served))| match weigh(member, result, served) {
        Found::True(_) | Found::TrueByTimeouts(_) => None,
        Found::NotYet(saw) => Some(Found::NotYet(format!("{saw} from {}", member.name))),
        Found::Wrong(saw) => Some(Found::Wrong(format!("{saw} from {}", member.name))),
        unknown @ Found::Unknown(_) => Some(unknown),
    });
    Ok(other.unwrap_or_else(|| Found::unless(None)))
}

/// How a certificate departs from what is wanted. `latest` is whether it is the latest that was issued.
fn departure(wanted: &ServedExpectation, served: &Certificate, latest: bool) -> Option<String> {
    let set = |words: Vec<String>| words.into_iter().collect::<std::collections::BTreeSet<_>>();
    let names = [&served.dns_names[..], &served.addresses].concat();
    let usages = wanted.usages.as_ref().map(|usages| usages.iter().map(ToString::to_string).collect());
    let issuer = served.issuer.rsplit("CN=").next().unwrap_or_default();
    [
        (wanted.issuer.as_ref().is_some_and(|wanted| wanted != issuer), format!("the issuer {issuer}")),
        (
            wanted.latest.is_some_and(|wanted| wanted != latest),
            format!("{} certificate", if latest { "the latest" } else { "an earlier" }),
        ),
        (
            wanted.names.clone().is_some_and(|wanted| set(wanted) != set(names.clone())),
            format!("the names [{}]", names.join(", ")),
        ),
        (
            usages.is_some_and(|wanted| set(wanted) != set(served.usages.clone())),
            format!("the usages [{}]", served.usages.join(", ")),
        ),
    ]
    .into_iter()
    .find_map(|(differs, saw)| differs.then_some(saw))
}

pub(super) fn served<'a>(stage: &'a Stage, wanted: &'a ServedExpectation, subjects: &'a Subjects) -> Condition<'a> {
    let which = if wanted.latest == Some(true) { "latest" } else { "described" };
    let expected =
        format!("the {which} certificate on the {} port of {}", wanted.port, subjects.describe("every member"));
    Condition::new("served", expected, move || {
        each_probe(
            stage,
            stage.etcd.clone(),
            subjects,
            (wanted.port, Identity::Client),
            move |member, result, served| match served {
                Some(served) => {
                    let latest = stage.lab.pki.is_latest(&member.name, wanted.port, &served.fingerprint);
                    departure(wanted, &served, latest).map_or_else(|| Found::unless(None), Found::Wrong)
                }
                None => Found::NotYet(format!(
                    "no certificate ({})",
                    result.map_or_else(|error| error, |found| found.to_string())
                )),
            },
        )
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
        Ok(match look_up(stage, wanted, subjects).await? {
            None if wanted.code == Some(ResponseCode::Timeout) => Found::TrueByTimeouts(Instant::now()),
            saw => Found::unless(saw),
        })
    })
}

async fn look_up(stage: &Stage<'_>, wanted: &DnsExpectation, subjects: &Subjects) -> Result<Option<String>> {
    let mut servers = stage.lab.view.with_role(Role::Dns);
    if let Some(prefix) = &wanted.server {
        servers.extend(stage.lab.view.with_role(Role::Other));
        servers.retain(|server| server.name.starts_with(prefix));
    }
    let servers: Vec<IpAddr> = servers.into_iter().filter_map(|server| server.address).collect();
    if servers.is_empty() {
        // The lab's own CoreDNS may have been stopped, but a misspelt `server` must not count as a silent one.
        return Ok((wanted.code != Some(ResponseCode::Timeout) || wanted.server.is_some())
            .then(|| "no CoreDNS with an address".to_owned()));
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
    fn each_fact_of_a_served_certificate_can_differ() {
        use serde_json::json;
        let (dns_names, usages) = (vec!["a".to_owned()], vec!["server".to_owned()]);
        let served = Certificate { issuer: "CN=lab".into(), dns_names, usages, ..Certificate::default() };
        let differs = |wanted| departure(&serde_json::from_value(wanted).unwrap(), &served, true).is_some();
        assert!(!differs(json!({"latest": true, "issuer": "lab", "names": ["a"], "usages": ["server"]})));
        for wanted in
            [json!({"latest": false}), json!({"issuer": "la"}), json!({"names": []}), json!({"usages": ["client"]})]
        {
            assert!(differs(wanted));
        }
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
