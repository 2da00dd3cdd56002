//! From a scenario file to the plans that it stands for: one for each case, with every file that it names read.

use crate::conform::{decode, schema_of};
use crate::manifest::{Surroundings, TO_APPLY, TO_DELETE};
use crate::node::{self, Entry, Node, Shape};
use crate::problem::{Problem, Problems};
use crate::values::{Values, assign};
use crate::{Bundle, Case, KindConfig, LabKind, NAMESPACE, Scenario, Source, Step, Target, validate};
use serde_json::Value;
use std::sync::LazyLock;

static SCENARIO: LazyLock<Value> = LazyLock::new(schema_of::<Scenario>);
static CASES: LazyLock<Value> = LazyLock::new(schema_of::<Vec<Case>>);
static STEP: LazyLock<Value> = LazyLock::new(schema_of::<Step>);
const MOST_CASES: usize = 100;

/// One case of a scenario, ready to run.
#[derive(Clone, Debug)]
pub struct Plan {
    /// Its `steps` and `cases` are empty.
    pub scenario: Scenario,
    pub case: Option<String>,
    pub source: Source,
    /// The line of `etcd`, which a failure of the set-up points at.
    pub set_up_line: usize,
    pub steps: Vec<PlannedStep>,
    /// Both are there in a kind lab.
    pub kind_config: Option<KindConfig>,
    pub target: Option<(Target, Source)>,
    values: Values,
}

#[derive(Clone, Debug)]
pub struct PlannedStep {
    pub step: Step,
    /// As it was typed, on one line.
    pub text: String,
    /// `file:line`.
    pub location: String,
}

impl Plan {
    /// The scenario's name, and the case's after a colon.
    pub fn name(&self) -> String {
        self.case.as_ref().map_or_else(|| self.scenario.name.clone(), |case| format!("{}:{case}", self.scenario.name))
    }
}

/// Names that other crates define and files may use.
#[derive(Clone, Debug, Default)]
pub struct Names {
    pub checks: Vec<&'static str>,
    pub causes: Vec<&'static str>,
    pub measures: Vec<&'static str>,
    /// The values, such as `image.etcd`, that only the lab can fill in.
    pub deferred: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Loader {
    pub bundle: Bundle,
    pub names: Names,
    /// From `--set`: a key, and a value in YAML.
    pub overrides: Vec<(String, String)>,
    /// From `--target`: what kind scenarios use instead of their own.
    pub target: Option<String>,
}

/// Runs `read`, and gives its result only if it reported nothing.
fn strictly<T>(file: &str, read: impl FnOnce(&mut Problems) -> Option<T>) -> Result<T, Vec<Problem>> {
    let mut found = Vec::new();
    let result = read(&mut Problems { file, found: &mut found });
    found.sort();
    found.dedup();
    result.filter(|_| found.is_empty()).ok_or(found)
}

impl Loader {
    /// The plans of a scenario file. A target file or a kind config is checked as what it is, and has none, as has
    /// a Kubernetes manifest.
    pub fn load(&self, source: &Source) -> Result<Vec<Plan>, Vec<Problem>> {
        strictly(&source.to_string(), |problems| {
            let text = source.read(&self.bundle).map_err(|why| problems.add(0, why)).ok()?;
            let documents = node::documents(&text, problems)?;
            let field = |key: &str| documents.first().and_then(|root| root.get(key));
            let is_scenario = field("lab").or(field("steps")).is_some();
            match field("apiVersion").and_then(Node::text).filter(|_| !is_scenario) {
                Some(version) if version.starts_with("kind.x-k8s.io") => {
                    KindConfig::read(&source.to_string(), &Source::command_line(), 0, &self.bundle, problems);
                }
                Some(_) => {}
                None if !is_scenario && field("members").or(field("create")).is_some() => {
                    self.check_target(source, &node::only(documents, problems)?, problems);
                }
                None => {
                    let root = node::only(documents, problems)?;
                    if root.get("steps").is_none_or(|steps| steps.shape == Shape::List(Vec::new())) {
                        problems.add(root.line_of("steps"), "the scenario has no `steps`; add at least one");
                    }
                    return self.plans(source, root, problems);
                }
            }
            Some(Vec::new())
        })
    }

    /// The plans of a scenario whose steps are Rust code. `source` is the Rust file.
    pub fn load_set_up(&self, source: &Source, text: &str) -> Result<Vec<Plan>, Vec<Problem>> {
        strictly(&format!("the set-up in {source}"), |problems| {
            self.plans(source, node::document(text, problems)?, problems)
        })
    }

    /// One step of a scenario in Rust, written at `location`.
    pub fn load_step(&self, plan: &Plan, text: &str, location: &str) -> Result<PlannedStep, Vec<Problem>> {
        let step = strictly(location, |problems| {
            let mut node = node::document(text, problems)?;
            plan.values.fill(&mut node, problems);
            let surroundings = Surroundings { source: &plan.source, bundle: &self.bundle, values: &plan.values };
            let step = read_step(&node, &surroundings, problems)?;
            validate::step(&step.step, &node, Some(plan), problems);
            Some(PlannedStep { location: location.to_owned(), ..step })
        });
        step.map_err(|found| found.into_iter().map(|problem| Problem { line: 0, ..problem }).collect())
    }

