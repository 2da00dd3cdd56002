//! From a scenario file to the plans that it stands for: one for each case, with every file that it names read.

use super::decode::decode;
use super::manifest::{Surroundings, TO_APPLY, TO_DELETE};
use super::step_text;
use super::target::Targets;
use super::variants::{self, Variant};
use crate::ineffective;
use crate::model::{
    DOMAIN, GUEST_NAMESPACE, KindConfig, LabKind, LabValues, NAMESPACE, Origin, Override, Plan, PlannedStep, Scenario,
    Step, Written,
};
use crate::problem::{Problem, Problems, strictly};
use crate::validate::{self, Names};
use crate::yaml::{self, Bundle, Node, Shape, Source, Values, assign, schema_of};
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

const MOST_STEPS: usize = 5000;

static SCENARIO: LazyLock<Value> = LazyLock::new(schema_of::<Scenario>);

static STEP: LazyLock<Value> = LazyLock::new(schema_of::<Step>);

#[derive(Clone, Debug, Default)]
pub struct Loader {
    pub bundle: Bundle,
    pub names: Names,
    /// From `--set`: a key, and a value in YAML.
    pub overrides: Vec<(String, String)>,
    /// Paths such as `etcd.version`, and their text in scenarios that do not set them.
    pub defaults: Vec<(&'static str, String)>,
    /// From `--matrix`: a key, and values in YAML.
    pub matrix: Vec<(String, Vec<String>)>,
    /// From `--target`: what kind scenarios use instead of their own.
    pub target: Option<String>,
    pub existing_cluster: Option<ClusterFacts>,
    pub targets: Targets,
}

/// A user's cluster, where every scenario that needs Kubernetes is to run.
#[derive(Clone, Debug)]
pub struct ClusterFacts {
    pub kubernetes: String,
    pub domain: String,
}

fn is_on_kubernetes(scenario: &Node) -> bool {
    matches!(scenario.get("lab").and_then(Node::text), Some("kind" | "existing"))
}

impl Loader {
    /// The plans of a scenario file. A target file or a kind config is checked as what it is, and has none, as has
    /// a Kubernetes manifest.
    pub fn load(&self, source: &Source) -> Result<Vec<Plan>, Vec<Problem>> {
        strictly(&source.to_string(), |problems| {
            let text = source.read(&self.bundle).map_err(|why| problems.add(0, why)).ok()?;
            let documents = yaml::documents(&text, problems)?;
            let field = |key: &str| documents.first().and_then(|root| root.get(key));
            let is_scenario = field("lab").or(field("steps")).or(field("breaks")).is_some();
            match field("apiVersion").and_then(Node::text).filter(|_| !is_scenario) {
                Some(version) if version.starts_with("kind.x-k8s.io") => {
                    KindConfig::read(&source.to_string(), &Source::command_line(), 0, &self.bundle, problems);
                }
                Some(_) => {}
                None if !is_scenario && field("members").or(field("create")).is_some() => {
                    self.check_target(source, yaml::only(documents, problems)?, problems);
                }
                None => {
                    let mut root = yaml::only(documents, problems)?;
                    let steps_from = match root.get("breaks") {
                        Some(_) => crate::model::inherit(&mut root, &self.bundle, problems)?,
                        None => source.clone(),
                    };
                    if root.get("steps").is_none_or(|steps| steps.shape == Shape::List(Vec::new())) {
                        problems.add(root.line_of("steps"), "the scenario has no `steps`; add at least one");
                    }
                    return self.plans([source, &steps_from], root, problems);
                }
            }
            Some(Vec::new())
        })
    }

    /// The plans of a scenario that is not saved, as if it were the file `source`.
    pub fn load_text(&self, source: &Source, text: &str) -> Result<Vec<Plan>, Vec<Problem>> {
        strictly(&source.to_string(), |problems| self.plans([source; 2], yaml::document(text, problems)?, problems))
    }

    /// The plans of a scenario whose steps are Rust code. `source` is the Rust file.
    pub fn load_set_up(&self, source: &Source, text: &str) -> Result<Vec<Plan>, Vec<Problem>> {
        strictly(&format!("the set-up in {source}"), |problems| {
            self.plans([source; 2], yaml::document(text, problems)?, problems)
        })
    }

