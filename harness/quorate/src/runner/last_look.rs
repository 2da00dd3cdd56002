//! The end of a run: every fault is healed, the members must serve, and their data is read back and compared.

use super::probes::Health;
use super::readiness::WITHOUT_RESTART;
use super::{Stage, compare, evidence, exits};
use crate::workload::Stopped;
use anyhow::Result;
use quorate_judge::history::{DownMember, Event, FinalMembers, Micros, Peer, PodState};
use quorate_lab::wait;
use quorate_spec::LabKind;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long members get to serve again: in `containers`, and where a target has to bring them back.
const CONTAINERS_LIMIT: Duration = Duration::from_mins(1);
const KUBERNETES_LIMIT: Duration = Duration::from_mins(2);
/// A kubelet waits about as long as a container has been crashing before it starts it again, and at most this long.
const LONGEST_BACK_OFF: Duration = Duration::from_mins(5);
/// How long the read-back waits for a cluster whose members have just served, and for one that may be down for good.
const READ_BACK_LIMIT: Duration = Duration::from_mins(1);
const SHORT_READ_BACK_LIMIT: Duration = Duration::from_secs(8);
const LOOK_EVERY: Duration = Duration::from_millis(100);

impl Stage<'_> {
    /// `workload` has stopped, and the faults that are to be healed have been.
    pub(super) async fn last_look(&self, workload: Option<Stopped>) -> Result<()> {
        let has_cluster = !self.was_deleted_by_a_step();
        let mut expected_down = Vec::new();
        // A run in which a step failed has its verdict, and its members are often down for good.
        let mut serves = !self.stopped;
        if !self.stopped && has_cluster {
            let members = self.await_members().await;
            serves = members.down.is_empty() && !members.serving.is_empty();
            expected_down.clone_from(&members.expected_down);
            if !members.down.is_empty() {
                evidence::gather(self.lab, &self.recorder).await;
                self.lab.check(&self.faults.stopped_nodes()).await?;
                self.lab.check_pod_images()?;
            }
            self.recorder.record(Event::FinalMembers(members.into()));
        }
        let limit = self.recorder.allow_for_elections(if serves { READ_BACK_LIMIT } else { SHORT_READ_BACK_LIMIT });
        let was_read_back = workload.is_some();
        if let Some(workload) = workload {
            workload.read_back(limit).await;
        }
        let mut members = self.lab.view.members();
        members.retain(|member| has_cluster && !expected_down.contains(&member.name));
        // The read-back has already waited for a cluster that is down.
        let limit = if was_read_back && !serves { compare::CALL_LIMIT } else { limit };
        compare::members(&self.etcd, &self.recorder, &members, limit).await
    }

    /// Whether `or-down` let the cluster stay down, and it has not come back since.
    pub(super) async fn is_still_down(&self) -> bool {
        self.stayed_down.get() && Health::of(&self.etcd, &self.lab.view.members()).await.serving.is_empty()
    }

    fn was_deleted_by_a_step(&self) -> bool {
        let pods = self.lab.view.pods();
        let is_going = |name: &String| pods.iter().any(|pod| pod.name == *name && pod.state == PodState::Terminating);
        self.manual_changes.may_have_deleted && self.lab.view.members().iter().all(|member| is_going(&member.name))
    }

    async fn await_members(&self) -> FinalMembers {
        let since = self.recorder.now();
        let limit = if self.plan.scenario.lab == LabKind::Containers {
            CONTAINERS_LIMIT
        } else {
            let first_fault = self.recorder.faults().first().map_or(since, |fault| fault.injected);
            let back_off = Duration::from_micros(since.saturating_sub(first_fault)).min(LONGEST_BACK_OFF);
            KUBERNETES_LIMIT.max(back_off + CONTAINERS_LIMIT)
        };
        let deadline = Instant::now() + wait::scaled(self.recorder.allow_for_elections(limit));
        loop {
            let members = self.look_at_members(since).await;
            if members.down.is_empty() || members.down.iter().any(|member| member.exited) || Instant::now() > deadline {
                return members;
            }
            sleep(LOOK_EVERY).await;
        }
    }

    async fn look_at_members(&self, since: Micros) -> FinalMembers {
        let has_kubelet = self.plan.scenario.lab != LabKind::Containers;
        let membership = self.monitor.membership();
        let health = Health::of(&self.etcd, &self.lab.view.members()).await;
        let mut members = FinalMembers { since, ..FinalMembers::default() };
        let mut silent = Vec::new();
        for peer in &membership {
            match self.look_at_member(peer, &health, has_kubelet) {
                Ok(name) => members.serving.push(name),
                Err(down) => silent.push(down),
            }
        }
        let voters = self.monitor.voters();
        // Once a step has changed the target's objects by hand, the size that it should have is unknown.
        let wanted = if has_kubelet && !self.manual_changes.may_have_resized { self.size } else { 1 };
        for _ in voters..wanted {
            let saw = format!("etcd lists {voters} voters, and {wanted} were asked for");
            silent.push(DownMember { name: "a missing member".to_owned(), saw, exited: false });
        }

        if !health.serving.is_empty() {
            self.expected_down.borrow_mut().forget_lost_quorum();
        }
        let pods = self.lab.view.pods_ever();
        let expected = self.expected_down.borrow().remaining(&pods, &self.recorder.faults(), has_kubelet);
        // A pod that replaces one which is down may have another name, or there may be none.
        let is_gone = |name: &&String| pods.iter().any(|pod| pod.name == **name && pod.state == PodState::Gone);
        let is_listed = |name: &&String| silent.iter().any(|member| member.name == **name);
        let mut replaceable = expected.iter().filter(|name| has_kubelet && is_gone(name) && !is_listed(name)).count();
        for member in silent {
            if expected.contains(&member.name) {
                members.expected_down.push(member.name);
            } else if replaceable > 0 && self.monitor.is_starting(&member.name) {
                replaceable -= 1;
                members.expected_down.push(member.name);
            } else {
                members.down.push(member);
            }
        }
        // Where too few are left for a quorum, a member that still runs cannot serve either.
        let left = voters.saturating_sub(members.expected_down.len());
        if !members.expected_down.is_empty() && left <= voters / 2 && health.serving.is_empty() {
            let running = members.down.extract_if(.., |member| !member.exited);
            members.expected_down.extend(running.map(|member| member.name));
        }
        members
    }

    /// Returns the name of the member's pod, if the member serves.
    fn look_at_member(&self, peer: &Peer, health: &Health, has_kubelet: bool) -> Result<String, DownMember> {
        let listed = if peer.name.is_empty() { peer.peer_urls.join(",") } else { peer.name.clone() };
        let name = self.monitor.name_of(peer.id).unwrap_or(listed);
        let pod = self.lab.view.pods().into_iter().find(|pod| pod.name == name);
        // A learner refuses linearizable reads.
        let follows = self.monitor.answering().iter().any(|(_, status)| status.id == peer.id && status.leader != 0);
        let serves = follows && (peer.learner || health.serving.contains(&name));
        let up_for = self.recorder.now().saturating_sub(self.monitor.up_since(&name).unwrap_or(Micros::MAX));
        let has_exited = pod.as_ref().is_some_and(|pod| pod.state.has_exited());
        let saw = match pod {
            _ if serves && (!has_kubelet || up_for >= WITHOUT_RESTART) => return Ok(name),
            _ if serves => "it keeps restarting".to_owned(),
            None => "it has no pod".to_owned(),
            Some(pod) if has_exited => {
                let error = exits::last_error_of(self.lab, &pod).map_or(String::new(), |error| format!(": {error}"));
                format!("it exited ({}){error}", pod.reason.unwrap_or_default())
            }
            Some(_) => health.errors.get(&name).cloned().unwrap_or_else(|| "it follows no leader".to_owned()),
        };
        Err(DownMember { name, saw, exited: has_exited && !has_kubelet })
    }
}
