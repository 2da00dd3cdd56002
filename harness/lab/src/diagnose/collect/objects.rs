//! Reads the Nodes, and the Services, PodDisruptionBudgets, events and Secrets of a namespace.

use super::etcd_pod::EtcdPod;
use super::time_limits::{OptionalRequests, api_call};
use super::volumes::SecretKey;
use crate::diagnose::observations::{ClientService, DisruptionBudget, PodStatus, ZONE_LABEL};
use crate::kubernetes::{pods, remember_secret};
use futures::future::join_all;
use k8s_openapi::api::core::v1::{Event, Node, Pod, Secret, Service, ServicePort};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::api::ListParams;
use kube::core::{Selector, SelectorExt};
use kube::{Api, Client, ResourceExt};
use quorate_judge::history::{PodState, Role};
use quorate_spec::Port;
use std::collections::{BTreeMap, BTreeSet};

pub(super) struct NamespaceObjects {
    nodes: Vec<Node>,
    services: Vec<Service>,
    /// `None` if the budgets could not be listed.
    budgets: Option<Vec<PodDisruptionBudget>>,
    pod_warnings: Vec<Event>,
    /// Each requested Secret by its name, or the reason why it could not be read.
    secrets: BTreeMap<String, Result<Secret, String>>,
}

impl NamespaceObjects {
    /// `all_pods` are the pods of the namespace.
    pub async fn read(
        client: &Client,
        namespace: &str,
        all_pods: &[Pod],
        secret_names: BTreeSet<String>,
        requests: &OptionalRequests,
    ) -> Self {
        let node_api: Api<Node> = Api::all(client.clone());
        let service_api: Api<Service> = Api::namespaced(client.clone(), namespace);
        let budget_api: Api<PodDisruptionBudget> = Api::namespaced(client.clone(), namespace);
        let event_api: Api<Event> = Api::namespaced(client.clone(), namespace);
        let secret_api: Api<Secret> = Api::namespaced(client.clone(), namespace);
        let everything = ListParams::default();

        let read_warnings = async {
            if !all_pods.iter().any(|pod| pods::state(pod).0 == PodState::Pending) {
                return None;
            }
            let pod_warnings = ListParams::default().fields("type=Warning,involvedObject.kind=Pod");
            requests.send("why pods are pending", event_api.list(&pod_warnings)).await
        };
        let read_secret = async |name: String| {
            let secret = api_call(secret_api.get(&name)).await.map_err(|error| error.to_string());
            secret.iter().for_each(remember_secret);
            (name, secret)
        };
        let (nodes, services, budgets, pod_warnings, secrets) = tokio::join!(
            requests.send("the members' zones", node_api.list(&everything)),
            requests.send("the headless Service", service_api.list(&everything)),
            requests.send("disruption budgets", budget_api.list(&everything)),
            read_warnings,
            join_all(secret_names.into_iter().map(read_secret)),
        );
        Self {
            nodes: nodes.map(|list| list.items).unwrap_or_default(),
            services: services.map(|list| list.items).unwrap_or_default(),
            budgets: budgets.map(|list| list.items),
            pod_warnings: pod_warnings.map(|list| list.items).unwrap_or_default(),
            secrets: secrets.into_iter().collect(),
        }
    }

    /// Returns the value of the first of these keys that exists. An error says why a Secret could not be read.
    pub fn secret_value(&self, candidates: &[SecretKey]) -> Result<Option<String>, String> {
        for SecretKey { secret, key } in candidates {
            let Some(secret) = self.secrets.get(secret) else { continue };
            let secret = secret.as_ref().map_err(String::clone)?;
            if let Some(bytes) = secret.data.as_ref().and_then(|data| data.get(key)) {
                return Ok(Some(String::from_utf8_lossy(&bytes.0).into_owned()));
            }
        }
        Ok(None)
    }

    pub fn node_of(&self, pod: &Pod) -> Option<&Node> {
        self.nodes.iter().find(|node| node.metadata.name.as_ref() == pods::node_of(pod))
    }

    pub fn zone_count(&self) -> usize {
        let zones: BTreeSet<&String> = self.nodes.iter().filter_map(|node| node.labels().get(ZONE_LABEL)).collect();
        zones.len()
    }

    /// Returns the names of the Services that lack `publishNotReadyAddresses`.
    pub fn ready_only_services(&self) -> Vec<String> {
        let is_ready_only = |service: &&Service| {
            service.spec.as_ref().is_some_and(|spec| spec.publish_not_ready_addresses != Some(true))
        };
        self.services.iter().filter(is_ready_only).map(ResourceExt::name_any).collect()
    }

    /// Returns the first Service that is not headless, selects the pod, and leads to its client port.
    pub fn client_service(&self, pod: &EtcdPod) -> Option<ClientService> {
        let number = i32::from(pod.port_number(Port::Client));
        let leads_to_client_port = |port: &&ServicePort| match &port.target_port {
            Some(IntOrString::Int(target)) => *target == number,
            Some(IntOrString::String(name)) => {
                let mut ports = pod.container.ports.iter().flatten();
                ports.any(|port| port.name.as_ref() == Some(name) && port.container_port == number)
            }
            None => port.port == number,
        };
        self.services.iter().find_map(|service| {
            let spec = service.spec.as_ref().filter(|spec| spec.cluster_ip.as_deref() != Some("None"))?;
            let selector = spec.selector.as_ref().filter(|selector| !selector.is_empty())?;
            let selects_pod = selector.iter().all(|(key, value)| pod.pod.labels().get(key) == Some(value));
            let port = spec.ports.iter().flatten().find(leads_to_client_port).filter(|_| selects_pod)?;
            Some(ClientService {
                name: service.name_any(),
                port: port.port.try_into().ok()?,
                publishes_unready_pods: spec.publish_not_ready_addresses == Some(true),
            })
        })
    }

    pub fn status_of(&self, pod: &Pod, role: Role) -> PodStatus {
        let warnings = self.pod_warnings.iter().filter(|event| event.involved_object.uid == pod.metadata.uid);
        let latest = warnings.max_by_key(|event| event.last_timestamp.clone());
        PodStatus { pod: pods::to_history(pod, role), latest_warning: latest.and_then(|event| event.message.clone()) }
    }

    /// `all_pods` are the pods of the namespace.
    pub fn disruption_budgets(&self, all_pods: &[Pod]) -> Option<Vec<DisruptionBudget>> {
        Some(self.budgets.as_ref()?.iter().map(|budget| disruption_budget(budget, all_pods)).collect())
    }
}

fn disruption_budget(budget: &PodDisruptionBudget, all_pods: &[Pod]) -> DisruptionBudget {
    let spec = budget.spec.clone().unwrap_or_default();
    let selector = spec.selector.and_then(|selector| Selector::try_from(selector).ok());
    let is_selected = |pod: &&Pod| {
        let has_labels = selector.as_ref().is_some_and(|selector| selector.matches(pod.labels()));
        has_labels && pods::state(pod).0 != PodState::Exited
    };
    let mut conditions = budget.status.iter().flat_map(|status| status.conditions.iter().flatten());
    let sync_failure = conditions.find(|condition| condition.reason == "SyncFailed");
    DisruptionBudget {
        name: budget.name_any(),
        selected_pods: all_pods.iter().filter(is_selected).map(ResourceExt::name_any).collect(),
        min_available: spec.min_available,
        max_unavailable: spec.max_unavailable,
        sync_error: sync_failure.map(|condition| condition.message.clone()),
    }
}
