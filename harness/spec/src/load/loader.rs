//! The entry points for loading scenarios, steps and targets.

use super::manifest::LoadContext;
use super::plan::{ScenarioSources, load_plans};
use super::requirement;
use super::step_text::redact_steps_again;
use super::steps::read_step;
use super::target::{self, TargetCache};
use crate::model::{GUEST_NAMESPACE, KindConfig, NAMESPACE, Plan, PlannedStep, Release, Target, missing_target_key};
use crate::problem::{Problem, Problems, collect_problems};
use crate::secrets;
use crate::validate::{self, Names};
use crate::yaml::{
    Bundle, Content, Node, Source, Values, assign, parse_document, parse_documents, parse_flag_value, single_document,
};
use std::sync::Arc;

/// Loads scenarios and targets, with the overrides of the command line.
#[derive(Clone, Debug, Default)]
pub struct Loader {
    pub bundle: Bundle,
    pub names: Names,
    /// From `--set`: a key, and its value in YAML.
    pub overrides: Vec<(String, String)>,
    /// A dotted path such as `etcd.version`, and its value in scenarios that do not set it.
    pub defaults: Vec<(&'static str, String)>,
    /// From `--matrix`: a key, and its values in YAML.
    pub matrix: Vec<(String, Vec<String>)>,
    /// From `--target`: the target that replaces each Kubernetes scenario's own.
    pub target: Option<String>,
    /// If set, every scenario that needs Kubernetes runs in the user's own cluster, which these facts describe.
    pub existing_cluster: Option<ClusterFacts>,
    pub target_cache: TargetCache,
}

/// What loading must know about a user's cluster.
#[derive(Clone, Debug)]
pub struct ClusterFacts {
    /// The release of Kubernetes.
    pub kubernetes: String,
    /// The cluster domain.
    pub domain: String,
}

enum FileKind {
    Scenario,
    Target,
    KindConfig,
    Manifest,
}

impl FileKind {
    /// Guesses from the keys of the first document. A file that looks like nothing else is taken for a scenario.
    fn of(documents: &[Node]) -> Self {
        let Some(root) = documents.first() else { return Self::Scenario };
        let has_any = |keys: &[&str]| keys.iter().any(|key| root.get(key).is_some());
        match root.text_at("apiVersion") {
            _ if has_any(&["lab", "steps", "breaks"]) => Self::Scenario,
            Some(api_version) if api_version.starts_with("kind.x-k8s.io") => Self::KindConfig,
            Some(_) => Self::Manifest,
            None if has_any(&["members", "create"]) => Self::Target,
            None => Self::Scenario,
        }
    }
}

impl Loader {
    /// Returns the plans of a scenario file, one for each case.
    ///
    /// A target file or a kind config is validated, and has no plans. A Kubernetes manifest has none either.
    pub fn load(&self, source: &Source) -> Result<Vec<Plan>, Vec<Problem>> {
        let file = source.to_string();
        collect_problems(&file, |problems| {
            let text = problems.ok_or_report(0, source.read(&self.bundle))?;
            let documents = parse_documents(&text, problems)?;
            match FileKind::of(&documents) {
                FileKind::Scenario => {
                    return self.load_scenario(source, single_document(documents, problems)?, problems);
                }
                FileKind::Target => target::check_file(self, source, single_document(documents, problems)?, problems),
                FileKind::KindConfig => {
                    KindConfig::read(&file, &Source::command_line(), 0, &self.bundle, problems);
                }
                FileKind::Manifest => {}
            }
            Some(Vec::new())
        })
        .map(redact_steps_again)
    }

    fn load_scenario(&self, source: &Source, mut root: Node, problems: &mut Problems) -> Option<Vec<Plan>> {
        let steps_source = match root.get("breaks") {
            Some(_) => requirement::inherit(&mut root, &self.bundle, problems)?,
            None => source.clone(),
        };
        if root.get("steps").is_none_or(|steps| steps.content == Content::List(Vec::new())) {
            problems.add(root.line_of("steps"), "the scenario has no `steps`; add at least one");
        }
        load_plans(self, ScenarioSources { scenario: source, steps: &steps_source }, root, problems)
    }

