//! Compares the client Service's endpoints with the members that served.

use crate::causes::{Evidence, WrongEndpoints, WrongEndpointsKind};
use crate::history::{Event, FaultClass, FaultKind, Isolation, Micros, Pod, PodState, Record, Role};
use crate::index::{Fault, HistoryIndex, SECOND, seconds};
use crate::judgement::{Check, CheckKind};
use crate::measures::{Measured, SERVICE_OUTAGE, ServingMembers, Writes};
use std::collections::BTreeMap;

/// Endpoints follow pods with a delay, so they count as wrong only after this long.
const SETTLING_TIME: Micros = 2 * SECOND;
/// How many times the endpoints are examined in a period.
const SAMPLES: u64 = 100;
/// The workload writes far more often than this, so a cluster that commits has a write this close to any moment.
const WRITE_WITHIN: Micros = SECOND / 4;

/// The time in which a check failed because of the Service.
pub(super) struct FailedPeriod {
    from: Micros,
    to: Micros,
    /// How much of the period wrong endpoints must cover to explain the failure.
    needed: Micros,
}

impl FailedPeriod {
    /// Returns `None` if the failed check is not about the Service. `evidence` must already have its members.
    pub fn of(history: &HistoryIndex, measured: &Measured, evidence: &Evidence, check: &Check) -> Option<Self> {
        if check.measure.as_deref() == Some(SERVICE_OUTAGE) {
            return FailedPeriod::of_budget(history, measured, check);
        }
        let mut ends = history.steps.iter().filter_map(|step| step.ended);
        let (to, _) = ends.find(|(ended, _)| check.at == Some(seconds(*ended)))?;
        let from = to.checked_sub(SETTLING_TIME)?;
        is_about_service(check, evidence).then_some(FailedPeriod { from, to, needed: SETTLING_TIME })
    }

    fn of_budget(history: &HistoryIndex, measured: &Measured, check: &Check) -> Option<Self> {
        let outage = measured.readings(SERVICE_OUTAGE)?.iter().find(|outage| check.at == Some(seconds(outage.to)))?;
        let excess = outage.seconds - history.header.budgets.get(SERVICE_OUTAGE)?;
        // A part of the outage explains the failure if it is the larger part, or if the rest is within the budget.
        let needed = (excess.min(outage.seconds / 2.0) * SECOND as f64) as Micros;
        Some(FailedPeriod { from: outage.from, to: outage.to, needed: needed.max(SETTLING_TIME) })
    }
}

/// Whether a step's failure is about the Service. If a member does not serve, that is the likelier reason for a failed
/// set-up.
fn is_about_service(check: &Check, evidence: &Evidence) -> bool {
    check.is(CheckKind::Service)
        || (check.is(CheckKind::SetUp) && (evidence.is_healthy() || check.summary.contains("Service")))
}

/// Returns what was wrong with the endpoints for long enough to explain the failure, the longest first.
pub(super) fn wrong_during(
    history: &HistoryIndex,
    serving: &ServingMembers,
    voters: usize,
    period: &FailedPeriod,
) -> Vec<WrongEndpoints> {
    let writes = Writes::of(history);
    let interval = (period.to - period.from) / SAMPLES;
    let mut records = history.observations.iter().peekable();
    let mut state = KubernetesState::default();
    let mut durations: BTreeMap<(&str, WrongEndpointsKind, &str), Micros> = BTreeMap::new();
    for at in (1..=SAMPLES).map(|sample| period.from + sample * interval) {
        while let Some(record) = records.next_if(|record| record.at <= at) {
            state.update(record);
        }
        let members = Vec::from_iter(serving.period_at(at).members.iter().copied());
        // While the cluster is down, no endpoints could help a client.
        if let Some((service, ready)) = state.endpoints
            && members.len() > voters / 2
            && may_be_committing(history, &writes, at)
        {
            let wrong = if ready.is_empty() {
                state.omitted(&members)
            } else {
                state.wrongly_listed(history, ready, &members, at)
            };
            for (kind, pod) in wrong {
                *durations.entry((service, kind, pod)).or_default() += interval;
            }
        }
    }
    let mut lasting = Vec::from_iter(durations.into_iter().filter(|(_, duration)| *duration >= period.needed));
    lasting.sort_by_key(|(_, duration)| std::cmp::Reverse(*duration));
    let mut found: Vec<WrongEndpoints> = Vec::new();
    for ((service, kind, pod), _) in lasting {
        match found.iter_mut().find(|known| known.kind == kind) {
            Some(known) => known.pods.push(pod.to_owned()),
            None => found.push(WrongEndpoints { service: service.to_owned(), kind, pods: vec![pod.to_owned()] }),
        }
    }
    found
}

