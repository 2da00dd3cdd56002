//! Follows pods, nodes, events and logs for as long as a scenario runs.

use super::image_loader::ImageLoader;
use super::{DNS_SELECTOR, Objects, pods};
use crate::record::{Logs, Member, Recorder, View};
use futures::{AsyncBufReadExt, StreamExt};
use k8s_openapi::api::core::v1::{Event as KubeEvent, Node, Pod};
use kube::api::LogParams;
use kube::runtime::watcher::{self, Event as Change};
use kube::{Api, Resource, ResourceExt};
use quorate_judge::history::{Event, Role};
use quorate_spec::Members;
use std::collections::{HashMap, HashSet};
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

/// Between attempts to reach an API server or a kubelet that is away.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub(crate) struct Watcher {
    pub objects: Objects,
    pub supply: ImageLoader,
    pub members: Members,
    /// Whether members serve clients over TLS.
    pub tls: bool,
    pub domain: String,
    pub recorder: Recorder,
    pub view: View,
    pub logs: Logs,
    /// Is told each image that a pod names.
    pub images: mpsc::UnboundedSender<String>,
}

/// Calls `handle` for every change, across lost connections.
pub(crate) async fn follow<K>(api: Api<K>, labels: &str, mut handle: impl FnMut(Change<K>))
where
    K: Resource<DynamicType = ()> + Clone + serde::de::DeserializeOwned + std::fmt::Debug + Send + 'static,
{
    // A short watch bounds how long one that died with its node goes unnoticed.
    let mut changes = watcher::watcher(api, watcher::Config::default().labels(labels).timeout(10)).boxed();
    while let Some(change) = changes.next().await {
        match change {
            Ok(change) => handle(change),
            Err(_) => tokio::time::sleep(PAUSE).await,
        }
    }
}

impl Watcher {
    /// Watching ends when the result is dropped.
    pub fn start(self) -> JoinSet<()> {
        let mut tasks = JoinSet::new();
        tasks.spawn(self.clone().pods(self.objects.ours(), false));
        tasks.spawn(self.clone().pods(Api::namespaced(self.objects.client.clone(), "kube-system"), true));
        tasks.spawn(self.clone().nodes());
        tasks.spawn(self.events());
        tasks
    }

