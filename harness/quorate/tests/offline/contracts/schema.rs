//! The keys, types, allowed values and defaults of both JSON schemas. Descriptions and Rust type names are left out.

use super::assert_matches_snapshot;
use crate::test_dir::TestDir;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

/// A schema as one line for each key, such as `.etcd.members: default=3 | minimum=1 type="integer"`.
struct Outline<'a> {
    root: &'a Value,
    /// What the schema says about each key, by the key's path.
    facts: BTreeMap<String, BTreeSet<String>>,
    /// The path at which each definition with keys of its own was described. Other uses of it point to that path.
    described_at: BTreeMap<&'a str, String>,
}

impl<'a> Outline<'a> {
    fn render(root: &'a Value) -> String {
        let mut outline = Self { root, facts: BTreeMap::new(), described_at: BTreeMap::new() };
        outline.add_schema("", root);
        let mut text = String::new();
        for (path, facts) in outline.facts {
            let path = if path.is_empty() { "." } else { &path };
            text += &format!("{path}: {}\n", Vec::from_iter(facts).join(" | "));
        }
        text
    }

    fn add_fact(&mut self, path: &str, fact: String) {
        self.facts.entry(path.to_owned()).or_default().insert(fact);
    }

    fn add_schema(&mut self, path: &str, schema: &'a Value) {
        let Some(keywords) = schema.as_object() else { return self.add_fact(path, schema.to_string()) };
        let mut constraints = Vec::new();
        for (keyword, value) in BTreeMap::from_iter(keywords) {
            match keyword.as_str() {
                "description" | "title" | "examples" | "$defs" => {}
                "$ref" => self.add_reference(path, value.as_str().unwrap()),
                "anyOf" | "oneOf" => {
                    for alternative in value.as_array().unwrap() {
                        self.add_schema(path, alternative);
                    }
                }
                "properties" => {
                    for (key, property) in BTreeMap::from_iter(value.as_object().unwrap()) {
                        self.add_schema(&format!("{path}.{key}"), property);
                    }
                }
                "required" => {
                    for key in value.as_array().unwrap() {
                        self.add_fact(&format!("{path}.{}", key.as_str().unwrap()), "required".to_owned());
                    }
                }
                "items" => self.add_schema(&format!("{path}[]"), value),
                "additionalProperties" if *value != false => self.add_schema(&format!("{path}.*"), value),
                _ => constraints.push(format!("{keyword}={value}")),
            }
        }
        if !constraints.is_empty() {
            self.add_fact(path, constraints.join(" "));
        }
    }

    fn add_reference(&mut self, path: &str, reference: &'a str) {
        if let Some(first_path) = self.described_at.get(reference) {
            return self.add_fact(path, format!("same as {first_path}"));
        }
        let definition = self.root.pointer(reference.trim_start_matches('#')).unwrap();
        if definition.to_string().contains("\"properties\":") {
            self.described_at.insert(reference, path.to_owned());
        }
        self.add_schema(path, definition);
    }
}

fn outline_of(file_type: &str) -> String {
    let json = TestDir::without_docker().run(&format!("schema {file_type}")).assert_exit(0, &[]).stdout;
    Outline::render(&serde_json::from_str(&json).unwrap())
}

#[test]
fn the_scenario_schema_is_unchanged() {
    assert_matches_snapshot("scenario-schema.txt", &outline_of("scenario"));
}

#[test]
fn the_target_schema_is_unchanged() {
    assert_matches_snapshot("target-schema.txt", &outline_of("target"));
}
