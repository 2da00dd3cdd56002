//! The values that files may use and that only the lab knows.

use super::{Inner, Lab};
use crate::images::Component;
use crate::record::Member;
use anyhow::{Result, bail};
use serde::{Serialize, de::DeserializeOwned};
use std::collections::BTreeMap;

pub(crate) type Known = BTreeMap<String, String>;

/// Each is loaded into a cluster's nodes when it is first named.
pub(crate) const IMAGES: [Component; 4] =
    [Component::Operator, Component::Tools, Component::CoreDns, Component::ApiServer];
const OTHERS: [&str; 10] = [
    "image.etcd",
    "etcd.repository",
    "etcd.version",
    "control-plane",
    "endpoints",
    "endpoints.addresses",
    "peers",
    "member.name",
    "member.host",
    "member.address",
];

pub fn deferred_values() -> Vec<String> {
    IMAGES.iter().map(|component| format!("image.{}", component.name())).chain(OTHERS.map(str::to_owned)).collect()
}

/// Fills the deferred values into every text of `value`. One that is not known is an error, and `$$(name)` is text.
pub(crate) fn substitute<T: Serialize + DeserializeOwned>(value: &T, known: &Known) -> Result<T> {
    let mut text = serde_json::to_string(value)?;
    for name in deferred_values() {
        let reference = format!("$({name})");
        let mut parts = Vec::new();
        for part in text.split(&format!("${reference}")) {
            parts.push(match known.get(&name) {
                Some(value) => part.replace(&reference, value),
                None if part.contains(&reference) => {
                    bail!("`{reference}` has nothing to stand for in this lab at this point")
                }
                None => part.to_owned(),
            });
        }
        text = parts.join(&reference);
    }
    Ok(serde_json::from_str(&text)?)
}

impl Lab {
    /// [`substitute`], with all that the lab knows at this moment.
    pub(crate) async fn fill<T: Serialize + DeserializeOwned>(&self, value: T, member: Option<&Member>) -> Result<T> {
        let mut known = match &self.inner {
            Inner::Kind(kubernetes) => kubernetes.values_for(&value).await?,
            Inner::Containers(_) => Known::new(),
        };
        let members = self.view.members();
        let list = |item: &dyn Fn(&Member, &str) -> Option<String>| {
            let items = members.iter().filter_map(|one| item(one, if one.tls { "https" } else { "http" }));
            Some(items.collect::<Vec<_>>().join(",")).filter(|items| !items.is_empty())
        };
        let values = [
            ("endpoints", list(&|one, scheme| Some(format!("{scheme}://{}:{}", one.host, one.ports.client)))),
            (
                "endpoints.addresses",
                list(&|one, scheme| Some(format!("{scheme}://{}", one.endpoint()?.client_socket()))),
            ),
            ("peers", list(&|one, scheme| Some(format!("{}={scheme}://{}:{}", one.name, one.host, one.ports.peer)))),
            ("member.name", member.map(|member| member.name.clone())),
            ("member.host", member.map(|member| member.host.clone())),
            ("member.address", member.and_then(|member| Some(member.address?.to_string()))),
        ];
        known.extend(values.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))));
        substitute(&value, &known)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_filled_in_unless_escaped_and_must_be_known() {
        let known = Known::from([("peers".to_owned(), "a".to_owned())]);
        let fill = |text: &str| substitute(&text.to_owned(), &known).ok();
        assert_eq!(fill("$(peers) $$(peers) $$(endpoints) $(POD)").unwrap(), "a $(peers) $(endpoints) $(POD)");
        assert_eq!(fill("$(endpoints)"), None);
    }
}
