//! A plan as a file again, with its case and its values filled in, so that it can be edited and saved.

use crate::model::{Plan, Step, Written};
use crate::problem::strictly;
use crate::yaml::{self, Entry, Node, Shape, Source, Values, assign};
use regex::Regex;
use std::sync::LazyLock;

/// Text that means the same unquoted, wherever it stands.
static SAFE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^-{0,2}[\w./+~$]([\w./+~$()=@ -]|:[\w/])*$").expect("a valid pattern"));

/// Each step is one line of YAML.
#[derive(Clone, Debug)]
pub struct Draft {
    set_up: Node,
    values: Values,
    pub before: Vec<String>,
    pub steps: Vec<String>,
}

fn scalar(text: &str, plain: bool) -> String {
    match text {
        "" if plain => "null".to_owned(),
        _ if plain && SAFE.is_match(text) => text.to_owned(),
        _ => serde_json::Value::from(text).to_string(),
    }
}

fn entry(Entry { key, value, .. }: &Entry, values: &Values) -> String {
    format!("{}: {}", scalar(key, true), flow(value, values))
}

fn flow(node: &Node, values: &Values) -> String {
    match &node.shape {
        Shape::Scalar { text, plain } => scalar(&values.escape(text), *plain),
        Shape::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(|item| flow(item, values))).join(", ")),
        Shape::Map(all) => format!("{{{}}}", Vec::from_iter(all.iter().map(|one| entry(one, values))).join(", ")),
    }
}

impl Plan {
    /// It is a plain scenario: no reproduction, no requirement. Its paths are still relative to the plan's file.
    pub fn draft(&self) -> Draft {
        let Written { set_up, before, steps } = &*self.written;
        let values = self.values.clone();
        let lines = |steps: &[Node]| steps.iter().flat_map(Node::entries).map(|step| entry(step, &values)).collect();
        let mut draft = Draft { set_up: set_up.clone(), before: lines(before), steps: lines(steps), values };
        ["must-fail", "requirement", "breaks", "tags"].into_iter().for_each(|key| draft.remove(key));
        let mut all = self.before.iter().chain(&self.steps);
        if !all.any(|one| matches!(one.step, Step::Apply(_) | Step::Delete(_) | Step::Withdraw(_))) {
            draft.remove("values");
        }
        if let Some((_, Source::Bundled(path))) = &self.target {
            draft.set_text("target", path.rsplit('/').next().unwrap_or(path).trim_end_matches(".yaml"));
        }
        draft
    }
}

impl Draft {
    /// Sets a dotted path of the set-up to a value in YAML, which must be valid.
    pub fn set(&mut self, path: &str, yaml: &str) {
        let set = strictly(path, |problems| {
            assign(&mut self.set_up, path, yaml::of_flag(path, yaml, problems)?, problems);
            Some(())
        });
        set.expect("the path and the value are valid");
    }

    pub fn set_text(&mut self, path: &str, text: &str) {
        self.set(path, &scalar(text, SAFE.is_match(text)));
    }

    /// Takes a dotted path out of the set-up, with any mapping that this leaves empty.
    pub fn remove(&mut self, path: &str) {
        fn remove(node: &mut Node, path: &str) {
            let Shape::Map(entries) = &mut node.shape else { return };
            let (key, rest) = path.split_once('.').unwrap_or((path, ""));
            entries.retain_mut(|entry| {
                entry.key != key
                    || !rest.is_empty() && {
                        remove(&mut entry.value, rest);
                        !entry.value.entries().is_empty()
                    }
            });
        }
        remove(&mut self.set_up, path);
    }

    pub fn text(&self) -> String {
        let mut lines: Vec<String> = self.set_up.entries().iter().map(|one| entry(one, &self.values)).collect();
        for (key, steps) in [("before", &self.before), ("steps", &self.steps)] {
            lines.extend((!steps.is_empty()).then(|| format!("{key}:")));
            lines.extend(steps.iter().map(|step| format!("  - {step}")));
        }
        lines.join("\n") + "\n"
    }
}
