//! Finds passwords by their context, such as a preceding `--password`.

use parking_lot::RwLock;
use regex::{Captures, Regex};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::LazyLock;

/// Matches the name of a setting that holds a password, such as `rootPassword`, `--new-user-password` and
/// `AWS_SECRET_ACCESS_KEY`.
const NAME: &str = r"(?i-u:[\w.-]*(?:password|passwd|passphrase|secret|token|credentials?|(?:api|access|secret|private)[-_]?key)|(?:[\w.-]*[-_.])?(?:pass|pwd?))";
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

/// Matches the usual form of a Secret's name, such as `etcd-client-tls`.
static OBJECT_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"^(?:[a-z]{1,12}|[a-z]+(?:[-./](?:[a-z]+|[0-9]))+)$"));

/// The names of the Secrets that scenarios and targets refer to.
static SECRET_NAMES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// From now on, `secret: NAME` is not taken for a password, whatever the name looks like.
pub(super) fn remember_secret_name(name: &str) {
    SECRET_NAMES.write().insert(name.to_owned());
}

/// Whether a setting of this name, with this value, is a password.
pub(super) fn is_password(name: &str, value: &str) -> bool {
    static BARE_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)(?:^|\.)(?:secret|credentials)$"));
    // In manifests and logs, the word `secret` alone mostly comes before the name of a Secret.
    is_password_in_set_flag(name, value) && !(BARE_NAME.is_match(name) && OBJECT_NAME.is_match(value))
}

/// Like [`is_password`], for `--set NAME=VALUE`, where the user chooses the name.
pub(super) fn is_password_in_set_flag(name: &str, value: &str) -> bool {
    may_be_password(name, value) && !looks_like_secret_name(name, value)
}

/// Like [`is_password`], but also true if the value only looks like the name of a Secret and is not known to be one.
pub(super) fn may_be_password(name: &str, value: &str) -> bool {
    let is_placeholder = ["", "...", "true", "false", "null", "~", "|", super::CONCEALED].contains(&value);
    if !WHOLE_NAME.is_match(name) || is_placeholder || is_reference(value) {
        return false;
    }
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    if name.ends_with("secret") || name.ends_with("credentials") {
        // In `--set`, a path that ends in `certificate.secret.secret` sets the name of a Secret.
        !name.ends_with("certificate.secret.secret") && !SECRET_NAMES.read().contains(value)
    } else if name.ends_with("token") {
        // etcd's `--initial-cluster-token` names a cluster, and its `--auth-token` names a type of token.
        !name.ends_with("clustertoken") && value != "simple" && !value.starts_with("jwt")
    } else {
        // The shell's `PWD=/path` and a test runner's `PASS: TestName` are not passwords.
        let is_working_folder = name == "pwd" && value.starts_with('/');
        let is_test_result = name == "pass" && value.starts_with("Test");
        !is_working_folder && !is_test_result
    }
}

/// Whether the value only refers to a variable, as do `$(password)`, `$PASSWORD` and `${PASSWORD}`.
fn is_reference(value: &str) -> bool {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| compile(r"^\$(?:$|\(|\{|[A-Z_]+$)"));
    REFERENCE.is_match(value)
}

/// Whether the setting seems to name a Kubernetes Secret, as `peerSecret: etcd-peer-tls` does. The value's form is not
/// enough to tell, because `jwt-secret: correct-horse-battery` has the same form.
fn looks_like_secret_name(name: &str, value: &str) -> bool {
    static NAME_OF_REFERENCE: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)(?:secret|credentials)$"));
    static HINT_IN_NAME: LazyLock<Regex> = LazyLock::new(|| compile(r"(?i)existing|tls|cert|pull|peer"));
    static HINT_IN_VALUE: LazyLock<Regex> =
        LazyLock::new(|| compile(r"(?-u:\b)(?:etcd|tls|ca|certs?|creds|credentials)(?-u:\b)"));
    NAME_OF_REFERENCE.is_match(name)
        && OBJECT_NAME.is_match(value)
        && (HINT_IN_NAME.is_match(name) || HINT_IN_VALUE.is_match(value))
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

/// Returns the span of each password in `text`.
pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for found in NAME_AND_VALUE.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let span = last_group(&found);
        let value = &text[span.clone()];
        if is_password(&found["name"], value) && !value.starts_with("--") && !is_prose(text, &span) {
            spans.push(span);
        }
    }
    for found in OTHER_CONTEXTS.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let span = last_group(&found);
        // Kubernetes' own users have names such as `system:kube-scheduler`.
        let is_kubernetes_user = found.name("user").is_some_and(|user| user.as_str() == "system");
        if !is_kubernetes_user && is_password("password", &text[span.clone()]) {
            spans.push(span);
        }
    }
    spans
}
