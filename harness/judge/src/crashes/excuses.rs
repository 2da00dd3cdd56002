//! The periods in which a fault or a step explains the exits of a member's containers.

use super::KUBELET_LAG;
use super::ending::{EndKind, Ending};
use super::pods::{Exit, PodRecords, is_up};
use crate::history::{Event, FaultClass, FaultKind, Micros, Pod, PodState, ProcessEnd, StepKind};
use crate::index::{Fault, HistoryIndex, SECOND, Step};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

type Period = RangeInclusive<Micros>;

/// An exit can be recorded a moment before the fault that caused it.
const RECORDING_LAG: Micros = SECOND;
/// How long a kubelet may take to report after its node was started, or to mount a changed Secret or ConfigMap.
const LONG_KUBELET_LAG: Micros = 120 * SECOND;
/// A removed member can exit this long before the recorded membership shows its removal.
const MEMBERSHIP_LAG: Micros = 5 * SECOND;

/// The kinds of exit that a fault or a step can explain. Each variant also explains all that the variants above it do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Reach {
    /// A signal to etcd, or a failed probe of a member that had no leader. Also the exit of a sidecar or of an etcd that had
    /// not served yet, unless it ran out of memory.
    Signal,
    /// Any failed probe.
    UpToProbe,
    /// An error after which etcd exits by itself.
    UpToOwnError,
    /// Any end of an etcd that had served, even if its pod reports a lack of memory.
    AnyEnd,
    /// A lack of memory in a sidecar, or in an etcd that had not served yet.
    AnyExit,
}

impl Reach {
    fn needed_for(exit: &Exit, ending: Option<Ending>) -> Self {
        match ending.map(|ending| ending.how) {
            None if exit.pod.ran_out_of_memory() => Self::AnyExit,
            None | Some(EndKind::Stopped | EndKind::FailedProbe { had_leader: false }) => Self::Signal,
            Some(EndKind::FailedProbe { had_leader: true }) => Self::UpToProbe,
            Some(EndKind::OwnError) => Self::UpToOwnError,
            Some(EndKind::OutOfMemory) => Self::AnyEnd,
        }
    }
}

pub(super) struct Excuses {
    by_faults: Vec<(Reach, Period)>,
    by_steps_and_removal: Vec<(Reach, Period)>,
}

impl Excuses {
    /// `member_pods` is the number of members, for a history that records no membership.
    pub fn of(history: &HistoryIndex, pod: &PodRecords, member_pods: usize) -> Self {
        let by_faults = history.faults.iter().flat_map(|fault| by_fault(history, pod, fault));
        let by_quorum = history.faults.iter().filter_map(|fault| by_lost_quorum(history, pod, fault, member_pods));
        let by_steps = history.steps.iter().filter_map(|step| by_step(history, pod, step));
        let by_removal = by_removal(history, pod).into_iter().map(|period| (Reach::AnyExit, period));
        Self {
            by_faults: by_faults.chain(by_quorum.map(|period| (Reach::UpToProbe, period))).collect(),
            by_steps_and_removal: by_steps.chain(by_removal).collect(),
        }
    }

    pub fn explain(&self, exit: &Exit, ending: Option<Ending>) -> bool {
        let needed = Reach::needed_for(exit, ending);
        let mut all = self.by_faults.iter().chain(&self.by_steps_and_removal);
        all.any(|(reach, period)| period.contains(&exit.at) && *reach >= needed)
    }

    /// Whether a fault could affect the member at this time.
    pub fn has_fault_at(&self, at: Micros) -> bool {
        self.by_faults.iter().any(|(_, period)| period.contains(&at))
    }
}

