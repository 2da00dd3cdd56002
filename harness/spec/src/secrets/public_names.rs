//! The names of pods, users and keys, which stay readable although a password is the same word or a part of them.
//!
//! Checks match pods by name, and a saved scenario needs its keys and users in order to run.

use parking_lot::RwLock;
use serde_json::Value;
use std::collections::BTreeSet;
use std::ops::Range;

/// etcd's administrator, and the usual name of its members.
const BUILT_IN_NAMES: [&str; 2] = ["root", "etcd"];
/// Keys whose value names a user, or an object that pods are named after.
const NAMING_KEYS: [&str; 5] = ["name", "user", "cluster", "release", "service"];

/// The keys in the user's files, the users, and the objects that pods are named after.
static NAMES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());
static PODS: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Remembers that a pod has this name.
pub fn remember_pod_name(name: &str) {
    PODS.write().insert(name.to_owned());
}

pub(super) fn remember(name: &str) {
    NAMES.write().insert(name.to_owned());
}

/// Remembers the keys, users and pods in a document.
pub(super) fn remember_in(document: &Value) {
    if document["kind"] == "Pod"
        && let Some(name) = document["metadata"]["name"].as_str()
    {
        remember_pod_name(name);
    }
    document.as_array().into_iter().flatten().for_each(remember_in);
    for (key, value) in document.as_object().into_iter().flatten() {
        remember(key);
        if let Some(text) = value.as_str().filter(|_| NAMING_KEYS.contains(&key.as_str())) {
            remember(text.split_once(':').map_or(text, |(user, _password)| user));
        }
        remember_in(value);
    }
}

/// Whether the word at `span` is used as a known name, as in `root:...` and `etcd-0`, or is a part of a pod's name or of
/// a DNS name in the cluster.
pub(super) fn is_name(text: &str, span: &Range<usize>) -> bool {
    let (before, word, after) = (&text[..span.start], &text[span.clone()], &text[span.end..]);
    let is_numbered = after.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_used_as_name = is_numbered || after.starts_with(':') || before.trim_end_matches('"').ends_with("name: ");
    if is_used_as_name && (BUILT_IN_NAMES.contains(&word) || NAMES.read().contains(word)) {
        return true;
    }
    let is_other_pod = |name: &str| name != word && PODS.read().contains(name);
    let host = widen(text, span, "-.");
    is_other_pod(widen(text, span, "-")) || host.split('.').next().is_some_and(is_other_pod) || host.contains(".svc")
}

/// Returns the text at `span` with the lower-case letters, digits and `joiners` on both sides of it.
fn widen<'a>(text: &'a str, span: &Range<usize>, joiners: &str) -> &'a str {
    let is_part = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || joiners.contains(c);
    let start = text[..span.start].trim_end_matches(is_part).len();
    let end = text.len() - text[span.end..].trim_start_matches(is_part).len();
    &text[start..end]
}
