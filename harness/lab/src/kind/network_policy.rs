//! Enforcing NetworkPolicies with the user's image of kube-router, and proving that they are enforced.
//!
//! `lab/node-policy.sh` exempts Quorate's own connections. No pod's connections are exempt.

use super::create::parse_manifest;
use super::node_network::with_commas;
use super::provider::KindCluster;
use crate::agents::{node_agent, relay};
use crate::backend::{ObjectControl, Shell as _};
use crate::docker::{NO_RESOLVER, Network, REMOVE_IPV6_DEFAULT_ROUTE, Shell};
use crate::host::{embedded, wait};
use crate::images::{Component, Image};
use crate::kubernetes::kind_nodes::{API_PORT, Unpack, import_image};
use crate::kubernetes::{Cluster, SYSTEM_NAMESPACE, pods};
use anyhow::{Context, Error, Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::{ListParams, LogParams};
use quorate_spec::IpFamily;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use testcontainers::bollard::models::{ContainerCreateBody, HostConfig};

/// The offset, in the lab's network, of the container that a policy must keep out.
const OUTSIDER: u32 = 249;
const ENFORCEMENT_LIMIT: Duration = Duration::from_secs(30);

/// Returns the variables that `node-policy.sh` reads, each as `NAME=VALUE`.
pub(super) fn node_variables(network: &Network) -> [String; 2] {
    let sources = with_commas(&network.own_sources()).replace(',', " ");
    [format!("QUORATE_SOURCES={sources}"), format!("QUORATE_RELAY_USER={}", relay::USER)]
}

pub(super) async fn install(lab: &KindCluster, image: &Image) -> Result<()> {
    let KindCluster { record, cluster } = lab;
    import_image(&cluster.nodes, image, &image.name, Unpack::Now).await?;
    let family = record.network.family;
    let manifest = embedded::text("lab/kube-router.yaml")
        .replace("{image}", &image.name)
        .replace("{has-ipv4}", &(family != IpFamily::Ipv6).to_string())
        .replace("{has-ipv6}", &(family != IpFamily::Ipv4).to_string())
        .replace("{services}", &with_commas(&record.network.service_ranges()))
        .replace("{api-address}", &cluster.control_plane.address.to_string())
        .replace("{api-port}", &API_PORT.to_string());
    cluster.api.apply(&parse_manifest("kube-router.yaml", &manifest)?).await
}

/// Returns an error with the end of kube-router's log if one of its pods has restarted at least twice.
pub(super) async fn start_failure(cluster: &Cluster) -> Option<Error> {
    let api = cluster.api.in_namespace::<Pod>(SYSTEM_NAMESPACE);
    let all = api.list(&ListParams::default().labels("app=quorate-policy")).await.ok()?;
    let crashing = all.iter().find(|pod| pods::container_statuses(pod).any(|status| status.restart_count >= 2))?;
    let log = api.logs(&crashing.name_any(), &LogParams { tail_lines: Some(10), ..LogParams::default() }).await.ok()?;
    Some(anyhow!("the image in `--image kube-router` keeps exiting. It said:\n{log}"))
}

/// Fails unless a policy keeps an outsider from the agent on every node and in every IP family, while Quorate still
/// connects. The outsider must get through both before and after, so that nothing else can have kept it out.
pub(super) async fn prove(lab: &KindCluster) -> Result<()> {
    let cluster = &lab.cluster;
    let agents = agent_addresses(cluster).await?;
    let outsider = start_outsider(lab).await?;
    let policy = parse_manifest("policy-proof.yaml", embedded::text("lab/policy-proof.yaml"))?;

    await_access(&outsider, &agents, true).await?;
    cluster.api.apply(&policy).await?;
    await_access(&outsider, &agents, false).await?;
    for agent in &agents {
        let connected = cluster.dialer().connect(SocketAddr::new(*agent, node_agent::PORT)).await;
        connected.with_context(|| format!("the policy also keeps Quorate itself from {agent}"))?;
    }
    cluster.api.delete(&policy).await?;
    await_access(&outsider, &agents, true).await?;
    cluster.images.docker()?.remove(outsider.container()).await
}

async fn agent_addresses(cluster: &Cluster) -> Result<Vec<IpAddr>> {
    let api = cluster.api.in_namespace::<Pod>(SYSTEM_NAMESPACE);
    let agents = api.list(&ListParams::default().labels("app=quorate-agent")).await?;
    let listed = agents.into_iter().filter_map(|pod| pod.status?.pod_ips).flatten();
    let addresses: Vec<IpAddr> = listed.map(|entry| entry.ip.parse()).collect::<Result<_, _>>()?;
    ensure!(addresses.len() >= cluster.nodes.len(), "an agent has no address");
    Ok(addresses)
}

async fn start_outsider(lab: &KindCluster) -> Result<Shell> {
    let (images, network) = (&lab.cluster.images, &lab.record.network);
    let body = ContainerCreateBody {
        image: Some(images.get(Component::Tools, None).await?.id),
        networking_config: Some(network.attach_with_address(network.address(OUTSIDER))),
        ..Default::default()
    };
    let host_config = HostConfig {
        network_mode: Some(network.name.clone()),
        dns: Some(vec![NO_RESOLVER.to_owned()]),
        ..Default::default()
    };
    let outsider = Shell::start(images.docker()?, None, body, host_config).await?;
    if network.ipv6_subnet.is_some() {
        outsider.run(REMOVE_IPV6_DEFAULT_ROUTE).await.context("cannot remove the outsider's IPv6 default route")?;
    }
    Ok(outsider)
}

/// Waits until the outsider can connect to every agent, or to none if `is_allowed` is false.
async fn await_access(outsider: &Shell, agents: &[IpAddr], is_allowed: bool) -> Result<()> {
    let attempt =
        |agent: &IpAddr| format!("(nc -w 1 {agent} {} -e true 2>/dev/null && echo {agent}) &\n", node_agent::PORT);
    let script = agents.iter().map(attempt).collect::<String>() + "wait";
    let awaited =
        if is_allowed { "connections to be allowed without a policy" } else { "a policy to refuse connections" };
    wait::until(awaited, ENFORCEMENT_LIMIT, || async {
        let output = outsider.run(&script).await?;
        let reached: Vec<&str> = output.lines().collect();
        let wanted = if is_allowed { agents.len() } else { 0 };
        ensure!(reached.len() == wanted, "of the pods {agents:?}, [{}] took a connection", reached.join(", "));
        Ok(())
    })
    .await
}
