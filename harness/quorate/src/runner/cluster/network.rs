//! TLS handshakes and DNS queries. Each is recorded, because the judge uses them to name the cause of a failure.

use super::Cluster;
use anyhow::Result;
use futures::future::join_all;
use quorate_judge::history::{Certificate, DnsProbe, Event, Role, TlsProbe};
use quorate_lab::dns::{self, Answer};
use quorate_lab::{Etcd, Member, Recorder};
use quorate_spec::{Handshake, Identity, Port, RecordKind};
use std::net::IpAddr;

pub(in crate::runner) struct TlsOutcome {
    /// The error is a failure that [`Handshake`] has no variant for, such as a refused connection.
    pub handshake: Result<Handshake, String>,
    /// The certificate that the member presented.
    pub served: Option<Certificate>,
}

impl TlsOutcome {
    pub fn describe_handshake(&self) -> String {
        match &self.handshake {
            Ok(handshake) => handshake.to_string(),
            Err(error) => error.clone(),
        }
    }
}

/// Connects to a port of the member, and presents the certificate of `identity`. Returns an error only if the
/// lab broke.
pub(in crate::runner) async fn probe_tls(
    etcd: &Etcd,
    recorder: &Recorder,
    member: &Member,
    port: Port,
    identity: Identity,
) -> Result<TlsOutcome> {
    let probe = etcd.probe_tls(member, port, identity).await?;
    let outcome = TlsOutcome { handshake: probe.result.map_err(|error| error.to_string()), served: probe.served };
    let was_accepted = outcome.handshake == Ok(Handshake::Accepted);
    recorder.record(Event::Tls(Box::new(TlsProbe {
        member: member.name.clone(),
        port: port.to_string(),
        identity: identity.to_string(),
        refusal: (!was_accepted).then(|| outcome.describe_handshake()),
    })));
    if let Some(served) = &outcome.served {
        recorder.record(Event::Certificate(served.clone().into()));
    }
    Ok(outcome)
}

/// Sends one query to `server`. `member` is the member that the query is about, if there is one.
pub(in crate::runner) async fn probe_dns(
    cluster: &Cluster<'_>,
    server: IpAddr,
    kind: RecordKind,
    name: &str,
    member: Option<&Member>,
) -> Result<Answer> {
    let answer = dns::query(&cluster.lab.dialer, server, kind, name).await?;
    cluster.recorder.record(Event::Dns(Box::new(DnsProbe {
        name: name.to_owned(),
        kind: kind.to_string(),
        member: member.map(|member| member.name.clone()),
        code: answer.code.to_string(),
        answers: answer.records.clone(),
    })));
    Ok(answer)
}

/// Records each member's A and PTR records, and the certificates on its client and peer ports.
pub(in crate::runner) async fn probe_all_members(cluster: &Cluster<'_>) {
    let dns_server = cluster.lab.view.with_role(Role::Dns).into_iter().find_map(|server| server.address);
    let members = cluster.members();
    join_all(members.iter().map(|member| probe_member(cluster, dns_server, member))).await;
}

async fn probe_member(cluster: &Cluster<'_>, dns_server: Option<IpAddr>, member: &Member) {
    let Some(address) = member.address.map(|address| address.to_string()) else { return };
    let mut queries = Vec::new();
    if let Some(server) = dns_server {
        queries.push(probe_dns(cluster, server, RecordKind::A, &member.dns_name, Some(member)));
        queries.push(probe_dns(cluster, server, RecordKind::Ptr, &address, Some(member)));
    }
    let tls_ports = [member.tls.then_some(Port::Client), member.peer_tls.then_some(Port::Peer)];
    let handshakes = tls_ports
        .iter()
        .flatten()
        .map(|port| probe_tls(&cluster.etcd, &cluster.recorder, member, *port, Identity::Client));
    // Each probe records its own result. A probe that cannot run only leaves the judge with less evidence.
    let _ = tokio::join!(join_all(queries), join_all(handshakes));
}
