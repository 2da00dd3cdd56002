//! Notices that a scenario may leave files on the nodes. The next scenario's members would start on that data, so the
//! cluster must not be used again.

use super::KubeApi;
use super::claims::{is_mounted_for_writing, is_provisioned};
use super::watch::follow;
use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{PersistentVolume, Pod};
use kube::runtime::watcher::Event as Change;
use kube::{Api, ResourceExt};
use std::sync::{Arc, OnceLock};

/// Says which pod or volume may have left files on a node. It is empty until one is seen, and keeps the first.
#[derive(Clone, Default)]
pub(super) struct NodeFiles(Arc<OnceLock<String>>);

impl NodeFiles {
    pub fn observe_pod(&self, pod: &Pod) {
        let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
        if volumes.any(|volume| volume.host_path.is_some() && is_mounted_for_writing(pod, volume)) {
            self.0.get_or_init(|| format!("the pod {} could write to a `hostPath`", pod.name_any()));
        }
    }

    /// A provisioner gives each volume a new folder, but a static volume names the same folder in every scenario.
    fn observe_volume(&self, volume: &PersistentVolume) {
        let is_on_node = volume.spec.as_ref().is_some_and(|spec| spec.host_path.is_some() || spec.local.is_some());
        if is_on_node && !is_provisioned(volume) {
            self.0.get_or_init(|| format!("the static volume {} is a folder of a node", volume.name_any()));
        }
    }

    pub async fn follow_volumes(self, kube: KubeApi) {
        follow(Api::all(kube.client), "", |change: Change<PersistentVolume>| {
            if let Change::Apply(volume) | Change::InitApply(volume) = change {
                self.observe_volume(&volume);
            }
        })
        .await
    }

    pub fn check_none_left(&self) -> Result<()> {
        match self.0.get() {
            Some(how) => bail!("{how}"),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, from_value, json};

    #[test]
    fn only_a_writable_host_path_leaves_files() {
        let leaves_files = |volume: Value, read_only: bool| {
            let container =
                json!({"name": "etcd", "volumeMounts": [{"name": "a", "mountPath": "/a", "readOnly": read_only}]});
            let files = NodeFiles::default();
            files.observe_pod(&from_value(json!({"spec": {"containers": [container], "volumes": [volume]}})).unwrap());
            files.check_none_left().is_err()
        };
        let folder = json!({"name": "a", "hostPath": {"path": "/var/etcd"}});
        assert!(leaves_files(folder.clone(), false));
        assert!(!leaves_files(folder, true));
        assert!(!leaves_files(json!({"name": "a", "emptyDir": {}}), false));
    }

    #[test]
    fn only_a_static_volume_leaves_files() {
        let leaves_files = |annotations: Value| {
            let volume = json!({"metadata": {"annotations": annotations}, "spec": {"local": {"path": "/var/etcd"}}});
            let files = NodeFiles::default();
            files.observe_volume(&from_value(volume).unwrap());
            files.check_none_left().is_err()
        };
        assert!(leaves_files(json!({})));
        assert!(!leaves_files(json!({"pv.kubernetes.io/provisioned-by": "a"})));
    }
}
