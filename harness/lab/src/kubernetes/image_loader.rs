//! The images that a scenario's pods name, loaded as the pods appear.

use super::{Cluster, pods};
use crate::images::Image;
use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use tokio::sync::mpsc::UnboundedReceiver;

/// By name: the image, or why it cannot be had.
#[derive(Clone, Default)]
pub(crate) struct ImageLoader(Arc<Mutex<BTreeMap<String, Result<Image, String>>>>);

impl ImageLoader {
    pub async fn serve(self, cluster: Arc<Cluster>, mut wanted: UnboundedReceiver<String>) {
        let mut seen = HashSet::new();
        while let Some(name) = wanted.recv().await {
            if seen.insert(name.clone())
                && let Some(outcome) = cluster.supply(&name).await.map_err(|error| format!("{error:#}")).transpose()
            {
                self.0.lock().expect("no supplier panics").insert(name, outcome);
            }
        }
    }

    /// Notes what came of a cluster's own pulls.
    pub fn witness(&self, pod: &Pod) {
        let mut all = self.0.lock().expect("no supplier panics");
        for status in pods::containers(pod).filter(|status| !status.image_id.is_empty()) {
            let id = status.image_id.rsplit('@').next().unwrap_or_default().to_owned();
            if all.get(&status.image).is_none_or(Result::is_err) {
                all.insert(status.image.clone(), Ok(Image { name: status.image.clone(), id }));
            }
        }
        if let Some((name, why)) = pods::lacks_image(pod) {
            all.entry(name.clone()).or_insert(Err(why));
        }
    }

    pub fn images(&self) -> Vec<Image> {
        self.0.lock().expect("no supplier panics").values().flatten().cloned().collect()
    }

    /// Fails if a pod lacks its image.
    pub fn check(&self) -> Result<()> {
        for (name, outcome) in self.0.lock().expect("no supplier panics").iter() {
            if let Err(why) = outcome {
                bail!("a pod needs the image {name}: {why}");
            }
        }
        Ok(())
    }
}
