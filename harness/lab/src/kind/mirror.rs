//! How images reach nodes that cannot reach any registry.
//!
//! Each image is imported into the nodes. A pod with `imagePullPolicy: Always` still makes containerd ask a registry
//! for the image's digest. The lab therefore runs one mirror for all registries, which answers only requests for
//! digests.
//!
//! An image that a pod names by digest is imported under that name, so that the kubelet finds it and does not pull.

use super::record::ClusterRecord;
use crate::docker::{Docker, NO_RESOLVER, REMOVE_IPV6_DEFAULT_ROUTE};
use crate::host::{cache, embedded};
use crate::images::{self, Component, Image, Images};
use crate::kubernetes::ImageDelivery;
use crate::kubernetes::kind_nodes::{LoadedImages, Unpack, import_image, qualified_name, run_script};
use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use futures::future::try_join_all;
use std::process::Stdio;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig};

/// containerd reads the settings of the default registry mirror from this folder, which is under its `config_path`.
const DEFAULT_HOSTS_FOLDER: &str = "/etc/containerd/certs.d/_default";
/// The position of the mirror's address in the lab's network.
const ADDRESS_OFFSET: u32 = 253;

pub(super) struct Mirror {
    record: ClusterRecord,
    images: Images,
    loaded: LoadedImages,
}

impl Mirror {
    pub fn new(record: &ClusterRecord, images: &Images) -> Result<Self> {
        let loaded = LoadedImages::new(record.nodes.clone(), record.folder()?, images.progress.clone());
        Ok(Self { record: record.clone(), images: images.clone(), loaded })
    }

    fn container(&self) -> String {
        format!("{}-mirror", self.record.network.name)
    }

    /// Starts the mirror, and at the same time imports and unpacks `first_image`, which every node is about to run.
    pub async fn start(&self, docker: &Docker, first_image: &Image) -> Result<()> {
        let tools = self.images.get(Component::Tools, None).await?;
        let import = import_image(&self.record.nodes, first_image, &first_image.name, Unpack::Now);
        tokio::try_join!(self.start_server(docker, &tools), import)?;
        self.publish(&first_image.name).await?;
        self.loaded.record(first_image, &first_image.name)
    }

    async fn start_server(&self, docker: &Docker, tools: &Image) -> Result<()> {
        let network = &self.record.network;
        let address = network.address(ADDRESS_OFFSET);
        let server = ["busybox", "nc", "-ll", "-p", "80", "-e", "sh", "-c", embedded::text("lab/mirror.sh")];
        let host = HostConfig {
            network_mode: Some(network.name.clone()),
            dns: Some(vec![NO_RESOLVER.to_owned()]),
            cap_add: network.ipv6_subnet.map(|_| vec!["NET_ADMIN".to_owned()]),
            ..Default::default()
        };
        let body = ContainerCreateBody {
            image: Some(tools.id.clone()),
            entrypoint: Some(server.map(str::to_owned).into()),
            networking_config: Some(network.attach_with_address(address)),
            host_config: Some(host),
            ..Default::default()
        };
        docker.start(&docker.create(Some(&self.container()), body).await?).await?;
        if network.ipv6_subnet.is_some() {
            let removal = run_script(&self.container(), REMOVE_IPV6_DEFAULT_ROUTE, &[], Stdio::null()).await;
            removal.context("cannot remove the mirror's IPv6 default route")?;
        }
        // containerd 1.7 ignores a file that has no `host` table.
        let hosts = format!("server = \"http://{address}\"\n[host]");
        let script = format!("mkdir -p {DEFAULT_HOSTS_FOLDER}; echo '{hosts}' >{DEFAULT_HOSTS_FOLDER}/hosts.toml");
        try_join_all(self.record.nodes.iter().map(|node| run_script(&node.name, &script, &[], Stdio::null()))).await?;
        Ok(())
    }

