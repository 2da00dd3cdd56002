//! Substitutes named values for `$(name)` in a YAML tree.

use super::node::{Content, Node};
use crate::problem::{Problems, suggest};
use parking_lot::Mutex;
use regex::{Captures, Regex};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

/// Matches a reference, `$(name)`. Names are lower case, so that Kubernetes' own `$(POD_NAME)` is left alone.
/// `$$(name)` is the literal text `$(name)`.
static REFERENCE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$(?<escape>\$)?\((?<name>[a-z][a-z0-9.-]*)\)").expect("a valid pattern"));

/// The first words of the message that reports an undefined name.
pub(super) const UNKNOWN_VALUE: &str = "unknown value";

/// The values that `$(name)` can refer to. A *deferred* value is one that only the running lab knows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Values {
    by_name: BTreeMap<String, Node>,
    /// The names that have been substituted anywhere. Clones share the set.
    used: Arc<Mutex<BTreeSet<String>>>,
}

impl Values {
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.by_name.get(name)
    }

    pub fn insert(&mut self, name: &str, value: Node) {
        self.by_name.insert(name.to_owned(), value);
    }

    pub fn set(&mut self, name: &str, text: impl ToString) {
        self.insert(name, Node::plain(text));
    }

    /// Defines a value for each entry of `mapping`.
    pub fn extend(&mut self, mapping: &Node) {
        for entry in mapping.entries() {
            self.insert(&entry.key, entry.value.clone());
        }
    }

    pub fn was_used(&self, name: &str) -> bool {
        self.used.lock().contains(name)
    }

    /// Makes [`Self::substitute`] leave `$(name)` unchanged, for the lab to replace.
    pub fn defer(&mut self, name: &str) {
        self.set(name, format!("$({name})"));
    }

    fn is_deferred(&self, name: &str) -> bool {
        self.get(name).and_then(Node::text) == Some(&format!("$({name})"))
    }

    /// Returns the first deferred name that `node` refers to.
    pub fn first_deferred_in(&self, node: &Node) -> Option<String> {
        let text = node.inline();
        let mut names = REFERENCE.captures_iter(&text).map(|reference| reference["name"].to_owned());
        names.find(|name| self.is_deferred(name))
    }

    /// Escapes text that has been through [`Self::substitute`], so that substituting it again leaves it unchanged.
    pub fn escape(&self, text: &str) -> String {
        let escape_reference = |reference: &Captures| {
            let prefix = if self.is_deferred(&reference["name"]) { "" } else { "$" };
            format!("{prefix}{}", &reference[0])
        };
        REFERENCE.replace_all(text, escape_reference).into_owned()
    }

    /// Replaces every `$(name)` in `node`. An unquoted scalar that is only a reference becomes the value itself, which
    /// may be a list or a mapping. Anywhere else, the reference is replaced by the value's text.
    pub fn substitute(&self, node: &mut Node, problems: &mut Problems) {
        match &mut node.content {
            Content::List(items) => items.iter_mut().for_each(|item| self.substitute(item, problems)),
            Content::Map(entries) => entries.iter_mut().for_each(|entry| self.substitute(&mut entry.value, problems)),
            Content::Scalar { text, plain } if text.contains('$') => {
                node.content = self.substitute_scalar(text, *plain, node.line, problems);
            }
            Content::Scalar { .. } => {}
        }
    }

    fn substitute_scalar(&self, text: &str, plain: bool, line: usize, problems: &mut Problems) -> Content {
        let mut whole_value = None;
        let substituted = REFERENCE.replace_all(text, |reference: &Captures| {
            let name = &reference["name"];
            let unchanged = reference[0].to_owned();
            // For a deferred name, both `$(name)` and the escaped `$$(name)` are left unchanged, so that the lab can
            // still tell literal text from a reference.
            if self.is_deferred(name) {
                return unchanged;
            }
            if reference.name("escape").is_some() {
                return format!("$({name})");
            }
            let Some(value) = self.look_up(name, line, problems) else { return unchanged };
            if plain && unchanged == text {
                whole_value = Some(value.content.clone());
            } else if let Some(value_text) = value.text() {
                return value_text.to_owned();
            } else {
                problems.add(line, format!("`$({name})` is a list or a mapping, so it must stand alone and unquoted"));
            }
            unchanged
        });
        whole_value.unwrap_or(Content::Scalar { text: substituted.into_owned(), plain })
    }

    /// Returns the value and marks it as used. Reports a name that is not defined.
    fn look_up(&self, name: &str, line: usize, problems: &mut Problems) -> Option<&Node> {
        problems.check_limits()?;
        let Some(value) = self.get(name) else {
            let advice = suggest(name, self.by_name.keys());
            problems.add(line, format!("{UNKNOWN_VALUE} `$({name})` (write `$$({name})` for that text); {advice}"));
            return None;
        };
        self.used.lock().insert(name.to_owned());
        problems.count_expansion(line, value.expanded_bytes());
        Some(value)
    }
}
