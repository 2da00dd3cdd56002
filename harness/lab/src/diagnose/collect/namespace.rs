//! Collects observations of every etcd cluster in a namespace.

use super::coredns::CoreDnsObjects;
use super::endpoints::Endpoints;
use super::etcd_pod::EtcdPod;
use super::login::MemberLogin;
use super::objects::NamespaceObjects;
use super::pod_probe::NamespaceContext;
use super::time_limits::{Deadline, OptionalRequests, api_call};
use super::{cluster, credentials, logs, passwords};
use crate::agents::relay::{self, RelayJob};
use crate::diagnose::observations::{EmptyNamespace, Namespace, Observations, ObservedCluster, OperatorPod};
use crate::kubernetes::{Connection, pods};
use crate::net::Dialer;
use anyhow::{Context, Result};
use futures::future::join_all;
use ipnet::IpNet;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use quorate_judge::history::{PodState, Role};
use quorate_spec::Target;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::{Instant, timeout};

const MAX_OPERATORS: usize = 10;
/// The most pods that are searched for members in other namespaces.
const MAX_PODS_ELSEWHERE: u32 = 2000;
const RELAY_START_LIMIT: Duration = Duration::from_secs(5);
const RELAY_LIFETIME: Duration = Duration::from_mins(1);
const RELAY_DELETE_LIMIT: Duration = Duration::from_millis(500);

/// How the collector connects to members and DNS servers.
pub enum AccessMode {
    PortForward,
    /// Through a relay pod that runs this image. Forwarded ports are used where the relay fails.
    Relay {
        image: String,
    },
    /// Only through this dialer, as in a lab.
    Dialer(Dialer),
}

pub struct ClusterCollector<'a> {
    client: Client,
    namespace: &'a str,
    /// Without a target, members are recognized by their containers.
    target: Option<&'a Target>,
    /// Only the TLS files and the login among these flags are used.
    connection_flags: Endpoints,
    access: AccessMode,
    deadline: Deadline,
}

/// The dialer that reaches the pods' own addresses, if there is one, and the name of the relay's Job, if there is one.
#[derive(Default)]
struct PodNetwork {
    dialer: Option<Dialer>,
    relay_job: Option<String>,
}

impl<'a> ClusterCollector<'a> {
    /// Returns a collector for a user's cluster.
    pub fn new(
        connection: &Connection,
        namespace: &'a str,
        target: Option<&'a Target>,
        connection_flags: Endpoints,
        access: AccessMode,
    ) -> Self {
        let deadline = Deadline::for_collection(connection.authenticated_at);
        Self { client: connection.client.clone(), namespace, target, connection_flags, access, deadline }
    }

    /// Returns a collector for a lab, whose pods `dialer` reaches.
    pub(crate) fn with_dialer(client: Client, namespace: &'a str, target: Option<&'a Target>, dialer: Dialer) -> Self {
        let deadline = Deadline::for_collection(Instant::now());
        let access = AccessMode::Dialer(dialer);
        Self { client, namespace, target, connection_flags: Endpoints::default(), access, deadline }
    }

    /// Returns the observations of each etcd cluster. If there is no cluster, returns one entry that says so.
    pub async fn collect(&self) -> Result<Vec<Observations>> {
        let tls_files = self.connection_flags.read_tls_files()?;
        let requests = OptionalRequests::new(self.deadline);
        let (all_pods, coredns) = tokio::join!(self.list_pods(), CoreDnsObjects::read(&self.client, &requests));
        let all_pods = all_pods?;
        let members: Vec<EtcdPod> = all_pods.iter().filter_map(|pod| self.as_member(pod)).collect();
        let operator_pods = all_pods.iter().filter(|pod| self.is_operator(pod));
        members.iter().map(|member| &member.pod).chain(operator_pods).for_each(passwords::remember);

        let secret_names = credentials::secret_names(&members, self.target);
        let (objects, network) = tokio::join!(
            NamespaceObjects::read(&self.client, self.namespace, &all_pods, secret_names, &requests),
            self.open_pod_network(&members, &coredns, &requests)
        );
        let targets_client = self.target.and_then(|target| target.client.as_ref());
        let client_ca = tls_files.ca.or_else(|| credentials::ca(&objects, targets_client?));
        let context = NamespaceContext {
            pod_api: self.pod_api(),
            may_forward_ports: !matches!(self.access, AccessMode::Dialer(_)),
            resolver: coredns.resolver(self.namespace, network.dialer.as_ref()),
            dialer: network.dialer,
            identity: tls_files.identity.or_else(|| credentials::identity(&objects, targets_client?)),
            login: self.login(&objects),
            client_ca: client_ca.clone(),
            peer_ca: self.target.and_then(|target| credentials::ca(&objects, target.peer.as_ref()?)),
            host_pattern: self.target.and_then(|target| target.members.host.clone()),
            objects,
            deadline: self.deadline,
        };

        let (mut probed, operators, coredns) = tokio::join!(
            join_all(members.into_iter().map(|pod| context.probe(pod))),
            self.observe_operators(&all_pods, &context.objects, &requests),
            coredns.observe(&requests)
        );
        let namespace = Namespace {
            name: self.namespace.to_owned(),
            zones: context.objects.zone_count(),
            ready_only_services: context.objects.ready_only_services(),
            budgets: context.objects.disruption_budgets(&all_pods),
            operators,
            coredns,
            client_ca,
            skipped_checks: requests.skipped.into_inner(),
        };
        cluster::discard_answers_of_other_members(&mut probed);
        let groups = cluster::group(probed).into_iter();
        let clusters =
            join_all(groups.map(|(name, pods)| cluster::observe(&context, name, namespace.clone(), pods))).await;

        if let Some(job) = network.relay_job {
            // A failure is harmless, because the relay exits when its connection closes.
            let _ = timeout(RELAY_DELETE_LIMIT, relay::delete_job(&self.client, self.namespace, &job)).await;
        }
        if clusters.is_empty() {
            return Ok(vec![self.observe_empty_namespace(namespace, all_pods.len()).await]);
        }
        Ok(clusters)
    }

