//! Destroying volumes: those of one node, together with the node, or all of a scenario's.

use super::{KubeApi, ignore_status, pods};
use crate::backend::{LocalVolume, object_store};
use crate::host::wait;
use anyhow::{Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use quorate_spec::Members;
use std::collections::BTreeSet;
use std::time::Duration;

const DELETE_LIMIT: Duration = Duration::from_mins(2);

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
    let describe = |volume: PersistentVolume| {
        let name = volume.name_any();
        let path = volume.spec.and_then(|spec| spec.host_path).map(|host_path| host_path.path);
        LocalVolume { own_folder: path.filter(|path| path.contains(&name)), name }
    };
    Ok(pinned_to(kube, node).await?.into_iter().map(describe).collect())
}

/// See [`crate::backend::NodeControl::remove`].
pub(super) async fn remove_node(kube: &KubeApi, node: &str) -> Result<()> {
    let options = DeleteParams::default();
    kube.nodes().delete(node, &options).await?;
    // The claims go before the pods, or a controller would give a replacement pod its old claim.
    let volumes = Api::<PersistentVolume>::all(kube.client.clone());
    for volume in pinned_to(kube, node).await? {
        if let Some(claim) = volume.spec.as_ref().and_then(|spec| spec.claim_ref.as_ref()) {
            let claims = kube.in_namespace::<PersistentVolumeClaim>(claim.namespace.as_deref().unwrap_or_default());
            ignore_status(404, claims.delete(claim.name.as_deref().unwrap_or_default(), &options).await)?;
        }
        ignore_status(404, volumes.delete(&volume.name_any(), &options).await)?;
    }
    let on_node = ListParams::default().fields(&format!("spec.nodeName={node}"));
    let force_delete = async |pod: Pod| {
        let pods = kube.in_namespace::<Pod>(&pod.namespace().unwrap_or_default());
        ignore_status(404, pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0)).await)
    };
    try_join_all(Api::<Pod>::all(kube.client.clone()).list(&on_node).await?.into_iter().map(force_delete)).await?;
    wait::until(&format!("the volumes of {node} to go"), DELETE_LIMIT, || async {
        let left = pinned_to(kube, node).await?.len();
        ensure!(left == 0, "{left} are left");
        Ok(())
    })
    .await
}

/// See [`crate::backend::TargetControl::delete_claims`].
pub(super) async fn delete_claims(kube: &KubeApi) -> Result<()> {
    let claims = kube.in_scenario_namespace::<PersistentVolumeClaim>();
    let pods = kube.in_scenario_namespace::<Pod>();
    let is_doomed = |claim: &str| claim != object_store::NAME;
    let mounts_doomed_claim = |pod: &Pod| {
        let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        volumes.filter_map(|volume| volume.persistent_volume_claim.as_ref()).any(|claim| is_doomed(&claim.claim_name))
    };
    wait::until("the claims to go", DELETE_LIMIT, || async {
        let listed = claims.list(&ListParams::default()).await?;
        let left: Vec<String> = listed.iter().map(ResourceExt::name_any).filter(|name| is_doomed(name)).collect();
        for name in &left {
            ignore_status(404, claims.delete(name, &DeleteParams::default()).await)?;
        }
        // A claim stays for as long as a pod mounts it, even the finished pod of a Job.
        for pod in pods.list(&ListParams::default()).await?.into_iter().filter(mounts_doomed_claim) {
            ignore_status(404, pods.delete(&pod.name_any(), &DeleteParams::default()).await)?;
        }
        ensure!(left.is_empty(), "{} remain", left.join(", "));
        Ok(())
    })
    .await
}

pub(super) async fn host_folders(kube: &KubeApi, members: &Members) -> Result<BTreeSet<String>> {
    let selected = ListParams::default().labels(&pods::label_pairs(&members.labels).join(","));
    let member_pods = kube.in_scenario_namespace::<Pod>().list(&selected).await?;
    let volumes = member_pods.into_iter().filter_map(|pod| pod.spec?.volumes).flatten();
    Ok(volumes.filter_map(|volume| Some(volume.host_path?.path)).collect())
}
