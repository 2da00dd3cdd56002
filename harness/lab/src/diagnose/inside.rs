//! The etcd clusters of a namespace.

use super::names::Dns;
use super::objects::Surroundings;
use super::pod::EtcdPod;
use super::scene::{Scene, Visited, is_entry_of};
use super::{Endpoints, Gaps, Site, timely};
use crate::agents::relay;
use crate::agents::relay::Posting;
use crate::kubernetes::{Connection, pods};
use crate::lab::Lab;
use crate::net::Dialer;
use crate::net::pki::Credentials;
use anyhow::{Context, Result};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use quorate_judge::history::PodState;
use quorate_spec::Target;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;
use tokio::time::Instant;

const FILES: [&str; 6] =
    ["cert-file", "key-file", "trusted-ca-file", "peer-cert-file", "peer-key-file", "peer-trusted-ca-file"];

/// How members and DNS are reached.
pub enum Way {
    /// Through forwarded ports.
    Forwarded,
    /// Through a relay of this image, and through forwarded ports where that fails.
    Relayed(String),
    Dialled(Dialer),
}

pub struct ClusterCollector<'a> {
    client: Client,
    namespace: &'a str,
    target: Option<&'a Target>,
    /// For the files of a client.
    files: &'a Endpoints,
    pub(super) way: Way,
    began: Instant,
}

impl Lab {
    pub async fn diagnose(&self, target: Option<&Target>) -> Result<Vec<Site>> {
        let (objects, files) = (self.objects()?, Endpoints::default());
        ClusterCollector {
            client: objects.client,
            namespace: objects.namespace,
            target,
            files: &files,
            way: Way::Dialled(self.dialer.clone()),
            began: Instant::now(),
        }
        .take()
        .await
    }
}

impl<'a> ClusterCollector<'a> {
    pub fn new(
        connection: &Connection,
        namespace: &'a str,
        target: Option<&'a Target>,
        files: &'a Endpoints,
        way: Way,
    ) -> Self {
        Self { client: connection.client.clone(), namespace, target, files, way, began: connection.began }
    }

    pub(super) fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    pub(super) fn is_operator(&self, pod: &Pod) -> bool {
        let name = pod.name_any();
        match self.target.and_then(|target| target.operator.as_ref()) {
            Some(operator) if name.starts_with(operator) => true,
            _ => name.contains("etcd") && ["operator", "controller", "druid"].iter().any(|word| name.contains(word)),
        }
    }

    /// Never empty.
    pub async fn take(&self) -> Result<Vec<Site>> {
        let (gaps, (ca, identity)) = (Gaps::new(self.began), self.files.read()?);
        let (api, all) = (self.pods(), ListParams::default());
        let (all, dns) = tokio::join!(timely(api.list(&all)), Dns::find(&self.client, &gaps));
        let mut all = all.with_context(|| format!("cannot list the pods in {}", self.namespace))?.items;
        all.retain(|pod| !relay::is_relay(pod));
        let members: Vec<EtcdPod> =
            all.iter().filter_map(|pod| EtcdPod::of(pod, self.target.map(|target| &target.members))).collect();

        let client = self.target.and_then(|target| target.client.as_ref());
        let secrets =
            members.iter().flat_map(|member| FILES.map(|flag| member.secrets_of(flag))).flatten().map(|(name, _)| name);
        let secrets = secrets.chain(client.map(|client| client.secret.clone())).collect();
        let any_pending = all.iter().any(|pod| pods::state(pod).0 == PodState::Pending);
        let (around, (dialer, job)) = tokio::join!(
            Surroundings::read(&self.client, self.namespace, secrets, any_pending, &gaps),
            self.open_way(&members, &dns, &gaps)
        );
        let of_target = |key: Option<&String>| around.secret(&[(client?.secret.clone(), key?.clone())]).ok().flatten();
        let pair = client.and_then(|client| of_target(client.certificate.as_ref()).zip(of_target(client.key.as_ref())));
        let identity = identity.or(pair.map(|(certificate, key)| Credentials { certificate, key }));
        let ca = ca.or(of_target(client.map(|client| &client.ca)));
        let resolver = dns.resolver(&self.client, self.namespace, dialer.as_ref());
        let scene = Scene { survey: self, pods: &all, around, dialer, resolver, ca, identity };

        let visits = join_all(members.into_iter().map(|pod| scene.visit(pod, self.began)));
        let (visited, mut common, (stale, lines)) =
            tokio::join!(visits, scene.operators(&gaps), dns.running(&self.client, &gaps));
        (common.corefile, common.live.stale_dns, common.live.zones) = (dns.corefile, stale, scene.around.zones());
        common.lines.extend(lines);
        let sites = join_all(
            group(visited).into_iter().map(|(name, members)| scene.site(name, members, common.clone(), gaps.clone())),
        )
        .await;
        if let Some(job) = job {
            // It ends by itself in any case, with its connection.
            let _ =
                tokio::time::timeout(Duration::from_millis(500), relay::dismiss(&self.client, self.namespace, &job))
                    .await;
        }
        if !sites.is_empty() {
            return Ok(sites);
        }
        let by = self.target.map_or("none of them runs etcd".to_owned(), |target| {
            format!("none is a member of the target {}", target.name)
        });
        let advice = self.where_else().await.unwrap_or("`-n` names another".to_owned());
        gaps.add("etcd", format!("the namespace {} has {} pods, and {by}; {advice}", self.namespace, all.len()), true);
        Ok(vec![Site { name: String::new(), evidence: common, unchecked: gaps.all.take(), pods: Vec::new() }])
    }

