//! The cluster's DNS: its Corefile, its pods, and what it says of the members.

use super::pod::EtcdPod;
use super::{Gaps, corefile, objects};
use crate::kubernetes::{DNS_SELECTOR, pods};
use crate::net::Dialer;
use crate::net::dns;
use crate::net::dns::Answer;
use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use quorate_judge::causes::{Line, LiveMember};
use quorate_judge::corefile::cluster_domain;
use quorate_judge::history::{DnsProbe, PodState, Role};
use quorate_spec::{DOMAIN, RecordKind, ResponseCode};
use std::net::IpAddr;

const SYSTEM: &str = "kube-system";
const WHAT: &str = "the members' names in DNS";
const STORED: &str = "the Corefile that is stored against the one that is running";
const LOG_LINES: i64 = 2000;
const MOST_SERVERS: usize = 3;
const MOST_NAMES: usize = 8;

pub(super) struct Dns {
    pub corefile: Option<String>,
    map: Option<ConfigMap>,
    pods: Vec<Pod>,
    pub service: Option<IpAddr>,
    /// Those that are ready. `None` if they are not known.
    pub servers: Option<Vec<(String, IpAddr)>>,
}

/// When its data was last written.
fn changed(map: &ConfigMap) -> Option<jiff::Timestamp> {
    let writes = map
        .managed_fields()
        .iter()
        .filter(|entry| entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:data"].is_object()));
    writes.filter_map(|entry| Some(entry.time.as_ref()?.0)).max()
}

impl Dns {
    pub async fn find(client: &Client, gaps: &Gaps) -> Self {
        let (api, selector) =
            (Api::<Pod>::namespaced(client.clone(), SYSTEM), ListParams::default().labels(DNS_SELECTOR));
        let (maps, services) =
            (Api::<ConfigMap>::namespaced(client.clone(), SYSTEM), Api::<Service>::namespaced(client.clone(), SYSTEM));
        let (map, service, all) = tokio::join!(
            gaps.ask(STORED, maps.get_opt("coredns")),
            gaps.ask(WHAT, services.get_opt("kube-dns")),
            gaps.ask(WHAT, api.list(&selector))
        );
        if matches!(map, Some(None)) {
            gaps.add(STORED, "there is no ConfigMap kube-system/coredns", false);
        }
        let (map, service) =
            (map.flatten(), service.flatten().and_then(|service| service.spec?.cluster_ip?.parse().ok()));
        let all = all.map(|all| all.items).filter(|all| !all.is_empty() || service.is_some());
        let ready = |pod: &Pod| {
            let address = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
            (pods::state(pod).0 == PodState::Ready).then(|| (pod.name_any(), address))
        };
        let servers = all.as_ref().map(|all| all.iter().filter_map(ready).take(MOST_SERVERS).collect());
        let corefile = map.as_ref().and_then(|map| map.data.as_ref()?.get("Corefile").cloned());
        Self { corefile, map, service, servers, pods: all.unwrap_or_default() }
    }

    /// Each pod that runs another Corefile than the stored one, and what those that are in trouble say of theirs.
    pub async fn running(&self, client: &Client, gaps: &Gaps) -> (Vec<String>, Vec<Line>) {
        let (api, mut stale, mut lines) = (Api::<Pod>::namespaced(client.clone(), SYSTEM), Vec::new(), Vec::new());
        let (Some(text), Some(map)) = (&self.corefile, &self.map) else { return (stale, lines) };
        let is_alone = map.data.as_ref().is_some_and(|data| data.len() == 1);
        let started = |pod: &&Pod| {
            pods::containers(pod).any(|status| status.container_id.is_some())
                && pod.metadata.deletion_timestamp.is_none()
        };
        let all: Vec<&Pod> = self.pods.iter().filter(started).take(2 * MOST_SERVERS).collect();
        let logs =
            join_all(all.iter().map(|pod| gaps.ask(STORED, objects::log(&api, pod, None, (LOG_LINES, None))))).await;
        for (pod, log) in all.iter().zip(logs).filter_map(|(pod, log)| Some((pod, log?))) {
            let since = pods::containers(pod)
                .find_map(|status| Some(status.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0));
            let stored = (text.as_str(), changed(map), is_alone);
            match since.map(|since| corefile::staleness(stored, since, (&log, log.len() < LOG_LINES as usize))) {
                Some(Ok(None)) => continue,
                Some(Ok(Some(why))) => stale.push(format!("{}, as {why}", pod.name_any())),
                Some(Err(why)) => gaps.add(STORED, format!("for {}, {why}", pod.name_any()), false),
                None => {}
            }
            let faults = log.iter().rev().filter(|(_, text)| {
                text.contains("Corefile") || text.contains("plugin/loop") || text.contains("unknown property")
            });
            lines.extend(faults.map(|(_, text)| Line { source: pod.name_any(), role: Role::Dns, text: text.clone() }));
        }
        (stale, lines)
    }

    /// With a relay, through the Service as a pod does, and otherwise of each server.
    pub fn resolver(&self, client: &Client, namespace: &str, way: Option<&Dialer>) -> Option<Resolver> {
        let api = Api::<Pod>::namespaced(client.clone(), SYSTEM);
        let server = |(name, address): &(String, IpAddr)| {
            (way.cloned().unwrap_or_else(|| crate::kubernetes::PortForward::dialer(api.clone(), name)), *address)
        };
        let servers = match way.filter(|way| way.is_relayed()).zip(self.service) {
            Some((relay, service)) => vec![(relay.clone(), service)],
            None => self.servers.as_ref()?.iter().map(server).collect(),
        };
        let domain = self.corefile.as_deref().and_then(cluster_domain).unwrap_or(DOMAIN).to_owned();
        Some(Resolver { servers, namespace: namespace.to_owned(), domain })
    }
}

pub(super) struct Resolver {
    servers: Vec<(Dialer, IpAddr)>,
    namespace: String,
    domain: String,
}

impl Resolver {
    /// The worst answer of any server. With no server, there is silence.
    async fn ask(&self, kind: RecordKind, name: &str) -> Result<Answer> {
        let answers =
            try_join_all(self.servers.iter().map(|(dialer, server)| dns::ask(dialer, *server, kind, name))).await?;
        Ok(answers
            .into_iter()
            .min_by_key(|answer| answer.records.len())
            .unwrap_or(Answer { code: ResponseCode::Timeout, records: Vec::new() }))
    }

    /// Completes `host` by a pod's search list. Returns the name that resolves, or else the likeliest.
    async fn resolve(&self, host: &str, like: IpAddr) -> Result<(String, Answer)> {
        let (Self { namespace, domain, .. }, bare) = (self, host.trim_end_matches('.'));
        let names = match bare {
            _ if bare.ends_with(domain) || bare != host => vec![bare.to_owned()],
            _ if bare.ends_with(".svc") => vec![format!("{bare}.{domain}")],
            _ => vec![format!("{bare}.{namespace}.svc.{domain}"), format!("{bare}.svc.{domain}"), bare.to_owned()],
        };
        let kind = if like.is_ipv4() { RecordKind::A } else { RecordKind::Aaaa };
        let answers = try_join_all(names.iter().map(|name| self.ask(kind, name))).await?;
        let best = answers.iter().position(|answer| !answer.records.is_empty()).unwrap_or(0);
        Ok((names[best].clone(), answers[best].clone()))
    }

    /// Asks what the member's peers will ask when it connects. `host` is that of its peer URL.
    async fn probe(&self, seat: &LiveMember, address: IpAddr, host: Option<&str>) -> Result<Named> {
        let host = host.filter(|host| host.parse::<IpAddr>().is_err() && *host != "localhost" && !host.contains('$'));
        let names = seat.peer.iter().flat_map(|peer| &peer.certificate).flat_map(|certificate| &certificate.dns_names);
        let mut exact: Vec<&String> = names.filter(|name| !name.starts_with("*.") && *name != "localhost").collect();
        exact.sort_by_key(|name| !name.starts_with(&format!("{}.", seat.name)));
        let own = address.to_string();
        let (forward, reverse, exact) = tokio::try_join!(
            try_join_all(host.map(|host| self.resolve(host, address))),
            self.ask(RecordKind::Ptr, &own),
            try_join_all(exact.iter().take(MOST_NAMES).map(|name| self.resolve(name, address))),
        )?;
        let vouched_for = exact.iter().any(|(_, answer)| answer.records.contains(&own));
        let probe = |kind: &str, (name, answer): (String, Answer)| DnsProbe {
            name,
            kind: kind.to_owned(),
            member: Some(seat.name.clone()),
            code: answer.code.to_string(),
            answers: answer.records,
        };
        let probes = forward.into_iter().map(|found| probe("A", found)).chain([probe("PTR", (own, reverse))]).collect();
        Ok(Named { probes, vouched_for })
    }
}

#[derive(Default)]
pub(super) struct Named {
    pub probes: Vec<DnsProbe>,
    pub vouched_for: bool,
}

/// `members` are the seats that have a pod, each with the host of its peer URL.
pub(super) async fn gather(
    resolver: Option<&Resolver>,
    members: Vec<(LiveMember, &EtcdPod, Option<String>)>,
    gaps: &Gaps,
) -> Vec<Named> {
    let probe = async |(seat, pod, host): (LiveMember, &EtcdPod, Option<String>)| {
        let spec = pod.pod.spec.as_ref()?;
        let policy = spec.dns_policy.as_deref().unwrap_or("ClusterFirst");
        if spec.host_aliases.is_some()
            || !policy.starts_with("ClusterFirst")
            || (spec.host_network == Some(true) && policy == "ClusterFirst")
        {
            gaps.add(WHAT, "the members do not rely on the cluster's DNS alone", false);
            return None;
        }
        let resolver = gaps.or(WHAT, resolver.context("no DNS pod is known in kube-system"))?;
        gaps.in_time(WHAT, resolver.probe(&seat, pod.address()?, host.as_deref())).await
    };
    join_all(members.into_iter().map(probe)).await.into_iter().map(Option::unwrap_or_default).collect()
}
