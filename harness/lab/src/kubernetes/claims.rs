//! The members' PersistentVolumeClaims, and destroying all of a scenario's claims.
//!
//! A claim or a pod that is older than the scenario is the user's, and is never deleted.

use super::{Inventory, KubeApi, api_error, ignore_status, pods};
use crate::backend::{ObjectId, object_store};
use crate::host::wait;
use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod, Volume};
use kube::api::{DeleteParams, ListParams};
use kube::{Api, ResourceExt};
use quorate_spec::Members;
use std::collections::BTreeSet;
use std::time::Duration;

const DELETE_LIMIT: Duration = Duration::from_mins(2);
const LIST_LIMIT: Duration = Duration::from_secs(5);
/// The kinds, as an [`ObjectId`] spells them.
const CLAIM: &str = "PersistentVolumeClaim.";
const POD: &str = "Pod.";

fn is_among(ids: &BTreeSet<ObjectId>, kind: &str, object: &impl ResourceExt) -> bool {
    ids.contains(&(kind.to_owned(), object.namespace(), object.name_any()))
}

pub(super) fn mounts(pod: &Pod, claim: &PersistentVolumeClaim) -> bool {
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.any(|volume| match &volume.persistent_volume_claim {
        Some(source) => source.claim_name == claim.name_any(),
        None => volume.ephemeral.is_some() && format!("{}-{}", pod.name_any(), volume.name) == claim.name_any(),
    })
}

pub(super) fn is_mounted_for_writing(pod: &Pod, volume: &Volume) -> bool {
    let containers =
        pod.spec.iter().flat_map(|spec| spec.containers.iter().chain(spec.init_containers.iter().flatten()));
    let mut volume_mounts = containers.flat_map(|container| container.volume_mounts.iter().flatten());
    volume_mounts.any(|mount| mount.name == volume.name && mount.read_only != Some(true))
}

/// Returns the name of a volume that the pod can write to, and that goes with neither the pod nor a claim.
fn lasting_volume(pod: &Pod) -> Option<&str> {
    let spec = pod.spec.as_ref()?;
    let is_destroyed = |volume: &Volume| {
        volume.persistent_volume_claim.is_some()
            || volume.ephemeral.is_some()
            || volume.empty_dir.is_some()
            || volume.secret.is_some()
            || volume.config_map.is_some()
            || volume.projected.is_some()
            || volume.downward_api.is_some()
    };
    let lasting =
        spec.volumes.iter().flatten().find(|volume| is_mounted_for_writing(pod, volume) && !is_destroyed(volume))?;
    Some(&lasting.name)
}

/// Whether deleting the volume's claim deletes its data. A static volume's data can outlive even the volume.
fn goes_with_its_claim(volume: &PersistentVolume) -> bool {
    let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
    policy == Some("Delete") && is_provisioned(volume)
}

/// Whether a provisioner created the volume for a claim. Any other volume is static.
pub(super) fn is_provisioned(volume: &PersistentVolume) -> bool {
    volume.annotations().contains_key("pv.kubernetes.io/provisioned-by")
}

/// The members' pods, and the claims that they mount.
pub(super) struct MemberStorage {
    pods: Vec<Pod>,
    claims: Vec<PersistentVolumeClaim>,
}

impl MemberStorage {
    pub async fn read(kube: &KubeApi, members: &Members) -> Result<Self> {
        let selected = ListParams::default().labels(&pods::label_pairs(&members.labels).join(","));
        let (pod_api, claim_api) =
            (kube.in_scenario_namespace::<Pod>(), kube.in_scenario_namespace::<PersistentVolumeClaim>());
        let pods = pod_api.list(&selected).await.map_err(api_error)?.items;
        let mut claims = claim_api.list(&ListParams::default()).await.map_err(api_error)?.items;
        claims.retain(|claim| pods.iter().any(|pod| mounts(pod, claim)));
        Ok(Self { pods, claims })
    }

    /// Leaves out a claim that is being deleted, because no new pod can start on it.
    pub fn claim_uids(&self) -> BTreeSet<String> {
        let usable = self.claims.iter().filter(|claim| claim.metadata.deletion_timestamp.is_none());
        usable.filter_map(|claim| claim.metadata.uid.clone()).collect()
    }

    /// Fails if a member mounts one of `initial`, the objects that are older than the scenario.
    pub fn check_is_new(&self, initial: &BTreeSet<ObjectId>) -> Result<()> {
        if let Some(claim) = self.claims.iter().find(|claim| is_among(initial, CLAIM, *claim)) {
            bail!(
                "a member mounts the claim {}, which is older than the scenario, so Quorate does not put its data at \
                 risk; let the target create its own claims",
                claim.name_any()
            );
        }
        Ok(())
    }

    /// See [`crate::backend::TargetControl::volumes_to_destroy`].
    pub async fn volumes_to_destroy(&self, kube: &KubeApi) -> Result<Vec<String>> {
        for pod in &self.pods {
            if let Some(volume) = lasting_volume(pod) {
                bail!(
                    "{} can write to its volume {volume}, whose data would survive; keep the data on a claim, and \
                     mount any other such volume read-only",
                    pod.name_any()
                );
            }
        }
        let volumes = Api::<PersistentVolume>::all(kube.client.clone());
        let names: Vec<String> =
            self.claims.iter().filter_map(|claim| claim.spec.as_ref()?.volume_name.clone()).collect();
        for name in &names {
            let volume = volumes.get(name).await.map_err(api_error);
            let volume = volume.with_context(|| format!("cannot tell whether the volume {name} would survive"))?;
            ensure!(
                goes_with_its_claim(&volume),
                "the data of the volume {name} would survive its claim; use a StorageClass that provisions volumes \
                 with `reclaimPolicy: Delete`"
            );
        }
        Ok(names)
    }
}

