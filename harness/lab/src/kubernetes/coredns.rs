//! The cluster's CoreDNS and its Corefile.

use super::api::Objects;
use super::{Cluster, ClusterSpec};
use crate::host::embedded;
use crate::record::Member;
use anyhow::{Context, Result, anyhow};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::Api;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use quorate_spec::DOMAIN;
use serde_json::json;

pub(crate) const DNS_SELECTOR: &str = "k8s-app=kube-dns";

const NUDGED: &str = "quorate.test/refreshed";

/// Replaces kubeadm's Corefile, which forwards to the outside and which older CoreDNS releases cannot load.
pub(crate) async fn furnish(cluster: &Cluster, shape: &ClusterSpec) -> Result<()> {
    let (objects, domain) = (&cluster.objects, &shape.config.domain);
    objects.store_corefile(&embedded::text("corefiles/kind.Corefile").replace(DOMAIN, domain)).await?;
    let mut patch = quorate_spec::parse_yaml("coredns-patch.yaml", embedded::text("lab/coredns-patch.yaml"))
        .map_err(|problem| anyhow!("{problem}"))?;
    if let Some(image) = &shape.dns {
        crate::kind::load(&cluster.nodes, image, &image.name).await?;
        patch[0]["spec"]["template"]["spec"]["containers"][0]["image"] = json!(image.name);
    }
    let deployments: Api<Deployment> = Api::namespaced(objects.client.clone(), "kube-system");
    deployments.patch("coredns", &PatchParams::default(), &Patch::Strategic(&patch[0])).await?;
    objects.restart_dns().await
}

impl Objects {
    fn dns_pods(&self) -> (Api<Pod>, ListParams) {
        (Api::namespaced(self.client.clone(), "kube-system"), ListParams::default().labels(DNS_SELECTOR))
    }

    fn config_maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), "kube-system")
    }

    pub async fn corefile(&self) -> Result<String> {
        self.config_maps()
            .get("coredns")
            .await?
            .data
            .and_then(|mut data| data.remove("Corefile"))
            .context("there is no Corefile")
    }

    pub async fn store_corefile(&self, text: &str) -> Result<()> {
        self.config_maps()
            .patch("coredns", &PatchParams::default(), &Patch::Merge(json!({"data": {"Corefile": text}})))
            .await?;
        Ok(())
    }

    /// Any change to a pod makes the kubelet refresh its volumes at once, and not a minute later.
    pub async fn nudge(&self, pods: &[Member]) -> Result<()> {
        let touch = json!({"metadata": {"annotations": {NUDGED: jiff::Timestamp::now()}}});
        for pod in pods {
            let api: Api<Pod> = Api::namespaced(self.client.clone(), &pod.namespace);
            crate::kubernetes::api::ignore_status(
                404,
                api.patch(&pod.name, &PatchParams::default(), &Patch::Merge(&touch)).await,
            )?;
        }
        Ok(())
    }

    /// Takes the marks of [`Self::nudge`] off CoreDNS's pods.
    pub(crate) async fn unmark_dns(&self) -> Result<()> {
        let ((pods, selector), unmark) = (self.dns_pods(), json!({"metadata": {"annotations": {NUDGED: null}}}));
        for name in pods.list(&selector).await?.into_iter().filter_map(|pod| pod.metadata.name) {
            crate::kubernetes::api::ignore_status(
                404,
                pods.patch(&name, &PatchParams::default(), &Patch::Merge(&unmark)).await,
            )?;
        }
        Ok(())
    }

    pub async fn restart_dns(&self) -> Result<()> {
        let (pods, selector) = self.dns_pods();
        pods.delete_collection(&DeleteParams::default().grace_period(1), &selector).await?;
        Ok(())
    }
}