    /// One step of a scenario in Rust, written at `location`.
    pub fn load_step(&self, plan: &Plan, text: &str, location: &str) -> Result<PlannedStep, Vec<Problem>> {
        let step = strictly(location, |problems| {
            let mut node = yaml::document(text, problems)?;
            plan.values.fill(&mut node, problems);
            let surroundings = Surroundings { source: &plan.source, bundle: &self.bundle, values: &plan.values };
            let step = read_step(&node, plan.scenario.lab, &surroundings, problems)?;
            validate::step(&step.step, &node, plan.scenario.lab, problems);
            validate::lab_can_do(&step.step, &node, plan, problems);
            if let Some(key) = plan
                .target
                .as_ref()
                .and_then(|(target, _)| crate::model::lacking(&step.step, plan.scenario.lab, target))
            {
                problems.add(0, format!("the target has no `{key}`"));
            }
            Some(PlannedStep { location: location.to_owned(), ..step })
        });
        step.map_err(|found| found.into_iter().map(|problem| Problem { line: 0, ..problem }).collect())
    }

    /// `sources` are the scenario's file, and that of its steps.
    fn plans(&self, sources: [&Source; 2], root: Node, problems: &mut Problems) -> Option<Vec<Plan>> {
        let with_matrix = (root.get("matrix").is_some() || !self.matrix.is_empty()).then(|| root.clone());
        let variants = variants::of(root, self, problems)?;
        let mut plans =
            Vec::from_iter(variants.into_iter().filter_map(|variant| self.plan(sources, variant, problems)));
        // A step with a mistake was not read, and may be the one that uses a value.
        if problems.found.is_empty() {
            with_matrix.into_iter().for_each(|root| variants::rename(&mut plans, root, self));
            let [_, steps_from] = sources;
            ineffective::mark(&mut plans, steps_from);
            ineffective::unused_overrides(&mut plans, problems);
        }
        Some(plans)
    }

    fn plan(&self, sources: [&Source; 2], variant: Variant, problems: &mut Problems) -> Option<Plan> {
        problems.go_on()?;
        let Variant { name: case, mut root, mut overrides } = variant;
        let ([source, steps_from], set_up_line) = (sources, root.line_of("etcd"));
        for (key, text) in &self.overrides {
            assign(&mut root, key, yaml::of_flag(&format!("--set {key}"), text, problems)?, problems);
            overrides.push(Override { key: key.clone(), origin: Origin::Flag("--set") });
        }
        let mut defaults = self.defaults.clone();
        if let Some(ClusterFacts { kubernetes, domain }) =
            self.existing_cluster.clone().filter(|_| is_on_kubernetes(&root))
        {
            assign(&mut root, "lab", Node::plain("existing"), problems);
            defaults.extend([("kind.kubernetes", kubernetes), ("dns.domain", domain)]);
        }
        for (path, text) in &defaults {
            if root.at(path).is_none() {
                assign(&mut root, path, Node::plain(text), problems);
            }
        }
        let mut values = self.values_of(&root, problems);
        root.at("requirement.deadline")
            .and_then(Node::text)
            .into_iter()
            .for_each(|usual| values.set("deadline", usual));
        // The target gives the scenario values, so what chooses the target is filled in first.
        let choosing = root.entries().iter().filter(|entry| ["lab", "target", "parameters"].contains(&&*entry.key));
        let mut choosing = Node { line: root.line, shape: Shape::Map(choosing.cloned().collect()) };
        values.fill(&mut choosing, problems);
        let target_file = is_on_kubernetes(&choosing).then(|| self.target_file(source, &choosing, problems)).flatten();
        target_file.iter().for_each(|file| self.suit(file, &mut root, &mut values, problems));
        crate::model::set_rejoin_deadline(&mut values);
        values.fill(&mut root, problems);
        problems.go_on()?;

        if let Some(name) = root.get("etcd").and_then(|etcd| values.deferred_in(etcd)) {
            problems.add(root.line_of("etcd"), format!("`$({name})` is not known yet; use `configure` in `before`"));
        }
        let has_steps = root.get("steps").is_some_and(|steps| !steps.items().is_empty());
        let [before, steps] = ["before", "steps"].map(|key| take_steps(&mut root, key, problems));
        if before.len() + steps.len() > MOST_STEPS {
            problems.add(root.line, format!("a scenario has at most {MOST_STEPS} steps"));
            return None;
        }
        if has_steps && steps.is_empty() {
            problems.add(root.line, "with its values, the scenario has no `steps`; add at least one");
        }
        let written = Arc::new(Written { set_up: root, before, steps });
        let Written { set_up: root, before, steps } = &*written;
        let mut plan = decode::<Scenario>(&SCENARIO, "scenario", root, problems).map(|scenario| Plan {
            scenario,
            case,
            source: source.clone(),
            set_up_line,
            before: Vec::new(),
            steps: Vec::new(),
            kind_config: None,
            target: None,
            ineffective: Vec::new(),
            suite_budgets: BTreeSet::new(),
            overrides,
            target_file,
            values: values.clone(),
            written: written.clone(),
        });
        if let Some(plan) = plan.as_mut().filter(|plan| plan.scenario.lab != LabKind::Containers) {
            let config = plan.scenario.kind.config.as_deref().unwrap_or(KindConfig::DEFAULT);
            plan.kind_config = KindConfig::read(config, source, root.line_of("kind.config"), &self.bundle, problems);
            plan.kind_config.iter_mut().for_each(|config| config.set_domain(&plan.scenario.dns.domain));
            plan.target = self.target_of(plan, problems);
        }
        let surroundings = Surroundings { source: steps_from, bundle: &self.bundle, values: &values };
        // The steps are checked even if the set-up has a mistake. What is checked then is the same in every lab.
        let lab = plan.as_ref().map_or(LabKind::Containers, |plan| plan.scenario.lab);
        let mut read = Vec::new();
        for (index, node) in before.iter().chain(steps).enumerate() {
            problems.go_on()?;
            let known = problems.found.len();
            let Some(step) = read_step(node, lab, &surroundings, problems) else { continue };
            // A step with a key left out would draw complaints about what it seems to lack.
            if problems.found.len() == known {
                validate::step(&step.step, node, lab, problems);
            }
            if let Some(plan) = &plan {
                validate::lab_can_do(&step.step, node, plan, problems);
            }
            let early = index < before.len();
            if let Some(plan) = plan.as_ref().filter(|_| early) {
                validate::early(&step.step, node, plan.scenario.lab, problems);
            }
            read.push((step, node.line, early));
        }
        let mut plan = plan?;
        if read.len() == before.len() + steps.len() {
            validate::order(&plan.scenario, read.iter().map(|(step, line, _)| (&step.step, *line)), problems);
        }
        for (step, _, early) in read {
            if early { &mut plan.before } else { &mut plan.steps }.push(step);
        }
        validate::set_up(&plan, root, &self.names, problems);
        Some(plan)
    }

