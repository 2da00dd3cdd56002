//! Turns a scenario's YAML into plans: applies overrides, substitutes values, and reads the target and the steps.

use super::decode::decode;
use super::manifest::LoadContext;
use super::variants::{self, Variant};
use super::{Loader, requirement, steps, target, target_defaults};
use crate::model::{
    Capability, DOMAIN, KindConfig, Origin, Override, Plan, PlannedTarget, SERVICE_OUTAGE, Scenario, TargetFile,
};
use crate::problem::Problems;
use crate::yaml::{Content, Node, Source, Values, assign, schema_of};
use crate::{ineffective, validate};
use serde_json::Value;
use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

static SCENARIO_SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<Scenario>);

#[derive(Clone, Copy)]
pub(super) struct ScenarioSources<'a> {
    pub scenario: &'a Source,
    /// The file that has the steps. For a scenario with `breaks`, this is the requirement's file.
    pub steps: &'a Source,
}

/// Returns a plan for each case of the scenario, with each combination of its matrix's values.
pub(super) fn load_plans(
    loader: &Loader,
    sources: ScenarioSources,
    root: Node,
    problems: &mut Problems,
) -> Option<Vec<Plan>> {
    let has_matrix = root.get("matrix").is_some() || !loader.matrix.is_empty();
    let root_for_redacting_case_names = has_matrix.then(|| root.clone());
    let mut plans = Vec::new();
    for variant in variants::expand(root, loader, problems)? {
        plans.extend(load_plan(loader, sources, variant, problems));
    }
    // A step with a mistake is missing from its plan, which could make a value or another step look useless.
    if problems.found.is_empty() {
        if let Some(root) = root_for_redacting_case_names {
            variants::redact_case_names(&mut plans, root, loader);
        }
        ineffective::mark_ineffective_parts(&mut plans, sources.steps);
        ineffective::mark_unused_overrides(&mut plans, problems);
    }
    Some(plans)
}

fn load_plan(loader: &Loader, sources: ScenarioSources, variant: Variant, problems: &mut Problems) -> Option<Plan> {
    problems.check_limits()?;
    let Variant { name: case, mut root, mut overrides } = variant;
    let set_up_line = root.line_of("etcd");
    loader.apply_overrides(&mut root, problems)?;
    for (key, _) in &loader.overrides {
        overrides.push(Override { key: key.clone(), origin: Origin::Flag("--set") });
    }
    apply_defaults(loader, &mut root, problems);

    let mut values = scenario_values(loader, &root, problems);
    let target_file = find_target_file(loader, sources.scenario, &root, &values, problems);
    if let Some(file) = &target_file {
        target_defaults::apply(loader, file, &mut root, &mut values, problems);
    }
    requirement::set_rejoin_deadline(&mut values);
    values.substitute(&mut root, problems);
    problems.check_limits()?;
    if let Some(name) = root.get("etcd").and_then(|etcd| values.first_deferred_in(etcd)) {
        let message = format!("`$({name})` is not known until the lab runs; use it in a `configure` step in `before`");
        problems.add(root.line_of("etcd"), message);
    }

    let yaml = Arc::new(steps::split_from_set_up(root, problems)?);
    let context = LoadContext { source: sources.steps, bundle: &loader.bundle, values: &values };
    let Some(scenario) = decode::<Scenario>(&SCENARIO_SCHEMA, "scenario", &yaml.set_up, problems) else {
        steps::check_without_plan(&yaml, &context, problems);
        return None;
    };
    let mut plan = Plan {
        scenario,
        case,
        source: sources.scenario.clone(),
        set_up_line,
        before: Vec::new(),
        steps: Vec::new(),
        kind_config: None,
        target: None,
        ineffective: Vec::new(),
        suite_budgets: BTreeSet::new(),
        excuse: None,
        overrides,
        target_file,
        values: values.clone(),
        yaml,
    };
    if plan.scenario.lab.can(Capability::Target) {
        read_kubernetes_files(loader, &mut plan, problems);
    }
    steps::read_into(&mut plan, &context, problems)?;
    validate::check_set_up(&plan, &loader.names, problems);
    Some(plan)
}