/// A fault that ends a member's process explains the exits until the member is back. Any other fault can make the
/// member give up or fail a liveness probe, but only until it has recovered.
fn by_fault(history: &HistoryIndex, pod: &PodRecords, fault: &Fault) -> Vec<(Reach, Period)> {
    let info = fault.kind.info();
    let from = fault.injected.saturating_sub(RECORDING_LAG);
    let released = fault.released().unwrap_or(Micros::MAX);
    let is_target = fault.targets(pod.name);
    let is_named =
        matches!(fault.kind, FaultKind::KillPod(name) | FaultKind::Stop(name) if pod.name.starts_with(name.as_str()));
    if is_named || (is_target && info.process_end != ProcessEnd::None) {
        // A member goes on serving while its eviction is refused.
        let is_drain = *fault.kind == FaultKind::Drain;
        let lag = if info.class == FaultClass::Node && !is_drain { LONG_KUBELET_LAG } else { KUBELET_LAG };
        let back = back_in_service(history, pod, fault.injected, released.saturating_add(lag));
        let reach = if is_drain { Reach::UpToProbe } else { Reach::AnyEnd };
        let Some(back) = back else { return vec![(reach, from..=released)] };
        // The member can be back long before the heal. The kubelet may still have to report the fault's signal, and the heal
        // of a damaged disk stops the member again.
        let last_signal = if info.class == FaultClass::Disk { released } else { back.saturating_add(KUBELET_LAG) };
        return vec![(reach, from..=back), (Reach::Signal, back..=last_signal.min(released))];
    }
    let reach = match fault.kind {
        FaultKind::LimitMemory | FaultKind::Unknown(_) if is_target => Reach::AnyExit,
        FaultKind::FillDisk | FaultKind::DiskErrors | FaultKind::ReadOnlyDisk if is_target => Reach::UpToOwnError,
        _ => Reach::UpToProbe,
    };
    let can_affect = match fault.kind {
        FaultKind::MoveLeader | FaultKind::Taint => false,
        // The fault does not name the other ends of the links that it cuts.
        FaultKind::PartialPartition => true,
        FaultKind::KillPod(name) | FaultKind::Stop(name) => !name.contains("operator"),
        _ => {
            is_target
                || (fault.members.is_empty() && info.class != FaultClass::Node)
                || info.class == FaultClass::Dns
                || holds_up_leader(history, fault)
        }
    };
    Vec::from_iter(can_affect.then(|| (reach, from..=end_of_recovery(history, pod, released))))
}

/// Whether the fault can slow a leader down without ending its leadership, which holds up the probes of every member.
fn holds_up_leader(history: &HistoryIndex, fault: &Fault) -> bool {
    use FaultKind::{Bandwidth, BlockLog, Delay, LimitCpu, LimitMemory, Loss, StallDisk};
    let polls = history.polls_until(fault.released().unwrap_or(Micros::MAX)).iter().rev();
    let mut during = polls.take_while(|poll| poll.at >= fault.injected.saturating_sub(RECORDING_LAG));
    matches!(fault.kind, Bandwidth | BlockLog | Delay | LimitCpu | LimitMemory | Loss | StallDisk)
        && during.any(|poll| fault.targets(poll.member) && poll.status.is_some_and(|status| status.leader == status.id))
}

/// A member may need long to find a leader after a fault, and a probe that failed until then may still be acted on.
fn end_of_recovery(history: &HistoryIndex, pod: &PodRecords, released: Micros) -> Micros {
    let is_created_later = pod.records.first().is_some_and(|(at, _)| *at > released.saturating_add(KUBELET_LAG));
    let recovered =
        if is_created_later { Some(released) } else { history.first_answer_with_leader(pod.name, released) };
    recovered.map_or(Micros::MAX, |at| at.saturating_add(KUBELET_LAG))
}

/// Returns when a member that was down between `from` and `until` was up again and answered. Returns `Micros::MAX` if
/// it never was, and `None` if it did not go down.
fn back_in_service(history: &HistoryIndex, pod: &PodRecords, from: Micros, until: Micros) -> Option<Micros> {
    let mut records = since_going_down(pod, from, until)?.iter();
    let Some((up, _)) = records.find(|(_, pod)| is_up(pod)) else { return Some(Micros::MAX) };
    Some(history.first_answer_with_leader(pod.name, *up).unwrap_or(Micros::MAX))
}

/// Returns the pod's records from the first that shows it stopped or restarted, if that is between `from` and `until`.
/// If the pod was already down at `from`, returns all its later records.
fn since_going_down<'r, 'a>(pod: &'r PodRecords<'a>, from: Micros, until: Micros) -> Option<&'r [(Micros, &'a Pod)]> {
    let (before, after) = pod.split_at(from);
    if before.is_some_and(|before| !before.state.is_running()) {
        return Some(after);
    }
    let is_down = |pod: &Pod| !pod.state.is_running() || before.is_none_or(|before| before.restarts != pod.restarts);
    let first = after.iter().take_while(|(at, _)| *at <= until).position(|(_, pod)| is_down(pod))?;
    Some(&after[first..])
}

