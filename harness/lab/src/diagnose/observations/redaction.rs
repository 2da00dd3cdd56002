//! Serializers for the fields that hold free text, and may therefore quote a password or a private key.

use quorate_judge::history;
use quorate_spec::secrets::{self, redact, redact_container_log};
use regex::{Captures, Regex};
use serde::{Serialize, Serializer};
use std::sync::LazyLock;

/// How etcd logs each environment variable that it uses.
static LOGGED_VARIABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?<prefix>"variable-name": ?"(?<name>[^"]*)", ?"variable-value": ?")(?<value>(?:[^"\\\n]|\\.)*)"#)
        .expect("a valid pattern")
});

pub(super) fn text<S: Serializer>(text: &str, serializer: S) -> Result<S::Ok, S::Error> {
    redact(text).serialize(serializer)
}

pub(super) fn optional_text<S: Serializer>(text: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    text.as_deref().map(redact).serialize(serializer)
}

pub(super) fn each_text<S: Serializer>(texts: &[String], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(texts.iter().map(|text| redact_container_log(text)))
}

pub(super) fn corefile<S: Serializer>(corefile: &Option<String>, serializer: S) -> Result<S::Ok, S::Error> {
    corefile.as_deref().map(secrets::redact_corefile).serialize(serializer)
}

pub(super) fn pod<S: Serializer>(pod: &history::Pod, serializer: S) -> Result<S::Ok, S::Error> {
    let reason = pod.reason.as_deref().map(|reason| redact(reason).into_owned());
    history::Pod { reason, ..pod.clone() }.serialize(serializer)
}

pub(super) fn member_log<S: Serializer>(
    log: &Option<Result<Vec<String>, String>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    log.as_ref().map(|log| log.as_deref().map(redact_log)).serialize(serializer)
}

/// Redacts the lines as one text, because a private key spans several lines.
fn redact_log(lines: &[String]) -> Vec<String> {
    let log = lines.join("\n");
    // A variable's value may come from a Secret that the collector did not read, so the variable's name decides whether
    // to redact the value.
    let log = LOGGED_VARIABLE.replace_all(&log, |found: &Captures| {
        format!("{}{}", &found["prefix"], secrets::redact_value(&found["name"], &found["value"]))
    });
    redact_container_log(&log).lines().map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_ordinary_password_is_concealed_in_a_scripts_line_but_not_in_etcds() {
        secrets::remember_assignment("password", "sigill");
        let from_etcd = r#"{"level":"warn","msg":"caught sigill"}"#;
        let lines = ["creating root with sigill", from_etcd].map(str::to_owned);
        assert_eq!(redact_log(&lines), ["creating root with (concealed)", from_etcd]);
    }
}
