//! Removing what runs created, found by label.

use super::{Docker, OWNER_LABEL, RUN_LABEL, owner, status_of};
use crate::host::wait;
use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use std::collections::HashMap;
use std::time::Duration;
use testcontainers::bollard::{errors::Error, query_parameters as query};

type Labels = HashMap<String, String>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Swept {
    pub containers: usize,
    pub volumes: usize,
    pub networks: usize,
}

impl Docker {
    /// Removes everything with this run's label.
    pub(crate) async fn remove_run(&self) -> Result<Swept> {
        self.sweep(|labels| labels.get(RUN_LABEL) == Some(&self.run)).await
    }

    /// Removes everything that this process owns, but for the runs in `kept`.
    pub(crate) async fn remove_own(&self, kept: &[String]) -> Result<Swept> {
        let this = owner::this_process();
        self.sweep(|labels| labels.get(OWNER_LABEL) == Some(&this) && !kept.contains(&labels[RUN_LABEL])).await
    }

    pub(crate) async fn remove_warm(&self) -> Result<Swept> {
        let warm = owner::warm_lab()?;
        self.sweep(|labels| labels.get(OWNER_LABEL) == Some(&warm)).await
    }

    /// Removes what processes that have ended left behind.
    pub(crate) async fn remove_orphans(&self) -> Result<Swept> {
        self.sweep(|labels| labels.get(OWNER_LABEL).is_some_and(|owner| owner::has_ended(owner))).await
    }

    pub(crate) async fn run_exists(&self, run: &str) -> Result<bool> {
        let filters = HashMap::from([("label", vec![format!("{RUN_LABEL}={run}")])]);
        let options = query::ListNetworksOptionsBuilder::new().filters(&filters).build();
        Ok(!self.api.list_networks(Some(options)).await?.is_empty())
    }

    /// Passes are repeated until one finds nothing, as a cancelled request may still be creating something.
    async fn sweep(&self, doomed: impl Fn(&Labels) -> bool) -> Result<Swept> {
        let doomed = |labels: Option<&Labels>| labels.is_some_and(&doomed);
        let first = std::sync::OnceLock::new();
        wait::until("Docker to remove the lab", Duration::from_secs(60), || async {
            let filters = HashMap::from([("label", vec![RUN_LABEL])]);
            let (containers, volumes, networks) = tokio::try_join!(
                self.api.list_containers(Some(
                    query::ListContainersOptionsBuilder::new().all(true).filters(&filters).build()
                )),
                self.api.list_volumes(Some(query::ListVolumesOptionsBuilder::new().filters(&filters).build())),
                self.api.list_networks(Some(query::ListNetworksOptionsBuilder::new().filters(&filters).build())),
            )?;
            let containers: Vec<_> =
                containers.into_iter().filter(|one| doomed(one.labels.as_ref())).flat_map(|one| one.id).collect();
            let volumes: Vec<_> =
                volumes.volumes.into_iter().flatten().filter(|one| doomed(Some(&one.labels))).collect();
            let networks: Vec<_> =
                networks.into_iter().filter(|one| doomed(one.labels.as_ref())).flat_map(|one| one.id).collect();
            let found = Swept { containers: containers.len(), volumes: volumes.len(), networks: networks.len() };
            first.get_or_init(|| found);

            let force = query::RemoveContainerOptionsBuilder::new().force(true).v(true).build();
            try_join_all(containers.iter().map(|id| gone(self.api.remove_container(id, Some(force.clone()))))).await?;
            try_join_all(
                volumes.iter().map(|one| gone(self.api.remove_volume(&one.name, None::<query::RemoveVolumeOptions>))),
            )
            .await?;
            try_join_all(networks.iter().map(|id| gone(self.api.remove_network(id))))
                .await
                .context("its network stays; if no container is on it, restart Docker, which has lost count")?;
            ensure!(found == Swept::default(), "{found:?} remained");
            Ok(())
        })
        .await?;
        Ok(first.into_inner().unwrap_or_default())
    }
}

/// 404 and 409 mean that it is gone, or that its removal is under way.
pub(super) async fn gone(removal: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
    removal.await.or_else(|error| if matches!(status_of(&error), Some(404 | 409)) { Ok(()) } else { Err(error) })
}
