//! Finds passwords by their context, such as a preceding `--password`.

use super::{nesting, secret_names};
use regex::{Captures, Regex};
use std::ops::Range;
use std::sync::LazyLock;

/// Matches the name of a setting that holds a password, such as `rootPassword`, `--new-user-password`,
/// `rootPass` and `AWS_SECRET_ACCESS_KEY`.
const NAME: &str = r"(?:(?i-u:[\w.-]*(?:passwords?|passwd|passphrases?|secret|tokens?|credentials?|(?:api|access|secret|private)[-_]?key)|(?:[\w.-]*[-_.])?(?:pass|pwd?))|(?-u:[\w.-]*[A-Za-z0-9](?:Pass|Pwd)))";
/// A quotation mark, which may be escaped as in JSON.
const QUOTE: &str = r#"(?:\\?["'])"#;
/// Matches a value in double quotes, in escaped double quotes, in single quotes, or unquoted. Each of these has a
/// capture group of its own, which excludes the quotation marks.
const VALUE: &str = r#"(?:"((?:[^"\\\n]|\\.)*)"|\\"([^"\n]*?)\\"|'([^'\n]*)'|([^\s"'`,;&{}\[\]\\]+))"#;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static WHOLE_NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{NAME}$")));

/// Patterns for a [`NAME`] that is followed by a [`VALUE`].
static NAME_AND_VALUE: LazyLock<[Regex; 3]> = LazyLock::new(|| {
    [
        // `password=x`, `password: x` and `"password":"x"`.
        format!(r"(?-u:\b)(?<name>{NAME}){QUOTE}?(?:=|:[ \t]*){VALUE}"),
        // `--password x`, also as two items of a list.
        format!(r#"(?:^|[\s"'\[])--(?<name>{NAME})(?:{QUOTE}?,[ ]?|[ ]+){VALUE}"#),
        // An environment variable of a pod.
        format!(r"name{QUOTE}?:[ ]?{QUOTE}?(?<name>{NAME}){QUOTE}?[,\s]+{QUOTE}?value{QUOTE}?:[ ]?{VALUE}"),
    ]
    .map(|pattern| compile(&pattern))
});

/// Patterns whose last group is a password.
static OTHER_CONTEXTS: LazyLock<[Regex; 6]> = LazyLock::new(|| {
    [
        // `https://name:password@host`, and `name:password@host:2379`.
        r#"://[^\s/:@"'`]*:([^\s/"'`]+)@"#.to_owned(),
        r#"(?:^|[\s=,"'`])[A-Za-z0-9_.-]+:([^\s/"'`]+)@[A-Za-z0-9.-]+(?::[0-9]{1,5}(?-u:\b)|/)"#.to_owned(),
        // `--user name:password`, `user: name:password`, `ETCDCTL_USER=name:password` and `user add name:password`.
        format!(
            r#"(?:(?i-u:user)(?:,?[ ]add)?|(?:^|[\s"'\[])-u){QUOTE}?[=:, ][ ]?{QUOTE}?(?<user>[A-Za-z_][A-Za-z0-9_.@-]*):([^\s"'`,;{{}}\[\]\\]+)"#
        ),
        // A Corefile's `credentials NAME PASSWORD`.
        format!(r#"(?m)(?:^|\\n|[{{"'])[ \t]*(?:credentials|aws_access_key)[ \t]+[^\s\\]+[ \t]+{VALUE}[ \t]*(?:$|\\n|[}}"'#])"#),
        r#"(?i-u:authorization)["']?: ?["']?(?:Bearer|Basic) ([A-Za-z0-9._~+/=-]+)"#.to_owned(),
        // A JSON web token, such as a service account's.
        r"(eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)".to_owned(),
    ]
    .map(|pattern| compile(&pattern))
});

/// The options of CoreDNS's plugins that take a password or a key.
pub(super) static COREFILE_OPTION: LazyLock<Regex> = LazyLock::new(|| {
    compile(
        r#"(?m)(?<option>(?:^|\{[ \t])[ \t#]*(?:credentials|aws_access_key|secret|password|token)[ \t]+)(?<arguments>(?:"[^"\n]*"|[^\s{}]\S*)(?:[ \t]+(?:"[^"\n]*"|[^\s{}#]\S*))*)"#,
    )
});

/// What the value of a setting is. The variants are ordered by how certain it is that the value is a password.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Meaning {
    /// A password, unless a Secret turns out to have this name. Nothing else tells `peer-secret: etcd-peer-tls` from
    /// `jwt-secret: correct-horse-battery`.
    PasswordOrSecretName,
    Password,
}

/// A password in a text.
pub(super) struct Found {
    pub span: Range<usize>,
    pub meaning: Meaning,
    /// Whether the text reads like `secret: etcd-client-tls`, which is how logs and events name a Secret.
    pub reads_as_reference: bool,
}

/// Whether a setting of this name can hold a password. The name may be a dotted path.
pub(super) fn names_password(name: &str) -> bool {
    WHOLE_NAME.is_match(nesting::name_of_path(name))
}

/// Returns what a setting of this name and value holds, or `None` if that is not a password.
pub(super) fn meaning_of(name: &str, value: &str) -> Option<Meaning> {
    static OBJECT_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"^[a-z0-9](?:[a-z0-9.-]*[a-z0-9])?$"));
    let is_placeholder = ["", "...", "true", "false", "none", "null", "~", "|", super::CONCEALED].contains(&value);
    let is_working_folder = name == "PWD" && value.starts_with('/');
    if !names_password(name) || is_placeholder || is_working_folder || value.starts_with("$(") {
        return None;
    }
    let name = nesting::name_of_path(name).to_ascii_lowercase().replace(['-', '_'], "");
    if (name.ends_with("secret") || name.ends_with("credentials")) && OBJECT_NAME.is_match(value) {
        return (!secret_names::contains(value)).then_some(Meaning::PasswordOrSecretName);
    }
    // etcd's `--initial-cluster-token` names a cluster, and its `--auth-token` names a type of token.
    let is_token_type = matches!(value, "simple" | "jwt") || value.starts_with("jwt,");
    let is_etcd_setting = name.ends_with("clustertoken") || (name.ends_with("authtoken") && is_token_type);
    (!is_etcd_setting).then_some(Meaning::Password)
}

