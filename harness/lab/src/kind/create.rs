//! Bringing a cluster up with the real `kind` program.

use super::{health, shim};
use crate::agents::node_agent;
use crate::docker::{Docker, Network};
use crate::host::{command, embedded, wait};
use crate::images::{CATALOGUE, Component, Images, REPOSITORY};
use crate::kubernetes::cluster::{Cluster, ClusterSpec, Node, Record};
use crate::kubernetes::{API_PORT, coredns};
use anyhow::{Context, Result};
use quorate_spec::parse_yaml;
use serde_json::{Value, json};
use std::fs;
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use tokio::{process::Command, sync::watch};

/// What kind prints once containerd runs on each node, and once the control plane is up.
const STAGES: [&str; 2] = ["Starting control-plane", "Installing StorageClass"];
const KIND_LIMIT: Duration = Duration::from_mins(8);
/// kubeadm's default.
const KUBEADM_LIMIT: Duration = Duration::from_mins(4);
/// The API server's default.
const STORE_LIMIT: Duration = Duration::from_secs(2);
const READY_LIMIT: Duration = Duration::from_mins(3);

impl Cluster {
    /// Everything is labelled with `docker`'s run. It is ready when a pod on each node has resolved a name.
    pub async fn create(images: &Images, docker: &Docker, shape: &ClusterSpec) -> Result<Self> {
        let own_node = shape.image.name.starts_with(REPOSITORY);
        let (kind, programs) = tokio::try_join!(images.kind_program(own_node), images.get(Component::Operator, None))?;
        images.progress.say(format!("creating a kind cluster ({}, Kubernetes {})", shape.config.name, shape.version));
        let network = Network::create(docker, 16).await?;
        let (config, version) = (shape.config.name.clone(), shape.version.clone());
        let record = Record {
            run: docker.run.clone(),
            key: shape.key(),
            config,
            version,
            nodes: nodes(&network, shape.config.workers),
            network,
        };
        let folder = record.folder()?;
        fs::DirBuilder::new().mode(0o700).create(&folder)?;
        shim::write(&folder.join("shim"), docker, &record, &shape.image).await?;
        fs::write(folder.join("kind.yaml"), kind_config(shape, &record.network, own_node).to_string())?;

        // kind says how far it has got. The lab's programs are loaded while the control plane starts, and the rest of the
        // set-up runs while the workers join.
        let (stage, mut reached) = watch::channel(0);
        let run_kind = async {
            let on_line = |line: &str| {
                if let Some(index) = STAGES.iter().position(|words| line.contains(words)) {
                    stage.send_replace(index + 1);
                }
            };
            command::run(&mut kind_command(&kind, &folder, &record, shape)?, Stdio::null(), KIND_LIMIT, on_line)
                .await?;
            anyhow::Ok(stage.send_replace(STAGES.len()))
        };
        let furnish = async {
            reached.wait_for(|stage| *stage >= 1).await?;
            images.progress.say(format!("loading {} into the nodes", programs.name));
            record.preload(docker, &images.get(Component::Tools, None).await?, &programs).await?;
            reached.wait_for(|stage| *stage >= 2).await?;
            images.progress.say("joining the nodes");
            let Node { name, address, .. } = &record.nodes[0];
            write_kubeconfig(name, &format!("{address}:{API_PORT}"), &record.kubeconfig()?).await?;
            let cluster = Self::open(images, record.clone()).await?;
            coredns::furnish(&cluster, shape).await?;
            let manifest = embedded::text("lab/agent.yaml").replace("{image}", &programs.name);
            cluster
                .objects
                .apply(&parse_yaml("agent.yaml", &manifest).map_err(|problem| anyhow::anyhow!("{problem}"))?)
                .await?;
            Ok(cluster)
        };
        let (_, cluster) = tokio::try_join!(run_kind, furnish)?;
        images.progress.say("waiting for a pod on each node to resolve a name");
        let ready = || async {
            match node_agent::last_words(&cluster.objects.client).await {
                Some(words) => Ok(Err(anyhow::anyhow!(
                    "the lab's agent keeps exiting. It is a copy of this program, so nothing may come before `Suite::new` \
                     in `main`. It said:\n{words}"
                ))),
                None => health::healthy(&cluster).await.map(Ok),
            }
        };
        match wait::until("the new cluster to be ready", READY_LIMIT, ready).await {
            Ok(ready) => ready?,
            Err(late) => anyhow::bail!("{late:#}; the latest warnings are {:?}", health::warnings(&cluster).await),
        }
        Ok(cluster)
    }
}

