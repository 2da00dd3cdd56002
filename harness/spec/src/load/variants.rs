//! The runs that one scenario file stands for: each of its cases, at each point of its matrix.

use super::decode::decode;
use crate::load::Loader;
use crate::model::{Case, Origin, Override, Plan};
use crate::problem::{Problems, strictly};
use crate::secrets;
use crate::validate;
use crate::yaml::{self, Node, assign, schema_of};
use serde_json::Value;
use std::sync::LazyLock;

static CASES: LazyLock<Value> = LazyLock::new(schema_of::<Vec<Case>>);
const MOST_CASES: usize = 100;

/// With no name, it is the file as it stands.
#[derive(Clone)]
pub(crate) struct Variant {
    pub name: Option<String>,
    pub root: Node,
    /// What its case and the matrix have set in `root`.
    pub overrides: Vec<Override>,
}

/// One key of a matrix.
struct Axis {
    key: String,
    /// It is 0 for an axis from `--matrix`.
    line: usize,
    values: Vec<Node>,
}

/// An axis of the file gives way to a `--matrix` or `--set` of the same key.
pub(crate) fn of(mut root: Node, loader: &Loader, problems: &mut Problems) -> Option<Vec<Variant>> {
    let mut matrix = matrix(root.take("matrix"), &loader.matrix, problems)?;
    matrix.retain(|axis| !loader.overrides.iter().any(|(set, _)| *set == axis.key));
    let mut variants = cases(root, problems)?;
    for Axis { key, line, values } in matrix {
        if variants.len() * values.len() > MOST_CASES {
            problems.add(line, format!("with `{key}`, the matrix makes more than {MOST_CASES} cases"));
            return None;
        }
        let origin = if line == 0 { Origin::Flag("--matrix") } else { Origin::Matrix { line } };
        let mut crossed = Vec::new();
        for (variant, (number, value)) in variants.iter().flat_map(|one| (1..).zip(&values).map(move |at| (one, at))) {
            let words = label(&key, number, value);
            let words = words.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').filter(|word| !word.is_empty());
            let name = variant.name.as_deref().into_iter().chain(words).collect::<Vec<_>>().join("-");
            problems.spend(line, variant.root.weight().0 + name.len())?;
            let mut variant = variant.clone();
            assign(&mut variant.root, &key, value.clone(), problems);
            variant.overrides.push(Override { key: key.clone(), origin });
            add(&mut crossed, name, line, variant, problems);
        }
        variants = crossed;
    }
    Some(variants)
}

/// What the nth value of an axis adds to a case's name: the value itself, or for a password the key and the number.
fn label(key: &str, number: usize, value: &Node) -> String {
    let text = value.text().map_or_else(|| value.inline(), str::to_owned);
    if secrets::redact_value(key, &text) == text { value.inline() } else { format!("{key} {number}") }
}

/// Names the cases of a matrix again. Only reading their steps and targets shows all the values that are passwords.
pub(crate) fn rename(plans: &mut [Plan], root: Node, loader: &Loader) {
    let variants = strictly("", |problems| of(root, loader, problems)).unwrap_or_default();
    plans.iter_mut().zip(variants).for_each(|(plan, variant)| plan.case = variant.name);
}

fn add(variants: &mut Vec<Variant>, name: String, line: usize, variant: Variant, problems: &mut Problems) {
    validate::name(&name, line, problems);
    if variants.iter().any(|other| other.name.as_ref() == Some(&name)) {
        problems.add(line, format!("another case is named `{name}`; rename one"));
    }
    variants.push(Variant { name: Some(name), ..variant });
}

fn cases(mut root: Node, problems: &mut Problems) -> Option<Vec<Variant>> {
    let Some(cases) = root.take("cases") else {
        return Some(vec![Variant { name: None, root, overrides: Vec::new() }]);
    };
    decode::<Vec<Case>>(&CASES, "cases", &cases, problems);
    if !(1..=MOST_CASES).contains(&cases.items().len()) {
        problems.add(cases.line, format!("`cases` must list 1 to {MOST_CASES} cases"));
        return None;
    }
    let mut variants = Vec::new();
    for case in cases.items() {
        problems.spend(case.line, root.weight().0)?;
        let mut root = root.clone();
        let mut overrides = Vec::new();
        for entry in case.get("set").into_iter().flat_map(Node::entries) {
            assign(&mut root, &entry.key, entry.value.clone(), problems);
            overrides.push(Override { key: entry.key.clone(), origin: Origin::Case { line: entry.line } });
        }
        if let Some(must_fail) = case.get("must-fail") {
            assign(&mut root, "must-fail", must_fail.clone(), problems);
        }
        let name = case.get("name").and_then(Node::text).unwrap_or("unnamed");
        add(&mut variants, name.to_owned(), case.line, Variant { name: None, root, overrides }, problems);
    }
    Some(variants)
}

fn matrix(written: Option<Node>, axes: &[(String, Vec<String>)], problems: &mut Problems) -> Option<Vec<Axis>> {
    let mut all = Vec::new();
    if let Some(written) = written {
        if written.entries().is_empty() || written.entries().iter().any(|axis| axis.value.items().is_empty()) {
            problems.add(written.line, "`matrix` gives each key a list, as in `{etcd.version: [3.4.23, 3.5.16]}`");
        }
        all.extend(written.entries().iter().map(|axis| Axis {
            key: axis.key.clone(),
            line: axis.line,
            values: axis.value.items().to_vec(),
        }));
    }
    for (key, texts) in axes {
        let mut values = Vec::new();
        for text in texts {
            values.push(yaml::of_flag(&format!("--matrix {key}"), text, problems)?);
        }
        all.retain(|other| other.key != *key);
        all.push(Axis { key: key.clone(), line: 0, values });
    }
    Some(all)
}
