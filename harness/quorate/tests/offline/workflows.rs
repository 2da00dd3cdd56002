//! No test is left out of CI. `.ci/run` puts every test in a tier, and this checks that the workflows run every tier.

use crate::test_dir::repository_path;
use regex::Regex;
use serde_json::Value;
use std::collections::BTreeSet;

fn read(file: &str) -> String {
    std::fs::read_to_string(repository_path(file)).unwrap()
}

fn workflow(file: &str) -> Value {
    quorate_spec::parse_yaml(file, &read(file)).unwrap().remove(0)
}

/// Returns the tiers that a workflow runs, as `.ci/run TIER` in a step or as a `tier` in a job's matrix.
fn tiers_run_by(workflow: &Value) -> BTreeSet<String> {
    let command = Regex::new(r#"(?:\.ci/run |"tier":")([a-z0-9-]+)"#).unwrap();
    command.captures_iter(&workflow["jobs"].to_string()).map(|found| found[1].to_owned()).collect()
}

#[test]
fn every_tier_runs_nightly_or_on_pull_requests_and_a_release_needs_it() {
    let release = workflow(".github/workflows/release.yml");
    let mut tiers_run = BTreeSet::new();
    for needed_job in release["jobs"]["release"]["needs"].as_array().unwrap() {
        // A job that calls no workflow builds a file of the release.
        let Some(file) = release["jobs"][needed_job.as_str().unwrap()]["uses"].as_str() else { continue };
        let needed = workflow(file);
        let has_trigger = |trigger| needed["on"].get(trigger).is_some();
        assert!(has_trigger("pull_request") || has_trigger("schedule"), "{file} runs only for a release");
        tiers_run.extend(tiers_run_by(&needed));
    }

    let tier_function = Regex::new(r"(?m)^tier_(\w+)\(\)").unwrap();
    let script = read(".ci/run");
    let tiers: BTreeSet<String> =
        tier_function.captures_iter(&script).map(|found| found[1].replace('_', "-")).collect();
    assert_eq!(tiers_run, tiers);
}
