//! What the API says of a namespace, apart from its pods.

use super::pod::EtcdPod;
use super::{Gaps, timely};
use crate::kubernetes::pods;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Event, Node, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::{ListParams, LogParams};
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use quorate_judge::causes::Budget;
use quorate_judge::history::{self, PodState, Role};
use std::collections::{BTreeMap, BTreeSet};

pub(super) const ZONE: &str = "topology.kubernetes.io/zone";

pub(super) struct Surroundings {
    pub nodes: Vec<Node>,
    pub services: Option<Vec<Service>>,
    pub budgets: Option<Vec<PodDisruptionBudget>>,
    warnings: Vec<Event>,
    /// Those that were asked for, or why they cannot be read.
    secrets: BTreeMap<String, Result<Secret, String>>,
}

/// The last lines of a container's log, if given from the last seconds, each with its time.
pub(super) async fn log(
    api: &Api<Pod>,
    pod: &Pod,
    container: Option<&str>,
    (lines, seconds): (i64, Option<i64>),
) -> kube::Result<Vec<(Timestamp, String)>> {
    let container = container.or(pod.spec.as_ref().map(|spec| spec.containers[0].name.as_str())).map(str::to_owned);
    let options = LogParams {
        container,
        tail_lines: Some(lines),
        since_seconds: seconds,
        timestamps: true,
        ..LogParams::default()
    };
    let mut bytes = Vec::new();
    let stream = api.log_stream(&pod.name_any(), &options).await?;
    futures::AsyncReadExt::read_to_end(&mut std::pin::pin!(stream), &mut bytes)
        .await
        .map_err(kube::Error::ReadEvents)?;
    let stamped =
        |line: &str| line.split_once(' ').and_then(|(at, text)| Some((at.parse().ok()?, text.trim_end().to_owned())));
    Ok(String::from_utf8_lossy(&bytes).lines().filter_map(stamped).collect())
}

impl Surroundings {
    pub async fn read(
        client: &Client,
        namespace: &str,
        secrets: BTreeSet<String>,
        any_pending: bool,
        gaps: &Gaps,
    ) -> Self {
        let (all, warnings) =
            (ListParams::default(), ListParams::default().fields("type=Warning,involvedObject.kind=Pod"));
        let secret = async |name: String| {
            let found = timely(Api::<Secret>::namespaced(client.clone(), namespace).get(&name)).await;
            (name, found.map_err(|error| error.to_string()))
        };
        let (nodes, services) =
            (Api::<Node>::all(client.clone()), Api::<Service>::namespaced(client.clone(), namespace));
        let (budgets, events) = (
            Api::<PodDisruptionBudget>::namespaced(client.clone(), namespace),
            Api::<Event>::namespaced(client.clone(), namespace),
        );
        let (nodes, services, budgets, warnings, secrets) = tokio::join!(
            gaps.ask("the members' zones", nodes.list(&all)),
            gaps.ask("the headless Service", services.list(&all)),
            gaps.ask("disruption budgets", budgets.list(&all)),
            join_all(any_pending.then(|| gaps.ask("why pods are pending", events.list(&warnings)))),
            join_all(secrets.into_iter().map(secret)),
        );
        Self {
            nodes: nodes.into_iter().flatten().collect(),
            services: services.map(|list| list.items),
            budgets: budgets.map(|list| list.items),
            warnings: warnings.into_iter().flatten().flatten().collect(),
            secrets: secrets.into_iter().collect(),
        }
    }

    /// The text at the first of these places that has one. An error is why a Secret could not be read.
    pub fn secret(&self, places: &[(String, String)]) -> Result<Option<String>, String> {
        for (name, key) in places {
            let secret = self.secrets.get(name).map(Result::as_ref).transpose().map_err(Clone::clone)?;
            if let Some(bytes) = secret.and_then(|secret| secret.data.as_ref()?.get(key)) {
                return Ok(Some(String::from_utf8_lossy(&bytes.0).into_owned()));
            }
        }
        Ok(None)
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&Node> {
        self.nodes.iter().find(|node| node.metadata.name.as_ref() == pods::node_of(pod))
    }

    pub fn zones(&self) -> usize {
        self.nodes.iter().filter_map(|node| node.labels().get(ZONE)).collect::<BTreeSet<_>>().len()
    }

    /// A pod that waits for a volume or a sandbox says why only in its events.
    pub fn pod(&self, pod: &Pod, role: Role) -> history::Pod {
        let mut record = pods::record(pod, role);
        let about = self.warnings.iter().filter(|event| event.involved_object.uid == pod.metadata.uid);
        let latest = about.max_by_key(|event| event.last_timestamp.clone()).and_then(|event| event.message.clone());
        if record
            .reason
            .as_ref()
            .is_none_or(|reason| reason.ends_with("ContainerCreating") || reason.ends_with("PodInitializing"))
            && record.state == PodState::Pending
        {
            record.reason = latest.or(record.reason);
        }
        record
    }

    /// `all` are the namespace's pods, and `missing` the members that should have one and do not.
    pub fn budgets_of(&self, members: &[EtcdPod], all: &[Pod], missing: usize) -> Option<Vec<Budget>> {
        let budget = |budget: &PodDisruptionBudget| {
            let spec = budget.spec.clone().unwrap_or_default();
            let selector = spec.selector.and_then(|selector| Selector::try_from(selector).ok());
            let selects = |pod: &&Pod| {
                pods::state(pod).0 != PodState::Exited && selector.as_ref().is_some_and(|one| one.matches(pod.labels()))
            };
            let pods = (all.iter().filter(selects).count() + missing) as i64;
            let count = |amount: IntOrString| match amount {
                IntOrString::Int(count) => i64::from(count),
                IntOrString::String(share) => (share.trim_end_matches('%').parse().unwrap_or(0) * pods + 99) / 100,
            };
            let mut conditions = budget.status.iter().flat_map(|status| status.conditions.iter().flatten());
            let is_unmanaged = members.iter().any(|member| member.pod.owner_references().is_empty())
                && !matches!(spec.min_available, Some(IntOrString::Int(_)));
            let error = conditions
                .find(|condition| condition.reason == "SyncFailed")
                .map(|condition| condition.message.clone());
            Budget {
                name: budget.name_any(),
                selected_members: members.iter().map(|member| &member.pod).filter(selects).count(),
                allowed_evictions: spec
                    .max_unavailable
                    .map(count)
                    .or(spec.min_available.map(|least| pods - count(least)))
                    .unwrap_or(0),
                error: error.or(is_unmanaged.then(|| "no controller says how many pods there should be".to_owned())),
            }
        };
        Some(self.budgets.as_ref()?.iter().map(budget).collect())
    }
}