/// Returns the UIDs of the claims that the members mount. Retries for a few seconds if the API does not answer.
pub(super) async fn mounted_uids(kube: KubeApi, members: Members) -> Result<BTreeSet<String>> {
    let storage = wait::within("the members' claims", LIST_LIMIT, || MemberStorage::read(&kube, &members)).await?;
    Ok(storage.claim_uids())
}

fn is_doomed(claim: &PersistentVolumeClaim, users: &BTreeSet<ObjectId>) -> bool {
    claim.name_any() != object_store::NAME && !is_among(users, CLAIM, claim)
}

/// See [`crate::backend::TargetControl::delete_claims`].
pub(super) async fn delete_all(kube: &KubeApi, initial: &BTreeSet<ObjectId>, volumes: &[String]) -> Result<()> {
    let users = Inventory::take(kube).await?.with_dependents(initial);
    let claims = kube.in_scenario_namespace::<PersistentVolumeClaim>();
    let pods = kube.in_scenario_namespace::<Pod>();
    wait::until("the claims to go", DELETE_LIMIT, || async {
        let mut left = claims.list(&ListParams::default()).await?.items;
        left.retain(|claim| is_doomed(claim, &users));
        let names: Vec<String> = left.iter().map(ResourceExt::name_any).collect();
        for name in &names {
            ignore_status(404, claims.delete(name, &DeleteParams::default()).await)?;
        }
        // A claim stays for as long as a pod mounts it, even the finished pod of a Job.
        for pod in pods.list(&ListParams::default()).await?.items {
            if !is_among(&users, POD, &pod) && left.iter().any(|claim| mounts(&pod, claim)) {
                ignore_status(404, pods.delete(&pod.name_any(), &DeleteParams::default()).await)?;
            }
        }
        ensure!(names.is_empty(), "{} remain", names.join(", "));
        Ok(())
    })
    .await?;
    let volume_api = Api::<PersistentVolume>::all(kube.client.clone());
    wait::until("the members' volumes to go", DELETE_LIMIT, || async {
        for name in volumes {
            ensure!(volume_api.get_opt(name).await?.is_none(), "{name} has survived its claim");
        }
        Ok(())
    })
    .await
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn claim(name: &str) -> PersistentVolumeClaim {
        serde_json::from_value(json!({"metadata": {"name": name, "namespace": "run", "uid": name}})).unwrap()
    }

    fn pod(volume: Value, read_only: bool) -> Pod {
        let mount = json!({"name": "data", "mountPath": "/data", "readOnly": read_only});
        let spec = json!({"containers": [{"name": "etcd", "volumeMounts": [mount]}], "volumes": [volume]});
        serde_json::from_value(json!({"metadata": {"name": "etcd-0"}, "spec": spec})).unwrap()
    }

    #[test]
    fn a_claim_that_is_older_than_the_scenario_is_neither_deleted_nor_accepted_in_a_member() {
        let initial = BTreeSet::from([(CLAIM.to_owned(), Some("run".to_owned()), "mine".to_owned())]);
        let doomed = ["mine", object_store::NAME, "new"].map(|name| is_doomed(&claim(name), &initial));
        assert_eq!(doomed, [false, false, true]);
        let storage = |name: &str| MemberStorage { pods: Vec::new(), claims: vec![claim(name)] };
        assert!(storage("mine").check_is_new(&initial).is_err());
        assert!(storage("new").check_is_new(&initial).is_ok());
    }

    #[test]
    fn a_pod_mounts_the_claims_that_it_names_and_those_of_its_ephemeral_volumes() {
        let named = pod(json!({"name": "data", "persistentVolumeClaim": {"claimName": "a"}}), false);
        assert!(mounts(&named, &claim("a")) && !mounts(&named, &claim("etcd-0-data")));
        assert!(mounts(&pod(json!({"name": "data", "ephemeral": {}}), false), &claim("etcd-0-data")));
    }

    #[test]
    fn a_writable_folder_of_the_node_outlasts_the_cluster() {
        let folder = json!({"name": "data", "hostPath": {"path": "/var/etcd"}});
        assert_eq!(lasting_volume(&pod(folder.clone(), false)), Some("data"));
        assert_eq!(lasting_volume(&pod(folder, true)), None);
        assert_eq!(lasting_volume(&pod(json!({"name": "data", "emptyDir": {}}), false)), None);
    }

    #[test]
    fn a_static_or_retained_volume_outlasts_its_claim() {
        let goes = |annotations: Value, policy: &str| {
            let volume =
                json!({"metadata": {"annotations": annotations}, "spec": {"persistentVolumeReclaimPolicy": policy}});
            goes_with_its_claim(&serde_json::from_value(volume).unwrap())
        };
        let provisioned = json!({"pv.kubernetes.io/provisioned-by": "a"});
        assert!(goes(provisioned.clone(), "Delete"));
        assert!(!goes(provisioned, "Retain"));
        assert!(!goes(json!({}), "Delete"));
    }
}
