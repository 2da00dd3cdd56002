//! Diagnosis of the etcd clusters in a lab.

use super::Lab;
use crate::diagnose::{ClusterCollector, ClusterReport};
use anyhow::Result;
use quorate_spec::Target;

impl Lab {
    /// Returns a report for each etcd cluster in the scenario's namespace.
    pub async fn diagnose(&self, target: Option<&Target>) -> Result<Vec<ClusterReport>> {
        let objects = self.objects()?;
        let collector = ClusterCollector::with_dialer(objects.client, objects.namespace, target, self.dialer.clone());
        Ok(collector.collect().await?.iter().map(ClusterReport::new).collect())
    }
}
