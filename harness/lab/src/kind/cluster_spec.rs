//! The settings from which a kind cluster is created.

use super::node_network::{pod_ranges, start_scripts, with_commas};
use crate::docker::Network;
use crate::host::{cache, embedded, wait};
use crate::images::{CATALOGUE, Component, Image, Images, REPOSITORY};
use crate::kubernetes::kind_nodes::API_PORT;
use anyhow::{Result, ensure};
use quorate_spec::{IpFamily, KindConfig, Version};
use serde_json::{Value, json};
use std::time::Duration;

/// kubeadm's default timeout for the control plane to start.
const KUBEADM_TIMEOUT: Duration = Duration::from_mins(4);
/// The API server's default timeout for its health check of etcd.
const ETCD_CHECK_TIMEOUT: Duration = Duration::from_secs(2);

/// Everything that makes one cluster differ from another.
pub(crate) struct ClusterSpec {
    pub(super) config: KindConfig,
    /// The version of Kubernetes.
    pub(super) version: String,
    pub(super) node_image: Image,
    /// Replaces the CoreDNS that the node image contains.
    pub(super) dns_image: Option<Image>,
    /// The image of kube-router. Without it, the cluster ignores NetworkPolicies.
    pub(super) policy_image: Option<Image>,
    /// Whether each node gets a disk that can lose power.
    pub(crate) has_power_cuts: bool,
}

impl ClusterSpec {
    pub async fn new(images: &Images, config: &KindConfig, version: Option<&str>) -> Result<Self> {
        let node_image = images.get(Component::Node, version).await?;
        let if_named = async |component: Component| match images.settings.named.get(&component) {
            Some(_) => images.get(component, None).await.map(Some),
            None => Ok(None),
        };
        let (dns_image, policy_image) = (if_named(Component::CoreDns).await?, if_named(Component::KubeRouter).await?);
        let version = Component::Node.version(version).to_owned();
        let spec = Self { config: config.clone(), version, node_image, dns_image, policy_image, has_power_cuts: false };
        // The lab's IPv6 and its packet filters are made for the pod network and the programs of that image.
        ensure!(
            (config.ip_family == IpFamily::Ipv4 && spec.policy_image.is_none()) || spec.has_built_node_image(),
            "`ip-family` and `--image kube-router` need the node image that Quorate builds, and not {}",
            spec.node_image.name
        );
        Ok(spec)
    }

    /// Returns the name of the kind config, with the settings of the network that are not the default.
    pub(super) fn name(&self) -> String {
        let mut name = self.config.name.clone();
        if self.config.ip_family != IpFamily::Ipv4 {
            name += &format!(", ip-family {}", self.config.ip_family);
        }
        if self.policy_image.is_some() {
            name += ", with kube-router";
        }
        if self.has_power_cuts {
            name += ", for power cuts";
        }
        name
    }

    /// Returns a hash of the spec. A cluster can be reused for any spec with the same key.
    pub(super) fn key(&self) -> String {
        let mut lab_files = ["lab/mirror.sh", "lab/agent.yaml"].map(embedded::text).to_vec();
        lab_files.extend(start_scripts(self));
        if let Some(image) = &self.policy_image {
            lab_files.extend([embedded::text("lab/kube-router.yaml"), &image.id]);
        }
        cache::key(&format!("{}{}{:?}{lab_files:?}", self.config.document, self.node_image.id, self.dns_image))
    }

    /// Whether Quorate has built the node image from packages.
    pub(super) fn has_built_node_image(&self) -> bool {
        self.node_image.name.starts_with(REPOSITORY)
    }

    /// Returns the version of Kubernetes in the node image's tag, or else the version that was asked for.
    pub(super) fn version_of_node_image(&self) -> Option<Version> {
        let without_digest = self.node_image.name.split('@').next()?;
        let tag = without_digest.rsplit_once(":v").and_then(|(_, tag)| Version::parse(tag));
        tag.or_else(|| Version::parse(&self.version))
    }

