//! Which steps can go without making a failure unfair.
//!
//! A safety check holds whatever is done to the cluster. An expectation or a budget does not: with its `heal` or its
//! `scale` taken away it fails too, and then shows nothing.

use quorate_spec::{Expect, Heal, LabKind, Plan, Step, ineffective_heals};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// It lasts until it is healed.
    Fault,
    Heal(Heal),
    Wait,
    /// It changes nothing.
    Look,
    /// It is over by the next step.
    Passing,
    /// Later steps may count on it.
    Change,
}

fn role(step: &Step) -> Role {
    match step {
        Step::Heal(which) => Role::Heal(*which),
        Step::Wait(_) => Role::Wait,
        Step::Kill(_) | Step::KillProcess(_) | Step::Pause(_) | Step::KillPod(_) | Step::Stop(_) => Role::Fault,
        Step::Partition(_) | Step::Loss(_) | Step::Delay(_) | Step::Bandwidth(_) => Role::Fault,
        Step::Corefile(_) | Step::DnsFault(_) | Step::Unpublish(_) | Step::Operator(_) => Role::Fault,
        Step::Wipe(_) | Step::Corrupt(_) | Step::FillDisk(_) | Step::StallDisk(_) => Role::Fault,
        Step::StopNode(_) | Step::CutNode(_) | Step::Drain(_) | Step::Taint(_) => Role::Fault,
        Step::Firewall(_) | Step::Withdraw(_) => Role::Fault,
        Step::Certificate(issue) if !issue.lasting => Role::Fault,
        Step::Restart(_) | Step::MoveLeader(_) | Step::RestartNode(_) | Step::PowerCut(_) => Role::Passing,
        Step::RollNodes(_) | Step::Defragment(_) => Role::Passing,
        Step::Expect(_) | Step::Get(_) => Role::Look,
        _ if step.route().is_some_and(|route| route.give_up_after.is_some()) => Role::Passing,
        _ => Role::Change,
    }
}

/// What failed.
#[derive(Clone, Copy)]
pub(super) enum Broken {
    Safety,
    /// An index into the steps, with those of `before`.
    Step(usize),
    /// The set-up, a budget, or the rate of writes.
    Run,
}

/// What the failure takes for granted.
#[derive(Clone, Copy, Default)]
struct Rests {
    on_faults: bool,
    on_changes: bool,
    on_waits: bool,
    on_size: bool,
}

fn rests(expect: &Expect, members: usize) -> Rests {
    let only = |owed: &[&str]| expect.conditions().iter().all(|condition| owed.contains(&condition.kind().name()));
    let denies = [expect.quorum, expect.same_cluster, expect.same_data, expect.spread, expect.true_status]
        .contains(&Some(false));
    let always = ["recovered", "same-cluster", "same-data", "true-status", "leftovers"];
    let of_any_cluster = [&always[..], &["quorum", "spread"]].concat();
    let of_a_whole_one =
        [&of_any_cluster[..], &["healthy-members", "members", "learners", "version", "tls", "served"]].concat();
    Rests {
        on_faults: denies || !only(&of_a_whole_one) || expect.healthy_members.is_some_and(|count| count < members),
        on_changes: denies || !only(&of_any_cluster),
        on_waits: expect.within.is_none(),
        on_size: denies || !only(&always),
    }
}

pub(super) struct Fairness {
    /// Those of the first scenario, with those of `before`.
    steps: Vec<Step>,
    lab: LabKind,
    broken: Broken,
    rests: Rests,
}

impl Fairness {
    pub fn of(plan: &Plan, broken: Broken) -> Self {
        let steps = Vec::from_iter(plan.before.iter().chain(&plan.steps).map(|planned| &planned.step));
        let rests = match broken {
            Broken::Safety => Rests::default(),
            Broken::Run => Rests { on_size: true, ..Rests::default() },
            Broken::Step(index) => match steps[index] {
                Step::Expect(expect) => rests(expect, plan.scenario.etcd.members),
                step => {
                    let on_faults =
                        step.route().is_some_and(|route| route.error.is_some()) || matches!(step, Step::Exec(_));
                    Rests { on_faults, on_changes: true, on_waits: true, on_size: true }
                }
            },
        };
        Self { steps: steps.into_iter().cloned().collect(), lab: plan.scenario.lab, broken, rests }
    }

    pub fn role(&self, index: usize) -> Role {
        role(&self.steps[index])
    }

    /// Returns the places in `kept` of the heals that have nothing to heal if only those steps are run.
    pub fn ineffective_heals(&self, kept: &[usize]) -> Vec<usize> {
        ineffective_heals(kept.iter().map(|index| &self.steps[*index]), self.lab)
    }

    pub fn may_shorten_waits(&self) -> bool {
        !self.rests.on_waits
    }

    pub fn may_resize(&self) -> bool {
        !self.rests.on_size
    }

    /// The faults that are open before the step at `index`, where only those in `kept` are run.
    fn open(&self, kept: impl IntoIterator<Item = usize>, index: usize) -> Vec<usize> {
        let mut open = Vec::new();
        for earlier in kept.into_iter().take_while(|earlier| *earlier < index) {
            match self.role(earlier) {
                Role::Fault => open.push(earlier),
                Role::Heal(Heal::All) => open.clear(),
                Role::Heal(Heal::Last) => _ = open.pop(),
                _ => {}
            }
        }
        open
    }

    /// Whether the failure takes the step at `index` for granted.
    pub fn needs(&self, index: usize) -> bool {
        match self.role(index) {
            Role::Change => self.rests.on_changes,
            Role::Wait => self.rests.on_waits,
            Role::Look | Role::Passing | Role::Heal(_) => false,
            Role::Fault => self.rests.on_faults && self.open(0.., self.end()).contains(&index),
        }
    }

    /// How many steps come before the failure.
    fn end(&self) -> usize {
        if let Broken::Step(index) = self.broken { index } else { self.steps.len() }
    }

    /// `kept` is in order.
    pub fn allows(&self, kept: &[usize]) -> bool {
        let end = match self.broken {
            Broken::Safety => return true,
            Broken::Step(index) if !kept.contains(&index) => return false,
            Broken::Step(_) | Broken::Run => self.end(),
        };
        let is_no_worse = |index: usize| {
            let (now, at_first) = (self.open(kept.iter().copied(), index), self.open(0.., index));
            now.iter().all(|fault| at_first.contains(fault))
        };
        kept.iter().copied().filter(|index| *index < end).chain([end]).all(is_no_worse)
            && (0..end).all(|index| kept.contains(&index) || !self.needs(index))
    }
}