    /// Returns the plans of the scenario in `text`, as if that text were saved in the file `source`.
    pub fn load_text(&self, source: &Source, text: &str) -> Result<Vec<Plan>, Vec<Problem>> {
        self.load_text_as(&source.to_string(), source, text)
    }

    /// Returns the plans of a scenario whose steps are Rust code. `source` is the Rust file, and `text` is the set-up.
    pub fn load_set_up(&self, source: &Source, text: &str) -> Result<Vec<Plan>, Vec<Problem>> {
        self.load_text_as(&format!("the set-up in {source}"), source, text)
    }

    /// Loads the scenario in `text`. Messages about problems give `name` as the file's name.
    fn load_text_as(&self, name: &str, source: &Source, text: &str) -> Result<Vec<Plan>, Vec<Problem>> {
        collect_problems(name, |problems| {
            let root = parse_document(text, problems)?;
            load_plans(self, ScenarioSources { scenario: source, steps: source }, root, problems)
        })
        .map(redact_steps_again)
    }

    /// Loads one step of a scenario in Rust. `location` is the step's `file:line` in the Rust code.
    pub fn load_step(&self, plan: &Plan, text: &str, location: &str) -> Result<PlannedStep, Vec<Problem>> {
        let lab = plan.scenario.lab;
        let result = collect_problems(location, |problems| {
            let mut node = parse_document(text, problems)?;
            plan.values.substitute(&mut node, problems);
            let context = LoadContext { source: &plan.source, bundle: &self.bundle, values: &plan.values };
            let planned = read_step(&node, lab, &context, problems)?;
            validate::check_step(&planned.step, &node, lab, problems);
            validate::check_lab_supports(&planned.step, &node, plan, problems);
            if let Some(target) = plan.target_definition()
                && let Some(key) = missing_target_key(&planned.step, lab, target)
            {
                problems.add(0, format!("the target has no `{key}`"));
            }
            Some(PlannedStep { location: location.to_owned(), ..planned })
        });
        // `location` already has the line. A line number within the step's own text would only confuse.
        result.map_err(|problems| problems.into_iter().map(|problem| Problem { line: 0, ..problem }).collect())
    }

    /// Reads the plan's target again, with `$(members)` and the target's release changed.
    pub fn target_for(&self, plan: &Plan, members: usize, release: Release) -> Result<Arc<Target>, Vec<Problem>> {
        collect_problems("the target", |problems| target::read_for_plan(self, plan, members, release, problems))
    }

    /// Loads the target of `--target` without a scenario, in order to find a cluster that the target has created. The
    /// target's required parameters need not be given.
    pub fn standalone_target(&self) -> Result<Target, Vec<Problem>> {
        let source = target::resolve(&Source::command_line(), self.target.as_deref().unwrap_or_default());
        collect_problems(&source.to_string(), |problems| target::read_standalone(self, &source, problems))
    }

    /// Applies every `--set` to `root`, and remembers the secrets among its values, which a later message may quote.
    pub(super) fn apply_overrides(&self, root: &mut Node, problems: &mut Problems) -> Option<()> {
        for (key, text) in &self.overrides {
            let value = parse_flag_value(&format!("--set {key}"), text, problems)?;
            assign(root, key, value, problems);
        }
        secrets::remember_values(root);
        Some(())
    }

    /// Returns the values that every scenario and target has.
    pub(super) fn built_in_values(&self, domain: &str) -> Values {
        let mut values = Values::default();
        values.set("domain", domain);
        values.set("namespace", if self.existing_cluster.is_some() { GUEST_NAMESPACE } else { NAMESPACE });
        for name in &self.names.deferred {
            values.defer(name);
        }
        values
    }
}
