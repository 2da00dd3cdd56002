//! The end of a run: the members must serve again, and their data is read back and compared.

mod hashes;

use super::cluster::{
    Cluster, Health, MIN_UPTIME, Readiness, last_error_of, probe_all_members, wait_for_start_scripts,
};
use super::expected_down::ExpectedDown;
use super::manual_changes::Deletion;
use super::target_state::TargetState;
use crate::workload::StoppedWorkload;
use anyhow::Result;
use quorate_judge::history::{DownMember, Event, FinalMembers, Micros, Peer, PodState};
use quorate_lab::{Faults, StepError, wait};
use quorate_spec::Capability;
use std::time::Duration;
use tokio::time::{Instant, sleep};

/// How long a member may take to serve once its process has been started.
const START_LIMIT: Duration = Duration::from_mins(1);
/// The shortest timeout for the members to serve again, in a lab where a kubelet or a target must restart them.
const MIN_RESTART_LIMIT: Duration = Duration::from_mins(2);
/// The kubelet's longest CrashLoopBackOff delay.
const MAX_BACK_OFF: Duration = Duration::from_mins(5);
/// How long to wait for the cluster when reading the data back, if its members have just served.
const READ_BACK_LIMIT: Duration = Duration::from_mins(1);
/// How long to wait for the cluster when reading the data back, if it may be down permanently.
const SHORT_READ_BACK_LIMIT: Duration = Duration::from_secs(8);
const POLL_EVERY: Duration = Duration::from_millis(100);

pub(super) struct FinalCheck<'a> {
    pub cluster: &'a Cluster<'a>,
    pub target: &'a TargetState<'a>,
    pub expected_down: &'a mut ExpectedDown,
    pub a_step_failed: bool,
}

impl FinalCheck<'_> {
    /// Records the evidence for the judge's final checks. The caller has already healed the faults. Returns whether
    /// every member served, and an error only if the lab broke.
    pub async fn run(mut self, faults: &Faults, workload: Option<StoppedWorkload>) -> Result<bool> {
        let cluster = self.cluster;
        let cluster_exists = !self.was_deleted_by_a_step();
        let mut expected_down = Vec::new();
        // After a failed step the verdict is known and members are often down permanently, so do not wait for them.
        let mut should_serve = !self.a_step_failed;
        if should_serve && cluster_exists {
            let members = self.wait_for_members(faults).await;
            should_serve = members.down.is_empty() && !members.serving.is_empty();
            expected_down.clone_from(&members.expected_down);
            if !members.down.is_empty() {
                probe_all_members(cluster).await;
                // If the lab is broken, the run is inconclusive and the members are not to blame.
                cluster.lab.check(&faults.stopped_nodes()).await?;
                cluster.lab.check_pod_images()?;
            }
            cluster.recorder.record(Event::FinalMembers(members.into()));
        }

        let mut limit =
            cluster.recorder.allow_for_elections(if should_serve { READ_BACK_LIMIT } else { SHORT_READ_BACK_LIMIT });
        if let Some(workload) = workload {
            workload.read_back(limit).await;
            if !should_serve {
                // The read-back has already waited for the cluster, so do not wait that long again.
                limit = hashes::CALL_LIMIT;
            }
        }
        let mut members = cluster.members();
        members.retain(|member| cluster_exists && !expected_down.contains(&member.name));
        hashes::record(&cluster.etcd, &cluster.recorder, &members, limit).await?;
        Ok(should_serve && cluster_exists && expected_down.is_empty())
    }

    /// Returns true if the scenario expected a step to delete the cluster, and every member is gone or terminating.
    fn was_deleted_by_a_step(&self) -> bool {
        let pods = self.cluster.lab.view.pods();
        let is_terminating = |name: &str| pods.iter().any(|pod| pod.name == name && pod.state == PodState::Terminating);
        self.target.manual_changes.deletion == Deletion::Expected
            && self.cluster.members().iter().all(|member| is_terminating(&member.name))
    }

    /// Waits until no member is unexpectedly down, or a member has exited permanently, or the time is up.
    async fn wait_for_members(&mut self, faults: &Faults) -> FinalMembers {
        let recorder = &self.cluster.recorder;
        let since = recorder.now();
        let limit = if self.cluster.can(Capability::RestartsMembers) {
            // The kubelet's back-off delay grows to about as long as the container has been crashing.
            let first_fault_at = recorder.faults().first().map_or(since, |fault| fault.injected);
            let back_off = Duration::from_micros(since.saturating_sub(first_fault_at)).min(MAX_BACK_OFF);
            MIN_RESTART_LIMIT.max(back_off + START_LIMIT)
        } else {
            START_LIMIT
        };
        let deadline = Instant::now() + wait::scaled(recorder.allow_for_elections(limit));
        loop {
            let members = self.classify_members(faults, since).await;
            if members.down.is_empty() && Instant::now() < deadline && self.was_any_etcd_temporary(&members).await {
                continue;
            }
            let has_exited_member = members.down.iter().any(|member| member.exited);
            if members.down.is_empty() || has_exited_member || Instant::now() > deadline {
                return members;
            }
            sleep(POLL_EVERY).await;
        }
    }

    /// Waits for the members' start scripts, and returns whether one of them has stopped its etcd.
    async fn was_any_etcd_temporary(&self, members: &FinalMembers) -> bool {
        let cluster = self.cluster;
        match wait_for_start_scripts(cluster, "members-serve", members.serving.clone(), cluster.recorder.now()).await {
            Ok(readiness) => matches!(readiness, Readiness::Restarted),
            Err(StepError::Broke(error)) => {
                cluster.recorder.record(crate::runner::lab_broke(&error));
                false
            }
            // A member has stopped answering, which the next look at the members shows.
            Err(StepError::Failed { .. }) => true,
        }
    }

    /// Sorts the members into those that serve, those that are expected to be down, and those that are unexpectedly
    /// down.
    async fn classify_members(&mut self, faults: &Faults, since: Micros) -> FinalMembers {
        let cluster = self.cluster;
        let lab_restarts_members = cluster.can(Capability::RestartsMembers);
        cluster.monitor.refresh_membership().await;
        let membership = cluster.monitor.membership();
        let health = cluster.health().await;
        let mut members = FinalMembers { since, ..FinalMembers::default() };
        let mut not_serving = Vec::new();
        for peer in &membership {
            match check_member(cluster, peer, &health) {
                Ok(name) => members.serving.push(name),
                Err(down) => not_serving.push(down),
            }
        }
        let voters = cluster.monitor.voters();
        let size_is_known = cluster.can(Capability::Target) && !self.target.manual_changes.may_have_resized;
        let min_voters = if size_is_known { self.target.size } else { 1 };
        for _ in voters..min_voters {
            let saw = format!("etcd lists {voters} voters, and {min_voters} were asked for");
            not_serving.push(DownMember { name: "a missing member".to_owned(), saw, exited: false });
        }

        if !health.serving.is_empty() {
            self.expected_down.forget_lost_quorum();
        }
        let pods = cluster.lab.view.pods_including_deleted();
        let expected_names = self.expected_down.still_down(&pods, &cluster.recorder.faults(), lab_restarts_members);
        // A pod that was expected to be down may have been deleted since. Its replacement may have another name, or may
        // not exist yet. So for each such pod, one member that has never answered counts as expected to be down.
        let is_gone = |name: &str| pods.iter().any(|pod| pod.name == name && pod.state == PodState::Gone);
        let is_listed = |name: &str| not_serving.iter().any(|member| member.name == name);
        let mut excused_replacements =
            expected_names.iter().filter(|name| lab_restarts_members && is_gone(name) && !is_listed(name)).count();
        // etcd is meant to stop if it finds that it has lost writes which it had synced.
        let has_stopped_on_damage = |name: &str| {
            pods.iter().any(|pod| pod.name == name && pod.state.has_exited())
                && faults.lost_synced_writes_at(name).is_some_and(|at| !cluster.monitor.has_followed_since(name, at))
        };
        for member in not_serving {
            if expected_names.contains(&member.name) || has_stopped_on_damage(&member.name) {
                members.expected_down.push(member.name);
            } else if excused_replacements > 0 && cluster.monitor.is_starting(&member.name) {
                excused_replacements -= 1;
                members.expected_down.push(member.name);
            } else {
                members.down.push(member);
            }
        }

        // If the other members are too few for a quorum, they cannot serve either, although they are running.
        let other_voters = voters.saturating_sub(members.expected_down.len());
        if !members.expected_down.is_empty() && other_voters <= voters / 2 && health.serving.is_empty() {
            let running = members.down.extract_if(.., |member| !member.exited);
            members.expected_down.extend(running.map(|member| member.name));
        }
        members
    }
}

