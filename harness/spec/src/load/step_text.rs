//! The text of a step for reports, without passwords or the contents of Secrets.

use crate::model::{Plan, StepSecrets};
use crate::secrets;
use crate::yaml::{Content, Entry, Node};
use serde_json::Value;

/// Returns the step in `node` on one line.
pub(super) fn redacted_text(node: &Node, step_secrets: StepSecrets) -> String {
    let mut node = node.clone();
    match step_secrets {
        StepSecrets::Patch(patch) if patch.kind == "Secret" => return format!("patch: Secret {}", patch.name),
        StepSecrets::Manifest(manifest) if manifest.objects().iter().any(|object| object["kind"] == "Secret") => {
            let step_key = &node.entries()[0].key;
            let objects: Vec<String> = manifest.objects().iter().map(kind_and_name).collect();
            return format!("{step_key}: {}", objects.join(", "));
        }
        StepSecrets::Keys(keys) => redact_keys(&mut node, keys),
        StepSecrets::Corefile { new_text } => {
            if let Some(corefile) = new_text {
                secrets::remember_in_corefile(corefile);
            }
            redact_as_corefile(&mut node);
        }
        StepSecrets::Patch(_) | StepSecrets::Manifest(_) | StepSecrets::None => {}
    }
    let text: String = node.entries().iter().map(Entry::inline).collect();
    let text = secrets::redact_input(&text);
    // A command can take a password in any position.
    let is_command = node.entries().iter().any(|entry| matches!(entry.key.as_str(), "exec" | "run"));
    if is_command { secrets::redact_output(&text).into_owned() } else { text.into_owned() }
}

/// Works out the text of each step again. A later step may have shown that a value is a password, or a Secret's name.
pub(super) fn redact_steps_again(mut plans: Vec<Plan>) -> Vec<Plan> {
    for plan in &mut plans {
        let lab = plan.scenario.lab;
        for (planned, node) in plan.before.iter_mut().chain(&mut plan.steps).zip(plan.yaml.all_steps()) {
            planned.text = redacted_text(node, planned.step.info(lab).secrets);
        }
    }
    plans
}

fn kind_and_name(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap_or_default();
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    format!("{kind} {name}")
}

/// Replaces the values of `keys`, at any depth, by `...`. In `user: name:password`, the name is kept.
fn redact_keys(node: &mut Node, keys: &[&str]) {
    match &mut node.content {
        Content::List(items) => items.iter_mut().for_each(|item| redact_keys(item, keys)),
        Content::Map(entries) => {
            for Entry { key, value, .. } in entries {
                if !keys.contains(&key.as_str()) {
                    redact_keys(value, keys);
                    continue;
                }
                *value = match value.text().and_then(|text| text.split_once(':')) {
                    Some((name, _password)) if key == "user" => Node::plain(format!("{name}:...")),
                    _ => Node::plain("..."),
                };
            }
        }
        Content::Scalar { .. } => {}
    }
}

/// Treats each text in the node as a Corefile or a part of one, and redacts its credentials.
fn redact_as_corefile(node: &mut Node) {
    match &mut node.content {
        Content::Scalar { text, .. } => *text = secrets::redact_corefile(text),
        Content::Map(entries) => entries.iter_mut().for_each(|entry| redact_as_corefile(&mut entry.value)),
        Content::List(_) => {}
    }
}
