//! The fault steps that no schedule uses. A test fails if a fault step is neither generated nor listed here.

use super::faults::FAULTS;
use super::moments::MOMENTS;
use super::promises::PROMISES;
use crate::scenarios::{self, select};
use quorate_spec::Source;
use std::collections::{BTreeMap, BTreeSet};

/// Each step's key, and the reason why the step is left out.
const LEFT_OUT: &[(&str, &str)] = &[
    ("corrupt", "etcd is meant to stop on corrupt data, often with a panic, so the cluster owes no recovery"),
    ("firewall", "it needs rules that are written for one set-up; `partition` and `cut-node` cover lost traffic"),
    ("kill-pod", "it needs the name of a pod; `kill`, `operator: kill` and `stop: coredns` cover the usual pods"),
    ("kill-joiner", "it needs a member that is about to join; other faults strike in the moment `member change`"),
    ("lose-node", "it needs a spare node, and a target that replaces members, which `heal` cannot stand in for"),
    ("object-store", "it affects only a target's backups, and no schedule makes a backup to S3"),
    ("release", "it needs a second release of the target, which only the user can name"),
    ("trust", "it changes the members' settings for good, so `heal` would not restore the cluster"),
    ("withdraw", "it needs a manifest of the target's own objects, which only the user can write"),
];

const STEPS_IN_NO_BUILT_IN_SCENARIO: &str = "{name: other-steps, lab: kind, steps: [run: [echo]]}";

fn key_of(step: &str) -> &str {
    step.split([':', ' ']).next().unwrap_or(step)
}

fn generated_keys() -> BTreeSet<&'static str> {
    let in_faults = FAULTS.iter().flat_map(|fault| fault.steps);
    let in_moments = MOMENTS.iter().flat_map(|moment| moment.start.iter().chain(moment.after_recovery));
    let in_promises = PROMISES.iter().flat_map(|promise| promise.before.iter().chain(promise.steps));
    in_faults.chain(in_moments).chain(in_promises).map(|step| key_of(step)).collect()
}

/// Returns, for each step key that some scenario uses, whether any step with that key is a fault.
fn is_fault_by_key() -> BTreeMap<String, bool> {
    let mut is_fault = BTreeMap::new();
    let loader = scenarios::loader();
    let mut plans = select::plans(&loader, &[]).unwrap();
    plans.extend(loader.load_text(&Source::command_line(), STEPS_IN_NO_BUILT_IN_SCENARIO).unwrap());
    for plan in plans {
        for planned in plan.all_steps() {
            *is_fault.entry(key_of(&planned.text).to_owned()).or_default() |=
                planned.step.info(plan.scenario.lab).is_fault;
        }
    }
    is_fault
}

#[test]
fn every_fault_step_is_either_generated_or_left_out_with_a_reason() {
    let schema = quorate_spec::scenario_schema();
    let variants = schema["$defs"]["Step"]["oneOf"].as_array().unwrap();
    let keys: BTreeSet<&str> = variants.iter().map(|variant| variant["required"][0].as_str().unwrap()).collect();
    let generated = generated_keys();
    let is_fault = is_fault_by_key();
    for (key, reason) in LEFT_OUT {
        assert!(keys.contains(key), "`{key}` is not a step");
        assert!(!generated.contains(key), "`{key}` is generated, but is listed as left out because {reason}");
    }
    for key in keys {
        // A step that no scenario uses might be a fault.
        let may_be_fault = is_fault.get(key).copied().unwrap_or(true);
        let is_left_out = LEFT_OUT.iter().any(|(left_out, _)| *left_out == key);
        assert!(
            !may_be_fault || generated.contains(key) || is_left_out,
            "add `{key}` to `FAULTS` in explore/faults.rs, or to `LEFT_OUT` in explore/left_out.rs with the reason"
        );
    }
}
