//! A step's text for reports, where a Secret's content and a password must not be.

use crate::Step;
use crate::node::{Entry, Node, Shape};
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
        Step::Expect(_) => &["data"],
        _ if step.route().is_some() => &["user", "password"],
        _ => &[],
    };
    let mut node = node.clone();
    hide(&mut node, hidden);
    node.entries().iter().map(Entry::inline).collect()
}
