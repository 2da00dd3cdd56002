//! Remembers the secrets in what the user gives: files, flags and environment variables.

use super::encodings::decode_base64;
use super::password_patterns::{self, Meaning, is_variable, meaning_of};
use super::{known_keys, known_passwords, nesting, public_names, quoted_input, secret_names};
use crate::yaml::{Content, Node};
use serde_json::Value;

/// Keys whose values are sentences, in which text such as `password: wrong` does not set a password.
const PROSE_KEYS: [&str; 7] = ["description", "contains", "matches", "output", "says", "error", "why"];
/// The base64 of `-----BEGIN`.
const PEM_IN_BASE64: &str = "LS0tLS1CRUdJT";
/// The mappings of a scenario or a target whose entries `$(name)` can stand for.
const VALUE_MAPPINGS: [&str; 2] = ["values", "parameters"];

/// Remembers the private keys in `text`, and the passwords that can be recognised by their context.
pub fn remember_in_text(text: &str) {
    remember_keys(text);
    for found in password_patterns::find(text) {
        known_passwords::remember(&text[found.span], found.meaning);
    }
}

/// Remembers the private keys that `text` has in PEM, or in the base64 of PEM.
fn remember_keys(text: &str) {
    known_keys::remember(text);
    for (start, _) in text.match_indices(PEM_IN_BASE64) {
        let encoded = text[start..].split([' ', '\n', '"', '\'']).next().unwrap_or_default();
        let pem = decode_base64(encoded).unwrap_or_default();
        known_keys::remember(&String::from_utf8_lossy(&pem));
    }
}

/// Remembers the secrets in a setting, such as a flag.
pub fn remember_assignment(name: &str, value: &str) {
    remember_keys(value);
    for (password, meaning) in passwords_in_assignment(name, value) {
        known_passwords::remember(password, meaning);
    }
}

/// Like [`remember_assignment`], for `--set NAME=VALUE` and `--matrix NAME=VALUE,VALUE`, whose values are in YAML.
pub fn remember_set_flag(name: &str, value: &str) {
    let unquoted = value.trim_matches(['"', '\'']);
    // A list of what may be Secrets' names must not count as one password, which no Secret's name could ever match.
    let may_be_names = unquoted.contains(',')
        && unquoted.split(',').all(|part| meaning_of(name, part) == Some(Meaning::PasswordOrSecretName));
    if may_be_names {
        unquoted.split(',').for_each(|part| remember_assignment(name, part));
    } else {
        remember_assignment(name, unquoted);
    }
}

/// Like [`remember_assignment`], for an entry of a Kubernetes Secret. Such a value is a password even if a Secret of
/// that name is found later.
pub fn remember_secret_entry(key: &str, value: &str) {
    remember_keys(value);
    for (password, _) in passwords_in_assignment(key, value) {
        known_passwords::remember(password, Meaning::Password);
    }
}

/// Remembers the entry `key` of a Secret, or of a patch for one, as a password, whatever the key is called.
pub(crate) fn remember_password_at(secret: &Value, key: &str) {
    let text_in = |field: &str| match &secret[field][key] {
        Value::String(text) => Some(text.clone()),
        Value::Number(number) => Some(number.to_string()),
        _ => None,
    };
    let encoded = text_in("data");
    let decoded = encoded.as_deref().and_then(decode_base64).and_then(|bytes| String::from_utf8(bytes).ok());
    // A parameter may hold the base64, which is not among the forms of a short password.
    for password in [text_in("stringData"), encoded, decoded].into_iter().flatten() {
        remember_secret_entry("password", &password);
    }
}

/// Like [`remember_assignment`], but only for distinctive passwords. Most variables are meant for other programs, and
/// `SKIP_TOKEN=1` or `DOCKER_USER=1000:1000` must not cause every `1` or `1000` to be redacted.
pub fn remember_environment_variable(name: &str, value: &str) {
    remember_keys(value);
    for (password, meaning) in passwords_in_assignment(name, value) {
        if known_passwords::is_distinctive(password) {
            known_passwords::remember(password, meaning);
        }
    }
}

fn passwords_in_assignment<'a>(name: &str, value: &'a str) -> Vec<(&'a str, Meaning)> {
    let names_a_user = ["user", "users", "auth"].iter().any(|suffix| name.to_ascii_lowercase().ends_with(suffix));
    let mut passwords = match (meaning_of(name, value), value.split_once(':')) {
        (Some(meaning), _) => vec![(value.trim_end(), meaning)],
        // `name:password`, but neither a Kubernetes user such as `system:kube-scheduler` nor a URL.
        (None, Some((user, password))) if names_a_user && user != "system" && !value.contains("://") => {
            public_names::remember(user);
            passwords_in_assignment("password", password)
        }
        (None, _) => Vec::new(),
    };
    passwords.extend(password_patterns::find(value).into_iter().map(|found| (&value[found.span], found.meaning)));
    passwords
}

