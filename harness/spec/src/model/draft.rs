//! A plan turned back into a scenario file, so that it can be edited and saved.

use super::plan::ScenarioYaml;
use crate::problem::collect_problems;
use crate::yaml::{Content, Entry, Node, Values, assign, parse_flag_value};
use regex::Regex;
use std::sync::LazyLock;

/// Matches text that needs no quotes anywhere in a YAML file.
static NEEDS_NO_QUOTES: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^-{0,2}[\w./+~$]([\w./+~$()=@ -]|:[\w/])*$").expect("a valid pattern"));

/// A scenario with its case applied and its values substituted. Each step is one line of YAML.
#[derive(Clone, Debug)]
pub struct Draft {
    set_up: Node,
    values: Values,
    pub before: Vec<String>,
    pub steps: Vec<String>,
}

impl Draft {
    pub(super) fn new(yaml: &ScenarioYaml, values: Values) -> Self {
        let to_lines =
            |steps: &[Node]| steps.iter().flat_map(Node::entries).map(|step| entry_to_yaml(step, &values)).collect();
        let before = to_lines(&yaml.before);
        let steps = to_lines(&yaml.steps);
        Self { set_up: yaml.set_up.clone(), values, before, steps }
    }

    /// Sets a dotted path of the set-up to a value that is given in YAML. Panics if the path or the YAML is invalid.
    pub fn set(&mut self, path: &str, yaml: &str) {
        let result = collect_problems(path, |problems| {
            let value = parse_flag_value(path, yaml, problems)?;
            assign(&mut self.set_up, path, value, problems);
            Some(())
        });
        result.expect("the path and the value are valid");
    }

    /// Like [`Self::set`], but quotes `text` if YAML requires it.
    pub fn set_text(&mut self, path: &str, text: &str) {
        self.set(path, &scalar_to_yaml(text, NEEDS_NO_QUOTES.is_match(text)));
    }

    /// Removes a dotted path from the set-up, and any mapping that is then empty.
    pub fn remove(&mut self, path: &str) {
        self.set_up.remove_path(path);
    }

    /// Returns the text of the scenario file.
    pub fn text(&self) -> String {
        let set_up = self.set_up.entries().iter();
        let mut lines: Vec<String> = set_up.map(|entry| entry_to_yaml(entry, &self.values)).collect();
        for (key, steps) in [("before", &self.before), ("steps", &self.steps)] {
            if !steps.is_empty() {
                lines.push(format!("{key}:"));
                lines.extend(steps.iter().map(|step| format!("  - {step}")));
            }
        }
        lines.join("\n") + "\n"
    }
}

/// Returns a scalar as YAML. `plain` is whether the scalar was unquoted. It stays unquoted if that is safe, so that a
/// number does not turn into a string.
fn scalar_to_yaml(text: &str, plain: bool) -> String {
    if plain && text.is_empty() {
        "null".to_owned()
    } else if plain && NEEDS_NO_QUOTES.is_match(text) {
        text.to_owned()
    } else {
        // A JSON string is also a quoted YAML scalar.
        serde_json::Value::from(text).to_string()
    }
}

fn entry_to_yaml(entry: &Entry, values: &Values) -> String {
    format!("{}: {}", scalar_to_yaml(&entry.key, true), node_to_yaml(&entry.value, values))
}

/// Returns the node on one line, in YAML's flow style.
fn node_to_yaml(node: &Node, values: &Values) -> String {
    match &node.content {
        Content::Scalar { text, plain } => scalar_to_yaml(&values.escape(text), *plain),
        Content::List(items) => {
            let items: Vec<String> = items.iter().map(|item| node_to_yaml(item, values)).collect();
            format!("[{}]", items.join(", "))
        }
        Content::Map(entries) => {
            let entries: Vec<String> = entries.iter().map(|entry| entry_to_yaml(entry, values)).collect();
            format!("{{{}}}", entries.join(", "))
        }
    }
}
