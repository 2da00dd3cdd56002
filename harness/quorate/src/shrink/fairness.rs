//! Decides which steps can be removed without making a failure unfair. A failure is unfair if a correct system would
//! fail in the same way.
//!
//! A safety check must hold whatever is done to the cluster, so any step can be removed. An expectation or a budget is
//! different: it also fails if a `heal` or a `scale` that it relies on is removed, and such a failure shows no bug.

use quorate_spec::{Condition, Effect, Expect, Heal, LabKind, Plan, Step, ineffective_heals};

/// What failed in the original scenario.
#[derive(Clone, Copy)]
pub(super) enum FailureKind {
    SafetyCheck,
    /// The step at this index, counting the steps of `before`.
    Step(usize),
    /// The set-up, a budget, or the rate of writes.
    WholeRun,
}

/// The parts of the scenario that must stay for the failure to be a fair one.
#[derive(Clone, Copy, Default)]
struct Preconditions {
    /// The faults that were open at the time of the failure.
    open_faults: bool,
    /// The steps with a permanent effect, such as `scale`.
    changes: bool,
    waits: bool,
    member_count: bool,
}

/// How much of the scenario a condition depends on. Each variant includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    Nothing,
    MemberCount,
    Changes,
    OpenFaults,
}

fn dependence_of(condition: Condition, members: usize) -> Dependence {
    match condition {
        // A condition that expects something to be wrong depends on whatever made it wrong.
        Condition::Quorum(false)
        | Condition::SameCluster(false)
        | Condition::SameData(false)
        | Condition::Spread(false)
        | Condition::Service(false)
        | Condition::TrueStatus(false) => Dependence::OpenFaults,
        Condition::HealthyMembers(count) if count < members => Dependence::OpenFaults,

        Condition::Recovered(_)
        | Condition::SameCluster(true)
        | Condition::SameData(true)
        | Condition::Service(true)
        | Condition::TrueStatus(true)
        | Condition::Leftovers(_) => Dependence::Nothing,
        Condition::Quorum(true) | Condition::Spread(true) => Dependence::MemberCount,
        Condition::HealthyMembers(_)
        | Condition::Members(_)
        | Condition::Learners(_)
        | Condition::Version(_)
        | Condition::Tls(_)
        | Condition::Served(_) => Dependence::Changes,
        Condition::Nodes(_)
        | Condition::Replaced(_)
        | Condition::Faultless(_)
        | Condition::Alarm(_)
        | Condition::Dns(_)
        | Condition::Log(_)
        | Condition::Pod(_)
        | Condition::Watch(_)
        | Condition::Lease(_)
        | Condition::Apiserver(_)
        | Condition::Object(_) => Dependence::OpenFaults,
    }
}

impl Preconditions {
    fn of_expectation(expect: &Expect, members: usize) -> Self {
        let each = expect.conditions().into_iter().map(|condition| dependence_of(condition, members));
        let dependence = each.max().unwrap_or(Dependence::Nothing);
        Self {
            open_faults: dependence >= Dependence::OpenFaults,
            changes: dependence >= Dependence::Changes,
            waits: expect.within.is_none(),
            member_count: dependence >= Dependence::MemberCount,
        }
    }

    fn of_step(step: &Step, plan: &Plan) -> Self {
        if let Step::Expect(expect) = step {
            return Self::of_expectation(expect, plan.scenario.etcd.members);
        }
        let expects_error = step.info(plan.scenario.lab).route.is_some_and(|route| route.error.is_some());
        // A command can check anything, including the effect of a fault.
        let open_faults = expects_error || matches!(step, Step::Exec(_));
        Self { open_faults, changes: true, waits: true, member_count: true }
    }
}

/// Every step index here refers to the original scenario, and counts the steps of `before`. A `kept` argument lists
/// the indices of the steps that a smaller scenario keeps, in order.
pub(super) struct Fairness {
    steps: Vec<Step>,
    lab: LabKind,
    failure: FailureKind,
    preconditions: Preconditions,
}