fn is_on_kubernetes(scenario: &Node) -> bool {
    matches!(scenario.text_at("lab"), Some("kind" | "existing"))
}

/// Sets the keys that the loader has a default for, unless the scenario sets them. Also moves a Kubernetes scenario to
/// the user's cluster, if there is one.
fn apply_defaults(loader: &Loader, root: &mut Node, problems: &mut Problems) {
    let mut defaults = loader.defaults.clone();
    if let Some(cluster) = &loader.existing_cluster
        && is_on_kubernetes(root)
    {
        assign(root, "lab", Node::plain("existing"), problems);
        defaults.push(("kind.kubernetes", cluster.kubernetes.clone()));
        defaults.push(("dns.domain", cluster.domain.clone()));
    }
    for (path, text) in defaults {
        if root.at(path).is_none() {
            assign(root, path, Node::plain(text), problems);
        }
    }
}

/// Returns the built-in values, the scenario's own `values`, and a requirement's `$(deadline)`.
fn scenario_values(loader: &Loader, root: &Node, problems: &mut Problems) -> Values {
    // `dns.domain` may refer to a value, and values may refer to `$(domain)`. So the values are worked out twice: with
    // the default domain in order to resolve `dns.domain`, and then with the resolved domain.
    let mut values = values_with_domain(loader, root, DOMAIN, problems);
    if let Some(mut domain) = root.at("dns.domain").cloned() {
        values.substitute(&mut domain, problems);
        values = values_with_domain(loader, root, domain.text().unwrap_or(DOMAIN), problems);
    }
    if let Some(deadline) = root.text_at("requirement.deadline") {
        values.set("deadline", deadline);
    }
    values
}

fn values_with_domain(loader: &Loader, root: &Node, domain: &str, problems: &mut Problems) -> Values {
    let mut values = loader.built_in_values(domain);
    if let Some(mut declared) = root.get("values").cloned() {
        values.substitute(&mut declared, problems);
        values.extend(&declared);
    }
    values
}

/// Returns the scenario's target file, or `None` in the containers lab.
fn find_target_file(
    loader: &Loader,
    source: &Source,
    root: &Node,
    values: &Values,
    problems: &mut Problems,
) -> Option<TargetFile> {
    // The target defines further values, so only the keys that choose the target can be substituted at this point.
    let entries = root.entries().iter().filter(|entry| ["lab", "target", "parameters"].contains(&entry.key.as_str()));
    let mut target_keys = Node { line: root.line, content: Content::Map(entries.cloned().collect()) };
    values.substitute(&mut target_keys, problems);
    if !is_on_kubernetes(&target_keys) {
        return None;
    }
    target::open(loader, source, &target_keys, problems)
}

/// Reads the plan's kind config and its target.
fn read_kubernetes_files(loader: &Loader, plan: &mut Plan, problems: &mut Problems) {
    let scenario = &plan.scenario;
    let config_name = scenario.kind.config.as_deref().unwrap_or(KindConfig::DEFAULT);
    let line = plan.yaml.set_up.line_of("kind.config");
    plan.kind_config = KindConfig::read(config_name, &plan.source, line, &loader.bundle, problems);
    if let Some(config) = &mut plan.kind_config {
        config.set_domain(&scenario.dns.domain);
        config.set_ip_family(scenario.ip_family);
    }
    let target = target::read_for_plan(loader, plan, scenario.etcd.members, scenario.release, problems);
    let target_source = plan.target_file.as_ref().map(|file| file.source.clone());
    plan.target = target.zip(target_source).map(|(definition, source)| PlannedTarget { definition, source });
    // A requirement applies to a target that has no client Service too.
    let has_service = plan.target_definition().is_some_and(|target| target.client_service.is_some());
    if plan.scenario.requirement.is_some() && !has_service {
        plan.scenario.budgets.remove(SERVICE_OUTAGE);
    }
}
