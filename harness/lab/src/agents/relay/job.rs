//! Runs the relay as a Kubernetes Job. Quorate talks to it through a port-forward.

use super::client::{Relay, new_token};
use super::server;
use crate::host::{embedded, wait};
use crate::kubernetes::{api_error, forward_port, ignore_status, pods};
use anyhow::{Context, Result, anyhow, bail};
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

/// The settings of a relay's Job.
pub(crate) struct RelayJob<'a> {
    pub namespace: &'a str,
    pub image: &'a str,
    /// The address ranges that the relay may connect to.
    pub ranges: &'a [IpNet],
    /// How long to wait for the relay's pod to start.
    pub start_within: Duration,
    /// Kubernetes removes the Job after this time, even if its pod never started.
    pub lifetime: Duration,
}

impl RelayJob<'_> {
    /// Creates the Job, and returns the relay and the Job's name. If the relay does not start, the Job is deleted.
    pub async fn start(&self, client: &Client) -> Result<(Relay, String)> {
        let token = new_token();
        let jobs: Api<Job> = Api::namespaced(client.clone(), self.namespace);
        let job = jobs.create(&PostParams::default(), &self.manifest(&token)?).await.map_err(api_error)?.name_any();

        let pod_api: Api<Pod> = Api::namespaced(client.clone(), self.namespace);
        let connected = wait::until("its pod", self.start_within, || try_connect(&pod_api, &job, &token)).await;
        match connected.flatten() {
            Ok(relay) => Ok((relay, job)),
            Err(error) => {
                delete_job(client, self.namespace, &job).await?;
                Err(error)
            }
        }
    }

    fn manifest(&self, token: &str) -> Result<Job> {
        let documents = quorate_spec::parse_yaml("relay.yaml", embedded::text("lab/relay.yaml"));
        let mut job = documents.map_err(|problem| anyhow!("{problem}"))?.remove(0);
        let mut arguments = vec![server::hash_token(token)];
        arguments.extend(self.ranges.iter().map(IpNet::to_string));
        job["spec"]["activeDeadlineSeconds"] = json!(self.lifetime.as_secs());
        let container = &mut job["spec"]["template"]["spec"]["containers"][0];
        container["image"] = json!(self.image);
        container["args"] = json!(arguments);
        Ok(serde_json::from_value(job)?)
    }
}

/// Makes one attempt to connect to the Job's pod. After an outer `Err` the caller should try again, and after an inner
/// `Err` it should give up.
async fn try_connect(pod_api: &Api<Pod>, job: &str, token: &str) -> Result<Result<Relay>> {
    let list = pod_api.list(&ListParams::default().labels(&format!("job-name={job}"))).await.map_err(api_error)?;
    let pod = list.items.first().context("Kubernetes has not created the pod")?;
    let (state, reason) = pods::state(pod);
    let status = format!("it is {state} ({})", reason.as_deref().unwrap_or("no reason is given"));
    if pods::missing_image(pod).is_some() || matches!(state, PodState::Exited | PodState::Crashing) {
        return Ok(Err(anyhow!(status)));
    }
    if state == PodState::Pending && reason.is_none() {
        bail!(status);
    }
    // The relay starts to listen about a second before the kubelet reports it as running, so do not wait for that
    // report.
    match forward_port(pod_api, &pod.name_any(), server::PORT).await {
        Ok(stream) => match Relay::handshake(stream, token.to_owned()).await {
            Ok(relay) => Ok(Ok(relay)),
            Err(_) => bail!(status),
        },
        Err(error) if state == PodState::Ready => Ok(Err(error)),
        Err(_) => bail!(status),
    }
}

/// Deletes a relay's Job and its pod, if the Job still exists.
pub(crate) async fn delete_job(client: &Client, namespace: &str, job: &str) -> Result<()> {
    let jobs: Api<Job> = Api::namespaced(client.clone(), namespace);
    ignore_status(404, jobs.delete(job, &DeleteParams::background()).await).map_err(api_error)
}