    /// The domain may be a value, and values may hold the domain, so it is worked out first.
    fn values_of(&self, root: &Node, problems: &mut Problems) -> Values {
        let with_domain = |domain: &str, problems: &mut Problems| {
            let (mut values, mut declared) = (self.base_values(domain), root.get("values").cloned());
            declared.iter_mut().for_each(|declared| values.fill(declared, problems));
            values.extend(declared.as_ref());
            values
        };
        let values = with_domain(DOMAIN, problems);
        let Some(mut domain) = root.get("dns").and_then(|dns| dns.get("domain")).cloned() else { return values };
        values.fill(&mut domain, problems);
        with_domain(domain.text().unwrap_or(DOMAIN), problems)
    }

    pub(crate) fn base_values(&self, domain: &str) -> Values {
        let mut values = Values::default();
        values.set("domain", domain);
        values.set("namespace", if self.existing_cluster.is_some() { GUEST_NAMESPACE } else { NAMESPACE });
        self.names.deferred.iter().for_each(|name| values.defer(name));
        values
    }
}

/// An item that is itself a list stands for the steps in it.
fn take_steps(root: &mut Node, key: &str, problems: &mut Problems) -> Vec<Node> {
    let Some(list) = root.take(key) else { return Vec::new() };
    let Shape::List(items) = list.shape else {
        problems.add(list.line, format!("`{key}` must be a list; start each step with `- `"));
        return Vec::new();
    };
    items
        .into_iter()
        .flat_map(|item| if let Shape::List(several) = item.shape { several } else { vec![item] })
        .collect()
}

fn read_step(node: &Node, lab: LabKind, surroundings: &Surroundings, problems: &mut Problems) -> Option<PlannedStep> {
    let mut step: Step = decode(&STEP, "step", node, problems)?;
    match &mut step {
        Step::Apply(manifest) => surroundings.load(manifest, TO_APPLY, node.line, problems),
        Step::Delete(manifest) | Step::Withdraw(manifest) => {
            surroundings.load(manifest, TO_DELETE, node.line, problems)
        }
        Step::Corefile(change) if change.text.is_none() => {
            if let Some(file) = change.file.take() {
                let text = surroundings.source.beside(&file).read(surroundings.bundle);
                change.text = text.map_err(|why| problems.add(node.line_of("corefile.file"), why)).ok();
                problems.spend(node.line, change.text.as_ref().map_or(0, String::len))?;
            }
        }
        _ => {}
    }
    let info = step.info(lab);
    if let Some(name) = surroundings.values.deferred_in(node).filter(|_| info.lab_values == LabValues::None) {
        problems.add(
            node.line,
            format!("the lab fills `$({name})` into manifests, Corefiles, commands and flags, and not here"),
        );
    }
    let text = step_text::text(info.secrets, node);
    Some(PlannedStep { step, text, location: format!("{}:{}", surroundings.source, node.line) })
}
