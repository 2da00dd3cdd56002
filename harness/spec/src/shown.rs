//! A step's text for reports, where a Secret's content and a password must not be.

use crate::node::{Entry, Node, Shape};
use crate::{Step, secrets};
use serde_json::Value;

/// Hides the values of these keys, at any depth. Of `name:password`, the name stays.
fn hide(node: &mut Node, keys: &[&str]) {
    match &mut node.shape {
        Shape::List(items) => items.iter_mut().for_each(|item| hide(item, keys)),
        Shape::Map(entries) => {
            for Entry { key, value, .. } in entries {
                let name = value.text().and_then(|text| text.split_once(':')).filter(|_| key == "user");
                match name {
                    _ if !keys.contains(&key.as_str()) => hide(value, keys),
                    Some((name, _)) => *value = Node::plain(format!("{name}:...")),
                    None => *value = Node::plain("..."),
                }
            }
        }
        Shape::Scalar { .. } => {}
    }
}

/// Each text of a `corefile` step is a Corefile, or a part of one.
fn redact_corefiles(node: &mut Node) {
    match &mut node.shape {
        Shape::Scalar { text, .. } => *text = secrets::redact_corefile(text),
        Shape::Map(entries) => entries.iter_mut().for_each(|entry| redact_corefiles(&mut entry.value)),
        Shape::List(_) => {}
    }
}

pub(crate) fn text(step: &Step, node: &Node) -> String {
    let secret = |object: &Value| object["kind"] == "Secret";
    let hidden: &[&str] = match step {
        Step::Patch(patch) if patch.kind == "Secret" => return format!("patch: Secret {}", patch.name),
        Step::Apply(manifest) | Step::Delete(manifest) | Step::Withdraw(manifest)
            if manifest.objects().iter().any(secret) =>
        {
            let name = |object: &Value| {
                [&object["kind"], &object["metadata"]["name"]].map(|part| part.as_str().unwrap_or_default()).join(" ")
            };
            return format!(
                "{}: {}",
                node.entries()[0].key,
                manifest.objects().iter().map(name).collect::<Vec<_>>().join(", ")
            );
        }
        Step::Expect(_) => &["data", "stringData"],
        _ if step.route().is_some() => &["user", "password"],
        _ => &[],
    };
    let mut node = node.clone();
    hide(&mut node, hidden);
    if let Step::Corefile(change) = step {
        change.text.iter().for_each(|corefile| secrets::remember_in_corefile(corefile));
        redact_corefiles(&mut node);
    }
    secrets::redact(&node.entries().iter().map(Entry::inline).collect::<String>()).into_owned()
}
