//! Applies one of a target's named configurations, and lists the parameters that a plan ends up with.

use super::{Loader, target};
use crate::model::{DOMAIN, Plan};
use crate::problem::{Problem, Problems, collect_problems};
use crate::yaml::{Content, Entry, Node, Source, parse_document};
use crate::{secrets, validate};
use serde_json::Value;
use std::collections::BTreeMap;

impl Loader {
    /// Returns a loader that deploys the target of `--target` in one of its `configurations`. The loader's own
    /// overrides take precedence over the configuration's parameters.
    pub fn with_configuration(&self, name: &str) -> Result<Self, Vec<Problem>> {
        let source = target::resolve(&Source::command_line(), self.target.as_deref().unwrap_or_default());
        collect_problems(&source.to_string(), |problems| {
            let text = problems.ok_or_report(0, source.read(&self.bundle))?;
            let root = parse_document(&text, problems)?;
            let configuration = find_configuration(&root, name, problems)?;
            // Once the configuration is applied, its mistakes would be reported as those of the command line.
            validate::check_configuration(&root, configuration, problems);
            let mut loader = self.clone();
            if let Some(parameters) = configuration.get("parameters").filter(|node| !node.entries().is_empty()) {
                // A `$(name)` here refers to one of the target's values, so the scenario must pass it on unchanged.
                let text = self.built_in_values(DOMAIN).escape(&flow_yaml(parameters));
                loader.overrides.insert(0, ("parameters".to_owned(), text));
            }
            loader.defaults.extend(setting(configuration, "tls").map(|mode| ("etcd.tls", mode.to_owned())));
            loader.defaults.extend(setting(configuration, "auth").map(|mode| ("etcd.auth", mode.to_owned())));
            loader.defaults.extend(setting(configuration, "ip-family").map(|family| ("ip-family", family.to_owned())));
            Some(loader)
        })
    }
}

fn find_configuration<'a>(target: &'a Node, name: &str, problems: &mut Problems) -> Option<&'a Node> {
    let all = target.entries_at("configurations");
    let found = all.iter().find(|entry| entry.key == name);
    if found.is_none() {
        let names = Vec::from_iter(all.iter().map(|entry| entry.key.as_str()));
        let known = if names.is_empty() { "none".to_owned() } else { names.join(", ") };
        let message = format!("the target has no configuration `{name}`; it has {known}");
        problems.for_file("--configuration").add(0, message);
    }
    found.map(|entry| &entry.value)
}

fn setting<'a>(configuration: &'a Node, key: &str) -> Option<&'a str> {
    configuration.get(key).filter(|mode| !mode.is_null())?.text()
}

impl Plan {
    /// Returns the value that each of the target's parameters has in this plan, as YAML on one line. Passwords are
    /// concealed, and a `$(name)` is not substituted.
    pub fn target_parameters(&self) -> BTreeMap<String, String> {
        let Some(file) = &self.target_file else { return BTreeMap::new() };
        let defaults = file.root.entries_at("parameters");
        let of_tls_mode = file.root.entries_at(&format!("tls.{}", self.scenario.etcd.tls)).iter();
        let of_tls_mode = of_tls_mode.filter(|entry| defaults.iter().any(|default| default.key == entry.key));
        let given = file.scenario_parameters.iter().flat_map(Node::entries);
        let shown = |Entry { key, value, .. }: &Entry| {
            (key.clone(), secrets::redact(&flow_yaml(&secrets::redact_node(key, value))).into_owned())
        };
        defaults.iter().chain(of_tls_mode).chain(given).map(shown).collect()
    }
}

/// Returns the node as YAML on one line. Unlike [`Node::inline`], the text always parses to the same values. Unlike
/// JSON, it keeps the spelling of a scalar such as `1.10`.
fn flow_yaml(node: &Node) -> String {
    let scalar = |text: &str, plain: bool| {
        let is_safe = |c: char| !c.is_control() && !",[]{}".contains(c);
        if plain && text.chars().all(is_safe) { text.to_owned() } else { Value::from(text).to_string() }
    };
    match &node.content {
        Content::Scalar { text, plain: true } if text.is_empty() => "null".to_owned(),
        Content::Scalar { text, plain } => scalar(text, *plain),
        Content::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(flow_yaml)).join(", ")),
        Content::Map(entries) => {
            let is_word = |key: &str| key.starts_with(char::is_alphanumeric) && !key.contains([' ', ':']);
            let entry =
                |Entry { key, value, .. }: &Entry| format!("{}: {}", scalar(key, is_word(key)), flow_yaml(value));
            format!("{{{}}}", Vec::from_iter(entries.iter().map(entry)).join(", "))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flow_yaml_parses_to_the_same_values() {
        let parse = |text: &str| collect_problems("", |problems| parse_document(text, problems)).unwrap();
        let node = parse(
            "tag: 1.10\nquoted: '7'\nhosts: a=http://a:1,b[0]\n'a: b': [x, {y: true}]\nempty:\nflags:\n- --v=1\n- -1\n\
             script: |\n  one \"two\"\n  three\n",
        );
        let text = flow_yaml(&node);
        assert!(text.starts_with("{tag: 1.10, quoted: \"7\", "), "{text}");
        assert_eq!(parse(&text).to_json(), node.to_json());
    }
}
