//! Finds the parts of a valid scenario that can never do or test anything.
//!
//! Such a scenario still loads, but a pass would mean nothing, so its run is inconclusive. A part that merely might
//! have no effect, such as `move-leader: etcd-0`, is not reported.

mod overrides;
mod set_up;
mod step;
mod tracker;

pub(crate) use overrides::mark_unused_overrides;
pub use tracker::{EffectTracker, ineffective_heals};

use crate::model::{Plan, ScenarioYaml, Step};
use crate::problem::Problem;
use crate::yaml::{Node, Source};
use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};

/// Why one part of a scenario can never do or test anything.
#[derive(Clone, Debug)]
pub struct Ineffective {
    /// The dotted path of the key whose line is reported. It is empty if the whole step is ineffective.
    path: String,
    pub message: String,
}

impl Ineffective {
    fn at(path: &str, message: impl Into<String>) -> Self {
        Self { path: path.to_owned(), message: message.into() }
    }
}

/// Identifies the same step in all cases of a file. The step's number cannot be used for this, because a value such as
/// `$(fault)` can expand to a different number of steps in each case.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct StepId {
    line: usize,
    kind: Discriminant<Step>,
    /// Counts the steps of this kind on this line, from 1.
    occurrence: usize,
}

struct AssessedStep<'a> {
    id: StepId,
    step: &'a Step,
    node: &'a Node,
    ineffective: Option<Ineffective>,
}

fn assess_steps(plan: &Plan) -> Vec<AssessedStep<'_>> {
    let mut tracker = EffectTracker::new(plan);
    let mut occurrences = HashMap::new();
    let mut assessed = Vec::new();
    for (planned, node) in plan.all_steps().zip(plan.yaml.all_steps()) {
        let step = &planned.step;
        let kind = discriminant(step);
        let occurrence = occurrences.entry((node.line, kind)).or_insert(0_usize);
        *occurrence += 1;
        let id = StepId { line: node.line, kind, occurrence: *occurrence };
        assessed.push(AssessedStep { id, step, node, ineffective: tracker.advance(step) });
    }
    assessed
}

/// Records the ineffective parts of each plan. `plans` are all plans of one file, and `steps_source` is the file with
/// their steps.
pub(crate) fn mark_ineffective_parts(plans: &mut [Plan], steps_source: &Source) {
    // A plan that is skipped is not assessed, because it may have placeholders for values that the plan's target does
    // not define.
    let will_run = |plan: &Plan| plan.skip().is_none();
    let steps = plans.iter().filter(|plan| will_run(plan)).flat_map(assess_steps);
    let effective: HashSet<StepId> = steps.filter(|step| step.ineffective.is_none()).map(|step| step.id).collect();
    for plan in plans.iter_mut().filter(|plan| will_run(plan)) {
        plan.ineffective = find(plan, steps_source, &effective);
    }
}

/// Returns the plan's ineffective parts. `effective` has the steps that do something in at least one case of the file.
fn find(plan: &Plan, steps_source: &Source, effective: &HashSet<StepId>) -> Vec<Problem> {
    let ScenarioYaml { set_up, steps, .. } = &*plan.yaml;
    let mut found = Vec::new();
    for part in set_up::find(plan) {
        found.push(Problem::new(&plan.source.to_string(), set_up.line_of(&part.path), part.message));
    }

    for AssessedStep { id, step, node, ineffective } in assess_steps(plan) {
        let Some(part) = ineffective else { continue };
        // One case may be a control, which leaves out the fault, the wait or the change that the other cases have. The
        // step then does nothing in that case, which is allowed.
        let may_be_control = matches!(step, Step::Heal(_) | Step::Wait(_) | Step::Scale(_) | Step::Upgrade(_));
        let is_control = may_be_control && effective.contains(&id);
        if !is_control {
            found.push(Problem::new(&steps_source.to_string(), node.line_of(&part.path), part.message));
        }
    }

    if let Some(first) = steps.first()
        && found.is_empty()
        && let Some(message) = set_up::why_nothing_is_tested(plan)
    {
        found.push(Problem::new(&steps_source.to_string(), first.line, message));
    }
    found
}