    /// Makes the mirror answer a request for `name` with that image's digest on the nodes. Fails if the nodes lack the
    /// image.
    async fn publish(&self, name: &str) -> Result<()> {
        const DESCRIBE_IMAGE: &str = r#"
            set -- $(ctr -n k8s.io images ls "name==\"$1\"" | tail -n +2)
            echo $2 $3 $(ctr -n k8s.io content get "$3" | wc -c)
        "#;
        const STORE_RESPONSE: &str = r#"printf %s "$2" >/tmp/$1.new; mv /tmp/$1.new /tmp/$1"#;

        let node = &self.record.control_plane()?.name;
        let description = run_script(node, DESCRIBE_IMAGE, &[&qualified_name(name)], Stdio::null()).await?;
        let [media_type, digest, size] = description.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("the nodes do not have the image {name}")
        };
        let headers =
            format!("Content-Type: {media_type}\r\nDocker-Content-Digest: {digest}\r\nContent-Length: {size}");
        // `docker save` may drop the registry's manifest. containerd accepts no other manifest for that digest, so end
        // a waiting pull at once.
        let lacks_manifest = images::digest_of(name).is_some_and(|wanted| wanted != digest);
        let head = if lacks_manifest { "404 Not Found\r\nContent-Length: 0" } else { &format!("200 OK\r\n{headers}") };
        let response = format!("HTTP/1.1 {head}\r\nConnection: close\r\n\r\n");
        // The mirror finds the response to a request in the file that is named after the hash of the request's URL.
        let url = manifest_url(name).with_context(|| format!("{name} has no tag"))?;
        let file = cache::sha256(url.as_bytes())?;
        run_script(&self.container(), STORE_RESPONSE, &[&file, &response], Stdio::null()).await.map(drop)
    }
}

#[async_trait]
impl ImageDelivery for Mirror {
    fn can_load_images(&self) -> bool {
        true
    }

    fn nodes_can_pull(&self) -> bool {
        false
    }

    async fn load(&self, image: &Image, name: &str) -> Result<()> {
        self.loaded.load(image, name, self.publish(name)).await
    }

    /// Uses Docker's local image of that name if there is one, and otherwise an image that the nodes already have.
    /// Pulls the image only if neither exists.
    async fn load_for_pod(&self, name: &str) -> Result<Option<Image>> {
        let name = images::tagged(name);
        let image = match self.images.local(&name).await? {
            Some(image) => image,
            None if self.loaded.has(&name) || self.publish(&name).await.is_ok() => return Ok(None),
            None => self.images.pulled(&name).await?,
        };
        self.load(&image, &name).await?;
        Ok(Some(image))
    }
}

/// Returns the path and query that containerd requests from a mirror to resolve this name. `None` if it has neither
/// a tag nor a digest.
fn manifest_url(name: &str) -> Option<String> {
    let name = qualified_name(name);
    let (registry, rest) = name.split_once('/')?;
    let (repository, reference) = rest.split_once('@').or(rest.rsplit_once(':'))?;
    Some(format!("/v2/{repository}/manifests/{reference}?ns={}", registry.replace(':', "%3A")))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_without_a_registry_is_requested_from_docker_hub() {
        let urls = ["etcd:1", "bitnami/etcd:1", "localhost/a/b:1", "127.0.0.1:5000/etcd:1"].map(super::manifest_url);
        let expected = [
            "/v2/library/etcd/manifests/1?ns=docker.io",
            "/v2/bitnami/etcd/manifests/1?ns=docker.io",
            "/v2/a/b/manifests/1?ns=localhost",
            "/v2/etcd/manifests/1?ns=127.0.0.1%3A5000",
        ];
        assert_eq!(urls.map(Option::unwrap), expected);
    }

    #[test]
    fn a_name_with_a_digest_is_requested_by_the_digest_alone() {
        for name in ["host:5000/etcd@sha256:aa", "host:5000/etcd:1@sha256:aa"] {
            assert_eq!(super::manifest_url(name).unwrap(), "/v2/etcd/manifests/sha256:aa?ns=host%3A5000");
        }
    }
}