impl Fairness {
    pub fn of(plan: &Plan, failure: FailureKind) -> Self {
        let steps = Vec::from_iter(plan.all_steps().map(|planned| planned.step.clone()));
        let preconditions = match failure {
            FailureKind::SafetyCheck => Preconditions::default(),
            FailureKind::WholeRun => Preconditions { member_count: true, ..Preconditions::default() },
            FailureKind::Step(index) => Preconditions::of_step(&steps[index], plan),
        };
        Self { steps, lab: plan.scenario.lab, failure, preconditions }
    }

    pub fn effect(&self, index: usize) -> Effect {
        self.steps[index].info(self.lab).effect
    }

    /// Returns the positions in `kept` of the heals that would have nothing to heal.
    pub fn ineffective_heals(&self, kept: &[usize]) -> Vec<usize> {
        ineffective_heals(kept.iter().map(|index| &self.steps[*index]), self.lab)
    }

    pub fn may_shorten_waits(&self) -> bool {
        !self.preconditions.waits
    }

    pub fn may_remove_members(&self) -> bool {
        !self.preconditions.member_count
    }

    /// True if removing the step would make the failure unfair.
    pub fn must_keep(&self, index: usize) -> bool {
        match self.effect(index) {
            Effect::Permanent => self.preconditions.changes,
            Effect::Wait => self.preconditions.waits,
            Effect::None | Effect::Heal(_) => false,
            // A brief fault is never open. A condition such as `log` can still depend on it, if the fault leaves
            // damaged data behind, or if no open fault could explain the condition.
            Effect::Brief => {
                let end = self.steps_before_failure();
                let damages_data = matches!(
                    self.steps[index],
                    Step::Wipe(_) | Step::Corrupt(_) | Step::Truncate(_) | Step::TearWal(_) | Step::PowerCut(_)
                );
                self.preconditions.open_faults && index < end && (damages_data || self.open_faults(0.., end).is_empty())
            }
            Effect::UntilHealed => {
                self.preconditions.open_faults && self.open_faults(0.., self.steps_before_failure()).contains(&index)
            }
        }
    }

    /// True if a scenario with only the `kept` steps is a fair test: it has every step that the failure depends on, and
    /// no fault stays open for longer than in the original.
    pub fn allows(&self, kept: &[usize]) -> bool {
        let end = match self.failure {
            FailureKind::SafetyCheck => return true,
            FailureKind::Step(index) if !kept.contains(&index) => return false,
            FailureKind::Step(_) | FailureKind::WholeRun => self.steps_before_failure(),
        };
        let has_no_extra_fault_at = |index: usize| {
            let originally_open = self.open_faults(0.., index);
            self.open_faults(kept.iter().copied(), index).iter().all(|fault| originally_open.contains(fault))
        };
        let mut steps_up_to_failure = kept.iter().copied().filter(|index| *index < end).chain([end]);
        // A member that has lost synced writes need not come back, so the step that removes it must stay.
        let is_kept = |is_it: fn(&Step) -> bool| kept.iter().any(|index| is_it(&self.steps[*index]));
        let loses_synced_writes = is_kept(|step| matches!(step, Step::Truncate(_) | Step::TearWal(_)))
            || (is_kept(|step| matches!(step, Step::IgnoreSyncs(_)))
                && is_kept(|step| matches!(step, Step::PowerCut(_))));
        let lacks_removal = |index: usize| matches!(self.steps[index], Step::RemoveMember(_)) && !kept.contains(&index);
        steps_up_to_failure.all(has_no_extra_fault_at)
            && !(loses_synced_writes && (0..end).any(lacks_removal))
            && (0..end).all(|index| kept.contains(&index) || !self.must_keep(index))
    }

    /// Returns the steps whose faults are open when the step at `index` starts, if only the `kept` steps run.
    fn open_faults(&self, kept: impl IntoIterator<Item = usize>, index: usize) -> Vec<usize> {
        let mut open = Vec::new();
        for earlier in kept.into_iter().take_while(|earlier| *earlier < index) {
            match self.effect(earlier) {
                Effect::UntilHealed => open.push(earlier),
                Effect::Heal(Heal::All) => open.clear(),
                Effect::Heal(Heal::Last) => _ = open.pop(),
                Effect::None | Effect::Wait | Effect::Brief | Effect::Permanent => {}
            }
        }
        open
    }

    fn steps_before_failure(&self) -> usize {
        if let FailureKind::Step(index) = self.failure { index } else { self.steps.len() }
    }
}
