//! Starting the relay's pod, and removing it.

use super::{Relay, server};
use crate::host::{embedded, wait};
use crate::kubernetes::{api_error, ignore_status, pods};
use crate::net::dialer;
use anyhow::{Context, Result, anyhow, bail, ensure};
use ipnet::IpNet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, PostParams};
use kube::{Api, Client, ResourceExt};
use quorate_judge::history::PodState;
use serde_json::json;
use std::time::Duration;

pub(crate) fn is_relay(pod: &Pod) -> bool {
    pod.labels().get("app.kubernetes.io/name").is_some_and(|name| name == "quorate-relay")
}

pub(crate) struct Posting<'a> {
    pub namespace: &'a str,
    pub image: &'a str,
    /// The addresses that it may reach.
    pub ranges: &'a [IpNet],
    pub start_within: Duration,
    /// After this it is removed, even if its pod never started.
    pub lifetime: Duration,
}

impl Posting<'_> {
    /// Returns the relay, and the name of its Job.
    pub async fn start(&self, client: &Client) -> Result<(Relay, String)> {
        let token = hex::encode(rand::random::<[u8; 16]>());
        let mut job = quorate_spec::parse_yaml("relay.yaml", embedded::text("lab/relay.yaml"))
            .map_err(|problem| anyhow!("{problem}"))?
            .remove(0);
        job["spec"]["activeDeadlineSeconds"] = json!(self.lifetime.as_secs());
        let container = &mut job["spec"]["template"]["spec"]["containers"][0];
        container["image"] = json!(self.image);
        container["args"] =
            [server::digest(&token)].into_iter().chain(self.ranges.iter().map(IpNet::to_string)).collect();
        let jobs: Api<Job> = Api::namespaced(client.clone(), self.namespace);
        let name =
            jobs.create(&PostParams::default(), &serde_json::from_value(job)?).await.map_err(api_error)?.name_any();

        let api: Api<Pod> = Api::namespaced(client.clone(), self.namespace);
        let joined = wait::until("its pod", self.start_within, || async {
            let found =
                api.list(&ListParams::default().labels(&format!("job-name={name}"))).await.map_err(api_error)?;
            let pod = found.items.first().context("Kubernetes has made none")?;
            let (state, reason) = pods::state(pod);
            let seen = format!("it is {state} ({})", reason.as_deref().unwrap_or("no reason is given"));
            if pods::lacks_image(pod).is_some() || matches!(state, PodState::Exited | PodState::Crashing) {
                return Ok(Err(anyhow!(seen)));
            }
            ensure!(state != PodState::Pending || reason.is_some(), seen);
            // It listens a second before its kubelet says so.
            match dialer::forward(&api, &pod.name_any(), server::PORT).await {
                Ok(stream) => Relay::over(stream, token.clone()).await.map(Ok).map_err(|_| anyhow!(seen)),
                Err(error) if state == PodState::Ready => Ok(Err(error)),
                Err(_) => bail!(seen),
            }
        });
        match joined.await.flatten() {
            Ok(relay) => Ok((relay, name)),
            Err(error) => dismiss(client, self.namespace, &name).await.and(Err(error)),
        }
    }
}

pub(crate) async fn dismiss(client: &Client, namespace: &str, job: &str) -> Result<()> {
    let jobs: Api<Job> = Api::namespaced(client.clone(), namespace);
    ignore_status(404, jobs.delete(job, &DeleteParams::background()).await).map_err(api_error)
}
