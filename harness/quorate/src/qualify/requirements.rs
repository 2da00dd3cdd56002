//! Loads the requirements of the conformance suite.

use crate::scenarios;
use quorate_spec::{Loader, Plan, Problem, Requirement, Source, Target};
use std::sync::LazyLock;

/// Each requirement is the file in this folder that is named after its ID.
const FOLDER: &str = "scenarios/conformance/";

/// These profiles come first in a report. Any others follow in alphabetical order.
const LEADING_PROFILES: [&str; 3] = [quorate_spec::CORE, "tls", "lifecycle"];

/// Returns every profile that has a requirement, in the order of a report.
pub(crate) fn profiles() -> Vec<&'static str> {
    static IDS: LazyLock<Vec<String>> = LazyLock::new(|| all_ids(&scenarios::loader()));
    profiles_of(&IDS)
}

fn profiles_of(ids: &[String]) -> Vec<&str> {
    let mut profiles: Vec<&str> = ids.iter().filter_map(|id| id.split('/').next()).collect();
    let rank = |profile: &str| LEADING_PROFILES.iter().position(|leading| *leading == profile).unwrap_or(usize::MAX);
    profiles.sort_by_key(|profile| (rank(profile), *profile));
    profiles.dedup();
    profiles
}

pub(super) fn requirement_of(plan: &Plan) -> &Requirement {
    plan.scenario.requirement.as_ref().expect("every scenario under `conformance` is a requirement")
}

pub(super) fn target_of(plan: &Plan) -> &Target {
    plan.target_definition().expect("every requirement runs on Kubernetes")
}

pub(super) fn all_ids(loader: &Loader) -> Vec<String> {
    let ids = loader.bundle.keys().filter_map(|path| path.strip_prefix(FOLDER)?.strip_suffix(".yaml"));
    ids.map(str::to_owned).collect()
}

/// Returns the plan of every requirement, in the order of the profiles.
pub(super) fn load_all(loader: &Loader) -> Result<Vec<Plan>, Vec<Problem>> {
    let mut plans = Vec::new();
    let mut problems = Vec::new();
    for path in loader.bundle.keys().filter(|path| path.starts_with(FOLDER)) {
        match loader.load(&Source::Bundled(path.clone())) {
            Ok(loaded) => plans.extend(loaded),
            Err(found) => problems.extend(found),
        }
    }
    if !problems.is_empty() {
        // The built-in files are valid, so any problem in them was caused by a flag. Every requirement reports the same
        // problem, so remove the duplicates.
        for problem in problems.iter_mut().filter(|problem| problem.file.starts_with(FOLDER)) {
            problem.file = "the command line".to_owned();
            problem.line = 0;
        }
        problems.sort();
        problems.dedup();
        return Err(problems);
    }
    let profiles = profiles();
    plans.sort_by_key(|plan| profiles.iter().position(|profile| *profile == requirement_of(plan).profile()));
    Ok(plans)
}

/// Returns the requirement as a report records it.
pub(super) fn to_record(plan: &Plan) -> quorate_report::Requirement {
    let Requirement { id, deadline, takes } = requirement_of(plan);
    // Only a step's key is recorded, because the rest of its text depends on the target.
    let key_of = |step: &str| step.split([':', ' ']).next().unwrap_or_default().to_owned();
    quorate_report::Requirement {
        id: id.clone(),
        sentence: plan.scenario.description.clone().unwrap_or_default(),
        deadline: Some(deadline.0.as_secs_f64()),
        takes: takes.0.as_secs_f64(),
        steps: plan.all_steps().map(|planned| key_of(&planned.text)).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_folder_of_requirements_is_a_profile_that_follows_the_leading_ones() {
        let ids = ["audit/a", "core/a", "core/b", "lifecycle/a", "recovery/a", "tls/a"].map(str::to_owned);
        assert_eq!(profiles_of(&ids), ["core", "tls", "lifecycle", "audit", "recovery"]);
    }
}
