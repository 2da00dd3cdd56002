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

/// Returns the member's primary address, and its second address if `server` has that address under the member's name.
/// On Kubernetes it has only if the Service is dual-stack too.
pub(in crate::runner) async fn published_addresses(
    cluster: &Cluster<'_>,
    server: IpAddr,
    member: &Member,
) -> Result<Vec<IpAddr>> {
    let mut addresses = Vec::from_iter(member.address);
    if let Some(second) = member.second_address {
        let answer = dns::query(&cluster.lab.dialer, server, RecordKind::of_address(second), &member.dns_name).await?;
        addresses.extend(answer.records.contains(&second.to_string()).then_some(second));
    }
    Ok(addresses)
}

/// Records each member's address records and PTR records, and the certificates on its client and peer ports.
pub(in crate::runner) async fn probe_all_members(cluster: &Cluster<'_>) {
    let dns_server = cluster.lab.view.with_role(Role::Dns).into_iter().find_map(|server| server.address);
    let members = cluster.members();
    join_all(members.iter().map(|member| probe_member(cluster, dns_server, member))).await;
}

async fn probe_member(cluster: &Cluster<'_>, dns_server: Option<IpAddr>, member: &Member) {
    if member.address.is_none() {
        return;
    }
    let queries = async {
        let server = dns_server?;
        let query_both_ways = async |address: IpAddr| {
            let text = address.to_string();
            let forward = probe_dns(cluster, server, RecordKind::of_address(address), &member.dns_name, Some(member));
            tokio::join!(forward, probe_dns(cluster, server, RecordKind::Ptr, &text, Some(member)))
        };
        let addresses = published_addresses(cluster, server, member).await.ok()?;
        Some(join_all(addresses.into_iter().map(query_both_ways)).await)
    };
    let tls_ports = [member.tls.then_some(Port::Client), member.peer_tls.then_some(Port::Peer)];
    let handshakes = tls_ports
        .iter()
        .flatten()
        .map(|port| probe_tls(&cluster.etcd, &cluster.recorder, member, *port, Identity::Client));
    // Each probe records its own result. A probe that cannot run only leaves the judge with less evidence.
    let _ = tokio::join!(queries, join_all(handshakes));
}
