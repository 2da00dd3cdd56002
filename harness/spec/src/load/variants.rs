//! Expands a scenario file into its runs: each of its cases, with each combination of its matrix.

use super::Loader;
use super::decode::decode;
use crate::model::{Case, Origin, Override, Plan};
use crate::problem::{Problems, collect_problems};
use crate::yaml::{Node, assign, parse_flag_value, schema_of};
use crate::{secrets, validate};
use serde_json::Value;
use std::sync::LazyLock;

const MAX_CASES: usize = 100;

static CASES_SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<Vec<Case>>);

/// The scenario's YAML for one run.
#[derive(Clone)]
pub(super) struct Variant {
    /// The name of the case. `None` if the scenario has neither cases nor a matrix.
    pub name: Option<String>,
    pub root: Node,
    /// The keys that the case and the matrix have set in `root`.
    pub overrides: Vec<Override>,
}

/// One key of a matrix, with the values that it takes.
struct Axis {
    key: String,
    /// 0 for an axis from `--matrix`.
    line: usize,
    values: Vec<Node>,
}

/// Returns every variant of the scenario. A `--matrix` or a `--set` flag replaces the entry for the same key in the
/// file's `matrix`.
pub(super) fn expand(mut root: Node, loader: &Loader, problems: &mut Problems) -> Option<Vec<Variant>> {
    let mut axes = read_axes(root.take("matrix"), &loader.matrix, problems)?;
    axes.retain(|axis| !loader.overrides.iter().any(|(key, _)| *key == axis.key));
    let mut variants = expand_cases(root, problems)?;
    for axis in axes {
        variants = multiply(&variants, &axis, problems)?;
    }
    Some(variants)
}

/// Works out the case names of a matrix again, so that they contain no passwords. A case's name contains the matrix's
/// values, and some of those turn out to be passwords only when the steps and the target are read.
pub(super) fn redact_case_names(plans: &mut [Plan], root: Node, loader: &Loader) {
    let variants = collect_problems("", |problems| expand(root, loader, problems)).unwrap_or_default();
    for (plan, variant) in plans.iter_mut().zip(variants) {
        plan.case = variant.name;
    }
}

fn expand_cases(mut root: Node, problems: &mut Problems) -> Option<Vec<Variant>> {
    let Some(cases) = root.take("cases") else {
        return Some(vec![Variant { name: None, root, overrides: Vec::new() }]);
    };
    // The cases are decoded here only to report mistakes. The cases are applied from their nodes, which have line
    // numbers.
    decode::<Vec<Case>>(&CASES_SCHEMA, "cases", &cases, problems);
    if !(1..=MAX_CASES).contains(&cases.items().len()) {
        problems.add(cases.line, format!("`cases` must list 1 to {MAX_CASES} cases"));
        return None;
    }
    let mut variants = Vec::new();
    for case in cases.items() {
        problems.count_expansion(case.line, root.expanded_bytes())?;
        let mut root = root.clone();
        let mut overrides = Vec::new();
        for entry in case.entries_at("set") {
            assign(&mut root, &entry.key, entry.value.clone(), problems);
            overrides.push(Override { key: entry.key.clone(), origin: Origin::Case { line: entry.line } });
        }
        if let Some(must_fail) = case.get("must-fail") {
            assign(&mut root, "must-fail", must_fail.clone(), problems);
        }
        let name = case.text_at("name").unwrap_or("unnamed");
        check_case_name(name, &variants, case.line, problems);
        variants.push(Variant { name: Some(name.to_owned()), root, overrides });
    }
    Some(variants)
}

/// Returns a copy of each variant for each value of the axis.
fn multiply(variants: &[Variant], axis: &Axis, problems: &mut Problems) -> Option<Vec<Variant>> {
    let Axis { key, line, values } = axis;
    if variants.len() * values.len() > MAX_CASES {
        problems.add(*line, format!("with `{key}`, the matrix makes more than {MAX_CASES} cases"));
        return None;
    }
    let origin = if *line == 0 { Origin::Flag("--matrix") } else { Origin::Matrix { line: *line } };
    let mut multiplied = Vec::new();
    for variant in variants {
        for (number, value) in (1..).zip(values) {
            let name = extend_name(variant.name.as_deref(), &label(key, number, value));
            problems.count_expansion(*line, variant.root.expanded_bytes() + name.len())?;
            let mut copy = variant.clone();
            assign(&mut copy.root, key, value.clone(), problems);
            copy.overrides.push(Override { key: key.clone(), origin });
            check_case_name(&name, &multiplied, *line, problems);
            multiplied.push(Variant { name: Some(name), ..copy });
        }
    }
    Some(multiplied)
}

/// Returns what a value of an axis adds to a case's name. That is normally the value itself. For a password, it is the
/// key and the value's `number` in the list.
fn label(key: &str, number: usize, value: &Node) -> String {
    let text = value.inline();
    let is_secret = secrets::redact_node(key, value).inline() != text || secrets::redact_input(&text) != text;
    if is_secret { format!("{key} {number}") } else { text }
}

/// Appends the words of `label` to a case's name, joined by `-`.
fn extend_name(name: Option<&str>, label: &str) -> String {
    let words = label.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').filter(|word| !word.is_empty());
    let parts: Vec<&str> = name.into_iter().chain(words).collect();
    parts.join("-")
}

fn check_case_name(name: &str, earlier: &[Variant], line: usize, problems: &mut Problems) {
    validate::check_name(name, line, problems);
    if earlier.iter().any(|other| other.name.as_deref() == Some(name)) {
        problems.add(line, format!("another case is named `{name}`; rename one"));
    }
}

/// Returns the axes of the file's `matrix`, followed by those of the `--matrix` flags.
fn read_axes(matrix: Option<Node>, flags: &[(String, Vec<String>)], problems: &mut Problems) -> Option<Vec<Axis>> {
    let mut axes = Vec::new();
    if let Some(matrix) = matrix {
        if matrix.entries().is_empty() || matrix.entries().iter().any(|entry| entry.value.items().is_empty()) {
            problems.add(matrix.line, "`matrix` must give each key a list, as in `{etcd.version: [3.4.23, 3.5.16]}`");
        }
        for entry in matrix.entries() {
            axes.push(Axis { key: entry.key.clone(), line: entry.line, values: entry.value.items().to_vec() });
        }
    }
    for (key, texts) in flags {
        let mut values = Vec::new();
        for text in texts {
            values.push(parse_flag_value(&format!("--matrix {key}"), text, problems)?);
        }
        axes.retain(|axis| axis.key != *key);
        axes.push(Axis { key: key.clone(), line: 0, values });
    }
    for axis in &axes {
        axis.values.iter().for_each(|value| secrets::remember_under(&axis.key, value));
    }
    Some(axes)
}
