//! Noticing that a target's file does not describe what the target did.

use super::{Kubernetes, pods};
use crate::lab::Lab;
use crate::record::Ports;
use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use quorate_spec::{Members, Plan, suggest};
use std::collections::{BTreeSet, HashSet};
use std::net::IpAddr;
use std::time::Duration;

/// How many looks, a second apart, must find an etcd and no member.
const STRAY_LOOKS: u32 = 10;

impl Lab {
    /// Ends only if the set-up cannot succeed, for a reason that is not the system's.
    pub async fn wait_for_setup_error(&self, plan: &Plan) -> anyhow::Error {
        let (Ok(kubernetes), Some((target, _))) = (self.kubernetes(), &plan.target) else {
            return std::future::pending().await;
        };
        let earlier: HashSet<String> = self.view.pods().into_iter().map(|pod| pod.name).collect();
        let (mut strays, namespace) = (0, kubernetes.cluster.objects.namespace);
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if let Some(obstacle) = self.dialer.obstacle() {
                return anyhow::anyhow!(obstacle.clone());
            }
            let Ok(mut pods) = kubernetes.pods().await else { continue };
            pods.retain(|pod| !earlier.contains(&pod.name_any()));
            if let Err(error) =
                kubernetes.supply.check().and_then(|()| has_container(&pods, &target.members, namespace))
            {
                return error;
            }
            strays = if self.view.members().is_empty() && self.any_listens(&pods).await { strays + 1 } else { 0 };
            if strays == STRAY_LOOKS {
                return anyhow::anyhow!("etcd runs, but {}", unmatched(&pods, &target.members, namespace));
            }
        }
    }

    async fn any_listens(&self, pods: &[Pod]) -> bool {
        // At a node's address, it may be the control plane's etcd that listens.
        let pods = pods.iter().filter(|pod| pod.spec.iter().all(|spec| spec.host_network != Some(true)));
        let addresses = pods.filter_map(|pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse::<IpAddr>().ok());
        let knocks = addresses.map(|address| self.dialer.connect((address, Ports::DEFAULT.client).into()));
        futures::future::join_all(knocks).await.iter().any(Result::is_ok)
    }

    /// What there is in place of members.
    pub async fn without_members(&self, plan: &Plan) -> Result<String> {
        let (target, _) = plan.target.as_ref().context("there is no member")?;
        Ok(unmatched(&self.kubernetes()?.pods().await?, &target.members, self.objects()?.namespace))
    }
}

impl Kubernetes {
    /// Those that are the lab's, and not the system's.
    async fn pods(&self) -> Result<Vec<Pod>> {
        let others = ListParams::default().fields("metadata.namespace!=kube-system");
        Ok(self.cluster.objects.ours::<Pod>().list(&others).await?.items)
    }
}

fn has_container(all: &[Pod], members: &Members, namespace: &str) -> Result<()> {
    let wanted = members.container();
    let matched: Vec<&Pod> = all.iter().filter(|pod| pods::is_member(pod, members, namespace)).collect();
    let names =
        |pod: &Pod| pod.spec.iter().flat_map(|spec| &spec.containers).map(|one| one.name.clone()).collect::<Vec<_>>();
    let Some(pod) = matched.iter().find(|pod| !names(pod).iter().any(|name| name == wanted)) else { return Ok(()) };
    ensure!(
        !matched.iter().any(|pod| names(pod).iter().any(|name| name == wanted)),
        "`members.labels` also matches {}, which has no container `{wanted}`",
        pod.name_any()
    );
    bail!(
        "`members.container` is `{wanted}`, and {} has no such container; {}",
        pod.name_any(),
        suggest(wanted, names(pod))
    )
}

fn unmatched(pods: &[Pod], members: &Members, namespace: &str) -> String {
    let pairs = |labels: &std::collections::BTreeMap<String, String>| {
        labels.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>()
    };
    let (here, elsewhere): (Vec<&Pod>, Vec<&Pod>) =
        pods.iter().partition(|pod| pod.namespace().as_deref() == Some(namespace));
    let labels: BTreeSet<String> = here.iter().flat_map(|pod| pairs(pod.labels())).collect();
    let names: Vec<String> =
        elsewhere.iter().map(|pod| format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any())).collect();
    let others = if names.is_empty() { String::new() } else { format!("; other namespaces have {}", names.join(", ")) };
    format!(
        "the selector in `members.labels` ({}) matched 0 pods in the namespace {namespace}; these labels exist: [{}]{others}",
        pairs(&members.labels).join(", "),
        Vec::from_iter(labels).join(", ")
    )
}
