//! The images that a scenario's pods name, loaded as the pods appear.

use super::Cluster;
use crate::images::Image;
use anyhow::{Result, bail};
use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex};
use tokio::sync::mpsc::UnboundedReceiver;

/// By name: the image, or why it cannot be had.
#[derive(Clone, Default)]
pub(super) struct Supply(Arc<Mutex<BTreeMap<String, Result<Image, String>>>>);

impl Supply {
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
