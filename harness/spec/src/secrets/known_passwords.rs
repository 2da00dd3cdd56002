//! The passwords that this process has been given.

use super::encodings::base64_forms;
use super::password_patterns::Meaning;
use super::{public_names, secret_names};
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::RwLock;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// There is a limit because every line of every log is searched for every password.
const MAX_PASSWORDS: usize = 2000;
/// The words that checks and causes look for in the messages of etcd, CoreDNS and Kubernetes.
const ORDINARY_WORDS: &str = include_str!("ordinary_words.txt");

static KNOWN: RwLock<BTreeMap<String, Known>> = RwLock::new(BTreeMap::new());

struct Known {
    meaning: Meaning,
    /// What is searched for: a distinctive password as it is, escaped, and encoded.
    forms: BTreeSet<String>,
}

impl Known {
    /// Whether `text` still counts as a password. This is decided on each use, because flags are remembered before the
    /// files and the cluster that name the Secrets are read.
    fn is_password(&self, text: &str) -> bool {
        self.meaning == Meaning::Password || !secret_names::contains(text)
    }
}

/// From now on, [`super::redact`] hides this password.
pub(super) fn remember(password: &str, meaning: Meaning) {
    if password.is_empty() {
        return;
    }
    let mut passwords = KNOWN.write();
    if let Some(known) = passwords.get_mut(password) {
        known.meaning = known.meaning.max(meaning);
    } else if passwords.len() < MAX_PASSWORDS {
        passwords.insert(password.to_owned(), Known { meaning, forms: BTreeSet::from_iter(forms(password)) });
    }
}

pub(super) fn contains(text: &str) -> bool {
    KNOWN.read().get(text).is_some_and(|known| known.is_password(text))
}

/// Returns the span of each whole word that is a known password, however short, and is not used as a name. `is_wanted` is
/// given the password and the text before it.
pub(super) fn find_words(text: &str, is_wanted: impl Fn(&str, &str) -> bool) -> Vec<Range<usize>> {
    let passwords = KNOWN.read();
    let mut spans = Vec::new();
    for (password, known) in passwords.iter().filter(|(password, _)| text.contains(password.as_str())) {
        for (start, _) in text.match_indices(password.as_str()) {
            let span = start..start + password.len();
            if is_whole_word(&text[..start], &text[span.end..])
                && known.is_password(password)
                && is_wanted(password, &text[..start])
                && !public_names::is_name(text, &span)
            {
                spans.push(span);
            }
        }
    }
    spans
}

fn is_whole_word(before: &str, after: &str) -> bool {
    let follows_escape = before.ends_with("\\n") || before.ends_with("\\t");
    (follows_escape || !before.ends_with(char::is_alphanumeric)) && !after.starts_with(char::is_alphanumeric)
}

/// Whether checks and causes may need to read this password as ordinary text, as they do `leader`, `2379` and `5s`.
pub(super) fn is_ordinary(password: &str) -> bool {
    let word = password.trim_start_matches(|c: char| !c.is_alphabetic());
    word.len() <= 1 || ORDINARY_WORDS.split_ascii_whitespace().any(|ordinary| ordinary.eq_ignore_ascii_case(word))
}

/// Whether the password is unlikely to occur by chance, so that it can be redacted in any text and in any encoding. A
/// password such as `root` or `2379` is found only by its context, such as a preceding `--password`, and by
/// [`find_words`].
pub(super) fn is_distinctive(password: &str) -> bool {
    if password.bytes().all(|byte| byte.is_ascii_lowercase()) {
        password.len() >= 8 && !is_ordinary(password)
    } else if password.bytes().all(|byte| byte.is_ascii_digit()) {
        password.len() >= 6
    } else {
        password.len() >= 4
    }
}

/// Returns the texts to search for. A password that is not distinctive has only its base64 as a Secret holds it, with and
/// without a line break.
fn forms(password: &str) -> Vec<String> {
    if !is_distinctive(password) {
        let encoded = [BASE64_STANDARD.encode(password), BASE64_STANDARD.encode(format!("{password}\n"))];
        return encoded.into();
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

/// Returns the span of each of the passwords' [`forms`] in `text`.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let passwords = KNOWN.read();
    let mut spans = Vec::new();
    for (password, known) in passwords.iter() {
        for form in known.forms.iter().filter(|form| text.contains(*form) && known.is_password(password)) {
            // A short password, or one of digits, may occur by chance inside a hash or a timestamp.
            let must_stand_alone = form.len() < 6 || form.bytes().all(|byte| byte.is_ascii_digit());
            // Pods are often named after the same release as a Secret. Checks match them by name, so their names
            // must be the same before and after the cluster shows that it has the Secret.
            let may_be_name = known.meaning == Meaning::PasswordOrSecretName;
            for (start, _) in text.match_indices(form) {
                let end = start + form.len();
                let (before, after) = (&text[..start], &text[end..]);
                let is_coincidence = (must_stand_alone && is_part_of_word(before, after))
                    || (may_be_name && public_names::is_name(text, &(start..end)));
                if !is_coincidence {
                    spans.push(start..end);
                }
            }
        }
    }
    spans
}

fn is_part_of_word(before: &str, after: &str) -> bool {
    before.ends_with(|c: char| c.is_ascii_alphanumeric() || c == '.')
        || after.starts_with(|c: char| c.is_ascii_alphanumeric())
}
