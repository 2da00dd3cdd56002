//! Turns [`Observations`] into the judge's [`Evidence`]. Nothing here does I/O or reads a clock.

mod budgets;
mod endpoints;
mod listener;
mod members;
mod namespace;
mod permissions;
mod pods;
mod unchecked;

use super::observations::{Observations, ObservedCluster};
use quorate_judge::causes::{Evidence, Unchecked};

/// The evidence about one etcd cluster, and the checks that could not be made.
pub struct ClusterReport {
    /// Empty if no etcd was found.
    pub name: String,
    pub evidence: Evidence,
    pub unchecked: Vec<Unchecked>,
}

impl ClusterReport {
    pub fn new(observations: &Observations) -> Self {
        let evidence = evidence(observations);
        let unchecked = unchecked::list(&observations.cluster, &evidence);
        Self { name: observations.cluster_name().unwrap_or_default().to_owned(), evidence, unchecked }
    }
}

pub fn evidence(observations: &Observations) -> Evidence {
    let now = observations.collected_at;
    match &observations.cluster {
        ObservedCluster::Kubernetes(cluster) => pods::evidence(cluster, now),
        ObservedCluster::Endpoints(cluster) => endpoints::evidence(cluster, now),
        ObservedCluster::NotFound(empty) => namespace::evidence(&empty.namespace),
    }
}
