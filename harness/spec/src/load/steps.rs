//! Reads and validates the steps of a scenario.

use super::decode::decode;
use super::manifest::{KEYS_TO_APPLY, KEYS_TO_DELETE, LoadContext};
use super::step_text::redacted_text;
use crate::model::{LabKind, LabValues, Plan, PlannedStep, ScenarioYaml, Step, StepFile};
use crate::problem::Problems;
use crate::validate;
use crate::yaml::{Content, Node, schema_of};
use serde_json::Value;
use std::sync::LazyLock;

const MAX_STEPS: usize = 5000;

static STEP_SCHEMA: LazyLock<Value> = LazyLock::new(schema_of::<Step>);

/// Separates `before` and `steps` from the rest of a scenario whose values have been substituted.
pub(super) fn split_from_set_up(mut root: Node, problems: &mut Problems) -> Option<ScenarioYaml> {
    let lists_steps = !root.items_at("steps").is_empty();
    let before = take_steps(&mut root, "before", problems);
    let steps = take_steps(&mut root, "steps", problems);
    if before.len() + steps.len() > MAX_STEPS {
        problems.add(root.line, format!("a scenario can have at most {MAX_STEPS} steps"));
        return None;
    }
    if lists_steps && steps.is_empty() {
        problems.add(root.line, "once its values are substituted, the scenario has no `steps`; add at least one");
    }
    Some(ScenarioYaml { set_up: root, before, steps })
}

/// Removes the list under `key`, and returns its steps. An item that is itself a list is replaced by its steps.
fn take_steps(root: &mut Node, key: &str, problems: &mut Problems) -> Vec<Node> {
    let Some(list) = root.take(key) else { return Vec::new() };
    let Content::List(items) = list.content else {
        problems.add(list.line, format!("`{key}` must be a list; start each step with `- `"));
        return Vec::new();
    };
    let mut steps = Vec::new();
    for item in items {
        match item.content {
            Content::List(nested) => steps.extend(nested),
            _ => steps.push(item),
        }
    }
    steps
}

/// Fills in the plan's `before` and `steps`. A step that cannot be read is reported and left out.
pub(super) fn read_into(plan: &mut Plan, context: &LoadContext, problems: &mut Problems) -> Option<()> {
    let yaml = plan.yaml.clone();
    let lab = plan.scenario.lab;
    for (index, node) in yaml.all_steps().enumerate() {
        problems.check_limits()?;
        let Some(planned) = read_and_check(node, lab, context, problems) else { continue };
        validate::check_lab_supports(&planned.step, node, plan, problems);
        if index < yaml.before.len() {
            validate::check_allowed_in_before(&planned.step, node, lab, problems);
            plan.before.push(planned);
        } else {
            plan.steps.push(planned);
        }
    }
    // If a step was left out, later steps would seem to refer to things that no step defines.
    if plan.all_steps().count() == yaml.all_steps().count() {
        validate::check_order(plan, problems);
    }
    Some(())
}

/// Reports the mistakes in the steps of a scenario whose set-up could not be read.
pub(super) fn check_without_plan(yaml: &ScenarioYaml, context: &LoadContext, problems: &mut Problems) {
    for node in yaml.all_steps() {
        if problems.is_over_limit() {
            return;
        }
        // The lab is not known, but the rules of a single step are the same in every lab.
        read_and_check(node, LabKind::Containers, context, problems);
    }
}

fn read_and_check(node: &Node, lab: LabKind, context: &LoadContext, problems: &mut Problems) -> Option<PlannedStep> {
    let earlier_problems = problems.found.len();
    let planned = read_step(node, lab, context, problems)?;
    // Skip validation if decoding found a problem. A key with a wrong value is left out of the step, so validation
    // would report that key a second time, as missing.
    if problems.found.len() == earlier_problems {
        validate::check_step(&planned.step, node, lab, problems);
    }
    Some(planned)
}

/// Decodes a step, and reads the files that it names.
pub(super) fn read_step(
    node: &Node,
    lab: LabKind,
    context: &LoadContext,
    problems: &mut Problems,
) -> Option<PlannedStep> {
    let mut step: Step = decode(&STEP_SCHEMA, "step", node, problems)?;
    match StepFile::of(&mut step) {
        Some(StepFile::ToApply(manifest)) => context.load_manifest(manifest, KEYS_TO_APPLY, node.line, problems),
        Some(StepFile::ToDelete(manifest)) => context.load_manifest(manifest, KEYS_TO_DELETE, node.line, problems),
        Some(StepFile::Corefile(change)) => {
            if change.text.is_none()
                && let Some(file) = change.file.take()
            {
                let text = context.source.resolve(&file).read(context.bundle);
                change.text = problems.ok_or_report(node.line_of("corefile.file"), text);
                problems.count_expansion(node.line, change.text.as_ref().map_or(0, String::len))?;
            }
        }
        None => {}
    }

    let info = step.info(lab);
    if info.lab_values == LabValues::None
        && let Some(name) = context.values.first_deferred_in(node)
    {
        let message = format!("`$({name})` works only in manifests, Corefiles, commands and flags, and not here");
        problems.add(node.line, message);
    }
    let text = redacted_text(node, info.secrets);
    Some(PlannedStep { step, text, location: format!("{}:{}", context.source, node.line) })
}
