//! Creating a cluster with the real `kind` program.

use super::mirror::Mirror;
use super::node_network::planned_nodes;
use super::provider::KindCluster;
use super::record::ClusterRecord;
use super::{ClusterSpec, health, network_policy, shim};
use crate::agents::{LoopDisk, node_agent};
use crate::backend::{DNS_PROGRAM, ObjectControl};
use crate::docker::{Docker, Network};
use crate::host::{command, embedded, wait};
use crate::images::{Component, Image, Images};
use crate::kubernetes::kind_nodes::{Unpack, copy_kubeconfig, import_image};
use crate::kubernetes::{Cluster, SYSTEM_NAMESPACE, coredns};
use anyhow::{Context, Result, anyhow, bail};
use futures::future::try_join_all;
use k8s_openapi::api::apps::v1::Deployment;
use kube::api::{Patch, PatchParams};
use quorate_spec::{DOMAIN, parse_yaml};
use serde_json::{Value, json};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};
use tokio::{process::Command, sync::watch};

const KIND_LIMIT: Duration = Duration::from_mins(8);
const READY_LIMIT: Duration = Duration::from_mins(3);

/// How far `kind create cluster` has got.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Started,
    ContainerdIsRunning,
    ControlPlaneIsUp,
}

impl Stage {
    /// Returns the stage that a line of kind's output announces.
    fn announced_by(line: &str) -> Option<Self> {
        if line.contains("Starting control-plane") {
            Some(Self::ContainerdIsRunning)
        } else if line.contains("Installing StorageClass") {
            Some(Self::ControlPlaneIsUp)
        } else {
            None
        }
    }
}

/// Creates a cluster, and returns once a pod on each node has resolved a DNS name. The cluster's Docker objects are
/// labelled with the run ID of `docker`.
pub(super) async fn create(images: &Images, docker: &Docker, spec: &ClusterSpec) -> Result<KindCluster> {
    let kind_program = images.kind_program(spec.has_built_node_image(), spec.version_of_node_image());
    let (kind_program, agent_image) = tokio::try_join!(kind_program, images.get(Component::Operator, None))?;
    images.progress.say(format!("creating a kind cluster ({}, Kubernetes {})", spec.name(), spec.version));
    let network = Network::create(docker, 16, spec.config.ip_family).await?;
    let record = ClusterRecord {
        run: docker.run.clone(),
        key: spec.key(),
        config: spec.name(),
        version: spec.version.clone(),
        nodes: planned_nodes(&network, spec.config.workers),
        network,
        has_power_cuts: spec.has_power_cuts,
    };
    if spec.has_power_cuts {
        let images = Images { docker: Some(docker.clone()), ..images.clone() };
        try_join_all(record.nodes.iter().map(|node| LoopDisk::create(&images, &node.name, None, None))).await?;
    }
    let folder = record.folder()?;
    fs::DirBuilder::new().mode(0o700).create(&folder)?;
    shim::write(&folder.join("shim"), docker, &record, spec).await?;
    fs::write(folder.join("kind.yaml"), spec.kind_config(&record.network).to_string())?;

    // To save time, the lab is set up while kind is still running. The agent's image is loaded while the control plane
    // starts, and the rest is done while the workers join.
    let (stage_sender, mut stage) = watch::channel(Stage::Started);
    let run_kind = async {
        let on_line = |line: &str| {
            if let Some(stage) = Stage::announced_by(line) {
                stage_sender.send_replace(stage);
            }
        };
        let mut command = kind_command(&kind_program, &folder, &record, spec)?;
        command::run(&mut command, Stdio::null(), KIND_LIMIT, on_line).await?;
        stage_sender.send_replace(Stage::ControlPlaneIsUp);
        anyhow::Ok(())
    };
    let set_up_lab = async {
        stage.wait_for(|stage| *stage >= Stage::ContainerdIsRunning).await?;
        images.progress.say(format!("loading {} into the nodes", agent_image.name));
        Mirror::new(&record, images)?.start(docker, &agent_image).await?;
        stage.wait_for(|stage| *stage >= Stage::ControlPlaneIsUp).await?;
        images.progress.say("joining the nodes");
        copy_kubeconfig(&record.control_plane()?.name, &record.api_server()?.to_string(), &record.kubeconfig()?)
            .await?;
        record.network.await_ipv6_gateway().await?;
        let opened = KindCluster::open(images, record.clone()).await?;
        configure_coredns(&opened.cluster, spec).await?;
        install_agent(&opened.cluster, &agent_image).await?;
        if let Some(image) = &spec.policy_image {
            network_policy::install(&opened, image).await?;
        }
        Ok(opened)
    };
    let ((), created) = tokio::try_join!(run_kind, set_up_lab)?;
    images.progress.say("waiting for a pod on each node to resolve a name");
    await_ready(&created.cluster, spec.policy_image.is_some()).await?;
    if spec.policy_image.is_some() {
        images.progress.say("checking that each node enforces a NetworkPolicy");
        network_policy::prove(&created).await.context("kube-router does not enforce NetworkPolicies as it should")?;
    }
    Ok(created)
}

