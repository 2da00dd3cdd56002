//! The images that a scenario's pods use. Each image is loaded when it first appears in a pod's spec.

use super::{Cluster, pods};
use crate::images::{self, Image};
use crate::record::Member;
use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;
use kube::api::ListParams;
use parking_lot::Mutex;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use tokio::sync::mpsc::UnboundedReceiver;

const CANNOT_PULL_DIGEST: &str = "`imagePullPolicy: Always` makes the node ask a registry for that digest, and the lab \
                                  reaches no registry; use `IfNotPresent`, or name the image by a tag";

/// Clones share their state.
#[derive(Clone, Default)]
pub(super) struct PodImages {
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    /// Each image, or the reason why the nodes cannot get it.
    by_name: BTreeMap<String, Result<Image, String>>,
    /// For each name in a pod's spec, whether the attempt to load the image has ended. Until then, a failed pull shows
    /// nothing.
    load_has_ended: HashMap<String, bool>,
    /// The digests that a container insists on pulling and cannot pull, by the names of its pod and itself.
    failed_digest_pulls: BTreeMap<(String, String), String>,
}

impl PodImages {
    /// Loads each image the first time that its name is received.
    pub async fn load_as_named(self, cluster: Arc<Cluster>, mut names: UnboundedReceiver<String>) {
        while let Some(name) = names.recv().await {
            if self.state.lock().load_has_ended.get(&name) == Some(&true) {
                continue;
            }
            let outcome = cluster.image_delivery.load_for_pod(&name).await.transpose();
            if matches!(outcome, Some(Ok(_))) && images::digest_of(&name).is_some() {
                // If this fails, the kubelets still look again by themselves.
                let _ = wake_pods_that_wait_for(&cluster, &name).await;
            }
            let mut state = self.state.lock();
            if let Some(outcome) = outcome {
                state.by_name.insert(name.clone(), outcome.map_err(|error| format!("{error:#}")));
            }
            state.load_has_ended.insert(name, true);
        }
    }

    /// Records what the pod's status says about its images.
    pub fn observe(&self, pod: &Pod, nodes_can_pull: bool) {
        let mut state = self.state.lock();
        for name in containers(pod).filter_map(|container| container.image.clone()) {
            state.load_has_ended.entry(name).or_insert(false);
        }
        if nodes_can_pull { state.record_pulls(pod) } else { state.record_failed_digest_pulls(pod) }
    }

    /// Returns the images that have reached the nodes.
    pub fn available(&self) -> Vec<Image> {
        self.state.lock().by_name.values().flatten().cloned().collect()
    }

    /// Fails if a pod's image is missing, or is still being loaded.
    pub fn check(&self) -> Result<()> {
        self.check_none_has_failed()?;
        match self.state.lock().load_has_ended.iter().find(|(_, has_ended)| !**has_ended) {
            Some((name, _)) => bail!("a pod needs the image {name}, which is still being loaded"),
            None => Ok(()),
        }
    }

    /// Fails if a pod's image could not be loaded or pulled.
    pub fn check_none_has_failed(&self) -> Result<()> {
        let state = self.state.lock();
        let missing = state.by_name.iter().filter_map(|(name, outcome)| Some((name, outcome.as_ref().err()?.as_str())));
        let mut problems = missing.chain(state.failed_digest_pulls.values().map(|name| (name, CANNOT_PULL_DIGEST)));
        match problems.find(|(name, _)| state.load_has_ended.get(*name) != Some(&false)) {
            Some((name, reason)) => bail!("a pod needs the image {name}: {reason}"),
            None => Ok(()),
        }
    }
}

impl State {
    /// Records which of the pod's images its node has pulled, and which it has failed to pull.
    fn record_pulls(&mut self, pod: &Pod) {
        for status in pods::container_statuses(pod).filter(|status| !status.image_id.is_empty()) {
            let id = status.image_id.rsplit('@').next().unwrap_or_default();
            let in_spec = containers(pod).find(|container| container.name == status.name);
            let in_spec = in_spec.and_then(|container| container.image.as_ref());
            let is_waiting = status.state.as_ref().is_some_and(|state| state.waiting.is_some());
            // For an image that is named by digest, the status has the image's ID or some tag in place of that name.
            let (name, id) = match in_spec.and_then(|name| Some((name, images::digest_of(name)?))) {
                Some(_) if is_waiting => continue,
                Some(name_and_digest) => name_and_digest,
                None => (&status.image, id),
            };
            if self.by_name.get(name).is_none_or(Result::is_err) {
                self.by_name.insert(name.clone(), Ok(Image { name: name.clone(), id: id.to_owned() }));
            }
        }
        if let Some((name, reason)) = pods::missing_image(pod) {
            self.by_name.entry(name.clone()).or_insert(Err(reason));
        }
    }