    async fn nodes(self) {
        let mut known = HashMap::new();
        follow(Api::all(self.objects.client.clone()), "", |change: Change<Node>| {
            let (Change::Apply(node) | Change::InitApply(node)) = change else { return };
            let (ready, cordoned) =
                (pods::node_is_ready(&node), node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true)));
            if known.insert(node.name_any(), (ready, cordoned)) != Some((ready, cordoned)) {
                self.recorder.record(Event::Node { name: node.name_any(), ready, cordoned });
            }
        })
        .await;
    }

    async fn events(self) {
        follow(self.objects.ours(), "", |change: Change<KubeEvent>| {
            // Those that are there at the start belong to earlier scenarios.
            let Change::Apply(event) = change else { return };
            let about = event.involved_object;
            let object = format!("{}/{}", about.kind.unwrap_or_default(), about.name.unwrap_or_default());
            let (reason, message) = (event.reason.unwrap_or_default(), event.message.unwrap_or_default());
            self.recorder.record(Event::KubeEvent { object: object.into(), reason: reason.into(), message });
        })
        .await;
    }

    /// Follows those of DNS, or all others.
    async fn pods(self, api: Api<Pod>, dns: bool) {
        let mut followers = JoinSet::new();
        let mut containers: HashMap<(Option<String>, String), watch::Sender<i32>> = HashMap::new();
        let mut listed = HashSet::new();
        follow(api, if dns { DNS_SELECTOR } else { "" }, |change: Change<Pod>| match change {
            Change::Init => listed.clear(),
            Change::InitDone => self
                .view
                .pods()
                .iter()
                .filter(|pod| (pod.role == Role::Dns) == dns && !listed.contains(&pod.name))
                .for_each(|pod| self.view.remove(&pod.name)),
            Change::Delete(pod) if self.role_of(&pod).is_some_and(|role| (role == Role::Dns) != dns) => {}
            Change::Delete(pod) => {
                self.view.remove(&pod.name_any());
                containers.retain(|(uid, _), _| *uid != pod.metadata.uid);
            }
            Change::Apply(pod) | Change::InitApply(pod) => {
                let Some(role) = self.role_of(&pod).filter(|role| (*role == Role::Dns) == dns) else { return };
                if self.objects.journal.is_some() && !dns {
                    self.supply.witness(&pod);
                }
                listed.insert(pod.name_any());
                self.show(&pod, role);
                let specs = pod.spec.iter().filter(|_| role != Role::Dns);
                for container in specs.flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers)) {
                    container.image.iter().for_each(|image| _ = self.images.send(image.clone()));
                }
                for status in pods::containers(&pod).filter(|status| status.container_id.is_some()) {
                    let restarts = containers.entry((pod.uid(), status.name.clone())).or_insert_with(|| {
                        let (restarts, changes) = watch::channel(status.restart_count);
                        followers.spawn(self.clone().log(pod.clone(), status.name.clone(), role, changes));
                        restarts
                    });
                    restarts.send_replace(status.restart_count);
                }
            }
        })
        .await;
    }

    /// `None` for the lab's own machinery.
    fn role_of(&self, pod: &Pod) -> Option<Role> {
        match pod.namespace().as_deref() {
            _ if pods::is_member(pod, &self.members, self.objects.namespace) => Some(Role::Member),
            Some("kube-system") if pods::is_dns(pod) => Some(Role::Dns),
            Some("kube-system") if pods::is_owned_by(pod, "Node") || pods::is_owned_by(pod, "DaemonSet") => None,
            _ => Some(Role::Other),
        }
    }

    fn main_container<'a>(&'a self, pod: &'a Pod, role: Role) -> &'a str {
        match (role, &pod.spec) {
            (Role::Member, _) | (_, None) => self.members.container(),
            (_, Some(spec)) => &spec.containers[0].name,
        }
    }

    fn show(&self, pod: &Pod, role: Role) {
        let (name, node) = (pod.name_any(), pods::node_of(pod).cloned());
        let address = pod.status.as_ref().and_then(|status| status.pod_ip.clone());
        let short = format!("{name}.{}.{}.svc", self.members.service, self.objects.namespace);
        let member = Member {
            name: name.clone(),
            address: address.as_ref().and_then(|address| address.parse().ok()),
            ports: crate::record::Ports::DEFAULT,
            dns_name: format!("{short}.{}", self.domain),
            tls: self.tls,
            namespace: pod.namespace().unwrap_or_default(),
            host: self.members.host.as_ref().map_or(short, |host| host.replace("$(pod)", &name)),
            node,
            container: pods::running(pod, self.main_container(pod, role)),
        };
        if role == Role::Member {
            let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
            for etcd in containers.filter(|container| container.name == self.members.container()) {
                let variables = etcd.env.iter().flatten();
                let variables = variables.filter_map(|one| Some(format!("{}={}", one.name, one.value.as_ref()?)));
                let words: Vec<String> =
                    etcd.command.iter().chain(&etcd.args).flatten().cloned().chain(variables).collect();
                self.view.started_with(&name, &words);
            }
        }
        self.view.update(pods::record(pod, role), member);
    }

    /// Copies one container's log until its pod is gone. Each change to the pod is a reason to look again.
    async fn log(self, pod: Pod, container: String, role: Role, mut restarts: watch::Receiver<i32>) {
        let api: Api<Pod> = Api::namespaced(self.objects.client.clone(), &pod.namespace().unwrap_or_default());
        let name = pod.name_any();
        let (source, role) = if container == self.main_container(&pod, role) {
            (name.clone(), role)
        } else {
            (format!("{name}.{container}"), Role::Other)
        };
        let (mut seen, mut read_restarts) = (self.recorder.wall_start(), 0);
        loop {
            let count = *restarts.borrow_and_update();
            let mut broken = false;
            // A container may have started and died between two looks.
            for previous in [true, false].into_iter().filter(|previous| !previous || count > read_restarts) {
                let since_time = Some(seen - jiff::SignedDuration::from_secs(1));
                let options = LogParams {
                    container: Some(container.clone()),
                    follow: !previous,
                    previous,
                    timestamps: true,
                    since_time,
                    ..LogParams::default()
                };
                let Ok(stream) = api.log_stream(&name, &options).await else {
                    broken |= !previous;
                    continue;
                };
                self.logs.open(&source, role);
                let (mut stream, mut line, floor) = (std::pin::pin!(stream), Vec::new(), seen);
                let copy = async {
                    while stream.read_until(b'\n', &mut line).await.is_ok_and(|bytes| bytes > 0) {
                        seen = seen.max(self.logs.add_stamped(&source, role, &String::from_utf8_lossy(&line), floor));
                        line.clear();
                    }
                };
                // A stream from a node that lost its power never ends.
                let mut later = restarts.clone();
                let replaced = async { later.wait_for(|now| *now > count).await.map(drop).ok() };
                tokio::select! { biased; () = copy => {}, Some(()) = replaced => {} }
            }
            read_restarts = count;
            let waited = tokio::time::timeout(if broken { PAUSE } else { 8 * PAUSE }, restarts.changed()).await;
            if matches!(waited, Ok(Err(_))) {
                return;
            }
        }
    }
}