    fn plans(&self, source: &Source, mut root: Node, problems: &mut Problems) -> Option<Vec<Plan>> {
        let Some(cases) = root.take("cases") else { return Some(vec![self.plan(source, root, None, problems)?]) };
        decode::<Vec<Case>>(&CASES, "cases", &cases, problems);
        if !(1..=MOST_CASES).contains(&cases.items().len()) {
            problems.add(cases.line, format!("`cases` must list 1 to {MOST_CASES} cases"));
            return None;
        }
        let mut plans: Vec<Plan> = Vec::new();
        for case in cases.items() {
            let name = case.get("name").and_then(Node::text).unwrap_or("unnamed");
            validate::name(name, case.line, problems);
            if plans.iter().any(|plan| plan.case.as_deref() == Some(name)) {
                problems.add(case.line, format!("another case is named `{name}`; rename one"));
            }
            let mut root = root.clone();
            for entry in case.get("set").into_iter().flat_map(Node::entries) {
                assign(&mut root, &entry.key, entry.value.clone(), problems);
            }
            if let Some(must_fail) = case.get("must-fail") {
                assign(&mut root, "must-fail", must_fail.clone(), problems);
            }
            plans.extend(self.plan(source, root, Some(name.to_owned()), problems));
        }
        Some(plans)
    }

    fn plan(&self, source: &Source, mut root: Node, case: Option<String>, problems: &mut Problems) -> Option<Plan> {
        for (key, text) in &self.overrides {
            let value = node::documents(text, &mut problems.within(&format!("--set {key}")))?.pop();
            assign(&mut root, key, Node { line: 0, ..value.unwrap_or(Node::plain("")) }, problems);
        }
        let mut values = self.base_values();
        let mut declared = root.get("values").cloned();
        declared.iter_mut().for_each(|declared| values.fill(declared, problems));
        values.extend(declared.as_ref());
        values.fill(&mut root, problems);

        let steps = root.take("steps").unwrap_or(Node { line: 0, shape: Shape::List(Vec::new()) });
        if !matches!(steps.shape, Shape::List(_)) {
            problems.add(steps.line, "`steps` must be a list; start each step with `- `");
        }
        let mut plan = decode::<Scenario>(&SCENARIO, "scenario", &root, problems).map(|scenario| Plan {
            scenario,
            case,
            source: source.clone(),
            set_up_line: root.line_of("etcd"),
            steps: Vec::new(),
            kind_config: None,
            target: None,
            values: values.clone(),
        });
        if let Some(plan) = plan.as_mut().filter(|plan| plan.scenario.lab == LabKind::Kind) {
            let config = plan.scenario.kind.config.as_deref().unwrap_or(KindConfig::DEFAULT);
            plan.kind_config = KindConfig::read(config, source, root.line_of("kind.config"), &self.bundle, problems);
            plan.target = self.target_of(plan, &root, problems);
        }
        let surroundings = Surroundings { source, bundle: &self.bundle, values: &values };
        let mut read = Vec::new();
        for node in steps.items() {
            let before = problems.found.len();
            let Some(step) = read_step(node, &surroundings, problems) else { continue };
            // A step with a key left out would draw complaints about what it seems to lack.
            if problems.found.len() == before {
                validate::step(&step.step, node, plan.as_ref(), problems);
            } else if let Some(plan) = &plan {
                validate::lab_can_do(&step.step, node, plan, problems);
            }
            read.push((step, node));
        }
        let mut plan = plan?;
        let all_read = read.len() == steps.items().len();
        if all_read {
            validate::order(read.iter().map(|(step, node)| (&step.step, node.line)), problems);
        }
        plan.steps = read.into_iter().map(|(step, _)| step).collect();
        validate::set_up(&plan, &root, &self.names, problems);
        Some(plan)
    }

    pub(crate) fn base_values(&self) -> Values {
        let mut values = Values::default();
        values.set("namespace", NAMESPACE);
        self.names.deferred.iter().for_each(|name| values.defer(name));
        values
    }
}

fn read_step(node: &Node, surroundings: &Surroundings, problems: &mut Problems) -> Option<PlannedStep> {
    let mut step: Step = decode(&STEP, "step", node, problems)?;
    match &mut step {
        Step::Apply(manifest) => surroundings.load(manifest, TO_APPLY, node.line, problems),
        Step::Delete(manifest) => surroundings.load(manifest, TO_DELETE, node.line, problems),
        Step::Corefile(change) if change.text.is_none() => {
            if let Some(file) = change.file.take() {
                let text = surroundings.source.beside(&file).read(surroundings.bundle);
                change.text = text.map_err(|why| problems.add(node.line_of("corefile.file"), why)).ok();
            }
        }
        _ => {}
    }
    // A step's text goes into reports, where a Secret's content must not.
    let secret = |object: &Value| object["kind"] == "Secret";
    let text = match &step {
        Step::Patch(patch) if patch.kind == "Secret" => format!("patch: Secret {}", patch.name),
        Step::Apply(manifest) | Step::Delete(manifest) if manifest.objects().iter().any(secret) => {
            let name = |object: &Value| {
                [&object["kind"], &object["metadata"]["name"]].map(|part| part.as_str().unwrap_or_default()).join(" ")
            };
            format!("{}: {}", node.entries()[0].key, manifest.objects().iter().map(name).collect::<Vec<_>>().join(", "))
        }
        _ => node.entries().iter().map(Entry::inline).collect(),
    };
    Some(PlannedStep { step, text, location: format!("{}:{}", surroundings.source, node.line) })
}
