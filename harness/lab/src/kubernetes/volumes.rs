//! Destroying a node together with its volumes.

use super::claims::mounts;
use super::{KubeApi, ignore_status};
use crate::backend::LocalVolume;
use crate::host::wait;
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use std::time::Duration;

const DELETE_LIMIT: Duration = Duration::from_mins(2);

/// A node has pods and volumes of every namespace, so only a cluster that Quorate can throw away may lose one.
fn check_may_lose_nodes(kube: &KubeApi) -> Result<()> {
    ensure!(
        kube.policy.may_use_all_namespaces(),
        "Quorate deletes a node and its volumes only in a cluster of its own"
    );
    Ok(())
}

/// Returns the volumes whose node affinity names this node.
async fn pinned_to(kube: &KubeApi, node: &str) -> Result<Vec<PersistentVolume>> {
    let is_pinned = |volume: &PersistentVolume| {
        let selector = volume.spec.as_ref().and_then(|spec| spec.node_affinity.as_ref()?.required.as_ref());
        let terms = selector.into_iter().flat_map(|selector| &selector.node_selector_terms);
        let mut requirements = terms.flat_map(|term| term.match_expressions.iter().chain(&term.match_fields).flatten());
        requirements
            .any(|requirement| requirement.operator == "In" && requirement.values == Some(vec![node.to_owned()]))
    };
    let volumes = Api::<PersistentVolume>::all(kube.client.clone()).list(&ListParams::default()).await?;
    Ok(volumes.into_iter().filter(is_pinned).collect())
}

pub(super) async fn on_node(kube: &KubeApi, node: &str) -> Result<Vec<LocalVolume>> {
    check_may_lose_nodes(kube)?;
    let describe = |volume: PersistentVolume| {
        let name = volume.name_any();
        let path = volume.spec.and_then(|spec| spec.host_path).map(|host_path| host_path.path);
        LocalVolume { own_folder: path.filter(|path| path.contains(&name)), name }
    };
    Ok(pinned_to(kube, node).await?.into_iter().map(describe).collect())
}

/// See [`crate::backend::NodeControl::remove`].
pub(super) async fn remove_node(kube: &KubeApi, node: &str) -> Result<()> {
    check_may_lose_nodes(kube)?;
    kube.nodes().delete(node, &DeleteParams::default()).await?;
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let force_delete = async |pod: Pod| {
        let pods = kube.in_namespace::<Pod>(&pod.namespace().unwrap_or_default());
        ignore_status(404, pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await)
    };
    let pods = Api::<Pod>::all(kube.client.clone()).list(&on_node).await?;
    try_join_all(pods.into_iter().map(force_delete)).await?;
    Ok(())
}

/// Also deletes the pods that wait for the claim. A controller may make a new claim only for a new pod.
async fn delete_claim(kube: &KubeApi, claim: &PersistentVolumeClaim) -> Result<()> {
    let (namespace, options) = (claim.namespace().unwrap_or_default(), DeleteParams::default());
    let claims = kube.in_namespace::<PersistentVolumeClaim>(&namespace);
    ignore_status(404, claims.delete(&claim.name_any(), &options).await)?;
    wait::until(&format!("the claim {} to go", claim.name_any()), DELETE_LIMIT, || async {
        let found = claims.get_opt(&claim.name_any()).await?;
        ensure!(found.is_none_or(|found| found.uid() != claim.uid()), "it is still there");
        Ok(())
    })
    .await?;
    let pods = kube.in_namespace::<Pod>(&namespace);
    let unscheduled = pods.list(&ListParams::default().fields("spec.nodeName=")).await?;
    for pod in unscheduled.iter().filter(|pod| mounts(pod, claim)) {
        ignore_status(404, pods.delete(&pod.name_any(), &options).await)?;
    }
    Ok(())
}

/// See [`crate::backend::NodeControl::delete_local_volumes`].
pub(super) async fn delete_on_node(kube: &KubeApi, node: &str) -> Result<()> {
    check_may_lose_nodes(kube)?;
    let options = DeleteParams::default();
    let volumes = Api::<PersistentVolume>::all(kube.client.clone());
    for volume in pinned_to(kube, node).await? {
        if let Some(claim) = volume.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()) {
            let claims = kube.in_namespace::<PersistentVolumeClaim>(claim.namespace.as_deref().unwrap_or_default());
            let name = claim.name.as_deref().unwrap_or_default();
            // The target may have replaced the claim by another of the same name.
            if let Some(found) = claims.get_opt(name).await?.filter(|found| found.metadata.uid == claim.uid) {
                delete_claim(kube, &found).await?;
            }
        }
        ignore_status(404, volumes.delete(&volume.name_any(), &options).await)?;
    }
    wait::until(&format!("the volumes of {node} to go"), DELETE_LIMIT, || async {
        let left = pinned_to(kube, node).await?.len();
        ensure!(left == 0, "{left} are left");
        Ok(())
    })
    .await
}
