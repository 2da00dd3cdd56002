//! Removes Quorate's containers, volumes and networks, which it finds by their labels.

use super::{RUN_LABEL, status_of};
use crate::host::wait;
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use std::collections::HashMap;
use std::sync::OnceLock;
use std::time::Duration;
use testcontainers::bollard::{self, errors::Error, query_parameters as query};

const REMOVAL_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) type Labels = HashMap<String, String>;

/// How many Docker objects of each kind were removed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RemovedCounts {
    pub containers: usize,
    pub volumes: usize,
    pub networks: usize,
}

/// The IDs or names of some Docker objects.
struct ObjectIds {
    containers: Vec<String>,
    volumes: Vec<String>,
    networks: Vec<String>,
}

/// Removes each of Quorate's objects whose labels `is_selected` accepts, and returns how many the first listing found.
///
/// It repeats until it finds nothing, because Docker may still be creating an object for a request that was cancelled.
pub(super) async fn remove_matching(
    api: &bollard::Docker,
    is_selected: impl Fn(&Labels) -> bool,
) -> Result<RemovedCounts> {
    let first_counts = OnceLock::new();
    wait::until("Docker to remove the lab", REMOVAL_TIMEOUT, || async {
        let found = list(api, &is_selected).await?;
        let containers = found.containers.len();
        let volumes = found.volumes.len();
        let networks = found.networks.len();
        first_counts.get_or_init(|| RemovedCounts { containers, volumes, networks });
        remove(api, &found).await?;
        ensure!(
            containers + volumes + networks == 0,
            "{containers} containers, {volumes} volumes and {networks} networks remained"
        );
        Ok(())
    })
    .await?;
    Ok(first_counts.into_inner().unwrap_or_default())
}

async fn list(api: &bollard::Docker, is_selected: &impl Fn(&Labels) -> bool) -> Result<ObjectIds> {
    let filters = HashMap::from([("label", vec![RUN_LABEL])]);
    let (containers, volumes, networks) = tokio::try_join!(
        api.list_containers(Some(query::ListContainersOptionsBuilder::new().all(true).filters(&filters).build())),
        api.list_volumes(Some(query::ListVolumesOptionsBuilder::new().filters(&filters).build())),
        api.list_networks(Some(query::ListNetworksOptionsBuilder::new().filters(&filters).build())),
    )?;
    let containers = containers.into_iter().filter(|container| container.labels.as_ref().is_some_and(is_selected));
    let volumes = volumes.volumes.into_iter().flatten().filter(|volume| is_selected(&volume.labels));
    let networks = networks.into_iter().filter(|network| network.labels.as_ref().is_some_and(is_selected));
    Ok(ObjectIds {
        containers: containers.filter_map(|container| container.id).collect(),
        volumes: volumes.map(|volume| volume.name).collect(),
        networks: networks.filter_map(|network| network.id).collect(),
    })
}

/// Removes the containers first, because Docker refuses to remove a volume or a network that is in use.
async fn remove(api: &bollard::Docker, objects: &ObjectIds) -> Result<()> {
    let force = query::RemoveContainerOptionsBuilder::new().force(true).v(true).build();
    let containers = objects.containers.iter().map(|id| api.remove_container(id, Some(force.clone())));
    try_join_all(containers.map(ignore_already_removed)).await?;

    let volumes = objects.volumes.iter().map(|name| api.remove_volume(name, None::<query::RemoveVolumeOptions>));
    try_join_all(volumes.map(ignore_already_removed)).await?;

    let networks = objects.networks.iter().map(|id| api.remove_network(id));
    try_join_all(networks.map(ignore_already_removed))
        .await
        .context("cannot remove the lab's network; if no container is attached to it, restart Docker")?;
    Ok(())
}

/// Treats a removal as successful if the object does not exist (404) or is already being removed (409).
pub(super) async fn ignore_already_removed(removal: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    match removal.await {
        Err(error) if matches!(status_of(&error), Some(404 | 409)) => Ok(()),
        other => other,
    }
}
