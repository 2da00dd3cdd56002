//! Follows pods, nodes, events and logs for as long as a scenario runs.

use super::log_follower::LogFollower;
use super::namespace_watch::follow_allowed_namespaces;
use super::node_files::NodeFiles;
use super::pod_images::PodImages;
use super::{Cluster, DNS_SELECTOR, SYSTEM_NAMESPACE, pods};
use crate::record::{Logs, Member, Recorder, View};
use futures::StreamExt;
use k8s_openapi::api::core::v1::{Event as KubeEvent, Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::runtime::watcher::{self, Event as Change};
use kube::{Api, Resource, ResourceExt};
use quorate_judge::history::{Event, Role};
use quorate_spec::{Members, Port};
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

/// The pause between attempts to reach an API server or a kubelet that does not answer.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(250);
/// Each watch request ends after this long, which limits how long a dead connection goes unnoticed.
const WATCH_SECONDS: u32 = 10;

/// Calls `handle` for every change to the objects that `labels` selects. Reconnects whenever the watch fails.
pub(super) async fn follow<K>(api: Api<K>, labels: &str, mut handle: impl FnMut(Change<K>))
where
    K: Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    let mut changes = watcher::watcher(api, watcher::Config::default().labels(labels).timeout(WATCH_SECONDS)).boxed();
    while let Some(change) = changes.next().await {
        match change {
            Ok(change) => handle(change),
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

/// The pods that one watch is responsible for. DNS has its own watch, as it may be outside the allowed namespaces.
#[derive(Clone, Copy, PartialEq)]
enum PodGroup {
    Dns,
    AllButDns,
}

impl PodGroup {
    fn of(role: Role) -> Self {
        if role == Role::Dns { Self::Dns } else { Self::AllButDns }
    }
}

#[derive(PartialEq, Eq, Hash)]
struct ContainerKey {
    pod_uid: Option<String>,
    name: String,
}

/// A running [`LogFollower`] for each container that has started.
#[derive(Default)]
struct Followers {
    tasks: JoinSet<()>,
    /// Tells each follower its container's restart count. A follower ends once its sender is dropped.
    restart_counts: HashMap<ContainerKey, watch::Sender<i32>>,
}

#[derive(Clone)]
pub(super) struct Watcher {
    pub cluster: Arc<Cluster>,
    pub pod_images: PodImages,
    pub node_files: NodeFiles,
    /// The names of the DaemonSets that `kube-system` had before the scenario.
    pub system_daemon_sets: Vec<String>,
    pub members: Members,
    /// Whether the members use TLS on the target's `tls-ports`.
    pub uses_tls: bool,
    pub domain: String,
    pub recorder: Recorder,
    pub view: View,
    pub logs: Logs,
    /// Receives the name of each image that a pod uses.
    pub image_names: mpsc::UnboundedSender<String>,
}

impl Watcher {
    /// Watches until the result is dropped.
    pub fn start(self) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        tasks.spawn(self.clone().watch_pods(PodGroup::AllButDns));
        tasks.spawn(self.clone().watch_pods(PodGroup::Dns));
        tasks.spawn(self.clone().watch_nodes());
        tasks.spawn(self.watch_events());
        tasks
    }

    async fn watch_nodes(self) {
        let mut last_recorded = HashMap::new();
        follow(self.cluster.api.nodes(), "", |change: Change<Node>| {
            let (Change::Apply(node) | Change::InitApply(node)) = change else { return };
            let ready = pods::node_is_ready(&node);
            let cordoned = pods::node_is_cordoned(&node);
            if last_recorded.insert(node.name_any(), (ready, cordoned)) != Some((ready, cordoned)) {
                self.recorder.record(Event::Node { name: node.name_any(), ready, cordoned });
            }
        })
        .await;
    }

    async fn watch_events(self) {
        follow_allowed_namespaces(&self.cluster.api, |change: Change<KubeEvent>| {
            // The events in the initial list belong to earlier scenarios.
            let Change::Apply(event) = change else { return };
            let subject = event.involved_object;
            let object = format!("{}/{}", subject.kind.unwrap_or_default(), subject.name.unwrap_or_default());
            self.recorder.record(Event::KubeEvent {
                object: object.into(),
                reason: event.reason.unwrap_or_default().into(),
                message: event.message.unwrap_or_default(),
            });
        })
        .await;
    }

    async fn watch_pods(self, group: PodGroup) {
        let mut followers = Followers::default();
        let mut seen_since_relist = HashSet::new();
        let handle = |change: Change<Pod>| match change {
            Change::Init => seen_since_relist.clear(),
            // Pods that the new list lacks were deleted while the watch was disconnected.
            Change::InitDone => {
                for pod in self.view.pods() {
                    if PodGroup::of(pod.role) == group && !seen_since_relist.contains(&pod.name) {
                        self.view.remove(&pod.name);
                    }
                }
            }
            Change::Delete(pod) if self.role_of(&pod).is_some_and(|role| PodGroup::of(role) != group) => {}
            Change::Delete(pod) => {
                self.view.remove(&pod.name_any());
                followers.restart_counts.retain(|container, _| container.pod_uid != pod.metadata.uid);
            }
            Change::Apply(pod) | Change::InitApply(pod) => {
                let Some(role) = self.role_of(&pod).filter(|role| PodGroup::of(*role) == group) else { return };
                seen_since_relist.insert(pod.name_any());
                if group == PodGroup::AllButDns {
                    self.track_images(&pod);
                    self.node_files.observe_pod(&pod);
                }
                self.update_view(&pod, role);
                self.follow_logs(&pod, role, &mut followers);
            }
        };
        match group {
            PodGroup::Dns => follow(self.cluster.api.in_namespace(SYSTEM_NAMESPACE), DNS_SELECTOR, handle).await,
            PodGroup::AllButDns => follow_allowed_namespaces(&self.cluster.api, handle).await,
        }
    }

    /// Returns `None` for the control plane's pods and the system's DaemonSets, which the history leaves out.
    fn role_of(&self, pod: &Pod) -> Option<Role> {
        let is_system_daemon_set =
            |owner: &OwnerReference| owner.kind == "DaemonSet" && self.system_daemon_sets.contains(&owner.name);
        match pod.namespace().as_deref() {
            _ if pods::is_member(pod, &self.members, self.cluster.api.policy.namespace()) => Some(Role::Member),
            Some(SYSTEM_NAMESPACE) if pods::is_dns(pod) => Some(Role::Dns),
            Some(SYSTEM_NAMESPACE)
                if pods::is_owned_by(pod, "Node") || pod.owner_references().iter().any(is_system_daemon_set) =>
            {
                None
            }
            _ => Some(Role::Other),
        }
    }

    /// Returns the name of etcd's container in a member's pod, and of the first container in any other pod.
    fn main_container<'a>(&'a self, pod: &'a Pod, role: Role) -> &'a str {
        match &pod.spec {
            Some(spec) if role != Role::Member => &spec.containers[0].name,
            _ => self.members.container(),
        }
    }

    fn track_images(&self, pod: &Pod) {
        self.pod_images.observe(pod, self.cluster.image_delivery.nodes_can_pull());
        let containers = pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
        for image in containers.filter_map(|container| container.image.clone()) {
            let _ = self.image_names.send(image);
        }
    }

    fn update_view(&self, pod: &Pod, role: Role) {
        let name = pod.name_any();
        let service_name = format!("{name}.{}.{}.svc", self.members.service, self.cluster.api.policy.namespace());
        let mut addresses = pod.status.iter().flat_map(|status| status.pod_ips.iter().flatten());
        let member = Member {
            name: name.clone(),
            address: pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok()),
            second_address: addresses.nth(1).and_then(|second| second.ip.parse().ok()),
            ports: self.members.ports,
            dns_name: format!("{service_name}.{}", self.domain),
            tls: self.uses_tls && self.members.tls_ports.contains(&Port::Client),
            peer_tls: self.uses_tls && self.members.tls_ports.contains(&Port::Peer),
            namespace: pod.namespace().unwrap_or_default(),
            host: self.members.host.as_ref().map_or(service_name, |host| host.replace("$(pod)", &name)),
            node: pods::node_of(pod).cloned(),
            container: pods::running_container_id(pod, self.main_container(pod, role)),
        };
        let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        if role == Role::Member
            && let Some(etcd) = containers.find(|container| container.name == self.members.container())
        {
            let command_line = etcd.command.iter().chain(&etcd.args).flatten().cloned();
            let variables = etcd.env.iter().flatten();
            let variables = variables.filter_map(|entry| Some(format!("{}={}", entry.name, entry.value.as_ref()?)));
            self.view.record_election_timeout(&name, &command_line.chain(variables).collect::<Vec<_>>());
        }
        self.view.update(pods::to_history(pod, role), member);
    }

    /// Starts a follower for each container that has none, and wakes the pod's other followers.
    fn follow_logs(&self, pod: &Pod, role: Role, followers: &mut Followers) {
        for status in pods::container_statuses(pod).filter(|status| status.container_id.is_some()) {
            let key = ContainerKey { pod_uid: pod.uid(), name: status.name.clone() };
            let restart_count = followers.restart_counts.entry(key).or_insert_with(|| {
                let (sender, receiver) = watch::channel(status.restart_count);
                let follower = self.log_follower(pod, &status.name, role);
                followers.tasks.spawn(follower.run(self.recorder.wall_start(), receiver));
                sender
            });
            restart_count.send_replace(status.restart_count);
        }
    }

    fn log_follower(&self, pod: &Pod, container: &str, role: Role) -> LogFollower {
        let is_main = container == self.main_container(pod, role);
        LogFollower {
            pods: self.cluster.api.in_namespace(&pod.namespace().unwrap_or_default()),
            pod: pod.name_any(),
            container: container.to_owned(),
            logs: self.logs.clone(),
            log_name: if is_main { pod.name_any() } else { format!("{}.{container}", pod.name_any()) },
            role: if is_main { role } else { Role::Other },
        }
    }
}
