//! Finds passwords by their place in a text.

use regex::{Captures, Regex};
use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{LazyLock, RwLock};

/// How the name of a password ends, as in `rootPassword`, `--new-user-password` and `AWS_SECRET_ACCESS_KEY`.
const NAME: &str = r"(?i-u:[\w.-]*(?:password|passwd|passphrase|secret|token|credentials?|(?:api|access|secret|private)[-_]?key)|(?:[\w.-]*[-_.])?(?:pass|pwd?))";
/// A quotation mark, which may be escaped as in JSON.
const QUOTE: &str = r#"(?:\\?["'])"#;
/// Each form has a group of its own, without the quotation marks.
const VALUE: &str = r#"(?:"((?:[^"\\\n]|\\.)*)"|\\"([^"\n]*?)\\"|'([^'\n]*)'|([^\s"'`,;&{}\[\]\\]+))"#;

fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("a valid pattern")
}

static WHOLE_NAME: LazyLock<Regex> = LazyLock::new(|| compile(&format!("^{NAME}$")));

/// A name and then a value.
static NAMED: LazyLock<[Regex; 3]> = LazyLock::new(|| {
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
static PLACED: LazyLock<[Regex; 6]> = LazyLock::new(|| {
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

/// The names of the Secrets that scenarios and targets refer to.
static SECRET_NAMES: RwLock<BTreeSet<String>> = RwLock::new(BTreeSet::new());

/// From now on, `secret: NAME` is no password, whatever the name looks like.
pub(super) fn remember_secret_name(name: &str) {
    SECRET_NAMES.write().expect("no reader panics").insert(name.to_owned());
}

/// Whether a setting of this name, with this value, is a password.
pub(super) fn is_password(name: &str, value: &str) -> bool {
    let stands_for_none = ["", "...", "true", "false", "null", "~", "|", super::CONCEALED].contains(&value);
    if !WHOLE_NAME.is_match(name) || stands_for_none || is_reference(value) {
        return false;
    }
    let name = name.to_ascii_lowercase().replace(['-', '_'], "");
    if name.ends_with("secret") || name.ends_with("credentials") {
        // The path by which `--set` names the Secret of a `certificate` step.
        !name.ends_with("certificate.secret.secret") && !is_object_name(value)
    } else if name.ends_with("token") {
        // etcd's `--initial-cluster-token` names a cluster, and its `--auth-token` names a type of token.
        !name.ends_with("clustertoken") && value != "simple" && !value.starts_with("jwt")
    } else {
        // The shell's working folder, and Go's and other test runners' `PASS: TestName`.
        !(name == "pwd" && value.starts_with('/') || name == "pass" && value.starts_with("Test"))
    }
}

/// Such as `$(password)`, `$PASSWORD` and `${PASSWORD}`.
fn is_reference(value: &str) -> bool {
    static REFERENCE: LazyLock<Regex> = LazyLock::new(|| compile(r"^\$(?:$|\(|\{|[A-Z_]+$)"));
    REFERENCE.is_match(value)
}

/// Whether it is known as, or reads like, the name of a Kubernetes Secret, such as `etcd-client-tls`.
fn is_object_name(value: &str) -> bool {
    static OBJECT_NAME: LazyLock<Regex> =
        LazyLock::new(|| compile(r"^(?:[a-z]{1,12}|[a-z]+(?:[-./](?:[a-z]+|[0-9]))+)$"));
    OBJECT_NAME.is_match(value) || SECRET_NAMES.read().expect("no writer panics").contains(value)
}

fn last_group(found: &Captures) -> Range<usize> {
    found.iter().flatten().last().map_or(0..0, |group| group.range())
}

/// As in `wrong password: authentication failed`, where a sentence goes on after the colon.
fn is_prose(text: &str, value: &Range<usize>) -> bool {
    let mut rest = text[value.end..].chars();
    text[..value.start].ends_with(": ")
        && text[value.clone()].trim_end_matches(':').bytes().all(|byte| byte.is_ascii_lowercase())
        && rest.next() == Some(' ')
        && rest.next().is_some_and(|c| c.is_ascii_alphabetic() || c == '"')
}

pub(super) fn find(text: &str) -> Vec<Range<usize>> {
    let mut spans = Vec::new();
    for found in NAMED.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let span = last_group(&found);
        let value = &text[span.clone()];
        if is_password(&found["name"], value) && !value.starts_with("--") && !is_prose(text, &span) {
            spans.push(span);
        }
    }
    for found in PLACED.iter().flat_map(|pattern| pattern.captures_iter(text)) {
        let span = last_group(&found);
        // Kubernetes' own users have names such as `system:kube-scheduler`.
        let is_kubernetes_user = found.name("user").is_some_and(|user| user.as_str() == "system");
        if !is_kubernetes_user && is_password("password", &text[span.clone()]) {
            spans.push(span);
        }
    }
    spans
}