    fn pod_api(&self) -> Api<Pod> {
        Api::namespaced(self.client.clone(), self.namespace)
    }

    /// Returns the pods of the namespace, apart from Quorate's own relays.
    async fn list_pods(&self) -> Result<Vec<Pod>> {
        let list = api_call(self.pod_api().list(&ListParams::default())).await;
        let mut pods = list.with_context(|| format!("cannot list the pods in {}", self.namespace))?.items;
        pods.retain(|pod| !relay::is_relay(pod));
        Ok(pods)
    }

    fn as_member(&self, pod: &Pod) -> Option<EtcdPod> {
        EtcdPod::recognize(pod, self.target.map(|target| &target.members))
    }

    /// Returns the user's login, or else the target's.
    fn login(&self, objects: &NamespaceObjects) -> MemberLogin {
        match (&self.connection_flags.login, self.target.and_then(|target| target.login.as_ref())) {
            (None, Some(names)) => credentials::targets_login(objects, names),
            (from_flags, _) => Ok(from_flags.clone()),
        }
    }

    /// Starts the relay, if one was asked for and there are members to reach.
    async fn open_pod_network(
        &self,
        members: &[EtcdPod],
        coredns: &CoreDnsObjects,
        requests: &OptionalRequests,
    ) -> PodNetwork {
        let image = match &self.access {
            AccessMode::Dialer(dialer) => return PodNetwork { dialer: Some(dialer.clone()), relay_job: None },
            AccessMode::Relay { image } if !members.is_empty() => image,
            AccessMode::Relay { .. } | AccessMode::PortForward => return PodNetwork::default(),
        };
        let probed_members = members.iter().filter(|member| member.may_be_probed());
        let addresses = probed_members.filter_map(EtcdPod::address).chain(coredns.addresses());
        let ranges: Vec<IpNet> = addresses.map(IpNet::from).collect();
        let job = RelayJob {
            namespace: self.namespace,
            image,
            ranges: &ranges,
            start_within: RELAY_START_LIMIT,
            lifetime: RELAY_LIFETIME,
        };
        match job.start(&self.client).await {
            Ok((relay, job_name)) => PodNetwork { dialer: Some(relay.dialer()), relay_job: Some(job_name) },
            Err(error) => {
                let why = format!("the relay did not start: {error:#}");
                requests.skipped.lock().blocked("the network as a pod sees it", why);
                PodNetwork::default()
            }
        }
    }

    fn is_operator(&self, pod: &Pod) -> bool {
        let name = pod.name_any();
        let targets_operator = self.target.and_then(|target| target.operator.as_ref());
        let is_targets_operator = targets_operator.is_some_and(|operator| name.starts_with(operator));
        let has_operator_name =
            name.contains("etcd") && ["operator", "controller", "druid"].iter().any(|word| name.contains(word));
        (is_targets_operator || has_operator_name) && EtcdPod::recognize(pod, None).is_none()
    }

    async fn observe_operators(
        &self,
        all_pods: &[Pod],
        objects: &NamespaceObjects,
        requests: &OptionalRequests,
    ) -> Vec<OperatorPod> {
        let api = self.pod_api();
        let operators = all_pods.iter().filter(|pod| self.is_operator(pod) && pods::state(pod).0 != PodState::Exited);
        let observe = async |pod: &Pod| OperatorPod {
            status: objects.status_of(pod, Role::Other),
            forbidden_errors: logs::forbidden_errors(&api, pod, requests).await,
        };
        join_all(operators.take(MAX_OPERATORS).map(&observe)).await
    }

    async fn observe_empty_namespace(&self, namespace: Namespace, pod_count: usize) -> Observations {
        let api: Api<Pod> = Api::all(self.client.clone());
        // Errors are ignored. The list only improves a hint, and many users lack permission to list pods in all
        // namespaces.
        let list = api_call(api.list(&ListParams::default().limit(MAX_PODS_ELSEWHERE))).await;
        let pods = list.map(|list| list.items).unwrap_or_default();
        let members = pods.iter().filter(|pod| self.as_member(pod).is_some());
        let namespaces: BTreeSet<String> = members.filter_map(ResourceExt::namespace).collect();
        let empty = EmptyNamespace {
            namespace,
            pod_count,
            target: self.target.map(|target| target.name.clone()),
            namespaces_with_members: namespaces.into_iter().collect(),
        };
        Observations::new(Timestamp::now(), ObservedCluster::NotFound(empty))
    }
}
