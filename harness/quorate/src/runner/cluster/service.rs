//! Probes the target's client Service.

use super::{ANSWER_LIMIT, Cluster};
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use quorate_lab::LiveService;

/// kube-proxy picks an endpoint at random for each connection, so one connection shows little.
const CONNECTIONS: usize = 6;

/// Fails unless every ready endpoint of the Service is a member that serves. While any member serves, new connections
/// through the Service must also be served. The error is the text that follows "saw".
pub(in crate::runner) async fn check_service(cluster: &Cluster<'_>, service: &LiveService) -> Result<()> {
    let name = &service.name;
    let serving = cluster.health().await.serving;
    let ready = service.ready_pods();
    let not_serving: Vec<&str> = ready.iter().filter(|pod| !serving.contains(pod)).map(String::as_str).collect();
    ensure!(
        not_serving.is_empty(),
        "the Service {name} still leads to {}, which does not serve",
        not_serving.join(", ")
    );
    if serving.is_empty() {
        return Ok(());
    }
    ensure!(!ready.is_empty(), "the Service {name} has no ready endpoint, although {} serve", serving.join(", "));
    try_join_all((0..CONNECTIONS).map(|_| service.read(&cluster.etcd, ANSWER_LIMIT))).await.map(drop)
}
