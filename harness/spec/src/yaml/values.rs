//! `$(name)` in a file, and overrides by dotted path.

use crate::problem::{Problems, suggest};
use crate::yaml::{Entry, MOST_DEPTH, Node, Shape};
use regex::{Captures, Regex};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

/// Lower case only, so that Kubernetes' own `$(POD_NAME)` passes through. `$$(name)` is the text `$(name)`.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(\$?)\(([a-z][a-z0-9.-]*)\)").expect("a valid pattern"));

#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    pub by_name: BTreeMap<String, Node>,
    /// The names that have been filled in anywhere. Clones share it.
    used: Arc<Mutex<BTreeSet<String>>>,
}

impl Values {
    fn used(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.used.lock().expect("no reader panics")
    }

    pub fn was_used(&self, name: &str) -> bool {
        self.used().contains(name)
    }

    pub fn set(&mut self, name: &str, text: impl ToString) {
        self.by_name.insert(name.to_owned(), Node::plain(text));
    }

    /// Leaves `$(name)` as it stands, for the lab to fill in.
    pub fn defer(&mut self, name: &str) {
        self.set(name, format!("$({name})"));
    }

    fn is_deferred(&self, name: &str) -> bool {
        self.by_name.get(name).and_then(Node::text) == Some(&format!("$({name})"))
    }

    /// The first deferred name that a filled node still has.
    pub fn deferred_in(&self, node: &Node) -> Option<String> {
        REFERENCE.captures_iter(&node.inline()).map(|found| found[2].to_owned()).find(|name| self.is_deferred(name))
    }

    /// Filled text, as a file must have it to give the same text again.
    pub fn escape(&self, text: &str) -> String {
        let escaped = |found: &Captures| format!("{}{}", if self.is_deferred(&found[2]) { "" } else { "$" }, &found[0]);
        REFERENCE.replace_all(text, escaped).into_owned()
    }

    pub fn extend(&mut self, mapping: Option<&Node>) {
        self.by_name
            .extend(mapping.into_iter().flat_map(Node::entries).map(|entry| (entry.key.clone(), entry.value.clone())));
    }

    /// A reference that is a whole unquoted value becomes the value, of whatever type. Any other becomes its text.
    pub fn fill(&self, node: &mut Node, problems: &mut Problems) {
        let line = node.line;
        let (text, plain) = match &mut node.shape {
            Shape::List(items) => return items.iter_mut().for_each(|item| self.fill(item, problems)),
            Shape::Map(entries) => {
                return entries.iter_mut().for_each(|entry| self.fill(&mut entry.value, problems));
            }
            Shape::Scalar { text, .. } if !text.contains('$') => return,
            Shape::Scalar { text, plain } => (text, *plain),
        };
        let mut whole = None;
        let filled = REFERENCE.replace_all(text, |found: &Captures| {
            let name = &found[2];
            match self.by_name.get(name) {
                // The lab must still be able to tell the text from the reference.
                _ if self.is_deferred(name) => {}
                _ if !found[1].is_empty() => return format!("$({name})"),
                _ if problems.go_on().is_none() => {}
                Some(value) => {
                    self.used().insert(name.to_owned());
                    problems.spend(line, value.weight().0);
                    match value.text() {
                        _ if plain && found[0].len() == text.len() => whole = Some(value.shape.clone()),
                        Some(text) => return text.to_owned(),
                        None => {
                            problems.add(line, format!("`$({name})` is not text, so it must stand alone and unquoted"))
                        }
                    }
                }
                None => problems.add(
                    line,
                    format!(
                        "unknown value `$({name})` (write `$$({name})` for that text); {}",
                        suggest(name, self.by_name.keys())
                    ),
                ),
            }
            found[0].to_owned()
        });
        node.shape = whole.unwrap_or(Shape::Scalar { text: filled.into_owned(), plain });
    }
}

/// Overrides one of the file's `values`, or else whatever is at a dotted path such as `etcd.version` or `steps.0.kill`.
pub(crate) fn assign(root: &mut Node, key: &str, value: Node, problems: &mut Problems) {
    let declared = root.get("values").is_some_and(|values| values.get(key).is_some());
    let path: Vec<&str> = if declared { vec!["values", key] } else { key.split('.').collect() };
    let line = value.line;
    if path.len() > MOST_DEPTH {
        return problems.add(line, format!("a path has at most {MOST_DEPTH} parts"));
    }
    let mut node = root;
    for part in path {
        if node.is_null() {
            node.shape = Shape::Map(Vec::new());
        } else if let Some(text) = node.text() {
            return problems.add(
                line,
                format!("cannot set `{key}`: `{text}` has no `{part}`; set the whole value, as `{{{part}: ...}}`"),
            );
        }
        let child = match &mut node.shape {
            Shape::List(items) => part.parse().ok().and_then(|index: usize| items.get_mut(index)),
            Shape::Map(entries) => {
                if !entries.iter().any(|entry| entry.key == part) {
                    entries.push(Entry { key: part.to_owned(), line, value: Node { line, ..Node::plain("") } });
                }
                entries.iter_mut().find(|entry| entry.key == part).map(|entry| &mut entry.value)
            }
            Shape::Scalar { .. } => None,
        };
        let Some(child) = child else {
            return problems
                .add(line, format!("cannot set `{key}`: the list has no item `{part}`; items count from 0"));
        };
        node = child;
    }
    *node = value;
}
