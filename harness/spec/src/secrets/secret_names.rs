//! The names of the Kubernetes Secrets that files and the cluster have or refer to.
//!
//! A setting such as `client-secret` may hold a password or the name of a Secret. Its value is shown only if it is one
//! of these names.

use super::public_names;
use parking_lot::RwLock;
use serde_json::{Map, Value};
use std::collections::BTreeSet;

/// Mappings whose keys the user chooses, so that a key such as `secret` may well hold a password.
const FREE_MAPPINGS: [&str; 5] = ["values", "parameters", "previous", "set", "matrix"];

static NAMES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// Remembers that a Secret has this name. The name is then shown, even if a setting such as `client-secret` gave it
/// earlier. It is still concealed if a setting such as `password` has the same value.
pub fn remember_secret_name(name: &str) {
    if !contains(name) {
        NAMES.write().insert(name.to_owned());
    }
}

pub(super) fn contains(name: &str) -> bool {
    NAMES.read().contains(name)
}

/// Remembers the name of each Secret that a Kubernetes object, a target or a step is or refers to, and also the
/// names of its keys, users and pods.
pub fn remember_secret_names_in(document: &Value) {
    public_names::remember_in(document);
    remember_under("", document);
}

fn remember_under(key: &str, value: &Value) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| remember_under(key, item)),
        Value::Object(fields) if !matches!(key, "data" | "stringData") => {
            names_in(key, fields).into_iter().filter_map(Value::as_str).for_each(remember_secret_name);
            fields.iter().for_each(|(key, value)| remember_under(key, value));
        }
        _ => {}
    }
}

/// Returns the names of Secrets that are directly in the mapping under `key`.
fn names_in<'a>(key: &str, fields: &'a Map<String, Value>) -> Vec<&'a Value> {
    let ends_with = |text: &str, suffix: &str| text.to_ascii_lowercase().ends_with(suffix);
    let has = |field: &str| fields.contains_key(field);
    let mut names = Vec::new();

    let is_secret = fields.get("kind").is_some_and(|kind| kind == "Secret");
    let is_reference =
        matches!(key, "secret" | "imagePullSecrets") || ends_with(key, "secretref") || ends_with(key, "secretkeyref");
    if is_secret || is_reference {
        names.extend(fields.get("name"));
        names.extend(fields.get("metadata").and_then(|metadata| metadata.get("name")));
    }
    names.extend(fields.iter().filter(|(field, _)| ends_with(field, "secretname")).map(|(_, name)| name));
    if key == "exec" {
        names.extend(fields.get("secrets").and_then(Value::as_array).into_iter().flatten());
    }
    if FREE_MAPPINGS.contains(&key) {
        return names;
    }
    names.extend(fields.get("existingSecret"));
    // A target or a `certificate` step names a Secret together with its keys. An OAuth client's `secret` has no keys.
    let is_login = (key == "login" && has("user")) || ends_with(key, "password");
    if has("ca") || has("certificate") || (is_login && has("key")) {
        names.extend(fields.get("secret"));
        names.extend(fields.get("ca-secret"));
    }
    names
}