/// Remembers the last argument of each option that takes a password or a key. CoreDNS quotes that argument in some
/// errors.
pub fn remember_in_corefile(corefile: &str) {
    for found in password_patterns::COREFILE_OPTION.captures_iter(corefile) {
        let last = match found["arguments"].strip_suffix('"') {
            Some(quoted) => quoted.rsplit('"').next(),
            None => found["arguments"].split_whitespace().last(),
        };
        remember_assignment("password", last.unwrap_or_default());
    }
    remember_in_text(corefile);
}

/// Remembers the secrets anywhere in a file, or in a part of one, and the names of the Secrets that it refers to.
pub(crate) fn remember_in_node(node: &Node) {
    secret_names::remember_secret_names_in(&node.to_json());
    remember_values(node);
    remember_under("", node);
}

/// Remembers the `values` and `parameters` of a scenario or a target, and the secrets among them.
pub(crate) fn remember_values(root: &Node) {
    for key in VALUE_MAPPINGS {
        let Some(mapping) = root.get(key) else { continue };
        mapping.entries().iter().filter_map(|entry| entry.value.text()).for_each(quoted_input::remember_value);
        remember_under(key, mapping);
    }
}

/// Remembers the secrets in `node`, which is the value of the key or flag `name`.
pub(crate) fn remember_under(name: &str, node: &Node) {
    match &node.content {
        Content::Scalar { text, .. } => remember_in_scalar(name, text),
        Content::List(items) => remember_in_list(name, items),
        Content::Map(_) => remember_in_mapping(name, node),
    }
}

fn remember_in_scalar(name: &str, text: &str) {
    if PROSE_KEYS.contains(&name) {
        return;
    }
    remember_assignment(name, text);
    if nesting::names_password_list(name) {
        quoted_input::remember_value(text);
    }
    // In a single argument of a command, the value is everything after the `=`, even if it has spaces.
    if text.starts_with("--")
        && let Some((flag, value)) = text.split_once('=')
        && !ends_with_variable(value)
    {
        remember_assignment(flag, value);
    }
    if name.eq_ignore_ascii_case("corefile") {
        remember_in_corefile(text);
    }
}

/// Whether an argument of a command is like `$PASSWORD` or `root:$PASSWORD`.
fn ends_with_variable(argument: &str) -> bool {
    is_variable(argument.split_once(':').map_or(argument, |(_user, password)| password))
}

/// Remembers the secrets in a list. The list may be a command line, in which an item is the value of the flag before
/// it.
fn remember_in_list(name: &str, items: &[Node]) {
    let mut previous = "";
    for item in items {
        let text = item.text().unwrap_or_default();
        let item_name = match previous {
            _ if text.starts_with("--") || ends_with_variable(text) => name,
            // `etcdctl -u name:password`, and `etcdctl user add name:password`.
            "-u" | "add" => "user",
            flag if flag.starts_with("--") && !flag.contains('=') => flag,
            _ => name,
        };
        remember_under(item_name, item);
        previous = text;
    }
}

fn remember_in_mapping(name: &str, mapping: &Node) {
    for entry in mapping.entries() {
        let entry_name = match name {
            // Every key of a `corefile` step holds a part of a Corefile.
            "corefile" => name,
            // A configuration that is named `passwords` is not a list of passwords.
            "configurations" if entry.value.get("parameters").is_some() || entry.value.get("auth").is_some() => "",
            _ => nesting::name_of_entry(name, mapping, &entry.key),
        };
        if entry.key == "value"
            && password_patterns::names_password(entry_name)
            && let Some(text) = entry.value.text()
        {
            quoted_input::remember_value(text);
        }
        // A target's `required` describes its parameters, and does not give their values.
        if entry.key != "required" {
            remember_under(entry_name, &entry.value);
        }
        // A Secret's `data` is in base64.
        if name == "data"
            && let Some(bytes) = entry.value.text().and_then(decode_base64)
            && let Ok(text) = String::from_utf8(bytes)
        {
            remember_secret_entry(&entry.key, &text);
        }
        if name == "stringData"
            && let Some(text) = entry.value.text()
        {
            remember_secret_entry(&entry.key, text);
        }
    }
}
