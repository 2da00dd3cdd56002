//! The conditions `tls` and `served`: how a handshake ends, and which certificate a member presents.

use super::evaluator::{Evaluator, Finding};
use super::subjects::Subjects;
use crate::runner::cluster::{Cluster, TlsOutcome, probe_tls};
use anyhow::Result;
use futures::future::try_join_all;
use quorate_judge::history::Certificate;
use quorate_lab::{Etcd, Member};
use quorate_spec::{Identity, Port, ServedExpectation, TlsExpectation};
use std::collections::BTreeSet;

pub(super) fn handshake<'a>(
    cluster: &'a Cluster,
    wanted: &'a TlsExpectation,
    subjects: &'a Subjects,
) -> Result<Evaluator<'a>> {
    let TlsExpectation { port, identity, result, .. } = *wanted;
    let etcd = match &wanted.certificate {
        Some(name) => cluster.lab.etcd_as(name)?,
        None => cluster.etcd.clone(),
    };
    let check = move |_: &Member, outcome: TlsOutcome| match outcome.handshake {
        Ok(handshake) if result.includes(handshake) => Finding::true_now(),
        Ok(handshake) => Finding::Wrong(format!("`{handshake}`")),
        Err(error) => Finding::NotYet(error),
    };
    let client = wanted.certificate.clone().unwrap_or(identity.to_string());
    let expected = format!("`{result}` as `{client}` from the {port} port of {}", subjects.describe("every member"));
    Ok(Evaluator::new(expected, move || probe_each(cluster, etcd.clone(), subjects, port, identity, check)))
}

pub(super) fn served<'a>(cluster: &'a Cluster, wanted: &'a ServedExpectation, subjects: &'a Subjects) -> Evaluator<'a> {
    let port = wanted.port;
    let check = move |member: &Member, outcome: TlsOutcome| match &outcome.served {
        Some(served) => {
            let is_latest = cluster.lab.pki.is_latest(&member.name, port, &served.fingerprint);
            certificate_mismatch(wanted, served, is_latest).map_or_else(Finding::true_now, Finding::Wrong)
        }
        None => Finding::NotYet(format!("no certificate ({})", outcome.describe_handshake())),
    };
    let which = if wanted.latest == Some(true) { "latest" } else { "described" };
    let expected = format!("the {which} certificate on the {port} port of {}", subjects.describe("every member"));
    Evaluator::new(expected, move || probe_each(cluster, cluster.etcd.clone(), subjects, port, Identity::Client, check))
}

/// Probes each of the subjects. Returns the finding of the first member for which `check` is not true.
async fn probe_each(
    cluster: &Cluster<'_>,
    etcd: Etcd,
    subjects: &Subjects,
    port: Port,
    identity: Identity,
    check: impl Fn(&Member, TlsOutcome) -> Finding,
) -> Result<Finding> {
    let members = match subjects.current_members(cluster) {
        Ok(members) => members,
        Err(saw) => return Ok(Finding::NotYet(saw)),
    };
    let probes = members.iter().map(|member| probe_tls(&etcd, &cluster.recorder, member, port, identity));
    let outcomes = try_join_all(probes).await?;
    for (member, outcome) in members.iter().zip(outcomes) {
        match check(member, outcome) {
            Finding::True(_) | Finding::TrueByTimeouts(_) => {}
            Finding::NotYet(saw) => return Ok(Finding::NotYet(format!("{saw} from {}", member.name))),
            Finding::Wrong(saw) => return Ok(Finding::Wrong(format!("{saw} from {}", member.name))),
            unknown @ Finding::Unknown(_) => return Ok(unknown),
        }
    }
    Ok(Finding::true_now())
}

/// Describes the first property of the certificate that is not as wanted. `is_latest` says whether it is the
/// certificate that the lab issued last.
fn certificate_mismatch(wanted: &ServedExpectation, served: &Certificate, is_latest: bool) -> Option<String> {
    let issuer = served.issuer.rsplit("CN=").next().unwrap_or_default();
    if wanted.issuer.as_ref().is_some_and(|wanted| wanted != issuer) {
        return Some(format!("the issuer {issuer}"));
    }
    if wanted.latest.is_some_and(|wanted| wanted != is_latest) {
        return Some(if is_latest { "the latest certificate" } else { "an earlier certificate" }.to_owned());
    }
    let names = [&served.dns_names[..], &served.addresses].concat();
    if wanted.names.as_ref().is_some_and(|wanted| as_set(wanted) != as_set(&names)) {
        return Some(format!("the names [{}]", names.join(", ")));
    }
    if wanted.usages.as_ref().is_some_and(|wanted| as_set(wanted) != as_set(&served.usages)) {
        return Some(format!("the usages [{}]", served.usages.join(", ")));
    }
    None
}

fn as_set(items: &[impl ToString]) -> BTreeSet<String> {
    items.iter().map(ToString::to_string).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn each_property_of_a_served_certificate_can_mismatch() {
        let served = Certificate {
            issuer: "CN=lab".into(),
            dns_names: vec!["a".to_owned()],
            usages: vec!["server".to_owned()],
            ..Certificate::default()
        };
        let mismatches =
            |wanted| certificate_mismatch(&serde_json::from_value(wanted).unwrap(), &served, true).is_some();
        assert!(!mismatches(json!({"latest": true, "issuer": "lab", "names": ["a"], "usages": ["server"]})));
        assert!(mismatches(json!({"latest": false})));
        assert!(mismatches(json!({"issuer": "la"})));
        assert!(mismatches(json!({"names": []})));
        assert!(mismatches(json!({"usages": ["client"]})));
    }
}
