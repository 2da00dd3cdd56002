//! `kill`, `kill-process` and `kill-pod`: SIGKILL for every process of a container.

use super::fault::{Fault, FaultPlan, Start, Targets};
use super::open_fault::OpenFault;
use super::tracking::hold::{await_state, processes_of};
use super::{Faults, undo::Undo};
use crate::backend::{Backend, Processes};
use crate::host::wait;
use crate::net::Stream;
use crate::record::Member;
use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use futures::future::{join_all, try_join_all};
use quorate_judge::history::{Event, FaultKind, Role};
use std::cell::RefCell;
use std::time::Duration;
use tokio::io::AsyncReadExt;

const LIMIT: Duration = Duration::from_secs(10);

/// A fault that sends SIGKILL from a shell beside each target. If the lab has no shells, the fault deletes the pods
/// with no grace period. The kubelet then sends SIGTERM, and SIGKILL at most two seconds later.
pub struct Kill {
    kind: FaultKind,
    targets: Targets,
    processes: Vec<Processes>,
    /// The UID of each target's pod. Set only if the lab has no shells.
    pod_uids: Vec<Option<String>>,
    /// A connection to each running member, which closes when the member's process ends. Set only if the lab has no
    /// shells.
    connections: RefCell<Vec<Stream>>,
}

impl Kill {
    fn new(kind: FaultKind, targets: Targets) -> Self {
        Self { kind, targets, processes: Vec::new(), pod_uids: Vec::new(), connections: RefCell::default() }
    }

    /// Kills the members, and then deletes their pods. Deleting a pod alone would let etcd transfer leadership first.
    pub fn members(targets: Targets) -> Self {
        Self::new(FaultKind::Kill, targets)
    }

    /// Kills the members, and leaves their pods for the kubelet to restart.
    pub fn processes(targets: Targets) -> Self {
        Self::new(FaultKind::KillProcess, targets)
    }

    /// Kills and deletes the pods that are not members and whose names start with `prefix`.
    pub async fn pods(lab: &dyn Backend, prefix: &str) -> Result<Self> {
        // A program runs for a moment before its kubelet reports its container.
        let pods = wait::until("the pod to run", LIMIT, || async {
            let mut others = [lab.view().with_role(Role::Other), lab.view().with_role(Role::Dns)].concat();
            others.retain(|pod| pod.container.is_some());
            let chosen: Vec<Member> = others.iter().filter(|pod| pod.name.starts_with(prefix)).cloned().collect();
            let advice = quorate_spec::suggest(prefix, others.iter().map(|pod| &pod.name));
            ensure!(!chosen.is_empty(), "no running pod's name starts with `{prefix}`; {advice}");
            Ok(chosen)
        })
        .await?;
        Ok(Self::new(FaultKind::KillPod(prefix.into()), Targets::new(&pods)?))
    }

    /// Returns those of the targets that are etcd members.
    fn killed_members(&self) -> &[Member] {
        if matches!(self.kind, FaultKind::KillPod(_)) { &[] } else { &self.targets }
    }

    async fn delete_pods(&self, lab: &dyn Backend) -> Result<()> {
        let pods = lab.require_pods()?;
        try_join_all(self.targets.iter().map(|pod| pods.delete(pod, Some(0)))).await.map(drop)
    }

    fn show_as_killed(&self, lab: &dyn Backend) {
        self.targets.iter().for_each(|pod| lab.view().mark_killed(pod));
    }
}

#[async_trait(?Send)]
impl Fault for Kill {
    fn kind(&self) -> FaultKind {
        self.kind.clone()
    }

    async fn plan(&mut self, lab: &dyn Backend, _faults: &Faults) -> Result<FaultPlan> {
        if lab.has_shells() {
            self.processes = processes_of(lab, &self.targets).await?;
        } else {
            let running = self.killed_members().iter().filter(|member| member.container.is_some());
            self.connections.replace(try_join_all(running.map(|member| connect(lab, member))).await?);
            let pods = lab.require_pods()?;
            self.pod_uids = try_join_all(self.targets.iter().map(|pod| pods.live_uid(pod))).await?;
        }
        let undos = match lab.programs() {
            Some(_) => self.targets.iter().map(|target| Undo::start_program(&target.name)).collect(),
            None => Vec::new(),
        };
        Ok(FaultPlan::new(self.killed_members(), Start::BeforeInjection, undos))
    }

    async fn inject(&mut self, lab: &dyn Backend, open: &mut OpenFault) -> Result<()> {
        if lab.has_shells() {
            try_join_all(self.processes.iter().map(|processes| processes.signal("KILL"))).await?;
            self.show_as_killed(lab);
            if lab.pods().is_some() && self.kind != FaultKind::KillProcess {
                self.delete_pods(lab).await?;
            }
        } else {
            self.delete_pods(lab).await?;
            self.show_as_killed(lab);
            lab.recorder().record(Event::TestedLess { how: "a kill through the API starts with SIGTERM".to_owned() });
        }
        if lab.pods().is_some() {
            open.leave_recovery_to_kubernetes(lab);
        }
        Ok(())
    }

    async fn prove(&self, lab: &dyn Backend) -> Result<String> {
        if lab.has_shells() {
            let are_dead = |states: &str| states.chars().all(|state| "ZX".contains(state));
            return await_state(&self.processes, "gone", are_dead).await;
        }
        for (pod, old_uid) in self.targets.iter().zip(&self.pod_uids) {
            let uid = lab.require_pods()?.live_uid(pod).await?;
            ensure!(uid.is_none() || uid != *old_uid, "the pod {} is still there", pod.name);
        }
        // A pod's object disappears before its processes end. Wait for the members' processes too, or the next
        // `expect` step could pass on the replies of a member that is about to die.
        let connections = self.connections.take().into_iter();
        let closed = join_all(connections.map(async |mut stream| stream.read_to_end(&mut Vec::new()).await));
        tokio::time::timeout(wait::scaled(LIMIT), closed).await.context("a member outlived its pod")?;
        Ok("deleted with no grace period".to_owned())
    }
}

/// Connects to a member's peer port, or to its client port if the peer port is blocked, for example by a NetworkPolicy.
/// The connection's closing later proves that the member's process has ended.
async fn connect(lab: &dyn Backend, member: &Member) -> Result<Stream> {
    let endpoint = member.endpoint().with_context(|| format!("{} has no address", member.name))?;
    if let Ok(stream) = lab.dialer().connect(endpoint.peer_socket()).await {
        return Ok(stream);
    }
    let connected = lab.dialer().connect(endpoint.client_socket()).await;
    connected.with_context(|| format!("{} accepts no connection, so its end could not be proved", member.name))
}