/// Named as kind names them.
fn nodes(network: &Network, workers: usize) -> Vec<Node> {
    let node = |index: usize| {
        let role = match index {
            0 => "control-plane".to_owned(),
            1 => "worker".to_owned(),
            _ => format!("worker{index}"),
        };
        Node { name: format!("{}-{role}", network.name), address: network.address(2 + index as u32), worker: index > 0 }
    };
    (0..=workers).map(node).collect()
}

pub(crate) fn write_private(path: &Path, mode: u32, text: &str) -> Result<()> {
    let file = fs::File::options().write(true).create(true).truncate(true).mode(mode).open(path);
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {}", path.display()))
}

fn kind_config(shape: &ClusterSpec, network: &Network, own_node: bool) -> Value {
    let built = embedded::text("lab/kubeadm-patches-built.yaml")
        .replace("{etcd}", &CATALOGUE.etcd.default)
        .replace("{coredns}", &CATALOGUE.coredns.default);
    let timeouts = embedded::text("lab/kubeadm-patches-timeouts.yaml")
        .replace("{seconds}", &wait::scaled(KUBEADM_LIMIT).as_secs().to_string())
        .replace("{store-seconds}", &wait::scaled(STORE_LIMIT).as_secs().to_string());
    let ours =
        [embedded::text("lab/kubeadm-patches.yaml")].into_iter().chain(built.split("---\n").filter(|_| own_node));
    let ours = ours.chain(timeouts.split("---\n"));
    let mut config = shape.config.document.clone();
    let theirs = config["kubeadmConfigPatches"].as_array().cloned().unwrap_or_default();
    config["kubeadmConfigPatches"] = ours.map(Value::from).chain(theirs).collect();
    let mut patches = config["containerdConfigPatches"].as_array().cloned().unwrap_or_default();
    // containerd takes only one of its two ways of naming mirrors.
    if patches.iter().flat_map(Value::as_str).any(|patch| patch.contains("registry.mirrors")) {
        patches.push("[plugins.\"io.containerd.grpc.v1.cri\".registry]\nconfig_path = \"\"".into());
    }
    // Our own image has these settings, which spares kind a restart of each containerd.
    if !own_node {
        patches.insert(0, embedded::text("lab/containerd-patch.toml").into());
    }
    config["containerdConfigPatches"] = patches.into();
    // It is not published. With none, kind would look for a free one on loopback.
    config["networking"]["apiServerPort"] = json!(API_PORT);
    config["networking"]["podSubnet"] = json!(format!("{}/17", network.address(1 << 15)));
    config
}

fn kind_command(kind: &Path, folder: &Path, record: &Record, shape: &ClusterSpec) -> Result<Command> {
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([folder.join("shim")].into_iter().chain(std::env::split_paths(&inherited)))?;
    let mut command = Command::new(kind);
    command.args(["create", "cluster", "--retain", "--name", &record.network.name, "--image", &shape.image.name]);
    command.arg("--config").arg(folder.join("kind.yaml")).arg("--kubeconfig").arg(folder.join("kubeconfig.kind"));
    command
        .env("PATH", path)
        .env("KIND_EXPERIMENTAL_PROVIDER", "docker")
        .env("KIND_EXPERIMENTAL_DOCKER_NETWORK", &record.network.name);
    // kind would hand these to the nodes, which have no way to a proxy.
    for variable in ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"] {
        command.env_remove(variable).env_remove(variable.to_lowercase());
    }
    Ok(command)
}

/// Copies the administrator's from a control plane, for use at `server`, which is a host and a port.
pub(crate) async fn write_kubeconfig(node: &str, server: &str, path: &Path) -> Result<()> {
    let read = ["exec", node, "cat", "/etc/kubernetes/admin.conf"];
    let admin = command::output(Command::new("docker").args(read), READY_LIMIT).await?;
    write_private(path, 0o600, &regex::Regex::new("server: .*")?.replace(&admin, format!("server: https://{server}")))
}
