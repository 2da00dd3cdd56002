//! What is running in the lab at this moment, kept up to date by the lab's watchers.

use super::Recorder;
use super::replacements::Replacements;
use quorate_judge::history::{Event, Pod, PodState, Role};
use std::collections::{BTreeMap, HashSet};
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};

/// A pod, or in `containers` a container, that runs etcd, CoreDNS or another program.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    pub name: String,
    pub address: Option<Ipv4Addr>,
    /// The name that its certificate must have.
    pub host: String,
    /// Its full name in the lab's DNS.
    pub dns_name: String,
    /// Whether it serves clients over TLS.
    pub tls: bool,
    /// Empty in `containers`.
    pub namespace: String,
    pub node: Option<String>,
    /// The ID of its container, while that runs.
    pub container: Option<String>,
}

#[derive(Clone)]
pub struct View {
    recorder: Recorder,
    pods: Arc<Mutex<BTreeMap<String, (Pod, Member)>>>,
    /// Containers that a fault has killed. The kubelet takes a second to notice, and until then calls them running.
    killed: Arc<Mutex<HashSet<String>>>,
    replacements: Arc<Mutex<Replacements>>,
}

impl View {
    pub(crate) fn new(recorder: &Recorder) -> Self {
        Self { recorder: recorder.clone(), pods: Arc::default(), killed: Arc::default(), replacements: Arc::default() }
    }

    pub(crate) fn update(&self, mut pod: Pod, mut member: Member) {
        if member.container.take_if(|id| self.killed.lock().expect("no watcher panics").contains(id)).is_some() {
            pod.state = PodState::Exited;
        }
        let mut pods = self.pods.lock().expect("no watcher panics");
        // In `containers`, which has no namespaces, a member always comes back under its own name.
        if pod.role == Role::Member && !member.namespace.is_empty() {
            self.replacements.lock().expect("no watcher panics").observe(&pod, !pods.contains_key(&pod.name));
        }
        if pods.insert(pod.name.clone(), (pod.clone(), member)).is_none_or(|(before, _)| before != pod) {
            self.recorder.record(Event::Pod(pod.into()));
        }
    }

    /// Records the timing that a member's command line and environment give it.
    pub(crate) fn started_with(&self, member: &str, words: &[String]) {
        if let Some(setting) = crate::record::so_far::election_timeout_setting(member, words) {
            self.recorder.record(setting);
        }
    }

    /// `running` is the ID of a container that has been started again.
    pub(crate) fn revived(&self, running: &str) {
        self.killed.lock().expect("no watcher panics").remove(running);
    }

    pub(crate) fn killed(&self, member: &Member) {
        self.killed.lock().expect("no watcher panics").extend(member.container.clone());
        let known = self.pods.lock().expect("no watcher panics").get(&member.name).cloned();
        if let Some((pod, now)) = known.filter(|(_, now)| now.container.is_some()) {
            self.update(pod, now);
        }
    }

    pub(crate) fn remove(&self, name: &str) {
        let known = self.pods.lock().expect("no watcher panics").get(name).cloned();
        if let Some((pod, member)) = known {
            self.update(Pod { state: PodState::Gone, reason: None, ..pod }, Member { container: None, ..member });
        }
    }

    /// Those that are gone too.
    pub fn pods_ever(&self) -> Vec<Pod> {
        self.pods.lock().expect("no watcher panics").values().map(|(pod, _)| pod.clone()).collect()
    }

    pub fn pods(&self) -> Vec<Pod> {
        self.pods_ever().into_iter().filter(|pod| pod.state != PodState::Gone).collect()
    }

    /// In the order of their names.
    pub fn with_role(&self, role: Role) -> Vec<Member> {
        let pods = self.pods.lock().expect("no watcher panics");
        pods.values()
            .filter(|(pod, _)| pod.role == role && pod.state != PodState::Gone)
            .map(|(_, member)| member.clone())
            .collect()
    }

    /// The pods that there now are of the members with these names, including any that replaced them under a new name.
    pub(crate) fn pods_of(&self, names: &[String]) -> Vec<Member> {
        let mut members = self.members();
        let replacements = self.replacements.lock().expect("no watcher panics");
        let wanted: HashSet<&str> = names.iter().flat_map(|name| replacements.succession(name)).collect();
        members.retain(|member| wanted.contains(member.name.as_str()));
        members
    }

    pub fn members(&self) -> Vec<Member> {
        self.with_role(Role::Member)
    }
}
