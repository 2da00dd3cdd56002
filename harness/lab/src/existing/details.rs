//! What Quorate reads about a user's cluster when it connects.

use crate::backend::Node;
use crate::kubernetes::{SYSTEM_NAMESPACE, coredns, pods};
use anyhow::{Result, ensure};
use ipnet::IpNet;
use k8s_openapi::api::core::v1 as core;
use kube::{Api, Client, ResourceExt};
use quorate_judge::corefile::cluster_domain;
use quorate_spec::{DOMAIN, IpFamily, KindConfig, Plan, Version, parse_yaml};
use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// A node with one of these labels runs the API server or its etcd. k3s and RKE2 use the last for nodes with only etcd.
const CONTROL_PLANE_LABELS: [&str; 3] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "node-role.kubernetes.io/etcd"];
/// The kind config in which no node accepts a pod that has no tolerations. The node of `one-node` does accept such pods.
const TAINTED_CONFIG: &str = "control-plane-only";

#[derive(Default)]
pub(super) struct ClusterDetails {
    /// The nodes that are ready and not cordoned, with the workers last. Among the workers, those of the control plane
    /// are last, so that a step that takes the first worker avoids them.
    pub nodes: Vec<core::Node>,
    /// `None` if the cluster has no Corefile where kubeadm puts it.
    pub corefile: Option<String>,
    /// The names of the pods that serve DNS.
    pub dns_pods: Vec<String>,
    /// The addresses that the relay may connect to: those of pods, nodes and the DNS Service.
    pub ranges: Vec<IpNet>,
}

/// The size of one of the cluster's nodes.
pub(crate) struct NodeSummary {
    pub description: String,
    pub cores: u32,
    pub memory_bytes: u64,
}

impl ClusterDetails {
    /// Reads the details, and leaves out any that the user lacks permission to read.
    pub async fn read(client: &Client, mut nodes: Vec<core::Node>, extra_ranges: &[IpNet]) -> Self {
        nodes.retain(|node| pods::node_is_ready(node) && !pods::node_is_cordoned(node));
        nodes.sort_by_key(|node| (is_worker(node), runs_control_plane(node)));
        let corefile = coredns::read_corefile(client).await.ok();

        // Many network plugins assign addresses from kubeadm's whole pod subnet, and ignore each node's `podCIDR`.
        let mut ranges = kubeadm_pod_subnets(client).await.unwrap_or_default();
        ranges.extend(nodes.iter().flat_map(ranges_of));
        ranges.extend(dns_service_address(client).await.map(IpNet::from));
        ranges.extend(extra_ranges);

        // If the pods cannot be listed, no step can choose them either.
        let dns_pods = coredns::pod_names(client).await.unwrap_or_default();
        Self { nodes, corefile, dns_pods, ranges: IpNet::aggregate(&ranges) }
    }

    pub fn domain(&self) -> &str {
        self.corefile.as_deref().and_then(cluster_domain).unwrap_or(DOMAIN)
    }

    /// Returns the nodes that scenarios can use. Fails if there are none.
    pub fn usable_nodes(&self) -> Result<Vec<Node>> {
        let convert = |node: &core::Node| {
            Some(Node {
                name: node.name_any(),
                address: address_of(node)?,
                second_address: ipv6_address_of(node),
                worker: is_worker(node),
            })
        };
        let nodes: Vec<Node> = self.nodes.iter().filter_map(convert).collect();
        ensure!(!nodes.is_empty(), "the cluster has no node that is ready and has an IPv4 address");
        Ok(nodes)
    }

    pub fn control_plane_names(&self) -> BTreeSet<String> {
        self.nodes.iter().filter(|node| runs_control_plane(node)).map(ResourceExt::name_any).collect()
    }

    /// Whether there are workers, and each of them is also a control-plane node.
    pub fn has_only_control_plane_workers(&self) -> bool {
        self.nodes.iter().find(|node| is_worker(node)).is_some_and(runs_control_plane)
    }

    /// Describes the last node, which is a worker if the cluster has one.
    pub fn describe_nodes(&self, context: &str) -> NodeSummary {
        let status = self.nodes.last().and_then(|node| node.status.clone()).unwrap_or_default();
        let capacity = |resource: &str, unit: &str| {
            let quantity = status.capacity.as_ref()?.get(resource)?;
            quantity.0.strip_suffix(unit)?.parse::<u32>().ok()
        };
        let system = status.node_info.as_ref().map_or("", |info| &info.os_image);
        NodeSummary {
            description: format!("{} nodes of {context}, such as {system}", self.nodes.len()),
            cores: capacity("cpu", "").unwrap_or(0),
            memory_bytes: u64::from(capacity("memory", "Ki").unwrap_or(0)) * 1024,
        }
    }

