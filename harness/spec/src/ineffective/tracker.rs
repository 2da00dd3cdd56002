//! Steps that can never do or test anything after the steps that come before them.

use super::Ineffective;
use crate::model::{Capability, ClusterChange, Effect, Heal, LabKind, Plan, PodExpectation, PodState, Step, StepInfo};

/// Counts the steps after which a `heal` is accepted.
///
/// Some of those steps leave nothing to undo, such as `restart`, or `wipe` on Kubernetes. They still count, so that the
/// same list of steps is valid in every lab.
#[derive(Default)]
struct HealableSteps {
    unhealed: usize,
}

impl HealableSteps {
    /// Counts the next step. Returns true if that step is a `heal` with nothing to heal.
    fn advance(&mut self, step: &StepInfo) -> bool {
        let unhealed = self.unhealed;
        let Effect::Heal(which) = step.effect else {
            let is_disturbing_call = step.route.is_some_and(|route| route.give_up_after.is_some());
            if step.is_fault || is_disturbing_call {
                self.unhealed += 1;
            }
            return false;
        };
        self.unhealed = match which {
            Heal::All => 0,
            Heal::Last => unhealed.saturating_sub(1),
        };
        unhealed == 0
    }
}

/// Returns the index of each `heal` that has nothing to heal.
pub fn ineffective_heals<'a>(steps: impl IntoIterator<Item = &'a Step>, lab: LabKind) -> Vec<usize> {
    let mut healable = HealableSteps::default();
    let ineffective = steps.into_iter().enumerate().filter(|(_, step)| healable.advance(&step.info(lab)));
    ineffective.map(|(index, _)| index).collect()
}

/// Follows a scenario's steps in order, starting with the first step in `before`, and says which steps are ineffective.
pub struct EffectTracker {
    lab: LabKind,
    healable: HealableSteps,
    /// How many steps of `before` are still to come.
    remaining_in_before: usize,
    has_removed_member: bool,
    /// The size of the cluster. `None` once a step other than `scale` may have changed the size.
    size: Option<usize>,
    /// The release of etcd. `None` if the scenario names none, or once a step other than `upgrade` may have changed it.
    version: Option<String>,
}

impl EffectTracker {
    pub fn new(plan: &Plan) -> Self {
        let scenario = &plan.scenario;
        Self {
            lab: scenario.lab,
            healable: HealableSteps::default(),
            remaining_in_before: plan.before.len(),
            has_removed_member: false,
            size: Some(scenario.etcd.members),
            version: scenario.etcd.version.clone(),
        }
    }

    /// Moves on to the next step. Returns why that step can never do or test anything, or `None` if it may.
    pub fn advance(&mut self, step: &Step) -> Option<Ineffective> {
        let info = step.info(self.lab);
        let found = if self.healable.advance(&info) {
            let message = "no fault is open, so there is nothing to heal; put `heal` after a fault, or remove it";
            Some(Ineffective::at("", message))
        } else {
            super::step::find(step, &info).or_else(|| self.find_given_earlier_steps(step, &info))
        };
        self.record(&info);
        found
    }

    fn find_given_earlier_steps(&self, step: &Step, info: &StepInfo) -> Option<Ineffective> {
        if let Step::Expect(expect) = step {
            return self.find_impossible_pod_state(expect.pod.as_ref()?);
        }
        let message = if matches!(step, Step::MoveLeader(_)) && self.size == Some(1) {
            "the only member already leads; add members".to_owned()
        } else if let ClusterChange::ScalesTo(size) = info.cluster_change
            && self.size == Some(size)
        {
            format!("the cluster's size is already {size}; scale to another size")
        } else if let ClusterChange::UpgradesTo(version) = info.cluster_change
            && self.version.as_deref() == Some(version)
        {
            format!("the cluster already runs etcd {version}; upgrade to another release")
        } else {
            return None;
        };
        Some(Ineffective::at("", message))
    }

    fn find_impossible_pod_state(&self, pod: &PodExpectation) -> Option<Ineffective> {
        let can_occur = match pod.state {
            _ if self.lab.can(Capability::KubeApi) => true,
            PodState::Running | PodState::Exited => true,
            PodState::Pending => self.remaining_in_before > 0,
            PodState::Gone => self.has_removed_member || pod.name.is_some(),
            PodState::Ready | PodState::Crashing | PodState::Terminating => false,
        };
        let message = format!(
            "in the containers lab no pod can be `{}` at this step; expect `Running` or `Exited`, or use `lab: kind`",
            pod.state
        );
        (!can_occur).then(|| Ineffective::at("expect.pod.state", message))
    }

    fn record(&mut self, info: &StepInfo) {
        self.remaining_in_before = self.remaining_in_before.saturating_sub(1);
        match info.cluster_change {
            ClusterChange::None => {}
            ClusterChange::ScalesTo(size) => self.size = Some(size),
            ClusterChange::UpgradesTo(version) => self.version = Some(version.to_owned()),
            ClusterChange::AddsMember => self.size = None,
            ClusterChange::RemovesMembers => {
                self.size = None;
                self.has_removed_member = true;
            }
            ClusterChange::Unknown => {
                self.size = None;
                self.version = None;
            }
        }
    }
}
