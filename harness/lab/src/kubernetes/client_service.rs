//! Follows the target's client Service and its endpoints.

use super::watch::follow;
use super::{KubeApi, ServiceRelays};
use crate::backend::LabContext;
use crate::etcd::{LiveService, ReadyEndpoint, Route};
use anyhow::Result;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::runtime::watcher::Event as Change;
use kube::{Api, ResourceExt};
use quorate_judge::history::Event;
use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use tokio::sync::watch;

/// What a Service's spec says about the port that clients use.
#[derive(Clone, Debug, PartialEq)]
enum Found {
    NoService,
    /// The Service's ports, none of which is the one that clients use.
    OtherPorts(Vec<i32>),
    Headless,
    ClusterIp(IpAddr),
}

impl Found {
    fn in_spec(service: &Service, port: u16) -> Self {
        let spec = service.spec.clone().unwrap_or_default();
        let ports: Vec<i32> = spec.ports.iter().flatten().map(|port| port.port).collect();
        match spec.cluster_ip.as_deref().map(str::parse) {
            // A client of a headless Service connects straight to a pod, so the Service need not list the port.
            Some(Err(_)) => Self::Headless,
            Some(Ok(address)) if ports.contains(&port.into()) => Self::ClusterIp(address),
            _ => Self::OtherPorts(ports),
        }
    }
}

pub(super) struct ServiceWatcher {
    pub service: LiveService,
    pub port: u16,
    pub relays: Arc<dyn ServiceRelays>,
    pub context: LabContext,
}

impl ServiceWatcher {
    /// Keeps the service up to date, for as long as the future is polled.
    pub fn run(self, kube: &KubeApi) -> impl Future<Output = ()> + Send + use<> {
        let (services, slices): (Api<Service>, Api<EndpointSlice>) =
            (kube.in_scenario_namespace(), kube.in_scenario_namespace());
        async move {
            let (sender, receiver) = watch::channel(Found::NoService);
            tokio::join!(self.follow_spec(services, sender), self.follow_route(receiver), self.follow_slices(slices));
        }
    }

    async fn follow_spec(&self, api: Api<Service>, sender: watch::Sender<Found>) {
        follow(api, "", |change: Change<Service>| {
            let found = match change {
                Change::Apply(service) | Change::InitApply(service) if service.name_any() == self.service.name => {
                    Found::in_spec(&service, self.port)
                }
                Change::Delete(service) if service.name_any() == self.service.name => Found::NoService,
                _ => return,
            };
            sender.send_if_modified(|known| std::mem::replace(known, found.clone()) != found);
        })
        .await;
    }

    async fn follow_route(&self, mut found: watch::Receiver<Found>) {
        while found.changed().await.is_ok() {
            let latest = found.borrow_and_update().clone();
            match self.route(latest).await {
                Ok(route) => self.service.set_route(route),
                Err(error) => {
                    let error = format!("cannot reach the Service {}: {error:#}", self.service.name);
                    self.context.recorder.record(Event::LabBroke { error });
                }
            }
        }
    }

    async fn route(&self, found: Found) -> Result<Route> {
        let (name, port) = (&self.service.name, self.port);
        Ok(match found {
            Found::NoService => Route::missing_service(name),
            Found::OtherPorts(ports) => {
                Route::Missing(format!("the Service {name} has the ports {ports:?}, and `client-service` needs {port}"))
            }
            Found::Headless => Route::Headless { port },
            Found::ClusterIp(address) => Route::ClusterIp {
                address: SocketAddr::new(address, port),
                dialer: self.context.dialer.with_transport(self.relays.open(address).await?),
            },
        })
    }

    async fn follow_slices(&self, api: Api<EndpointSlice>) {
        let mut by_slice: BTreeMap<String, Vec<ReadyEndpoint>> = BTreeMap::new();
        let mut is_listing = false;
        let mut recorded = None;
        follow(api, &format!("kubernetes.io/service-name={}", self.service.name), |change: Change<EndpointSlice>| {
            match change {
                Change::Init => (by_slice, is_listing) = (BTreeMap::new(), true),
                Change::InitDone => is_listing = false,
                Change::Apply(slice) | Change::InitApply(slice) => {
                    by_slice.insert(slice.name_any(), ready_endpoints(&slice));
                }
                Change::Delete(slice) => _ = by_slice.remove(&slice.name_any()),
            }
            if is_listing {
                return;
            }
            self.service.set_ready(by_slice.values().flatten().cloned().collect());
            let ready = self.service.ready_pods();
            if recorded.replace(ready.clone()).as_ref() != Some(&ready) {
                self.context.recorder.record(Event::ServiceEndpoints { service: self.service.name.clone(), ready });
            }
        })
        .await;
    }
}

/// Kubernetes takes an endpoint whose readiness is not stated to be ready.
fn ready_endpoints(slice: &EndpointSlice) -> Vec<ReadyEndpoint> {
    let ready = slice.endpoints.iter().filter(|end| end.conditions.as_ref().and_then(|c| c.ready) != Some(false));
    ready
        .filter_map(|endpoint| {
            let address = endpoint.addresses.first()?;
            let pod = endpoint.target_ref.as_ref().and_then(|target| target.name.as_ref()).unwrap_or(address);
            Some(ReadyEndpoint { pod: pod.clone(), address: address.parse().ok()? })
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{from_value, json};

    #[test]
    fn only_a_service_with_a_cluster_ip_must_list_the_clients_port() {
        let found = |ip: &str, port: u16| {
            Found::in_spec(&from_value(json!({"spec": {"clusterIP": ip, "ports": [{"port": 2379}]}})).unwrap(), port)
        };
        assert_eq!(found("10.96.0.7", 2379), Found::ClusterIp([10, 96, 0, 7].into()));
        assert_eq!(found("10.96.0.7", 4001), Found::OtherPorts(vec![2379]));
        assert_eq!(found("None", 4001), Found::Headless);
    }

    #[test]
    fn an_endpoint_is_ready_unless_it_says_otherwise() {
        let endpoint = |pod: &str, conditions| json!({"addresses": ["10.0.0.1"], "targetRef": {"name": pod}, "conditions": conditions});
        let endpoints =
            [endpoint("a", json!({"ready": true})), endpoint("b", json!({"ready": false})), endpoint("c", json!({}))];
        let slice = from_value(json!({"addressType": "IPv4", "endpoints": endpoints})).unwrap();
        assert_eq!(Vec::from_iter(ready_endpoints(&slice).into_iter().map(|endpoint| endpoint.pod)), ["a", "c"]);
    }
}