    /// The namespaces that do have members, if the user may see those.
    async fn where_else(&self) -> Option<String> {
        let all = timely(Api::<Pod>::all(self.client.clone()).list(&ListParams::default().limit(2000))).await.ok()?;
        let members = all.iter().filter(|pod| EtcdPod::of(pod, self.target.map(|target| &target.members)).is_some());
        let flags: BTreeSet<String> = members.filter_map(|pod| Some(format!("`-n {}`", pod.namespace()?))).collect();
        (!flags.is_empty()).then(|| format!("try {}", Vec::from_iter(flags).join(" or ")))
    }

    /// The dialer, unless ports are to be forwarded, and the relay's Job.
    async fn open_way(&self, members: &[EtcdPod], dns: &Dns, gaps: &Gaps) -> (Option<Dialer>, Option<String>) {
        match &self.way {
            Way::Dialled(dialer) => (Some(dialer.clone()), None),
            Way::Relayed(image) if !members.is_empty() => {
                let servers = dns.servers.iter().flatten().map(|(_, address)| *address);
                let ranges: Vec<_> = members
                    .iter()
                    .filter_map(EtcdPod::address)
                    .chain(servers)
                    .chain(dns.service)
                    .map(Into::into)
                    .collect();
                let (start_within, lifetime) = (Duration::from_secs(5), Duration::from_mins(1));
                let posting = Posting { namespace: self.namespace, image, ranges: &ranges, start_within, lifetime };
                let started = posting.start(&self.client).await.context("the relay did not start");
                gaps.or("the network as a pod sees it", started).map(|(relay, job)| (relay.dialer(), job)).unzip()
            }
            _ => (None, None),
        }
    }
}

/// By what their pods have in common, and then by what etcd says. Lone members with default settings share an ID.
fn group(visited: Vec<Visited>) -> BTreeMap<String, Vec<Visited>> {
    let mut groups: BTreeMap<String, Vec<Visited>> = BTreeMap::new();
    visited.into_iter().for_each(|one| groups.entry(one.pod.group()).or_default().push(one));
    let mut joined: BTreeMap<String, Vec<Visited>> = BTreeMap::new();
    for (name, members) in groups {
        let fellows = |one: &Visited, other: &Visited| match (&one.account.status, &other.account.status) {
            (Some(one), Some(other)) => one.cluster == other.cluster && one.id != other.id,
            _ => [(one, other), (other, one)]
                .iter()
                .any(|(one, other)| one.account.membership.iter().any(|entry| is_entry_of(entry, other))),
        };
        let same =
            joined.iter().find(|(_, known)| known.iter().any(|one| members.iter().any(|other| fellows(one, other))));
        joined.entry(same.map_or(name, |(name, _)| name.clone())).or_default().extend(members);
    }
    joined
}
