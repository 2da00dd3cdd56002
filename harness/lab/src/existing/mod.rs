//! The `existing` lab: a cluster that the user names, reached through its API and a relay.

mod adopt;
mod journal;
mod namespaces;
mod node_access;
mod permissions;
#[cfg(test)]
mod tests;
mod undo;

pub use ipnet::IpNet;
pub(crate) use journal::Journal;
pub use namespaces::LAB_NAMESPACE;
pub use permissions::Permissions;
pub(crate) use undo::Undo;

use crate::docker::Docker;
use crate::kubernetes::{Connection, DNS_SELECTOR, Node, Objects, api_error, pods};
use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1 as core;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use quorate_spec::{ClusterFacts, DOMAIN};
use std::net::{IpAddr, Ipv4Addr};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

/// How the user named the cluster, and what may be done to it.
#[derive(Clone, Debug, Default)]
pub struct Access {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub kind_cluster: Option<String>,
    pub allow_dns: bool,
    pub allow_drains: bool,
    pub allow_programs: bool,
    /// Beside those that the cluster states.
    pub pod_ranges: Vec<IpNet>,
}

pub struct Existing {
    pub connection: Connection,
    /// There is one if the nodes are containers of it.
    pub(crate) docker: Option<Docker>,
    access: Access,
    /// Those that are ready and not cordoned.
    nodes: Vec<core::Node>,
    /// `None` if the cluster keeps none where kubeadm does.
    corefile: Option<String>,
    /// The names of the pods that serve DNS.
    dns_pods: Vec<String>,
    /// The addresses of pods, nodes and DNS.
    ranges: Vec<IpNet>,
    folder: tempfile::TempDir,
    stay: tokio::sync::Mutex<namespaces::Stay>,
}

fn address_of(node: &core::Node) -> Option<Ipv4Addr> {
    let addresses = node.status.as_ref()?.addresses.as_ref()?.iter();
    addresses.filter(|one| one.type_ == "InternalIP").find_map(|one| one.address.parse().ok())
}

/// Whether it takes pods that tolerate nothing, and is not of the control plane.
fn is_worker(node: &core::Node) -> bool {
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    !node.labels().contains_key("node-role.kubernetes.io/control-plane")
        && taints.all(|taint| taint.effect == "PreferNoSchedule")
}

/// Those that the cluster states. Many pod networks keep to kubeadm's range and not to each node's share of it.
async fn ranges(client: &Client, nodes: &[core::Node]) -> Vec<IpNet> {
    let settings = Api::<core::ConfigMap>::namespaced(client.clone(), "kube-system").get("kubeadm-config").await;
    let settings = settings.ok().and_then(|map| map.data?.remove("ClusterConfiguration")).unwrap_or_default();
    let whole =
        settings.lines().filter_map(|line| line.trim().strip_prefix("podSubnet: ")).flat_map(|list| list.split(','));
    let shares = nodes.iter().filter_map(|node| node.spec.as_ref()?.pod_cidr.as_deref());
    let dns = Api::<core::Service>::namespaced(client.clone(), "kube-system").get("kube-dns").await;
    let dns = dns.ok().and_then(|service| service.spec?.cluster_ip?.parse().ok());
    let hosts = nodes.iter().filter_map(address_of).map(IpAddr::from).chain(dns).map(IpNet::from);
    whole.chain(shares).filter_map(|range| range.parse().ok()).chain(hosts).collect()
}

/// Pods that cannot be listed cannot be chosen by a step either.
async fn dns_pods(client: &Client) -> Vec<String> {
    let api = Api::<core::Pod>::namespaced(client.clone(), "kube-system");
    let pods = api.list(&ListParams::default().labels(DNS_SELECTOR)).await;
    pods.iter().flatten().map(ResourceExt::name_any).collect()
}

impl Existing {
    /// It only reads.
    pub async fn connect(access: Access) -> Result<Self> {
        let folder =
            tempfile::Builder::new().prefix("quorate-").permissions(PermissionsExt::from_mode(0o700)).tempdir()?;
        let adopted = match &access.kind_cluster {
            Some(name) => Some(adopt::Adopted::find(name).await?),
            None => None,
        };
        let file = match (&adopted, &access.kubeconfig, &access.context) {
            (Some(adopted), None, None) => Some(adopted.write_kubeconfig(folder.path()).await?),
            _ => access.kubeconfig.clone(),
        };
        let connection = Connection::open(file.as_deref(), access.context.as_deref(), true).await?;
        let nodes = Api::<core::Node>::all(connection.client.clone()).list(&ListParams::default()).await;
        let mut nodes = nodes.map_err(api_error).context("cannot list the nodes")?.items;
        adopted.iter().try_for_each(|adopted| adopted.is_behind(&nodes))?;
        nodes.retain(|node| pods::node_is_ready(node) && node.spec.iter().all(|spec| spec.unschedulable != Some(true)));
        nodes.sort_by_key(is_worker);
        let corefile = Objects::new(connection.client.clone(), None).corefile().await.ok();
        let ranges = IpNet::aggregate(&[ranges(&connection.client, &nodes).await, access.pod_ranges.clone()].concat());
        let dns_pods = dns_pods(&connection.client).await;
        let docker = adopted.map(|adopted| adopted.docker);
        Ok(Self { connection, docker, access, nodes, corefile, dns_pods, ranges, folder, stay: Default::default() })
    }

    pub fn visit(&self) -> ClusterFacts {
        let domain = self.corefile.as_deref().and_then(quorate_judge::corefile::cluster_domain);
        ClusterFacts { kubernetes: self.connection.version.clone(), domain: domain.unwrap_or(DOMAIN).to_owned() }
    }

    /// What decides the verdicts here, apart from the scenarios.
    pub fn identity(&self) -> String {
        let Access { allow_dns, allow_drains, allow_programs, .. } = self.access;
        format!("{} {:?}", self.connection.context, [allow_dns, allow_drains, allow_programs, self.docker.is_some()])
    }

    /// As [`crate::lab::Host::describe`], of one node.
    pub(crate) fn describe(&self) -> (String, u32, f64, String) {
        let status = self.nodes.last().and_then(|node| node.status.clone()).unwrap_or_default();
        let amount =
            |name: &str, unit: &str| status.capacity.as_ref()?.get(name)?.0.strip_suffix(unit)?.parse::<u32>().ok();
        let system = status.node_info.as_ref().map_or("", |info| &info.os_image);
        let memory = (f64::from(amount("memory", "Ki").unwrap_or(0)) / f64::from(1 << 20) * 10.0).round() / 10.0;
        let system = format!("{} nodes of {}, such as {system}", self.nodes.len(), self.connection.context);
        (system, amount("cpu", "").unwrap_or(0), memory, String::new())
    }

    fn lab_nodes(&self) -> Result<Vec<Node>> {
        let node = |node: &core::Node| {
            Some(Node { name: node.name_any(), address: address_of(node)?, worker: is_worker(node) })
        };
        let nodes: Vec<Node> = self.nodes.iter().filter_map(node).collect();
        ensure!(!nodes.is_empty(), "the cluster has no node that is ready and has an IPv4 address");
        Ok(nodes)
    }
}