    fn record_failed_digest_pulls(&mut self, pod: &Pod) {
        for container in containers(pod).filter(|container| container.image_pull_policy.as_deref() == Some("Always")) {
            let status = pods::container_statuses(pod).find(|status| status.name == container.name);
            let waiting_for = status.and_then(|status| status.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
            let has_failed = matches!(waiting_for, Some("ErrImagePull" | "ImagePullBackOff"));
            let key = (pod.name_any(), container.name.clone());
            match container.image.clone().filter(|name| has_failed && images::digest_of(name).is_some()) {
                Some(name) => self.failed_digest_pulls.insert(key, name),
                None => self.failed_digest_pulls.remove(&key),
            };
        }
    }
}

fn containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers))
}

/// A kubelet that asked for a digest before the import ended has failed to pull it. It would look for the image again
/// only after 10 s, unless the pod changes.
async fn wake_pods_that_wait_for(cluster: &Cluster, image: &str) -> Result<()> {
    let pending = cluster.api.list_allowed::<Pod>(&ListParams::default().fields("status.phase=Pending")).await?;
    let uses_image = |pod: &&Pod| containers(pod).any(|container| container.image.as_deref() == Some(image));
    let to_member = |pod: &Pod| Member {
        name: pod.name_any(),
        namespace: pod.namespace().unwrap_or_default(),
        ..Member::default()
    };
    let waiting: Vec<Member> = pending.iter().filter(uses_image).map(to_member).collect();
    pods::refresh_volumes(&cluster.api.client, &waiting).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    const PINNED: &str = "example.test/etcd:1@sha256:aa";

    fn pod(policy: &str, image_in_status: &str, image_id: &str, state: Value) -> Pod {
        let status = json!({
            "name": "etcd", "image": image_in_status, "imageID": image_id, "state": state, "ready": false, "restartCount": 0,
        });
        let spec = json!({"containers": [{"name": "etcd", "image": PINNED, "imagePullPolicy": policy}]});
        serde_json::from_value(json!({"spec": spec, "status": {"containerStatuses": [status]}})).unwrap()
    }

    fn failing_to_pull(policy: &str) -> Pod {
        pod(policy, PINNED, "", json!({"waiting": {"reason": "ErrImagePull"}}))
    }

    fn running(policy: &str) -> Pod {
        pod(policy, "sha256:cc", "example.test/etcd@sha256:aa", json!({"running": {}}))
    }

    #[test]
    fn a_failed_pull_counts_only_after_the_load_and_a_digest_is_recorded_under_the_name_in_the_spec() {
        let images = PodImages::default();
        images.observe(&failing_to_pull("IfNotPresent"), true);
        images.check_none_has_failed().unwrap();
        assert!(images.check().unwrap_err().to_string().contains("still being loaded"));
        images.state.lock().load_has_ended.insert(PINNED.to_owned(), true);
        assert!(images.check().unwrap_err().to_string().contains(PINNED));
        images.observe(&running("IfNotPresent"), true);
        images.check().unwrap();
        assert_eq!(images.available(), [Image { name: PINNED.to_owned(), id: "sha256:aa".to_owned() }]);
    }

    #[test]
    fn in_a_sealed_lab_only_a_digest_that_must_be_pulled_is_missing() {
        let images = PodImages::default();
        images.state.lock().load_has_ended.insert(PINNED.to_owned(), true);
        images.observe(&failing_to_pull("IfNotPresent"), false);
        images.check().unwrap();
        images.observe(&failing_to_pull("Always"), false);
        assert!(images.check().unwrap_err().to_string().contains("use `IfNotPresent`"));
        images.observe(&running("Always"), false);
        images.check().unwrap();
    }
}