/// If faults act on half the voters or more once this one is injected, any member can fail a liveness probe that needs
/// a quorum.
fn by_lost_quorum(history: &HistoryIndex, pod: &PodRecords, fault: &Fault, member_pods: usize) -> Option<Period> {
    // A killed member is still down for a while after its fault has released it.
    let end_of = |fault: &Fault| fault.released().map_or(Micros::MAX, |at| at.saturating_add(KUBELET_LAG));
    let is_down = |member: &String, other: &Fault| {
        let last_poll = history.polls_until(fault.injected).iter().rfind(|poll| poll.member == member);
        let has_released = other.released().is_some_and(|at| at < fault.injected);
        !has_released || (fault.injected <= end_of(other) && last_poll.is_some_and(|poll| poll.status.is_none()))
    };
    let earlier =
        history.faults.iter().filter(|other| other.injected <= fault.injected && *other.kind != FaultKind::MoveLeader);
    let down: BTreeSet<&String> =
        earlier.flat_map(|other| other.members.iter().filter(move |member| is_down(member, other))).collect();
    let voters = history.voters_at(fault.injected);
    // A member goes on naming its leader for up to two election timeouts.
    let noticed = fault.injected.saturating_add(history.election_timeout().saturating_mul(2));
    let released = fault.released().map_or(Micros::MAX, |at| at.max(noticed));
    (!fault.members.is_empty() && 2 * down.len() >= voters.unwrap_or(member_pods))
        .then(|| fault.injected..=end_of_recovery(history, pod, released))
}

/// A step that can stop members explains their exits while it runs. The target may act after the step has ended, so the
/// step also explains the next time that a pod goes down, until that pod is up again or gone.
fn by_step(history: &HistoryIndex, pod: &PodRecords, step: &Step) -> Option<(Reach, Period)> {
    let (reach, lag) = match StepKind::of(step.text) {
        kind if kind.stops_every_member() => (Reach::UpToProbe, Micros::MAX),
        StepKind::Upgrade => (Reach::UpToProbe, Micros::MAX),
        // A member's data may be replaced before the member is stopped.
        StepKind::Restore => (Reach::UpToOwnError, KUBELET_LAG),
        StepKind::Delete => (Reach::Signal, KUBELET_LAG),
        StepKind::RemoveMember | StepKind::StartCluster => (Reach::UpToProbe, 0),
        // A cluster of one or two voters loses its quorum until a new voter has started.
        StepKind::Scale if history.voters_at(step.started).is_some_and(|voters| voters <= 2) => {
            (Reach::UpToProbe, LONG_KUBELET_LAG)
        }
        StepKind::Other(key) => match &*key {
            "certificates" | "release" => (Reach::UpToProbe, LONG_KUBELET_LAG),
            "apply" | "patch" | "run" => (Reach::Signal, LONG_KUBELET_LAG),
            "force-new-cluster" => (Reach::UpToProbe, KUBELET_LAG),
            _ => return None,
        },
        _ => return None,
    };
    let ended = step.ended.map_or(Micros::MAX, |(at, _)| at);
    let (existing, _) = pod.split_at(step.started);
    let settled =
        existing.and_then(|_| since_going_down(pod, step.started, ended.saturating_add(lag))).map(|records| {
            let settled = records.iter().find(|(_, pod)| is_up(pod) || pod.state == PodState::Gone);
            settled.map_or(Micros::MAX, |(at, _)| *at)
        });
    Some((reach, step.started..=settled.unwrap_or(0).max(ended)))
}

/// A member that is no longer in the membership is meant to exit. An operator also removes a member because it has
/// crashed, so an exit just before the removal is explained only if a step asked for fewer members.
fn by_removal(history: &HistoryIndex, pod: &PodRecords) -> Vec<Period> {
    let mut periods = Vec::new();
    let mut was_listed = false;
    for record in &history.observations {
        let Event::Membership { members } = &record.event else { continue };
        let is_listed = members.iter().any(|peer| peer.name == pod.name);
        if was_listed && !is_listed {
            let mut earlier_steps = history.steps.iter().filter(|step| step.started <= record.at);
            let was_asked =
                earlier_steps.any(|step| matches!(StepKind::of(step.text), StepKind::Scale | StepKind::RemoveMember));
            let from = if was_asked { record.at.saturating_sub(MEMBERSHIP_LAG) } else { record.at };
            periods.push(from..=Micros::MAX);
        } else if is_listed
            && !was_listed
            && let Some(last) = periods.last_mut()
        {
            *last = *last.start()..=record.at;
        }
        was_listed = is_listed;
    }
    periods
}
