//! Keeping private keys and passwords out of the evidence, whichever program prints them.

use quorate_judge::history::{Event, StepOutcome};
use regex::Regex;
use std::borrow::Cow;
use std::sync::LazyLock;

const BEGIN: &str = "-----BEGIN [A-Z ]*PRIVATE KEY-----";
/// A key in PEM, or any PEM in base64, as a Secret or a kubeconfig has it.
static KEY: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("{BEGIN}(?s:.*?)(?:-----END [A-Z ]*-----|$)|LS0tLS1CRUdJTi[A-Za-z0-9+/=]*"))
        .expect("a valid pattern")
});
static OPEN_END: LazyLock<Regex> = LazyLock::new(|| Regex::new(&format!("{BEGIN}$")).expect("a valid pattern"));

/// A Corefile's options that take a password or a key.
static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^([ \t]*(?:credentials|aws_access_key|secret)[ \t]+)[^{\n]+").expect("a valid pattern")
});

/// An error as the history is to have it.
pub fn error_text(error: &anyhow::Error) -> String {
    crate::kubeconfig::of_plugin(error).unwrap_or_else(|| format!("{error:#}"))
}

/// Covers the events that quote a file, a server or a program. Logs are concealed as they are read.
pub(crate) fn conceal_in(event: &mut Event) {
    let hide = |text: &mut String| *text = conceal(text).into_owned();
    match event {
        Event::Corefile { text, .. } => *text = CREDENTIALS.replace_all(text, "$1(concealed)").into_owned(),
        Event::StepEnded { outcome: StepOutcome::Failed { expected, saw, .. }, .. } => {
            *expected = conceal(expected).into();
            hide(saw);
        }
        Event::StepEnded { outcome: StepOutcome::Broke { error: text }, .. }
        | Event::StepStarted { text, .. }
        | Event::FaultProof { evidence: text, .. }
        | Event::LabBroke { error: text } => hide(text),
        _ => {}
    }
}

pub(crate) fn conceal(text: &str) -> Cow<'_, str> {
    KEY.replace_all(text, "(concealed)")
}

/// The same for a text that comes line by line.
#[derive(Default)]
pub(crate) struct Concealer {
    in_key: bool,
}

impl Concealer {
    /// A key ends at the first line that is not base64, so one that is cut short hides nothing else.
    pub fn line<'a>(&mut self, line: &'a str) -> Cow<'a, str> {
        if self.in_key && line.trim().chars().all(|c| c.is_ascii_alphanumeric() || "+/=".contains(c)) {
            return "(concealed)".into();
        }
        self.in_key = OPEN_END.is_match(line);
        conceal(line)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use base64::prelude::{BASE64_STANDARD, Engine};

    #[test]
    fn a_corefile_is_recorded_without_its_passwords() {
        let corefile = |text: &str| Event::Corefile { text: text.to_owned(), loaded: true };
        let mut event = corefile(". {\n etcd {\n  credentials me hunter2\n }\n}");
        conceal_in(&mut event);
        assert_eq!(event, corefile(". {\n etcd {\n  credentials (concealed)\n }\n}"));
    }

    #[test]
    fn a_key_is_concealed_whole_by_lines_and_in_base64_and_what_follows_is_not() {
        let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
        let (body, encoded) = (key.lines().nth(1).unwrap(), BASE64_STANDARD.encode(&key));
        let text = format!("before\n{key}client-key-data: {encoded}\n{key:?}\npanic: after");
        let mut concealer = Concealer::default();
        for shown in [conceal(&text).into_owned(), text.lines().map(|line| concealer.line(line)).collect()] {
            assert!(!shown.contains(body) && !shown.contains(&encoded[60..90]), "{shown}");
            assert!(shown.starts_with("before") && shown.ends_with("panic: after"), "{shown}");
        }
    }
}
