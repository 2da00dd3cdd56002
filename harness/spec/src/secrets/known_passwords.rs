//! The passwords that this process has been given.

use super::encodings::base64_forms;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::RwLock;

/// Each line of each log is searched for each password.
const MOST_PASSWORDS: usize = 2000;
/// Long words that ordinary logs are full of.
const COMMON_WORDS: [&str; 5] = ["password", "kubernetes", "localhost", "operator", "certificate"];

static KNOWN: RwLock<Known> = RwLock::new(Known { passwords: BTreeSet::new(), forms: BTreeSet::new() });

struct Known {
    passwords: BTreeSet<String>,
    /// What is searched for: each distinctive password as it is, escaped, and encoded.
    forms: BTreeSet<String>,
}

/// From now on, [`super::redact`] hides this password.
pub(super) fn remember(password: &str) {
    if password.is_empty() || contains(password) {
        return;
    }
    let mut known = KNOWN.write().expect("no reader panics");
    if known.passwords.len() < MOST_PASSWORDS {
        known.passwords.insert(password.to_owned());
        known.forms.extend(forms(password));
    }
}

pub(super) fn contains(text: &str) -> bool {
    KNOWN.read().expect("no writer panics").passwords.contains(text)
}

/// A password such as `root` or `2379` is also ordinary text, which checks and causes read. It is concealed only
/// where its place shows that it is a password.
pub(super) fn is_distinctive(password: &str) -> bool {
    if password.bytes().all(|byte| byte.is_ascii_lowercase()) {
        password.len() >= 8 && !COMMON_WORDS.contains(&password)
    } else if password.bytes().all(|byte| byte.is_ascii_digit()) {
        password.len() >= 6
    } else {
        password.len() >= 4
    }
}

fn forms(password: &str) -> Vec<String> {
    if !is_distinctive(password) {
        return Vec::new();
    }
    let inside_quotes = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let for_url = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let mut forms = vec![
        password.to_owned(),
        inside_quotes(serde_json::Value::from(password).to_string()),
        inside_quotes(format!("{password:?}")),
        password.replace('\'', r"'\''"),
        password.bytes().map(for_url).collect(),
        BASE64_STANDARD.encode(password),
    ];
    forms.extend(base64_forms(password.as_bytes()).into_iter().filter(|form| form.len() >= 8));
    forms
}

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let known = KNOWN.read().expect("no writer panics");
    let mut spans = Vec::new();
    for form in known.forms.iter().filter(|form| text.contains(*form)) {
        // A short password, or one of digits, may be part of a hash or of a time by chance.
        let must_stand_alone = form.len() < 6 || form.bytes().all(|byte| byte.is_ascii_digit());
        for (start, _) in text.match_indices(form) {
            let end = start + form.len();
            let is_part_of_word = text[..start].ends_with(|c: char| c.is_ascii_alphanumeric() || c == '.')
                || text[end..].starts_with(|c: char| c.is_ascii_alphanumeric());
            if !(must_stand_alone && is_part_of_word) {
                spans.push(start..end);
            }
        }
    }
    spans
}
