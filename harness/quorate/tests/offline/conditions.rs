//! Every condition must have a scenario in `tests/conditions/` that makes it fail. `tests/cli/conditions.rs` runs them.

use crate::test_dir::{TestDir, repository_path};
use quorate_spec::ConditionKind;
use serde_json::Value;

const FILES: [&str; 2] = ["containers.yaml", "kubernetes.yaml"];

fn read(file: &str) -> String {
    std::fs::read_to_string(repository_path(&format!("harness/quorate/tests/conditions/{file}"))).unwrap()
}

#[test]
fn every_condition_has_a_case_that_must_fail_for_a_stated_reason() {
    let scenarios: Vec<Value> =
        FILES.iter().flat_map(|file| quorate_spec::parse_yaml(file, &read(file)).unwrap()).collect();
    let cases: Vec<&Value> = scenarios.iter().flat_map(|scenario| scenario["cases"].as_array().unwrap()).collect();
    for kind in ConditionKind::all() {
        let makes_it_fail =
            |case: &&Value| case["must-fail"]["check"] == kind.name() && case["must-fail"]["says"].is_string();
        assert!(
            cases.iter().any(makes_it_fail),
            "add a case with `must-fail: {{check: {kind}, says: ...}}` to a file in harness/quorate/tests/conditions"
        );
    }
}

#[test]
fn the_scenarios_that_make_conditions_fail_are_valid() {
    let dir = TestDir::without_docker();
    for file in FILES {
        dir.write(file, read(file));
        dir.run(&format!("validate {file}")).assert_exit(0, &[]);
    }
}
