//! A kind config file. Only what the lab depends on is validated here, and kind itself validates the rest.

use crate::model::{DOMAIN, IpFamily};
use crate::problem::{Problem, Problems, collect_problems, suggest};
use crate::yaml::{self, Bundle, Content, Node, Source};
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
const CONTROL_PLANE: &str = "control-plane";
const ROLES: [&str; 2] = [CONTROL_PLANE, "worker"];
const MAX_NODES: usize = 16;
const MAX_UNKNOWN_KEYS_REPORTED: usize = 20;

#[derive(Clone, Debug, PartialEq)]
pub struct KindConfig {
    /// The name or the path that the scenario gives.
    pub name: String,
    /// The config to pass to kind.
    pub document: Value,
    pub workers: usize,
    pub domain: String,
    pub ip_family: IpFamily,
}

impl KindConfig {
    pub const DEFAULT: &str = "three-workers";

    /// Reads a built-in config by name, or a file relative to `from`.
    pub fn load(name: &str, from: &Source, bundle: &Bundle) -> Result<Self, Vec<Problem>> {
        collect_problems(&from.to_string(), |problems| Self::read(name, from, 0, bundle, problems))
    }

    /// Writes a cluster domain into the config, so that a scenario with another domain gets a kind cluster of its own.
    pub(crate) fn set_domain(&mut self, domain: &str) {
        if domain != DOMAIN {
            let mut patches = self.document["kubeadmConfigPatches"].as_array().cloned().unwrap_or_default();
            patches.push(format!("kind: ClusterConfiguration\nnetworking: {{dnsDomain: {domain}}}\n").into());
            self.document["kubeadmConfigPatches"] = patches.into();
            domain.clone_into(&mut self.domain);
        }
    }

    /// Writes an IP family into the config, so that a scenario with another family gets a kind cluster of its own.
    pub fn set_ip_family(&mut self, family: IpFamily) {
        // A `networking` that is not a mapping has been reported as a mistake.
        let has_room = self.document.get("networking").is_none_or(Value::is_object);
        if family != IpFamily::Ipv4 && has_room {
            self.document["networking"]["ipFamily"] = family.to_string().into();
            self.ip_family = family;
        }
    }

    /// Like [`Self::load`]. A missing file is reported at `line` of the file `from`.
    pub(crate) fn read(
        name: &str,
        from: &Source,
        line: usize,
        bundle: &Bundle,
        problems: &mut Problems,
    ) -> Option<Self> {
        let source = from.resolve_or_built_in(name, "kind-configs");
        let text = problems.ok_or_report(line, source.read(bundle))?;
        let file = source.to_string();
        let problems = &mut problems.for_file(&file);
        let root = yaml::parse_document(&text, problems)?;
        check_keys(&root, &CLUSTER_KEYS, problems);
        for (key, wanted) in [("kind", "Cluster"), ("apiVersion", "kind.x-k8s.io/v1alpha4")] {
            if root.text_at(key) != Some(wanted) {
                problems.add(root.line_of(key), format!("a kind config needs `{key}: {wanted}`"));
            }
        }
        if let Some(networking) = root.get("networking") {
            check_networking(networking, problems);
        }
        let workers = check_nodes(&root, problems);
        let document = Some(root.to_json()).filter(Value::is_object)?;
        Some(Self { name: name.to_owned(), document, workers, domain: DOMAIN.to_owned(), ip_family: IpFamily::Ipv4 })
    }
}

fn check_keys(node: &Node, known: &[&str], problems: &mut Problems) {
    if !matches!(node.content, Content::Map(_)) {
        problems.add(node.line, format!("this must be a mapping, with keys such as `{}`", known[0]));
    }
    for entry in
        node.entries().iter().filter(|entry| !known.contains(&entry.key.as_str())).take(MAX_UNKNOWN_KEYS_REPORTED)
    {
        problems.add(entry.line, format!("unknown key `{}`; {}", entry.key, suggest(&entry.key, known)));
    }
}

fn check_networking(networking: &Node, problems: &mut Problems) {
    check_keys(networking, &NETWORKING_KEYS, problems);
    for entry in networking.entries() {
        let reason = match (entry.key.as_str(), entry.value.text()) {
            ("podSubnet" | "serviceSubnet", _) => "the lab chooses its own address ranges",
            ("ipFamily", Some(family)) if family != "ipv4" => "the scenario's `ip-family` chooses the IP family",
            ("disableDefaultCNI", Some("true")) => "the lab needs its own pod network",
            _ => continue,
        };
        problems.add(entry.line, format!("{reason}; remove `{}`", entry.key));
    }
}

fn role_of(node: &Node) -> &str {
    node.text_at("role").unwrap_or(CONTROL_PLANE)
}

/// Validates `nodes`, and returns the number of workers.
fn check_nodes(root: &Node, problems: &mut Problems) -> usize {
    let nodes = root.items_at("nodes");
    for node in nodes.iter().take(MAX_NODES + 1) {
        check_keys(node, &NODE_KEYS, problems);
        let role = role_of(node);
        if !ROLES.contains(&role) {
            problems.add(node.line_of("role"), format!("unknown role `{role}`; {}", suggest(role, ROLES)));
        }
        if node.get("image").is_some() {
            problems.add(node.line_of("image"), "all nodes run one image; remove this, and use `--image node=NAME`");
        }
    }
    let control_planes = nodes.iter().filter(|node| role_of(node) == CONTROL_PLANE).count();
    // Without `nodes`, kind creates a single control plane.
    if nodes.len() > MAX_NODES || (!nodes.is_empty() && control_planes != 1) {
        let message = format!("a lab must have exactly one control plane, and at most {MAX_NODES} nodes in all");
        problems.add(root.line_of("nodes"), message);
    }
    nodes.len() - control_planes
}
