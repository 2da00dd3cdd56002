//! The images that a scenario's pods use. Each image is loaded when it first appears in a pod's spec.

use super::{Cluster, pods};
use crate::images::Image;
use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use tokio::sync::mpsc::UnboundedReceiver;

/// Clones share their state.
#[derive(Clone, Default)]
pub(super) struct PodImages {
    /// Each image, or the reason why the nodes cannot get it.
    by_name: Arc<Mutex<BTreeMap<String, Result<Image, String>>>>,
}

impl PodImages {
    /// Loads each image the first time that its name is received.
    pub async fn load_as_named(self, cluster: Arc<Cluster>, mut names: UnboundedReceiver<String>) {
        let mut seen = HashSet::new();
        while let Some(name) = names.recv().await {
            if !seen.insert(name.clone()) {
                continue;
            }
            let outcome = match cluster.image_delivery.load_for_pod(&name).await {
                Ok(None) => continue,
                Ok(Some(image)) => Ok(image),
                Err(error) => Err(format!("{error:#}")),
            };
            self.by_name.lock().insert(name, outcome);
        }
    }

    /// Records which of the pod's images its node has pulled, and which it has failed to pull.
    pub fn record_pulls(&self, pod: &Pod) {
        let mut by_name = self.by_name.lock();
        for status in pods::container_statuses(pod).filter(|status| !status.image_id.is_empty()) {
            let id = status.image_id.rsplit('@').next().unwrap_or_default().to_owned();
            if by_name.get(&status.image).is_none_or(Result::is_err) {
                by_name.insert(status.image.clone(), Ok(Image { name: status.image.clone(), id }));
            }
        }
        if let Some((name, reason)) = pods::missing_image(pod) {
            by_name.entry(name.clone()).or_insert(Err(reason));
        }
    }

    /// Returns the images that have reached the nodes.
    pub fn available(&self) -> Vec<Image> {
        self.by_name.lock().values().flatten().cloned().collect()
    }

    /// Fails if a pod's image could not be loaded or pulled.
    pub fn check(&self) -> Result<()> {
        for (name, outcome) in self.by_name.lock().iter() {
            if let Err(reason) = outcome {
                bail!("a pod needs the image {name}: {reason}");
            }
        }
        Ok(())
    }
}
