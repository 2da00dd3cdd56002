//! Keys of the set-up that can never test anything, and scenarios that test nothing as a whole.

use super::Ineffective;
use crate::model::{MustFail, Plan, Step};

/// Returns the ineffective keys of the plan's set-up.
pub(super) fn find(plan: &Plan) -> Vec<Ineffective> {
    let scenario = &plan.scenario;
    let mut found = unmeasurable_budgets(plan);
    if scenario.etcd.ready_within.is_some_and(|limit| limit.0.is_zero()) {
        found.push(Ineffective::at("etcd.ready-within", "no member can be ready within 0s; give it some time"));
    }
    if scenario.soak.is_some_and(|soak| soak.0.is_zero()) {
        found.push(Ineffective::at("soak", "a soak of 0s repeats nothing; give it some time"));
    }
    found.extend(scenario.must_fail.as_ref().and_then(vague_must_fail));
    found
}

/// Whether the measure is taken once for each fault, and so is never taken in a run that has no fault.
fn is_measured_per_fault(measure: &str) -> bool {
    ["new-leader", "rejoined", "full-redundancy"].contains(&measure) || measure.starts_with("latency-")
}

fn unmeasurable_budgets(plan: &Plan) -> Vec<Ineffective> {
    let has_steps_in_rust = plan.steps.is_empty();
    let has_fault = plan.all_steps().any(|planned| planned.step.info(plan.scenario.lab).is_fault);
    if has_steps_in_rust || has_fault {
        return Vec::new();
    }
    let mut found = Vec::new();
    for measure in plan.scenario.budgets.keys() {
        let is_taken_by_a_step = plan.measures().any(|name| name == measure);
        if is_measured_per_fault(measure) && !is_taken_by_a_step {
            let message = format!(
                "`{measure}` is measured around a fault, and no step is a fault; add one, or remove the budget"
            );
            found.push(Ineffective::at(&format!("budgets.{measure}"), message));
        }
    }
    found
}

fn vague_must_fail(must_fail: &MustFail) -> Option<Ineffective> {
    if must_fail.says.as_ref().is_some_and(|text| text.trim().is_empty()) {
        let message = "an empty `says` matches every failure; give some of the failure's text";
        return Some(Ineffective::at("must-fail.says", message));
    }
    let is_any_set_up_failure =
        must_fail.check.as_deref() == Some("set-up") && must_fail.says.is_none() && must_fail.cause.is_none();
    let message = "`check: set-up` alone matches any mistake, such as a misspelt flag; add `says` or `cause`";
    is_any_set_up_failure.then(|| Ineffective::at("must-fail.check", message))
}

/// Returns why the scenario as a whole tests nothing, or `None` if it may test something.
pub(super) fn why_nothing_is_tested(plan: &Plan) -> Option<&'static str> {
    let scenario = &plan.scenario;
    // A budget or a `must-fail` may test the set-up alone.
    if !scenario.budgets.is_empty() || scenario.must_fail.is_some() {
        return None;
    }
    let only_heals = plan.all_steps().all(|planned| matches!(planned.step, Step::Heal(_)));
    let only_idles = plan.all_steps().all(|planned| matches!(planned.step, Step::Heal(_) | Step::Wait(_)));
    if only_heals {
        Some("the scenario only heals, so it tests nothing; add a fault or an `expect`")
    } else if only_idles && scenario.workload.resolve().is_none() {
        Some("the scenario only waits and has no workload, so it tests nothing; add a workload or an `expect`")
    } else {
        None
    }
}
