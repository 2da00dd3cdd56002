//! The `$(name)` values that scenario and target files may use, and that only a running lab knows.

use super::Backend;
use crate::record::Member;
use anyhow::{Result, bail};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;

/// Values by name.
pub type Values = BTreeMap<String, String>;

const NAMES: [&str; 22] = [
    "image.operator",
    "image.tools",
    "image.coredns",
    "image.apiserver",
    "image.etcd",
    "image.s3",
    "etcd.repository",
    "etcd.version",
    "etcd.login",
    "control-plane",
    "endpoints",
    "endpoints.addresses",
    "peers",
    "member.name",
    "member.host",
    "member.address",
    "s3.endpoint",
    "s3.address",
    "s3.bucket",
    "s3.region",
    "s3.secret",
    "backup.number",
];

/// Returns the names that the loader must leave in a file, for the lab to fill in.
pub fn deferred_values() -> Vec<String> {
    NAMES.map(str::to_owned).into()
}

/// Fills the lab's current values into every string of `value`. `member` provides the `$(member.*)` values.
pub async fn fill<T: Serialize + DeserializeOwned>(lab: &dyn Backend, value: T, member: Option<&Member>) -> Result<T> {
    let text = serde_json::to_string(&value)?;
    let mut values = lab.values_for(&text).await?;
    let mut add = |name: &str, value: String| {
        if !value.is_empty() {
            values.insert(name.to_owned(), value);
        }
    };
    let mut urls_by_host = Vec::new();
    let mut urls_by_address = Vec::new();
    let mut peers = Vec::new();
    for listed in lab.view().members() {
        let scheme = if listed.tls { "https" } else { "http" };
        urls_by_host.push(format!("{scheme}://{}:{}", listed.url_host(), listed.ports.client));
        urls_by_address.extend(listed.endpoint().map(|endpoint| format!("{scheme}://{}", endpoint.client_socket())));
        let scheme = if listed.peer_tls { "https" } else { "http" };
        peers.push(format!("{}={scheme}://{}:{}", listed.name, listed.url_host(), listed.ports.peer));
    }
    add("endpoints", urls_by_host.join(","));
    add("endpoints.addresses", urls_by_address.join(","));
    add("peers", peers.join(","));
    if let Some(member) = member {
        add("member.name", member.name.clone());
        add("member.host", member.url_host());
        add("member.address", member.address.map(|address| address.to_string()).unwrap_or_default());
    }
    Ok(serde_json::from_str(&substitute(text, &values)?)?)
}

/// Replaces each `$(name)` in `text` by its value, and each `$$(name)` by `$(name)`. A missing value is an error.
fn substitute(mut text: String, values: &Values) -> Result<String> {
    for name in NAMES {
        let reference = format!("$({name})");
        let mut parts = Vec::new();
        for part in text.split(&format!("${reference}")) {
            parts.push(match values.get(name) {
                Some(value) => part.replace(&reference, value),
                None if part.contains(&reference) => {
                    bail!("`{reference}` has nothing to stand for in this lab at this point")
                }
                None => part.to_owned(),
            });
        }
        text = parts.join(&reference);
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_filled_in_unless_escaped_and_must_be_known() {
        let known = Values::from([("peers".to_owned(), "a".to_owned())]);
        let fill = |text: &str| substitute(text.to_owned(), &known).ok();
        assert_eq!(fill("$(peers) $$(peers) $$(endpoints) $(POD)").unwrap(), "a $(peers) $(endpoints) $(POD)");
        assert_eq!(fill("$(endpoints)"), None);
    }
}
