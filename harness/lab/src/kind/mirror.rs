//! How images reach nodes that have no way out: each is imported, and a stand-in for every registry then names it.

use crate::docker::{Docker, NO_RESOLVER};
use crate::host::{cache, command, embedded};
use crate::images;
use crate::images::Image;
use crate::kubernetes::cluster::{Cluster, Node, Owner, Record};
use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig};
use tokio::process::Command;

/// containerd's `config_path`.
const HOSTS: &str = "/etc/containerd/certs.d";
const LIMIT: Duration = Duration::from_mins(10);

/// A name as containerd spells it.
fn qualified(name: &str) -> String {
    match name.split_once('/') {
        Some((registry, _)) if registry == "localhost" || registry.contains(['.', ':']) => name.to_owned(),
        Some(_) => format!("docker.io/{name}"),
        None => format!("docker.io/library/{name}"),
    }
}

/// What containerd asks a mirror for, to resolve a name with a tag.
fn request(name: &str) -> Option<String> {
    let name = qualified(name);
    let (registry, rest) = name.split_once('/')?;
    let (repository, tag) = rest.rsplit_once(':')?;
    Some(format!("/v2/{repository}/manifests/{tag}?ns={}", registry.replace(':', "%3A")))
}

/// Runs a script in a container, with `arguments` as `$1` and so on.
async fn run_in(container: &str, script: &str, arguments: &[&str], input: Stdio) -> Result<String> {
    let mut command = Command::new("docker");
    command.args(["exec", "--interactive", container, "sh", "-ec", script, "sh"]).args(arguments);
    command::run(&mut command, input, LIMIT, |_| ()).await
}

impl Record {
    fn mirror(&self) -> (String, Ipv4Addr) {
        (format!("{}-mirror", self.network.name), self.network.address(253))
    }

    /// Starts the mirror, and gives every node an image that it will run.
    pub(crate) async fn preload(&self, docker: &Docker, tools: &Image, image: &Image) -> Result<()> {
        tokio::try_join!(self.start_mirror(docker, tools), import(&self.nodes, image, &image.name, true))?;
        self.announce(&image.name).await?;
        Ok(std::fs::write(note(&self.folder()?, &image.name), &image.id)?)
    }

    async fn start_mirror(&self, docker: &Docker, tools: &Image) -> Result<()> {
        let (name, address) = self.mirror();
        let serve = ["busybox", "nc", "-ll", "-p", "80", "-e", "sh", "-c", embedded::text("lab/mirror.sh")];
        let host = HostConfig {
            network_mode: Some(self.network.name.clone()),
            dns: Some(vec![NO_RESOLVER.to_owned()]),
            ..Default::default()
        };
        let body = ContainerCreateBody {
            image: Some(tools.id.clone()),
            entrypoint: Some(serve.map(str::to_owned).into()),
            networking_config: Some(self.network.place_at(address)),
            host_config: Some(host),
            ..Default::default()
        };
        docker.start(&docker.create(Some(&name), body).await?).await?;
        // containerd 1.7 ignores a file that has no `host` table.
        let hosts = format!("server = \"http://{address}\"\n[host]");
        let script = format!("mkdir -p {HOSTS}/_default; echo '{hosts}' >{HOSTS}/_default/hosts.toml");
        try_join_all(self.nodes.iter().map(|node| run_in(&node.name, &script, &[], Stdio::null()))).await.map(drop)
    }

    /// Tells the mirror what a name stands for on the nodes. It fails if they have no such image.
    async fn announce(&self, name: &str) -> Result<()> {
        let describe = r#"set -- $(ctr -n k8s.io images ls "name==\"$1\"" | tail -n +2); echo $2 $3 $(ctr -n k8s.io content get "$3" | wc -c)"#;
        let said = run_in(&self.nodes[0].name, describe, &[&qualified(name)], Stdio::null()).await?;
        let [kind, digest, size] = said.split_whitespace().collect::<Vec<_>>()[..] else {
            bail!("the nodes lack {name}")
        };
        let fields = format!("Content-Type: {kind}\r\nDocker-Content-Digest: {digest}\r\nContent-Length: {size}");
        let file = cache::sha256(request(name).with_context(|| format!("{name} has no tag"))?.as_bytes())?;
        let answer = format!("HTTP/1.1 200 OK\r\n{fields}\r\nConnection: close\r\n\r\n");
        let write = r#"printf %s "$2" >/tmp/$1.new; mv /tmp/$1.new /tmp/$1"#;
        run_in(&self.mirror().0, write, &[&file, &answer], Stdio::null()).await.map(drop)
    }
}

