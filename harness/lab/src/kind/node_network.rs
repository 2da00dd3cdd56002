//! The addresses of a kind cluster's nodes and pods, and the scripts that set up a node's network when it starts.

use super::ClusterSpec;
use crate::backend::Node;
use crate::docker::Network;
use crate::host::embedded;
use ipnet::IpNet;
use quorate_spec::IpFamily;
use serde_json::{Value, json};

/// The offset of the first node in the lab's network.
const FIRST_NODE: u32 = 2;
/// Pods get the upper half of the network's first 2^16 addresses.
const POD_BITS: u8 = 15;
/// Each node has 2^8 addresses for its pods.
const NODE_POD_BITS: u8 = 8;

/// Returns the nodes under the names that kind will give them.
pub(super) fn planned_nodes(network: &Network, workers: usize) -> Vec<Node> {
    let node = |index: usize| {
        let suffix = match index {
            0 => "control-plane".to_owned(),
            1 => "worker".to_owned(),
            _ => format!("worker{index}"),
        };
        let addresses = network.addresses(FIRST_NODE + index as u32);
        let name = format!("{}-{suffix}", network.name);
        Node { name, address: addresses[0], second_address: addresses.get(1).copied(), worker: index > 0 }
    };
    (0..=workers).map(node).collect()
}

/// Returns the addresses of all pods, with one range for each IP family.
pub(super) fn pod_ranges(network: &Network) -> Vec<IpNet> {
    network.member_ranges(1 << POD_BITS, POD_BITS)
}

/// Returns the scripts that each node runs, in this order, before its image's entrypoint. Each ends by executing its
/// arguments.
pub(super) fn start_scripts(spec: &ClusterSpec) -> Vec<&'static str> {
    let mut files = vec!["lab/node-start.sh"];
    if spec.config.ip_family != IpFamily::Ipv4 {
        files.push("lab/node-ipv6.sh");
    }
    if spec.policy_image.is_some() {
        files.push("lab/node-policy.sh");
    }
    if spec.has_power_cuts {
        files.push("lab/node-disk.sh");
    }
    files.into_iter().map(embedded::text).collect()
}

/// Returns the variables that `node-ipv6.sh` reads on the node with this index, each as `NAME=VALUE`.
pub(super) fn ipv6_variables(network: &Network, index: usize) -> Vec<String> {
    let first_pod = (1 << POD_BITS) + ((FIRST_NODE + index as u32) << NODE_POD_BITS);
    let pods = network.member_ranges(first_pod, NODE_POD_BITS);
    let ipv6_range = |ranges: &[IpNet]| ranges.iter().copied().find(|range| range.addr().is_ipv6());
    let Some((ipv6_pods, services)) = ipv6_range(&pods).zip(ipv6_range(&network.service_ranges())) else {
        return Vec::new();
    };
    let pod_addresses: Vec<String> = ipv6_pods.hosts().map(|address| address.to_string()).collect();
    vec![
        format!("QUORATE_POD_NETWORK={}", cni_config(&pods)),
        format!("QUORATE_IPV6_PODS={}", pod_addresses.join(" ")),
        format!("QUORATE_IPV6_SERVICES={services}"),
    ]
}

/// Returns the node image's CNI configuration, with these ranges for the node's pods.
fn cni_config(pods: &[IpNet]) -> Value {
    let template = embedded::text("images/node/kind/pod-network.json");
    let mut config: Value = serde_json::from_str(template).expect("the file is JSON");
    let default_route = |range: &IpNet| json!({"dst": if range.addr().is_ipv4() { "0.0.0.0/0" } else { "::/0" }});
    let addressing = &mut config["plugins"][0]["ipam"];
    addressing["ranges"] = pods.iter().map(|range| json!([{"subnet": range}])).collect();
    addressing["routes"] = pods.iter().map(default_route).collect();
    config
}

/// Returns `ranges` as Kubernetes' flags and settings take them.
pub(super) fn with_commas(ranges: &[IpNet]) -> String {
    ranges.iter().map(IpNet::to_string).collect::<Vec<_>>().join(",")
}
