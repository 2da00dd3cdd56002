//! Describes how two plans differ, when a run is resumed or shards are merged.

use crate::record::Qualification;
use std::fmt::Display;

/// Returns a phrase for each difference between the plans. Their `shard` fields are not compared.
pub(crate) fn plan_differences(a: &Qualification, b: &Qualification) -> Vec<String> {
    let ids = |plan: &Qualification| Vec::from_iter(plan.requirements.iter().map(|requirement| requirement.id.clone()));
    let keys = |plan: &Qualification| Vec::from_iter(plan.subjects.iter().map(|subject| subject.key.to_string()));
    let required = |plan: &Qualification| Vec::from_iter(plan.required.iter().cloned());
    let budgets =
        |plan: &Qualification| Vec::from_iter(plan.budgets.iter().map(|(name, limit)| format!("{name}={limit}s")));

    let mut differences = Vec::from_iter(list_difference("requirements", &ids(a), &ids(b)));
    if differences.is_empty() {
        for (requirement, other) in a.requirements.iter().zip(&b.requirements) {
            if !requirement.has_same_definition(other) {
                differences.push(format!("the definition of {} differs", requirement.id));
            }
        }
    }
    differences.extend(list_difference("subjects", &keys(a), &keys(b)));
    for subject in &a.subjects {
        if b.subjects.iter().any(|other| other.key == subject.key && other != subject) {
            differences.push(format!("the fingerprint of {} differs (its files, parameters or images)", subject.key));
        }
    }
    differences.extend(list_difference("values of `--require`", &required(a), &required(b)));
    differences.extend(list_difference("budgets", &budgets(a), &budgets(b)));
    differences.extend(value_difference("number of repeats", a.repeat, b.repeat));
    differences
}

pub(crate) fn value_difference<T: PartialEq + Display>(what: &str, a: T, b: T) -> Option<String> {
    (a != b).then(|| format!("the {what} differs ({a} and {b})"))
}

fn list_difference(what: &str, a: &[String], b: &[String]) -> Option<String> {
    if a == b {
        return None;
    }
    let is_in_both = |item: &String| a.contains(item) && b.contains(item);
    let in_only_one: Vec<String> = a.iter().chain(b).filter(|item| !is_in_both(item)).cloned().collect();
    Some(if in_only_one.is_empty() {
        format!("the {what} differ in their order")
    } else {
        format!("the {what} differ (only one has {})", in_only_one.join(", "))
    })
}
