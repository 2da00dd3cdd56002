//! Reading a target file, with the values that a scenario gives it.

use crate::conform::{decode, schema_of};
use crate::manifest::{Surroundings, TO_APPLY};
use crate::node::{self, Entry, Node};
use crate::problem::{Problems, suggest};
use crate::{DOMAIN, InstallStep, Loader, Plan, Source, Target, validate};
use serde_json::Value;
use std::sync::LazyLock;

static TARGET: LazyLock<Value> = LazyLock::new(schema_of::<Target>);

impl Loader {
    pub(crate) fn target_of(&self, plan: &Plan, scenario: &Node, problems: &mut Problems) -> Option<(Target, Source)> {
        let (from, name, line) = match &self.target {
            Some(name) => (Source::command_line(), name.as_str(), 0),
            None => (
                plan.source.clone(),
                plan.scenario.target.as_deref().unwrap_or("reference"),
                scenario.line_of("target"),
            ),
        };
        let source = from.named(name, "fixtures/targets", "yaml");
        let text = source.read(&self.bundle).map_err(|why| problems.add(line, why)).ok()?;
        let file = source.to_string();
        let root = node::document(&text, &mut problems.within(&file))?;
        let known: Vec<&str> =
            root.get("parameters").into_iter().flat_map(Node::entries).map(|entry| &*entry.key).collect();
        let parameters = scenario.get("parameters");
        for Entry { key, line, .. } in parameters.into_iter().flat_map(Node::entries) {
            if !known.contains(&key.as_str()) {
                problems.add(*line, format!("the target has no parameter `{key}`; {}", suggest(key, &known)));
            }
        }
        let etcd = &plan.scenario.etcd;
        // A scenario that the target cannot serve is skipped. It must still load, so it borrows another mode's values.
        let mode = root
            .get("tls")
            .and_then(|modes| modes.get(&etcd.tls.to_string()).or(modes.entries().first().map(|mode| &mode.value)));
        // A mode's values may be made of parameters, and the scenario has the last word.
        let target = self.read_target(
            &source,
            &root,
            (etcd.members, &plan.scenario.dns.domain),
            &[parameters, mode, parameters],
            &mut problems.within(&file),
        )?;
        Some((target, source))
    }

    /// Checks a target by itself, in each of its TLS modes.
    pub(crate) fn check_target(&self, source: &Source, root: &Node, problems: &mut Problems) {
        let modes = root.get("tls").map_or(&[][..], Node::entries);
        for index in 0..modes.len().max(1) {
            self.read_target(source, root, (3, DOMAIN), &[modes.get(index).map(|mode| &mode.value)], problems);
        }
    }

    fn read_target(
        &self,
        source: &Source,
        root: &Node,
        (members, domain): (usize, &str),
        overrides: &[Option<&Node>],
        problems: &mut Problems,
    ) -> Option<Target> {
        let mut values = self.base_values(domain);
        values.set("members", members);
        values.defer("pod");
        for mut layer in [root.get("parameters")].into_iter().chain(overrides.iter().copied()).flatten().cloned() {
            values.fill(&mut layer, problems);
            values.extend(Some(&layer));
        }
        let mut root = root.clone();
        values.fill(&mut root, problems);
        let mut target: Target = decode(&TARGET, "target", &root, problems)?;
        let surroundings = Surroundings { source, bundle: &self.bundle, values: &values };
        for (key, steps) in [("install", &mut target.install), ("create", &mut target.create)] {
            for (step, node) in steps.iter_mut().zip(root.get(key).map_or(&[][..], Node::items)) {
                match step {
                    InstallStep::Apply(manifest) => surroundings.load(manifest, TO_APPLY, node.line, problems),
                    InstallStep::Run(command) => validate::command(command, node.line, problems),
                    InstallStep::Patch(_) | InstallStep::Wait(_) => {}
                }
            }
        }
        validate::target(&target, &root, problems);
        validate::archives(&target.images, source, root.line_of("images"), problems);
        Some(target)
    }
}
