//! The cluster's CoreDNS and its Corefile.

use super::{Cluster, SYSTEM_NAMESPACE, ignore_status, pods};
use crate::backend::{DnsControl, DnsRestart, JournalEntry};
use crate::record::View;
use anyhow::{Context, Result};
use async_trait::async_trait;
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use quorate_judge::history::Role;
use serde_json::json;
use std::sync::Arc;

/// Selects the pods that serve the cluster's DNS.
pub(crate) const DNS_SELECTOR: &str = "k8s-app=kube-dns";
const CONFIG_MAP: &str = "coredns";

pub(super) struct ClusterDns {
    pub cluster: Arc<Cluster>,
    pub view: View,
}

#[async_trait]
impl DnsControl for ClusterDns {
    async fn corefile(&self) -> Result<String> {
        read_corefile(&self.cluster.api.client).await
    }

    fn may_lack_corefile(&self) -> bool {
        self.cluster.provider.may_lack_corefile()
    }

    async fn store_corefile(&self, text: &str) -> Result<()> {
        let undo = JournalEntry::Corefile { text: self.corefile().await?, written: vec![text.to_owned()] };
        self.cluster.api.policy.record_undo(undo).await?;
        write_corefile(&self.cluster.api.client, text).await
    }

    async fn refresh_corefile(&self) -> Result<()> {
        pods::refresh_volumes(&self.cluster.api.client, &self.view.with_role(Role::Dns)).await
    }

    async fn restart(&self) -> Result<DnsRestart> {
        let replaced_pods = self.view.with_role(Role::Dns).into_iter().map(|server| server.name).collect();
        delete_pods(&self.cluster.api.client).await?;
        Ok(DnsRestart { replaced_pods, is_probed: true })
    }
}

fn config_maps(client: &Client) -> Api<ConfigMap> {
    Api::namespaced(client.clone(), SYSTEM_NAMESPACE)
}

fn system_pods(client: &Client) -> Api<Pod> {
    Api::namespaced(client.clone(), SYSTEM_NAMESPACE)
}

pub(crate) async fn read_corefile(client: &Client) -> Result<String> {
    let mut files = config_maps(client).get(CONFIG_MAP).await?.data.unwrap_or_default();
    files.remove("Corefile").context("there is no Corefile")
}

/// Does not write to the journal.
pub(crate) async fn write_corefile(client: &Client, text: &str) -> Result<()> {
    let patch = Patch::Merge(json!({"data": {"Corefile": text}}));
    config_maps(client).patch(CONFIG_MAP, &PatchParams::default(), &patch).await?;
    Ok(())
}

pub(crate) async fn pod_names(client: &Client) -> Result<Vec<String>> {
    let found = system_pods(client).list(&ListParams::default().labels(DNS_SELECTOR)).await?;
    Ok(found.iter().map(ResourceExt::name_any).collect())
}

/// Deletes CoreDNS's pods, so that their Deployment starts new ones.
pub(crate) async fn delete_pods(client: &Client) -> Result<()> {
    let selector = ListParams::default().labels(DNS_SELECTOR);
    system_pods(client).delete_collection(&DeleteParams::default().grace_period(1), &selector).await?;
    Ok(())
}

/// Removes the annotation that [`pods::refresh_volumes`] leaves on CoreDNS's pods.
pub(crate) async fn remove_refresh_annotations(client: &Client) -> Result<()> {
    let patch = Patch::Merge(json!({"metadata": {"annotations": {(pods::REFRESH_ANNOTATION): null}}}));
    for name in pod_names(client).await? {
        ignore_status(404, system_pods(client).patch(&name, &PatchParams::default(), &patch).await)?;
    }
    Ok(())
}