/// Returns the name of the member's pod if the member serves, and otherwise the reason why it does not.
fn check_member(cluster: &Cluster, peer: &Peer, health: &Health) -> Result<String, DownMember> {
    let monitor = &cluster.monitor;
    let lab_restarts_members = cluster.can(Capability::RestartsMembers);
    // A member that has been added but has never started has no name in the member list.
    let listed_name = if peer.name.is_empty() { peer.peer_urls.join(",") } else { peer.name.clone() };
    let name = monitor.pod_name_of(peer.id).unwrap_or(listed_name);
    let pod = cluster.lab.view.pods().into_iter().find(|pod| pod.name == name);
    let has_leader = monitor.answering().iter().any(|polled| polled.status.id == peer.id && polled.status.leader != 0);
    // A learner refuses linearizable reads, so it counts as serving if it has a leader.
    let serves = has_leader && (peer.learner || health.serving.contains(&name));
    let uptime = monitor.up_since(&name).map_or(0, |since| cluster.recorder.now().saturating_sub(since));
    if serves && (!lab_restarts_members || uptime >= MIN_UPTIME) {
        return Ok(name);
    }
    let has_exited = pod.as_ref().is_some_and(|pod| pod.state.has_exited());
    let saw = match pod {
        _ if serves => "it keeps restarting".to_owned(),
        None => "it has no pod".to_owned(),
        Some(pod) if has_exited => {
            let error = last_error_of(cluster.lab, &pod).map_or(String::new(), |error| format!(": {error}"));
            format!("it exited ({}){error}", pod.reason.unwrap_or_default())
        }
        Some(_) => health.errors.get(&name).cloned().unwrap_or_else(|| "it follows no leader".to_owned()),
    };
    Err(DownMember { name, saw, exited: has_exited && !lab_restarts_members })
}
