//! The passwords that this process has been given.

use super::encodings::base64_forms;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::RwLock;
use std::collections::BTreeSet;
use std::ops::Range;

/// There is a limit because every line of every log is searched for every password.
const MAX_PASSWORDS: usize = 2000;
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
    let mut known = KNOWN.write();
    if known.passwords.len() < MAX_PASSWORDS {
        known.passwords.insert(password.to_owned());
        known.forms.extend(forms(password));
    }
}

pub(super) fn contains(text: &str) -> bool {
    KNOWN.read().passwords.contains(text)
}

/// Whether the password can be redacted wherever it appears. A password such as `root` or `2379` also occurs as
/// ordinary text, which checks and causes must be able to read. Such a password is redacted only where the context,
/// such as a preceding `--password`, identifies it.
pub(super) fn is_distinctive(password: &str) -> bool {
    if password.bytes().all(|byte| byte.is_ascii_lowercase()) {
        password.len() >= 8 && !COMMON_WORDS.contains(&password)
    } else if password.bytes().all(|byte| byte.is_ascii_digit()) {
        password.len() >= 6
    } else {
        password.len() >= 4
    }
}

/// Returns the texts to search for. A password that is not distinctive has none.
fn forms(password: &str) -> Vec<String> {
    if !is_distinctive(password) {
        return Vec::new();
    }
    let inside_quotes = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
    let mut forms = vec![
        password.to_owned(),
        // Escaped for JSON, by Rust's `{:?}`, for a shell, and for a URL.
        inside_quotes(serde_json::Value::from(password).to_string()),
        inside_quotes(format!("{password:?}")),
        password.replace('\'', r"'\''"),
        password.bytes().map(percent_encode).collect(),
        BASE64_STANDARD.encode(password),
    ];
    forms.extend(base64_forms(password.as_bytes()).into_iter().filter(|form| form.len() >= 8));
    forms
}

fn percent_encode(byte: u8) -> String {
    let is_unreserved = byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    if is_unreserved { char::from(byte).to_string() } else { format!("%{byte:02X}") }
}

/// Returns the span of each known password in `text`.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let known = KNOWN.read();
    let mut spans = Vec::new();
    for form in known.forms.iter().filter(|form| text.contains(*form)) {
        // A short password, or one of digits, may occur by chance inside a hash or a timestamp.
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