/// Puts `image` into the nodes' stores, under its own name and under `name`.
pub(crate) async fn load(nodes: &[Node], image: &Image, name: &str) -> Result<()> {
    import(nodes, image, name, false).await
}

/// Without `unpack`, that is left to the nodes that come to run it.
async fn import(nodes: &[Node], image: &Image, name: &str, unpack: bool) -> Result<()> {
    let archive = images::archive(image).await?;
    let import = r#"ctr -n k8s.io images import $3 --all-platforms -; [ "$1" = "$2" ] || ctr -n k8s.io images tag --force "$1" "$2""#;
    let names = [qualified(&image.name), qualified(name)];
    let on_node = async |node: &Node| {
        run_in(
            &node.name,
            import,
            &[&names[0], &names[1], if unpack { "" } else { "--no-unpack" }],
            std::fs::File::open(&archive)?.into(),
        )
        .await
    };
    let loaded = try_join_all(nodes.iter().map(on_node)).await;
    loaded.map(drop).with_context(|| format!("cannot load {} into the nodes", image.name))
}

/// The file in a cluster's folder that has the ID of the image that the nodes have under this name.
fn note(folder: &Path, name: &str) -> PathBuf {
    folder.join(format!("image-{}", cache::key(&qualified(name))))
}

impl Cluster {
    /// Makes `image` what `name` stands for on the nodes, unless it is. Nodes that are not containers pull it themselves.
    pub async fn provide(&self, image: &Image, name: &str) -> Result<()> {
        let (_turn, note) = (self.loading.lock().await, note(&self.folder, name));
        if self.images.docker.is_some() && std::fs::read_to_string(&note).ok().as_ref() != Some(&image.id) {
            self.images.progress.say(format!("loading {} into the nodes", image.name));
            load(&self.nodes, image, name).await?;
            if let Owner::Lab(record) = &self.owner {
                record.announce(name).await?;
            }
            std::fs::write(note, &image.id)?;
        }
        Ok(())
    }

    /// Gets the nodes the image that a pod names: Docker's, or else their own, or else its registry's. Returns Docker's.
    pub(crate) async fn supply(&self, name: &str) -> Result<Option<Image>> {
        if self.is_users() {
            let Ok(Some(image)) = self.images.local(&images::tagged(name)).await else { return Ok(None) };
            return self.provide(&image, &image.name).await.map(|()| Some(image));
        }
        if name.contains('@') {
            bail!("an image loses its digest on the way into the lab, so name it by a tag");
        }
        let name = images::tagged(name);
        let image = match self.images.local(&name).await? {
            Some(image) => image,
            None if note(&self.folder, &name).exists() || self.record()?.announce(&name).await.is_ok() => {
                return Ok(None);
            }
            None => self.images.pulled(&name).await?,
        };
        self.provide(&image, &name).await.map(|()| Some(image))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_short_name_is_asked_of_dockers_default_registry() {
        let requests = ["etcd:1", "bitnami/etcd:1", "localhost/a/b:1", "127.0.0.1:5000/etcd:1"].map(super::request);
        let wanted = [
            "/v2/library/etcd/manifests/1?ns=docker.io",
            "/v2/bitnami/etcd/manifests/1?ns=docker.io",
            "/v2/a/b/manifests/1?ns=localhost",
            "/v2/etcd/manifests/1?ns=127.0.0.1%3A5000",
        ];
        assert_eq!(requests.map(Option::unwrap), wanted);
    }
}
