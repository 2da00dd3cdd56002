//! Finds private keys and passwords in text that is about to be shown or saved.
//!
//! Two methods work together. The secrets that this process has read or made are remembered, and are found wherever
//! they appear. Any other is found by its form, such as PEM, or by its place, such as after `--password`.

mod encodings;
mod inputs;
mod key_markers;
mod key_scanner;
mod known_keys;
mod known_passwords;
mod password_patterns;
#[cfg(test)]
mod tests;

pub(crate) use inputs::remember_in_node;
pub use inputs::{remember_assignment, remember_environment_variable, remember_in_corefile, remember_in_text};

use key_scanner::KeyScanner;
use regex::{Captures, Regex};
use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

/// What stands in the place of a secret.
pub const CONCEALED: &str = "(concealed)";

/// Returns `text` without its keys and passwords. It has as many lines as before.
pub fn redact(text: &str) -> Cow<'_, str> {
    replace(text, secrets_in(text), |_| CONCEALED.to_owned())
}

/// Like [`redact`], for a scenario file that must still run: equal secrets get the same stand-in, and different
/// secrets get different ones. A stand-in is valid YAML and valid base64.
pub fn with_stand_ins(text: &str) -> Cow<'_, str> {
    let mut seen: Vec<String> = Vec::new();
    replace(text, secrets_in(text), |secret| {
        if !seen.iter().any(|other| other == secret) {
            seen.push(secret.to_owned());
        }
        format!("concealed{:03}", seen.iter().take_while(|other| *other != secret).count() + 1)
    })
}

/// Like [`redact`], and also hides every argument of the Corefile options that take a password or a key.
pub fn redact_corefile(corefile: &str) -> String {
    redact(&password_patterns::COREFILE_OPTION.replace_all(corefile, format!("${{option}}{CONCEALED}"))).into_owned()
}

/// Returns the value of `--set NAME=VALUE` as it may be shown.
pub fn redact_value<'a>(name: &str, value: &'a str) -> Cow<'a, str> {
    let unquoted = value.trim_matches(['"', '\'']);
    match unquoted.split_once(':') {
        _ if password_patterns::is_password(name, unquoted) || known_passwords::contains(unquoted) => CONCEALED.into(),
        Some((user, password)) if known_passwords::contains(password) => format!("{user}:{CONCEALED}").into(),
        _ => redact(value),
    }
}

/// Conceals each string in a JSON text, and leaves its layout as it is.
pub fn redact_json(json: &str) -> Cow<'_, str> {
    static STRING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""(?:[^"\\]|\\.)*""#).expect("a valid pattern"));
    STRING.replace_all(json, |found: &Captures| {
        let text: String = serde_json::from_str(&found[0]).unwrap_or_default();
        match redact(&text) {
            Cow::Borrowed(_) => found[0].to_owned(),
            Cow::Owned(concealed) => serde_json::Value::from(concealed).to_string(),
        }
    })
}

/// [`redact`] for a text that arrives line by line, such as a log.
#[derive(Default)]
pub struct Redactor {
    keys: KeyScanner,
    /// The length of all earlier lines.
    offset: usize,
}

impl Redactor {
    pub fn line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        let start = self.offset;
        self.offset += line.len() + 1;
        let within_line = |span: Range<usize>| span.start.saturating_sub(start)..span.end.saturating_sub(start);
        let mut spans: Vec<_> = self.keys.scan(line, start).into_iter().map(within_line).collect();
        spans.extend(passwords_in(line));
        replace(line, spans, |_| CONCEALED.to_owned())
    }
}

fn passwords_in(text: &str) -> Vec<Range<usize>> {
    [password_patterns::find(text), known_passwords::find(text)].concat()
}

fn secrets_in(text: &str) -> Vec<Range<usize>> {
    let mut keys = KeyScanner::default();
    let mut spans = passwords_in(text);
    let mut offset = 0;
    for line in text.split('\n') {
        spans.extend(keys.scan(line, offset));
        offset += line.len() + 1;
    }
    spans
}

/// Replaces each span by its stand-in, once on each of its lines. Spans that overlap or touch count as one.
fn replace(text: &str, mut spans: Vec<Range<usize>>, mut stand_in: impl FnMut(&str) -> String) -> Cow<'_, str> {
    spans.retain(|span| !span.is_empty());
    if spans.is_empty() {
        return text.into();
    }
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
    let mut shown = String::new();
    let mut copied = 0;
    for span in merged {
        shown += &text[copied..span.start];
        copied = span.end;
        shown += &text[span].split('\n').map(&mut stand_in).collect::<Vec<_>>().join("\n");
    }
    (shown + &text[copied..]).into()
}
