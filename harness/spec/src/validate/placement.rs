//! The rules for where a step can be used: in which lab, with which set-up, and whether in `before`.

use crate::model::{Capability, InBefore, LabKind, Need, Plan, Step};
use crate::problem::Problems;
use crate::value::Selector;
use crate::yaml::Node;

/// Reports a step that the plan's lab can never perform, or that the plan's set-up does not prepare for.
pub(crate) fn check_lab_supports(step: &Step, node: &Node, plan: &Plan, problems: &mut Problems) {
    let message = missing_capability(step, step_key(node), plan.scenario.lab).or_else(|| missing_set_up(step, plan));
    if let Some(message) = message {
        problems.add(node.line, message);
    }
}

/// Reports a step of `before` that needs running members.
pub(crate) fn check_allowed_in_before(step: &Step, node: &Node, lab: LabKind, problems: &mut Problems) {
    let info = step.info(lab);
    // A member that has not started has no role, such as leader. On Kubernetes the member does not even exist yet.
    let works_before_start = |selector: Selector| {
        lab.can(Capability::StableNames) && matches!(selector, Selector::All | Selector::Last | Selector::Member(_))
    };
    let subject = if info.in_before == InBefore::NeedsRunningMembers {
        format!("this `{}`", step_key(node))
    } else if let Some(selector) = info.selectors().find(|selector| !works_before_start(*selector)) {
        format!("`{selector}`")
    } else {
        return;
    };
    problems.add(node.line, format!("{subject} needs running members, and `before` has none; move it to `steps`"));
}

/// Returns the key that names the step, such as `kill`.
fn step_key(node: &Node) -> &str {
    node.entries().first().map_or("", |entry| &entry.key)
}

/// Returns a message about the first capability that the step needs and the lab lacks.
fn missing_capability(step: &Step, step_key: &str, lab: LabKind) -> Option<String> {
    let info = step.info(lab);
    let mut needs = info.needs.clone();
    if info.selectors().any(|selector| selector == Selector::Crowded) {
        needs.push(Need { capability: Capability::Nodes, key: Some("crowded"), why_not_on_kubernetes: None });
    }
    let need = needs.into_iter().find(|need| !lab.can(need.capability))?;
    let key = need.key.unwrap_or(step_key);
    if let Some(reason) = need.why_not_on_kubernetes {
        return Some(format!("on Kubernetes {reason}; `{key}` needs `lab: containers`"));
    }
    let needed = match need.capability {
        Capability::Nodes => "nodes",
        Capability::Target => "a target",
        _ => "Kubernetes",
    };
    Some(format!("`{key}` needs {needed}, which the {lab} lab lacks; use `lab: kind`"))
}

/// Returns a message if the step needs something that the scenario's set-up does not provide.
fn missing_set_up(step: &Step, plan: &Plan) -> Option<String> {
    let scenario = &plan.scenario;
    match step {
        Step::RollNodes(_) => {
            let config = plan.kind_config.as_ref().filter(|config| config.workers == 0)?;
            Some(format!("`roll-nodes` restarts workers, and `{}` has none; use `three-workers`", config.name))
        }
        Step::FillDisk(_) if scenario.etcd.disk.is_none() => {
            Some("`fill-disk` needs a disk of limited size; add `etcd.disk`, such as `256MiB`".to_owned())
        }
        Step::Stop(name) if !scenario.lab.can(Capability::KubeApi) && name != "coredns" && name != "apiserver" => {
            Some(format!("the containers lab has no `{name}` to stop; choose from coredns, apiserver"))
        }
        // The other steps work with any set-up.
        _ => None,
    }
}
