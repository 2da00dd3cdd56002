//! Finds private keys and passwords in text that is about to be shown or saved.
//!
//! A secret that this process has read or generated is remembered, and is then found wherever it appears. Any other
//! secret is recognised by its format, such as PEM, or by its context, such as a preceding `--password`.

mod encodings;
mod inputs;
mod key_markers;
mod key_scanner;
mod known_keys;
mod known_passwords;
mod log_formats;
mod nesting;
mod password_patterns;
mod public_names;
mod quoted_input;
mod secret_names;
#[cfg(test)]
mod tests;

pub use inputs::{
    remember_assignment, remember_environment_variable, remember_in_corefile, remember_in_text, remember_secret_entry,
    remember_set_flag,
};
pub(crate) use inputs::{remember_in_node, remember_password_at, remember_under, remember_values};
pub(crate) use nesting::redact_node;
pub use public_names::remember_pod_name;
pub use secret_names::{remember_secret_name, remember_secret_names_in};

use crate::problem::collect_problems;
use crate::yaml::parse_documents;
use key_scanner::KeyScanner;
use regex::{Captures, Regex};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

/// The text that replaces a secret.
pub const CONCEALED: &str = "(concealed)";

/// Remembers the secrets in a Kubernetes object, such as a password in a container's arguments or environment.
pub fn remember_in_object(object: &serde_json::Value) {
    remember_secret_names_in(object);
    for document in collect_problems("", |problems| parse_documents(&object.to_string(), problems)).unwrap_or_default()
    {
        remember_in_node(&document);
    }
}

/// Returns `text` without its keys and passwords. The number of lines does not change.
pub fn redact(text: &str) -> Cow<'_, str> {
    replace(text, secrets_in(text), |_| CONCEALED.to_owned())
}

/// Like [`redact`], for a failure message. It also hides a short password wherever that is a whole word, unless checks
/// and causes need to read the word.
pub fn redact_log(text: &str) -> Cow<'_, str> {
    replace(text, [secrets_in(text), words_in_log(text)].concat(), |_| CONCEALED.to_owned())
}

/// Like [`redact_log`], for the output of a step's command. It hides every known password that is a whole word.
pub fn redact_output(text: &str) -> Cow<'_, str> {
    replace(text, [secrets_in(text), words_in_output(text)].concat(), |_| CONCEALED.to_owned())
}

/// Redacts a container's log. A line that checks and causes read, such as one in etcd's format, is redacted as by
/// [`redact_log`]. Any other line, such as a start script's, is redacted as by [`redact_output`].
pub fn redact_container_log(log: &str) -> Cow<'_, str> {
    let mut spans = secrets_in(log);
    let mut offset = 0;
    for line in log.split('\n') {
        spans.extend(words_in_container_line(line).into_iter().map(|span| offset + span.start..offset + span.end));
        offset += line.len() + 1;
    }
    replace(log, spans, |_| CONCEALED.to_owned())
}

/// Like [`redact`], for a text that is all the user's input, such as a step. It also hides passwords such as `root`.
pub(crate) fn redact_input(text: &str) -> Cow<'_, str> {
    replace(text, secrets_in_input(text), |_| CONCEALED.to_owned())
}

/// Like [`redact`], for a scenario file that must still run: equal secrets get the same placeholder, and different
/// secrets get different placeholders. A placeholder is valid YAML and valid base64.
pub fn with_stand_ins(text: &str) -> Cow<'_, str> {
    for document in collect_problems("", |problems| parse_documents(text, problems)).unwrap_or_default() {
        public_names::remember_in(&document.to_json());
    }
    let mut seen: Vec<String> = Vec::new();
    replace(text, secrets_in_input(text), |secret| {
        let index = seen.iter().position(|other| other == secret).unwrap_or(seen.len());
        if index == seen.len() {
            seen.push(secret.to_owned());
        }
        format!("concealed{:03}", index + 1)
    })
}

/// Like [`redact`], and also hides every argument of the Corefile options that take a password or a key.
pub fn redact_corefile(corefile: &str) -> String {
    let without_arguments = password_patterns::COREFILE_OPTION.replace_all(corefile, format!("${{option}}{CONCEALED}"));
    redact(&without_arguments).into_owned()
}

