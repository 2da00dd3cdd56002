//! Every YAML example in the README and in `docs/` is valid.

use crate::test_dir::{TestDir, repository_path};
use regex::Regex;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// Minimal files, as their top-level keys. A fragment is validated inside one, and its keys replace those here.
const CONTAINERS_SCENARIO: [(&str, &str); 3] =
    [("name", "example"), ("lab", "containers"), ("steps", "[kill: leader]")];
const KIND_SCENARIO: [(&str, &str); 3] = [("name", "example"), ("lab", "kind"), ("steps", "[kill: leader]")];
const TARGET: [(&str, &str); 3] =
    [("name", "example"), ("create", "[run: [install]]"), ("members", "{labels: {app: etcd}, service: etcd}")];

/// Returns the content of each fenced `yaml` block of a page, by the number of its first line.
fn yaml_blocks(page: &str) -> BTreeMap<usize, String> {
    let block = Regex::new(r"(?ms)^( *)```ya?ml *\n(.*?)^ *```").unwrap();
    let mut blocks = BTreeMap::new();
    for found in block.captures_iter(page) {
        let indentation = &found[1];
        let content = found.get(2).unwrap();
        let lines = content.as_str().lines().map(|line| line.strip_prefix(indentation).unwrap_or(line));
        blocks.insert(page[..content.start()].lines().count() + 1, lines.map(|line| format!("{line}\n")).collect());
    }
    blocks
}

fn keys(map: &Value) -> BTreeSet<&str> {
    map.as_object().into_iter().flat_map(|map| map.keys().map(String::as_str)).collect()
}

/// Returns the files that an example could be a part of. A whole scenario or target is returned as it is.
fn complete_files(text: &str, example: &Value) -> Vec<String> {
    let example_keys = keys(example);
    let has_any = |wanted: &[&str]| wanted.iter().any(|key| example_keys.contains(key));
    if has_any(&["name"]) && has_any(&["steps", "breaks", "create"]) || has_any(&["apiVersion"]) {
        return vec![text.to_owned()];
    }
    let indented: String = text.lines().map(|line| format!("    {line}\n")).collect();
    let with_defaults = |defaults: &[(&str, &str)], own_keys: &BTreeSet<&str>, fragment: &str| {
        let missing = defaults.iter().filter(|(key, _)| !own_keys.contains(key));
        missing.map(|(key, value)| format!("{key}: {value}\n")).collect::<String>() + fragment
    };
    let as_steps = match example {
        Value::Array(_) => format!("steps:\n{indented}"),
        _ => format!("steps:\n  -\n{indented}"),
    };
    let steps_key = BTreeSet::from(["steps"]);
    let mut files =
        Vec::from([CONTAINERS_SCENARIO, KIND_SCENARIO].map(|base| with_defaults(&base, &steps_key, &as_steps)));
    if example.is_object() {
        files
            .extend([CONTAINERS_SCENARIO, KIND_SCENARIO, TARGET].map(|base| with_defaults(&base, &example_keys, text)));
    }
    files
}

/// Whether an example is a GitHub workflow, or a list of its steps.
fn is_workflow(example: &Value) -> bool {
    let has_action = example.as_array().is_some_and(|steps| steps.iter().any(|step| step.get("uses").is_some()));
    has_action || example.get("jobs").is_some()
}

/// A workflow only has to parse. Anything else must pass `quorate validate`, as it is or inside a minimal file.
fn validate(dir: &TestDir, text: &str) -> Result<(), String> {
    let documents = quorate_spec::parse_yaml("the example", text).map_err(|problem| problem.to_string())?;
    let example = documents.first().ok_or("the example is empty")?;
    if is_workflow(example) {
        return Ok(());
    }
    let mut errors = String::new();
    for file in complete_files(text, example) {
        dir.write("example.yaml", &file);
        let finished = dir.run("validate example.yaml");
        if finished.status == Some(0) {
            return Ok(());
        }
        errors += &format!("As this file:\n{file}\n{}\n", finished.output);
    }
    Err(errors)
}

#[test]
fn every_yaml_example_in_the_docs_is_valid() {
    let dir = TestDir::without_docker();
    let docs = repository_path("docs").read_dir().unwrap();
    let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let mut examples = 0;
    let mut errors = Vec::new();
    for page in docs.filter(|name| name.ends_with(".md")).chain(["README.md".to_owned()]) {
        for (line, text) in yaml_blocks(&std::fs::read_to_string(repository_path(&page)).unwrap()) {
            examples += 1;
            if let Err(error) = validate(&dir, &text) {
                errors.push(format!("{page}:{line}: {error}"));
            }
        }
    }
    assert!(errors.is_empty(), "{}", errors.join("\n"));
    assert!(examples > 20, "only {examples} examples were found");
}

#[test]
fn a_fragment_is_accepted_only_if_it_is_valid_somewhere() {
    let dir = TestDir::without_docker();
    for (valid, invalid) in [
        ("- pause: leader\n- heal: all", "- paws: leader\n- heal: all"),
        ("- drain: follower", "- drain: follower\n- configure: {members: all, flags: [--a]}"),
        ("expect: {quorum: true}", "expect: {quorum: maybe}"),
        ("etcd: {members: 5}", "etcd: {member: 5}"),
        ("operator: etcd-operator", "operators: etcd-operator"),
        ("{name: a, lab: containers, steps: [kill: leader]}", "{name: a, lab: containers, steps: [kil: leader]}"),
        ("- uses: actions/checkout@v4", "- uses: [actions/checkout@v4"),
        ("{apiVersion: v1, kind: Pod}", "just some words"),
    ] {
        assert_eq!(validate(&dir, valid), Ok(()), "{valid}");
        assert!(validate(&dir, invalid).is_err(), "{invalid}");
    }
}

#[test]
fn blocks_are_found_with_their_line_even_inside_a_list() {
    let page = "```yaml\na: 1\n```\n\n```json\n{}\n```\n1. Item\n   ```yml\n   b:\n     c: 2\n   ```\n";
    assert_eq!(yaml_blocks(page), BTreeMap::from([(2, "a: 1\n".to_owned()), (10, "b:\n  c: 2\n".to_owned())]));
}
