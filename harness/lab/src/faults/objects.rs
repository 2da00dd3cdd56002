//! Changes to Kubernetes' objects: those that last, and those that `heal` takes back.

use super::{Faults, Undo};
use crate::containers::{DNS, GRACE_SECONDS};
use crate::existing;
use crate::host::wait;
use crate::kubernetes::Objects;
use crate::lab::{Inner, Lab};
use crate::record::StepError;
use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Node, Pod, Taint as NodeTaint};
use kube::api::{ListParams, Patch, PatchParams};
use kube::core::Selector;
use kube::{Api, ResourceExt};
use quorate_spec::{Manifest, Taint};
use serde_json::json;
use std::time::Duration;

const SCALE_LIMIT: Duration = Duration::from_mins(2);

impl Lab {
    /// In `containers` the API server is under test, so a sound request that it cannot serve is the system's failure.
    fn blame<T>(&self, outcome: Result<T>) -> Result<(), StepError> {
        match outcome {
            Err(error) if matches!(self.inner, Inner::Containers(_)) && !crate::is_mistake(&error) => {
                let expected = "the API server to carry the request out".to_owned();
                Err(StepError::Failed { check: "apiserver", expected, saw: format!("{error:#}"), timed: true })
            }
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub async fn apply(&self, manifest: &Manifest) -> Result<(), StepError> {
        self.blame(self.objects()?.apply(&self.fill(manifest.objects().to_vec(), None).await?).await)
    }

    pub async fn patch(&self, patch: &quorate_spec::Patch) -> Result<(), StepError> {
        self.blame(self.objects()?.patch(patch, self.fill(patch.merge.clone(), None).await?.into()).await)
    }

    pub async fn delete(&self, manifest: &Manifest) -> Result<(), StepError> {
        self.blame(self.objects()?.delete(&self.fill(manifest.objects().to_vec(), None).await?).await)
    }
}

/// Scales a Deployment, and waits until it has that many pods and they are ready.
async fn scale(lab: &Lab, deployment: &Deployment, replicas: i32) -> Result<String> {
    let (client, name, namespace) =
        (lab.objects()?.client, deployment.name_any(), deployment.namespace().unwrap_or_default());
    let (api, pods): (Api<Deployment>, Api<Pod>) =
        (Api::namespaced(client.clone(), &namespace), Api::namespaced(client, &namespace));
    api.patch(&name, &PatchParams::default(), &Patch::Merge(json!({"spec": {"replicas": replicas}}))).await?;
    let selector = Selector::try_from(deployment.spec.clone().context("it has no spec")?.selector)?;
    wait::until(&format!("{name} to have {replicas} pods"), SCALE_LIMIT, || async {
        let found = pods.list(&ListParams::default().labels_from(&selector)).await?.items.len();
        let ready = api.get(&name).await?.status.and_then(|status| status.ready_replicas).unwrap_or(0);
        ensure!((found, ready) == (replicas as usize, replicas), "it has {found}, of which {ready} are ready");
        Ok(format!("{name} has {replicas} pods"))
    })
    .await
}

/// Adds a taint to a node, or takes it off. Kubernetes changes a node's taints too, so the write is guarded.
pub(crate) async fn set_taint(objects: &Objects, node: &str, taint: &NodeTaint, present: bool) -> Result<()> {
    let nodes: Api<Node> = Api::all(objects.client.clone());
    wait::until(&format!("the taints of {node} to change"), Duration::from_secs(10), || async {
        let found = nodes.get(node).await?;
        let mut taints = found.spec.and_then(|spec| spec.taints).unwrap_or_default();
        taints.retain(|other| (&other.key, &other.effect) != (&taint.key, &taint.effect));
        taints.extend(present.then(|| taint.clone()));
        let patch =
            json!({"metadata": {"resourceVersion": found.metadata.resource_version}, "spec": {"taints": taints}});
        Ok(nodes.patch(node, &PatchParams::default(), &Patch::Merge(patch)).await.map(drop)?)
    })
    .await
}

impl Faults {
    /// Shuts a program down in good order: one of the `containers` lab, or a Deployment of any namespace.
    pub async fn stop(&mut self, lab: &Lab, name: &str) -> Result<()> {
        if let Inner::Containers(containers) = &lab.inner {
            let service = containers.service(name)?;
            self.applied(lab, &format!("stop {name}"), &[], Undo::restart(std::slice::from_ref(&service.member)));
            return self.proved(lab, service.stop(GRACE_SECONDS).await.map(|()| format!("{name} has ended")));
        }
        let objects = lab.objects()?;
        let mut all = objects.ours::<Deployment>().list(&ListParams::default()).await?.items;
        if objects.journal.is_some() && name == DNS {
            all = vec![Api::namespaced(objects.client.clone(), "kube-system").get(name).await?];
        }
        let found: Vec<&Deployment> = all.iter().filter(|deployment| deployment.name_any() == name).collect();
        let deployment = match found[..] {
            [only] => only.clone(),
            [] => bail!(
                "there is no Deployment `{name}`; {}",
                quorate_spec::suggest(name, all.iter().map(ResourceExt::name_any))
            ),
            _ => bail!("{} namespaces have a Deployment `{name}`", found.len()),
        };
        let (replicas, same) =
            (deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1), deployment.clone());
        if let Some(namespace) = deployment.namespace().filter(|_| replicas > 0) {
            objects.record_undo(existing::Undo::Scale { namespace, name: name.to_owned(), replicas }).await?;
        }
        self.applied(
            lab,
            &format!("stop {name}"),
            &[],
            Undo::by(async move |lab| scale(lab, &same, replicas).await.map(drop)),
        );
        let stopped = scale(lab, &deployment, 0).await;
        self.moment = lab.recorder.now();
        self.proved(lab, stopped)
    }

    pub async fn taint(&mut self, lab: &Lab, wanted: &Taint) -> Result<()> {
        let taint =
            NodeTaint { key: wanted.key.clone(), effect: format!("{:?}", wanted.effect), ..NodeTaint::default() };
        let (api, mut nodes) = (Api::<Node>::all(lab.objects()?.client), Vec::new());
        // A node that has the taint already keeps it afterwards.
        for node in lab.kubernetes()?.cluster.nodes_of(wanted.nodes)? {
            let taints = api.get(&node.name).await?.spec.and_then(|spec| spec.taints).unwrap_or_default();
            nodes.extend(
                (!taints.iter().any(|one| (&one.key, &one.effect) == (&taint.key, &taint.effect))).then_some(node.name),
            );
        }
        ensure!(!nodes.is_empty(), "the nodes have this taint already");
        lab.objects()?.record_undo(existing::Undo::Untaint { nodes: nodes.clone(), taint: taint.clone() }).await?;
        let set = async |lab: &Lab, nodes: &[String], taint: &NodeTaint, present: bool| {
            let objects = lab.objects()?;
            futures::future::try_join_all(nodes.iter().map(|node| set_taint(&objects, node, taint, present)))
                .await
                .map(drop)
        };
        let tainted = set(lab, &nodes, &taint, true).await.map(|()| format!("{} tainted", nodes.join(", ")));
        self.applied(lab, "taint", &[], Undo::by(async move |lab| set(lab, &nodes, &taint, false).await));
        self.proved(lab, tainted)
    }

    pub async fn withdraw(&mut self, lab: &Lab, manifest: &Manifest) -> Result<()> {
        let mut deleted = lab.objects()?.delete(&lab.fill(manifest.objects().to_vec(), None).await?).await?;
        for object in &mut deleted {
            let kept = ["name", "namespace", "labels", "annotations", "ownerReferences"];
            object["metadata"]
                .as_object_mut()
                .into_iter()
                .for_each(|fields| fields.retain(|key, _| kept.contains(&&**key)));
            object.as_object_mut().map(|fields| fields.remove("status"));
        }
        let gone = format!(
            "{} gone",
            deleted.iter().flat_map(|object| object["metadata"]["name"].as_str()).collect::<Vec<_>>().join(", ")
        );
        self.applied(lab, "withdraw", &[], Undo::by(async move |lab| lab.objects()?.apply(&deleted).await));
        self.proved(lab, Ok(gone))
    }
}
