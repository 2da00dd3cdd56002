//! Finding the kinds that an API server serves, even while one of its aggregated APIs is down.

use super::error::UnlistedGroups;
use super::{api_error, status_of};
use crate::host::wait;
use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use kube::Client;
use kube::core::{GroupVersion, Version};
use kube::discovery::{ApiCapabilities, ApiResource, Scope, pinned_group, verbs};
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

/// How long a group that may be aggregated gets to list its kinds.
const GROUP_LIMIT: Duration = Duration::from_secs(5);
const CONCURRENT_REQUESTS: usize = 8;
/// These aggregated APIs only report measurements, so no object can be left in them.
const METRICS_GROUPS: [&str; 3] = ["metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io"];
/// The groups with a dot in their name that the API server serves itself. Other groups end in `.k8s.io` too.
const BUILT_IN_GROUPS: [&str; 18] = [
    "admissionregistration.k8s.io",
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "rbac.authorization.k8s.io",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// A kind of object that the API server serves.
#[derive(Clone)]
pub(crate) struct Kind {
    pub resource: ApiResource,
    capabilities: ApiCapabilities,
}

impl Kind {
    pub(super) fn is_namespaced(&self) -> bool {
        self.capabilities.scope == Scope::Namespaced
    }

    pub(super) fn is_custom(&self) -> bool {
        self.resource.group.contains('.') && !self.resource.group.ends_with(".k8s.io")
    }

    pub(super) fn is_core(&self, kind: &str) -> bool {
        self.resource.group.is_empty() && self.resource.kind == kind
    }

    /// False for a kind whose objects are computed for each request, such as `PodMetrics`.
    pub(super) fn is_stored(&self) -> bool {
        [verbs::LIST, verbs::DELETE].iter().all(|verb| self.capabilities.supports_operation(verb))
    }
}

/// The API groups that could hold objects, and that did not answer.
#[derive(Clone, Debug, Default)]
pub(crate) struct Unlisted(BTreeSet<String>);

impl Unlisted {
    pub(super) fn add(&mut self, group: &str) {
        if !METRICS_GROUPS.contains(&group) {
            self.0.insert(group.to_owned());
        }
    }

    pub(super) fn add_all(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &String> {
        self.0.iter()
    }

    /// Fails if there is such a group. Call it before concluding that some object does not exist.
    pub fn check_none(&self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(UnlistedGroups(Vec::from_iter(self.0.clone())).into()) }
    }
}

#[derive(Default)]
pub(crate) struct Discovered {
    /// Each kind once, in its most stable version.
    pub kinds: Vec<Kind>,
    pub unlisted: Unlisted,
}

/// False for the groups that the API server certainly serves itself, such as `apps`.
pub(crate) fn may_be_aggregated(group: &str) -> bool {
    group.contains('.') && !BUILT_IN_GROUPS.contains(&group)
}

/// Asks each version of each group separately, because kube's `Discovery` gives up at the first error.
pub(super) async fn discover(client: &Client) -> Result<Discovered> {
    let mut versions = vec![GroupVersion::gv("", "v1")];
    for group in client.list_api_groups().await.map_err(api_error)?.groups {
        versions.extend(group.versions.iter().map(|version| GroupVersion::gv(&group.name, &version.version)));
    }
    versions.sort_by_cached_key(|version| Reverse(Version::parse(&version.version).priority()));
    let requests: Vec<_> = versions.iter().map(|version| kinds_of(client, version)).collect();
    let answers: Vec<_> = stream::iter(requests).buffered(CONCURRENT_REQUESTS).try_collect().await?;

    let mut discovered = Discovered::default();
    for (version, answer) in versions.iter().zip(answers) {
        match answer {
            Some(kinds) => discovered.kinds.extend(kinds),
            None => discovered.unlisted.add(&version.group),
        }
    }
    let mut seen = HashSet::new();
    discovered.kinds.retain(|kind| seen.insert((kind.resource.group.clone(), kind.resource.kind.clone())));
    Ok(discovered)
}

/// Returns `None` if the group may be aggregated, and answers with an error or not at all.
async fn kinds_of(client: &Client, version: &GroupVersion) -> Result<Option<Vec<Kind>>> {
    let request = pinned_group(client, version);
    let answer = if may_be_aggregated(&version.group) {
        match tokio::time::timeout(wait::scaled(GROUP_LIMIT), request).await {
            // The group's CRDs have just been created or deleted.
            Ok(Err(error)) if status_of(&error) == Some(404) => return Ok(Some(Vec::new())),
            Ok(Err(kube::Error::Api(_))) | Err(_) => return Ok(None),
            Ok(answer) => answer,
        }
    } else {
        request.await
    };
    let group =
        answer.map_err(api_error).with_context(|| format!("cannot list the kinds of {}", version.api_version()))?;
    let resources = group.versioned_resources(&version.version).into_iter();
    Ok(Some(resources.map(|(resource, capabilities)| Kind { resource, capabilities }).collect()))
}
