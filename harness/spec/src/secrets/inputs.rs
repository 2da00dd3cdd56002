//! Remembers the secrets in what the user gives: files, flags and environment variables.

use super::encodings::decode_base64;
use super::{known_keys, known_passwords, password_patterns};
use crate::yaml::{Node, Shape};

/// Keys whose values are sentences, in which `password: wrong` is no setting.
const PROSE: [&str; 7] = ["description", "contains", "matches", "output", "says", "error", "why"];
/// The base64 of `-----BEGIN`.
const PEM_IN_BASE64: &str = "LS0tLS1CRUdJT";

/// Remembers the private keys in `text`, and the passwords that their place in it gives away.
pub fn remember_in_text(text: &str) {
    remember_keys(text);
    password_patterns::find(text).into_iter().for_each(|span| known_passwords::remember(&text[span]));
}

fn remember_keys(text: &str) {
    known_keys::remember(text);
    for (start, _) in text.match_indices(PEM_IN_BASE64) {
        let encoded = text[start..].split([' ', '\n', '"', '\'']).next().unwrap_or_default();
        known_keys::remember(&String::from_utf8_lossy(&decode_base64(encoded).unwrap_or_default()));
    }
}

/// Remembers the secrets in a setting, such as a flag or a key of a Secret.
pub fn remember_assignment(name: &str, value: &str) {
    remember_keys(value);
    passwords_in_assignment(name, value).into_iter().for_each(known_passwords::remember);
}

/// Like [`remember_assignment`], but only for distinctive passwords. Most variables are meant for other programs, and
/// neither `SKIP_TOKEN=1` nor `DOCKER_USER=1000:1000` makes a secret of its number.
pub fn remember_environment_variable(name: &str, value: &str) {
    remember_keys(value);
    let passwords = passwords_in_assignment(name, value).into_iter();
    passwords.filter(|password| known_passwords::is_distinctive(password)).for_each(known_passwords::remember);
}

fn passwords_in_assignment<'a>(name: &str, value: &'a str) -> Vec<&'a str> {
    let names_a_user = ["user", "users", "auth"].iter().any(|end| name.to_ascii_lowercase().ends_with(end));
    let mut passwords = match value.split_once(':') {
        _ if password_patterns::is_password(name, value) => vec![value.trim_end()],
        Some((user, password)) if names_a_user && user != "system" && !value.contains("://") => {
            passwords_in_assignment("password", password)
        }
        _ => Vec::new(),
    };
    passwords.extend(password_patterns::find(value).into_iter().map(|span| &value[span]));
    passwords
}

/// Remembers the last argument of each option that takes a password or a key. CoreDNS quotes it in some errors.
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

/// Remembers the secrets anywhere in a file, or in a part of one.
pub(crate) fn remember_in_node(node: &Node) {
    remember_under("", node);
}

/// The Secret that a mapping of Quorate's schema refers to, as a target's `client` does. `name` is the mapping's key.
fn name_of_secret<'a>(name: &str, mapping: &'a Node) -> Option<&'a str> {
    let has_free_keys = ["data", "stringData", "values", "parameters", "set"].contains(&name);
    let names_its_files = ["ca", "certificate"].iter().any(|key| mapping.get(key).is_some());
    mapping.get("secret")?.text().filter(|_| names_its_files && !has_free_keys)
}

/// `name` is the key that `node` is the value of.
fn remember_under(name: &str, node: &Node) {
    match &node.shape {
        Shape::Scalar { .. } if PROSE.contains(&name) => {}
        Shape::Scalar { text, .. } => {
            remember_assignment(name, text);
            // One argument of a command, whose value ends only where the argument does.
            if let Some((flag, value)) = text.split_once('=').filter(|_| text.starts_with("--")) {
                remember_assignment(flag, value);
            }
            if name.eq_ignore_ascii_case("corefile") {
                remember_in_corefile(text);
            }
        }
        Shape::List(items) => {
            let mut previous = "";
            for item in items {
                let item_name = match previous {
                    "-u" | "add" => "user",
                    flag if flag.starts_with("--") && !flag.contains('=') => flag,
                    _ => name,
                };
                previous = item.text().unwrap_or_default();
                remember_under(if previous.starts_with("--") { name } else { item_name }, item);
            }
        }
        Shape::Map(entries) => {
            if let Some(secret) = name_of_secret(name, node) {
                password_patterns::remember_secret_name(secret);
            }
            for entry in entries {
                let entry_name = match (name, entry.key.as_str()) {
                    ("corefile", _) => name,
                    // An environment variable of a pod.
                    (_, "value") => node.get("name").and_then(Node::text).unwrap_or_default(),
                    (_, key) => key,
                };
                // A target's `required` describes its parameters, and does not give their values.
                if entry.key != "required" {
                    remember_under(entry_name, &entry.value);
                }
                // A Secret's `data` is in base64.
                let decoded = entry.value.text().filter(|_| name == "data").and_then(decode_base64);
                if let Some(text) = decoded.and_then(|bytes| String::from_utf8(bytes).ok()) {
                    remember_assignment(&entry.key, &text);
                }
            }
        }
    }
}
