//! Describes a permission that an operator was denied, and how to find out whether the operator has it now.

use crate::diagnose::observations::ForbiddenError;
use regex::{Captures, Regex};
use std::sync::LazyLock;

/// How the API server denies a permission. The groups go into a command, so they match nothing that a shell expands.
static DENIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(concat!(
        r#"[a-z0-9.-]+(?: "(?<name>[\w.:-]+)")? is forbidden: User "(?<user>[\w.:@-]+)" cannot (?<verb>[a-z]+)"#,
        r#"(?: resource "(?<resource>[a-z0-9-]+)(?:/(?<subresource>[a-z0-9-]+))?" in API group "(?<group>[a-z0-9.-]*)""#,
        r#" (?:in the namespace "(?<namespace>[a-z0-9-]+)"|at the cluster scope))?"#,
    ))
    .expect("a valid pattern")
});

/// Returns a message that quotes the error and gives the command that tests the permission. Returns `None` if the
/// request was forbidden for another reason, such as a ResourceQuota.
pub(super) fn describe_denial(pod: &str, namespace: &str, error: &ForbiddenError) -> Option<String> {
    // Structured logs escape the quotation marks.
    let text = error.text.replace('\\', "");
    let denial = DENIAL.captures(&text)?;
    Some(format!(
        "{pod} logged `{}` at {:.0}, and may be waiting to retry; to see whether it has the permission now, run `{}`",
        &denial[0],
        error.logged_at,
        can_i_command(&denial, namespace)
    ))
}

/// If the denial does not name the resource, the command lists all permissions in `operator_namespace`.
fn can_i_command(denial: &Captures, operator_namespace: &str) -> String {
    let part = |prefix: &str, group: &str| {
        denial.name(group).filter(|found| !found.is_empty()).map(|found| format!("{prefix}{}", found.as_str()))
    };
    let user = &denial["user"];
    let Some(resource) = part("", "resource") else {
        return format!("kubectl auth can-i --as={user} --list -n {operator_namespace}");
    };
    let verb = &denial["verb"];
    let group = part(".", "group").unwrap_or_default();
    let name = part("/", "name").unwrap_or_default();
    let subresource = part(" --subresource=", "subresource").unwrap_or_default();
    let scope = part("-n ", "namespace").unwrap_or_else(|| "--all-namespaces".to_owned());
    format!("kubectl auth can-i --as={user} {verb} {resource}{group}{name}{subresource} {scope}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_command_asks_for_exactly_the_request_that_was_denied() {
        let cases = [
            (
                r#"nodes is forbidden: User "u" cannot list resource "nodes" in API group "" at the cluster scope"#,
                "list nodes --all-namespaces",
            ),
            (
                r#"statefulsets.apps "etcd" is forbidden: User "u" cannot update resource "statefulsets/scale" in API group "apps" in the namespace "other""#,
                "update statefulsets.apps/etcd --subresource=scale -n other",
            ),
            (r#"endpoints "lock" is forbidden: User "u" cannot get endpoints in the namespace "db""#, "--list -n db"),
        ];
        for (text, arguments) in cases {
            let command = can_i_command(&DENIAL.captures(text).unwrap(), "db");
            assert_eq!(command, format!("kubectl auth can-i --as=u {arguments}"));
        }
    }
}