fn kind_command(kind_program: &Path, folder: &Path, record: &ClusterRecord, spec: &ClusterSpec) -> Result<Command> {
    let inherited_path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([folder.join("shim")].into_iter().chain(env::split_paths(&inherited_path)))?;
    let mut command = Command::new(kind_program);
    command.args(["create", "cluster", "--retain", "--name", &record.network.name, "--image", &spec.node_image.name]);
    command.arg("--config").arg(folder.join("kind.yaml")).arg("--kubeconfig").arg(folder.join("kubeconfig.kind"));
    command
        .env("PATH", path)
        .env("KIND_EXPERIMENTAL_PROVIDER", "docker")
        .env("KIND_EXPERIMENTAL_DOCKER_NETWORK", &record.network.name);
    for variable in shim::PROXY_VARIABLES {
        command.env_remove(variable).env_remove(variable.to_lowercase());
    }
    Ok(command)
}

pub(super) fn parse_manifest(file: &str, text: &str) -> Result<Vec<Value>> {
    parse_yaml(file, text).map_err(|problem| anyhow!("{problem}"))
}

/// Replaces kubeadm's Corefile, which forwards queries out of the lab and which older CoreDNS releases cannot load.
async fn configure_coredns(cluster: &Cluster, spec: &ClusterSpec) -> Result<()> {
    let corefile = embedded::text("corefiles/kind.Corefile").replace(DOMAIN, &spec.config.domain);
    coredns::write_corefile(&cluster.api.client, &corefile).await?;
    let mut patch = parse_manifest("coredns-patch.yaml", embedded::text("lab/coredns-patch.yaml"))?.remove(0);
    if let Some(image) = &spec.dns_image {
        import_image(&cluster.nodes, image, &image.name, Unpack::OnFirstUse).await?;
        patch["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image.name);
    }
    let deployments = cluster.api.in_namespace::<Deployment>(SYSTEM_NAMESPACE);
    deployments.patch(DNS_PROGRAM, &PatchParams::default(), &Patch::Strategic(&patch)).await?;
    coredns::delete_pods(&cluster.api.client).await
}

async fn install_agent(cluster: &Cluster, image: &Image) -> Result<()> {
    let manifest = embedded::text("lab/agent.yaml").replace("{image}", &image.name);
    cluster.api.apply(&parse_manifest("agent.yaml", &manifest)?).await
}

async fn await_ready(cluster: &Cluster, has_kube_router: bool) -> Result<()> {
    // A pod that keeps exiting will never be ready, so stop waiting and return its log.
    let failure_or_ready = || async {
        match node_agent::crash_log(&cluster.api.client).await {
            Some(output) => Ok(Some(anyhow!(
                "the lab's agent keeps exiting. It is a copy of this program, so nothing may come before `Suite::new` \
                 in `main`. It said:\n{output}"
            ))),
            None => {
                let failure = if has_kube_router { network_policy::start_failure(cluster).await } else { None };
                if failure.is_none() {
                    health::check_ready(cluster).await?;
                }
                Ok(failure)
            }
        }
    };
    match wait::until("the new cluster to be ready", READY_LIMIT, failure_or_ready).await {
        Ok(None) => Ok(()),
        Ok(Some(failure)) => Err(failure),
        Err(timeout) => bail!("{timeout:#}; the latest warnings are {:?}", health::latest_warnings(cluster).await),
    }
}
