//! Combines the plans of qualifications.

use crate::record::{Comparison, Qualification, distinct};

/// Returns a plan with the requirements and subjects of all `plans`, and only the budgets and the values of
/// `--require` that all of them have.
pub(super) fn union(plans: &[Qualification]) -> Option<Qualification> {
    let (first, others) = plans.split_first()?;
    let mut combined = first.clone();
    for plan in others {
        for requirement in &plan.requirements {
            if !combined.selects(&requirement.id) {
                combined.requirements.push(requirement.clone());
            }
        }
        combined.subjects.extend(plan.subjects.iter().cloned());
        combined.budgets.retain(|name, limit| plan.budgets.get(name) == Some(limit));
        combined.required.retain(|name| plan.required.contains(name));
        combined.repeat = combined.repeat.min(plan.repeat);
        add_run_details(&mut combined, plan);
    }
    Some(combined)
}

/// Adds the commands, hosts and baseline results of `other` to `plan`.
pub(super) fn add_run_details(plan: &mut Qualification, other: &Qualification) {
    let commands = plan.again.lines().chain(other.again.lines());
    plan.again = distinct(commands.map(without_shard_flag)).join("\n");
    plan.hosts = distinct(plan.hosts.iter().chain(&other.hosts).cloned());
    for counterpart in other.comparison.iter().flat_map(|comparison| &comparison.counterparts) {
        let comparison = plan.comparison.get_or_insert(Comparison { counterparts: Vec::new() });
        if comparison.counterpart_of(&counterpart.subject).is_none() {
            comparison.counterparts.push(counterpart.clone());
        }
    }
}

fn without_shard_flag(command: &str) -> String {
    let mut kept = Vec::new();
    let mut words = command.split(' ');
    while let Some(word) = words.next() {
        if word == "--shard" {
            words.next();
        } else if !word.starts_with("--shard=") {
            kept.push(word);
        }
    }
    kept.join(" ")
}