/// Returns the value of `--set NAME=VALUE` as it may be shown.
pub fn redact_value<'a>(name: &str, value: &'a str) -> Cow<'a, str> {
    let unquoted = value.trim_matches(['"', '\'']);
    match unquoted.split_once(':') {
        _ if password_patterns::meaning_of(name, unquoted).is_some() || known_passwords::contains(unquoted) => {
            CONCEALED.into()
        }
        Some((user, password)) if known_passwords::contains(password) => format!("{user}:{CONCEALED}").into(),
        _ => redact_input(value),
    }
}

/// Redacts each string in a JSON text, and keeps the text's formatting.
pub fn redact_json(json: &str) -> Cow<'_, str> {
    static STRING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("a valid pattern"));
    STRING.replace_all(json, |found: &Captures| {
        let text: String = serde_json::from_str(&found[0]).unwrap_or_default();
        match redact(&text) {
            Cow::Borrowed(_) => found[0].to_owned(),
            Cow::Owned(redacted) => serde_json::Value::from(redacted).to_string(),
        }
    })
}

/// [`redact_container_log`] for a text that arrives line by line.
#[derive(Default)]
pub struct Redactor {
    keys: KeyScanner,
    /// The total length of all earlier lines, with their line breaks.
    offset: usize,
    is_for_output: bool,
}

impl Redactor {
    /// Returns a redactor that works like [`redact_output`].
    pub fn for_output() -> Self {
        Self { is_for_output: true, ..Self::default() }
    }

    /// Returns the next line, redacted.
    pub fn line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        let start = self.offset;
        self.offset += line.len() + 1;
        let within_line = |span: Range<usize>| span.start.saturating_sub(start)..span.end.saturating_sub(start);
        let mut spans: Vec<_> = self.keys.scan(line, start).into_iter().map(within_line).collect();
        spans.extend(passwords_in(line));
        spans.extend(if self.is_for_output { words_in_output(line) } else { words_in_container_line(line) });
        replace(line, spans, |_| CONCEALED.to_owned())
    }
}

fn passwords_in(text: &str) -> Vec<Range<usize>> {
    let mut spans = known_passwords::find(text);
    for found in password_patterns::find(text) {
        if !found.reads_as_reference || known_passwords::contains(&text[found.span.clone()]) {
            spans.push(found.span);
        }
    }
    spans
}

fn words_in_container_line(line: &str) -> Vec<Range<usize>> {
    known_passwords::find_words(line, |password, _| {
        !known_passwords::is_ordinary(password) || !log_formats::is_read_by_checks(line)
    })
}

fn words_in_log(text: &str) -> Vec<Range<usize>> {
    known_passwords::find_words(text, |password, _| !known_passwords::is_ordinary(password))
}

fn words_in_output(text: &str) -> Vec<Range<usize>> {
    known_passwords::find_words(text, |_, _| true)
}

fn secrets_in_input(text: &str) -> Vec<Range<usize>> {
    [secrets_in(text), quoted_input::find(text)].concat()
}

fn secrets_in(text: &str) -> Vec<Range<usize>> {
    let mut keys = KeyScanner::default();
    let mut spans = [passwords_in(text), quoted_input::find_in_backticks(text)].concat();
    let mut offset = 0;
    for line in text.split('\n') {
        spans.extend(keys.scan(line, offset));
        offset += line.len() + 1;
    }
    spans
}

/// Replaces each span by the result of `placeholder`. A span of several lines gets a placeholder on each line.
fn replace(text: &str, spans: Vec<Range<usize>>, mut placeholder: impl FnMut(&str) -> String) -> Cow<'_, str> {
    let spans = merge_spans(text, spans);
    if spans.is_empty() {
        return text.into();
    }
    let mut redacted = String::new();
    let mut copied_up_to = 0;
    for span in spans {
        redacted += &text[copied_up_to..span.start];
        copied_up_to = span.end;
        let placeholders: Vec<String> = text[span].split('\n').map(&mut placeholder).collect();
        redacted += &placeholders.join("\n");
    }
    (redacted + &text[copied_up_to..]).into()
}

/// Sorts the spans, and joins those that overlap, touch, or have only a space or an escaped line break between them.
fn merge_spans(text: &str, mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.retain(|span| !span.is_empty());
    spans.sort_by_key(|span| span.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for span in spans {
        match merged.last_mut() {
            Some(last) if span.start <= last.end || matches!(&text[last.end..span.start], " " | "\\n") => {
                last.end = last.end.max(span.end)
            }
            _ => merged.push(span),
        }
    }
    merged
}
