//! Reads CoreDNS's ConfigMap, Service, pods and logs.

use super::logs::{self, LogTail};
use super::passwords;
use super::resolver::{DnsServer, Resolver};
use super::time_limits::OptionalRequests;
use crate::diagnose::observations::{CoreDns, CoreDnsLog, CoreDnsPod, check};
use crate::kubernetes::{DNS_SELECTOR, PortForward, pods};
use crate::net::Dialer;
use futures::future::join_all;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use quorate_judge::corefile::cluster_domain;
use quorate_judge::history::PodState;
use quorate_spec::{DOMAIN, secrets};
use std::net::IpAddr;

const DNS_NAMESPACE: &str = "kube-system";
const LOG_LINES: i64 = 2000;
const MAX_QUERIED_PODS: usize = 3;
const MAX_LOGS: usize = 6;

pub(super) struct CoreDnsObjects {
    pod_api: Api<Pod>,
    config_map: Option<ConfigMap>,
    service_address: Option<IpAddr>,
    /// `None` if the pods could not be listed, or if the cluster has neither DNS pods nor a DNS Service.
    pods: Option<Vec<Pod>>,
}

impl CoreDnsObjects {
    pub async fn read(client: &Client, requests: &OptionalRequests) -> Self {
        let pod_api: Api<Pod> = Api::namespaced(client.clone(), DNS_NAMESPACE);
        let config_map_api: Api<ConfigMap> = Api::namespaced(client.clone(), DNS_NAMESPACE);
        let service_api: Api<Service> = Api::namespaced(client.clone(), DNS_NAMESPACE);
        let dns_labels = ListParams::default().labels(DNS_SELECTOR);
        let (config_map, service, pods) = tokio::join!(
            requests.send(check::LOADED_COREFILE, config_map_api.get_opt("coredns")),
            requests.send(check::MEMBER_DNS, service_api.get_opt("kube-dns")),
            requests.send(check::MEMBER_DNS, pod_api.list(&dns_labels))
        );
        if matches!(config_map, Some(None)) {
            requests.skipped.lock().not_applicable(check::LOADED_COREFILE, "there is no ConfigMap kube-system/coredns");
        }
        let service_address = service.flatten().and_then(|service| service.spec?.cluster_ip?.parse().ok());
        let pods = pods.map(|list| list.items).filter(|pods| !pods.is_empty() || service_address.is_some());
        Self { pod_api, config_map: config_map.flatten(), service_address, pods }
    }

    /// Returns every address to which DNS queries may be sent.
    pub fn addresses(&self) -> impl Iterator<Item = IpAddr> {
        self.ready_pods().map(|(_, address)| address).chain(self.service_address)
    }

    /// Returns `None` if no DNS server is known. Through a relay, queries go to the DNS Service, as a pod's queries do.
    /// Otherwise they go to each ready DNS pod, through `dialer` or else through a forwarded port.
    pub fn resolver(&self, namespace: &str, dialer: Option<&Dialer>) -> Option<Resolver> {
        let servers = if let Some(relay) = dialer.filter(|dialer| dialer.is_relayed())
            && let Some(address) = self.service_address
        {
            vec![DnsServer { dialer: relay.clone(), address }]
        } else if self.pods.is_some() {
            let dialer_to = |pod: &Pod| {
                dialer.cloned().unwrap_or_else(|| PortForward::dialer(self.pod_api.clone(), &pod.name_any()))
            };
            self.ready_pods().map(|(pod, address)| DnsServer { dialer: dialer_to(pod), address }).collect()
        } else {
            return None;
        };
        let domain = self.corefile().and_then(cluster_domain).unwrap_or(DOMAIN);
        Some(Resolver { servers, namespace: namespace.to_owned(), domain: domain.to_owned() })
    }

    /// Reads the pods' logs, and returns them together with the Corefile.
    pub async fn observe(&self, requests: &OptionalRequests) -> CoreDns {
        let Some(config_map) = &self.config_map else { return CoreDns::default() };
        let Some(corefile) = self.corefile() else { return CoreDns::default() };
        // CoreDNS quotes parts of its Corefile in error messages, so the Corefile's secrets must be redacted there too.
        secrets::remember_in_corefile(corefile);
        self.pods.iter().flatten().for_each(passwords::remember);
        let has_log = |pod: &&Pod| logs::started_containers(pod).next().is_some();
        let current_pods = self.pods.iter().flatten().filter(|pod| pod.metadata.deletion_timestamp.is_none());
        let observed = current_pods.filter(has_log).take(MAX_LOGS).map(|pod| self.observe_pod(pod, corefile, requests));
        CoreDns {
            corefile: Some(corefile.to_owned()),
            changed_at: last_data_change(config_map),
            config_map_has_other_keys: config_map.data.as_ref().is_some_and(|data| data.len() > 1),
            pods: join_all(observed).await.into_iter().flatten().collect(),
        }
    }

    async fn observe_pod(&self, pod: &Pod, corefile: &str, requests: &OptionalRequests) -> Option<CoreDnsPod> {
        let container = &pod.spec.as_ref()?.containers.first()?.name;
        let tail = LogTail { lines: LOG_LINES, seconds: None };
        let lines = requests.send(check::LOADED_COREFILE, logs::read(&self.pod_api, pod, container, tail)).await?;
        let is_truncated = lines.len() >= LOG_LINES as usize;
        let mut running = pods::container_statuses(pod).filter_map(|status| status.state.as_ref()?.running.as_ref());
        Some(CoreDnsPod {
            name: pod.name_any(),
            running_since: running.find_map(|state| state.started_at.as_ref()).map(|time| time.0),
            log: CoreDnsLog::summarize(&lines, is_truncated, corefile),
        })
    }

    fn corefile(&self) -> Option<&str> {
        self.config_map.as_ref()?.data.as_ref()?.get("Corefile").map(String::as_str)
    }

    fn ready_pods(&self) -> impl Iterator<Item = (&Pod, IpAddr)> {
        let address_of = |pod: &Pod| pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok();
        let ready = self.pods.iter().flatten().filter(|pod| pods::state(pod).0 == PodState::Ready);
        ready.filter_map(move |pod| Some((pod, address_of(pod)?))).take(MAX_QUERIED_PODS)
    }
}

fn last_data_change(config_map: &ConfigMap) -> Option<Timestamp> {
    let wrote_data =
        |entry: &&ManagedFieldsEntry| entry.fields_v1.as_ref().is_some_and(|fields| fields.0["f:data"].is_object());
    let writes = config_map.managed_fields().iter().filter(wrote_data);
    writes.filter_map(|entry| entry.time.as_ref()).map(|time| time.0).max()
}