    /// Returns each way in which the cluster differs from what the scenario needs. The cluster runs Kubernetes `version`.
    pub fn unmet_needs(&self, plan: &Plan, config: &KindConfig, version: &str) -> Vec<String> {
        let scenario = &plan.scenario;
        let mut unmet = Vec::new();
        let is_config_file = config.name.contains(['.', '/']);
        if is_config_file {
            unmet.push(format!("it needs a cluster of the kind config {}", config.name));
        }

        let workers = self.nodes.iter().filter(|node| is_worker(node)).count();
        // A scenario that does not choose a kind config needs no more workers than it has members.
        let needed =
            if config.name == KindConfig::DEFAULT { config.workers.min(scenario.etcd.members) } else { config.workers };
        let has_right_workers = match needed {
            0 if config.name == TAINTED_CONFIG => workers == 0,
            0 => workers == 0 || self.has_only_control_plane_workers(),
            _ => workers >= needed,
        };
        if !has_right_workers {
            unmet.push(format!("it needs {needed} workers, and the cluster has {workers}"));
        }

        let minor_release = |version: &str| Version::parse(version).map(|version| version.minor_release());
        if let Some(wanted) = &scenario.kind.kubernetes
            && minor_release(wanted) != minor_release(version)
        {
            unmet.push(format!("it needs Kubernetes {wanted}, and the cluster has {version}"));
        }
        if scenario.ip_family != IpFamily::Ipv4 {
            unmet.push(format!(
                "it has `ip-family: {}`, which needs a cluster that Quorate creates",
                scenario.ip_family
            ));
        }
        if scenario.dns.domain != self.domain() {
            unmet.push(format!("it needs the domain {}, and the cluster has {}", scenario.dns.domain, self.domain()));
        }
        unmet
    }
}

/// Returns the ranges of the node's pods and the node's own addresses, in both IP families.
fn ranges_of(node: &core::Node) -> Vec<IpNet> {
    let of_pods = node.spec.iter().flat_map(|spec| spec.pod_cidr.iter().chain(spec.pod_cidrs.iter().flatten()));
    let addresses = address_of(node).into_iter().chain(ipv6_address_of(node));
    of_pods.filter_map(|range| range.parse::<IpNet>().ok()).chain(addresses.map(IpNet::from)).collect()
}

fn ipv6_address_of(node: &core::Node) -> Option<IpAddr> {
    let mut internal = node.status.as_ref()?.addresses.iter().flatten().filter(|entry| entry.type_ == "InternalIP");
    internal.find_map(|entry| entry.address.parse::<Ipv6Addr>().ok()).map(IpAddr::from)
}

/// Returns the node's internal IPv4 address.
fn address_of(node: &core::Node) -> Option<IpAddr> {
    let addresses = node.status.as_ref()?.addresses.as_ref()?;
    let mut internal = addresses.iter().filter(|entry| entry.type_ == "InternalIP");
    internal.find_map(|entry| entry.address.parse::<Ipv4Addr>().ok()).map(IpAddr::from)
}

/// Whether the node accepts pods that have no tolerations. A control-plane node may, as in k3s.
fn is_worker(node: &core::Node) -> bool {
    pods::taints_of(node).all(|taint| taint.effect == "PreferNoSchedule")
}

fn runs_control_plane(node: &core::Node) -> bool {
    CONTROL_PLANE_LABELS.iter().any(|label| node.labels().contains_key(*label))
}

async fn kubeadm_pod_subnets(client: &Client) -> Option<Vec<IpNet>> {
    let config_maps = Api::<core::ConfigMap>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    let text = config_maps.get("kubeadm-config").await.ok()?.data?.remove("ClusterConfiguration")?;
    let documents = parse_yaml("ClusterConfiguration", &text).ok()?;
    let subnets = documents.first()?["networking"]["podSubnet"].as_str()?;
    Some(subnets.split(',').filter_map(|subnet| subnet.parse().ok()).collect())
}

async fn dns_service_address(client: &Client) -> Option<IpAddr> {
    let services = Api::<core::Service>::namespaced(client.clone(), SYSTEM_NAMESPACE);
    services.get("kube-dns").await.ok()?.spec?.cluster_ip?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn the_relay_may_reach_a_dual_stack_node_and_its_pods_in_both_families() {
        let addresses = ["192.0.2.1", "2001:db8::1"].map(|address| json!({"type": "InternalIP", "address": address}));
        let node = json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": "worker"},
            "spec": {"podCIDR": "10.244.1.0/24", "podCIDRs": ["10.244.1.0/24", "fd12:1::/64"]},
            "status": {"addresses": addresses},
        });
        let ranges = IpNet::aggregate(&ranges_of(&serde_json::from_value(node).unwrap()));
        assert_eq!(format!("{ranges:?}"), "[10.244.1.0/24, 192.0.2.1/32, 2001:db8::1/128, fd12:1::/64]");
    }
}
