//! A kind config, checked as far as the lab depends on it. kind itself rejects unknown keys further down.

use crate::model::DOMAIN;
use crate::problem::{Problem, Problems, strictly, suggest};
use crate::yaml::{self, Bundle, Node, Source};
use serde_json::Value;

const CLUSTER_KEYS: [&str; 11] = [
    "kind",
    "apiVersion",
    "name",
    "nodes",
    "networking",
    "featureGates",
    "runtimeConfig",
    "kubeadmConfigPatches",
    "kubeadmConfigPatchesJSON6902",
    "containerdConfigPatches",
    "containerdConfigPatchesJSON6902",
];
const NODE_KEYS: [&str; 7] = [
    "role",
    "image",
    "labels",
    "extraMounts",
    "extraPortMappings",
    "kubeadmConfigPatches",
    "kubeadmConfigPatchesJSON6902",
];
const NETWORKING_KEYS: [&str; 8] = [
    "ipFamily",
    "apiServerPort",
    "apiServerAddress",
    "podSubnet",
    "serviceSubnet",
    "disableDefaultCNI",
    "kubeProxyMode",
    "dnsSearch",
];
const MOST_NODES: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct KindConfig {
    /// As the scenario names it.
    pub name: String,
    pub document: Value,
    pub workers: usize,
    pub domain: String,
}

impl KindConfig {
    pub const DEFAULT: &str = "three-workers";

    /// Reads a built-in config by name, or a file relative to `from`.
    pub fn load(name: &str, from: &Source, bundle: &Bundle) -> Result<Self, Vec<Problem>> {
        strictly(&from.to_string(), |problems| Self::read(name, from, 0, bundle, problems))
    }

    /// Another domain makes another cluster, so it is part of the config.
    pub(crate) fn set_domain(&mut self, domain: &str) {
        if domain != DOMAIN {
            let mut patches = self.document["kubeadmConfigPatches"].as_array().cloned().unwrap_or_default();
            patches.push(format!("kind: ClusterConfiguration\nnetworking: {{dnsDomain: {domain}}}\n").into());
            self.document["kubeadmConfigPatches"] = patches.into();
            domain.clone_into(&mut self.domain);
        }
    }

    pub(crate) fn read(
        name: &str,
        from: &Source,
        line: usize,
        bundle: &Bundle,
        problems: &mut Problems,
    ) -> Option<Self> {
        let source = from.named(name, "kind-configs", "yaml");
        let text = source.read(bundle).map_err(|why| problems.add(line, why)).ok()?;
        let file = source.to_string();
        let problems = &mut problems.within(&file);
        let root = yaml::document(&text, problems)?;
        known_keys(&root, &CLUSTER_KEYS, problems);
        for (key, wanted) in [("kind", "Cluster"), ("apiVersion", "kind.x-k8s.io/v1alpha4")] {
            if root.get(key).and_then(Node::text) != Some(wanted) {
                problems.add(root.line_of(key), format!("a kind config needs `{key}: {wanted}`"));
            }
        }
        if let Some(networking) = root.get("networking") {
            check_networking(networking, problems);
        }
        let workers = check_nodes(&root, problems);
        let document = Some(root.to_json()).filter(Value::is_object)?;
        Some(Self { name: name.to_owned(), document, workers, domain: DOMAIN.to_owned() })
    }
}

fn known_keys(node: &Node, known: &[&str], problems: &mut Problems) {
    if node.entries().is_empty() && node.to_json() != serde_json::json!({}) {
        problems.add(node.line, format!("this must be a mapping, with keys such as `{}`", known[0]));
    }
    for entry in node.entries().iter().filter(|entry| !known.contains(&entry.key.as_str())).take(20) {
        problems.add(entry.line, format!("unknown key `{}`; {}", entry.key, suggest(&entry.key, known)));
    }
}

fn check_networking(networking: &Node, problems: &mut Problems) {
    known_keys(networking, &NETWORKING_KEYS, problems);
    for entry in networking.entries() {
        let why = match (entry.key.as_str(), entry.value.text()) {
            ("podSubnet" | "serviceSubnet", _) => "the lab chooses its own address ranges",
            ("ipFamily", Some(family)) if family != "ipv4" => "the lab is IPv4 only",
            ("disableDefaultCNI", Some("true")) => "the lab needs its own pod network",
            _ => continue,
        };
        problems.add(entry.line, format!("{why}; remove `{}`", entry.key));
    }
}

/// Returns the number of workers.
fn check_nodes(root: &Node, problems: &mut Problems) -> usize {
    const ROLES: [&str; 2] = ["control-plane", "worker"];
    let nodes = root.get("nodes").map_or(&[][..], Node::items);
    let role = |node: &Node| node.get("role").and_then(Node::text).unwrap_or(ROLES[0]).to_owned();
    for node in nodes.iter().take(MOST_NODES + 1) {
        known_keys(node, &NODE_KEYS, problems);
        if !ROLES.contains(&role(node).as_str()) {
            problems
                .add(node.line_of("role"), format!("unknown role `{}`; {}", role(node), suggest(&role(node), ROLES)));
        }
        if node.get("image").is_some() {
            problems.add(node.line_of("image"), "all nodes run one image; remove this, and use `--image node=NAME`");
        }
    }
    let workers = nodes.iter().filter(|node| role(node) != ROLES[0]).count();
    if nodes.len() > MOST_NODES || (!nodes.is_empty() && nodes.len() - workers != 1) {
        problems
            .add(root.line_of("nodes"), format!("a lab has one control plane, and at most {MOST_NODES} nodes in all"));
    }
    workers
}
