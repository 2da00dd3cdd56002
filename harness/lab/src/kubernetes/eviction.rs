//! Evicting a node's pods, as a drain does.

use super::inventory::without_users_pods;
use super::{KubeApi, api_error, pods, status_of};
use crate::backend::EvictionLimits;
use crate::host::wait;
use crate::record::{Member, StepError};
use anyhow::{Result, bail};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::ResourceExt;
use kube::api::{EvictParams, ListParams};
use kube::core::{Selector, SelectorExt};
use std::time::Instant;

/// The HTTP status with which a PodDisruptionBudget refuses an eviction.
const REFUSED_BY_BUDGET: u16 = 429;

/// How the attempts to evict one pod ended.
enum Eviction {
    PodIsGone,
    GaveUp,
    ApiFailed(kube::Error),
}

/// Returns the pods that `kubectl drain --ignore-daemonsets --force` would evict in the allowed namespaces, except for
/// the user's own.
pub(super) async fn evictable_pods(kube: &KubeApi, node: &str) -> Result<Vec<Pod>> {
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let mut found = kube.list_allowed::<Pod>(&on_node).await?;
    found.retain(|pod| !pods::is_owned_by(pod, "DaemonSet") && !pods::is_owned_by(pod, "Node"));
    without_users_pods(kube, found).await
}

/// See [`crate::backend::NodeControl::evict_pods`].
pub(super) async fn evict_pods(kube: &KubeApi, node: &str, limits: EvictionLimits) -> Result<Vec<String>, StepError> {
    let evictable = evictable_pods(kube, node).await?;
    let evicted = try_join_all(evictable.iter().map(|pod| evict(kube, pod, limits))).await?;
    Ok(evicted.into_iter().flatten().collect())
}

/// Returns the pod's name once the pod is gone, or `None` if a budget still refuses the eviction after `give_up_after`.
async fn evict(kube: &KubeApi, pod: &Pod, limits: EvictionLimits) -> Result<Option<String>, StepError> {
    let EvictionLimits { fail_after, give_up_after } = limits;
    let began = Instant::now();
    let should_give_up = || give_up_after.is_some_and(|limit| began.elapsed() >= limit);
    let api = kube.in_namespace::<Pod>(&pod.namespace().unwrap_or_default());
    let name = pod.name_any();
    let attempt = || async {
        let current = match api.get_opt(&name).await {
            Ok(Some(current)) if current.uid() == pod.uid() => current,
            Ok(_) => return Ok(Eviction::PodIsGone),
            Err(error) => return Ok(Eviction::ApiFailed(error)),
        };
        if current.metadata.deletion_timestamp.is_none()
            && let Err(error) = api.evict(&name, &EvictParams::default()).await
        {
            match status_of(&error) {
                Some(REFUSED_BY_BUDGET) if should_give_up() => return Ok(Eviction::GaveUp),
                Some(REFUSED_BY_BUDGET) => return Err(api_error(error)),
                // The pod has just been deleted or replaced, which the next attempt will see.
                Some(404 | 409) => {}
                _ => return Ok(Eviction::ApiFailed(error)),
            }
        }
        bail!("it is still terminating")
    };
    match wait::within(&name, fail_after, attempt).await {
        Ok(Eviction::PodIsGone) => Ok(Some(name)),
        Ok(Eviction::GaveUp) => Ok(None),
        Ok(Eviction::ApiFailed(error)) => Err(api_error(error).into()),
        Err(last_error) => {
            Err(StepError::late("drain", format!("{name} to be evicted within {fail_after:?}"), &last_error))
        }
    }
}

/// Returns the names of the PodDisruptionBudgets that select any of these members.
pub(super) async fn disruption_budgets(kube: &KubeApi, members: &[Member]) -> Result<Vec<String>> {
    let is_pod_of = |pod: &Pod, member: &Member| {
        pod.name_any() == member.name && pod.namespace().as_ref() == Some(&member.namespace)
    };
    let mut member_pods = kube.list_allowed::<Pod>(&ListParams::default()).await?;
    member_pods.retain(|pod| members.iter().any(|member| is_pod_of(pod, member)));
    let mut names = Vec::new();
    for budget in kube.list_allowed::<PodDisruptionBudget>(&ListParams::default()).await? {
        let Some(selector) = budget.spec.as_ref().and_then(|spec| spec.selector.clone()) else { continue };
        let selector = Selector::try_from(selector)?;
        if member_pods.iter().any(|pod| pod.namespace() == budget.namespace() && selector.matches(pod.labels())) {
            names.push(budget.name_any());
        }
    }
    Ok(names)
}