    /// Returns the config to give to kind: the scenario's config with the lab's settings added.
    pub(super) fn kind_config(&self, network: &Network) -> Value {
        let mut config = self.config.document.clone();
        config["kubeadmConfigPatches"] = self.kubeadm_patches().into();
        config["containerdConfigPatches"] = self.containerd_patches().into();
        // Docker does not publish this port. It is set only to keep kind from looking for a free port on loopback.
        config["networking"]["apiServerPort"] = json!(API_PORT);
        config["networking"]["podSubnet"] = with_commas(&pod_ranges(network)).into();
        config["networking"]["serviceSubnet"] = with_commas(&network.service_ranges()).into();
        config
    }

    /// The scenario's patches come last, so that they override the lab's.
    fn kubeadm_patches(&self) -> Vec<Value> {
        let mut patches = vec![Value::from(embedded::text("lab/kubeadm-patches.yaml"))];
        if self.has_built_node_image() {
            let versions = embedded::text("lab/kubeadm-patches-built.yaml")
                .replace("{etcd}", &CATALOGUE.etcd.default)
                .replace("{coredns}", &CATALOGUE.coredns.default);
            patches.extend(versions.split("---\n").map(Value::from));
        }
        if self.version_of_node_image().is_some_and(|version| version >= Version::new_minor(1, 35)) {
            // From that release on, the kubelet does not start on a host with cgroup v1 by default.
            patches.push("kind: KubeletConfiguration\nfailCgroupV1: false\n".into());
        }
        if self.config.ip_family != IpFamily::Ipv4 {
            patches.push(embedded::text("lab/kubeadm-patches-ipv6.yaml").into());
        }
        let timeouts = embedded::text("lab/kubeadm-patches-timeouts.yaml")
            .replace("{seconds}", &wait::scaled(KUBEADM_TIMEOUT).as_secs().to_string())
            .replace("{store-seconds}", &wait::scaled(ETCD_CHECK_TIMEOUT).as_secs().to_string());
        patches.extend(timeouts.split("---\n").map(Value::from));
        patches.extend(self.config.document["kubeadmConfigPatches"].as_array().cloned().unwrap_or_default());
        patches
    }

    fn containerd_patches(&self) -> Vec<Value> {
        let mut patches = self.config.document["containerdConfigPatches"].as_array().cloned().unwrap_or_default();
        // containerd refuses a configuration that has both `registry.mirrors` and `config_path`.
        if patches.iter().flat_map(Value::as_str).any(|patch| patch.contains("registry.mirrors")) {
            patches.push("[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"\"".into());
        }
        // A node image that Quorate has built already has this patch, so kind need not restart containerd on each node.
        if !self.has_built_node_image() {
            patches.insert(0, embedded::text("lab/containerd-patch.toml").into());
        }
        patches
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allows_cgroup_v1(image: &str, version: &str) -> bool {
        let config = KindConfig {
            name: String::new(),
            document: json!({}),
            workers: 0,
            domain: String::new(),
            ip_family: IpFamily::Ipv4,
        };
        let node_image = Image { name: image.to_owned(), id: String::new() };
        let spec = ClusterSpec {
            config,
            version: version.to_owned(),
            node_image,
            dns_image: None,
            policy_image: None,
            has_power_cuts: false,
        };
        spec.kubeadm_patches().iter().flat_map(Value::as_str).any(|patch| patch.contains("failCgroupV1: false"))
    }

    #[test]
    fn the_kubelet_may_use_cgroup_v1_on_the_releases_that_refuse_it_by_default() {
        assert!(allows_cgroup_v1("kindest/node:v1.35.8", "1.34.3"));
        assert!(allows_cgroup_v1("kindest/node:v1.37.0@sha256:a1ed", "1.34.3"));
        assert!(allows_cgroup_v1("localhost:5000/node:ci", "1.36.4"));
        assert!(!allows_cgroup_v1("kindest/node:v1.34.3", "1.34.3"));
    }
}