/// Like [`meaning_of`], for a name and a value that were found in a log or a script.
fn meaning_in_text(name: &str, value: &str) -> Option<Meaning> {
    // A test runner prints `PASS: TestName`.
    let is_test_result = name.eq_ignore_ascii_case("pass") && value.starts_with("Test");
    meaning_of(name, value).filter(|_| !is_test_result && !is_variable(value))
}

/// Whether a part of a command only refers to a variable, as do `$PASSWORD` and `${PASSWORD}`.
pub(super) fn is_variable(value: &str) -> bool {
    static VARIABLE: LazyLock<Regex> = LazyLock::new(|| compile(r"^\$(?:$|\{|[A-Z_]+$)"));
    VARIABLE.is_match(value)
}

/// See [`Found::reads_as_reference`].
fn reads_as_reference(name: &str, value: &str) -> bool {
    static BARE_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)(?:^|\.)(?:secret|credentials)$"));
    static WORDS: LazyLock<Regex> = LazyLock::new(|| compile(r"^(?:[a-z]{1,12}|[a-z]+(?:[-./](?:[a-z]+|[0-9]))+)$"));
    BARE_NAME.is_match(name) && WORDS.is_match(value)
}

/// Returns the span of the last capture group that took part in the match.
fn last_group(found: &Captures) -> Range<usize> {
    found.iter().flatten().last().map_or(0..0, |group| group.range())
}

/// Whether the value at this span is only the next word of a sentence, as in `wrong password: authentication failed`.
fn is_prose(text: &str, value: &Range<usize>) -> bool {
    let follows_colon = text[..value.start].ends_with(": ");
    let is_word = text[value.clone()].trim_end_matches(':').bytes().all(|byte| byte.is_ascii_lowercase());
    let after_space = text[value.end..].strip_prefix(' ');
    let sentence_continues =
        after_space.is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_alphabetic() || c == '"'));
    follows_colon && is_word && sentence_continues
}

/// Returns each password in `text`.
pub(super) fn find(text: &str) -> Vec<Found> {
    let mut passwords = Vec::new();
    for found in NAME_AND_VALUE.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let span = last_group(&found);
        let (name, value) = (&found["name"], &text[span.clone()]);
        if let Some(meaning) = meaning_in_text(name, value)
            && !value.starts_with("--")
            && !is_prose(text, &span)
        {
            passwords.push(Found { span, meaning, reads_as_reference: reads_as_reference(name, value) });
        }
    }
    for found in OTHER_CONTEXTS.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let span = last_group(&found);
        // Kubernetes' own users have names such as `system:kube-scheduler`.
        let is_kubernetes_user = found.name("user").is_some_and(|user| user.as_str() == "system");
        if !is_kubernetes_user && let Some(meaning) = meaning_in_text("password", &text[span.clone()]) {
            passwords.push(Found { span, meaning, reads_as_reference: false });
        }
    }
    passwords
}