/// False if the workload's calls to members show an outage at this time. The members' statuses are not enough, because
/// followers go on naming a dead leader for a while.
fn may_be_committing(history: &HistoryIndex, writes: &Writes, at: Micros) -> bool {
    let has_workload = history.workload.is_some_and(|workload| (workload.started..=workload.stopped).contains(&at));
    let first = history.answers.partition_point(|answer| answer.at < at.saturating_sub(WRITE_WITHIN));
    let mut near = history.answers[first..].iter().take_while(|answer| answer.at <= at.saturating_add(WRITE_WITHIN));
    !has_workload || near.any(|answer| !answer.through_service && writes.includes(answer))
}

/// The latest records of the Service and the pods.
#[derive(Default)]
struct KubernetesState<'a> {
    /// The Service's name, and its ready pods.
    endpoints: Option<(&'a str, &'a [String])>,
    pods: BTreeMap<&'a str, &'a Pod>,
}

impl<'a> KubernetesState<'a> {
    fn update(&mut self, record: &'a Record) {
        match &record.event {
            Event::ServiceEndpoints { service, ready } => self.endpoints = Some((service, ready)),
            Event::Pod(pod) => _ = self.pods.insert(&pod.name, pod),
            _ => {}
        }
    }

    /// Says why a Service with no endpoints lists none of the members that serve.
    fn omitted(&self, serving: &[&'a str]) -> Vec<(WrongEndpointsKind, &'a str)> {
        let in_state = |state: PodState, kind: WrongEndpointsKind| {
            let members = serving.iter().filter(|member| self.pods.get(**member).is_some_and(|pod| pod.state == state));
            Vec::from_iter(members.map(|member| (kind, *member)))
        };
        let ready = in_state(PodState::Ready, WrongEndpointsKind::OmitsReadyMember);
        if ready.is_empty() { in_state(PodState::Running, WrongEndpointsKind::NoMemberIsReady) } else { ready }
    }

    /// Says why each listed pod that does not serve is listed.
    fn wrongly_listed(
        &self,
        history: &HistoryIndex,
        ready: &'a [String],
        serving: &[&str],
        at: Micros,
    ) -> Vec<(WrongEndpointsKind, &'a str)> {
        let kind_of = |pod: &Pod| {
            let is_active =
                |fault: &&Fault| fault.is_active(at) && (fault.members.is_empty() || fault.targets(&pod.name));
            let mut faults = history.faults.iter().filter(is_active);
            if pod.role != Role::Member {
                Some(WrongEndpointsKind::ListsOtherPod)
            } else if faults
                .clone()
                .any(|fault| matches!(fault.kind, FaultKind::PartitionClients | FaultKind::Firewall))
            {
                // The member may serve, and only Quorate's polls be blocked.
                None
            } else if faults.any(|fault| fault.targets(&pod.name) && silences_kubelet(fault, pod, history)) {
                Some(WrongEndpointsKind::ListsMemberOnUnreachableNode)
            } else {
                match pod.state {
                    PodState::Ready => Some(WrongEndpointsKind::ListsFalselyReadyMember),
                    PodState::Running | PodState::Pending | PodState::Crashing | PodState::Terminating => {
                        Some(WrongEndpointsKind::ListsUnreadyMember)
                    }
                    // The lab marks a pod that it killed as `Exited` before Kubernetes knows, so it may still be Ready.
                    PodState::Exited | PodState::Gone => None,
                }
            }
        };
        let not_serving = ready.iter().map(String::as_str).filter(|name| !serving.contains(name));
        not_serving.filter_map(|name| Some((kind_of(self.pods.get(name)?)?, name))).collect()
    }
}

/// Whether the fault stopped or cut off the node that this pod is on. A replacement with the same name may be on
/// another node.
fn silences_kubelet(fault: &Fault, pod: &Pod, history: &HistoryIndex) -> bool {
    let info = fault.kind.info();
    let takes_node =
        *fault.kind == FaultKind::LoseNode || (info.class == FaultClass::Node && info.isolation != Isolation::None);
    let node_at_fault = || {
        history.observations_between(0, fault.injected).iter().rev().find_map(|record| match &record.event {
            Event::Pod(earlier) if earlier.name == pod.name => earlier.node.as_ref(),
            _ => None,
        })
    };
    takes_node && node_at_fault() == pod.node.as_ref()
}
