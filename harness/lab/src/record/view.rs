//! The current state of the lab's pods. The lab's watchers keep it up to date.

use super::summary::election_timeout_event;
use super::{Member, Recorder};
use parking_lot::Mutex;
use quorate_judge::history::{Event, Pod, PodState, Replacements, Role};
use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

/// Clones share the same state. Every change to a pod is also recorded in the history.
#[derive(Clone)]
pub struct View {
    recorder: Recorder,
    /// By pod name. A deleted pod keeps its entry.
    entries: Arc<Mutex<BTreeMap<String, Entry>>>,
    /// The IDs of containers that a fault has killed. The kubelet reports them as running for about another second.
    killed_containers: Arc<Mutex<HashSet<String>>>,
    replacements: Arc<Mutex<Replacements>>,
}

#[derive(Clone)]
struct Entry {
    /// The pod as the history records it.
    pod: Pod,
    /// How to reach the pod.
    member: Member,
}

impl View {
    pub(crate) fn new(recorder: &Recorder) -> Self {
        Self {
            recorder: recorder.clone(),
            entries: Arc::default(),
            killed_containers: Arc::default(),
            replacements: Arc::default(),
        }
    }

    /// Stores a pod's latest state, and records the state in the history if it has changed.
    pub(crate) fn update(&self, mut pod: Pod, mut member: Member) {
        let was_killed = member.container.as_ref().is_some_and(|id| self.killed_containers.lock().contains(id));
        if was_killed {
            member.container = None;
            pod.state = PodState::Exited;
        }
        let mut entries = self.entries.lock();
        // Only Kubernetes replaces a member under a new name. In the `containers` lab, members have no namespace.
        if pod.role == Role::Member && !member.namespace.is_empty() {
            let is_new = !entries.contains_key(&pod.name);
            self.replacements.lock().observe(&pod, is_new);
        }
        let previous = entries.insert(pod.name.clone(), Entry { pod: pod.clone(), member });
        if previous.is_none_or(|previous| previous.pod != pod) {
            self.recorder.record(Event::Pod(pod.into()));
        }
    }

    /// Records a member's election timeout, if `settings` set one. `settings` are the member's command line and
    /// environment.
    pub(crate) fn record_election_timeout(&self, member: &str, settings: &[String]) {
        if let Some(event) = election_timeout_event(member, settings) {
            self.recorder.record(event);
        }
    }

    /// Treats the member's container as exited from now on, even while a watcher still reports it as running.
    pub(crate) fn mark_killed(&self, member: &Member) {
        self.killed_containers.lock().extend(member.container.clone());
        if let Some(entry) = self.entry(&member.name)
            && entry.member.container.is_some()
        {
            self.update(entry.pod, entry.member);
        }
    }

    /// Stops treating a killed container as exited, because it has been started again with the same ID.
    pub(crate) fn mark_restarted(&self, container: &str) {
        self.killed_containers.lock().remove(container);
    }

    /// Marks a pod as deleted.
    pub(crate) fn remove(&self, name: &str) {
        if let Some(Entry { pod, member }) = self.entry(name) {
            self.update(Pod { state: PodState::Gone, reason: None, ..pod }, Member { container: None, ..member });
        }
    }

    fn entry(&self, name: &str) -> Option<Entry> {
        self.entries.lock().get(name).cloned()
    }

    /// Returns every pod that has been seen, including deleted pods.
    pub fn pods_including_deleted(&self) -> Vec<Pod> {
        self.entries.lock().values().map(|entry| entry.pod.clone()).collect()
    }

    /// Returns the pods that exist.
    pub fn pods(&self) -> Vec<Pod> {
        self.pods_including_deleted().into_iter().filter(|pod| pod.state != PodState::Gone).collect()
    }

    /// Returns the existing pods that have this role, sorted by name.
    pub fn with_role(&self, role: Role) -> Vec<Member> {
        self.entries
            .lock()
            .values()
            .filter(|entry| entry.pod.role == role && entry.pod.state != PodState::Gone)
            .map(|entry| entry.member.clone())
            .collect()
    }

    /// Returns the existing etcd members, sorted by name.
    pub fn members(&self) -> Vec<Member> {
        self.with_role(Role::Member)
    }

    /// Returns the existing members that have one of these names, or that replaced a pod with one of these names.
    pub fn members_or_replacements(&self, names: &[String]) -> Vec<Member> {
        let mut members = self.members();
        let replacements = self.replacements.lock();
        let wanted: HashSet<&str> = names.iter().flat_map(|name| replacements.chain_from(name)).collect();
        members.retain(|member| wanted.contains(member.name.as_str()));
        members
    }
}
