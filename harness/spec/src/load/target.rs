//! Reading a target file, with the values that a scenario gives it.

use super::cache::Memo;
use super::decode::decode;
use super::manifest::Surroundings;
use crate::load::Loader;
use crate::model::{DOMAIN, Plan, Release, Releases, Target, TargetFile};
use crate::problem::{Problem, Problems, strictly, suggest};
use crate::validate;
use crate::yaml::{self, Entry, Node, Source, Values, assign, schema_of};
use serde_json::Value;
use std::sync::{Arc, LazyLock};

static TARGET: LazyLock<Value> = LazyLock::new(schema_of::<Target>);
/// What `$(upgrade.from)` and `$(upgrade.to)` are where the target has no `upgrade`, and the scenario is skipped.
const NO_RELEASE: &str = "0.0.0";

/// The targets that a loader has read: as files, with their values filled in, and whole.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    files: Memo<Node>,
    filled: Memo<Node>,
    whole: Memo<Target>,
}

/// What a target's values depend on.
#[derive(Clone, Copy, Debug)]
struct Circumstances<'a> {
    members: usize,
    domain: &'a str,
    tls: &'a str,
    release: Release,
}

const USUAL: Circumstances = Circumstances { members: 3, domain: DOMAIN, tls: "none", release: Release::Current };

impl TargetFile {
    fn keys_of(&self, key: &str) -> impl Iterator<Item = &Entry> {
        self.root.get(key).into_iter().flat_map(Node::entries)
    }

    /// The required parameters that the scenario does not give.
    fn unset(&self) -> impl Iterator<Item = &Entry> {
        let given = |key: &str| self.parameters.as_ref().is_some_and(|given| given.get(key).is_some());
        self.keys_of("required").filter(move |entry| !given(&entry.key))
    }

    fn check_parameters(&self, problems: &mut Problems) {
        let known: Vec<&str> =
            self.keys_of("parameters").chain(self.keys_of("required")).map(|one| &*one.key).collect();
        for Entry { key, line, .. } in self.parameters.iter().flat_map(Node::entries) {
            if !known.contains(&key.as_str()) {
                let why = format!("the target has no parameter `{key}`; {}", suggest(key, &known));
                problems.within(if *line == 0 { "--set" } else { problems.file }).add(*line, why);
            }
        }
    }

    /// All that the file's meaning depends on.
    fn key(&self, loader: &Loader, under: Circumstances) -> String {
        format!(
            "{:?}",
            (&self.source, self.parameters.as_ref().map(Node::inline), under, loader.existing_cluster.is_some())
        )
    }

    fn fill(&self, loader: &Loader, under: Circumstances, problems: &mut Problems) -> (Node, Values) {
        let mut values = loader.base_values(under.domain);
        values.set("members", under.members);
        values.defer("pod");
        self.unset().for_each(|entry| values.set(&entry.key, &entry.key));
        // A scenario that the target cannot serve is skipped. It must still load, so it borrows another mode's values.
        let mode = self.keys_of("tls").find(|mode| mode.key == under.tls).or(self.keys_of("tls").next());
        let previous = self.root.get("previous").filter(|_| under.release == Release::Previous);
        // Defaults and a mode's values may be made of the scenario's parameters, which have the last word.
        let (given, defaults) = (self.parameters.as_ref(), self.root.get("parameters"));
        let required = given.into_iter().flat_map(Node::entries);
        for Entry { key, value, .. } in
            required.filter(|given| self.keys_of("required").any(|one| one.key == given.key))
        {
            values.by_name.insert(key.clone(), value.clone());
        }
        for mut layer in [defaults, given, mode.map(|mode| &mode.value), given, previous].into_iter().flatten().cloned()
        {
            values.fill(&mut layer, problems);
            values.extend(Some(&layer));
        }
        let mut root = Node::clone(&self.root);
        values.fill(&mut root, problems);
        (root, values)
    }

    fn read(&self, loader: &Loader, under: Circumstances, problems: &mut Problems) -> Option<Target> {
        let (root, values) = self.fill(loader, under, problems);
        problems.go_on()?;
        let mut target: Target = decode(&TARGET, "target", &root, problems)?;
        let surroundings = Surroundings { source: &self.source, bundle: &loader.bundle, values: &values };
        // Paths may be made of required parameters.
        let has_files = self.unset().next().is_none();
        for (path, steps) in target.step_lists() {
            for (step, node) in steps.iter_mut().zip(root.at(path).map_or(&[][..], Node::items)) {
                surroundings.load_step(step, node, has_files, problems);
            }
        }
        validate::target(&target, &root, &crate::model::ids(&loader.bundle), problems);
        validate::archives(&target.images, &self.source, root.line_of("images"), problems);
        Some(target)
    }
}

impl Loader {
    /// The target that a kind scenario names. `scenario` has its values filled in.
    pub(crate) fn target_file(&self, from: &Source, scenario: &Node, problems: &mut Problems) -> Option<TargetFile> {
        let (from, name, line) = match &self.target {
            Some(name) => (&Source::command_line(), name.as_str(), 0),
            None => {
                (from, scenario.get("target").and_then(Node::text).unwrap_or("reference"), scenario.line_of("target"))
            }
        };
        let source = from.named(name, "fixtures/targets", "yaml");
        let name = source.to_string();
        let root = self.targets.files.get(format!("{source:?}"), problems, |problems| {
            let text = source.read(&self.bundle).map_err(|why| problems.add(line, why)).ok()?;
            yaml::document(&text, &mut problems.within(&name))
        })?;
        let file = TargetFile { source, root, parameters: scenario.get("parameters").cloned() };
        file.check_parameters(problems);
        for Entry { key, line, value } in file.unset() {
            let what = value.text().unwrap_or_default();
            problems
                .within(&name)
                .add(*line, format!("`{key}` is required ({what}); add `--set parameters.{key}=...`"));
        }
        Some(file)
    }

