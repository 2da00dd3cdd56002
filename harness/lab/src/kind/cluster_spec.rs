//! The settings from which a kind cluster is created.

use crate::docker::Network;
use crate::host::{cache, embedded, wait};
use crate::images::{CATALOGUE, Component, Image, Images, REPOSITORY};
use crate::kubernetes::kind_nodes::API_PORT;
use anyhow::Result;
use quorate_spec::KindConfig;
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
}

impl ClusterSpec {
    pub async fn new(images: &Images, config: &KindConfig, version: Option<&str>) -> Result<Self> {
        let node_image = images.get(Component::Node, version).await?;
        let replaces_dns = images.settings.named.contains_key(&Component::CoreDns);
        let dns_image = if replaces_dns { Some(images.get(Component::CoreDns, None).await?) } else { None };
        let version = Component::Node.version(version).to_owned();
        Ok(Self { config: config.clone(), version, node_image, dns_image })
    }

    /// Returns a hash of the spec. A cluster can be reused for any spec with the same key.
    pub(super) fn key(&self) -> String {
        let lab_files = ["lab/mirror.sh", "lab/agent.yaml", "lab/node-start.sh"].map(embedded::text);
        cache::key(&format!("{}{}{:?}{lab_files:?}", self.config.document, self.node_image.id, self.dns_image))
    }

    /// Whether Quorate has built the node image from packages.
    pub(super) fn has_built_node_image(&self) -> bool {
        self.node_image.name.starts_with(REPOSITORY)
    }

    /// Returns the config to give to kind: the scenario's config with the lab's settings added.
    pub(super) fn kind_config(&self, network: &Network) -> Value {
        let mut config = self.config.document.clone();
        config["kubeadmConfigPatches"] = self.kubeadm_patches().into();
        config["containerdConfigPatches"] = self.containerd_patches().into();
        // Docker does not publish this port. It is set only to keep kind from looking for a free port on loopback.
        config["networking"]["apiServerPort"] = json!(API_PORT);
        // Pods get the upper half of the lab's /16.
        config["networking"]["podSubnet"] = json!(format!("{}/17", network.address(1 << 15)));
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
