//! Decides which setting a nested value belongs to. In `rootPassword: {value: x}`, the `x` belongs to `rootPassword`.

use super::password_patterns::names_password;
use super::{CONCEALED, redact_value};
use crate::yaml::{Content, Entry, Node};

/// Returns the name of the setting that an entry of `mapping` gives. `parent` is the name of the mapping itself.
pub(super) fn name_of_entry<'a>(parent: &'a str, mapping: &'a Node, key: &'a str) -> &'a str {
    match mapping.text_at("name") {
        // An environment variable of a pod: `{name: ..., value: ...}`.
        Some(name) if key == "value" && !names_password(parent) => name,
        // The schema of a custom resource has `password: {type: string, minLength: 8}`.
        _ if mapping.get("type").is_some() && key != "value" && !names_password_list(parent) => key,
        _ => name_of_key(parent, key),
    }
}

/// Like [`name_of_entry`], for the last key of a dotted path such as `auth.passwords.root`.
pub(super) fn name_of_path(path: &str) -> &str {
    path.split('.').reduce(name_of_key).unwrap_or(path)
}

fn name_of_key<'a>(parent: &'a str, key: &'a str) -> &'a str {
    // The schema of a custom resource has `passwords: {type: object}`.
    let is_listed = holds_passwords(parent) && !is_reference_key(key) && !describes_password(key);
    if key == "value" || is_listed { parent } else { key }
}

/// Whether the entries of a mapping with this name are passwords, as in `tokens: {ci: x}`. A mapping named `secret` or
/// `token` is left out, because it holds the settings of a volume or of etcd's tokens.
fn holds_passwords(name: &str) -> bool {
    let lower_case = name.to_ascii_lowercase();
    names_password_list(name) || ["password", "credentials"].iter().any(|suffix| lower_case.ends_with(suffix))
}

/// Whether the key says something about a password, such as whose it is or where it is kept.
fn describes_password(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["type", "description", "user", "username", "enabled", "length", "file", "path"].contains(&key.as_str())
}

pub(super) fn names_password_list(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["passwords", "passphrases", "tokens"].iter().any(|suffix| name.ends_with(suffix))
}

/// Whether the key is a part of a reference to a Secret, such as `{secretKeyRef: {name, key}}` or `{secret, key}`.
fn is_reference_key(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    ["name", "key", "namespace", "optional", "valuefrom", "secret", "existingsecret"].contains(&key.as_str())
        || ["secretref", "secretkeyref", "secretname"].iter().any(|suffix| key.ends_with(suffix))
}

fn is_reference(node: &Node) -> bool {
    let keys = || node.entries().iter().map(|entry| entry.key.as_str());
    keys().all(is_reference_key) && keys().any(|key| key != "key")
}

/// Returns a copy of `node` without its secrets. `name` is the key that `node` is the value of.
pub(crate) fn redact_node(name: &str, node: &Node) -> Node {
    // A collection such as `tokens: {ci: x}` is concealed whole, because its own keys do not reveal what it holds.
    let has_children = !node.items().is_empty() || !node.entries().is_empty();
    if has_children && !is_reference(node) && (names_password(name) || names_password(name.trim_end_matches('s'))) {
        return Node::plain(CONCEALED);
    }
    let content = match &node.content {
        Content::Scalar { text, plain } => {
            Content::Scalar { text: redact_value(name, text).into_owned(), plain: *plain }
        }
        Content::List(items) => Content::List(items.iter().map(|item| redact_node(name, item)).collect()),
        Content::Map(entries) => {
            let redact_entry = |entry: &Entry| {
                let value = redact_node(name_of_entry(name, node, &entry.key), &entry.value);
                Entry { value, ..entry.clone() }
            };
            Content::Map(entries.iter().map(redact_entry).collect())
        }
    };
    Node { line: node.line, content }
}

#[cfg(test)]
mod tests {
    use crate::secrets::{redact, remember_in_object};
    use serde_json::json;

    #[test]
    fn values_under_a_name_for_passwords_are_remembered_and_their_descriptions_are_not() {
        remember_in_object(&json!({
            "tokens": {"ci": "Nested-one-1"},
            "credentials": {"root": "Nested-two-2", "username": "Shown-one-1"},
            "rootPassword": {"plain": "Nested-three-3"},
            "password": {"type": "string", "pattern": "Shown-two-2"},
        }));
        let text = redact("Nested-one-1, Nested-two-2, Nested-three-3, Shown-one-1, Shown-two-2");
        assert_eq!(text, "(concealed), (concealed), (concealed), Shown-one-1, Shown-two-2");
    }
}