    /// Gives a scenario the target's choices where it has made none, and the values that depend on the target.
    pub(crate) fn suit(&self, file: &TargetFile, scenario: &mut Node, values: &mut Values, problems: &Problems) {
        // Mistakes are reported when the target is read in earnest.
        let unheard = &mut Problems { file: "", found: &mut Vec::new(), spent: &problems.spent.clone() };
        let fill = |problems: &mut Problems| Some(file.fill(self, USUAL, problems).0);
        let Some(target) = self.targets.filled.get(file.key(self, USUAL), unheard, fill) else { return };
        let text = |path: &str| target.at(path).and_then(Node::text);
        let own_deadline = |id: &str| target.get("requirements")?.get(id)?.get("deadline")?.text();

        for end in ["upgrade.from", "upgrade.to"] {
            values.set(end, text(end).unwrap_or(NO_RELEASE));
        }
        let id = scenario.at("requirement.id").and_then(Node::text).map(str::to_owned);
        own_deadline(id.as_deref().unwrap_or_default()).into_iter().for_each(|own| values.set("deadline", own));
        let [min, max] = ["kubernetes.min", "kubernetes.max"].map(|end| text(end).map(str::to_owned));
        let (needed, releases) = (Releases { min, max }, &self.names.kubernetes);
        let kubernetes = releases.iter().rfind(|release| needed.include(release)).or(releases.last());
        let strictest = ["mutual", "server"].into_iter().find(|mode| target.at(&format!("tls.{mode}")).is_some());
        let defaults = [
            ("kind.kubernetes", kubernetes.copied().filter(|_| target.get("kubernetes").is_some())),
            ("etcd.version", text("etcd.version")),
            ("etcd.image", text("etcd.image")),
            ("etcd.ready-within", own_deadline("core/bootstrap")),
            ("etcd.tls", strictest.filter(|_| id.is_some())),
        ];
        for (path, value) in defaults {
            if let Some(value) = value.filter(|_| scenario.at(path).is_none()) {
                assign(scenario, path, Node::plain(value), unheard);
            }
        }
    }

    pub(crate) fn target_of(&self, plan: &Plan, problems: &mut Problems) -> Option<(Arc<Target>, Source)> {
        self.target_under(plan, plan.scenario.etcd.members, plan.scenario.release, problems)
    }

    /// The plan's target, as it is for another size or release.
    pub fn target_for(&self, plan: &Plan, members: usize, release: Release) -> Result<Arc<Target>, Vec<Problem>> {
        strictly("the target", |problems| Some(self.target_under(plan, members, release, problems)?.0))
    }

    fn target_under(
        &self,
        plan: &Plan,
        members: usize,
        release: Release,
        problems: &mut Problems,
    ) -> Option<(Arc<Target>, Source)> {
        let (file, scenario) = (plan.target_file.as_ref()?, &plan.scenario);
        let under =
            Circumstances { members, domain: &scenario.dns.domain, tls: &scenario.etcd.tls.to_string(), release };
        let read = |problems: &mut Problems| file.read(self, under, &mut problems.within(&file.source.to_string()));
        Some((self.targets.whole.get(file.key(self, under), problems, read)?, file.source.clone()))
    }

    /// The target of `--target`, for finding a cluster that it has made. Its required parameters need not be given.
    pub fn target_alone(&self) -> Result<Target, Vec<Problem>> {
        let source =
            Source::command_line().named(self.target.as_deref().unwrap_or_default(), "fixtures/targets", "yaml");
        strictly(&source.to_string(), |problems| {
            let root = yaml::document(&source.read(&self.bundle).map_err(|why| problems.add(0, why)).ok()?, problems)?;
            let mut given = Node { line: 0, shape: yaml::Shape::Map(Vec::new()) };
            for (key, text) in &self.overrides {
                assign(&mut given, key, yaml::of_flag(&format!("--set {key}"), text, problems)?, problems);
            }
            let file =
                TargetFile { source: source.clone(), root: root.into(), parameters: given.get("parameters").cloned() };
            file.check_parameters(problems);
            file.read(self, USUAL, problems)
        })
    }

    /// Checks a target by itself, in each of its TLS modes and releases.
    pub(crate) fn check_target(&self, source: &Source, root: Node, problems: &mut Problems) {
        let file = TargetFile { source: source.clone(), root: root.into(), parameters: None };
        for tls in file.keys_of("tls").take(3).map(|mode| mode.key.as_str()).chain([USUAL.tls]) {
            for release in [Release::Current, Release::Previous] {
                // No scenario reads it in more than one way.
                let problems = &mut Problems { spent: &problems.spent.clone(), ..problems.within(problems.file) };
                file.read(self, Circumstances { tls, release, ..USUAL }, problems);
            }
        }
    }
}
