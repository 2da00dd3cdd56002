//! Finds the parts of a valid scenario that can never do or test anything.
//!
//! Such a scenario still loads, but a pass would mean nothing, so its run is inconclusive. A part that merely might have
//! no effect, such as `move-leader: etcd-0`, is not reported.

mod overrides;
mod set_up;
mod step;
mod tracker;

pub(crate) use overrides::{Origin, Override, unused_overrides};
pub use tracker::{EffectTracker, ineffective_heals};

use crate::draft::Written;
use crate::{Plan, Problem, Source, Step};

/// Why one part of a scenario can never do or test anything.
#[derive(Clone, Debug)]
pub struct Ineffective {
    /// The dotted path of the key to point at. It is empty for a step as a whole.
    path: String,
    pub message: String,
}

impl Ineffective {
    fn at(path: &str, message: impl Into<String>) -> Self {
        Self { path: path.to_owned(), message: message.into() }
    }
}

/// Returns the ineffective parts of the plan's set-up and steps. `steps_from` is the file that has the steps.
pub(crate) fn find(plan: &Plan, steps_from: &Source) -> Vec<Problem> {
    // Values that the target lacks have placeholders, and the scenario will not run anyway.
    if plan.skip().is_some() {
        return Vec::new();
    }
    let Written { set_up, before, steps, has_step_lists } = &*plan.written;
    let mut found = Vec::new();
    for part in set_up::find(plan) {
        found.push(Problem::new(&plan.source.to_string(), set_up.line_of(&part.path), part.message));
    }

    let mut tracker = EffectTracker::new(plan);
    let nodes = before.iter().chain(steps);
    for (planned, node) in plan.all_steps().zip(nodes) {
        let Some(part) = tracker.advance(&planned.step) else { continue };
        // A case that leaves the fault out, for comparison, shares its `heal` with the cases that have the fault.
        let is_shared_heal = *has_step_lists && matches!(planned.step, Step::Heal(_));
        if !is_shared_heal {
            found.push(Problem::new(&steps_from.to_string(), node.line_of(&part.path), part.message));
        }
    }

    if let Some(first) = steps.first()
        && found.is_empty()
        && let Some(message) = set_up::why_nothing_is_tested(plan)
    {
        found.push(Problem::new(&steps_from.to_string(), first.line, message));
    }
    found
}
