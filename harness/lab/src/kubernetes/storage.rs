//! Noticing that a user's cluster lacks the StorageClass that a target's pods need.

use super::inventory::without_users_pods;
use super::{KubeApi, pods};
use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use kube::api::ListParams;

/// Returns why a pod cannot get its volume, if the reason is a missing StorageClass. Quorate's own clusters have a
/// default class, so for them it returns `None`. The user's own pods do not count.
///
/// The evidence is the volume controller's event. Reading it needs no permission outside the allowed namespaces, and a
/// claim that binds to a prepared volume has no such event.
pub(super) async fn missing_class(kube: &KubeApi) -> Result<Option<String>> {
    if kube.policy.may_use_all_namespaces() {
        return Ok(None);
    }
    let everything = ListParams::default();
    let mut claims = kube.list_allowed::<PersistentVolumeClaim>(&everything).await?;
    claims.retain(|claim| claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none()));
    if claims.is_empty() {
        return Ok(None);
    }
    let mut waiting = kube.list_allowed::<Pod>(&everything).await?;
    let events = kube.list_allowed::<Event>(&everything.fields("involvedObject.kind=PersistentVolumeClaim")).await?;
    let problem_of = |pod: &Pod| {
        claims.iter().filter(|claim| waits_for(pod, claim)).find_map(|claim| {
            let mut own_events = events.iter().filter(|event| event.involved_object.uid == claim.metadata.uid);
            let reason = own_events.find_map(|event| explain(claim, event))?;
            Some(format!("{} cannot get a volume for the claim {}, because {reason}", pod.name_any(), claim.name_any()))
        })
    };
    waiting.retain(|pod| problem_of(pod).is_some());
    let waiting = without_users_pods(kube, waiting).await?;
    Ok(waiting.first().and_then(problem_of))
}

fn waits_for(pod: &Pod, claim: &PersistentVolumeClaim) -> bool {
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    let uses_claim = volumes.any(|volume| match &volume.persistent_volume_claim {
        Some(source) => source.claim_name == claim.name_any(),
        None => volume.ephemeral.is_some() && format!("{}-{}", pod.name_any(), volume.name) == claim.name_any(),
    });
    uses_claim && pod.namespace() == claim.namespace() && pods::node_of(pod).is_none()
}

fn explain(claim: &PersistentVolumeClaim, event: &Event) -> Option<String> {
    let message = event.message.as_deref().unwrap_or_default();
    // Kubernetes fills in the default class if there is one. An empty name is the target's choice to use no class.
    match (claim.spec.as_ref()?.storage_class_name.as_deref(), event.reason.as_deref()?) {
        (None, "FailedBinding") if message.contains("no storage class is set") => Some(
            "the cluster has no default StorageClass; annotate one with \
             `storageclass.kubernetes.io/is-default-class=true`, or name one in the target"
                .to_owned(),
        ),
        (Some(class), "ProvisioningFailed") if message.contains(&format!("storage.k8s.io \"{class}\" not found")) => {
            Some(format!("the cluster has no StorageClass {class}; create it, or name another in the target"))
        }
        _ => None,
    }
}
