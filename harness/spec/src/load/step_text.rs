//! A step's text for reports, where a Secret's content and a password must not be.

use crate::model::StepSecrets;
use crate::secrets;
use crate::yaml::{Entry, Node, Shape};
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

pub(crate) fn text(step_secrets: StepSecrets, node: &Node) -> String {
    let mut node = node.clone();
    match step_secrets {
        StepSecrets::Patch(patch) if patch.kind == "Secret" => return format!("patch: Secret {}", patch.name),
        StepSecrets::Manifest(manifest) if manifest.objects().iter().any(|object| object["kind"] == "Secret") => {
            let objects: Vec<String> = manifest.objects().iter().map(kind_and_name).collect();
            return format!("{}: {}", node.entries()[0].key, objects.join(", "));
        }
        StepSecrets::Keys(keys) => hide(&mut node, keys),
        StepSecrets::Corefile { new_text } => {
            if let Some(corefile) = new_text {
                secrets::remember_in_corefile(corefile);
            }
            redact_corefiles(&mut node);
        }
        StepSecrets::Patch(_) | StepSecrets::Manifest(_) | StepSecrets::None => {}
    }
    let text: String = node.entries().iter().map(Entry::inline).collect();
    secrets::redact(&text).into_owned()
}

fn kind_and_name(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default();
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    format!("{kind} {name}")
}
