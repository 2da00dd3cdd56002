//! Where a step can stand: in which lab, with which set-up, and whether before the members start.

use crate::model::{Capability, InBefore, LabKind, Need, Plan, Step, Tls};
use crate::problem::Problems;
use crate::value::Selector;
use crate::yaml::Node;

fn key(node: &Node) -> &str {
    node.entries().first().map_or("", |entry| &entry.key)
}

/// Returns the message for the first capability that the step needs and the lab lacks.
fn missing_capability(step: &Step, step_key: &str, lab: LabKind) -> Option<String> {
    let info = step.info(lab);
    let crowded = Need { capability: Capability::Nodes, key: Some("crowded"), why_not_on_kubernetes: None };
    let for_selector = info.selectors().any(|selector| selector == Selector::Crowded).then_some(crowded);
    let need = info.needs.into_iter().chain(for_selector).find(|need| !lab.can(need.capability))?;
    let key = need.key.unwrap_or(step_key);
    if let Some(why) = need.why_not_on_kubernetes {
        return Some(format!("on Kubernetes {why}; `{key}` needs `lab: containers`"));
    }
    let needed = match need.capability {
        Capability::Nodes => "nodes",
        Capability::Target => "a target",
        _ => "Kubernetes",
    };
    Some(format!("`{key}` needs {needed}, which the {lab} lab lacks; use `lab: kind`"))
}

pub(crate) fn lab_can_do(step: &Step, node: &Node, plan: &Plan, problems: &mut Problems) {
    let scenario = &plan.scenario;
    let lacking = missing_capability(step, key(node), scenario.lab);
    let unprepared =
        || match step {
            Step::RollNodes(_) => plan.kind_config.as_ref().filter(|config| config.workers == 0).map(|config| {
                format!("`roll-nodes` rolls workers, and `{}` has none; use `three-workers`", config.name)
            }),
            Step::FillDisk(_) if scenario.etcd.disk.is_none() => {
                Some("`fill-disk` needs a disk of limited size; add `etcd.disk`, such as `256MiB`".to_owned())
            }
            Step::Auth(auth) if auth.request.enabled == Some(true) && scenario.etcd.tls != Tls::Mutual => {
                Some("with authentication on, the harness is known by its certificate; use `tls: mutual`".to_owned())
            }
            Step::Stop(name) if scenario.lab == LabKind::Containers && !["coredns", "apiserver"].contains(&&**name) => {
                Some(format!("the containers lab has no `{name}` to stop; choose from coredns, apiserver"))
            }
            _ => None,
        };
    lacking.or_else(unprepared).into_iter().for_each(|why| problems.add(node.line, why));
}

/// A step of `before`, when no member runs. On Kubernetes none exists.
pub(crate) fn early(step: &Step, node: &Node, lab: LabKind, problems: &mut Problems) {
    let info = step.info(lab);
    let needs_members = info.in_before == InBefore::NeedsRunningMembers;
    let exists = |selector: &Selector| {
        lab.can(Capability::StableNames) && matches!(selector, Selector::All | Selector::Last | Selector::Member(_))
    };
    let what = match info.selectors().find(|selector| !exists(selector)) {
        _ if needs_members => format!("this `{}`", key(node)),
        Some(selector) => format!("`{selector}`"),
        None => return,
    };
    problems.add(node.line, format!("{what} needs running members, and `before` has none; move it to `steps`"));
}
